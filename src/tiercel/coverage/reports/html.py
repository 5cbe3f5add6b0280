"""The HTML report: coverage.py's pages, cast from its templates."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from html import escape
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from coverage import Coverage
from coverage.files import flat_rootname
from coverage.html import IndexPage, pair, pretty_file
from coverage.misc import format_local_datetime
from coverage.results import Numbers

from tiercel.coverage.reports.json import RegionNumbers
from tiercel.coverage.reports.moulds import Moulds, cast
from tiercel.coverage.reports.outcome import Outcome
from tiercel.coverage.reports.spool import Span, Spool, write
from tiercel.ratio import Ratio

_URL = "\0"  # stands for a page's name, which is settled last
# The index works out its total again in the browser. Like every percentage here, that must not round up.
_ROUNDING = "coverage.display_covered = function (pc, precision) {"
_ROUNDING_DOWN = "return (Math.floor(pc * 10 ** precision + 1e-9) / 10 ** precision).toFixed(precision);"


class Rows(NamedTuple):
    """One file's part of an index of regions."""

    noun: str
    plural: str
    markup: Span
    total: Numbers
    skipped_covered: int
    skipped_empty: int


class Page(NamedTuple):
    """One file's part of the report, but for what depends on the other files."""

    name: str
    numbers: Numbers
    lines: Span
    regions: list[Rows]


class HtmlReport:
    def __init__(self, coverage: Coverage, spool: Spool, folder: str) -> None:
        self._spool = spool
        self._statics = folder
        os.mkdir(folder)
        self._moulds = Moulds(coverage, folder)
        for script in Path(folder).glob("coverage_html*.js"):
            script.write_bytes(
                script.read_bytes().replace(_ROUNDING.encode(), f"{_ROUNDING} {_ROUNDING_DOWN}".encode())
            )
        self._reporter = self._moulds.reporter
        self._region_row = self._moulds.index(self._reporter.new_index_page("region", "regions"))[1]

    def page(self, outcome: Outcome, regions: RegionNumbers) -> Page:
        name = outcome.filename
        rows = [self._rows(name, noun, plural, regions) for noun, plural in outcome.code_region_kinds()]
        return Page(name, outcome.analysis.numbers, self._spool.put(_ascii(self._lines(outcome))), rows)

    def write(self, folder: str, pages: Iterable[Page]) -> None:
        shutil.copytree(self._statics, folder, copy_function=shutil.copyfile)
        stamp = {"time_stamp": format_local_datetime(datetime.now())}
        reporter = self._reporter
        files = reporter.index_pages["file"]
        shown = [page for page in pages if self._admit(page.numbers, files)]
        urls = _urls(shown)
        ring = ["index.html", *urls, "index.html"]
        parts: dict[str, list[tuple[str, Span]]] = {}
        for page, before, url, after in zip(shown, ring, urls, ring[2:], strict=False):
            values = _figures(page.numbers) | _names(page.name) | stamp
            values.update(prev_html=escape(before), next_html=escape(after))
            head, foot = _ascii(self._moulds.page_head % values), _ascii(self._moulds.page_foot % values)
            write(os.path.join(folder, url), [head, self._spool.get(page.lines), foot])
            for rows in page.regions:
                if rows.noun not in parts:
                    reporter.index_pages[rows.noun] = reporter.new_index_page(rows.noun, rows.plural)
                index = reporter.index_pages[rows.noun]
                index.totals += rows.total
                index.skipped_covered_count += rows.skipped_covered
                index.skipped_empty_count += rows.skipped_empty
                parts.setdefault(rows.noun, []).append((url, rows.markup))

        def file_rows(row: str) -> Iterator[bytes]:
            for page, url in zip(shown, urls, strict=True):
                yield _ascii(row % (_figures(page.numbers) | _names(page.name) | {"url": escape(url)}))

        def region_rows(noun: str) -> Iterator[bytes]:
            for url, span in parts[noun]:
                yield self._spool.get(span).replace(_URL.encode(), _ascii(escape(url)))

        for noun, index in reporter.index_pages.items():
            values = _figures(index.totals) | stamp
            links = {"first_html": ring[1], "final_html": ring[-2]} if index is files else {}
            before, row, after = self._moulds.index(index, **links)
            body = file_rows(row) if index is files else region_rows(noun)
            write(os.path.join(folder, index.filename), _between(before % values, body, after % values))

    def _admit(self, numbers: Numbers, index: IndexPage) -> bool:
        """Adds to the index's totals, and tells whether `skip_covered` and `skip_empty` leave a row."""
        return self._reporter.should_report(_Counted(numbers), index)  # type: ignore[arg-type]

    def _rows(self, file: str, noun: str, plural: str, regions: RegionNumbers) -> Rows:
        index = self._reporter.new_index_page(noun, plural)
        names = _names(file)
        markup = []
        for name, start, numbers in regions[noun]:
            if not self._admit(numbers, index):
                continue
            if name is None:
                url, order, label = _URL, "", f"<span class='no-noun'>(no {escape(noun)})</span>"
            else:
                url, order, label = f"{_URL}#t{start}", name.rpartition(".")[2].lstrip("_"), escape(name)
            own = {"url": url, "description": f"<data value='{escape(order)}'>{label}</data>"}
            markup.append(self._region_row % (_figures(numbers) | names | own))
        span = self._spool.put(_ascii("".join(markup)))
        return Rows(noun, plural, span, index.totals, index.skipped_covered_count, index.skipped_empty_count)

    def _lines(self, outcome: Outcome) -> str:
        facts, analysis, moulds = outcome.facts, outcome.analysis, self._moulds
        missed = analysis.missing_branch_arcs()
        states = dict.fromkeys(analysis.statements, "run")
        for state, lines in ("par", missed), ("mis", analysis.missing), ("exc", analysis.excluded):
            states.update(dict.fromkeys(lines, state))
        continued = {line: states[first] + "2" for line, first in facts.first_lines.items() if first in states}
        classes = {line: moulds.classes[state] for line, state in (continued | states).items()}

        numbers = range(1, len(facts.markup) + 1)
        columns = {
            "css_class": list(map(classes.get, numbers, repeat("pln"))),
            "number": list(map(str, numbers)),
            "html": facts.markup,
        }
        rows = list(cast(moulds.line, columns))
        for line, ends in missed.items():
            if states[line] == "par" and line in numbers:
                values = {name: column[line - 1] for name, column in columns.items()}
                rows[line - 1] = moulds.annotated_line % (values | _annotation(outcome, line, ends))
        return "".join(rows)


