"""Turns coverage.py's HTML templates into format strings.

Its template engine spends most of a report's time looking up the same names for every line. So each template
is rendered here just once for each shape of row, with markers for the values, and filled in by `%` after.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from types import SimpleNamespace
from typing import Any

from coverage import Coverage
from coverage.html import HtmlReporter, IndexItem, IndexPage, LineData, write_html
from coverage.templite import Templite

_SLOT = re.compile(r"%\((\w+)\)s")
_MARKER = re.compile("\x01(\\w+)\x02")


def _marker(name: str) -> str:
    return f"\x01{name}\x02"


def cast(mould: str, columns: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """A row for each place in the columns. It gives what `%` would, without a loop in Python."""
    parts = _SLOT.split(mould)
    pieces = [columns[part] if at % 2 else repeat(part % ()) for at, part in enumerate(parts)]
    return map("".join, zip(*pieces, strict=False))


class _Markers:
    """Stands for an object, with a marker for each attribute."""

    def __getattr__(self, name: str) -> str:
        return _marker(name)


class Moulds:
    """Slots are named as in the templates, but for `shown_file`: a name with its separators marked."""

    def __init__(self, coverage: Coverage, folder: str) -> None:
        """Also writes the static files into `folder`."""
        coverage.config.html_dir = folder
        self.reporter = reporter = HtmlReporter(coverage)
        reporter.make_local_static_report_files()
        self.classes: dict[str, str] = reporter.template_globals["category"]  # type: ignore[assignment]
        self._trial = os.path.join(folder, "trial")
        for template in reporter.source_tmpl, reporter.index_tmpl:
            template.context.update(
                pair=str, pretty_file=lambda _: _marker("shown_file"), time_stamp=_marker("time_stamp")
            )

        bare = self._page()
        self.page_head, self.line, self.page_foot = _split(bare, self._page(_line(annotated=False)))
        self.annotated_line = _split(bare, self._page(_line(annotated=True)))[1]

    def index(self, page: IndexPage, **links: str) -> tuple[str, str, str]:
        """What comes before the rows of an index, a row, and what comes after them."""
        row: Any = SimpleNamespace(url=_marker("url"), file="", description=_marker("description"), nums=_Markers())
        page.totals = _Markers()  # type: ignore[assignment]
        renderings = []
        for page.summaries in list[IndexItem](), [row]:
            renderings.append(_take(self.reporter.write_index_page(page, **links)))
        return _split(*renderings)

    def _page(self, *lines: LineData) -> str:
        values = {name: _marker(name) for name in ("relative_filename", "prev_html", "next_html")}
        template: Templite = self.reporter.source_tmpl
        write_html(
            self._trial,
            template.render({**values, "nums": _Markers(), "lines": lines, "contexts_json": None}),
        )
        return _take(self._trial)


def _line(*, annotated: bool) -> Any:
    names = ["css_class", "number", "html", *(["annotate", "annotate_long"] if annotated else [])]
    blank = dict.fromkeys(["annotate", "context_list", "contexts", "context_str"])
    return SimpleNamespace(**blank | {name: _marker(name) for name in names})


def _take(path: str) -> str:
    with open(path, encoding="ascii") as file:
        text = file.read()
    os.remove(path)
    return _MARKER.sub(r"%(\1)s", text.replace("%", "%%"))


def _split(without_row: str, with_row: str) -> tuple[str, str, str]:
    parting = next(at for at, (a, b) in enumerate(zip(without_row, with_row, strict=False)) if a != b)
    start = with_row.rindex("\n", 0, parting) + 1
    return (
        without_row[:start],
        with_row[start : start + len(with_row) - len(without_row)],
        without_row[start:],
    )
