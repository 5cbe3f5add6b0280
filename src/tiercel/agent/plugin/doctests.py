"""Loaded with `-p` under `install = "wheel"`. The doctests of a source are those of its installed copy.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import pytest

from ..tracer.scope import CONSUMER, copies


def pytest_collectstart(collector: pytest.Collector) -> None:
    """pytest would import the file at its path, or refuse a module that came from another."""
    config, path = collector.config, collector.path
    if not (
        isinstance(collector, pytest.Module) and path.suffix == ".py" and config.getoption("doctestmodules", False)
    ):
        return
    is_test = any(map(path.match, config.getini("python_files")))
    if not is_test and (name := _installed_as(os.path.realpath(path))):
        collector._getobj = partial(import_module, name)  # type: ignore[method-assign]


def _installed_as(source: str) -> str | None:
    """A file that the build altered is no copy, and is found by the package that it lies in."""
    folder, name = os.path.split(source)
    places = _places()
    if not (place := places.get(source) or (folder in places and places[folder] / name)):
        return None
    return ".".join(place.with_suffix("").parts).removesuffix(".__init__")


@cache
def _places() -> dict[str, Path]:
    """Within site-packages, by each source and each folder of a package."""
    site = os.path.dirname(os.path.realpath(sys.modules[CONSUMER].__file__ or ""))
    files = {source: Path(os.path.relpath(copy, site)) for copy, source in copies().items() if copy.endswith(".py")}
    files = {source: place for source, place in files.items() if place.parts[0] not in ("tests", "test")}
    return files | {
        os.path.dirname(source): place.parent
        for source, place in files.items()
        if place.parent.name == Path(source).parent.name
    }
