"""Splits valid Python with one regular expression, for highlighting and for finding logical lines.

coverage.py runs `tokenize` over a source twice and loops over each token in Python, which is most of the
cost of an analysis. Here the loops are in C, and Python code runs once for each distinct token. Whatever is
unusual raises `Unusual`, and is left to coverage.py.
"""

from __future__ import annotations

import keyword
import re
import sys
import token
import tokenize
from collections.abc import Callable, Iterable, Iterator
from html import escape

from coverage.phystokens import source_token_lines

Token = tuple[int, str, tuple[int, int], tuple[int, int], str]

_STRING = "|".join(
    [rf"{q * 3}[^{q}\\]*(?:(?:\\.|{q}(?!{q}{q}))[^{q}\\]*)*{q * 3}" for q in "\"'"]
    + [rf"{q}[^{q}\\\n]*(?:\\.[^{q}\\\n]*)*{q}" for q in "\"'"]
)
_OPERATOR = "|".join(map(re.escape, sorted((op for op in token.EXACT_TOKEN_TYPES if op[1:]), reverse=True)))
_NUMBER = re.sub(r"\((?!\?)", "(?:", tokenize.Number)
# Each token with the spaces before it. The commonest kinds come first.
_TOKEN = re.compile(
    rf""" *(?:[(),\[\]\n]|[^\W\d]\w*(?![\w"'])|(?i:[rbuft]|[bft]r|r[bft])?(?:{_STRING})"""
    rf"|(?=[\d.]){_NUMBER}|\w+|#[^\n]*|{_OPERATOR}|\\\n(?= *[^\s\\#])|.)",
    re.DOTALL,
)
_SOFT_KEYWORD = re.compile(rf'^( *<span class=")nam(?=">(?:{"|".join(keyword.softkwlist)})<)')
_LONE_BACKSLASH = re.compile(r'^ *<span class="xx">', re.MULTILINE)
_HAS_FIELDS = re.compile(r"""(?i)r?[ft]r?["']""")
_MOST_REMEMBERED = 20_000
_OUTLINES = dict.fromkeys("([{", "(") | dict.fromkeys(")]}", ")") | {":": ":"}


class Unusual(Exception):
    pass


class _Memo(dict[str, str]):
    def __init__(self, compute: Callable[[str], str]) -> None:
        self._compute = compute

    def __missing__(self, text: str) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        value = self[text] = self._compute(text)
        return value


class Lexed:
    """A source that Python has parsed without error, and that ends with a newline."""

    def __init__(self, source: str) -> None:
        tokens = _TOKEN.findall(source.expandtabs(8))
        self._markup = "".join(map(_MARKUP.__getitem__, tokens))
        self._outline = "".join(map(_OUTLINE.__getitem__, tokens))
        if "\\\n" in source and _LONE_BACKSLASH.search(self._markup):
            raise Unusual

    def markup(self, soft_keyword_lines: Iterable[int]) -> list[str]:
        """Each line as highlighted HTML."""
        lines = self._markup.split("\n")[:-1]
        for line in soft_keyword_lines:
            lines[line - 1] = _SOFT_KEYWORD.sub(r"\1key", lines[line - 1])
        return lines

    def outline(self) -> Iterator[Token]:
        """The tokens that shape the source: indents, and each logical line's start, colon and end."""
        indents = [0]
        depth = 0
        for number, line in enumerate(self._outline.split("\n"), 1):
            at = number, 0
            if not depth:
                code = line.lstrip()
                if not code:
                    continue
                indent = len(line) - len(code)
                if indent > indents[-1]:
                    indents.append(indent)
                    yield token.INDENT, "", at, at, ""
                while indent < indents[-1]:
                    indents.pop()
                    yield token.DEDENT, "", at, at, ""
                yield token.NAME, "x", at, at, ""
            depth += line.count("(") - line.count(")")
            if not depth:
                if line.endswith(":"):
                    yield token.OP, ":", at, at, ""
                yield token.NEWLINE, "\n", at, at, ""


def highlight(tokens: Iterable[tuple[str, str]]) -> str:
    """The HTML for one line of coverage.py's tokens."""
    return "".join(escape(text) if kind == "ws" else _span(kind, text) for kind, text in tokens)


def _span(kind: str, text: str) -> str:
    return f'<span class="{kind}">{escape(text) or "&nbsp;"}</span>'


def _markup_of(spaced: str) -> str:
    text = spaced.lstrip(" ")
    spaces = spaced[: -len(text)]
    if text == "\n":
        return text
    if text == "\\\n":
        return spaces + _span("xx", "\\") + "\n"
    if text[0] == "#":
        kind = "com"
    elif text[-1] in "\"'" and len(text) > 1:
        return spaces + _string_markup(text)
    elif text in token.EXACT_TOKEN_TYPES:
        kind = "op"
    elif text.isidentifier():
        kind = "key" if keyword.iskeyword(text) else "nam"
    elif text[0] in "0123456789.":
        kind = "num"
    else:
        raise Unusual
    return spaces + _span(kind, text)


def _string_markup(text: str) -> str:
    lines = text.split("\n")
    if lines[0].endswith("\\"):
        raise Unusual  # coverage.py's treatment of this depends on the token before
    if sys.version_info >= (3, 12) and _HAS_FIELDS.match(text):
        try:
            return "\n".join(map(highlight, source_token_lines(text + "\n")))
        except (SyntaxError, tokenize.TokenError):
            raise Unusual from None  # a field reuses the quote, so this is only the string's beginning
    return "\n".join(line and f'<span class="str">{line}</span>' for line in escape(text).split("\n"))


def _outline_of(spaced: str) -> str:
    """A stand-in with the token's indentation and effect on nesting. Brackets hold its line breaks."""
    text = spaced.lstrip(" ")
    if text[0] == "#":
        return ""
    if text == "\n":
        return text
    return spaced[: -len(text)] + (_OUTLINES.get(text) or "(" + "\n" * text.count("\n") + ")")


_MARKUP = _Memo(_markup_of)
_OUTLINE = _Memo(_outline_of)
