# TEMPORARY: ask "plugin.pytest_cov" through a Helper instead, and delete this.
import json
import sys

from .pytest_cov import read_options


def main(arguments: list[str]) -> int:
    json.dump([read_options(arguments[0], *question) for question in json.load(sys.stdin)], sys.stdout)
    return 0
