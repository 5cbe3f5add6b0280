"""A benchmark's record, for people."""

from __future__ import annotations

import shlex

from tiercel.bench.record import Record
from tiercel.coverage.formats.markdown import escaped

MARK = "<!-- Written by tiercel bench. -->"


def rows(record: Record) -> list[list[str]]:
    """The figures, under their heading."""
    found = [["contender", "median", "mean", "stdev", "min", "max", "CPU", "ratio"]]
    for one in record.contenders:
        spread = one.seconds
        figures = (spread.median, spread.mean, spread.stdev, spread.min, spread.max, one.cpu_seconds.median)
        found.append([one.name, *map(_seconds, figures), f"{one.ratio:.2f}"])
    return found


def page(record: Record) -> str:
    commit = f"{record.commit}{', with uncommitted changes' * record.dirty}" if record.commit else "none"
    lines = [MARK, f"# Benchmark: {escaped(record.case)}", ""]
    lines += [f"- Commit: {commit}", f"- Host: {escaped(str(record.host))}", f"- Time: {record.time}"]
    lines += [f"- Warm-ups: {record.warmups}", ""]
    if record.failure:
        return "\n".join([*lines, f"**Failed.** {escaped(record.failure)}", ""])
    heading, *figures = rows(record)
    lines += [_row(heading), "|---|" + "--:|" * (len(heading) - 1), *map(_row, figures), ""]
    lines += [_row(["contender", "command", "samples, in seconds"]), "|---|---|---|"]
    for one in record.contenders:
        lines.append(_row([one.name, shlex.join(one.command), ", ".join(f"{s.seconds:.4f}" for s in one.samples)]))
    return "\n".join([*lines, ""])


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(map(escaped, cells))} |"


def _seconds(value: float | None) -> str:
    return "-" if value is None else f"{value * 1000:.1f} ms" if value < 1 else f"{value:.2f} s"
