"""What every table of the schema is made from."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

Strings = tuple[str, ...]
Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1)]


class Section(Struct, frozen=True, rename="kebab"):
    """A table whose keys are fixed."""
