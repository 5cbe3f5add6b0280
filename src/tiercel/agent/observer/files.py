"""Files that are read, listed, probed or written.

Audit events show opens, listings and changes. They show no `stat`, so `os` gets stand-ins for those calls.
"""

from __future__ import annotations

import sys

from .. import cov_config, log
from ..compat import cpython, pytest_frames
from .look import SETTLED_NS, is_installed, signature
from .real_os import CHANGES, inode, os, stand_in
from .seen import AGENT, Seen, asker, module_of
from .uses import LIST, LOCK, TOUCH, WRITE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_METADATA = ("importlib.metadata", "importlib_metadata")
XDIST_PLUGIN = f"{AGENT}plugin.spread"
"""The module that a worker of pytest-xdist loads, if Tiercel started it."""
_LINKS = "/proc/self/fd"
_RECENT = 64
_COPIES = ("copy", "copy2", "copytree", "copymode", "copystat")  # these carry a file's permissions over
_SHOW_SIZES = ("stat", "lstat", "getsize", "access", "which", "_access_check", *_COPIES)
# These name the place where a package was installed.
_INSTALLERS = ("/RECORD", "/direct_url.json", "/uv_cache.json", "/uv_build.json")


def watch(seen: Seen) -> None:
    files = _Files(seen)
    seen.listen(("open",), files.opened)
    seen.listen(("os.listdir", "os.scandir"), files.listed)
    seen.listen(CHANGES, files.changed)
    if seen.uses:
        seen.listen(("fcntl.flock", "fcntl.lockf"), files.locked)
    probed = seen.guarded(files.probed)
    seen.listen(("os.chdir",), lambda _, arguments: files.probed("chdir", arguments, {}))
    for name in ("stat", "lstat", "access", "readlink"):
        stand_in(name, probed)
    stand_in("open", seen.guarded(files.opened_at))


