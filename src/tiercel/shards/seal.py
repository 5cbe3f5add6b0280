"""`shard.json`, which a shard writes last: under what it ran, and a digest of each file that the merge needs."""

from __future__ import annotations

from pathlib import Path

import msgspec

from tiercel import files
from tiercel.evidence.results import Problem
from tiercel.graph.run_folder import CODE, MANIFEST, SEAL
from tiercel.graph.share import LISTED
from tiercel.tree import relative

FORMAT = 1
ARCS = "shard.arcs"
"""Among a batch's blobs: the coverage of all its pieces."""
_SEALED = (MANIFEST, CODE, "results/*.json", f"blobs/*/{LISTED}", f"blobs/*/{ARCS}")


class Seal(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    projects: list[str]
    """Those of the whole selection, whichever shard holds them."""
    durations: str
    addopts: str
    """Like `durations`, a digest, or empty for none. This one is of PYTEST_ADDOPTS."""
    commit: str | None
    pythons: dict[str, str]
    """By project, such as `3.12`."""
    large: dict[str, str]
    """Digests of the files for which `code.json` has only a size and a time."""
    problems: list[Problem] = []
    """Why its coverage cannot be trusted."""
    files: dict[str, str] = {}


def write(folder: Path, seal: Seal) -> None:
    seal.files = {name: files.digest(folder / name) for name in _matching(folder, *_SEALED)}
    files.write(folder / SEAL, msgspec.json.format(msgspec.json.encode(seal)))


def essentials(folder: Path) -> list[str]:
    """What has to travel of a shard's run folder, and then its logs, which need not."""
    return _matching(folder, SEAL, *_SEALED, "logs/*.log")


def _matching(folder: Path, *patterns: str) -> list[str]:
    return [relative(path, folder) for pattern in patterns for path in sorted(folder.glob(pattern))]
