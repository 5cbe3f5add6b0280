"""The merge's helper in the tests' virtualenv: it reads settings, analyses sources and decodes data files.

All three depend on that interpreter, its coverage.py or its plugins, so the runner cannot do them.
"""

from __future__ import annotations


def main(args: list[str]) -> int:
    from .server import serve  # the runner imports this package too, for `values`

    return serve()