class _Files:
    """The listeners. Each asks who wants the path, and notes no more of it than that caller can learn."""

    def __init__(self, seen: Seen) -> None:
        self._seen = seen
        self._descriptors = _Descriptors()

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
        if frame and module in cpython.IMPORTLIB and self._imported(frame):
            return
        if cached := pytest_frames.cached_bytecode(frame, module):
            self._refresh(seen.place(cached[0]), cached[1])
        if (path := seen.place(given)) is None:
            return
        if flags & os.O_ACCMODE != os.O_RDONLY or flags & (os.O_CREAT | os.O_TRUNC):
            self._write(path, module, opening=True)
        elif self._counts(path, module) and not (module.startswith(_METADATA) and path.endswith(_INSTALLERS)):
            seen.add("load" if pytest_frames.is_rewriting(frame, module, path) else "read", path)

    def _imported(self, frame: FrameType) -> bool:
        """Notes a module whose bytecode or source is being opened, if that is what this is."""
        loading = frame.f_back
        if not loading or module_of(loading) not in cpython.IMPORTLIB:
            return False
        if not (found := cpython.module_being_loaded(loading)):
            return False
        loader, source, bytecode = found
        if path := self._seen.place(source):
            # Any other loader or caller may make something of a function that never runs.
            plain = type(loader).__name__ == "SourceFileLoader"
            runs = module_of(loading.f_back) in (*cpython.IMPORTLIB, "runpy")
            self._seen.add("load" if plain and runs else "read", path)
            self._refresh(path, bytecode)
        return True

    def _refresh(self, source: str | None, bytecode: str | None) -> None:
        """Removes stale bytecode before it is opened. The runner sees to the workspace's."""
        if source and bytecode and not source.startswith(self._seen.workspace) and not is_installed(source):
            _drop_if_stale(source, bytecode)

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
        if pytest_frames.probes_for_itself(module):
            # It asks of every test file whether it is a folder; its listing has answered that.
            if not (path.rpartition("/")[2].startswith("test") and pytest_frames.seeks_conftests(frame, module)):
                seen.add("load" if pytest_frames.is_rewriting(frame, module, path) else "kind", path)
        else:
            seen.add("stat" if (between.f_code.co_name if between else name) in _SHOW_SIZES else "kind", path)

    def listed(self, event: str, arguments: tuple[Any, ...]) -> None:
        given = arguments[0]
        path = self._seen.place(self._descriptors.path(given) if isinstance(given, int) else given or ".")
        frame, between = asker()
        module = module_of(frame)
        if path is None or module in cpython.IMPORTLIB or not self._counts(path, module):
            return
        if module.startswith(_METADATA):
            how = "packages"
        elif pytest_frames.seeks_conftests(frame, module):
            how = "conftests"
        elif module == pytest_frames.COLLECTOR and _in_own_session(frame):
            how = "collect"
        else:
            gives_entries = event == "os.scandir" and (not between or between.f_code.co_name in _COPIES)
            how = "sizes" if gives_entries else "list"
            if self._seen.uses:
                self._seen.uses.found[LIST + path] = ""
        self._seen.add(how, path)

    def locked(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._seen.uses and (path := self._seen.place(self._descriptors.path(arguments[0]))):
            self._seen.uses.found[LOCK + path] = ""

    def changed(self, event: str, arguments: tuple[Any, ...]) -> None:
        seen = self._seen
        for at, folder in CHANGES[event]:
            given = arguments[at]
            given = self._descriptors.path(given) if isinstance(given, int) else os.fsdecode(given)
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
                    entry = os.path.basename(given) if leads_out else ""
                    self._write(path, module_of(asker()[0]), only_times=event == "os.utime", entry=entry)

    def _write(
        self, path: str, module: str, *, only_times: bool = False, opening: bool = False, entry: str = ""
    ) -> None:
        """With an `entry`, the path is the folder in which that changes."""
        seen = self._seen
        if not (seen.in_cache(path) or module == pytest_frames.CACHE or seen.is_measuring(module)):
            if opening and not signature(folder := os.path.dirname(path)):
                seen.add("kind", folder)  # nothing can be written while that is missing
                return
            seen.note("unseen", f"it writes outside TMPDIR, to {path.removeprefix(seen.workspace)}")
            seen.written[path] = seen.written.get(path, True) and only_times
            if seen.uses:
                seen.uses.path(path := os.path.join(path, entry) if entry else path)
                seen.uses.found[(TOUCH if only_times else WRITE) + path] = ""

    def _counts(self, path: str, module: str) -> bool:
        """Whether the tests can depend on what this module learns of the path."""
        if module == pytest_frames.CACHE:  # only the values that tests and plugins keep there
            return "/v/" in path and "/v/cache/" not in path + "/" and signature(path) != "folder"
        if module.startswith("psutil") and path.startswith("/proc/") and cpython.is_being_imported("psutil"):
            return False  # it learns what this kernel offers, and takes a first reading for `cpu_percent`
        if self._seen.is_measuring(module):
            # Only coverage.py's settings. It reads INI through `configparser`, which counts like any other module.
            return module == cov_config.__name__ or (path.endswith(".toml") and not module.startswith(AGENT))
        return not (self._seen.in_cache(path) and "/.pytest_cache/d/" not in path)

    def _path_in(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> str | None:
        """The path that a call names. None for a descriptor, whose opening was seen, and for a bad argument."""
        given = arguments[0] if arguments else named.get("path")
        if type(given) is not str:
            try:
                given = os.fsdecode(given)  # type: ignore[arg-type]
            except TypeError:
                return None
        folder = named.get("dir_fd")
        return given if folder is None or os.path.isabs(given) else os.path.join(self._descriptors.path(folder), given)


def _drop_if_stale(source: str, bytecode: str) -> None:
    """Removes a `.pyc` that is not clearly younger than its source's inode change time, which no edit can keep.

    Python trusts it while the source has the same size and whole second, which an edit can keep.
    """
    with log.suppress(OSError):
        if bytecode.endswith(".pyc") and os.stat(bytecode).st_mtime_ns < os.stat(source).st_ctime_ns + SETTLED_NS:
            os.unlink(bytecode)


def _in_own_session(frame: FrameType | None) -> bool:
    """Whether the only pytest on the stack is Tiercel's. To one that a test runs, every file of a folder may matter."""
    sessions, is_own = 0, XDIST_PLUGIN in sys.modules
    while frame:
        module = module_of(frame)
        if pytest_frames.runs_session(frame, module):
            sessions += 1
        elif sessions and module.startswith(AGENT):
            is_own = True
        frame = frame.f_back
    return is_own and sessions == 1


class _Descriptors:
    """The path of an open descriptor, which `shutil.rmtree` and others pass in place of a folder's name.

    Linux tells the path. Elsewhere, as on macOS, it is found by its inode among the paths that were opened.
    """

    def __init__(self) -> None:
        self._has_links = os.path.isdir(_LINKS)
        self._recent: list[str] = []
        self._found: dict[tuple[int, int], str] = {}

    def opening(self, given: str | bytes) -> None:
        if not self._has_links:
            path = os.fsdecode(given)
            self._recent.append(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))
            del self._recent[:-_RECENT]

    def path(self, descriptor: int) -> str:
        """Raises if it is unknown, so that the result is not cached."""
        if self._has_links:
            return os.readlink(f"{_LINKS}/{descriptor}")
        wanted = inode(descriptor)
        for path in (self._found.get(wanted or (0, 0), ""), *reversed(self._recent)):
            if wanted and inode(path) == wanted:
                found = self._found[wanted] = os.path.realpath(path)
                return found
        raise LookupError(descriptor)
