"""Coverage as points, each a line or a branch, that were executed or missed."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class Point(NamedTuple):
    file: str
    line: int
    destination: int = 0  # of a branch, and negative where it leaves the function; 0 for a line

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f"->{self.destination}" if self.destination else "")


Measured = Mapping[str, Mapping[Point, bool]]  # by file: whether each point was executed


class Comparison(NamedTuple):
    mismatches: list[str]  # in what there is to cover, which no chance can explain
    lost: list[Point]  # executed in the reference alone
    gained: list[Point]  # missing in the reference alone

    @property
    def equal(self) -> bool:
        return not any(self)


def read(report: Path) -> Measured:
    """The points in a report in coverage.py's JSON format."""
    measured: dict[str, dict[Point, bool]] = {}
    for file, entry in json.loads(report.read_bytes())["files"].items():
        points = measured[file] = {}
        for state, executed in (("executed", True), ("missing", False)):
            points |= {Point(file, line): executed for line in entry[f"{state}_lines"]}
            points |= {Point(file, *branch): executed for branch in entry[f"{state}_branches"]}
    return measured


def compare(reference: Measured, measured: Measured, test_folders: list[str]) -> Comparison:
    found = Comparison([], [], [])
    for file in sorted(measured.keys() - reference.keys()):
        found.mismatches.append(f"{file}: reported by Tiercel alone")
    for file in sorted(reference.keys() - measured.keys()):
        if not _is_test_code(PurePosixPath(file), test_folders):
            found.mismatches.append(f"{file}: not reported by Tiercel")
    for file in sorted(reference.keys() & measured.keys()):
        expected, got = reference[file], measured[file]
        for point in sorted(expected.keys() | got.keys()):
            if point not in expected or point not in got:
                found.mismatches.append(f"{point}: counted by {'Tiercel' if point in got else 'coverage.py'} alone")
            elif expected[point] != got[point]:
                (found.gained if got[point] else found.lost).append(point)
    return found


def _is_test_code(file: PurePosixPath, test_folders: list[str]) -> bool:
    """Tiercel leaves tests that lie among the sources out of the denominator."""
    return file.name == "conftest.py" or any(file.is_relative_to(folder) for folder in test_folders)
