"""The test files that have to run in one session: the configuration says so, or their marks refer to each other.

For marks it goes by the files' text, so that every shard comes to the same groups without importing a test. A session
that meets such a mark where no text showed it asks for one session for the whole project (see `agent/plugin/whole.py`).
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import structs

from tiercel.agent.observer.look import content_of
from tiercel.agent.plugin import TYING_MARKS, WORKER_MARK
from tiercel.agent.protocol import OneSession
from tiercel.config.model import Project
from tiercel.tree import walk

_TYING = re.compile(rb"mark\.(?:%s)\b" % "|".join(TYING_MARKS).encode())
_GROUP = re.compile(rb"%s\b(?:\(\s*(?:name\s*=\s*)?[\"']([^\"']*)[\"']\s*\))?" % WORKER_MARK.encode())
_FILE_NAME = re.compile(rb"[\w.-]+\.py\b")
_ORDERED, _ANY_GROUP = None, b""


def as_one_session(project: Project, needed: OneSession) -> Project:
    """The project as it runs if all of its files are tied."""
    return structs.replace(project, isolation="project", parallel=project.parallel and needed["spread"])


def tied_groups(
    root: Path, paths: Collection[str], together: Iterable[Iterable[str]] = (), *, spread: bool
) -> list[list[str]]:
    """Disjoint groups, each in the order of `paths`. A group for one worker matters only where work is `spread`."""
    holders: dict[bytes | None, set[str]] = defaultdict(set)
    named: set[str] = set()
    for path in paths:
        text = content_of(os.path.join(root, path))
        if _TYING.search(text):
            named.update(map(os.fsdecode, _FILE_NAME.findall(text)))
            holders[_ORDERED].add(path)
        for name in _GROUP.findall(text) if spread else ():
            holders[name].add(path)
    if named:
        holders[_ORDERED].update(path for path in paths if os.path.basename(path) in named)
    if _ANY_GROUP in holders:  # a name that is computed may be any
        holders[_ANY_GROUP].update(*(files for name, files in holders.items() if name is not _ORDERED))
    places = {path: place for place, path in enumerate(paths)}
    declared = filter(None, (places.keys() & group for group in together))
    return [sorted(group, key=places.__getitem__) for group in merged([*holders.values(), *declared])]


def has_marks(paths: Iterable[str]) -> bool:
    return any(_TYING.search(text) or _GROUP.search(text) for text in map(content_of, paths))


def is_ordered(file: Path) -> bool:
    """Whether its tests may be skipped, or fail, without those that their marks name."""
    return bool(_TYING.search(content_of(file)))


def marks_in(project: Project) -> set[str]:
    """Which of "order" and "group" any Python file of the project's tests has marks for."""
    found = set()
    for text in map(content_of, _python_files(project.paths)):
        found |= {kind for kind, pattern in (("order", _TYING), ("group", _GROUP)) if pattern.search(text)}
    return found


def merged(sets: Iterable[set[str]]) -> list[set[str]]:
    """Joins the sets that overlap."""
    groups: list[set[str]] = []
    for members in sets:
        joined = members.union(*(group for group in groups if group & members))
        groups = [*(group for group in groups if not group & members), joined]
    return groups


def _python_files(tops: Iterable[Path]) -> Iterator[str]:
    for top in tops:
        yield str(top)
        yield from (os.path.join(here, name) for here, _, names in walk(top) for name in names if name.endswith(".py"))
