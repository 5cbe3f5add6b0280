"""The part of Tiercel that runs inside the tests' virtualenv, on Python 3.10 and later.

There it is loaded by path as the package `_tiercel_probe` (see `boot.py`), so that the tests can reach
nothing else of Tiercel's installation. It imports only the standard library, pytest, coverage and, by
relative imports, itself.
"""
