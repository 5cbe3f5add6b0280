"""What the audit reports."""

from __future__ import annotations

from typing import NamedTuple


class Finding(NamedTuple):
    rule: str
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''} {self.message}"
