"""The HTML report: a folder with indexes and a page for each source, or one page that needs no other file.

`release.pages` and `release.signatures` read these pages, by their titles, name cells, links and `<code>` elements.
"""

from __future__ import annotations

import hashlib
import posixpath
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from html import escape
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tiercel.agent.analyst.values import Settings
from tiercel.coverage.formats.text import skip_notes
from tiercel.coverage.measured import Arc
from tiercel.coverage.report import Counts, FileReport, Report, arrow, as_text, counted
from tiercel.ratio import Ratio

FOLDER, INDEX = "html", "index.html"
_STYLE, _SCRIPT = Path(__file__).with_suffix(".css"), Path(__file__).with_suffix(".js")
_CONTEXT_LINES = 2
_COLUMNS = "Statements", "Branches", "Partial", "Excluded", "Cover"

_DOCUMENT = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
{assets}
</head>
<body class="{kind}">
<header><div class="content">
{header}
</div></header>
"""
_FOOTER = """\
<footer><div class="content">{keys}<span>Tiercel,
created at {time}
</span></div></footer>
</body>
</html>
"""
_FILTER = """\
<form id="filter_container">
<input id="filter" type="search" placeholder="Filter by name" aria-label="Filter by name">
<label><input id="hide_covered" type="checkbox"> Hide covered</label>
</form>"""
_PAGE_KEYS = (
    '<span class="keys"><kbd>j</kbd> <kbd>k</kbd> next and previous gap &middot; '
    "<kbd>]</kbd> <kbd>[</kbd> next and previous file &middot; <kbd>u</kbd> index</span>"
)


class Rows(NamedTuple):
    """One source's part of an index."""

    plural: str
    markup: bytes
    counts: Counts
    skipped_covered: int
    skipped_empty: int


class Page(NamedTuple):
    """One source's part of the folder. It depends on no other source."""

    title: str
    """Empty if `skip_covered` or `skip_empty` leaves the source without a page."""
    link: str
    header: str
    lines: bytes
    rows: dict[str, Rows]
    """By index: "file", "function" or "class"."""


def render(report: Report) -> str:
    from tiercel.agent.analyst.lexer import highlight

    title = _text(report.title)
    totals = counted(report.counts.statement_ratio, "statements"), counted(report.counts.branch_ratio, "branches")
    header = f"<h1>{title}</h1>{_figure(report.counts, 2)}<p>{', '.join(totals)}</p>"
    head = "".join(f"<th>{column}</th>" for column in ("File", *_COLUMNS))
    rows, sections = [], []
    for number, file in enumerate(report.files):
        rows.append(f"<tr>{_name_cell(file.name, f'#f{number}')}{_cells(file.counts, 2)}</tr>\n")
        source = report.source(file.name)
        markup = highlight(source) if file.name.endswith((".py", ".pyw")) else escape(source)
        gaps = escape(", ".join(file.gaps()))
        sections += [
            f'<h2 id="f{number}">{_path(file.name)}<small>{gaps and f"Missing {gaps}"}</small></h2>\n',
            f'<div class="source">{"".join(_lines(file, markup, {}, f"f{number}t"))}</div>\n',
        ]
    style = f"<style>\n{_STYLE.read_text('utf-8')}</style>"
    opening = _DOCUMENT.format(title=title, assets=style, kind="single", header=header)
    table = f'<table class="index"><thead><tr>{head}</tr></thead><tbody>\n{"".join(rows)}</tbody></table>\n'
    return _ascii(f"{opening}<main>{table}{''.join(sections)}</main>\n</body>\n</html>\n").decode()


def page_names(sources: Iterable[str]) -> list[str]:
    """The file names that `coverage html` gives the pages, lengthened where two would clash, as a.b.py and a_b.py."""
    taken = {"index", "function_index", "class_index"}
    names = []
    for source in sources:
        folder, base = posixpath.split(source)
        stem = _folder_prefix(folder) + base.replace(".", "_")
        while stem in taken:
            stem += "_"
        taken.add(stem)
        names.append(f"{stem}.html")
    return names


@cache
def _folder_prefix(folder: str) -> str:
    return folder and f"z_{hashlib.sha3_256(folder.encode()).hexdigest()[:16]}_"


