"""Reference pages: `<domain>/<category>/<slug>.md`, copied and rendered, with a part of the menu for each domain."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import yaml

from tiercel.config.model import Workspace
from tiercel.config.schema import Docs
from tiercel.errors import TiercelError, did_you_mean
from tiercel.site import prose
from tiercel.site.model import Entry, Page, Part, link
from tiercel.site.public import Public
from tiercel.tree import relative, walk
from tiercel.words import sentence

_FRONT = re.compile(r"\A---[ \t]*\n(.*?\n)---[ \t]*\n", re.DOTALL)
_FIRST = ("index", "readme", "intro", "introduction", "overview", "welcome")


class References:
    def __init__(self, workspace: Workspace, docs: Docs, public: Public, warn: Callable[[str], None]) -> None:
        self._root = workspace.root
        self._warn = warn
        self._places: dict[Path, str] = {}
        """Where each page, and each file that one may link to, goes in the site."""
        self.linked: dict[str, bytes] = {}
        skip = set(map(str, (*workspace.outputs, self._root / "docs" / "coverage")))
        for top in (Path(os.path.normpath(self._root / text)) for text in docs.references):
            paths = (Path(here, name) for here, _, names in walk(top, skip) for name in names if name[0] != ".")
            self._places |= {path: relative(path, top) for path in paths if public(path)}
        self._sources = {path: name for path, name in self._places.items() if name.endswith(".md") and "/" in name}
        found = sorted({name.partition("/")[0] for name in self._sources.values()})
        for view in (view for view in docs.views if view not in found):
            if view not in workspace.domains:
                hint = did_you_mean(view, [*found, *workspace.domains])
                raise TiercelError(f'pyproject.toml: views names "{view}", which is no domain, and has no pages.{hint}')
            warn(f'the view "{view}" has no page that this site may show')
        self._views = [view for view in docs.views or found if view in found]
        shown = set(self._views)
        self._sources = {path: name for path, name in self._sources.items() if name.partition("/")[0] in shown}

    def parts(self) -> list[Part]:
        parts = {view: Part(Entry(_titled(view))) for view in self._views}
        read = [(name, path, *self.read(path, _page(name))) for path, name in self._sources.items()]
        for name, path, text, front in sorted(read, key=lambda page: _order(page[0], page[3])):
            domain, *categories, file = name.split("/")
            part = parts[domain]
            if name in part.files:
                raise TiercelError(f'Two folders in "references" both have {name}. Rename one.')
            title = str(front.get("title") or text.title or _titled(file.removesuffix(".md")))
            part.menu.add(map(_titled, categories), Entry(title, _page(name), name))
            part.files[name] = path.read_bytes()
            part.pages.append(Page(_page(name), title, "reference", {"text": text, "markdown": name}))
        return list(parts.values())

    def read(self, path: Path, page: str) -> tuple[prose.Prose, dict[str, object]]:
        """A Markdown file as it reads on that page, and its front matter."""
        name = relative(path, self._root)
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise TiercelError(f"{name} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
        try:
            front = yaml.safe_load(found[1]) if (found := _FRONT.match(text)) else None
        except (yaml.YAMLError, ValueError):
            raise TiercelError(
                f"The front matter of {name} is not valid YAML. Quote a title that has a colon."
            ) from None
        body = text[found.end() :] if found and isinstance(front, dict) else text
        rendered = prose.render(body, lambda href: self._resolve(href, path, page))
        return rendered, front if isinstance(front, dict) else {}

    def _resolve(self, href: str, source: Path, page: str) -> str | None:
        address, mark, fragment = href.partition("#")
        address = unquote(address.partition("?")[0])
        target = Path(os.path.normpath(self._root / address[1:] if address[:1] == "/" else source.parent / address))
        spellings = (target, target / "index.md", target / "README.md", Path(f"{str(target).removesuffix('.html')}.md"))
        if name := next(filter(None, map(self._sources.get, spellings)), None):
            return link(_page(name), page) + mark + fragment
        name = self._places.get(target)
        if name and not name.lower().endswith((".md", ".html", ".htm", ".xhtml")):
            self.linked[name] = target.read_bytes()
            return link(name, page) + mark + fragment
        self._warn(f"{relative(source, self._root)} links to {unquote(href)}, which this site lacks; it shows as text")
        return None


def _page(name: str) -> str:
    return f"{posixpath.splitext(name)[0]}.html"


def _titled(name: str) -> str:
    return sentence(re.sub(r"[-_]+", " ", re.sub(r"^\d+[-_.](?=\D)", "", name)).strip() or name)


def _order(name: str, front: dict[str, object]) -> list[tuple[bool, float, bool, str]]:
    """A sort key: pages before folders; then by `order`, an introduction first, and by name."""
    *folders, file = name.split("/")
    order = front.get("order")
    rank = float(order) if isinstance(order, int | float) else float("inf")
    own = (False, rank, file.removesuffix(".md").lower() not in _FIRST, file)
    return [*((True, 0.0, folder.lower() not in _FIRST, folder) for folder in folders), own]
