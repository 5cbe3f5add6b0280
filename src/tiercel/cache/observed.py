"""What the probe's observer handed in."""

from __future__ import annotations

import marshal
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tiercel.agent.observer.seen import WRITTEN


class Unfit(Exception):
    """Its text says why a piece cannot be stored."""


class Unobserved(Unfit):
    """The observer does not work in the piece's interpreter."""


class Observed:
    """What all the processes of one piece saw; see `agent/observer/seen.py`."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.paths: set[tuple[tuple[str, str], str]] = set()
        self.imports: dict[str, set[str]] = defaultdict(set)
        self.variables: set[str] = set()
        self.pinned: set[tuple[str, int, str]] = set()
        self.notes: dict[str, str] = {}
        self.days: set[tuple[int, int]] = set()
        observed = False
        for file in files:
            paths, imports, variables, pinned, notes, *days = _read(file)
            observed |= "off" not in notes
            self.days.update(days)
            self.paths.update(paths.items())
            for folder, names in imports.items():
                self.imports[folder] |= names
            self.variables |= variables
            self.pinned |= pinned
            self.notes = notes | self.notes
        if "off" in self.notes:
            raise Unfit(f"it starts another Python: {self.notes['off']}") if observed else Unobserved(self.notes["off"])
        if not self.paths:
            raise Unfit("it was not observed")


class Start:
    """What tells whether a file changed during a run."""

    def __init__(
        self, moment: int, digests: Mapping[str, str], observations: Iterable[Path], clock: float | None = None
    ) -> None:
        """`moment` is in nanoseconds by the file system's clock. `digests` are those of the workspace's files then.

        `clock` is what the system's clock said, where that may be another.
        """
        self.moment = moment
        self.clock = moment / 1e9 if clock is None else clock
        self.digests = digests
        self.written: dict[str, bool] = {}
        for file in observations:
            with suppress(Unfit):
                for path, only_times in _read(file.with_suffix(WRITTEN)).items():
                    self.written[path] = self.written.get(path, True) and only_times


def _read(file: Path) -> Any:
    try:
        content = file.read_bytes()
    except OSError:
        content = b""
    if not content or zlib.crc32(content[4:]).to_bytes(4, "big") != content[:4]:
        raise Unfit("the record of what it read is damaged")
    return marshal.loads(content[4:])
