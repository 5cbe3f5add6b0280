"""One suite through its edits."""

import difflib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from tasks.benchmark.bench import Bench
from tasks.benchmark.commands import BenchmarkError
from tasks.edits.copies import Copy, Seen
from tasks.edits.judge import Judge
from tasks.edits.kinds import KINDS
from tasks.edits.tree import NoPlace, Tree

_KEEP_GREEN, _KEEP_RED, _MOST_KEPT = 0.6, 0.15, 4
_ATTEMPTS = 200


@dataclass(frozen=True, slots=True)
class Trial:
    kind: str
    files: list[str]
    cumulative: bool
    reused: Seen
    fresh: Seen
    differences: list[str]


class Trials:
    def __init__(self, bench: Bench, timeout: float, reruns: int) -> None:
        self._timeout, self._source = timeout, bench.suite.sources[0]
        self._reusing = Copy(replace(bench, work=bench.work / "reusing"))
        self._fresh = Copy(replace(bench, work=bench.work / "fresh"), "--fresh")
        self.judge = Judge(reruns)
        self._pristine = self._start = self._before = self._reusing.files
        self._kept = 0
        self._first, fresh = self._run_both()
        if not (self._first.green and fresh.green):
            log = (self._fresh if self._first.green else self._reusing).log.read_text(errors="replace")
            raise BenchmarkError(f"{bench} does not pass before any edit:\n{log[-3000:]}")

    def run(self, kind: str, random: Random) -> Trial:
        """An edit may stay for the next ones. Else it is undone in the same step in which the next is made."""
        self._before, start, cumulative = self._reusing.files, self._start, bool(self._kept)
        files = self._edited(kind, random)
        for copy in (self._reusing, self._fresh):
            copy.become(files)
        reused, fresh = self._run_both()
        differences = self.judge.differences(reused, fresh, lambda: self._fresh.run(self._timeout), files)
        stays = random.random() < (_KEEP_GREEN if fresh.green else _KEEP_RED) and not fresh.hung
        self._start, self._kept = (files, self._kept + 1) if stays and self._kept < _MOST_KEPT else (self._pristine, 0)
        names = sorted(name for name in files.keys() | start.keys() if files.get(name) != start.get(name))
        return Trial(kind, names, cumulative, reused, fresh, differences)

    def keep_evidence(self, folder: Path) -> None:
        """Both logs, the step that led to the last runs, and all that they differ in from the suite."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "reusing.log").write_bytes(self._reusing.log.read_bytes())
        (folder / "fresh.log").write_bytes(self._fresh.log.read_bytes())
        for name, old in (("step.diff", self._before), ("whole.diff", self._pristine)):
            (folder / name).write_bytes(b"".join(_diff(old, self._reusing.files)))

    def _edited(self, kind: str, random: Random) -> dict[str, bytes]:
        start = self._start
        known = {name: ran for name, ran in self._first.executed.items() if start.get(name) == self._pristine.get(name)}
        for _ in range(_ATTEMPTS):
            try:
                change = KINDS[kind](Tree(start, self._source, known, random))
            except NoPlace:
                continue
            files = {name: content for name, content in (start | change).items() if content is not None}
            if files != start:
                return files
        raise BenchmarkError(f"{self._source} has no place for an edit of the kind {kind}.")

    def _run_both(self) -> tuple[Seen, Seen]:
        with ThreadPoolExecutor(1) as pool:
            fresh = pool.submit(self._fresh.run, self._timeout)
            return self._reusing.run(self._timeout), fresh.result()


def _diff(old: dict[str, bytes], new: dict[str, bytes]) -> Iterator[bytes]:
    for name in sorted(old.keys() | new.keys()):
        before, after = (files.get(name, b"").splitlines(keepends=True) for files in (old, new))
        yield from difflib.diff_bytes(difflib.unified_diff, before, after, f"a/{name}".encode(), f"b/{name}".encode())
