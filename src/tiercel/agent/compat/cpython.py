"""The private parts of CPython that the agent uses, and the one list of the releases that it knows.

The native tracer depends on bytecode, and on 3.10 and 3.11 on the layout of objects in memory. The observer
knows the standard library's modules by name. That work stays in `tracer/` and `observer/`, and runs only where
`untested` finds nothing. Elsewhere coverage.py measures, and nothing is cached.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

from . import has

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

TESTED = ((3, 10), (3, 11), (3, 12), (3, 13), (3, 14))
"""The releases of CPython on which the tests of the tracer and the observer run."""

IMPORTLIB = ("importlib._bootstrap_external", "_frozen_importlib_external")
"""The names of the module that finds and loads files, after `importlib` was imported and before."""
ENVIRON = ("os", "collections.abc", "_collections_abc")
"""The modules that have the methods of `os.environ`."""


def untested() -> str:
    """What this interpreter is, such as "CPython 3.15 beta", if the agent was not tested on it. Else empty."""
    major, minor, _, level, _ = sys.version_info
    name = sys.implementation.name
    is_free_threaded = "t" in getattr(sys, "abiflags", "") or "free-threading" in sys.version
    if name == "cpython" and (major, minor) in TESTED and level == "final" and not is_free_threaded:
        return ""
    python = f"{'CPython' if name == 'cpython' else name} {major}.{minor}" + ("" if level == "final" else f" {level}")
    return f"free-threaded {python}" if is_free_threaded else python


def can_be_observed() -> bool:
    """Whether the private parts without which the observer would miss a read are all there."""
    loading = getattr(SourceFileLoader.get_code, "__code__", None)
    return (
        has(os.environ, "_data")
        and has(PathFinder, "_get_spec")
        and {"self", "source_path", "bytecode_path"} <= set(loading.co_varnames if loading else ())
    )


def replace_environ_storage(kind: Callable[[Any], dict[Any, Any]]) -> None:
    """Has `os.environ` and `os.environb` keep their items in a subclass of `dict`."""
    mappings: tuple[Any, ...] = os.environ, getattr(os, "environb", os.environ)
    storage = kind(mappings[0]._data)
    for mapping in mappings:
        mapping._data = storage


def wrap_module_search(wrap: Callable[[Any], Callable[..., Any]]) -> None:
    """Wraps the function of a name and a path that imports, and namespace packages, search folders with."""
    finder: Any = PathFinder
    finder._get_spec = staticmethod(wrap(finder._get_spec))


def replace_copies(name: str, original: object, replacement: object) -> None:
    """Python 3.10 and 3.13 keep copies of `os` functions, in modules that a `.pth` file may have imported."""
    for module, holder in (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber")):
        if getattr(owner := getattr(sys.modules.get(module), holder, None), name, None) is original:
            setattr(owner, name, replacement)


def module_being_loaded(frame: FrameType) -> tuple[object, str, str | None] | None:
    """For a frame of `IMPORTLIB`: the loader, the source and the bytecode file, if it is getting a module's code."""
    names = frame.f_locals
    return (names["self"], names["source_path"], names.get("bytecode_path")) if "source_path" in names else None


def file_being_imported(frame: FrameType | None) -> object:
    """The `__file__` of the module for which this frame of a loader, importlib's or pytest's, calls `exec`."""
    if frame and frame.f_code.co_name == "_call_with_frames_removed":
        frame = frame.f_back
    if frame and frame.f_code.co_name == "exec_module":
        return getattr(frame.f_locals.get("module"), "__dict__", {}).get("__file__")
    return None


def is_being_imported(module: str) -> bool:
    return bool(getattr(getattr(sys.modules.get(module), "__spec__", None), "_initializing", False))


def is_subprocess_fork(frame: FrameType | None) -> bool:
    """Whether this frame is `subprocess`'s, which runs the fork hooks for a `preexec_fn` and then calls exec from C."""
    return bool(frame and frame.f_code.co_name == "_execute_child")
