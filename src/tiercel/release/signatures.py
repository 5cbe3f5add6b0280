"""How each file that Tiercel writes is known by its content, and which files it names.

A signature survives what editors and formatters do: a byte-order mark, other line ends, other spacing, sorted keys.
"""

from __future__ import annotations

import html
import json
import mmap
import os
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from urllib.parse import unquote

from tiercel.config.outputs import ALLURE_MARKER, RECORD, REQUESTED_MARKER, SITE_MANIFEST

Content = bytes | mmap.mmap
_XML = rb"(?:<\?xml[^>]*>\s*)?"
_SIGNED = rb'"generator"\s*:\s*"tiercel"'


class Signature:
    def __init__(self, opening: bytes, *anywhere: bytes) -> None:
        self._opening = re.compile(rb"(?:\xef\xbb\xbf)?\s*" + opening)
        self._anywhere = [re.compile(pattern) for pattern in anywhere]

    def __call__(self, content: Content) -> bool:
        return bool(self._opening.match(content)) and all(pattern.search(content) for pattern in self._anywhere)


def _json(*keys: bytes, signed: bool = False) -> Signature:
    return Signature(rb"\{", *(rb'"%s"\s*:' % key for key in keys), *([_SIGNED] if signed else []))


BASELINE = _json(b"omitted", b"exclusions", signed=True)
DURATIONS = Signature(rb"\{", rb'"milliseconds"\s*:\s*\{', rb'"format"\s*:\s*\d')
ARTIFACT = _json(b"deploy", b"files", signed=True)
_RUN = _json(b"footprint", b"selector", b"batches")
_ANY_SIGNED = _json(signed=True)

MARKERS = (
    (RECORD, _ANY_SIGNED),
    (REQUESTED_MARKER, _ANY_SIGNED),
    (SITE_MANIFEST, _ANY_SIGNED),
    (ALLURE_MARKER, _ANY_SIGNED),
    ("manifest.json", _RUN),
    ("shard.json", _json(b"addopts", b"pythons")),
    ("CACHEDIR.TAG", Signature(rb"Signature: \w+\s+# Tiercel")),
)
"""Files by which a whole folder is known: a report, a site, Allure's results, a run, a shard or the cache."""

QUOTING = (
    _ANY_SIGNED,
    _RUN,
    _json(b"unstarted", b"pieces", b"format"),  # a batch's result
    _json(b"schema", b"suites", b"batches"),  # these four are what --json prints; the last for --list and `why`
    _json(b"schema", b"key", b"gaps"),
    _json(b"schema", b"result", b"findings"),
    Signature(rb'\{\s*(?:"schema":\s*\d+,\s*)?"projects":\s*\[', rb'"id":\s*"[^":]+:', rb'"(?:order|pieces)":'),
    Signature(_XML + rb'<testsuites name="tiercel"'),
    Signature(_XML + rb'<coverage [^>]*version="tiercel"'),
    Signature(_XML + rb'<coverage [^>]*clover=[^>]*>\s*<project [^>]*name="Coverage of '),
    Signature(rb"(?i:<!doctype html>)", rb"<title>Coverage of ", rb"<th>\s*Branches"),
    Signature(rb"# Baseline (?:accept|verify): \w+\s+[-*] Commit: "),
    Signature(rb"## Coverage of .*\s+\| File +\| +Statements +\|"),
    Signature(rb"## Tiercel: .*\s+\d+ passed, "),
    Signature(rb"Coverage of .*\s+Name +Stmts +Miss +Branch +BrMiss "),
    Signature(rb"<!-- Written by tiercel bench"),
)
"""Formats of Tiercel's alone. Any of them may quote a source, a traceback or a test's output, or name any file."""


def _all(pattern: bytes, content: Content) -> list[str]:
    return [os.fsdecode(name) for name in re.findall(pattern, content, re.MULTILINE)]


def _in_html(content: Content) -> list[str]:
    titles = _all(rb"<title>Coverage for (.*): [^:<]*</title>", content)
    cells = _all(rb'<td class="name[^>]*><a [^>]*>(?!<data)(.*?)</a>', content)
    return [html.unescape(re.sub("<[^>]*>", "", text)) for text in (*titles, *cells)]


def neighbours(content: Content) -> list[str]:
    """The files whose pages a page of a report links to, without their folders and with `_` for each dot."""
    links = _all(rb'<a (?:id="\w+" )?class="nav" href="(?:z_[0-9a-f]{16}_)?([^"/]*?)_*\.html"', content)
    return [unquote(html.unescape(name)) for name in links if name != "index"]


def _in_data(content: Content) -> list[str]:
    import sqlite3

    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.deserialize(content[:])
            return [str(path) for (path,) in database.execute("SELECT path FROM file")]
        except sqlite3.Error as error:
            raise ValueError(error) from None


LISTING: tuple[tuple[Signature, Callable[[Content], Iterable[str]]], ...] = (
    (_json(b"executed_lines", b"totals"), lambda content: json.loads(content[:])["files"]),
    (Signature(rb"(?:TN:.*\s+)?SF:"), lambda content: _all(rb"SF:([^\r\n]*)", content)),
    (Signature(rb"SQLite format 3\0", rb"CREATE TABLE coverage_schema"), _in_data),
    (Signature(rb"(?i:<!doctype html>)", rb'<body class="(?:py|index)file">'), _in_html),
)
"""Formats that other tools write too, each with what reads the names in it: JSON, lcov, data and HTML."""


def table_rows(content: Content) -> list[str]:
    """The files in a text or Markdown table of coverage that stands among other text, as in a saved log."""
    headings = (rb"Stmts +Miss +Branch +Br", rb"Statements +\| +Branches +\|")
    if b"\0" in content[:512] or not any(re.search(heading, content) for heading in headings):
        return []
    rows = _all(rb"^(?:\| )?(\S+(?: \S+)*?)(?: +\| +(?:\d+/\d+|N/A)|   +\d+ +\d+ )", content)
    return [row.replace("\\", "") for row in rows]
