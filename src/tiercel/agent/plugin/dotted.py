"""A pytest plugin that collects `x.unit.test.py`, whose dots no import mode of pytest's can take."""

from __future__ import annotations

import hashlib
import importlib.util
import sys
from fnmatch import fnmatch
from importlib.abc import Loader
from pathlib import Path
from types import ModuleType
from typing import cast

import pytest

from ..names import DOTTED


class DottedModule(pytest.Module):
    def _getobj(self) -> ModuleType:
        top, packages = self.path.parent, list[str]()
        while (top / "__init__.py").is_file() and top.name.isidentifier():
            packages.insert(0, top.name)
            top = top.parent
        mode = self.config.getoption("importmode")
        if mode != "importlib" and str(top) not in sys.path:
            sys.path.insert(0 if mode == "prepend" else len(sys.path), str(top))
        name = ".".join([*packages, self.path.stem.replace(".", "_").replace("-", "_")])
        if name in sys.modules:
            name += "_" + hashlib.sha256(bytes(self.path)).hexdigest()[:8]
        rewriter = self.config.pluginmanager.rewrite_hook
        loader = cast(Loader, rewriter) if hasattr(rewriter, "exec_module") else None
        spec = importlib.util.spec_from_file_location(name, self.path, loader=loader)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        self.config.pluginmanager.consider_module(module)
        return module


def register(config: pytest.Config) -> None:
    for pattern in DOTTED:
        config.addinivalue_line("python_files", pattern)
    config.pluginmanager.register(sys.modules[__name__])


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    if any(fnmatch(module_path.name, pattern) for pattern in DOTTED):
        return DottedModule.from_parent(parent, path=module_path)
    return None
