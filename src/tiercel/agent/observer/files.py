"""Files that are read, listed, probed or written.

Audit events show opens, listings and changes. They show no `stat`, so `os` gets stand-ins for those calls.
"""

from __future__ import annotations

import sys

from .bytecode import drop_if_stale
from .descriptors import Descriptors
from .look import is_installed, signature
from .seen import PROBE, Seen, asker, module_of
from .standins import stand_in
from .untouched import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# For each event, the places among its arguments of the paths that it changes, each with that of its `dir_fd`.
_CHANGES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.remove": ((0, 1),), "os.rmdir": ((0, 1),), "os.mkdir": ((0, 2),), "os.rename": ((0, 2), (1, 3)),
    "os.link": ((0, 2), (1, 3)), "os.symlink": ((1, 2),), "os.truncate": ((0, None),), "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),), "os.utime": ((0, 3),), "os.setxattr": ((0, None),), "os.removexattr": ((0, None),),
}  # fmt: skip
_IMPORTLIB = ("importlib._bootstrap_external", "_frozen_importlib_external")
_METADATA = ("importlib.metadata", "importlib_metadata")
_SETTINGS = tuple(PROBE + name for name in ("tracer.settings", "tracer.choice", "cov_config"))
_SEEK_CONFTESTS = ("_set_initial_conftests", "_try_load_conftest", "<genexpr>")
_COPIES = ("copy", "copy2", "copytree", "copymode", "copystat")  # these carry a file's permissions over
_SHOW_SIZES = ("stat", "lstat", "getsize", "access", "which", "_access_check", *_COPIES)
# These name the place where a package was installed.
_INSTALLERS = ("/RECORD", "/direct_url.json", "/uv_cache.json", "/uv_build.json")


def watch(seen: Seen) -> None:
    files = _Files(seen)
    seen.listen(("open",), files.opened)
    seen.listen(("os.listdir", "os.scandir"), files.listed)
    seen.listen(_CHANGES, files.changed)
    probed = seen.guarded(files.probed)
    seen.listen(("os.chdir",), lambda _, arguments: files.probed("chdir", arguments, {}))
    for name in ("stat", "lstat", "access", "readlink"):
        stand_in(name, probed)
    stand_in("open", seen.guarded(files.opened_at))


