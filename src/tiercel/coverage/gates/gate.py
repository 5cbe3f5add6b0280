"""One gate's verdict, in words."""

from __future__ import annotations

from collections.abc import Iterable

from tiercel.evidence.gate import Gate as Gate
from tiercel.evidence.gate import Note as Note
from tiercel.ratio import Ratio


def counted(ratio: Ratio, noun: str, places: int = 2) -> str:
    return f"{ratio.covered} of {ratio.total} {noun} ({ratio.percent(places)})" if ratio.total else f"no {noun}"


def arrow(branch: tuple[int, int]) -> str:
    return f"{branch[0]}->{branch[1] if branch[1] > 0 else 'exit'}"


def spans(lines: Iterable[int], among: Iterable[int] = ()) -> str:
    """Such as `3-7, 12`. A span runs on until a line of `among` that is not one of `lines`; else, until any gap."""
    chosen = set(lines)
    every = sorted(chosen.union(among or (line + 1 for line in chosen)))
    runs: list[list[int]] = []
    for before, line in zip([None, *every], every, strict=False):
        if line in chosen and before in chosen:
            runs[-1][1] = line
        elif line in chosen:
            runs.append([line, line])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
