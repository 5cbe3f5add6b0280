"""Turns what the kernel saw of a task's processes into its inputs, or into the reason that it cannot be cached."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tiercel.agent.observer.look import CACHE_TAG, is_installed, signature
from tiercel.cache.commands.cache_finder import BYTECODE, CacheFinder, may_hold_products
from tiercel.cache.commands.entries import Access, Inputs
from tiercel.cache.commands.states import PathStates
from tiercel.cache.explanations import Uncacheable
from tiercel.config.model import CommandTask, Workspace
from tiercel.snapshot import same_except_links
from tiercel.tree import above

if TYPE_CHECKING:
    from tiercel.agent.protocol import Accesses

_OF_THE_HOST = ("/proc/", "/sys/")
_MARKS = (f"/{CACHE_TAG}", "/.gitignore")
"""A walk of the tree reads these, even in a cache."""


class Use(NamedTuple):
    how: str
    path: str
    real: str
    state: str

    @property
    def is_of_file(self) -> bool:
        return " " in self.state and self.how != "list"


class Observed:
    """One run of a task's commands."""

    def __init__(
        self,
        workspace: Workspace,
        task: CommandTask,
        reports: Sequence[Accesses],
        private: Sequence[str],
        environ: Mapping[str, str],
        known_caches: Collection[str],
    ) -> None:
        """`private` are the folders that exist for this run alone, such as its TMPDIR.

        `known_caches` are the tools' caches in which the task has written before.
        """
        self._workspace, self._task, self._reports = workspace, task, reports
        self._root = os.path.join(workspace.root, "")
        self._private = tuple(os.path.join(folder, "") for folder in private)
        self._outputs = tuple(os.path.join(path, "") for path in task.outputs)
        self._ways = {folder for path in task.outputs for folder in above(str(path), os.sep)}
        uses = [Use(*use) for report in reports for use in report["paths"]]
        self.asks_the_host = any(use.path.startswith(_OF_THE_HOST) for use in uses)
        ignored = (*self._private, *_OF_THE_HOST)
        self._uses = [use for use in uses if not (_is_in(use.real, ignored) or _is_device(use.real))]
        self.written: dict[str, str] = {}
        """The state of each path before the first attempt to change it."""
        self.read_first: set[str] = set()
        """The files that it read as they were before it began."""
        self.found: set[str] = set()
        """Those, and the files of which it only asked the size and the time."""
        for use in self._uses:
            if use.how == "write":
                self.written.setdefault(use.real, use.state)
            elif use.how != "probe" and use.is_of_file and use.real not in self.written:
                self.found.add(use.real)
                if use.how != "stat":
                    self.read_first.add(use.real)
        self._temporary = {path for path, before in self.written.items() if not (before or os.path.lexists(path))}
        self._finder = finder = CacheFinder(workspace, environ, self.written)
        self._tops = {path: top for path in {use.real for use in self._uses} if (top := finder.of(path))}
        tops = set(self._tops.values())
        written_in = (self._tops[path] for path in self.written if path in self._tops)
        self.caches_written = {top for top in written_in if not finder.is_bytecode(top)}
        self._own_caches = {*self.caches_written, *known_caches, *(top for top in tops if finder.is_surely_cache(top))}
        self._ways |= {way for top in self.caches_written for way in above(top, os.sep) if way in self.written}
        inside = {top for top in tops if top.startswith(self._root) and not is_installed(top)}
        read_in = {self._tops.get(path) for path in self.read_first if not path.endswith(_MARKS)}
        self._passed_by = inside - read_in
        """The caches in the workspace from which it took nothing."""
        own_inside = inside & self._own_caches
        self.uses_workspace_cache = bool(own_inside or any(map(finder.is_bytecode, tops)))
        warm = (top for top in own_inside if top in read_in or top in self.caches_written)
        with_files = {self._tops.get(path) for path in self.found if not path.endswith(_MARKS)}
        self.warm_caches = {top for top in warm if top in with_files and finder.holds_results(top)}
        """Its tools' caches in the workspace, in which it found results."""
        self._products = {top for top in own_inside if not task.outputs and may_hold_products(top)}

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

    @cached_property
    def ways_of_use(self) -> dict[str, set[str]]:
        """By path, as given and real."""
        ways = defaultdict(set)
        for use in self._uses:
            ways[use.path].add(use.how)
            ways[use.real].add(use.how)
        return dict(ways)

    def has_consumed_a_file(self) -> bool:
        """Whether it renamed or removed one that it had read, as gzip does. Its outputs may be all that is left."""
        gone = (path for path in self.read_first if path in self.written and not os.path.lexists(path))
        return any(path not in self._tops for path in gone)

    def has_listed(self, path: str) -> bool:
        """Whether a listing showed it this path."""
        folder, name = os.path.split(path)
        return any(use.how == "list" and use.real == folder and name in use.state.split("/") for use in self._uses)

    def effect(self, states: PathStates) -> str | None:
        """What it did, or may have done, that a restore would not do and a second run would do twice."""
        for report in self._reports:
            if report["incomplete"]:
                return report["incomplete"]
            if report["connections"]:
                return f"it connects to {report['connections'][0]}"
        for path, before in self.written.items():
            is_allowed = _is_in(path, self._outputs) or path in self._ways or path in self._tops
            if not (is_allowed or self._is_temporary(path) or signature(path) == before != ""):
                why = "which belongs to git" if "/.git/" in path else "which is not among its outputs"
                return f"it writes {states.name(path)}, {why}"
        return None

    def inputs(self, states: PathStates, made: set[str]) -> Inputs:
        """As they are now. `made` has the paths of the outputs that are wholly this run's work."""
        read = set(self.files_read())
        listed = {use.real for use in self._uses if use.how == "list"}
        found: Inputs = defaultdict(dict)
        self._counted: list[tuple[Use, str]] = []
        for use in self._uses:
            if self._tops.get(use.real) in self._products and os.path.isfile(use.real):
                found["left"][states.name(use.real)] = signature(use.real)
            elif use.how == "write" or use.real in made or self._is_temporary(use.real):
                continue
            elif use.how == "stat" and os.path.dirname(use.real) in listed and states.is_by_product(use.real):
                continue  # a walk of the tree, as mypy makes, asks about all that it comes upon
            elif access := self._access(use, read):
                path = self._lasting_path(use, made)
                found[access][states.name(path)] = states.of(access, states.name(path))
                self._counted.append((use, path))
        for path in self._temporary:  # had it been there, the task might have done otherwise
            if not (self._is_temporary(os.path.dirname(path)) or _is_in(path, self._outputs) or path in self._tops):
                found["probe"][states.name(path)] = ""
        for name in found["read"].keys() & found["stat"].keys():
            del found["stat"][name]
        return dict(found)

    def check(self, states: PathStates) -> None:
        """Raises `Uncacheable` unless a restore can stand for the run, and what `inputs` gave is what it saw."""
        if effect := self.effect(states):
            raise Uncacheable(effect)
        for use, path in self._counted:
            if use.how == "read" and use.state == "device":
                raise Uncacheable(f"it reads {states.name(path)}, which is a pipe or a device")
            self._check_steady(use, path, states)

    def _lasting_path(self, use: Use, made: set[str]) -> str:
        """A link that it made itself, or that is gone with its TMPDIR, stands for what it led to."""
        is_gone = use.path != use.real and (_is_in(use.path, (*self._private, "/dev/")) or self._made(use.path, made))
        return use.real if is_gone or use.path.startswith(_OF_THE_HOST) else use.path

    def _access(self, use: Use, read: set[str]) -> Access | None:
        top = self._tops.get(use.real) if use.how != "run" else None
        if top and (top in self._own_caches or top in self._passed_by):
            is_ignored = top.startswith(self._root) or self._finder.is_bytecode(top) or use.real in self.written
            return "cached" if use.how == "read" and use.is_of_file and not is_ignored else None
        if _is_in(use.real, self._outputs) and not use.is_of_file:  # a file there that it did not make is an input
            return None
        if use.how == "list":
            return "list"
        if use.real in self._ways:
            return None
        if use.how == "probe":
            return "probe"
        return "read" if use.how != "stat" or use.real in read else "stat"

    def _check_steady(self, use: Use, path: str, states: PathStates) -> None:
        """What is stored is the state now, so that must be the one that the task saw."""
        if use.how == "list":
            now = set(os.listdir(path)) if os.path.isdir(path) else set()
            others = (os.path.join(use.real, name) for name in now.symmetric_difference(use.state.split("/")) if name)
            is_steady = all(other in self.written or states.is_hidden(other) for other in others)
        elif (current := signature(path)) == use.state:
            is_steady = True
        elif use.how == "probe":
            is_steady = " " in current and " " in use.state
        else:  # uv makes hard links to the files in its cache
            is_linked = is_installed(use.real) or not use.real.startswith(self._root)
            is_steady = is_linked and same_except_links(current, use.state)
        if not is_steady:
            is_own_doing = use.real in self.written
            name = states.name(path)
            raise Uncacheable(
                f"it changes {name}, which it also reads" if is_own_doing else f"{name} changed as it ran"
            )

    def _made(self, path: str, made: set[str]) -> bool:
        return path in made or self._is_temporary(path) or not made.isdisjoint(above(path, os.sep))

    def _is_temporary(self, path: str) -> bool:
        temporary = self._temporary
        return bool(temporary) and (path in temporary or not temporary.isdisjoint(above(path, os.sep)))


def _is_in(path: str, prefixes: tuple[str, ...]) -> bool:
    return f"{path}/".startswith(prefixes)


def _is_device(path: str) -> bool:
    return path.startswith("/dev/") and not path.startswith("/dev/shm/")


def _source_of(path: str) -> str:
    folder, name = os.path.split(path)
    is_bytecode = folder.endswith(f"/{BYTECODE}")
    return f"{os.path.dirname(folder)}/{name.partition('.')[0]}.py" if is_bytecode else path