class _Files:
    def __init__(self, seen: Seen) -> None:
        self._seen = seen
        self._descriptors = Descriptors()

    def opened(self, event: str, arguments: tuple[Any, ...]) -> None:
        # The event of `os.open` has no mode, nor its `dir_fd`. Its stand-in has seen to it.
        by_stand_in = arguments[1] is None and module_of(sys._getframe(2).f_back) == stand_in.__module__
        if not by_stand_in and not isinstance(arguments[0], int):
            self._open(arguments[0], arguments[2])

    def opened_at(self, name: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        flags = arguments[1] if len(arguments) > 1 else named.get("flags")
        if (path := self._path_in(arguments, named)) is not None and isinstance(flags, int):
            self._open(path, flags)

    def _open(self, given: Any, flags: int) -> None:
        seen = self._seen
        self._descriptors.opening(given)
        frame, _ = asker()
        module = module_of(frame)
        if frame and module in _IMPORTLIB and self._imported(frame):
            return
        if frame and module == "_pytest.assertion.rewrite" and frame.f_code.co_name == "_read_pyc":
            self._refresh(seen.place(frame.f_locals["source"]), os.fsdecode(frame.f_locals["pyc"]))
        if (path := seen.place(given)) is None:
            return
        if flags & os.O_ACCMODE != os.O_RDONLY or flags & (os.O_CREAT | os.O_TRUNC):
            self._write(path, module, opening=True)
        elif self._counts(path, module) and not (module.startswith(_METADATA) and path.endswith(_INSTALLERS)):
            seen.add("load" if _is_rewriting(frame, module, path) else "read", path)

    def _imported(self, frame: FrameType) -> bool:
        """Notes a module whose bytecode or source is being opened, if that is what this is."""
        loading = frame.f_back
        if not (loading and module_of(loading) in _IMPORTLIB and "source_path" in (names := loading.f_locals)):
            return False
        if path := self._seen.place(names["source_path"]):
            # Any other loader or caller may make something of a function that never runs.
            plain = type(names["self"]).__name__ == "SourceFileLoader"
            runs = module_of(loading.f_back) in (*_IMPORTLIB, "runpy")
            self._seen.add("load" if plain and runs else "read", path)
            self._refresh(path, names.get("bytecode_path"))
        return True

    def _refresh(self, source: str | None, bytecode: str | None) -> None:
        """Before it is opened, or old code would be stored under the new text. The runner sees to the workspace's."""
        if source and bytecode and not source.startswith(self._seen.workspace) and not is_installed(source):
            drop_if_stale(source, bytecode)

    def probed(self, name: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        seen = self._seen
        if (given := self._path_in(arguments, named)) is None or (path := seen.place(given)) is None:
            return
        if ("stat", path) in seen.paths or seen.workspace.startswith(path.rstrip("/") + os.sep):
            return
        frame, between = asker()
        module = module_of(frame)
        if module.startswith(_METADATA) or not self._counts(path, module):
            return
        if module.startswith("_pytest.") and not module.startswith("_pytest._py."):
            # It asks of every test file whether it is a folder; its listing has answered that.
            if not (path.rpartition("/")[2].startswith("test") and _seeks_conftests(frame, module)):
                seen.add("load" if _is_rewriting(frame, module, path) else "kind", path)
        else:
            seen.add("stat" if (between.f_code.co_name if between else name) in _SHOW_SIZES else "kind", path)

    def listed(self, event: str, arguments: tuple[Any, ...]) -> None:
        given = arguments[0]
        path = self._seen.place(self._descriptors.path(given) if isinstance(given, int) else given or ".")
        frame, between = asker()
        module = module_of(frame)
        if path is None or module in _IMPORTLIB or not self._counts(path, module):
            return
        if module.startswith(_METADATA):
            how = "packages"
        elif _seeks_conftests(frame, module):
            how = "conftests"
        elif module == "_pytest.pathlib" and _in_own_session(frame):
            how = "collect"
        else:
            gives_entries = event == "os.scandir" and (not between or between.f_code.co_name in _COPIES)
            how = "sizes" if gives_entries else "list"
        self._seen.add(how, path)

    def changed(self, event: str, arguments: tuple[Any, ...]) -> None:
        seen = self._seen
        for at, folder in _CHANGES[event]:
            given = (
                self._descriptors.path(arguments[at]) if isinstance(arguments[at], int) else os.fsdecode(arguments[at])
            )
            if folder is not None and arguments[folder] not in (None, -1) and not os.path.isabs(given):
                given = os.path.join(self._descriptors.path(arguments[folder]), given)
            if event == "os.symlink":
                target = os.path.join(os.path.dirname(given), os.fsdecode(arguments[0]))
                seen.temp_leads_out |= ".." in target or not seen.is_private(os.path.abspath(target))
            # These change a link itself, not what it leads to.
            leads_out = seen.temp_leads_out and event in ("os.remove", "os.rename", "os.symlink")
            if path := seen.place(os.path.dirname(given) or "." if leads_out else given):
                if event == "os.mkdir" and signature(path) == "folder":
                    self.probed("mkdir", (path,), {})
                else:
                    self._write(path, module_of(asker()[0]), only_times=event == "os.utime")

    def _write(self, path: str, module: str, *, only_times: bool = False, opening: bool = False) -> None:
        seen = self._seen
        if not (seen.in_cache(path) or module == "_pytest.cacheprovider" or seen.is_measuring(module)):
            if opening and not signature(folder := os.path.dirname(path)):
                seen.add("kind", folder)  # nothing can be written while that is missing
                return
            seen.note("unseen", f"it writes outside TMPDIR, to {path.removeprefix(seen.workspace)}")
            seen.written[path] = seen.written.get(path, True) and only_times

    def _counts(self, path: str, module: str) -> bool:
        if module == "_pytest.cacheprovider":
            return (
                "/v/" in path and "/v/cache/" not in path + "/" and signature(path) != "folder"
            )  # the rest is pytest's own
        if module.startswith("psutil") and path.startswith("/proc/") and _is_importing("psutil"):
            return False  # it learns what this kernel offers, and takes a first reading for `cpu_percent`
        if self._seen.is_measuring(module):
            return module.startswith(_SETTINGS) or module in ("coverage.config", "coverage.tomlconfig")
        return not (self._seen.in_cache(path) and "/.pytest_cache/d/" not in path)

    def _path_in(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> str | None:
        """None for a descriptor, whose opening was seen, and for what the call is about to refuse."""
        given = arguments[0] if arguments else named.get("path")
        if type(given) is not str:
            try:
                given = os.fsdecode(given)  # type: ignore[arg-type]
            except TypeError:
                return None
        folder = named.get("dir_fd")
        return given if folder is None or os.path.isabs(given) else os.path.join(self._descriptors.path(folder), given)


def _is_rewriting(frame: FrameType | None, module: str, path: str) -> bool:
    rewriter = module == "_pytest.assertion.rewrite" and path.endswith(".py")
    return bool(rewriter and frame and frame.f_code.co_name != "get_data")


def _in_own_session(frame: FrameType | None) -> bool:
    """To a pytest that a test runs, in its own process or in a child, every file of a folder may matter."""
    sessions, own = 0, f"{PROBE}plugin.spread" in sys.modules  # as in a worker of pytest-xdist
    while frame:
        module = module_of(frame)
        sessions += module == "_pytest.main" and frame.f_code.co_name == "wrap_session"
        own |= module == f"{PROBE}process.session"
        frame = frame.f_back
    return own and sessions == 1


def _is_importing(package: str) -> bool:
    return bool(getattr(getattr(sys.modules.get(package), "__spec__", None), "_initializing", False))


def _seeks_conftests(frame: FrameType | None, module: str) -> bool:
    return bool(module == "_pytest.config" and frame and frame.f_code.co_name in _SEEK_CONFTESTS)
