"""How a check ends, if it does not pass."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct


class Finding(Exception):
    """The application is at fault."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


class Stuck(Finding):
    """The check could not be made as it is configured."""


class Untried(Exception):
    """Nothing that the sweep could send would have shown the fault. The case is skipped, with this reason."""


class Check(Struct):
    subject: str
    """`GET /items`, or `EVENT message`."""
    name: str
    make: Callable[[], None]

    @property
    def id(self) -> str:
        return f"{self.subject}::{self.name}"
