"""The result of one coverage gate."""

from __future__ import annotations

from msgspec import Struct

Note = tuple[str, str]
"""A label and its text."""


class Gate(Struct, frozen=True):
    name: str
    passed: bool | None
    """None if the gate was not applied."""
    text: str
    notes: tuple[Note, ...] = ()
    """Further lines to show, such as a changed file or where to start adding tests."""
    enforced: bool = True

    @property
    def blocks(self) -> bool:
        """Whether it fails the run."""
        return self.enforced and self.passed is False

    @property
    def summary(self) -> str:
        state = {True: " passed", False: " failed", None: ""}[self.passed]
        return f"{self.name}{state}: {self.text}"
