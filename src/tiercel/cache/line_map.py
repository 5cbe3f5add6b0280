"""What an edit of a source means for a test that loaded it: a rerun, or the same coverage on other lines."""

from __future__ import annotations

import hashlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from pathlib import Path

import msgspec

from tiercel import agent
from tiercel.agent import log
from tiercel.agent.outline import Comparison, Request, SameCode, whole_change
from tiercel.agent.tracer import packing
from tiercel.cache.explanations import Stale
from tiercel.processes import Helper, HelperEnded
from tiercel.store import Store

_Edit = tuple[str, str, str, str]
"""A compiler, a source's name, and its old and new digest."""


class LineMap:
    """Maps the lines of one version of a source to those of the next."""

    def __init__(self, comparison: Comparison, name: str) -> None:
        self._name = name
        self._whole = comparison["whole"]
        self._changed = comparison["changed"]
        self._lines = dict(comparison["lines"])
        self._codes: dict[int, list[SameCode]] = defaultdict(list)
        for code in comparison["same"]:
            self._codes[code["first"]].append(code)
        firsts = ((code["first"], code["new_first"]) for code in comparison["same"])
        self._moves_lines = any(old != new for old, new in chain(self._lines.items(), firsts))
        self._followed = cache(self._follow)

    def follow(self, packed: bytes) -> bytes:
        """The arcs that the same run would leave in the new version. Raises `Stale` if it may run otherwise."""
        if isinstance(followed := self._followed(packed), str):
            raise Stale(followed)
        return followed

    def check(self, inspected: Iterable[tuple[int, str]]) -> None:
        """Raises `Stale` if the edit bears on all that load the source, or on a test that looked at this code."""
        if self._whole:
            raise Stale(f"{self._name} {self._whole}")
        for first, aspect in inspected:
            for function in self._changed:
                if first in function["firsts"]:
                    raise Stale(f"{function['name']} in {self._name} changed, and the piece looks at its code")
            if aspect == "place" and any(map(self._has_moved, self._codes.get(first, ()))):
                raise Stale(f"lines moved in {self._name}, and the piece looks at line numbers there")

    def _has_moved(self, code: SameCode) -> bool:
        return code["new_first"] != code["first"] or any(self._lines.get(line, line) != line for line in code["lines"])

    def _follow(self, packed: bytes) -> bytes | str:
        """The new arcs, or the reason that there are none."""
        old = list(packing.unpack(packed))
        ran = set(chain.from_iterable(old))
        if names := [function["name"] for function in self._changed if not ran.isdisjoint(function["lines"])]:
            return f"{', '.join(dict.fromkeys(names))} in {self._name} changed"
        if not self._moves_lines:
            return packed
        lines = self._lines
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
        if not (codes := [code for code in sharing if line in code["lines"]] or sharing):
            raise KeyError(first)
        return {-code["new_first"] for code in codes}


class LineMaps:
    """Makes line maps, in the tests' interpreter, and stores them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[_Edit, LineMap] = {}

    def remember(self, path: str, digest: str) -> None:
        """Keeps a source's text, so that a later version can be compared with it."""
        if not self._store.has("source", digest) and (text := _text(path, digest)) is not None:
            self._store.put("source", digest, value=text)

    def versions(self, path: str, old: str, new: str) -> tuple[bytes, bytes] | None:
        """The texts with these digests: one that was remembered, and the file's own. None unless both are at hand."""
        before, after = self._store.get("source", old), _text(path, new)
        return None if before is None or after is None else (before, after)

    def between(self, python: Path, compiler: str, edits: Mapping[str, tuple[str, str, str]]) -> dict[str, LineMap]:
        """A map for each path in `edits`, which gives the source's name, old digest and new digest."""
        known = self._known
        requests: dict[_Edit, Request] = {}
        for path, (name, old, new) in edits.items():
            if (edit := (compiler, name, old, new)) in known:
                continue
            if saved := self._store.get("line map", *edit):
                known[edit] = LineMap(msgspec.msgpack.decode(saved, type=Comparison), name)
            elif texts := self.versions(path, old, new):
                requests[edit] = {"old": b64encode(texts[0]).decode(), "new": b64encode(texts[1]).decode()}
            else:
                log.debug("all of %s counts as changed: one of its versions is not at hand", name)
                known[edit] = LineMap(whole_change("changed"), name)
        comparisons = self._compare(python, requests) if requests else {}
        for edit in requests:
            known[edit] = LineMap(comparisons.get(edit) or whole_change("changed"), edit[1])
        return {path: known[(compiler, *versions)] for path, versions in edits.items()}

    def _compare(self, python: Path, requests: dict[_Edit, Request]) -> dict[_Edit, Comparison]:
        """Those that are missing from the result could not be compared."""
        comparisons = {}
        with log.suppress(HelperEnded), Helper([python, "-I", "-S", "-B", agent.BOOT, "outline"]) as helper:
            for edit, request in requests.items():
                comparisons[edit] = helper.ask(request, Comparison)
                self._store.put("line map", *edit, value=msgspec.msgpack.encode(comparisons[edit]))
        return comparisons


def _text(path: str, digest: str) -> bytes | None:
    """A file's content, if it still has this digest."""
    with log.suppress(OSError):
        text = Path(path).read_bytes()
        return text if hashlib.sha256(text).hexdigest().startswith(digest) else None
    return None
