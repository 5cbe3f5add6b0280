"""Finds the files and ports that tests both share and change. Whether they collide in a trial is a matter of chance."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import psutil

from tiercel.agent import log
from tiercel.agent.observer import report, uses
from tiercel.agent.observer.look import CACHES
from tiercel.config.model import Workspace
from tiercel.tree import above
from tiercel.tune.trials import Session, Trial

_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/")


class Usage:
    """What the sessions of one trial used. It has to be read before further trials push that out of the history."""

    def __init__(self, trial: Trial) -> None:
        self.users: dict[str, list[Session]] = defaultdict(list)
        """By each key of `Uses.found`."""
        self.states: dict[str, set[str]] = defaultdict(set)
        for session in (session for own in trial.sessions.values() for session in own):
            records = (report.read(path) or {} for path in session.folder.glob(f"*{uses.SUFFIX}"))
            for name, state in {name: state for record in records for name, state in record.items()}.items():
                self.users[name].append(session)
                self.states[name].add(state)
        self.written, self.touched = (
            {name.removeprefix(how) for name in self.users if name.startswith(how)} for how in (uses.WRITE, uses.TOUCH)
        )


class Sharing:
    """Only what has the same name in plain pytest's session counts. Any other is random, or a worker's own."""

    def __init__(self, workspace: Workspace, reference: Usage, apart: Usage) -> None:
        self._workspace = workspace
        self._root = f"{workspace.root}{os.sep}"
        self._reference = reference
        self._apart = apart

    def contested(self) -> Iterator[tuple[str, list[Session]]]:
        """What several sessions contend for, in words, with those sessions."""
        for name, sessions in (*self._addresses(), *self._paths(), *self._listings(), *self._new_folders()):
            if len(distinct := {id(session): session for session in sessions}) > 1:
                yield (
                    "the workspace's folder" if f"{name}/" == self._root else name.removeprefix(self._root),
                    list(distinct.values()),
                )

    def _addresses(self) -> Iterator[tuple[str, list[Session]]]:
        """A port to which tests only connect is one if a server answers there. Tests of errors use closed ones."""
        users = self._apart.users
        parents = set(map(id, users.get(uses.SPAWN, ())))
        keys = (key for key in self._reference.users if key.startswith((uses.BIND, uses.CONNECT)))
        for address in dict.fromkeys(key.partition(" ")[2] for key in keys):
            servers, clients = (users.get(how + address, []) for how in (uses.BIND, uses.CONNECT))
            if servers or not parents.isdisjoint(map(id, clients)) or (len(clients) > 1 and address in self._listening):
                yield address.replace("\0", "@"), [*servers, *clients]

    @cached_property
    def _listening(self) -> set[str]:
        with log.suppress(psutil.Error):
            sockets = psutil.net_connections("inet")
            return {f"port {each.laddr[1]}" for each in sockets if each.status == psutil.CONN_LISTEN and each.laddr}
        return set()

    def _paths(self) -> Iterator[tuple[str, list[Session]]]:
        """What native code or another program writes is not seen, but the path then has different states."""
        reference, apart = self._reference, self._apart
        varying = {path for path in self._common if len(apart.states[path] | reference.states[path]) > 1}
        varying = {path for path in varying - reference.touched - apart.touched if not path.endswith(".py")}
        varying = {path for path in varying if not self._workspace.producer_of(path)}  # each trial runs the tasks
        changed = ((varying | reference.written | apart.written) & self._common) - self._lasting
        yield from sorted(self._users_below(changed).items())
        locked = (path for path in sorted(self._common) if uses.LOCK + path in apart.users)
        yield from ((path, apart.users[uses.LOCK + path]) for path in locked)

    def _listings(self) -> Iterator[tuple[str, list[Session]]]:
        """A folder that one test lists, while another adds or removes an entry of any name."""
        apart, writers = self._apart, defaultdict[str, list[Session]](list)
        for path in filter(self._counts, apart.written):
            if uses.LIST + (folder := os.path.dirname(path)) in apart.users and folder in self._common:
                writers[folder] += apart.users[uses.WRITE + path]
        yield from ((folder, [*writers[folder], *apart.users[uses.LIST + folder]]) for folder in sorted(writers))

    def _new_folders(self) -> Iterator[tuple[str, list[Session]]]:
        """A folder that the first trial left behind. A test that uses it without making it would miss it elsewhere."""
        apart = self._apart
        new = {path for path in self._lasting if self._reference.states[path] == {""}}
        users, makers = self._users_below(new), defaultdict[str, set[int]](set)
        for path in (path for path in apart.users if apart.states[path] == {"folder"}) if new else ():
            for top in new.intersection([path, *above(path, os.sep)]):
                makers[top] |= set(map(id, apart.users[path])) - set(map(id, apart.users.get(uses.LIST + path, ())))
        yield from ((top, users[top]) for top in sorted(new) if set(map(id, users[top])) - makers[top])

    def _users_below(self, tops: set[str]) -> dict[str, list[Session]]:
        users: dict[str, list[Session]] = defaultdict(list)
        for path, sessions in self._apart.users.items() if tops else ():
            for top in tops.intersection([path, *above(path, os.sep)]):
                users[top] += sessions
        return users

    @cached_property
    def _common(self) -> set[str]:
        return set(filter(self._counts, self._apart.users.keys() & self._reference.users.keys()))

    @cached_property
    def _lasting(self) -> set[str]:
        """Folders that are made once and stay. Each test may have files of its own there."""
        return {path for path in self._common - self._apart.written if self._apart.states[path] == {"folder"}}

    def _counts(self, path: str) -> bool:
        """Programs are written to share their caches."""
        if path.startswith(self._root):
            return CACHES.isdisjoint(path.removeprefix(self._root).split(os.sep))
        is_system = path.startswith(_OF_THE_SYSTEM) and not path.startswith("/dev/shm/")
        return os.path.isabs(path) and not (is_system or f"{path}/".startswith(self._caches))

    @cached_property
    def _caches(self) -> tuple[str, ...]:
        folders = (os.environ.get("XDG_CACHE_HOME") or "~/.cache", "~/Library/Caches")
        return tuple(os.path.join(os.path.expanduser(folder), "") for folder in folders)
