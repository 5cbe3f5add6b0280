"""Highlights Python source, and finds its logical lines. A regular expression does it faster than `tokenize`."""

from __future__ import annotations

import ast
import io
import keyword
import re
import sys
import token
import tokenize
from collections.abc import Iterator
from html import escape, unescape

from .. import log

Token = tuple[int, str, tuple[int, int], tuple[int, int], str]

_STRING = "|".join(
    [rf"{quote * 3}[^{quote}\\]*(?:(?:\\.|{quote}(?!{quote * 2}))[^{quote}\\]*)*{quote * 3}" for quote in "\"'"]
    + [rf"{quote}[^{quote}\\\n]*(?:\\.[^{quote}\\\n]*)*{quote}" for quote in "\"'"]
)
# The name of each group is a class in the report's style sheet.
_HIGHLIGHTED = re.compile(
    rf"(?P<com>#[^\n]*)|(?P<str>{_STRING})|\b(?:(?P<key>{'|'.join(keyword.kwlist)})\b|(?P<num>\d[\w.]*))", re.DOTALL
)
_NOT_CODE = re.compile(rf"#[^\n]*|\\\n|{_STRING}", re.DOTALL)
_EMPTY_CONTINUATION = re.compile(r"^[ \t]*\\$|\\\n[ \t]*[#\n]", re.MULTILINE)


def highlight(source: str) -> str:
    """The source as HTML, in which no element spans lines."""

    def span(found: re.Match[str]) -> str:
        opening = f'<span class="{found.lastgroup}">'
        return opening + found[0].replace("\n", f"</span>\n{opening}") + "</span>"

    return _HIGHLIGHTED.sub(span, escape(source, quote=False))


def unhighlight(markup: str) -> str:
    return unescape(re.sub("<[^>]*>", "", markup))


def statement_starts(source: str) -> dict[int, int]:
    """Maps each line of a statement that spans several to its first. Empty for what is not valid Python here."""
    found: dict[int, int] = {}
    first = 0
    with log.suppress(SyntaxError, ValueError, RecursionError):
        ast.parse(source)
        for kind, text, (start, _), (end, _), _ in tokenize.generate_tokens(io.StringIO(source).readline):
            if kind == token.NEWLINE:
                if first and end > first:
                    found.update(dict.fromkeys(range(first, end + 1), first))
                first = 0
            elif not first and kind != token.COMMENT and text.strip():
                first = start
    return found


def outline(source: str) -> Iterator[Token] | None:
    """The tokens that shape valid source: indents, and each logical line's start, final colon and end.

    None for a source that only `tokenize` can be trusted with.
    """

    def stand_in(found: re.Match[str]) -> str:
        """Brackets hold the line breaks of a string or a continuation, as they do in code."""
        text = found[0]
        if text[0] == "#":
            return ""
        if sys.version_info >= (3, 12) and "{" in text and _is_cut_short(found):
            return '"'
        return "(" + "\n" * text.count("\n") + ")"

    if "\\\n" in source and _EMPTY_CONTINUATION.search(source):
        return None
    code = _NOT_CODE.sub(stand_in, source).expandtabs(8)
    if '"' in code or "'" in code:
        return None
    return _logical_lines(code.replace("[", "(").replace("{", "(").replace("]", ")").replace("}", ")"))


def _is_cut_short(string: re.Match[str]) -> bool:
    """Whether the match may be only the beginning of an f-string, one of whose fields uses the same quote."""
    prefix = string.string[max(string.start() - 2, 0) : string.start()].lower()
    if "f" not in prefix and "t" not in prefix:
        return False
    try:
        compile(f"f{string[0]}", "", "eval", ast.PyCF_ONLY_AST)
    except SyntaxError:
        return True
    return False


def _logical_lines(code: str) -> Iterator[Token]:
    indents, depth = [0], 0
    for number, line in enumerate(code.split("\n"), 1):
        at = number, 0
        if not depth:
            if not (stripped := line.lstrip()):
                continue
            indent = len(line) - len(stripped)
            if indent > indents[-1]:
                indents.append(indent)
                yield token.INDENT, "", at, at, ""
            while indent < indents[-1]:
                indents.pop()
                yield token.DEDENT, "", at, at, ""
            yield token.NAME, "x", at, at, ""
        depth += line.count("(") - line.count(")")
        if not depth:
            if line.rstrip().endswith(":"):
                yield token.OP, ":", at, at, ""
            yield token.NEWLINE, "\n", at, at, ""
