"""Markdown as HTML. Markup in the text stays text, and no page loads anything from elsewhere."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from functools import cache

import pygments
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from msgspec import Struct
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_FORMATTER = HtmlFormatter(nowrap=True)
_lexer = cache(get_lexer_by_name)
Resolver = Callable[[str], "str | None"]
"""From a local link as written to its address in the site; None if the site has no such thing."""


class Prose(Struct, frozen=True):
    html: Markup
    title: str | None
    """The top heading, if it comes first."""
    outline: list[tuple[str, str]]
    """The anchor and the text of each heading of the second level."""


def highlighted(code: str, language: str, _: str = "") -> str:
    try:
        lexer = _lexer(language)
    except ClassNotFound:
        return ""
    return str(pygments.highlight(code, lexer, _FORMATTER))


_PARSER = MarkdownIt("js-default", {"highlight": highlighted})  # tables and strikethrough, but no raw HTML


def render(text: str, resolve: Resolver = lambda _: None, *, below: int = 0) -> Prose:
    """Renders Markdown. To go under a heading of level `below`, its headings are demoted and get no anchors."""
    tokens, outline, taken = _without_comments(_PARSER.parse(text)), [], Counter[str]()
    for at, token in enumerate(tokens):
        if token.type.startswith("heading_") and below:
            token.tag = f"h{min(6, int(token.tag[1]) + below)}"
        elif token.type == "heading_open":
            words = _text(tokens[at + 1])
            slug = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-") or "section"  # as GitHub makes them
            token.attrSet("id", anchor := f"{slug}-{taken[slug]}" if taken[slug] else slug)
            taken[slug] += 1
            outline += [(anchor, words)] if token.tag == "h2" else []
        elif token.children:
            token.children = _localised(token.children, resolve)
    title = _text(tokens[1]) if tokens and tokens[0].tag == "h1" else None
    return Prose(Markup(_PARSER.renderer.render(tokens, _PARSER.options, {})), title, outline)


def _without_comments(tokens: list[Token]) -> list[Token]:
    """Drops each paragraph that is only an HTML comment."""
    hidden = [
        at
        for at, inline in enumerate(tokens)
        if inline.type == "inline" and re.fullmatch(r"<!--(?:(?!-->).)*-->", inline.content, re.DOTALL)
    ]
    gone = {at + step for at in hidden if tokens[at - 1].type == "paragraph_open" for step in (-1, 0, 1)}
    return [token for at, token in enumerate(tokens) if at not in gone]


def _text(inline: Token) -> str:
    return "".join(token.content for token in inline.children or () if token.type in ("text", "code_inline")).strip()


def _is_remote(address: str) -> bool:
    return bool(re.match(r"//|[a-zA-Z][\w+.-]*:", address))


def _localised(tokens: list[Token], resolve: Resolver) -> list[Token]:
    """Resolves links and images. A broken link becomes its text, and an image from elsewhere becomes a link."""
    kept, opened = [], None
    for token in tokens:
        if token.type == "link_open":
            href = str(token.attrs["href"])
            opened = href if _is_remote(href) or href.startswith("#") else resolve(href)
            token.attrs["href"] = opened or ""
        if token.type in ("link_open", "link_close"):
            kept += [token] if opened else []
            opened = opened if token.type == "link_open" else None
        elif token.type == "image" and not (source := str(token.attrs["src"])).startswith("data:"):
            if local := not _is_remote(source) and resolve(source):
                token.attrs["src"] = local
                kept.append(token)
            elif _is_remote(source) and not opened:
                words = Token("text", "", 0, content=token.content or source)
                kept += [Token("link_open", "a", 1, {"href": source}), words, Token("link_close", "a", -1)]
            else:
                kept.append(Token("text", "", 0, content=token.content))
        else:
            kept.append(token)
    return kept
