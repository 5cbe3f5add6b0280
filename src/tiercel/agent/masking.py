"""Hides secrets in text: whole, escaped, or any recognisable part of one."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from html import escape
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "***"
SHORTEST = 4
"""A shorter value would be found in any text."""
_RUN = 8
"""So many characters in a row from a secret are hidden, wherever they were cut from it."""
_STUMP = 3
"""And so many of its first or last, where they touch the dots that show a cut."""
_CUT = "..."
_REACH = _RUN + len(_CUT)


class Mask:
    """A function that replaces these secrets with `***`."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = {secret for secret in secrets if len(secret) >= SHORTEST}

    @classmethod
    def named(cls, names: str, environ: Mapping[str, str]) -> Mask:
        """Masks the values of these variables, whose names have spaces between them."""
        return cls(environ.get(name, "") for name in names.split())

    def __call__(self, text: str, start: int = 0, stop: int | None = None) -> str:
        """`text[start:stop]`, masked in view of what is around it. What began before `start` is left out."""
        stop = len(text) if stop is None else stop
        offset = max(0, start - _REACH)
        parts, at = [], start
        for begin, end in self._spans(text[offset : stop + _REACH]):
            begin, end = begin + offset, end + offset
            if start <= begin < stop:
                parts += [text[at:begin], HIDDEN]
            if begin < stop:
                at = max(at, end)
        return "".join([*parts, text[at:stop]])

    def within(self, value: Any) -> Any:
        """Masks each text in a list, however deep."""
        if isinstance(value, (list, tuple)):
            return [self.within(item) for item in value]
        return self(value) if isinstance(value, str) else value

    def undecided(self, text: str) -> int:
        """How many characters at the end may turn out to be part of a secret once more follows."""
        return next((size for size in range(min(_REACH, len(text)), 0, -1) if text[-size:] in self._openings), 0)

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Where the text shows a secret, as ranges that are in order and do not touch."""
        runs = self._runs
        found = [
            (at, at + _RUN)
            for stretch in (self._stretches.finditer(text) if runs else ())
            for at in range(stretch.start(), stretch.end() - _RUN + 1)
            if text[at : at + _RUN] in runs
        ]
        for needle in self._short | self._stumps if _CUT in text else self._short:
            at = -1
            while (at := text.find(needle, at + 1)) >= 0:
                found.append((at, at + len(needle)))
        joined: list[tuple[int, int]] = []
        for begin, end in sorted(found):
            if joined and begin <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((begin, end))
        return joined

    @cached_property
    def _forms(self) -> set[str]:
        """Each secret and each line of one: as it is, escaped once or twice, and in base64."""
        plain = {part for secret in self._secrets for part in (secret, *map(str.strip, secret.splitlines()))}
        plain = {part for part in plain if len(part) >= SHORTEST}
        once = {form for part in plain for form in _escaped(part)}
        twice = {form for escaped in once for form in _escaped(escaped)}
        return plain | once | twice | {form for secret in self._secrets for form in _in_base64(secret)}

    @cached_property
    def _runs(self) -> set[str]:
        return {form[at : at + _RUN] for form in self._forms for at in range(len(form) - _RUN + 1)}

    @cached_property
    def _stretches(self) -> re.Pattern[str]:
        """Finds the places that are worth a closer look, having only characters of the secrets."""
        return re.compile(f"[{re.escape(''.join(set(''.join(self._forms))))}]{{{_RUN},}}")

    @cached_property
    def _short(self) -> set[str]:
        return {form for form in self._forms if len(form) < _RUN}

    @cached_property
    def _stumps(self) -> set[str]:
        sizes = range(_STUMP, _RUN)
        return {cut for form in self._forms for size in sizes for cut in (form[:size] + _CUT, _CUT + form[-size:])}

    @cached_property
    def _openings(self) -> set[str]:
        return {part[:size] for part in self._runs | self._short | self._stumps for size in range(1, len(part))}


class Stream:
    """Masks a text that comes in parts. It holds back only what could be the start of a secret."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask
        self._text = ""
        self._given = 0

    def feed(self, part: str, *, last: bool = False) -> str:
        text, start = self._text + part, self._given
        stop = len(text) if last else max(start, len(text) - self.mask.undecided(text))
        kept = max(0, stop - _REACH)
        self._text, self._given = text[kept:], stop - kept
        return self.mask(text, start, stop)


def _escaped(text: str) -> Iterator[str]:
    data = text.encode(errors="surrogateescape")
    yield from (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
    for show, value, both in ((repr, text, "'\""), (ascii, text, "'\""), (repr, data, b"'\"")):
        yield show(value).removeprefix("b")[1:-1]
        yield show(value + both).removeprefix("b")[1:-4]  # type: ignore[operator]  # among quotes of both kinds
    yield from (quote(data), quote(data, safe=""), quote_plus(data))
    yield from (escape(text), escape(text, quote=False), escape(text).replace("&#x27;", "&apos;"))


def _in_base64(text: str) -> Iterator[str]:
    """As in HTTP's basic authentication, where it may start at any of three offsets."""
    data = text.encode(errors="surrogateescape")
    for offset in range(3):
        if len(whole := data[offset : offset + (len(data) - offset) // 3 * 3]) >= 6:
            yield b64encode(whole).decode()
