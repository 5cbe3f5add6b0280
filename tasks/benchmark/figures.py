"""Medians and ratios over the samples that count."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from tasks.benchmark.contenders import PEERS
from tasks.benchmark.results import Sample
from tasks.benchmark.suites import SUITES

FASTEST_PEER = "fastest peer"


class Figures:
    """The verified samples of one Python version."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._samples: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
        self._tried: set[tuple[str, str]] = set()
        """A peer that gave wrong results has had its turn."""
        for sample in samples:
            if sample.verdict:
                self._tried.add((sample.label, sample.suite))
            if sample.counts:
                self._samples[sample.label][sample.suite].append(sample)

    def samples(self, label: str, suite: str) -> list[Sample]:
        return self._samples[label][suite]

    def seconds(self, label: str, suite: str) -> float | None:
        if label == FASTEST_PEER:
            # On a long suite the serial one is the slowest by far, so that its minutes can be spared.
            owed = PEERS[1:] if SUITES[suite].long else PEERS
            known = filter(None, (self.seconds(peer, suite) for peer in PEERS))
            return min(known, default=None) if {(peer, suite) for peer in owed} <= self._tried else None
        samples = self.samples(label, suite)
        return median(sample.timing.seconds for sample in samples) if samples else None

    def ratio(self, numerator: str, denominator: str, suite: str) -> float | None:
        over, under = self.seconds(numerator, suite), self.seconds(denominator, suite)
        return over / under if over and under else None

    def peak_mebibytes(self, label: str, suite: str) -> float | None:
        runners = [sample.runner for sample in self.samples(label, suite) if sample.runner]
        return max(runner.peak_memory_bytes for runner in runners) / 2**20 if runners else None

    def supervision_percent(self, label: str, suite: str) -> float | None:
        shares = [
            100 * sample.runner.supervision_cpu_seconds / sample.timing.cpu_seconds
            for sample in self.samples(label, suite)
            if sample.runner
        ]
        return median(shares) if shares else None
