"""Loads the agent by path.

`python boot.py MODULE [ARG ...]` calls that agent module's `main(args)`. Run under the name "child", as
`STARTUP_LINE` does, it joins the pytest session whose test started this interpreter.
"""

import os
import sys

PACKAGE = "_tiercel_agent"
BOM = "_TIERCEL_BOM"
"""Set where a pyproject.toml above the tests starts with a byte-order mark."""


def load() -> bool:
    """False if it was loaded already: a virtualenv's `.pth` files can be read twice."""
    if PACKAGE in sys.modules:
        return False
    package = type(sys)(PACKAGE)
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    sys.modules[PACKAGE] = package
    return True


def _module(name: str):  # type: ignore[no-untyped-def]
    return __import__(f"{PACKAGE}.{name}", fromlist=["main"])


def _allow_bom(always: bool = False) -> None:
    if always or BOM in os.environ:
        _module("bom").tolerate()


if __name__ == "__main__":
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    load()
    log = _module("log")
    log.write_to(os.environ.pop(log.FILE_VARIABLE, None))
    _allow_bom(always=sys.argv[1] == "analyst")
    sys.exit(_module(sys.argv[1]).main(sys.argv[2:]))
elif __name__ == "child" and load():
    _allow_bom()
    _module("children").join()