class _Counted(NamedTuple):
    numbers: Numbers


def _annotation(outcome: Outcome, line: int, ends: list[int]) -> dict[str, str]:
    if len(ends) == outcome.facts.exit_counts[line]:
        targets, reason = ["anywhere"], f"line {line} didn't jump anywhere: it always raised an exception."
    else:
        targets = [str(end) if end > 0 else "exit" for end in ends]
        reason = " or ".join(outcome.facts.branches[line, end][1] for end in ends)
    arrows = (f"{line}&#x202F;&#x219B;&#x202F;{target}" for target in targets)
    return {"annotate": ",&nbsp;&nbsp; ".join(arrows), "annotate_long": reason}


def _urls(pages: Sequence[Page]) -> list[str]:
    """coverage.py's names for the pages, lengthened where two would clash, as for a.b.py and a_b.py."""
    taken = {"index", "function_index", "class_index"}
    urls = []
    for page in pages:
        stem = flat_rootname(page.name)
        while stem in taken:
            stem += "_"
        taken.add(stem)
        urls.append(f"{stem}.html")
    return urls


def _names(name: str) -> dict[str, object]:
    return {"relative_filename": escape(name), "shown_file": pretty_file(escape(name))}


def _figures(numbers: Numbers) -> dict[str, object]:
    return _figures_of(*vars(numbers).values())


@lru_cache(maxsize=4096)  # most functions are small, so the same numbers keep coming
def _figures_of(*counts: int) -> dict[str, object]:
    numbers = Numbers(*counts)
    figures: dict[str, object] = {**vars(numbers), "n_executed": numbers.n_executed}
    for what in "covered", "statements", "branches":
        ratio = getattr(numbers, f"ratio_{what}")
        shown = Ratio(*ratio) if ratio[1] else Ratio(1, 1)
        figures[f"pc_{what}_str"] = shown.percent(numbers.precision).removesuffix("%")
        figures[f"ratio_{what}"] = pair(ratio)
    return figures


def _between(before: str, rows: Iterable[bytes], after: str) -> Iterator[bytes]:
    yield _ascii(before)
    yield from rows
    yield _ascii(after)


def _ascii(markup: str) -> bytes:
    return markup.encode("ascii", "xmlcharrefreplace")
