"""Loaded with `-p` where the table has secrets. It renames tests as they are collected, so no cache holds one.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from ..record import mask


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report() -> Generator[None, Any, None]:
    outcome = yield
    if mask is None or outcome.excinfo:
        return
    nodes = [node for node in outcome.get_result().result if not isinstance(node, pytest.File) and "::" in node.nodeid]
    taken = Counter(node.name for node in nodes)
    for node in nodes:
        # A function's own name is in the source, and a secret such as "postgres" must not change it.
        fixed = node.name.partition("[")[0] if isinstance(node, (pytest.Function, pytest.Class)) else ""
        if (name := fixed + mask(node.name[len(fixed) :])) != node.name:
            taken[name] += 1
            name += f"-{taken[name]}" if taken[name] > 1 else ""
            _rename(node, name)


def _rename(node: Any, name: str) -> None:
    """pytest has no public way to do it, and has kept an id in two forms."""
    id, node.name = node.nodeid.removesuffix(node.name) + name, name
    if hasattr(node, "_id"):
        node._id = type(node._id).parse(id)
    else:
        node._nodeid = id
    if node.nodeid != id:
        raise RuntimeError(f"Tiercel cannot mask a secret in the id {id} under pytest {pytest.__version__}.")
