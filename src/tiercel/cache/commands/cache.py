"""The cache as a task meets it: look it up, and after a run store its pass or evict its earlier ones."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import sys
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property, partial
from itertools import pairwise, repeat
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from tiercel.agent import log
from tiercel.cache.commands.entries import Entry, Fed, Index, Inputs, Record
from tiercel.cache.commands.outputs import OutputError, Outputs
from tiercel.cache.commands.states import PathStates
from tiercel.cache.explanations import Stale, Uncacheable
from tiercel.config.edges import missing_edge
from tiercel.config.model import CommandTask, Workspace
from tiercel.config.sections import cache_max_size
from tiercel.environments.inputs import site_of
from tiercel.environments.pool import Environment
from tiercel.snapshot import SavedDigests
from tiercel.store import Store
from tiercel.tree import above, relative

if TYPE_CHECKING:
    from tiercel.cache.commands.observed import Observed
    from tiercel.cache.commands.tool_caches import ToolCaches

T = TypeVar("T")
_MOST_ENTRIES = 4


class CommandCache:
    """That of one run, or of `tiercel why`. Different tasks may use it from different threads."""

    def __init__(self, workspace: Workspace, store: Store, own: Collection[str]) -> None:
        """`own` are Tiercel's outputs."""
        self.workspace = workspace
        self.store = store
        self.records = Store(workspace.state / "tasks", any_tiercel=True)
        self.looking_up = threading.Lock()
        """A lookup is mostly short system calls. Two at once would hand over the GIL at each, which is slower."""
        self.salt = os.urandom(8).hex()
        self.salted = cache(_salted)
        self._name = cache(partial(relative, root=workspace.root))
        self._own = own
        self._digests = SavedDigests(workspace.root, workspace.state / "tasks", every_file=True)
        self._states: PathStates | None = None
        self._outputs_needed: dict[str, str] = {}
        for task in workspace.tasks.values():  # in their order, so that a long chain needs no recursion
            self.outputs_needed(task)

    def for_task(
        self, task: CommandTask, environ: Mapping[str, str], environment: Environment | None, settings: object = None
    ) -> TaskCache:
        """`settings` are whatever else decides its result."""
        return TaskCache(self, task, environ, environment, settings)

    def states(self) -> PathStates:
        if (states := self._states) is None:
            states = self._states = PathStates(self.workspace, self._digests, self._own, self.outputs_below)
        return states

    def files_may_have_changed(self) -> None:
        self._states = None

    def save(self) -> None:
        self._digests.save()

    def outputs_needed(self, task: CommandTask) -> str:
        """Stands for the names of the outputs of all that a task needs. Listings do not show them."""
        if task.id not in self._outputs_needed:
            needed = (self.workspace.tasks[id] for id in task.needs if id in self.workspace.tasks)
            parts = [(self.names(other.outputs), self.outputs_needed(other)) for other in needed]
            self._outputs_needed[task.id] = _digest(repr(parts).encode()) if parts else ""
        return self._outputs_needed[task.id]

    def names(self, paths: Iterable[Path]) -> list[str]:
        return list(map(self._name, paths))

    @cached_property
    def host(self) -> str:
        machine = Path("/etc/machine-id")
        return _digest(platform.node().encode() + (machine.read_bytes() if machine.is_file() else b""))

    @cached_property
    def outputs_below(self) -> dict[str, list[tuple[str, str]]]:
        """For each folder on the way to some outputs: the next path on that way, and the output."""
        below = defaultdict(list)
        for output in self.workspace.producers:
            for path, folder in pairwise((output, *above(output, os.sep))):
                below[folder].append((path, output))
        return dict(below)


