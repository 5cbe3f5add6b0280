"""A pytest plugin for `--failed`, whose node ids may no longer exist.

pytest would refuse such an id. Here it stands for the rest of its test's parameters, or else for its whole file.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

_WANTED = pytest.StashKey[dict[str, set[str]]]()


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_collection(session: pytest.Session) -> Generator[None, Any, None]:
    config = session.config
    wanted = config.stash[_WANTED] = {}
    for argument in config.args:
        file, _, name = argument.partition("::")
        wanted.setdefault(file, set()).add(name)
    config.args = list(wanted)
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    present: dict[str, set[str]] = {}
    for item in items:
        present.setdefault(str(item.path), set()).update(_names(item))
    kept = {}
    for file, names in config.stash[_WANTED].items():
        there = present.get(file, set())
        nearest = {name if name in there else name.partition("[")[0] for name in names}
        if nearest <= there:
            kept[file] = nearest
    items[:] = [item for item in items if str(item.path) not in kept or kept[str(item.path)] & _names(item)]


def _names(item: pytest.Item) -> set[str]:
    name = item.nodeid.partition("::")[2]
    return {name, name.partition("[")[0]} - {""}
