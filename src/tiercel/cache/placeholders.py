"""Placeholders for this checkout's paths and for variables' values, so that an entry holds neither."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import cache, lru_cache

import msgspec

SHORTEST_VALUE = 4
"""Any text holds shorter ones by chance."""
_WORD = re.compile(rb"\0[^\0]*\0|\\u....|\\.|([A-Za-z0-9]{6,})")


class Placeholders:
    """Puts placeholders into JSON, and takes them out. Each is a name between two NULs, which JSON cannot hold."""

    def __init__(self, places: Mapping[str, str]) -> None:
        self._places = {name.encode(): _as_json(path.rstrip("/")) for name, path in places.items()}
        named = (pair for pair in self._places.items() if pair[1])  # a user's home can be `/`
        self._longest_first = sorted(named, key=lambda pair: -len(pair[1]))
        self.forms = cache(self._forms)
        self.portable = cache(lambda value: self.hide(json.dumps(value).encode()))
        """A value in a form that is the same in every checkout, and differs for any other value."""

    def hide(self, text: bytes, variables: Mapping[str, str] | None = None) -> bytes:
        """Replaces the places, and the values of `variables`."""
        for name, path in self._longest_first:
            if path in text:
                text = _path_prefix(path).sub(b"\0%b\0" % name, text)
        values = [
            (b"\0$%b=%d\0" % (_as_json(name), number), form)
            for name, value in (variables or {}).items()
            for number, form in enumerate(self.forms(value))
        ]
        for placeholder, value in sorted(values, key=lambda pair: -len(pair[1])):
            if b"\0" in value:  # it names a place, such as a database in the home folder
                text = text.replace(value, placeholder)
            elif len(value) >= SHORTEST_VALUE and value in text:
                parts = text.split(b"\0")
                parts[::2] = (part.replace(value, placeholder) for part in parts[::2])
                text = b"\0".join(parts)
        return text

    def _forms(self, value: str) -> list[bytes]:
        """A value as it would stand in a text whose places are hidden; then its words, unless it is a path.

        A text can hold a part of a value: the password of a URL, or what pytest did not escape for a test's id.
        """
        whole = self.hide(_as_json(value) + b'"')[:-1]
        return [whole, *(() if value.startswith("/") else filter(None, _WORD.findall(whole)))]

    def reveal(self, text: bytes, variables: Mapping[str, str]) -> bytes:
        """Undoes `hide`. `variables` must have the values that they had when the text was hidden."""
        parts, meanings = text.split(b"\0"), self._places.copy()
        for placeholder in set(parts[1::2]) - meanings.keys():
            name, _, number = placeholder[1:].rpartition(b"=")
            value = variables[msgspec.json.decode(b'"%b"' % name)]
            meanings[placeholder] = self.forms(value)[int(number)] if int(number) else _as_json(value)
        parts[1::2] = map(meanings.__getitem__, parts[1::2])
        return b"".join(parts)


@cache
def _path_prefix(path: bytes) -> re.Pattern[bytes]:
    """Finds `/app` in `/app/x`, but neither in `/apple` nor in `src/app/x`."""
    behind = rb"(?:(?<![\w.].{%d})|(?<=\\n.{%d}))" % (len(path), len(path))  # JSON spells a line's end with a letter
    return re.compile(re.escape(path) + behind + rb"(?=[/\":\n'])")


@lru_cache(maxsize=1024)
def _as_json(text: str) -> bytes:
    """As it would stand inside a JSON string."""
    return msgspec.json.encode(text.encode(errors="backslashreplace").decode())[1:-1]
