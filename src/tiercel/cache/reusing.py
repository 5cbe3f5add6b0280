"""What the batches of a run share for reuse: the store, the state of the files, and storing at the end."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.agent.tracer.scope import Scope
from tiercel.cache.digests import Digests
from tiercel.cache.moves import Moves
from tiercel.cache.present import Present
from tiercel.cache.recall import Recall
from tiercel.config.caching import max_size
from tiercel.config.model import Project
from tiercel.environments.pool import Environment
from tiercel.store import Store

if TYPE_CHECKING:
    from tiercel.process.context import Asking


class Reuse:
    def __init__(
        self, asking: Asking, store: Store, not_sources: Callable[[], Collection[Path]], coming: Collection[Path] = ()
    ) -> None:
        """`coming` are the outputs that this run is about to write."""
        self.asking = asking
        self.store = store
        self.started = time.time()
        self.local = Store(asking.workspace.state / "digests")
        self.moves = Moves(store)
        self.waiting: list[Recall] = []
        self.unobserved: set[str] = set()
        """Why the observer did not start, for each interpreter in which it did not."""
        self.also_measured: dict[str, tuple[Path, ...]] = {}
        """By domain, what its tests measure beside the sources, because `fail_under` counts it."""
        workspace, junit = asking.workspace, asking.options.junit
        own = [*workspace.outputs, *coming, *([Path(junit)] if junit else [])]
        self.outputs = frozenset(map(str, (*own, *workspace.written.only_ours(own))))
        self._scope = cache(lambda: Scope(map(str, workspace.sources), map(str, not_sources())))
        self._is_source = cache(lambda path: self._scope().holds(path))
        self._present: Present | None = None

    @cached_property
    def _digests(self) -> Digests:
        return Digests(self.asking.workspace.root, self.local)

    @cached_property
    def _selects(self) -> Callable[[str, str], bool]:
        from tiercel.changes.reach import Reach

        return Reach(self.asking.workspace, self.store).selects

    def present(self) -> Present:
        if (present := self._present) is None:
            selects = lambda name, domain: self._selects(name, domain)  # noqa: E731
            parts = self.store, self._digests, self.outputs, selects, self._is_source
            present = self._present = Present(self.asking.workspace, *parts)
        return present

    def forget(self) -> None:
        """After something ran that may have written anywhere."""
        self._present = None

    def recall(
        self, project: Project, environment: Environment, targets: Sequence[str] = (), *, asking: Asking | None = None
    ) -> Recall:
        return Recall(self, asking or self.asking, project, environment, targets)

    @contextmanager
    def keeping(self, began: int, digests: Mapping[str, str]) -> Iterator[None]:
        """Stores what waits while the merge runs, which has handed over all the arcs that it will when this ends.

        `began` is the run's start by the file system's clock, and `digests` are from then.
        """
        failures: list[BaseException] = []

        def keep() -> None:
            from tiercel.cache.observed import Start

            try:
                observations = (file for recall in self.waiting for file in recall.observations)
                start = Start(began, digests, observations, self.started)
                for recall in self.waiting:
                    recall.keep(start)
            except BaseException as error:
                failures.append(error)

        self.forget()
        thread = threading.Thread(target=keep if self.waiting else None, daemon=True)
        thread.start()
        try:
            yield
        finally:
            for recall in self.waiting:
                recall.expect_no_more()
            thread.join()
        if failures:
            raise failures[0]
        if self.waiting:
            self.store.shrink(max_size(self.asking.workspace.table))
        self._digests.save()
