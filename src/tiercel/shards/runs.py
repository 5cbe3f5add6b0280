"""Run folders as they travel to a merge: a shard seals its own, and the merge reads and checks each.

They come from other machines, so no path in one is followed out of it.
"""

from __future__ import annotations

import hashlib
import os
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TypeVar

import msgspec

from tiercel import files
from tiercel.agent import log
from tiercel.errors import EvidenceError, TiercelError
from tiercel.evidence import arcs, results, task_record
from tiercel.evidence.results import SETTLED, BatchResult, Problem
from tiercel.evidence.task_record import TASKS, TaskRecord
from tiercel.graph.run_folder import CODE, MANIFEST, SEAL, Manifest, tail
from tiercel.graph.share import LISTED
from tiercel.tree import relative
from tiercel.words import sentence

T = TypeVar("T")
JOINED = "joined.json"
"""In the run folder of a merge: the runs that it joined."""
SEAL_FORMAT = 1
SHARD_ARCS = "shard.arcs"
"""Among a batch's blobs: the coverage of all that a shard ran of it."""
_SEALED = (MANIFEST, CODE, TASKS, "results/*.json", f"blobs/*/{LISTED}", f"blobs/*/{SHARD_ARCS}")
_DEEPEST = 4
_LOG_LINES = 200


class Seal(msgspec.Struct, kw_only=True):
    """`shard.json`, which a shard writes last: what it ran under, and a digest of each file that the merge needs."""

    format: int = SEAL_FORMAT
    projects: list[str]
    """Those of the whole selection, whichever shard holds them."""
    durations: str
    addopts: str
    """The digests of the durations file and of PYTEST_ADDOPTS. Each is empty if there was none."""
    commit: str | None
    pythons: dict[str, str]
    """Each project's version of Python, such as `3.12`."""
    large: dict[str, str]
    """Digests of the files for which `code.json` has only a size and a time."""
    problems: list[Problem] = []
    """Why its coverage cannot be trusted."""
    files: dict[str, str] = {}


def write_seal(folder: Path, seal: Seal) -> None:
    seal.files = {name: files.digest(folder / name) for name in _matching(folder, *_SEALED)}
    files.write(folder / SEAL, msgspec.json.format(msgspec.json.encode(seal)))


def essential_files(folder: Path) -> list[str]:
    """The files of a shard's run folder that the merge needs, and its logs."""
    return _matching(folder, SEAL, *_SEALED, "logs/*.log")


def _matching(folder: Path, *patterns: str) -> list[str]:
    return [relative(path, folder) for pattern in patterns for path in sorted(folder.glob(pattern))]


class ProjectEvidence(msgspec.Struct):
    """What one run holds of one project."""

    result: BatchResult
    listed: list[str] | None = None
    """All the project's test files, where a shard ran only some of them."""
    data: list[tuple[str, bytes]] = []
    """The suffix and content of each coverage data file."""
    log: str = ""
    origin: str = ""


class _Row(msgspec.Struct):
    project: str
    status: results.Status


class _Versioned(msgspec.Struct):
    format: int


class UnusableRun(EvidenceError):
    """A run folder is damaged, unfinished or too new. `shard` is its number, if that could be read."""

    def __init__(self, message: str, shard: tuple[int, int] | None) -> None:
        super().__init__(message)
        self.shard = shard


def find_runs(named: Sequence[Path]) -> list[Path]:
    """The run folders among or below these folders. That of an earlier merge counts only if it is named itself."""
    found = []
    for path in named:
        if not path.is_dir():
            raise TiercelError(f"{path} is not a folder. Name run folders, or a folder that holds them.")
        below = list(_search(path, _DEEPEST))
        found += [folder for folder in below if folder == path or not os.path.lexists(folder / JOINED)] or [path]
    return found


def _search(folder: Path, depth: int) -> Iterator[Path]:
    if any(os.path.lexists(folder / name) for name in (SEAL, CODE)):
        yield folder
    elif depth:
        for entry in sorted(folder.iterdir()):
            if entry.is_dir() and not entry.is_symlink():
                yield from _search(entry, depth - 1)


