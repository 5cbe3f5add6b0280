"""What a benchmark found, and where and on what: the JSON file."""

from __future__ import annotations

import platform
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import psutil
from msgspec import Struct

from tiercel.bench.timing import Timing
from tiercel.graph import budget as host

FORMAT = 1


class Host(Struct, frozen=True):
    system: str
    release: str
    processor: str
    cores: int
    memory_bytes: int

    @classmethod
    def here(cls) -> Host:
        cpuinfo = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
        processor = model[1] if model else platform.machine()
        return cls(platform.system(), platform.release(), processor, host.Host().cores, psutil.virtual_memory().total)

    def __str__(self) -> str:
        return f"{self.system}, {self.processor}, {self.cores} cores, {self.memory_bytes / 2**30:.0f} GiB"


class Spread(Struct, frozen=True):
    median: float
    mean: float
    stdev: float | None
    """None for a single sample."""
    min: float
    max: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Spread:
        stdev = statistics.stdev(values) if len(values) > 1 else None
        return cls(statistics.median(values), statistics.fmean(values), stdev, min(values), max(values))


class Sample(Struct, frozen=True):
    seconds: float
    cpu_seconds: float


class Contender(Struct, frozen=True):
    name: str
    command: tuple[str, ...]
    samples: list[Sample]
    seconds: Spread
    cpu_seconds: Spread
    ratio: float
    """Its median over that of the benchmark's own command."""

    @classmethod
    def of(cls, name: str, command: tuple[str, ...], timings: Sequence[Timing], own: Sequence[Timing]) -> Contender:
        seconds = Spread.of([one.seconds for one in timings])
        samples = [Sample(one.seconds, one.cpu_seconds) for one in timings]
        ratio = seconds.median / statistics.median(one.seconds for one in own)
        return cls(name, command, samples, seconds, Spread.of([one.cpu_seconds for one in timings]), ratio)


class Record(Struct, kw_only=True):
    """One that failed has no contenders: the time of a command that fails means nothing."""

    format: int = FORMAT
    generator: str = "tiercel"
    case: str
    failure: str | None
    commit: str | None
    dirty: bool
    time: str
    host: Host
    warmups: int
    contenders: list[Contender]
