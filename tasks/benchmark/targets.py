"""The speed and memory targets, and whether the figures meet them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

from tasks.benchmark.contenders import FRONT_ENDS, GROUPS
from tasks.benchmark.figures import FASTEST_PEER, Figures
from tasks.benchmark.suites import REAL, SUITES

_COLD_MEAN, _COLD_FLOOR = 2, 1.1
_REUSE_SPEEDUPS = {"rerun": 50, "nox-rerun": 50, "doit-rerun": 50, "edit": 10}
_SHORT_SECONDS = 10

BySuite = Mapping[str, float | None]


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    figure: str
    verdict: str


def speedup(name: str, ratios: BySuite, least_mean: float, floor: float, others: BySuite | None = None) -> Target:
    """`others` are held to the floor, but are no part of the mean."""
    name = f"{name}: mean ≥ {least_mean}" + (f", no suite under {floor}" if floor else "")
    known = _known(ratios)
    if not known:
        return Target(name, "", "not measured")
    mean, is_complete = geometric_mean(known.values()), len(known) == len(ratios)
    known = _known(ratios := {**ratios, **(others or {})})
    worst = min(known, key=known.__getitem__)
    # A suite that is yet to come may lift the mean, but cannot mend another's ratio.
    missed = known[worst] < floor or (is_complete and mean < least_mean)
    return Target(name, f"mean {mean:.2f}, least {known[worst]:.2f} ({worst})", _verdict(missed, ratios))


def ceiling(name: str, values: BySuite, holds: Callable[[float], bool]) -> Target:
    known = _known(values)
    if not known:
        return Target(name, "", "not measured")
    worst = max(known, key=known.__getitem__)
    return Target(name, f"most {known[worst]:.2f} ({worst})", _verdict(not holds(known[worst]), values))


def judge(figures: Figures) -> Iterator[Target]:
    def ratios(numerator: str, denominator: str, suites: Iterable[str] = SUITES) -> BySuite:
        return {suite: figures.ratio(numerator, denominator, suite) for suite in suites}

    def not_short(label: str) -> list[str]:
        seconds = {suite: figures.seconds(label, suite) for suite in SUITES}
        return [suite for suite, time in seconds.items() if time is None or time > _SHORT_SECONDS]

    def tuned(figure: Callable[[str, str], float | None]) -> BySuite:
        return {suite: figure("tuned", suite) for suite in SUITES}

    generated = [suite for suite in SUITES if suite not in REAL]
    for label in ("tuned", *FRONT_ENDS):
        if _known(real := ratios(FASTEST_PEER, label, REAL)) or label == "tuned":
            others = ratios(FASTEST_PEER, label, generated)
            yield speedup(f"{FASTEST_PEER} / {label}", real, _COLD_MEAN, _COLD_FLOOR, others)
    for label, least in _REUSE_SPEEDUPS.items():
        if _known(real := ratios(FASTEST_PEER, label, REAL)) or label in ("rerun", "edit"):
            yield speedup(f"{FASTEST_PEER} / {label}", real, least, 0)
    yield ceiling("tune / plain ≤ 4", ratios("tune", "plain"), partial(operator.ge, 4))
    for label, base, most in (("tuned", "plain", 1.1), ("serial", "peer", 1.1), ("no-coverage", "plain", 1.15)):
        name = f"{label} / {base} ≤ {most}, where {base} takes over {_SHORT_SECONDS} s"
        yield ceiling(name, ratios(label, base, not_short(base)), partial(operator.ge, most))
    for label in GROUPS["listing"][1:]:
        yield ceiling(f"{label} / list-peer ≤ 2.5", ratios(label, "list-peer"), lambda x: x <= 2.5)
    yield ceiling("the runner's peak memory < 150 MiB", tuned(figures.peak_mebibytes), lambda x: x < 150)
    yield ceiling("supervision < 2% of CPU time", tuned(figures.supervision_percent), lambda x: x < 2)


def _known(values: BySuite) -> dict[str, float]:
    return {suite: value for suite, value in values.items() if value is not None}


def _verdict(missed: bool, values: BySuite) -> str:
    if missed:
        return "missed"
    absent = [suite for suite, value in values.items() if value is None]
    return f"open: no figure for {', '.join(absent)}" if absent else "met"
