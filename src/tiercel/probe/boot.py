"""Loads the probe by path. `python boot.py MODULE [ARG ...]` calls that probe module's `main(args)`."""

import os
import sys

PACKAGE = "_tiercel_probe"


def load() -> None:
    if PACKAGE not in sys.modules:
        package = type(sys)(PACKAGE)
        package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
        sys.modules[PACKAGE] = package


if __name__ == "__main__":
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    load()
    sys.exit(__import__(f"{PACKAGE}.{sys.argv[1]}", fromlist=["main"]).main(sys.argv[2:]))
