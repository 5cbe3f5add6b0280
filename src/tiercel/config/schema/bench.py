"""The table of benchmarks."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, field

from tiercel.config.schema.base import Command, Section

MOST_WARMUPS, MOST_SAMPLES = 100, 1000


class Benchmark(Section, frozen=True):
    command: Command
    opponents: dict[str, Command] = field(default_factory=dict)
    prepare: tuple[Command, ...] = ()
    warmups: Annotated[int, Meta(ge=0, le=MOST_WARMUPS)] = 1
    samples: Annotated[int, Meta(ge=1, le=MOST_SAMPLES)] = 5
    timeout: Annotated[float, Meta(gt=0, le=1e6)] = 10
    cwd: str = "."
    set: dict[str, str] = field(default_factory=dict)
