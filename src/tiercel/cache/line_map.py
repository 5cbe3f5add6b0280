"""What an edit of a source means for a test that loaded it: a rerun, or the same coverage on other lines."""

from __future__ import annotations

import hashlib
import marshal
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct

from tiercel import agent
from tiercel.agent import log
from tiercel.agent.tracer import packing
from tiercel.cache.explanations import Stale
from tiercel.store import Store

_Key = tuple[str, str, str, str]


class _Code(Struct):
    first: int
    new_first: int
    lines: frozenset[int]


class _Function(Struct):
    name: str
    lines: frozenset[int]
    firsts: frozenset[int]
    """The first lines of it, of the functions around it and of the code inside it."""


class Comparison(Struct):
    """How two versions of a source differ, as `agent/outline.py` gives it. Lines are those of the old version."""

    whole: str = ""
    """What happened, if it bears on all who load the file."""
    lines: dict[int, int] = {}
    codes: list[_Code] = []
    """The module, and each function and class, that is the same."""
    changed: list[_Function] = []


class LineMap:
    """Maps the lines of one version of a source to those of the next."""

    def __init__(self, comparison: Comparison, name: str) -> None:
        self._comparison = comparison
        self._name = name
        self._codes: dict[int, list[_Code]] = defaultdict(list)
        for code in comparison.codes:
            self._codes[code.first].append(code)
        self._moves_lines = any(old != new for old, new in comparison.lines.items())
        self._followed = cache(self._follow)

    def follow(self, packed: bytes) -> bytes:
        """The arcs that the same run would leave in the new version. Raises `Stale` if it may run otherwise."""
        if isinstance(followed := self._followed(packed), str):
            raise Stale(followed)
        return followed

    def check(self, inspected: Iterable[tuple[int, str]]) -> None:
        """Raises `Stale` if the edit bears on all that load the source, or on a test that looked at this code."""
        comparison = self._comparison
        if comparison.whole:
            raise Stale(f"{self._name} {comparison.whole}")
        for first, aspect in inspected:
            for function in comparison.changed:
                if first in function.firsts:
                    raise Stale(f"{function.name} in {self._name} changed, and the piece looks at its code")
            lines = [line for code in self._codes.get(first, ()) for line in code.lines]
            moved = any(comparison.lines.get(line, line) != line for line in lines)
            if aspect == "place" and (moved or any(code.new_first != first for code in self._codes.get(first, ()))):
                raise Stale(f"lines moved in {self._name}, and the piece looks at line numbers there")

    def _follow(self, packed: bytes) -> bytes | str:
        old = list(packing.unpack(packed))
        ran = set(chain.from_iterable(old))
        if names := [function.name for function in self._comparison.changed if not ran.isdisjoint(function.lines)]:
            return f"{', '.join(dict.fromkeys(names))} in {self._name} changed"
        if not self._moves_lines and all(code.first == code.new_first for code in self._comparison.codes):
            return packed
        lines = self._comparison.lines
        new: set[tuple[int, int]] = set()
        try:
            for start, end in old:
                if start < 0:
                    new.update((first, lines[end]) for first in self._firsts(start, end))
                elif end < 0:
                    (first,) = self._firsts(end, start)
                    new.add((lines[start], first))
                else:
                    new.add((lines[start], lines[end]))
        except (KeyError, ValueError):
            return f"lines moved in {self._name} in a way that its coverage cannot follow"
        return packing.pack(new)

    def _firsts(self, first: int, line: int) -> set[int]:
        """An arc enters or leaves code at the negative of its first line, which several may share."""
        sharing = self._codes.get(-first, [])
        if not (codes := [code for code in sharing if line in code.lines] or sharing):
            raise KeyError(first)
        return {-code.new_first for code in codes}


class LineMaps:
    """Makes line maps, in the tests' interpreter, and stores them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[_Key, LineMap] = {}

    def remember(self, path: str, digest: str) -> None:
        """Keeps a source's text, so that a later version can be compared with it."""
        if not self._store.has("source", digest) and (text := _text(path, digest)) is not None:
            self._store.put("source", digest, value=text)

    def between(self, python: Path, compiler: str, edits: Mapping[str, tuple[str, str, str]]) -> dict[str, LineMap]:
        """A map for each path in `edits`, which gives the source's name, old digest and new digest."""
        asked: dict[_Key, tuple[bytes, bytes]] = {}
        for path, (name, old, new) in edits.items():
            if (key := (compiler, name, old, new)) in self._known:
                continue
            if saved := self._store.get("line map", *key):
                self._known[key] = LineMap(msgspec.msgpack.decode(saved, type=Comparison), name)
            elif (before := self._store.get("source", old)) is not None and (after := _text(path, new)) is not None:
                asked[key] = before, after
            else:
                self._known[key] = LineMap(Comparison("changed"), name)
        for key, comparison in zip(asked, _compare(python, list(asked.values())), strict=True):
            self._known[key] = LineMap(comparison or Comparison("changed"), key[1])
            if comparison:
                self._store.put("line map", *key, value=msgspec.msgpack.encode(comparison))
        return {path: self._known[(compiler, *edit)] for path, edit in edits.items()}


def _compare(python: Path, pairs: list[tuple[bytes, bytes]]) -> list[Comparison | None]:
    if not pairs:
        return []
    command = [str(python), "-I", "-S", "-B", agent.BOOT, "outline"]
    done = subprocess.run(command, input=marshal.dumps(pairs, 2), capture_output=True, check=False)
    if done.returncode:
        log.debug("%s could not compare sources, so each counts as changed: %r", python, done.stderr[-500:])
        return [None] * len(pairs)
    return msgspec.convert(marshal.loads(done.stdout), list[Comparison | None])


def _text(path: str, digest: str) -> bytes | None:
    """A file's content, if it still has this digest."""
    with log.suppress(OSError):
        text = Path(path).read_bytes()
        return text if hashlib.sha256(text).hexdigest().startswith(digest) else None
    return None
