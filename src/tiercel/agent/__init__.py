"""The part of Tiercel that runs inside the tests' virtualenv, on Python 3.10 and later.

There it is loaded by path as the package `_tiercel_agent` (see `boot.py`), so that the tests can reach
nothing else of Tiercel's installation. It imports only the standard library, pytest, coverage and, by
relative imports, itself.
"""

import os

from .record import VARIABLE

BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot.py")

STARTUP_LINE = (
    f"import os; {VARIABLE!r} in os.environ and exec("
    f"__import__('importlib.machinery').machinery.SourceFileLoader('child', {BOOT!a}).get_code('child'), "
    f"{{'__name__': 'child', '__file__': {BOOT!a}}})\n"
)
"""As a `.pth` file, this makes each Python child of a test report to its pytest session, and does nothing else."""
