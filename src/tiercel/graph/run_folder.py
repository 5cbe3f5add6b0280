"""A run's folder, `.tiercel/runs/<UTC time>-<pid>/`, and the history of them."""

from __future__ import annotations

import os
import shutil
import sys
import threading
import time
import zlib
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from tiercel import files, versioned
from tiercel.agent import log
from tiercel.config.options import Options
from tiercel.errors import TiercelError
from tiercel.evidence import arcs
from tiercel.evidence.data import damage
from tiercel.evidence.results import FORMAT, SETTLED, BatchResult, DataFile, Status
from tiercel.graph.plan import Batch
from tiercel.locks import Lock, is_held
from tiercel.tree import relative

HISTORY = 5
MANIFEST = "manifest.json"
CODE = "code.json"
SEAL = "shard.json"
COLLECTION = "(collection)"
"""In a batch's result, the name of the pytest session that only looked for the test files."""


class Manifest(msgspec.Struct, kw_only=True):
    """`manifest.json`: what a run was asked, and how far it got."""

    format: int = FORMAT
    run: str
    selector: tuple[str, ...]
    folder: str
    """Where it was started, relative to the workspace."""
    footprint: str
    options: Options
    result: str = "running"
    batches: list[dict[str, Any]] = []
    merge: dict[str, Status] = {}
    runner: dict[str, float] = {}
    root: str = ""
    python: str = ""
    """Where the workspace lay, and the version that ran Tiercel, for a merge in another checkout."""
    tiercel: str = ""
    """A digest of the Tiercel that ran it."""


def prepare_state(state: Path) -> None:
    """Makes `.tiercel/`, which git is to ignore."""
    state.mkdir(exist_ok=True)
    if not (state / ".gitignore").exists():
        files.write(state / ".gitignore", b"*\n")


class RunFolder:
    """The folder of one run. `create` and `last` lock it until `close`."""

    opened_ns: int
    """When it was locked, by the file system's clock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.scratch = path / "scratch"
        self.junit = path / "junit.xml"
        self._lock = Lock(path / "lock")
        self._pruning: threading.Thread | None = None

    @classmethod
    def create(cls, state: Path) -> RunFolder:
        """Makes a new run's folder, and removes those that fall out of the history."""
        now = time.time()
        name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}.{int(now % 1 * 1000):03}Z-{os.getpid()}"
        with Lock(state / "runs.lock"):
            paths = (state / "runs" / (f"{name}-{number}" if number else name) for number in count())
            folder = cls(next(path for path in paths if not path.exists()))
            folder._acquire()
            (pruned := folder.scratch / "pruned").mkdir()
            for beyond, old in enumerate(reversed(_history(state)[:-HISTORY])):
                if beyond >= _other_shards(old) and not is_held(old / "lock"):
                    with log.suppress(OSError):
                        old.rename(pruned / old.name)
        # A large run leaves thousands of files, and no test should wait for their removal.
        folder._pruning = threading.Thread(target=shutil.rmtree, args=(pruned, True), daemon=True)
        folder._pruning.start()
        return folder

    @classmethod
    def last(cls, state: Path) -> tuple[RunFolder, Manifest]:
        """Opens the latest run, to resume it."""
        with Lock(state / "runs.lock"):
            history = [path for path in _history(state) if (path / MANIFEST).exists()]
            if not history:
                raise TiercelError("There is no run to resume. Leave out --resume.")
            folder = cls(history[-1])
            try:
                found = versioned.parse((folder.path / MANIFEST).read_bytes(), FORMAT, f"The run {folder.id}")
                manifest = msgspec.convert(found, Manifest)
            except (ValueError, msgspec.ValidationError) as error:
                raise TiercelError(f"The manifest of the run {folder.id} is damaged ({error}). Run afresh.") from None
            if not folder._acquire():
                raise TiercelError(f"The last run, {folder.id}, is still going. Resume it once it has ended.")
        return folder, manifest

    def _acquire(self) -> bool:
        if not self._lock.acquire(wait=False):
            return False
        shutil.rmtree(self.scratch, ignore_errors=True)
        for name in ("results", "blobs", "logs", "scratch/collector"):
            (self.path / name).mkdir(parents=True, exist_ok=True)
        self.opened_ns = self.scratch.stat().st_ctime_ns
        return True

    def reopen(self) -> None:
        """Moves `opened_ns` past all that was written so far, since the file system's clock moves in steps."""
        os.utime(self.scratch)
        self.opened_ns = written = self.scratch.stat().st_ctime_ns
        while self.opened_ns == written:
            time.sleep(0.001)
            os.utime(self.scratch)
            self.opened_ns = self.scratch.stat().st_ctime_ns

    def close(self) -> None:
        if self._pruning:
            self._pruning.join()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._lock.release()

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    def blobs(self, name: str) -> Path:
        return self.path / "blobs" / name

    def write_manifest(self, manifest: Manifest) -> None:
        manifest.root, manifest.python = str(self.path.parents[2]), "{}.{}".format(*sys.version_info)
        manifest.tiercel = files.own_code()
        files.write(self.path / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))

    def write_result(self, batch: Batch, result: BatchResult) -> None:
        files.write(self._result(batch), msgspec.json.encode(result))

    def write_arcs(self, batch: Batch, name: str, found: arcs.Arcs) -> DataFile:
        self.blobs(batch.name).mkdir(exist_ok=True)
        files.write(path := self.blobs(batch.name) / name, content := arcs.encode(found))
        return DataFile(relative(path, self.path), zlib.crc32(content))

    def settled_result(self, batch: Batch) -> BatchResult | None:
        """A batch's stored result, if it need not run again and all its evidence is still sound."""
        try:
            result = msgspec.json.decode(self._result(batch).read_bytes(), type=BatchResult)
        except (OSError, msgspec.DecodeError) as error:
            log.debug("%s has no stored result: %s", batch.project.id, error)
            return None
        sound = not any(damage(self.path, data) for piece in result.pieces for data in piece.data)
        return result if sound and result.status in SETTLED and result.project == batch.project.id else None

    def clear(self, name: str) -> None:
        """Removes what an earlier attempt at a batch left."""
        (self.path / "results" / f"{name}.json").unlink(missing_ok=True)
        self.log(name).unlink(missing_ok=True)
        shutil.rmtree(self.blobs(name), ignore_errors=True)

    def _result(self, batch: Batch) -> Path:
        return self.path / "results" / f"{batch.name}.json"


def _other_shards(folder: Path) -> int:
    """How many other shards this run has. The history keeps that many more, so that one checkout can run them all."""
    try:
        content = (folder / MANIFEST).read_bytes() if (folder / SEAL).exists() else b""
        shard = content and msgspec.json.decode(content, type=Manifest).options.shard
    except (OSError, msgspec.DecodeError) as error:
        log.debug("cannot read the manifest in %s: %s", folder, error)
        return 0
    return shard[1] - 1 if shard else 0


def _history(state: Path) -> list[Path]:
    return sorted(path for path in state.glob("runs/*Z-*") if path.is_dir() and not path.is_symlink())


def tail(path: Path, lines: int = 20) -> str:
    """The last lines of a log; none if it cannot be read."""
    with log.suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        return "\n".join(file.read(4096).decode(errors="replace").strip().splitlines()[-lines:])
    return ""
