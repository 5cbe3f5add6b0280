"""Imports the modules that pytest cannot import as they should be: dotted test files, and a wheel's doctests."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from ..compat import pytest_internals
from ..compat.pytest_frames import is_pytest
from ..tracer.scope import CONSUMER, copies
from . import DOTTED_TEST_FILES


class DottedFiles:
    """Collects files such as `cart.unit.test.py`, whose dots none of pytest's import modes can take."""

    def __init__(self, config: pytest.Config) -> None:
        for pattern in DOTTED_TEST_FILES:
            config.addinivalue_line("python_files", pattern)
        self._import = cache(partial(_import_dotted, config))  # the file's doctests have a collector of their own

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        name = collector.path.name
        if isinstance(collector, pytest.Module) and any(fnmatch(name, pattern) for pattern in DOTTED_TEST_FILES):
            _import_with(collector, partial(self._import, collector.path))


class InstalledWheel:
    """Under `install = "wheel"`, the doctests of a source are those of its installed copy."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if not isinstance(collector, pytest.Module) or collector.path.suffix != ".py":
            return
        config, file = collector.config, os.path.realpath(collector.path)
        is_test_file = any(map(collector.path.match, config.getini("python_files")))
        if is_test_file or not pytest_internals.is_doctest_module(collector):
            # The wheel's import hook takes a `tests.py` from the checkout only if it is among these.
            vars(sys.modules[CONSUMER]).setdefault("test_files", set()).add(file)
        if config.getoption("doctestmodules", False) and not is_test_file and (name := _installed_name(file)):
            _import_with(collector, partial(importlib.import_module, name))


def _import_with(collector: pytest.Module, load: Callable[[], ModuleType]) -> None:
    """Makes a collector take its module from `load`, rather than import the file at its path."""

    def load_with_marks(_: object) -> ModuleType:
        module = load()
        marks = getattr(module, "pytestmark", None) or []
        for mark in marks if isinstance(marks, list) else [marks]:
            collector.own_markers.append(mark.mark if isinstance(mark, pytest.MarkDecorator) else mark)
            collector.keywords[mark.name] = mark
        return module

    kind = type(collector)
    collector.__class__ = type(kind.__name__, (kind,), {"obj": cached_property(load_with_marks)})


def _import_dotted(config: pytest.Config, path: Path) -> ModuleType:
    top, packages = path.parent, list[str]()
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        packages.insert(0, top.name)
        top = top.parent
    mode = config.getoption("importmode")
    if mode != "importlib" and str(top) not in sys.path:
        sys.path.insert(0 if mode == "prepend" else len(sys.path), str(top))
    name = ".".join([*packages, path.stem.replace(".", "_").replace("-", "_")])
    if name in sys.modules:
        name += "_" + hashlib.sha256(bytes(path)).hexdigest()[:8]
    # The loader that rewrites assertions. There is none under --assert=plain.
    rewriter: Any = next((finder for finder in sys.meta_path if is_pytest(type(finder).__module__)), None)
    spec = importlib.util.spec_from_file_location(name, path, loader=rewriter)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    for plugin in _plugins_named_by(module):
        config.pluginmanager.import_plugin(plugin, consider_entry_points=True)
    return module


def _plugins_named_by(module: ModuleType) -> list[str]:
    named = getattr(module, "pytest_plugins", None) or []
    return named.split(",") if isinstance(named, str) else list(named)


def _installed_name(source: str) -> str | None:
    """The name of a source's installed module. A file that the build altered is found by its package."""
    folder, name = os.path.split(source)
    places = _installed_places()
    if not (place := places.get(source) or (folder in places and places[folder] / name)):
        return None
    return ".".join(place.with_suffix("").parts).removesuffix(".__init__")


@cache
def _installed_places() -> dict[str, Path]:
    """Where each source, and each folder of a package, lies within site-packages."""
    site = os.path.dirname(os.path.realpath(sys.modules[CONSUMER].__file__ or ""))
    files = {source: Path(os.path.relpath(copy, site)) for copy, source in copies().items() if copy.endswith(".py")}
    files = {source: place for source, place in files.items() if place.parts[0] not in ("tests", "test")}
    return files | {
        os.path.dirname(source): place.parent
        for source, place in files.items()
        if place.parent.name == Path(source).parent.name
    }
