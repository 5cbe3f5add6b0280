"""The record of a benchmark, which is stored as JSON, and its Markdown page."""

from __future__ import annotations

import platform
import re
import shlex
import statistics
from collections.abc import Sequence
from pathlib import Path

import psutil
from msgspec import Struct

from tiercel.bench.timing import Timing
from tiercel.coverage.formats.markdown import escaped
from tiercel.graph import budget

FORMAT = 1
PAGE_MARKER = "<!-- Written by tiercel bench. -->"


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
        return cls(platform.system(), platform.release(), processor, budget.Host().cores, psutil.virtual_memory().total)

    def __str__(self) -> str:
        return f"{self.system}, {self.processor}, {self.cores} cores, {self.memory_bytes / 2**30:.0f} GiB"


class Spread(Struct, frozen=True):
    """The statistics of some samples."""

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
    """The times of one command: the benchmark's own, or an opponent."""

    name: str
    command: tuple[str, ...]
    samples: list[Sample]
    seconds: Spread
    cpu_seconds: Spread
    ratio: float
    """Its median over that of the benchmark's own command."""

    @classmethod
    def of(cls, name: str, command: tuple[str, ...], timings: Sequence[Timing], own: Sequence[Timing]) -> Contender:
        seconds = Spread.of([timing.seconds for timing in timings])
        samples = [Sample(timing.seconds, timing.cpu_seconds) for timing in timings]
        ratio = seconds.median / statistics.median(timing.seconds for timing in own)
        return cls(name, command, samples, seconds, Spread.of([sample.cpu_seconds for sample in samples]), ratio)


class BenchmarkRecord(Struct, kw_only=True):
    """What a benchmark measured, and on what. If a command failed it has no contenders, as their times mean nothing."""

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


def table_rows(record: BenchmarkRecord) -> list[list[str]]:
    """A heading, and a row of figures for each contender."""
    rows = [["contender", "median", "mean", "stdev", "min", "max", "CPU", "ratio"]]
    for contender in record.contenders:
        spread = contender.seconds
        figures = (spread.median, spread.mean, spread.stdev, spread.min, spread.max, contender.cpu_seconds.median)
        rows.append([contender.name, *map(_seconds, figures), f"{contender.ratio:.2f}"])
    return rows


def markdown_page(record: BenchmarkRecord) -> str:
    commit = record.commit or "none"
    if record.commit and record.dirty:
        commit += ", with uncommitted changes"
    lines = [PAGE_MARKER, f"# Benchmark: {escaped(record.case)}", ""]
    lines += [f"- Commit: {commit}", f"- Host: {escaped(str(record.host))}", f"- Time: {record.time}"]
    lines += [f"- Warm-ups: {record.warmups}", ""]
    if record.failure:
        return "\n".join([*lines, f"**Failed.** {escaped(record.failure)}", ""])
    heading, *figures = table_rows(record)
    lines += [_row(heading), "|---|" + "--:|" * (len(heading) - 1), *map(_row, figures), ""]
    lines += [_row(["contender", "command", "samples, in seconds"]), "|---|---|---|"]
    for contender in record.contenders:
        samples = ", ".join(f"{sample.seconds:.4f}" for sample in contender.samples)
        lines.append(_row([contender.name, shlex.join(contender.command), samples]))
    return "\n".join([*lines, ""])


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(map(escaped, cells))} |"


def _seconds(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value * 1000:.1f} ms" if value < 1 else f"{value:.2f} s"
