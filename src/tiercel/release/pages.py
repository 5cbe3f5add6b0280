"""Prepares a coverage report for a release or a site. A page quotes its source, so it goes only where that goes.

It reads Tiercel's pages, and those of coverage.py, which earlier releases wrote.
"""

from __future__ import annotations

import html
import json
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tiercel.config.outputs import RECORD, REQUESTED_MARKER, is_marked
from tiercel.coverage.report_folder import read_metadata
from tiercel.errors import TiercelError
from tiercel.release.outputs import Outputs, visible
from tiercel.release.reports import Found
from tiercel.tree import relative

_TITLE = re.compile(rb"<title>Coverage for (.*): [^:<]*</title>", re.DOTALL)
_NAME_CELL = re.compile(rb'(<td class="name[^>]*>)<a href="([^"]*)">.*?</a>(?=</td>)', re.DOTALL)
_NEIGHBOUR = re.compile(rb'(<a (?:id="\w+" )?class="nav" href=")([^"]*)')
_CODE = re.compile(rb'(?:<code>|<span class="t">)(.*?)(?:</code>|<span class="r">)', re.DOTALL)
_TAG = re.compile(rb"<[^>]*>")
_TIMES = re.compile(rb'^\s*(?:created at \d{4}-\d\d-\d\d \d\d:\d\d [+-]\d{4}|"time": "[\dTZ:-]{20}",)$', re.MULTILINE)
_WITHHELD = b"withheld: not in this release"
_INDEXES = ("index.html", "function_index.html", "class_index.html")


class Pages:
    def __init__(self, root: Path, outputs: Outputs, may_show: Callable[[str], bool]) -> None:
        """`may_show` says whether a source, by its path in the workspace, goes where the reports go."""
        self._root = root
        self._outputs = outputs
        self._may_show = may_show

    def screened(self, found: Found) -> Found:
        """Drops a report that may show a withheld file and cannot be edited: another tool's, or a single page."""
        folder, outputs = found.folder, self._outputs
        if folder is None or not outputs.withheld or _is_editable(folder):
            return found
        pages = (name.removesuffix(".html") for name in _names(folder) if name.endswith(".html"))
        shown = (name for name in pages if "." in os.path.basename(name))  # Istanbul's page of a.js is a.js.html
        if self._may_leak(folder / "index.html") or any(map(outputs.is_withheld_file, shown)):
            return Found(found.report, None, found.command, ("it may show a file that is withheld",))
        return found

    def files(self, found: Found) -> Iterator[tuple[str, bytes]]:
        """The name and content of each file of a report.

        A source that may not be shown loses its page and its name. Its figures stay, so that the totals add up.
        """
        if (folder := found.folder) is None:
            return
        names = sorted(_names(folder))
        if not _is_editable(folder):
            yield from ((name, (folder / name).read_bytes()) for name in names if not self._may_leak(folder / name))
            return
        record = read_metadata(folder)
        hidden = {name for name in record.get("files", ()) if not self._may_show(name)} if record else set()
        pages = set()
        if hidden or self._outputs.withheld or not record:
            subjects = {name: _subject(folder / name) for name in names if name not in (*_INDEXES, RECORD)}
            unsafe = {
                name for name, subject in subjects.items() if not subject and self._is_unsafe_extra(folder / name)
            }
            names = [name for name in names if name not in unsafe]
            may_be_old = bool(self._outputs.withheld) and (found.stale or not found.record)
            for name, subject in subjects.items():
                if subject and (not self._may_show(subject) or (may_be_old and self._is_old(folder / name, subject))):
                    pages.add(name)
        for name in (name for name in names if name not in pages):
            content = (folder / name).read_bytes()
            if record and name == RECORD and (public := self._public(record, hidden, found)) != record:
                content = json.dumps(public, indent=1).encode() + b"\n"
            elif pages and name.endswith(".html"):
                content = _without_links(content, pages)
            yield name, content

    def _public(self, record: dict[str, Any], hidden: set[str], found: Found) -> dict[str, Any]:
        public = dict(record)
        if hidden:
            public["files"] = {file: counts for file, counts in record["files"].items() if file not in hidden}
            public["withheld"] = len(hidden) + record.get("withheld", 0)
        if self._outputs.withheld and (selection := record.get("selection")):
            named = {key: list(filter(self._outputs.may_name, selection[key])) for key in ("domains", "projects")}
            # A selector may be the path of a test, and the run may have been started by any that has this key.
            public["selection"] = {"selector": [found.report.suite] if found.report.suite else [], **named}
        return public

    def _is_unsafe_extra(self, path: Path) -> bool:
        """Whether a file that someone put among the pages must be left out."""
        if self._may_leak(path):
            return True
        if path.suffix == ".html":
            raise TiercelError(f"{path} is not a page of that report, so it may show anything. Remove it.")
        return False

    def _may_leak(self, path: Path) -> bool:
        return self._outputs.content_may_leak(relative(path, self._root))

    def _is_old(self, page: Path, subject: str) -> bool:
        """Whether it shows other code than the file has now. What has left the file may be withheld."""
        lines = (_TAG.sub(b"", line) for line in _CODE.findall(page.read_bytes()))
        shown = html.unescape(b"".join(lines).decode(errors="ignore"))
        return visible(shown.encode(errors="ignore")) != visible((self._root / subject).read_bytes())


def _without_links(content: bytes, pages: set[str]) -> bytes:
    """A page without the names of these pages' sources, and without links to them."""

    def is_removed(link: bytes) -> bool:
        target = re.sub(r"#t\d+$", "", html.unescape(link.decode(errors="replace")))
        return target in pages or unquote(target) in pages  # coverage.py does not quote its links

    content = _NAME_CELL.sub(lambda cell: cell[1] + _WITHHELD if is_removed(cell[2]) else cell[0], content)
    return _NEIGHBOUR.sub(lambda link: link[1] + b"index.html" if is_removed(link[2]) else link[0], content)


def timeless(content: bytes) -> bytes:
    """A file of a report without the time of its run."""
    return _TIMES.sub(b"", content)


def _names(folder: Path) -> Iterator[str]:
    """The files of a report, without links, and without Tiercel's reports inside another tool's folder.

    git's files are left out too: coverage.py's `.gitignore` would keep the report out of any commit.
    """
    for here, below, names in os.walk(folder):
        below[:] = [
            sub for sub in below if not (sub.startswith((".git", ".tiercel")) or read_metadata(Path(here, sub)))
        ]
        paths = (os.path.join(here, name) for name in names if not name.startswith(".git"))
        yield from (relative(path, folder) for path in paths if stat.S_ISREG(os.lstat(path).st_mode))


def _is_editable(folder: Path) -> bool:
    """Whether it has a page for each source, written by Tiercel: a run's report, or one from `--coverage-report`."""
    if read_metadata(folder):
        return True
    return is_marked(folder, REQUESTED_MARKER) and b'class="indexfile"' in (folder / "index.html").read_bytes()


def _subject(path: Path) -> str | None:
    """The source file that a page shows."""
    if path.suffix != ".html":
        return None
    with path.open("rb") as page:
        title = _TITLE.search(page.read(8192))
    return html.unescape(title[1].decode(errors="surrogateescape")) if title else None
