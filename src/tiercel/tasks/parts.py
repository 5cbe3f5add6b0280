"""The parts of a long test file, which `split-at` configures. Each runs, and is cached, like a file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from tiercel.agent.protocol import OneSession
from tiercel.cache.entries import SessionOutcome
from tiercel.config.options import Options
from tiercel.evidence.results import Case
from tiercel.graph.plan import Batch


class Part(Struct, frozen=True):
    file: str
    number: int
    """From 0. Each later part begins at one of the `starts`."""
    starts: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.file} (part {self.number + 1})"


class Parts:
    """Those of one batch. Files stay whole in a shard, where tests are filtered, and where they are tied to others."""

    def __init__(
        self, batch: Batch, options: Options, files: Sequence[str], tied: Callable[[], Iterable[Sequence[str]]]
    ) -> None:
        is_whole = not (batch.targets or options.grep or options.census or options.shard)
        split = batch.project.split if is_whole else {}
        split = {file: split[file] for file in split.keys() - set[str]().union(*tied())} if split else {}
        self._of_file = {
            file: [Part(file, number, starts) for number in range(len(starts) + 1)] for file, starts in split.items()
        }
        self._by_name = {part.name: part for parts in self._of_file.values() for part in parts}
        self.names = [name for file in files for name in [part.name for part in self._of_file.get(file, ())] or [file]]
        """The files, with the parts of each split one in its place."""
        self._collections: dict[str, int] = {}
        self._uncollected: dict[str, str] = {}

    def get(self, name: str) -> Part | None:
        return self._by_name.get(name)

    def file(self, name: str) -> str:
        return self._by_name[name].file if name in self._by_name else name

    def disagreement(self, session: SessionOutcome) -> OneSession | None:
        """Each part chooses its tests by itself, so some could be lost unless all have found the same."""
        part, found = self.get(session.result.name), session.collected
        if part and found is not None and self._collections.setdefault(part.file, found) != found:
            cause = f"{part.file} is split, but its tests or their order vary from one process to another"
            return {"reason": f"{cause}; take it out of split-at", "spread": False}
        return None

    def without_repeats(self, name: str, cases: list[Case]) -> list[Case]:
        """Every part meets the skip or the error of its whole file. A skip counts in the first, as that is cached."""
        if (part := self.get(name)) is None:
            return cases

        def is_own(case: Case) -> bool:
            return self._uncollected.setdefault(case.id, name) == name if case.failed else part.number == 0

        return [case for case in cases if case.collected or is_own(case)]
