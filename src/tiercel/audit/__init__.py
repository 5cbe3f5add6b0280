"""`tiercel audit`: finds faults in the layout of the tests and in imports, without running anything."""

from __future__ import annotations

from typing import NamedTuple


class Finding(NamedTuple):
    rule: str
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} {self.message}" if self.line else f"{self.file} {self.message}"
