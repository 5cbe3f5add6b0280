"""The `.coverage` data file, for coverage.py's own commands. Only this module imports Tiercel's coverage.py."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from tiercel.agent.tracer.packing import unpack
from tiercel.errors import EvidenceError

FILE = ".coverage"
_FILES_AT_ONCE = 200  # each call opens the database, and holds its files' arcs in memory


def write(path: str, arcs: Mapping[str, bytes], plugins: Mapping[str, str]) -> bytes:
    """Writes each source's packed arcs, and the plugin that measured it, if any. Returns the file's content."""
    from coverage import CoverageData, CoverageException

    try:
        data = CoverageData(path)
        data.add_arcs({})  # marks it as branch data
        data.touch_files(list(arcs))
        names = iter(arcs)
        while batch := list(islice(names, _FILES_AT_ONCE)):
            data.add_arcs({name: list(unpack(arcs[name])) for name in batch})
        data.add_file_tracers(plugins)
    except CoverageException as error:
        raise EvidenceError(f"Cannot write {path}: {error}.") from None
    return Path(path).read_bytes()


def preload() -> None:
    """Imports coverage.py, so that `write` need not do so after the last test."""
    import_module("coverage")


@cache
def coverage_version() -> str:
    """The version of Tiercel's coverage.py. Importing it, or `importlib.metadata`, would slow an unchanged run."""
    spec = find_spec("coverage")
    assert spec and spec.origin
    match glob.glob("coverage-*.dist-info", root_dir=Path(spec.origin).parents[1]):
        case [folder]:
            return folder.removeprefix("coverage-").removesuffix(".dist-info")
    return str(import_module("coverage").__version__)