class StoredRun:
    """One run folder, read whole and checked against its manifest and seal. Raises `UnusableRun`."""

    def __init__(self, folder: Path, replica: str = "") -> None:
        self.folder = folder
        self.replica = replica
        """Its name, if it is one of several places that each ran the same tests."""
        self._top = Path(os.path.realpath(folder))
        self.seal: Seal | None = None
        self.shard: tuple[int, int] | None = None
        self.manifest = manifest = self._versioned(MANIFEST, Manifest, results.FORMAT)
        self.shard = manifest.options.shard
        if os.path.lexists(folder / SEAL):
            self.seal = self._versioned(SEAL, Seal, SEAL_FORMAT)
            self._bytes(MANIFEST)
        if manifest.result == "running" or (self.shard and not self.seal):
            lacks = f" It has no {SEAL}." if self.shard else ""
            raise self._unusable(f"did not finish, or was not copied whole.{lacks}")
        if not self.seal and manifest.merge.get("status") in ("error", "interrupted"):
            raise self._unusable("could not merge its own coverage, so that cannot be trusted.")
        self.origin = manifest.root
        """Where its workspace lay."""
        if not self.origin:
            raise self._unusable(f"is damaged: {MANIFEST} does not say where it ran.")
        if ".." in PurePosixPath(manifest.folder).parts or os.path.isabs(manifest.folder):
            raise self._unusable(f"is damaged: {MANIFEST} says that it was started outside its workspace.")
        self.index, self.count = self.shard or (1, 1)
        if not 1 <= self.index <= self.count <= 1_000_000:
            raise self._unusable(f"is damaged: {MANIFEST} has no valid shard number.")
        self.code()
        try:
            rows = msgspec.convert(manifest.batches, list[_Row])
        except msgspec.ValidationError as error:
            raise self._unusable(f"is damaged: {MANIFEST}: {error}.") from None
        self.evidence = {
            row.project: self._read_project(f"batch-{number:03}", row) for number, row in enumerate(rows, 1)
        }
        has_tasks = TASKS in self.seal.files if self.seal else os.path.lexists(folder / TASKS)
        self.tasks = self._versioned(TASKS, TaskRecord, task_record.FORMAT).results if has_tasks else []
        """How each task of the configuration ended that it was to run."""
        self.projects = tuple(self.seal.projects if self.seal else self.evidence)

    def __str__(self) -> str:
        if self.replica:
            return f"the run in {self.replica}"
        return f"shard {self.shard[0]}/{self.shard[1]} ({self.folder})" if self.shard else f"the run {self.folder}"

    def code(self) -> dict[str, str]:
        """The snapshot of its checkout. It is not kept, since a thousand shards would each have their own."""
        return self._decoded(CODE, dict[str, str])

    def may_have_measured(self, name: str) -> bool:
        return self._measured is None or name in self._measured

    @cached_property
    def _measured(self) -> set[str] | None:
        """The files in its coverage. None if that is not in the form that a shard packs, which names them plainly."""
        data = [pair for evidence in self.evidence.values() for pair in evidence.data]
        with log.suppress(msgspec.DecodeError):
            if all(suffix == arcs.SUFFIX for suffix, _ in data):
                return {name for _, content in data for name in arcs.decode(content).files}
        return None

    def _read_project(self, batch: str, row: _Row) -> ProjectEvidence:
        if row.status == "pending" and not os.path.lexists(self.folder / "results" / f"{batch}.json"):
            return ProjectEvidence(BatchResult(row.project, 0))
        evidence = ProjectEvidence(result := self._decoded(f"results/{batch}.json", BatchResult), origin=self.origin)
        if (result.project, result.status) != (row.project, row.status):
            raise self._unusable(f"is damaged: results/{batch}.json is not what {MANIFEST} says.")
        if result.status == "passed" and any(case.failed for case in result.cases):
            raise self._unusable(f"is damaged: results/{batch}.json passed with a failed case.")
        if self.seal and (name := f"blobs/{batch}/{LISTED}") in self.seal.files:
            evidence.listed = self._decoded(name, list[str])
        for piece in result.pieces:
            for data in () if self.seal and self.seal.problems else piece.data:
                if zlib.crc32(content := self._bytes(data.path)) != data.checksum:
                    raise self._unusable(f"is damaged: {data.path} is not the file that it wrote.")
                evidence.data.append((PurePosixPath(data.path).suffix, content))
            piece.data = []
        if result.status not in SETTLED or result.every_problem:
            with log.suppress(UnusableRun):
                evidence.log = f"--- {self}\n{tail(self._inside(f'logs/{batch}.log'), _LOG_LINES)}\n"
        return evidence

    def _versioned(self, name: str, kind: type[T], newest: int) -> T:
        if self._decoded(name, _Versioned).format > newest:
            raise self._unusable("was made by a newer Tiercel. Upgrade this one.")
        return self._decoded(name, kind)

    def _decoded(self, name: str, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self._bytes(name), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self._unusable(f"is damaged: {name}: {error}.") from None

    def _bytes(self, name: str) -> bytes:
        try:
            content = self._inside(name).read_bytes()
        except OSError as error:
            raise self._unusable(f"is damaged: {name} cannot be read: {error.strerror}.") from None
        if self.seal and self.seal.files.get(name) != hashlib.sha256(content).hexdigest():
            raise self._unusable(f"is damaged: {name} is not the file that it sealed.")
        return content

    def _inside(self, name: str) -> Path:
        if "\0" in name or not (path := Path(os.path.realpath(self._top / name))).is_relative_to(self._top):
            raise self._unusable(f"is damaged: {name} leads out of its folder.")
        if not path.is_file():
            raise self._unusable(f"is not whole: it has no {name}.")
        return path

    def _unusable(self, why: str) -> UnusableRun:
        return UnusableRun(f"{sentence(self)} {why}", self.shard)
