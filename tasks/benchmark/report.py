"""The results as Markdown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean

from tasks.benchmark import targets
from tasks.benchmark.contenders import CONTENDERS
from tasks.benchmark.figures import FASTEST_PEER, Figures
from tasks.benchmark.results import Sample
from tasks.benchmark.suites import REAL, SUITES

_ENOUGH_SAMPLES = 3
_SHOWN_PROBLEMS = 20


def render(samples: Sequence[Sample]) -> str:
    lines = [
        f"Host: {'; '.join(sorted({sample.host for sample in samples}))}.",
        f"Tiercel: {', '.join(dict.fromkeys(sample.revision for sample in samples))}.",
    ]
    for python in sorted({sample.python.minor for sample in samples}):
        lines += _section(python, [sample for sample in samples if sample.python.minor == python])
    return "\n".join(lines)


def findings(samples: Sequence[Sample]) -> Iterator[str]:
    """The runs that do not count and why, and the differences that were excused."""
    excused = set()
    for sample in samples:
        if sample.verdict is None:
            yield f"- Not counted, not yet verified: {sample.suite}, {sample.label}"
            continue
        excused |= {f"- Excused in {sample.suite}: `{difference}`" for difference in sample.verdict.excused}
        if problems := sample.verdict.problems:
            yield f"- Not counted: {sample.suite}, {sample.label} (`{sample.folder}`)"
            yield from (f"  - `{problem}`" for problem in problems[:_SHOWN_PROBLEMS])
            if len(problems) > _SHOWN_PROBLEMS:
                yield f"  - and {len(problems) - _SHOWN_PROBLEMS} more, in the results file"
    yield from sorted(excused)


def _section(python: str, samples: Sequence[Sample]) -> Iterator[str]:
    figures = Figures(samples)
    suites = [suite for suite in SUITES if any(sample.suite == suite for sample in samples)]
    order = list(CONTENDERS)
    ordered = sorted(samples, key=lambda sample: order.index(sample.contender))
    labels = {sample.label: CONTENDERS[sample.contender] for sample in ordered}

    def seconds(label: str, suite: str) -> str:
        count = len(figures.samples(label, suite))
        mark = "*" if count < _ENOUGH_SAMPLES else ""
        return f"{figures.seconds(label, suite):.2f} ({count}{mark})" if count else ""

    def row(name: str, figure: Callable[[str], float | None], *, mean: bool = False) -> list[str]:
        values = [figure(suite) for suite in suites]
        if not (known := [value for value in values if value is not None]):
            return []
        known = [value for suite, value in zip(suites, values, strict=True) if value and suite in REAL] or known
        cells = ["" if value is None else f"{value:.2f}" for value in values]
        return [name, *cells, *([f"{geometric_mean(known):.2f} (of {len(known)})"] if mean else [])]

    pairs = []
    for label, contender in labels.items():
        if contender.measures_with_tiercel:
            pairs.append(("peer" if label in ("safe", "serial") else FASTEST_PEER, label))
    pairs += [
        (FASTEST_PEER, "testmon"),
        ("testmon", "edit"),
        (FASTEST_PEER, "plain"),
        ("tuned", "plain"),
        ("tune", "plain"),
        ("no-coverage", "plain"),
    ]
    pairs += [(label, "list-peer") for label in labels if label.startswith("list-") and label != "list-peer"]

    yield f"\n## Python {python}\n"
    yield f"Median seconds, and the number of samples (* marks fewer than {_ENOUGH_SAMPLES}).\n"
    times = ([label, *(seconds(label, suite) for suite in suites)] for label in labels)
    yield from _table(["Contender", *suites], times)
    ratios = (row(f"{a} / {b}", partial(figures.ratio, a, b), mean=True) for a, b in pairs)
    yield from _table(["Ratio of times", *suites, "geometric mean"], ratios)
    costs = {"peak memory, MiB": figures.peak_mebibytes, "supervision, % of CPU": figures.supervision_percent}
    cost_rows = (
        row(f"{label}: {name}", partial(figure, label)) for name, figure in costs.items() for label in ("tuned", "safe")
    )
    yield from _table(["The runner", *suites], cost_rows)
    yield from _table(["Suite", "In an unchanged rerun", "Pieces", "% of pieces", "% of test time"], _shares(samples))
    verdicts = ([target.name, target.figure, target.verdict] for target in targets.judge(figures))
    yield from _table(["Target", "Figure", "Verdict"], verdicts)
    yield from findings(samples)


def _shares(samples: Sequence[Sample]) -> Iterator[list[str]]:
    last = {sample.suite: sample.reuse for sample in samples if sample.contender == "rerun" and sample.reuse}
    for suite, reuse in last.items():
        for reason, share in {"reused": reuse.reused, **reuse.rest}.items():
            percents = (f"{percent:.1f}" for percent in reuse.percent(share))
            yield [suite, reason.replace("|", "\\|"), str(share.pieces), *percents]


def _table(header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    if filled := [row for row in rows if row]:
        for row in (header, ["---"] * len(header), *filled):
            yield f"| {' | '.join(row)} |"
        yield ""
