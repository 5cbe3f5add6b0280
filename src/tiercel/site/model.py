"""A site's menu and pages, and the templates that render them. Every path is relative to the site."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import Struct

_WHOLE_MENU, _SHORT_MENU = 100, 40
_TEMPLATES = Environment(
    loader=PackageLoader("tiercel.site"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)


class Entry(Struct, omit_defaults=True):
    """A node of the menu: a page, or a group of them."""

    title: str
    path: str | None = None
    markdown: str | None = None
    children: list[Entry] = []

    @property
    def pages(self) -> list[Entry]:
        return [*([self] if self.path else []), *(page for child in self.children for page in child.pages)]

    def add(self, groups: Iterable[str], page: Entry) -> None:
        """Appends a page, under nested groups of these titles."""
        parent = self
        for title in groups:
            if not (parent.children and parent.children[-1].title == title and not parent.children[-1].path):
                parent.children.append(Entry(title))
            parent = parent.children[-1]
        parent.children.append(page)

    def placed(self, groups: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Entry]]:
        """Each page below it, after the titles of its groups."""
        for child in self.children:
            yield from [(groups, child)] if child.path else child.placed((*groups, child.title))


def short_menus(menu: list[Entry]) -> dict[str | None, list[Entry]]:
    """For each page of a large site, a menu of its neighbours. The whole menu on every page would be quadratic."""
    sections = [(section.title, list(section.placed())) for section in menu]
    found: dict[str | None, list[Entry]] = {}
    for title, pages in sections if sum(len(pages) for _, pages in sections) > _WHOLE_MENU else ():
        for start in range(0, len(pages), _SHORT_MENU):
            short = [Entry(title)]
            for groups, page in pages[start : start + _SHORT_MENU]:
                short[0].add(groups, page)
                found[page.path] = short
    return found


class Page(Struct, frozen=True):
    path: str
    title: str
    template: str
    values: dict[str, Any]


class Part(Struct):
    """One section of the menu, with its pages and the files that go with them."""

    menu: Entry
    pages: list[Page] = []
    files: dict[str, bytes] = {}


def link(target: str, page: str) -> str:
    """A link from `page` to `target`. It is relative, so that the site works under any prefix, and from disk."""
    return _way(target, page.rpartition("/")[0])


@lru_cache(maxsize=4 * _WHOLE_MENU)
def _way(target: str, folder: str) -> str:
    return quote(posixpath.relpath(f"/{target}", f"/{folder}"), errors="surrogateescape")


def fill(template: str, /, **values: object) -> str:
    """Renders a template. Every value is escaped unless it is `Markup`."""
    return _TEMPLATES.get_template(template).render(values)
