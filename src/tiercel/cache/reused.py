"""Makes stored passes into pieces of this run, with their coverage in a data file like any other's."""

from __future__ import annotations

from collections import defaultdict

from tiercel.cache.entries import PieceOutcome
from tiercel.cache.finding import Miss
from tiercel.cache.recall import Recall
from tiercel.evidence import arcs
from tiercel.evidence.results import PieceResult
from tiercel.graph.plan import Batch
from tiercel.process.context import Context


class Reused:
    def __init__(self, context: Context, batch: Batch, recall: Recall) -> None:
        self._context = context
        self._batch = batch
        self._recall = recall
        self._sets: dict[str, dict[bytes, None]] = defaultdict(dict)
        self._plugins: dict[str, str] = {}
        self._first: PieceResult | None = None
        self.last_seconds: dict[str, float] = {}
        """What each piece that has to run took before."""

    def take(self, name: str) -> PieceOutcome | None:
        found = self._recall.find(name)
        if isinstance(found, Miss):
            self.last_seconds[name] = found.seconds
            return None
        piece = found.outcome.result
        self._context.allowance.expect(len(piece.cases))
        piece.cached, piece.phases, piece.unforked = True, {}, None
        for case in piece.cases:
            case.cached = True
        for file, sets in found.arcs.files.items():
            self._sets[file].update(dict.fromkeys(sets))
        self._plugins |= found.arcs.plugins
        self._first = self._first or piece
        return found.outcome

    def hand_over(self) -> None:
        """Once, after the last `take`. Most of what pieces ran they have in common, so the first holds it for all."""
        context = self._context
        if self._first and context.options.measures:
            found = arcs.Arcs({file: list(sets) for file, sets in self._sets.items()}, self._plugins)
            self._first.data = [data := context.folder.write_arcs(self._batch, f"reused{arcs.SUFFIX}", found)]
            context.hand_over(self._batch.project, [context.folder.path / data.path], None)