def draw(file: FileReport, markup: str, notes: Mapping[Arc, str], name: str, settings: Settings) -> Page:
    """Draws the page called `name`, from the highlighted source and the reasons why branches may be missed."""
    counts, link, places = file.counts, quote(name), settings.precision
    file_cell = _name_cell(file.name, link)
    rows = {"file": _rows("files", [(file_cell, counts)], settings)}
    if not rows["file"].markup:
        return Page("", "", "", b"", rows)
    for kind, regions in file.regions.items():
        named = []
        for region, _, region_counts in regions:
            label = f"<data>{_text(region.name)}</data>" if region.name else f"<data><i>(no {_text(kind)})</i></data>"
            named.append(
                (f'{file_cell}<td class="name"><a href="{link}#t{region.start}">{label}</a></td>', region_counts)
            )
        rows[kind] = _rows(file.region_kinds[kind], named, settings)
    states = (
        ("run", counts.statement_ratio.covered, "run"),
        ("mis", counts.missing, "missing"),
        ("par", counts.partial_branches, "partial"),
        ("exc", counts.excluded, "excluded"),
    )
    toggles = "".join(
        f'<label class="{state}"><input id="show_{state}" type="checkbox" checked> <b>{number}</b> {word}</label>'
        for state, number, word in states
    )
    return Page(
        title=f"Coverage for {escape(file.name)}: {_percent(counts.ratio, places)}",
        link=link,
        header=f'<h1>{_path(file.name)}</h1>{_figure(counts, places)}<div class="states">{toggles}</div>',
        lines=_ascii("".join(_lines(file, markup, notes, "t"))),
        rows=rows,
    )


