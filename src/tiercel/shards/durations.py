"""How long each test file took, in a file that shards read and the merge writes."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Annotated

import msgspec

from tiercel import versioned
from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.errors import TiercelError
from tiercel.evidence.results import BatchResult, PieceResult
from tiercel.files import open_output

FORMAT = 1
FORK_MS = 30
"""What a pytest session costs besides its collection and its tests."""


class Durations(msgspec.Struct):
    format: int
    milliseconds: dict[str, dict[str, Annotated[int, msgspec.Meta(ge=0, le=10**12)]]]
    """By project and test file."""

    @property
    def digest(self) -> str:
        """A digest of the durations, however their file is laid out. Empty if there are none."""
        content = msgspec.json.encode(self.milliseconds, order="sorted")
        return hashlib.sha256(content).hexdigest()[:12] if self.milliseconds else ""


def path_of(workspace: Workspace, options: Options) -> Path:
    return Path(options.durations).absolute() if options.durations else workspace.state / "durations.json"


def read(path: Path) -> Durations:
    """Reads a durations file. A missing one records nothing."""
    try:
        return msgspec.convert(versioned.parse(path.read_bytes(), FORMAT, str(path)), Durations)
    except FileNotFoundError:
        return Durations(FORMAT, {})
    except (msgspec.ValidationError, ValueError) as error:
        raise TiercelError(
            f"{path} is not a file of durations ({error}). Name another, or delete it: the next merge writes it anew."
        ) from None


def write(path: Path, durations: Durations) -> None:
    """Writes a line for each test file, in a fixed order, so that it can be committed."""
    with open_output(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(durations, order="sorted"), indent=1) + b"\n")


def measured(batch: BatchResult, before: dict[str, int]) -> dict[str, int]:
    """A batch's new durations. A cached file keeps its own, and others grow by steps, to damp a freak run."""
    now = {}
    for piece in batch.pieces:
        for name, share in piece.apportion(_milliseconds(batch, piece)).items():
            took, last = round(share), before.get(name)
            if last:
                took = last if piece.cached else min(took, 2 * last + 1000)
            now[name] = took
    return now


def _milliseconds(batch: BatchResult, piece: PieceResult) -> int:
    phases = piece.phases
    if piece.cached:
        seconds = sum(case.seconds for case in piece.cases)
    elif piece.name == batch.project:
        seconds = batch.seconds
    else:
        seconds = phases.get("collection", 0.0) + phases.get("tests", 0.0)
        seconds += 0.0 if piece.unforked is None else phases.get("start-up", 0.0)
    return FORK_MS + round(min(max(seconds, 0.0), 1e8) * 1000)
