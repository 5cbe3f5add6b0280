"""Turns what the kernel saw of a task's processes into its inputs, or into the reason that it cannot be cached."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from tiercel.agent.observer.look import CACHE_TAG, CACHES, is_installed, signature
from tiercel.cache.commands.entries import Access, Inputs
from tiercel.cache.commands.states import PathStates
from tiercel.cache.explanations import Uncacheable
from tiercel.config.model import CommandTask, Workspace
from tiercel.snapshot import same_except_links
from tiercel.tree import above

if TYPE_CHECKING:
    from tiercel.agent.protocol import Accesses

_OF_THE_HOST = ("/proc/", "/sys/")
_BYTECODE = "__pycache__"


class Use(NamedTuple):
    how: str
    path: str
    real: str
    state: str


class Observed:
    """One run of a task's commands."""

    def __init__(
        self,
        workspace: Workspace,
        task: CommandTask,
        reports: Sequence[Accesses],
        private: Sequence[str],
        environ: Mapping[str, str],
    ) -> None:
        """`private` are the folders that exist for this run alone, such as its TMPDIR."""
        self._workspace, self._task, self._reports = workspace, task, reports
        self._root = os.path.join(workspace.root, "")
        self._private = tuple(os.path.join(folder, "") for folder in private)
        self._outputs = tuple(os.path.join(path, "") for path in task.outputs)
        self._ways = {folder for path in task.outputs for folder in above(str(path), os.sep)}
        home = environ.get("HOME", "")
        homes = environ.get("XDG_CACHE_HOME"), *(f"{home}/{name}" for name in (".cache", ".npm") if home)
        self._cache_homes = {os.path.realpath(folder) for folder in homes if folder}
        self._bytecode_homes = (str(workspace.bytecode_dir), *filter(None, [environ.get("PYTHONPYCACHEPREFIX")]))
        self._cache_at = cache(self._find_cache)
        uses = [Use(*use) for report in reports for use in report["paths"]]
        self.asks_the_host = any(use.path.startswith(_OF_THE_HOST) for use in uses)
        ignored = (*self._private, *_OF_THE_HOST)
        self._uses = [use for use in uses if not (_is_in(use.real, ignored) or _is_device(use.real))]
        self._written: dict[str, str] = {}
        """The state of each path before the first attempt to change it."""
        self.read_first: set[str] = set()
        """The files that it read as they were before it began."""
        for use in self._uses:
            if use.how == "write":
                self._written.setdefault(use.real, use.state)
            elif use.how in ("read", "run") and use.state and use.real not in self._written:
                self.read_first.add(use.real)
        self._temporary = {path for path, before in self._written.items() if not (before or os.path.lexists(path))}

    @property
    def is_complete(self) -> bool:
        return not any(report["incomplete"] for report in self._reports)

    def files_read(self, *, absent_too: bool = False) -> Iterator[str]:
        """The real paths of those that it read or ran. Python's bytecode stands for its source."""
        for use in self._uses:
            if use.how in ("read", "run") and " " in use.state:
                yield _source_of(use.real)
            elif absent_too and not use.state and use.how != "write":
                yield use.real

    def uses(self) -> list[Use]:
        """Every use of a path outside its temporary folders."""
        return self._uses

    def searches_outputs(self, made: set[str]) -> bool:
        """Whether it would have noticed one more file among its outputs."""
        uses = (use for use in self._uses if use.how == "list" or not (use.state or use.real in made))
        return any(_is_in(use.real, self._outputs) for use in uses)

    def tool_caches(self) -> set[str]:
        """The caches that it used in the workspace."""
        tops = {self._cache_of(use.real) for use in self._uses}
        return {top for top in tops if top and top.startswith(self._root) and not is_installed(top)}

    def inputs(self, states: PathStates, made: set[str]) -> Inputs:
        """Raises `Uncacheable`. `made` has the paths of the outputs that are wholly this run's work."""
        for report in self._reports:
            if report["incomplete"]:
                raise Uncacheable(report["incomplete"])
            if report["connections"]:
                raise Uncacheable(f"it connects to {report['connections'][0]}")
        self._check_writes(states)
        own_caches = {top for path in self._written if (top := self._cache_of(path)) and top.startswith(self._root)}
        read = set(self.files_read())
        listed = {use.real for use in self._uses if use.how == "list"}
        found: Inputs = defaultdict(dict)
        for use in self._uses:
            if use.how == "write" or use.real in made or self._is_temporary(use.real):
                continue
            if use.how == "read" and use.state == "device":
                raise Uncacheable(f"it reads {states.name(use.real)}, which is a pipe or a device")
            # A link that it made itself, or that is gone with its TMPDIR, stands for what it led to.
            is_own_link = use.path != use.real and (
                _is_in(use.path, (*self._private, "/dev/")) or self._made(use.path, made)
            )
            path = use.real if is_own_link or use.path.startswith(_OF_THE_HOST) else use.path
            if use.how == "stat" and os.path.dirname(use.real) in listed and states.is_by_product(use.real):
                continue  # a walk of the tree, as mypy makes, asks about all that it comes upon
            if access := self._access(use, own_caches, read):
                found[access][states.name(path)] = states.of(access, states.name(path))
                self._check_steady(use, path, states)  # afterwards, so that no edit can come between the two
        for path in self._temporary:  # had it been there, the task might have done otherwise
            if not (self._is_temporary(os.path.dirname(path)) or _is_in(path, self._outputs) or self._cache_of(path)):
                found["probe"][states.name(path)] = ""
        for name in found["read"].keys() & found["stat"].keys():
            del found["stat"][name]
        return dict(found)

    def _access(self, use: Use, own_caches: set[str], read: set[str]) -> Access | None:
        is_file = " " in use.state and use.how != "list"
        if use.how != "run" and (top := self._cache_of(use.real)):
            is_ignored = top in own_caches or self._is_bytecode(top) or use.real in self._written
            return "cached" if use.how == "read" and is_file and not is_ignored else None
        if _is_in(use.real, self._outputs) and not is_file:  # a file there that it did not make is an input
            return None
        if use.how == "list":
            return "list"
        if use.real in self._ways:
            return None
        if use.how == "probe":
            return "probe"
        return "read" if use.how != "stat" or use.real in read else "stat"

    def _check_writes(self, states: PathStates) -> None:
        for path, before in self._written.items():
            is_allowed = _is_in(path, self._outputs) or path in self._ways or self._cache_of(path)
            if not (is_allowed or self._is_temporary(path) or signature(path) == before != ""):
                raise Uncacheable(f"it writes {states.name(path)}, which is not among its outputs")

    def _check_steady(self, use: Use, path: str, states: PathStates) -> None:
        """What is stored is the state now, so that must be the one that the task saw."""
        if use.how == "list":
            now = set(os.listdir(path)) if os.path.isdir(path) else set()
            others = (os.path.join(use.real, name) for name in now.symmetric_difference(use.state.split("/")) if name)
            is_steady = all(other in self._written or states.is_hidden(other) for other in others)
        elif (current := signature(path)) == use.state:
            is_steady = True
        elif use.how == "probe":
            is_steady = " " in current and " " in use.state
        else:  # uv makes hard links to the files in its cache
            is_linked = is_installed(use.real) or not use.real.startswith(self._root)
            is_steady = is_linked and same_except_links(current, use.state)
        if not is_steady:
            is_own_doing = use.real in self._written
            name = states.name(path)
            raise Uncacheable(
                f"it changes {name}, which it also reads" if is_own_doing else f"{name} changed as it ran"
            )

    def _made(self, path: str, made: set[str]) -> bool:
        return path in made or self._is_temporary(path) or not made.isdisjoint(above(path, os.sep))

    def _is_temporary(self, path: str) -> bool:
        temporary = self._temporary
        return bool(temporary) and (path in temporary or not temporary.isdisjoint(above(path, os.sep)))

    def _is_bytecode(self, folder: str) -> bool:
        return folder.endswith(_BYTECODE) or folder in self._bytecode_homes

    def _cache_of(self, path: str) -> str | None:
        """The folder of the tool's cache that holds this path. A task's output is in none, nor is a virtualenv."""
        top = self._cache_at(os.path.dirname(path)) or (self._cache_at(path) if path in self._written else None)
        top = top or (path if os.path.basename(path) in CACHES else None)
        return top if top and (self._is_bytecode(top) or not self._workspace.producer_of(path)) else None

    def _find_cache(self, folder: str) -> str | None:
        parent, name = os.path.split(folder)
        if name == _BYTECODE or folder in self._bytecode_homes:
            return folder
        if not name or self._root.startswith(folder + os.sep):
            return None
        around = self._cache_at(parent)
        if around and self._is_bytecode(around):
            return around
        is_named = name in CACHES or folder in self._cache_homes or folder.endswith("/node_modules/.cache")
        if not (around or is_named or os.path.exists(f"{folder}/{CACHE_TAG}")):
            return None
        is_environment = any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
        return None if is_environment else around or folder


def _is_in(path: str, prefixes: tuple[str, ...]) -> bool:
    return f"{path}/".startswith(prefixes)


def _is_device(path: str) -> bool:
    return path.startswith("/dev/") and not path.startswith("/dev/shm/")


def _source_of(path: str) -> str:
    folder, name = os.path.split(path)
    is_bytecode = folder.endswith(f"/{_BYTECODE}")
    return f"{os.path.dirname(folder)}/{name.partition('.')[0]}.py" if is_bytecode else path
