"""The lcov tracefile: what `coverage lcov` writes, but with numbered branches, which lcov 1.x needs."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Sequence

from tiercel.coverage.report import FileReport, Report, printable

FILE = "lcov.info"


def render(report: Report) -> str:
    return "".join(record(file) for file in report.files if file.hits)


def record(file: FileReport, source_lines: Sequence[str] = ()) -> str:
    """One file's part. With `source_lines`, each statement gets the checksum of its line."""
    rows = [f"SF:{printable(file.name)}", *_statements(file, source_lines), *_functions(file), *_branches(file)]
    return "\n".join([*rows, "end_of_record\n"])


def _statements(file: FileReport, source_lines: Sequence[str]) -> Iterator[str]:
    for line, hit in file.hits.items():
        yield f"DA:{line},{hit:d},{_checksum(source_lines[line - 1])}" if source_lines else f"DA:{line},{hit:d}"
    if file.hits:
        yield f"LF:{file.counts.statements}\nLH:{len(file.section.executed)}"


def _checksum(line: str) -> str:
    return base64.b64encode(hashlib.md5(line.encode(), usedforsecurity=False).digest()).decode().rstrip("=")


def _functions(file: FileReport) -> Iterator[str]:
    functions = [function for function in file.regions.get("function", ()) if function.region.lines]
    called: dict[str, bool] = {}
    for region, section, counts in sorted(functions, key=lambda function: min(function.region.lines)):
        if counts.statements:
            name = printable(region.name)
            if name in called:
                name += f"@{region.start}"
            called[name] = bool(section.executed)
            yield f"FN:{min(region.lines)},{max(region.lines)},{name}\nFNDA:{called[name]:d},{name}"
    if functions:
        yield f"FNF:{len(called)}\nFNH:{sum(called.values())}"


def _branches(file: FileReport) -> Iterator[str]:
    for line, ends in file.exits.items():
        ran = line in file.lines.executed  # lcov 2 refuses a branch that disagrees with its line
        for number, is_covered in enumerate(ends.values()):
            yield f"BRDA:{line},0,{number},{int(is_covered) if ran else '-'}"
    if file.exits:
        yield f"BRF:{file.counts.branches}\nBRH:{file.counts.branch_ratio.covered}"
