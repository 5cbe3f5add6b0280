"""The tables of gates, of the audit and of checks."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, field

from tiercel.config.schema.base import Command, Percent, Section, Strings


class Floors(Section, frozen=True):
    statements: Percent | None = None
    branches: Percent | None = None


class Gates(Floors, frozen=True):
    patch: Percent | Literal["baseline"] | None = None
    not_sources: Strings = ()
    baseline: str | None = None
    forbid_pragmas: bool | Literal["without-reason"] = False
    levels: dict[str, Floors] = field(default_factory=dict)
    domains: dict[str, Floors] = field(default_factory=dict)
    paths: dict[str, Floors] = field(default_factory=dict)


class Audit(Section, frozen=True):
    mirror: bool = False
    mirror_levels: Strings = ("unit", "integration")
    exceptions: Strings = ()


class Check(Section, frozen=True):
    command: Command
    cwd: str = "."
    timeout: Annotated[float, Meta(gt=0, le=1e6)] | None = None
