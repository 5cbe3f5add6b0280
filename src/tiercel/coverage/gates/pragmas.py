"""The `forbid-pragmas` gate, which finds the comments that exclude code from coverage."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping

from tiercel.coverage.gates.inputs import MergedCoverage
from tiercel.evidence.gate import Gate, Note
from tiercel.words import plural

_PRAGMA = r"#\s*(?i:pragma[:\s]?\s*no\s*(?:cover|branch))\w*"
_STRING_OR_COMMENT = re.compile(
    r"""\#[^\n]*|'''(?:[^\\']++|\\.|'(?!''))*+'''|\"\"\"(?:[^\\"]++|\\.|"(?!""))*+\"\"\""""
    r"""|'(?:[^\\'\n]++|\\.)*+'|"(?:[^\\"\n]++|\\.)*+\"""",
    re.DOTALL,
)
_FOR_OTHER_TOOLS = re.compile(
    r"#\s*(noqa|nosec|(type|pylint|pyright|mypy|ruff|fmt|isort|pragma)\b)[^#]*", re.IGNORECASE
)
_BLOCK_OPENS = re.compile(r"\s*(@|(async|def|class|if|elif|for|while|with|case|match|except)\b)")


def forbidden_pragmas(
    text: str, rule: bool | str, patterns: Iterable[str] = (), first_lines: Mapping[int, int] | None = None
) -> Iterator[tuple[int, str]]:
    """The line and text of each pragma that `rule` forbids: coverage.py's own two, and comments that match `patterns`.

    A string that mentions a pragma does not count, except in the header of a block. coverage.py matches strings too,
    and would exclude that whole block.
    """
    hits = sorted({hit.span() for pattern in (_PRAGMA, *patterns) for hit in re.finditer(pattern, text, re.MULTILINE)})
    tokens = [token.span() for token in _STRING_OR_COMMENT.finditer(text)] if hits else []
    seen = set()
    for start, end in hits:
        token_start, token_end = tokens[index - 1] if (index := bisect(tokens, (end, 0))) else (0, 0)
        line_start = text.rfind("\n", 0, end - 1) + 1
        if token_end < end or line_start in seen or text[start:token_start].strip():
            continue
        if text[token_start] == "#":
            has_reason = re.search(r"[^\W\d_]{2}", _FOR_OTHER_TOOLS.sub("", text[end:token_end]))
            if rule == "without-reason" and has_reason:
                continue
        else:
            line = text.count("\n", 0, token_start) + 1
            first = (first_lines or {}).get(line, line)
            if not _BLOCK_OPENS.match(text.split("\n", first)[first - 1]):
                continue
        seen.add(line_start)
        yield text.count("\n", 0, line_start) + 1, text[token_start:token_end].partition("\n")[0][:100]


def pragma_gate(coverage: MergedCoverage, rule: bool | str) -> Gate:
    found: list[Note] = []
    for name in coverage.files:
        settings, lines = coverage.exclusions(name), coverage.lines(name)
        patterns = (settings.exclude if lines.excluded else ()) + (settings.partial if lines.no_branch else ())
        pragmas = forbidden_pragmas(coverage.text(name), rule, patterns, lines.first_lines)
        found += [("pragma", f"{name}:{line}: {text}") for line, text in pragmas]
    kind, advice = "in the sources", "test that code, and take them out"
    if rule == "without-reason":
        kind, advice = "without a reason", 'give each one, as in "pragma: no cover - only on Windows"'
    if not found:
        return Gate("forbid-pragmas", True, f"no pragma {kind}")
    text = f"{plural(len(found), 'pragma')} {kind}; {advice}"
    return Gate("forbid-pragmas", False, text, tuple(found))
