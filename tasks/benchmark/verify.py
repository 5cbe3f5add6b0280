"""Decides whether a timed run gave the right results, and so whether its time counts."""

import functools
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tasks.benchmark import excuses, outcomes, points
from tasks.benchmark.bench import Bench
from tasks.benchmark.contenders import CONTENDERS, JUNIT, PEERS
from tasks.benchmark.points import Comparison, Measured, Point
from tasks.benchmark.reference import Reference
from tasks.benchmark.results import Sample, Verdict
from tasks.benchmark.timing import COVERAGE


class Verifier:
    """Judges the samples of one bench by those of plain pytest and the peer, and by the reference."""

    def __init__(
        self,
        bench: Bench,
        samples: Sequence[Sample],
        reruns: int,
        peers_only: bool = False,
        suspects: Sequence[str] = (),
    ) -> None:
        self._suspects = suspects
        self._peers_only = peers_only
        self._bench = bench
        self._samples = samples
        self._reference = Reference(bench, reruns)

    def judge(self, sample: Sample) -> Sample:
        return msgspec.structs.replace(sample, verdict=self._verdict(sample))

    def _verdict(self, sample: Sample) -> Verdict:
        contender = CONTENDERS[sample.contender]
        exit_code = sample.timing.exit_code
        if contender.gives == "listing":
            return Verdict([f"exited {exit_code}"] if exit_code else [])
        needed = (JUNIT, COVERAGE) if contender.gives == "coverage" else (JUNIT,)
        if absent := [name for name in needed if not Path(sample.folder, name).exists()]:
            return Verdict([f"exited {exit_code} without {' and '.join(absent)}"])
        if sample.problems:
            return Verdict(sample.problems)
        if contender.gives == "some outcomes":
            return Verdict(self._new_failures(sample))
        if contender.name == "plain":
            return Verdict([] if _finished(sample) else [f"exited {exit_code}"])
        if problems := self._outcome_problems(sample):
            return Verdict(problems)
        if contender.measures_with_tiercel:
            return self._coverage_verdict(points.read(Path(sample.folder, COVERAGE)))
        return Verdict()

    def _new_failures(self, sample: Sample) -> list[str]:
        """All that can be asked of a run that leaves tests out. It exits 5 if that is all of them."""
        plains = (each for each in self._samples if each.contender == "plain" and _finished(each))
        known = {case for plain in plains for case in outcomes.read(Path(plain.folder, JUNIT))}
        new = outcomes.read(Path(sample.folder, JUNIT)).keys() - known
        problems = [f"{test}: failed, unlike under plain pytest" for test, outcome in new if outcome == "failed"]
        return problems if sample.timing.exit_code in (0, 1, 5) else [f"exited {sample.timing.exit_code}"]

    def _outcome_problems(self, sample: Sample) -> list[str]:
        plains = [each for each in self._samples if each.contender == "plain" and _finished(each)]
        if not plains:
            return ["no finished run of plain pytest to compare with; take one with `--contender plain`"]
        got = outcomes.read(Path(sample.folder, JUNIT))

        # A suite's own threshold on coverage may fail a run in which every test passes.
        gated = any(each.timing.exit_code == 1 for each in self._samples if each.contender in PEERS)
        excused = gated and sample.timing.exit_code == 1 and CONTENDERS[sample.contender].gives == "coverage"

        def against(plain: Sample) -> list[str]:
            problems = outcomes.differences(outcomes.read(Path(plain.folder, JUNIT)), got)
            if bool(sample.timing.exit_code) != bool(plain.timing.exit_code) and not excused:
                problems.append(f"exited {sample.timing.exit_code}, and plain pytest {plain.timing.exit_code}")
            return problems

        # A flaky test makes plain pytest's own runs differ; agreeing with one of them is enough.
        return min(map(against, plains), key=len)

    def _coverage_verdict(self, measured: Measured) -> Verdict:
        test_folders = self._bench.test_folders
        comparisons = [points.compare(peer, measured, test_folders) for peer in self._peers]
        if nearest := min(comparisons, key=lambda one: len([*one.mismatches, *one.lost, *one.gained]), default=None):
            verdict = _verdict(nearest, excuses.find_beside_peers(nearest, self._reference, self._peers, self._likely))
            if not verdict.problems or self._peers_only:
                return verdict
        comparison = points.compare(self._reference.whole, measured, test_folders)
        return _verdict(comparison, excuses.find(comparison, self._reference, self._peers))

    def _likely(self, point: Point) -> list[str]:
        """The test file named after the point's module, else the smallest two that import that module."""
        tree, source = self._bench.tree("peer"), Path(point.file)
        files = sorted(path for folder in self._bench.test_folders for path in (tree / folder).rglob("test*.py"))
        module = ".".join(part for part in source.with_suffix("").parts if part not in ("src", "__init__"))
        named = [path for path in files if path.stem == f"test_{source.stem}"]
        named = sorted(named, key=lambda path: not path.is_relative_to(tree / source.parent))[:1]
        importing = (path for path in files if f"from {module} import" in path.read_text(errors="replace"))
        chosen = named or sorted(importing, key=lambda path: path.stat().st_size)[:2]
        return [*self._suspects, *(path.relative_to(tree).as_posix() for path in chosen)]

    @functools.cached_property
    def _peers(self) -> list[Measured]:
        peers = (each for each in self._samples if each.contender in PEERS)
        return [points.read(Path(each.folder, COVERAGE)) for each in peers if not self._verdict(each).problems]


def _verdict(comparison: Comparison, found: dict[Point, str]) -> Verdict:
    verdict = Verdict(list(comparison.mismatches), [])
    for state, differing in (("missing", comparison.lost), ("executed", comparison.gained)):
        for point in differing:
            difference = f"{point}: {state} under Tiercel, unlike under coverage.py"
            if point in found:
                verdict.excused.append(f"{difference}; {found[point]}")
            else:
                verdict.problems.append(difference)
    return verdict


def _finished(plain: Sample) -> bool:
    """pytest ran to its end, with or without failures."""
    return plain.timing.exit_code in (0, 1) and Path(plain.folder, JUNIT).exists()
