"""Tells from a stack frame which part of pytest is at work, so that its own reads are not taken for a test's.

It does not import pytest: the observer starts before it, and in children that never load it.
"""

from __future__ import annotations

import sys
from types import FrameType

from . import find, has

PRIVATE_NAMES = (
    "_pytest",
    "_pytest.assertion.rewrite",
    "_pytest.assertion.rewrite:_read_pyc",
    "_pytest.cacheprovider",
    "_pytest.config",
    "_pytest.config:_set_initial_conftests",
    "_pytest.config:_try_load_conftest",
    "_pytest.main",
    "_pytest.main:wrap_session",
    "_pytest.pathlib",
)

PACKAGE = "_pytest"
REWRITER = "_pytest.assertion.rewrite"
CACHE = "_pytest.cacheprovider"
COLLECTOR = "_pytest.pathlib"
"""The module that lists folders for test files."""
_CONFIG = "_pytest.config"
_MAIN = "_pytest.main"
_CONFTEST_SEARCH = ("_set_initial_conftests", "_try_load_conftest", "<genexpr>")  # the second is in older releases


def are_known() -> bool:
    """Whether this process's pytest, if it has one, has all these names. If not, no result may be cached."""
    if "pytest" not in sys.modules or not hasattr(pytest := sys.modules["pytest"], "PytestPluginManager"):
        return True
    return (
        all(find(module) for module in (CACHE, COLLECTOR, _CONFIG))
        and bool(find(REWRITER, "_read_pyc") and find(_MAIN, "wrap_session"))
        and has(pytest.PytestPluginManager, "_set_initial_conftests")
    )


def is_pytest(module: str) -> bool:
    """Whether a module is in the package that implements pytest, whatever that is called."""
    public = getattr(sys.modules.get("pytest"), "main", None)
    package = public.__module__.partition(".")[0] if public else PACKAGE
    return module.partition(".")[0] == package


def probes_for_itself(module: str) -> bool:
    """pytest asks only what kind of file a path is. Its `py.path` also shows sizes and times, to tests."""
    if not module.startswith(f"{PACKAGE}."):
        return False
    asker = sys.modules.get(module)
    return asker is not sys.modules.get("py.path") and asker is not sys.modules.get("py.error")


def cached_bytecode(frame: FrameType | None, module: str) -> tuple[str, str] | None:
    """The source and its bytecode file, if pytest is about to read the latter."""
    if frame and module == REWRITER and frame.f_code.co_name == "_read_pyc":
        source, bytecode = (str(frame.f_locals[name]) for name in frame.f_code.co_varnames[:2])
        return source, bytecode
    return None


def is_rewriting(frame: FrameType | None, module: str, path: str) -> bool:
    """Whether pytest reads a source in order to import it. `get_data` reads it for whoever asks."""
    return bool(frame and module == REWRITER and path.endswith(".py") and frame.f_code.co_name != "get_data")


def seeks_conftests(frame: FrameType | None, module: str) -> bool:
    return bool(frame and module == _CONFIG and frame.f_code.co_name in _CONFTEST_SEARCH)


def runs_session(frame: FrameType, module: str) -> bool:
    """True for exactly one frame of each pytest session on the stack."""
    return module == _MAIN and frame.f_code.co_name == "wrap_session"