class TaskCache:
    def __init__(
        self,
        cache: CommandCache,
        task: CommandTask,
        environ: Mapping[str, str],
        environment: Environment | None,
        settings: object,
    ) -> None:
        self._cache, self._task, self._environment = cache, task, environment
        self._workspace = workspace = cache.workspace
        root = str(workspace.root)
        self._variables = {name: value.replace(root, "\0") for name, value in environ.items()}
        self._key = {
            "command": repr(task.commands),
            "cwd": relative(task.cwd, root),
            "outputs": repr((cache.names(task.outputs), cache.names(task.folders))),
            "inputs": repr((task.inputs, task.cache)),
            "needs": cache.outputs_needed(task),
            "settings": repr(settings),
            "platform": f"{sys.platform} {platform.machine()} {hasattr(os, 'geteuid') and os.geteuid() == 0}",
        }
        self.reload()

    def reload(self) -> None:
        """Reads again what the task has left in the workspace, which another run may have changed."""
        self.record = self._read_state("record", Record)
        tops = tuple(f"{name}/" for name in self._cache.names(self._task.outputs))
        # What is no longer among its outputs is the user's from now on.
        self.record.files = {name: made for name, made in self.record.files.items() if f"{name}/".startswith(tops)}
        self.record.folders = {name: mode for name, mode in self.record.folders.items() if f"{name}/".startswith(tops)}
        self.outputs = Outputs(self._workspace.root, self._task, self.record, self._cache.states)

    def save_record(self) -> None:
        self._write_state("record", self.record)

    @property
    def disabled(self) -> str | None:
        """Why it is neither reused nor stored, if so."""
        if self._task.requires:
            return "it requires a service, whose state cannot be seen"
        return None if self._task.cache else "it has cache = false"

    def lookup(self) -> Entry | str:
        """A stored pass that still holds, or why there is none."""
        if self.disabled or not self._cache.store.reads:
            return self.disabled or "this run takes nothing from the cache"
        if self.record.has_failed:
            return "its last run did not pass"
        if self.record.others is not None:
            return "its last run did not end"
        index, reasons = self._index(), []
        for entry in index.entries:
            try:
                self._validate(entry)
                return entry
            except Stale as stale:
                reasons.append(str(stale))
        if index.unstored:
            return f"its last run was not stored: {index.unstored}"
        return reasons[0] if reasons else "it has not run yet"

    def declared(self) -> dict[str, str]:
        """The state of the files that `inputs` name; and where that list is all there is, of what the task needs."""
        task, states = self._task, self._cache.states()
        found = states.matching(task.inputs) if task.inputs else {}
        if unmatched := [pattern for pattern, names in found.items() if not names]:
            raise OutputError(f'The inputs of {task.name} have "{unmatched[0]}", which matches no file.')
        state = {}
        if task.cache == "inputs":
            needed = (self._workspace.tasks.get(id) for id in self._workspace.needed_by(task.needs))
            found |= states.matching(name for other in needed if other for name in self._cache.names(other.outputs))
            if self._environment and self._environment.prefix:
                state["its virtualenv"] = states.of("list", str(site_of(self._environment.prefix)))
        names = (name for names in found.values() for name in names)
        own = (name for name in names if self._workspace.producer_of(states.path(name)) is not self._own_producer)
        return state | {name: states.of("read", name) for name in own}

    def tool_caches(self) -> ToolCaches:
        """Call it just before the task runs."""
        from tiercel.cache.commands.tool_caches import ToolCaches

        return ToolCaches(self._workspace, self._task, self._read_state("fed", Fed), self._cache.states())

    def inputs(self, observed: Observed, tool_caches: ToolCaches, *, passed: bool) -> Inputs:
        """Those of the run that has just ended. A failed one fills its tools' caches too."""
        states, before = self._cache.states(), tool_caches.fed
        inputs = tool_caches.note(
            observed, observed.inputs(states, set(map(states.path, self.record.files))), passed=passed
        )
        if tool_caches.fed.caches or tool_caches.fed.inputs or before.inputs:
            self._write_state("fed", tool_caches.fed)
        return inputs

    def store(
        self, observed: Observed | None, inputs: Inputs, declared: dict[str, str], log: str, attachment: bytes
    ) -> None:
        """`declared` is from before the run. Raises `Uncacheable`."""
        cache, record, now = self._cache, self.record, self._cache.states()
        if difference := _first_difference(declared, self.declared()):
            raise Uncacheable(f"{difference} as it ran")
        foreign, host, is_warm = None, "", False
        if observed:
            observed.check(now)
            foreign = self.outputs.foreign() if observed.searches_outputs(set(map(now.path, record.files))) else None
            host, is_warm = cache.host if observed.asks_the_host else "", bool(observed.warm_caches)
        own: Inputs = {}
        shared: Inputs = {}
        for access, states in inputs.items():
            for name, state in states.items():
                part = own if self._is_own(cache.states().path(name)) else shared
                part.setdefault(access, {})[name] = state
        try:
            address = _digest(packed := msgspec.msgpack.encode(shared, order="sorted"))
            msgspec.msgpack.encode((own, declared, record.files, record.folders, foreign))
        except UnicodeEncodeError as error:
            raise Uncacheable(f"the name {error.object!a} is not UTF-8") from None
        if sum(made.size for made in record.files.values()) > cache_max_size(self._workspace.config):
            raise Uncacheable("its outputs are larger than cache-max-size")
        names_root, salt = self.outputs.store(cache.store), cache.salt
        neighbours = [name for name, top in self._neighbours(own).items() if observed and observed.has_listed(top)]
        entry = Entry(
            self._key, salt, self._salted(salt), own, address, declared, record.files, record.folders, log, attachment,
            host, str(self._workspace.root) if names_root or is_warm else "", foreign, neighbours,
        )  # fmt: skip
        cache.store.put("shared inputs", address, value=packed)
        self._write(Index([entry, *self._index(even_if_fresh=True).entries][:_MOST_ENTRIES]))

    def refuse(self, reason: str) -> None:
        """Its earlier passes go too, since this one may have had other outputs for the same inputs."""
        self._write(Index(unstored=reason.encode(errors="backslashreplace").decode()))

    def evict(self) -> None:
        self.record.has_failed = True
        with log.suppress(OSError):
            self._cache.store.delete("task", self._task.id)

    @property
    def _own_producer(self) -> object:
        return self._workspace.tasks.get(self._task.id, self)

    def _is_own(self, path: str) -> bool:
        """Whether it is a file of the workspace, and not of an environment there."""
        root = self._cache.states().root
        return path.startswith(root) and "/site-packages/" not in path and not path.startswith(f"{root}.tiercel/")

    def _read_state(self, key: str, kind: type[T]) -> T:
        """The `json` module, unlike msgspec, takes a file's name that is not UTF-8."""
        with log.suppress(ValueError):
            return msgspec.convert(json.loads((self._cache.records.get(key, self._task.id) or b"{}").decode()), kind)
        return kind()

    def _write_state(self, key: str, state: Record | Fed) -> None:
        self._cache.records.put(key, self._task.id, value=json.dumps(msgspec.to_builtins(state)).encode())

    def _neighbours(self, inputs: Inputs) -> dict[str, str]:
        """The outputs that it does not need, though they lie where it lists and have files of a type that it reads.

        Listings leave outputs out, or each new one would rerun every task that lists the workspace. Each is given
        with the path that a listing would show.
        """
        states, workspace, found = self._cache.states(), self._workspace, {}
        for folder in inputs.get("list", ()):
            for top, output in self._cache.outputs_below.get(states.path(folder), ()):
                if missing_edge(workspace, self._task, [output]) and states.is_hidden(top):
                    types = {os.path.splitext(name)[1] for name, state in inputs.get("read", {}).items() if state}
                    if (types - {""}) & states.suffixes_in(output):
                        found[states.name(output)] = top
        return found

    def _index(self, *, even_if_fresh: bool = False) -> Index:
        store = Store(self._cache.store.home) if even_if_fresh else self._cache.store
        return _decode(store.get("task", self._task.id), Index) or Index()

    def _write(self, index: Index) -> None:
        self._cache.store.put("task", self._task.id, value=msgspec.msgpack.encode(index))

    def _salted(self, salt: str) -> dict[str, bytes]:
        return dict(map(self._cache.salted, repeat(salt), self._variables, self._variables.values()))

    def _validate(self, entry: Entry) -> None:
        cache, states = self._cache, self._cache.states()
        if entry.key != self._key:
            raise Stale(f"its {next(part for part in self._key if entry.key.get(part) != self._key[part])} changed")
        if changed := _first_difference(entry.variables, self._salted(entry.salt)):
            raise Stale(f"the variable {changed}")
        if entry.host and entry.host != cache.host:
            raise Stale("it read /proc or /sys on another host")
        if entry.root and entry.root != str(self._workspace.root):
            raise Stale("its pass holds only in another checkout")
        if changed := _changed(entry.inputs, states):
            raise Stale(changed)
        if entry.shared not in states.checked:
            shared = _decode(cache.store.get("shared inputs", entry.shared), Inputs)
            states.checked[entry.shared] = "the cache lost a part of it" if shared is None else _changed(shared, states)
        if changed := states.checked[entry.shared]:
            raise Stale(changed)
        if (entry.declared or self._task.inputs) and (changed := _first_difference(entry.declared, self.declared())):
            raise Stale(changed)
        if entry.foreign is not None:
            before, now = (dict.fromkeys(names, True) for names in (entry.foreign, self.outputs.foreign(entry.outputs)))
            if changed := _first_difference(before, now):
                raise Stale(changed)
        if new := self._neighbours(entry.inputs).keys() - entry.neighbours:
            raise Stale(f"{min(new)} appeared")
        read = (states.path(name) for name, state in entry.inputs.get("read", {}).items() if state)
        if missing_edge(self._workspace, self._task, read):
            raise Stale("it reads the output of a task that it does not need")


def _changed(inputs: Inputs, states: PathStates) -> str | None:
    for access, before in inputs.items():
        for name, state in before.items():
            if (now := states.of(access, name)) != state and (now or access != "cached"):
                if access != "list":
                    return _difference(name, state, now)
                old, new = (dict.fromkeys(filter(None, listing.split("\0")), True) for listing in (state, now))
                return f"in {name}, {_first_difference(old, new)}"
    return None


def _first_difference(before: Mapping[str, object], now: Mapping[str, object]) -> str | None:
    if before == now:
        return None
    name = min(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
    return _difference(name, before.get(name), now.get(name))


def _difference(name: str, before: object, now: object) -> str:
    return f"{name} {'changed' if before and now else 'appeared' if now else 'is gone'}"


def _salted(salt: str, name: str, value: str) -> tuple[str, bytes]:
    return ascii(name)[1:-1], hashlib.sha256(os.fsencode(salt + value)).digest()[:12]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _decode(content: bytes | None, kind: type[T]) -> T | None:
    with log.suppress(msgspec.DecodeError):
        return msgspec.msgpack.decode(content, type=kind) if content else None
    return None