class Folder:
    """Puts drawn pages together as the files of the folder."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._time = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %z")
        self._page_end = _ascii("</main>\n" + _FOOTER.format(keys=_PAGE_KEYS, time=self._time))
        self._rows: dict[str, list[Rows]] = {"file": []}
        self._assets: dict[str, bytes] = {}
        tags = [f'<link rel="stylesheet" href="{self._add_asset("style.css", _STYLE)}">']
        if extra := settings.html_extra_css:
            tags.append(f'<link rel="stylesheet" href="{self._add_asset(Path(extra).name, Path(extra))}">')
        tags.append(f'<script src="{self._add_asset("coverage_html.js", _SCRIPT)}" defer></script>')
        self._tags = "\n".join(tags)

    def add(self, page: Page) -> None:
        """Adds a source to the indexes."""
        for kind, rows in page.rows.items():
            self._rows.setdefault(kind, []).append(rows)

    def page(self, page: Page, previous: str, following: str) -> bytes:
        """The content of a page, given the links to the pages around it."""
        links = (
            f'<nav><a id="previous" class="nav" href="{previous}">&lsaquo; Previous</a>'
            f'<a id="up" class="nav" href="{INDEX}">Index</a>'
            f'<a id="next" class="nav" href="{following}">Next &rsaquo;</a></nav>'
        )
        opening = _DOCUMENT.format(title=page.title, assets=self._tags, kind="pyfile", header=page.header + links)
        return b"".join([_ascii(opening), b'<main id="source" class="source">\n', page.lines, self._page_end])

    def shared_files(self) -> Iterator[tuple[str, bytes]]:
        """The name and the content of each style sheet, script and index."""
        yield from self._assets.items()
        title, places = _text(self._settings.html_title), self._settings.precision
        for kind, rows in self._rows.items():
            total = Counts.total(part.counts for part in rows)
            header = f"<h1>{title}</h1>{_figure(total, places)}<nav>{''.join(self._tabs(kind))}</nav>{_FILTER}"
            names = ["File"] if kind == "file" else ["File", _text(kind.capitalize())]
            head = "".join(f'<th class="name"><button>{name}</button></th>' for name in names)
            head += "".join(f"<th><button>{column}</button></th>" for column in _COLUMNS)
            skipped = sum(part.skipped_covered for part in rows), sum(part.skipped_empty for part in rows)
            notes = "".join(f"<p>{_text(note)}</p>" for note in skip_notes(*skipped, kind))
            before = (
                _DOCUMENT.format(title=title, assets=self._tags, kind="indexfile", header=header)
                + f'<main id="index"><table class="index" data-precision="{places}">\n'
                + f"<thead><tr>{head}</tr></thead><tbody>\n"
            )
            after = (
                f'</tbody><tfoot><tr><td class="name" colspan="{len(names)}">Total</td>{_cells(total, places)}</tr>'
                f"</tfoot></table>{notes}</main>\n{_FOOTER.format(keys='', time=self._time)}"
            )
            yield _index_name(kind), b"".join([_ascii(before), *(part.markup for part in rows), _ascii(after)])

    def _tabs(self, current: str) -> Iterator[str]:
        for kind, rows in self._rows.items():
            label = _text(rows[0].plural.capitalize()) if rows else "Files"
            state = ' aria-current="page"' if kind == current else ""
            yield f'<a href="{quote(_index_name(kind))}"{state}>{label}</a>'

    def _add_asset(self, name: str, path: Path) -> str:
        """Returns its link. The name holds a checksum, so that a browser never shows a stale copy."""
        content, (stem, suffix) = path.read_bytes(), posixpath.splitext(name)
        name = f"{stem}_cb_{zlib.crc32(content):08x}{suffix}"
        self._assets[name] = content
        return quote(name)


def _index_name(kind: str) -> str:
    return INDEX if kind == "file" else f"{kind}_index.html"


def _rows(plural: str, named: Sequence[tuple[str, Counts]], settings: Settings) -> Rows:
    """Each row is given as its name cells and its counts. Those that are skipped still add to the total."""
    skip_covered = settings.skip_covered if settings.html_skip_covered is None else settings.html_skip_covered
    skip_empty = settings.skip_empty if settings.html_skip_empty is None else settings.html_skip_empty
    uncovered = [(cells, counts) for cells, counts in named if not (skip_covered and counts.is_covered)]
    shown = [(cells, counts) for cells, counts in uncovered if counts.statements or not skip_empty]
    markup = "".join(f"<tr>{cells}{_cells(counts, settings.precision)}</tr>\n" for cells, counts in shown)
    total = Counts.total(counts for _, counts in named)
    return Rows(plural, _ascii(markup), total, len(named) - len(uncovered), len(uncovered) - len(shown))


@lru_cache(4096)  # most functions are small, so the same counts recur
def _cells(counts: Counts, places: int) -> str:
    cells = [
        f"<td>{ratio.covered}/{ratio.total} <small>{_percent(ratio, places)}</small></td>"
        for ratio in (counts.statement_ratio, counts.branch_ratio)
    ]
    cover = f'<td class="cover" style="--cover:{_percent(counts.ratio, 0)}">{_percent(counts.ratio, places)}</td>'
    return f"{''.join(cells)}<td>{counts.partial_branches}</td><td>{counts.excluded}</td>{cover}"


def _lines(file: FileReport, markup: str, notes: Mapping[Arc, str], anchor: str) -> Iterator[str]:
    """A paragraph for each line of the source; for a change, only for those near it."""
    section = file.section
    partial = {start for start, _ in section.missed}.intersection(section.executed)
    states: dict[int, str] = {}
    for state, lines in (
        ("run", section.executed),
        ("par", partial),
        ("mis", section.missing),
        ("exc", section.excluded),
    ):
        states.update(dict.fromkeys(lines, state))
    states = {
        line: f"{states[first]} more" for line, first in file.lines.first_lines.items() if first in states
    } | states
    remarks = {line: _remark(line, file.exits[line], notes) for line in partial}
    rows: Iterable[tuple[int, str]] = enumerate(markup.removesuffix("\n").split("\n") if markup else (), 1)
    if file.changed is not None:
        near = {line + step for line in file.changed for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
        states |= {line: "context" if line - 1 in near else "context first" for line in near - file.changed}
        rows = [(line, code) for line, code in rows if line in near]
    for line, code in rows:
        yield (
            f'<p id="{anchor}{line}" class="{states.get(line, "pln")}"><a href="#{anchor}{line}">{line}</a>'
            f"<code>{code}</code>{remarks.get(line, '')}</p>\n"
        )


def _remark(line: int, ends: dict[int, bool], notes: Mapping[Arc, str]) -> str:
    """Names the branches that a line which ran did not take."""
    missed = [(line, end) for end, is_covered in ends.items() if not is_covered]
    reason = "; ".join(notes[arc] for arc in missed if arc in notes)
    if len(missed) == len(ends):
        reason = f"line {line} took no branch: it raised an exception each time"
    arrows = ", ".join(map(arrow, missed)).replace("->", " &rarr; ")
    return f'<small title="{_text(reason)}">never {arrows}</small>'


def _name_cell(name: str, link: str) -> str:
    return f'<td class="name"><a href="{link}">{_path(name)}</a></td>'


def _path(name: str) -> str:
    folder, slash, base = name.rpartition("/")
    return f"<span>{_text(folder)}/</span>{_text(base)}" if slash else _text(base)


def _figure(counts: Counts, places: int) -> str:
    return (
        f'<strong style="--cover:{_percent(counts.ratio, 0)}" class="pc_cov">{_percent(counts.ratio, places)}</strong>'
    )


def _percent(ratio: Ratio, places: int) -> str:
    """Rounded down. With nothing to cover it is 100%."""
    return (ratio if ratio.total else Ratio(1, 1)).percent(places)


def _text(text: str) -> str:
    return escape(as_text(text))


def _ascii(markup: str) -> bytes:
    return markup.encode("ascii", "xmlcharrefreplace")
