"""An lcov tracefile of the changed lines. The whole one is coverage.py's."""

from __future__ import annotations

from collections.abc import Iterator

from tiercel.coverage.formats.sheet import FileSheet, Sheet, as_text


def render(sheet: Sheet) -> str:
    return "".join(f"{line}\n" for file in sheet.files if file.hits for line in _record(file))


def _record(file: FileSheet) -> Iterator[str]:
    yield f"SF:{as_text(file.name)}"
    yield from (f"DA:{line},{int(hit)}" for line, hit in file.hits.items())
    yield from (f"LF:{file.statements.total}", f"LH:{file.statements.covered}")
    for line, ends in file.exits.items():
        for number, covered in enumerate(ends.values()):
            yield f"BRDA:{line},0,{number},{int(covered) if file.hits[line] else '-'}"
    yield from (f"BRF:{file.branches.total}", f"BRH:{file.branches.covered}") if file.exits else ()
    yield "end_of_record"
