"""Finds a stored pass that still holds, or says why there is none."""

from __future__ import annotations

import time
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from tiercel.agent.tracer.packing import unpack
from tiercel.cache.conditions import ARGUMENTS, Conditions
from tiercel.cache.entries import Body, Entry, PieceOutcome, Shelves
from tiercel.cache.moves import Moves, Stale
from tiercel.cache.present import Present
from tiercel.cache.wide import NATIVE
from tiercel.evidence import arcs
from tiercel.evidence.arcs import Arcs

_decode = msgspec.json.Decoder(Body).decode
_CLOCKS_DIFFER = 300


class Hit(Struct):
    outcome: PieceOutcome
    arcs: Arcs


class Miss(Struct):
    reason: str | None
    unstored: str = ""
    """Why its last run was not stored, if it was not."""
    seconds: float = 0.0
    """What its last run took."""


class Finder:
    def __init__(
        self, conditions: Conditions, shelves: Shelves, present: Present, moves: Moves, age: float | None
    ) -> None:
        """`age` is the most that an entry may have, in seconds. With none, it holds until the date changes."""
        self._conditions = conditions
        self._shelves = shelves
        self._present = present
        self._world = present.world
        self._moves = moves
        self._age = age

    def find(self, piece: str) -> Hit | Miss:
        shelf = self._shelves.shelf(piece)
        reasons: dict[int, str] = {}
        edited: list[tuple[int, Entry, Body, dict[str, str]]] = []
        for place, slot in enumerate(shelf.slots):
            try:
                if different := self._conditions.differences(slot.variant):
                    raise Stale(
                        f"{different[0]} changed"
                        if slot.variant.get(different[0])
                        else "it was stored without coverage"
                    )
                if entry := self._shelves.entry(slot):
                    body, edits = self._compare(entry)
                    if not edits:
                        return Hit(body.outcome, self._arcs(entry))
                    edited.append((place, entry, body, edits))
            except Stale as stale:
                # The newest entry that was made by the same command tells the most.
                reasons[place + len(shelf.slots) * (ARGUMENTS in different)] = str(stale)
        for place, entry, body, edits in edited:
            try:
                return Hit(body.outcome, self._follow(entry, body, edits))
            except Stale as stale:
                reasons[place] = str(stale)
        return Miss(
            reasons[min(reasons)] if reasons else None if shelf.note else "nothing is stored for it",
            shelf.note,
            shelf.seconds,
        )

    def _compare(self, entry: Entry) -> tuple[Body, dict[str, str]]:
        """Raises `Stale` unless all is as it was, but for the sources that it returns, with their old digests."""
        conditions, present = self._conditions, self._present
        self._check_time(entry)
        for name in sorted(conditions.counting(entry.variables, walked=entry.walked)):
            before, now = entry.variables.get(name, ""), conditions.sealed(name, entry.salt)
            if before != now:
                raise Stale(f"the variable {name} {'was set' if not before else 'changed' if now else 'was unset'}")
        body = _decode(
            conditions.places.reveal(entry.body, {name: conditions.environ.get(name, "") for name in entry.variables})
        )
        if reason := next(self._differences(body), None):
            raise Stale(reason)
        code, now_code = body.paths.get("code", {}), self._world.states("code")
        if conditions.measured:
            for path in (
                *(one for one in code if not present.is_source(one)),
                *filter(present.is_source, body.unmeasured),
            ):
                raise Stale(f"whether {self._world.name(path)} is among the sources changed")
        return body, {path: digest for path, digest in code.items() if now_code[path] != digest}

    def _check_time(self, entry: Entry) -> None:
        now = time.time()
        if self._age is not None:
            if not -_CLOCKS_DIFFER < now - entry.made < self._age:
                raise Stale("its result is older than cache-max-age")
            return
        for name, (first, last) in entry.days.items():
            if not first <= now < last:
                raise Stale(f"the {name} date has changed since it began")
        if now - entry.made <= -_CLOCKS_DIFFER:
            raise Stale("the clock was set back since it ran")

    def _differences(self, body: Body) -> Iterator[str]:
        world, conditions = self._world, self._conditions
        for folder, before in body.paths.get("site", {}).items():
            if (now := world.site(folder, conditions.places)) != before:
                yield f"the environment's packages changed ({_odd_one(before, now)[0].removesuffix('.dist-info')})"
        for how, states in body.paths.items():
            present = world.states(how)
            for path, before in states.items() if how != "site" else ():
                if (now := present[path]) != before and (how != "code" or not now):
                    yield _change(world.name(path), before, now)
        for folder, (sought, found) in body.imports.items():
            if (modules := world.modules(folder, sought)) != found:
                name = min(name for name in modules.keys() | found.keys() if modules.get(name) != found.get(name))
                was, has = ("\n".join(one.get(name, "").split(", ")) for one in (found, modules))
                file, appeared = _odd_one(was, has)
                change = "appeared" if appeared else "is gone"
                yield f"{world.name(f'{folder}/{file}')} {change}, and the piece imports {name}"
        for kind, before in body.wide.items():
            if (files := self._present.wide.files(kind, conditions.project)).digest != before:
                why = (
                    f"native code ({body.native}) may read it" if kind == NATIVE else "it is among the project's inputs"
                )
                yield f"{_change(*self._present.wide.difference(before, files))}, and {why}"

    def _arcs(self, entry: Entry) -> Arcs:
        return arcs.decode(entry.arcs) if self._conditions.measured else Arcs()

    def _follow(self, entry: Entry, body: Body, edits: dict[str, str]) -> Arcs:
        world, conditions = self._world, self._conditions
        by = conditions.variant["the interpreter"] + conditions.variant["Tiercel"]
        asked = {path: (world.name(path), old, world.states("code")[path]) for path, old in edits.items()}
        data = arcs.decode(entry.arcs)
        moved = None
        for path, move in self._moves.between(conditions.python, by, asked).items():
            move.check(body.pinned.get(path, ()))
            name = world.name(path)
            before, data.files[name] = data.files[name], list(map(move.follow, data.files[name]))
            moved = name if before != data.files[name] else moved
        if moved and (reader := next(self._line_readers(body, data), None)):
            raise Stale(f"lines moved in {moved}, and {world.name(reader)} reads line numbers")
        return data

    def _line_readers(self, body: Body, data: Arcs) -> Iterator[str]:
        present, world = self._present, self._world
        for path in filter(world.is_own, body.paths.get("load", ())):
            if present.lines_that_read_lines(path, present.is_source(path)):
                yield path
        for path in body.paths.get("code", ()):
            if lines := present.lines_that_read_lines(path, True):
                ran = (line for packed in data.files[world.name(path)] for arc in unpack(packed) for line in arc)
                yield from () if lines.isdisjoint(ran) else (path,)


def _change(name: str, before: str, now: str) -> str:
    if before.startswith("listed") and now.startswith("listed"):
        entry, appeared = _odd_one(before, now)
        entry, _, details = entry.partition(" (")
        verb = (
            "changed"
            if details and all(f"\n{entry} (" in one for one in (before, now))
            else "appeared"
            if appeared
            else "is gone"
        )
        return f"{name}/{entry} {verb}".removeprefix("./")
    return f"{name} {'appeared' if not before else 'changed' if now else 'is gone'}"


def _odd_one(before: str, now: str) -> tuple[str, bool]:
    """A line that only one of two lists has, and whether that is the second."""
    old, new = set(before.splitlines()), set(now.splitlines())
    return min(new - old or old - new, default=""), bool(new - old)
