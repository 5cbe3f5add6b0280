"""The present state of the files that tests depend on, in the terms in which entries describe them."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from importlib.machinery import all_suffixes
from pathlib import Path

import msgspec

from tiercel.agent import log
from tiercel.agent.observer.look import entries, is_installed, look
from tiercel.cache.placeholders import Placeholders
from tiercel.changes.tool_files import is_tool_file
from tiercel.config.model import Project, Workspace
from tiercel.config.paths import find_glob
from tiercel.snapshot import SavedDigests
from tiercel.tree import is_virtualenv

DECLARED, NATIVE = "declared", "native"
"""The kinds of file set: a project's `inputs`, and all that native code may read unseen."""
_BY_DIGEST = ("read", "load", "code", "collected")
_NEVER_INPUTS = frozenset({".git", ".hg", ".idea", "node_modules"})
_MODULE_SUFFIXES = (*all_suffixes(), ".so")
_LINE_OF_CODE = rb"\b(?:f_lineno|tb_lineno|co_firstlineno|co_lines|co_positions)\b"
_LINE_NUMBER_IN_SOURCE = re.compile(_LINE_OF_CODE)
_LINE_NUMBER_IN_TEST = re.compile(_LINE_OF_CODE + rb"|lineno\b")


class FileSet(msgspec.Struct, frozen=True):
    """Files that all count for a test, though it was not seen to read them."""

    digest: str
    digests: dict[str, str]
    """By name."""


class _States(dict[str, str]):
    """By path, what one kind of access shows. It looks when it is first asked."""

    def __init__(self, look_at: Callable[[str], str]) -> None:
        self._look_at = look_at

    def __missing__(self, path: str) -> str:
        state = self[path] = self._look_at(path)
        return state


