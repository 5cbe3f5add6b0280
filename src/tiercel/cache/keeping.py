"""Turns what a passed piece was seen to depend on into an entry, unless anything leaves a doubt."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from pathlib import Path

import msgspec

from tiercel.agent.observer.dates import DAY
from tiercel.agent.observer.look import CONTENT, is_installed
from tiercel.cache.conditions import Conditions
from tiercel.cache.digests import same_but_for_links
from tiercel.cache.entries import Body, Entry, PieceOutcome
from tiercel.cache.moves import Moves
from tiercel.cache.observed import Observed, Start, Unfit
from tiercel.cache.present import Present
from tiercel.cache.wide import INPUTS, NATIVE
from tiercel.evidence import arcs
from tiercel.evidence.arcs import Arcs
from tiercel.tree import within


class Admission:
    def __init__(self, conditions: Conditions, present: Present, moves: Moves, start: Start) -> None:
        """`present` is from the run's end."""
        self._conditions = conditions
        self._present = present
        self._world = present.world
        self._moves = moves
        self._start = start
        self._steady: set[tuple[tuple[str, str], str]] = set()
        self._remembered: set[str] = set()

    def entry(self, outcome: PieceOutcome, seen: Observed, data: Arcs, *, collects: bool) -> Entry:
        """`collects` is false for the piece of one file, to which the rest of its folder is nothing."""
        conditions, world = self._conditions, self._world
        if "unseen" in seen.notes:
            raise Unfit(seen.notes["unseen"])
        paths = self._paths(seen, data, collects)
        pinned = defaultdict(list)
        for path, first, aspect in seen.pinned:
            pinned[world.real(path)].append((first, aspect))
        loaded = [path for path in paths.get("load", ()) if world.is_own(path)]
        body = Body(
            outcome=outcome,
            paths=paths,
            imports={folder: self._imports(folder, names) for folder, names in seen.imports.items()},
            wide={
                kind: self._wide(kind)
                for kind in (INPUTS,) * bool(conditions.project.inputs) + (NATIVE,) * ("native" in seen.notes)
            },
            native=seen.notes.get("native", ""),
            pinned={path: pins for path, pins in pinned.items() if path in paths.get("code", ())},
            unmeasured=[path for path in loaded if conditions.measured and not self._present.is_source(path)],
        )
        walked, salt = "walked" in seen.notes, os.urandom(8).hex()
        names = conditions.counting(seen.variables, walked=walked)
        if holder := conditions.spelled_in(names):
            raise Unfit(f"it takes a part of the value of {holder} for the name of a variable")
        try:
            if walked or body.native:  # either way it can come by a value that it never asked for
                names |= conditions.shown_in(msgspec.json.encode(body if walked else outcome))
            text = conditions.places.hide(
                msgspec.json.encode(body), {name: conditions.environ.get(name, "") for name in names}
            )
            variables = {name.encode().decode(): conditions.sealed(name, salt) for name in names}
        except UnicodeEncodeError:
            raise Unfit("it uses a name that is not valid UTF-8") from None
        return Entry(self._start.clock, salt, variables, walked, text, arcs.encode(data), self._days(seen))

    def _days(self, seen: Observed) -> dict[str, tuple[float, float]]:
        midnight = self._start.clock // DAY * DAY
        days = {"UTC": (midnight, midnight + DAY)}
        if seen.days:
            days["local"] = max(first for first, _ in seen.days), min(last for _, last in seen.days)
        # A piece that may have run on two dates belongs to neither, even if the clock is set back.
        return {name: (first, last if first <= time.time() < last else first) for name, (first, last) in days.items()}

    def _paths(self, seen: Observed, data: Arcs, collects: bool) -> dict[str, dict[str, str]]:
        world, project = self._world, self._conditions.project
        ran = {
            os.path.normpath(world.root + name) if name[0] == "." else world.root + name: name for name in data.files
        }
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for fact in seen.paths:
            (how, path), state = fact
            if how == "site":
                found[how][path] = world.site(path, self._conditions.places)
                continue
            if how in ("kind", "stat") and path in self._conditions.on_the_way:
                continue
            # pytest also lists the folders above the project's, only to find its way down.
            if how == "collect" and not (collects and within(Path(path), project.paths)):
                continue
            if fact not in self._steady:
                self._check(how, path, state)
                self._steady.add(fact)
            if (
                how == "load"
                and path in ran
                and ran[path] not in data.plugins
                and "untraced" not in seen.notes
                and world.is_own(path)
                and self._present.is_source(path)
            ):
                how = "code"
            found[how][path] = world.states(how)[path]
        for path in ran.keys() - found["code"].keys() - found["load"].keys():
            self._check_age(path)
            found["load"][path] = world.states("load")[path]
        for path in found["code"].keys() - self._remembered:
            self._moves.remember(path, found["code"][path])
            self._remembered.add(path)
        return found

    def _check(self, how: str, path: str, state: str) -> None:
        """That a path is as the piece saw it, and has been since the run began."""
        world = self._world
        if how in CONTENT and state and (path.startswith(("/proc/", "/sys/")) or state == "device"):
            raise Unfit(f"it reads {path}, which can change unseen")
        if how not in CONTENT:
            same = world.states(how)[path] == state
        elif is_installed(path):
            same = same_but_for_links(world.content(path)[0], state)
        else:
            same = world.content(path)[0] == state or self._only_touched(path)
            self._check_age(path)
        if not same:
            raise self._changed(path)

    def _check_age(self, path: str) -> None:
        self._world.content(path)
        if self._is_new(path):
            raise self._changed(path)

    def _is_new(self, path: str) -> bool:
        return self._world.changed_since(path, self._start.moment) and not self._only_touched(path)

    def _only_touched(self, path: str) -> bool:
        """A test of this run was seen to set the file's times, and its content is what it was at the start."""
        world, start = self._world, self._start
        return start.written.get(path, False) and start.digests.get(world.name(path)) == world.content(path)[1]

    def _imports(self, folder: str, names: set[str]) -> tuple[list[str], dict[str, str]]:
        found = self._world.modules(folder, names)
        for file in (file for listed in found.values() for file in listed.split(", ")):
            if (fact := (("import", f"{folder}/{file}"), "")) not in self._steady:
                if not is_installed(fact[0][1]) and self._is_new(fact[0][1]):
                    raise self._changed(fact[0][1])
                self._steady.add(fact)
        return sorted(names), found

    def _wide(self, kind: str) -> str:
        wide, project = self._present.wide, self._conditions.project
        if (fact := ((kind, ""), "")) not in self._steady:
            for name in wide.files(kind, project).digests:
                self._check_age(self._world.root + name)
            if kind == NATIVE and (folder := wide.folder_changed_since(project, self._start.moment)):
                raise self._changed(f"the folder {folder}")
            wide.remember(wide.files(kind, project))
            self._steady.add(fact)
        return wide.files(kind, project).digest

    def _changed(self, path: str) -> Unfit:
        return Unfit(f"{self._world.name(path)} changed during the run")
