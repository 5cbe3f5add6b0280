"""The one view of the files: their digests, and whether they changed since a run began."""

from __future__ import annotations

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Literal

import msgspec

from tiercel import files, git
from tiercel.agent import log
from tiercel.agent.observer.look import SETTLED_NS, is_installed, signature
from tiercel.changes.tool_files import is_tool_path
from tiercel.config.model import Workspace
from tiercel.store import Store
from tiercel.tree import relative, walk, within

Change = Literal["added", "removed", "edited", "touched"]
_LARGE = 1 << 20
_MOST_SAVED = 100_000


class Content(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A file at one moment."""

    signature: str
    """Its size, modification time, inode and change time. For what is no file, one word or none."""
    digest: str
    """Empty if it was not read."""

    @property
    def is_file(self) -> bool:
        return " " in self.signature

    @property
    def size(self) -> int:
        return int(self.signature.partition(" ")[0])

    @property
    def change_time(self) -> int:
        """The inode's, in nanoseconds. Every write moves it, and no program can set it."""
        return int(self.signature.rpartition(" ")[2])


_settled: dict[str, Content] = {}
"""By path, the files that this process has read and need not read again while their signature holds."""


def digest(path: Path | str) -> str:
    """The SHA-256 of a file's content; empty if it cannot be read."""
    return _content(str(path), signature(str(path))).digest


def same_except_links(first: str, second: str) -> bool:
    """Compares the signatures of an installed file. uv links it from its cache, and each link moves its change time."""
    return first.split()[:3] == second.split()[:3]


def _content(path: str, current: str) -> Content:
    known = _settled.get(path)
    return known if known and known.signature == current else _read(path, current)


def _read(path: str, current: str) -> Content:
    """Hashes a file that was just seen to have this signature. After a write in between, it never has it again."""
    if " " not in current:
        return Content(current, "")
    now = time.time_ns()
    content = Content(current, files.digest(path))
    if content.digest and content.change_time < now - SETTLED_NS:
        _settled[path] = content
    return content


class SavedDigests:
    """Keeps the digests of installed packages and large files from run to run. Others too, with `every_file`."""

    def __init__(self, root: Path, folder: Path, *, every_file: bool = False) -> None:
        """`folder` is never the one that CI restores, since signatures are of this machine's inodes."""
        self._every_file = every_file
        self._prefix = os.path.join(root, "")
        # One value, which names its Tiercel, since nothing would remove those that other versions left.
        self._store = Store(folder, any_tiercel=True)
        self._version = files.own_code().encode()
        self._saved: dict[str, Content] = {}
        self._used: dict[str, Content] = {}
        self._has_news = False
        if (saved := self._store.get("digests")) and saved.startswith(self._version):
            self._saved = msgspec.msgpack.decode(saved[len(self._version) :], type=dict[str, Content])

    def content(self, path: str, current: str = "") -> Content:
        """`current` is its signature, if that was just taken."""
        current = current or signature(path)
        if (saved := self._saved.get(path)) and saved.signature == current:
            self._used[path] = saved
            return saved
        content = _content(path, current)
        is_kept = self._every_file or not path.startswith(self._prefix) or is_installed(path)
        if content.is_file and (is_kept or content.size > _LARGE):
            after = signature(path)
            if after != current and not (is_installed(path) and same_except_links(current, after)):
                return Content("unsteady", "")
            if _settled.get(path) is content and path.isprintable():
                self._saved[path] = self._used[path] = content
                self._has_news = True
        return content

    def save(self) -> None:
        if self._has_news:
            kept = self._saved if len(self._saved) <= _MOST_SAVED else self._used
            self._store.put("digests", value=self._version + msgspec.msgpack.encode(kept))


class Snapshot:
    """The files as they were when a run began."""

    def __init__(self, root: Path, names: Iterable[str] = (), started_ns: int | None = None) -> None:
        """Reads the named files. `take` makes the snapshot of a whole workspace."""
        self._prefix = os.path.join(root, "")
        self.started_ns = time.time_ns() if started_ns is None else started_ns
        """The run's start, by the file system's clock if that was given."""
        self._at_start: dict[str, Content] = {}
        self.include(self._prefix + name for name in names)
        self.files = {path.removeprefix(self._prefix): content.digest[:32] for path, content in self._at_start.items()}
        """A digest for each name, as a run's `code.json` has it. For a large file, its size and time stand in."""

    @classmethod
    def take(
        cls, workspace: Workspace, started_ns: int | None = None, *, asks_git: bool = True, python_only: bool = False
    ) -> Snapshot:
        """Reads all Python files, and the other files that git does not ignore."""
        snapshot = cls(workspace.root, started_ns=started_ns)
        for name in _names(workspace, asks_git, python_only):
            path = snapshot._prefix + name
            content = Content(signature(path), "")
            if not content.is_file:
                continue
            if name.endswith(".py") or content.size <= _LARGE:
                content = _read(path, content.signature)
                recorded = content.digest[:32]
            else:
                recorded = f"{content.size} {content.change_time}"
            snapshot._at_start[path] = content
            snapshot.files[name if name.isascii() else name.encode(errors="backslashreplace").decode()] = recorded
        return snapshot

    def drop_stale_bytecode(self, workspace: Workspace) -> None:
        """Removes the bytecode of its Python files unless that is clearly younger than they are.

        Python trusts bytecode while the source has the same size and whole second, which an edit can keep.
        """
        candidates = (os.environ.get("PYTHONPYCACHEPREFIX"), workspace.bytecode_dir)
        prefixes = [str(prefix) for prefix in candidates if prefix and os.path.isdir(prefix)]
        by_folder: dict[str, dict[str, Content]] = defaultdict(dict)
        for path, content in self._at_start.items():
            if path.endswith(".py") and content.is_file:
                folder, _, name = path.replace("/", os.sep).rpartition(os.sep)
                by_folder[folder][name.removesuffix(".py")] = content
        for folder, sources in by_folder.items():
            mirrors = (prefix + os.path.splitdrive(folder)[1] for prefix in prefixes)
            for bytecode in filter(os.path.isdir, (f"{folder}{os.sep}__pycache__", *mirrors)):
                with log.suppress(OSError):
                    for entry in os.scandir(bytecode):
                        # name.cpython-311.pyc, or name.cpython-311-pytest-9.0.0.pyc
                        stem = entry.name.rpartition(".cpython-")[0] or entry.name.partition(".")[0]
                        if entry.name.endswith(".pyc") and (source := sources.get(stem)):
                            _drop_if_older(entry.path, source.change_time + SETTLED_NS)

    def include(self, paths: Iterable[str]) -> None:
        """Reads those of these files that it does not hold yet. Call it before any test starts."""
        for path in paths:
            if path not in self._at_start:
                self._at_start[path] = _content(path, signature(path))

    def change(self, path: Path | str) -> Change | None:
        """What happened to a file since the run began.

        "edited" includes an edit that was undone. "touched" means that only the inode changed, as by `chmod` or a new
        link. Of a file that the snapshot does not hold, only the change time can tell.
        """
        path = str(path)
        before, now = self._at_start.get(path), Content(signature(path), "")
        if not now.is_file:
            return "removed" if before and before.is_file else None
        is_recent = now.change_time >= self.started_ns
        if before is None:
            # A time in the future comes from another clock, and proves no edit.
            return None if not is_recent else "edited" if now.change_time <= time.time_ns() else "touched"
        if not before.is_file:
            return "added"
        is_same_inode = now.signature == before.signature
        if not is_same_inode and (not before.digest or now.signature.split()[:2] != before.signature.split()[:2]):
            return "edited"
        if before.digest and _content(path, now.signature).digest != before.digest:
            return "edited"
        return None if is_same_inode and not is_recent else "touched"

    def changed(self, names: Iterable[str]) -> list[str]:
        """Those of the named files that were added, removed or edited since the run began, sorted."""
        return sorted(name for name in names if self.change(self._prefix + name) not in (None, "touched"))

    def with_other_content(self, names: Iterable[str]) -> list[str]:
        """Like `changed`, but a file that was written again with the same content, as by a generator, has not."""
        paths = {name: self._prefix + name for name in self.changed(names)}
        return [name for name, path in paths.items() if not self.had_digest(path, digest(path))]

    def had_digest(self, path: str, expected: str) -> bool:
        """Whether a file is known to have had this digest when the run began."""
        return self.files.get(path.removeprefix(self._prefix)) == expected[:32]

    def differences(self, workspace: Workspace, earlier: Mapping[str, str], written: Collection[str]) -> list[str]:
        """The files that differ from an earlier snapshot's `files`, except the paths in `written`.

        A new file counts if it is code or lies among sources or tests. Any other is taken for output.
        """
        root = workspace.root
        code = {*workspace.sources, *(path for project in workspace.projects.values() for path in project.paths)}
        code.discard(root)
        added = [name for name in self.files.keys() - earlier if name.endswith(".py") or within(root / name, code)]
        edited = [name for name, recorded in earlier.items() if self.files.get(name) != recorded]
        return sorted(name for name in (*added, *edited) if str(root / name) not in written)


def _names(workspace: Workspace, asks_git: bool, python_only: bool) -> list[str]:
    """The names of the files that a snapshot of the workspace holds."""
    root, of_runs, of_builds = workspace.root, workspace.written.of_runs(), workspace.written.of_builds()
    names = set()
    if asks_git and not python_only:
        built = tuple(f"{relative(path, root)}/" for path in of_builds)
        tagged = git.files(root, "-t", "--cached", "--others", "--exclude-standard") or ()
        # What is tracked in an artifact or a site is the user's.
        names = {line[2:] for line in tagged if not (line[0] == "?" and line.startswith(built, 2))}
    takes_all = not names and not python_only
    # git lists neither ignored code nor what is inside a submodule.
    for folder, _, listed in walk(root, set(map(str, (*of_runs, *of_builds)))):
        prefix = f"{relative(folder, root)}/".removeprefix("./")
        names.update(prefix + name for name in listed if takes_all or name.endswith(".py"))
    outputs = tuple(f"{relative(output, root)}/" for output in of_runs)
    return [name for name in names if not f"{name}/".startswith(outputs) and not is_tool_path(name)]


def sources_digest(workspace: Workspace, digests: Mapping[str, str], domains: Iterable[str]) -> str:
    """One digest of the Python files that a report on these domains measures, from a snapshot's `files`."""
    tops = [relative(path, workspace.root) for domain in workspace.measured(domains) for path in domain.sources]
    prefixes = tuple("" if top == "." else f"{top}/" for top in tops)
    names = sorted(name for name in digests if name.endswith(".py") and f"{name}/".startswith(prefixes))
    return hashlib.sha256("".join(f"{name}\0{digests[name]}\n" for name in names).encode()).hexdigest()


def _drop_if_older(bytecode: str, moment_ns: int) -> None:
    try:  # a context manager would cost as much as the system call
        if os.stat(bytecode).st_mtime_ns < moment_ns:
            os.unlink(bytecode)
    except OSError as error:
        log.debug("cannot check bytecode: %s", error)
