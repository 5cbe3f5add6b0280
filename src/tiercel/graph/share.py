"""Which test files of a project one shard runs."""

from __future__ import annotations

import zlib

from msgspec import Struct

LISTED = "listed.json"
"""Among a batch's blobs: every test file that the shard found in the project, its own or not."""


class Share(Struct, frozen=True):
    shard: int
    owners: dict[str, int]
    """The shard of each test file that was foreseen."""
    holders: tuple[int, ...]
    """The shards that open this project at all."""

    def holds(self, piece: str) -> bool:
        """Any name belongs to exactly one of the holders, also one that only pytest knew for a test file."""
        by_name = self.holders[zlib.crc32(piece.encode(errors="backslashreplace")) % len(self.holders)]
        return self.owners.get(piece, by_name) == self.shard