class FileStates:
    """Looks at each path only once, so make a new one after anything that may have written."""

    def __init__(
        self,
        workspace: Workspace,
        digests: SavedDigests,
        outputs: Collection[str],
        selects: Callable[[str, str], bool],
        is_source: Callable[[str], bool],
    ) -> None:
        """`outputs` are Tiercel's own. `selects` says whether a change of a file, by its name, selects a domain."""
        self.workspace = workspace
        self.root = os.path.join(workspace.root, "")
        self.is_source = is_source
        self.content = cache(digests.content)
        self.real_path = cache(self._real_path)
        self.states = cache(lambda access: _States(partial(self._state, access)))
        """For a kind of access, what it shows of each path."""
        self.packages = cache(self._packages)
        self.line_number_uses = cache(_line_number_uses)
        self.checked: dict[object, str | None] = {}
        """For each set of inputs that was compared with these states, the first difference."""
        self._outputs = outputs
        self._selects = selects
        self._reports = str(workspace.coverage_dir)
        self._modules = cache(self._list_modules)
        self._module = cache(self._describe_module)
        self._file_set = cache(self._read_file_set)
        self._data_files = cache(self._find_data_files)
        self._folder_times: dict[str, int] = {}
        """For each folder of a file set, when it was last changed other than by a tool."""
        self._own_streams = set()
        for descriptor in (1, 2):
            with log.suppress(OSError):
                self._own_streams.add(os.fstat(descriptor).st_ino)

    def name(self, path: str) -> str:
        """A path as messages show it."""
        return path.removeprefix(self.root) if path + os.sep != self.root else "."

    def is_own(self, path: str) -> bool:
        """Whether it is a file of the workspace, and not of an environment there."""
        return path.startswith(self.root) and not is_installed(path)

    def digest(self, path: str) -> str:
        """A file's digest. Of anything else it says what that is, and of what is absent nothing."""
        content = self.content(path)
        return (content.digest[:32] or "unreadable") if content.is_file else content.signature

    def _state(self, access: str, path: str) -> str:
        if access == "load" and self.is_own(path) and (real := self.real_path(path)) != path:
            return f"{self.digest(path)} {real}"  # coverage goes by a file's real name
        return self.digest(path) if access in _BY_DIGEST else look(access, path, self._outputs)

    def _real_path(self, path: str) -> str:
        folder, name = os.path.split(path)
        if not name or os.path.islink(path):
            return os.path.realpath(path)
        return os.path.join(self.real_path(folder), name)

    def _packages(self, folder: str, placeholders: Placeholders) -> str:
        """An environment's packages, and what its editable installs point at."""
        listed = entries(folder, ()) or ()
        pointers = sorted(entry.path for entry in listed if entry.name.endswith(".pth") or "_editable_" in entry.name)
        digest = hashlib.sha256(b"".join(placeholders.hide(_read(path)) for path in pointers)).hexdigest()[:16]
        return f"{look('packages', folder, ())}\nits .pth files {digest}"

    def modules(self, folder: str, names: Iterable[str]) -> dict[str, str]:
        """The files that an import of each of these names would find in a folder, where it would find any."""
        return {name: self._module(folder, name) for name in self._modules(folder).keys() & names}

    def _describe_module(self, folder: str, name: str) -> str:
        found = self._modules(folder)[name]
        if name in found:
            found = [*found, *(f"{name}/{file}" for file in self._modules(f"{folder}/{name}").get("__init__", ()))]
        return ", ".join(found)

    def _list_modules(self, folder: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        for entry in sorted(entries(folder, self._outputs) or (), key=lambda entry: entry.name):
            stem, dot, _ = entry.name.partition(".")
            if entry.name.endswith(_MODULE_SUFFIXES) if dot else entry.is_dir():
                found[stem].append(entry.name)
        return dict(found)

    def file_set(self, kind: str, project: Project) -> FileSet:
        return self._file_set(kind, project.inputs if kind == DECLARED else (project.domain,))

    def folder_changed_since(self, project: Project, moment_ns: int) -> str | None:
        """A folder from which a file that native code read may have gone."""
        folders = (self.name(folder) for folder, changed in self._folder_times.items() if changed >= moment_ns)
        return next((name for name in folders if self._selects(f"{name}/*".removeprefix("./"), project.domain)), None)

    def _read_file_set(self, kind: str, scope: tuple[str, ...]) -> FileSet:
        """`scope` has the patterns of a declared set, or the domain of a native one."""
        if kind == NATIVE:
            paths = [path for name, path in self._data_files() if self._selects(name, *scope)]
        else:
            paths = list(self._matching(scope))
        digests = {
            self.name(path).encode(errors="backslashreplace").decode(): self.digest(path) for path in sorted(paths)
        }
        return FileSet(hashlib.sha256(msgspec.msgpack.encode(digests)).hexdigest()[:32], digests)

    def _find_data_files(self) -> list[tuple[str, str]]:
        paths = self._walk(self.root.rstrip(os.sep), set())
        return [(self.name(path), path) for path in paths if not path.endswith(".py")]

    def _matching(self, patterns: Iterable[str]) -> Iterator[str]:
        outputs = tuple(output + os.sep for output in self._outputs)
        visited: set[str] = set()
        for pattern in patterns:
            for name in find_glob(self.root, pattern, hidden=True):
                path = os.path.normpath(self.root + name)
                if not any(map(_is_never_input, name.split(os.sep))) and not (path + os.sep).startswith(outputs):
                    yield from self._walk(path, visited) if os.path.isdir(path) else [path]

    def _walk(self, folder: str, visited: set[str]) -> Iterator[str]:
        """The files below a folder: ignored and hidden ones too, and through links."""
        if (real := self.real_path(folder)) in visited:
            return
        visited.add(real)
        try:
            listed, changed = list(os.scandir(folder)), os.stat(folder).st_ctime_ns
        except OSError as error:
            log.debug("passing over a folder of inputs: %s", error)
            return
        if is_virtualenv({entry.name for entry in listed}) and folder + os.sep != self.root:
            return
        for entry in listed:
            is_own_stream = entry.inode() in self._own_streams and entry.is_file()
            if _is_never_input(entry.name) or entry.path in self._outputs or is_own_stream:
                with log.suppress(OSError):
                    if entry.stat(follow_symlinks=False).st_ctime_ns >= changed:
                        changed = 0
            elif entry.is_dir():
                yield from self._walk(entry.path, visited)
            else:
                yield entry.path
        # Every run adds and removes files in the folder of reports.
        self._folder_times[folder] = 0 if folder == self._reports else changed


def _is_never_input(name: str) -> bool:
    return name in _NEVER_INPUTS or is_tool_file(name)


def _line_number_uses(path: str, is_source: bool) -> set[int]:
    """The lines of a file that speak of a line number. No event shows that one is read, so this has to do."""
    text = _read(path)
    search = (_LINE_NUMBER_IN_SOURCE if is_source else _LINE_NUMBER_IN_TEST).search
    return {number for number, line in enumerate(text.splitlines(), 1) if search(line)} if search(text) else set()


def _read(path: str) -> bytes:
    with log.suppress(OSError):
        return Path(path).read_bytes()
    return b""
