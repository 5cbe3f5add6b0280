"""Writes a report's file, and names it if that fails."""

from __future__ import annotations

from collections.abc import Iterable

from tiercel.agent.analyst.wire import Refusal


def write(path: str, parts: Iterable[bytes], *, append: bool = False) -> None:
    try:
        with open(path, "ab" if append else "wb") as file:
            file.writelines(parts)
    except OSError as error:
        raise cannot_write(path, error.strerror) from None


def cannot_write(path: str, reason: object) -> Refusal:
    return Refusal(f"Cannot write {path}: {reason}.")
