"""The merge's helper in a tests' virtualenv: it reads settings, analyses sources and decodes data files.

All three depend on the interpreter, on its coverage.py or on its plugins, so Tiercel's own cannot do them.
"""

from __future__ import annotations


def main(args: list[str]) -> int:
    from .service import Analyst
    from .wire import serve

    return serve(Analyst())
