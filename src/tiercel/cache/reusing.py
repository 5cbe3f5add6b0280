# TEMPORARY: use tiercel.cache.cache.Cache, and delete this file.
from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tiercel.cache.cache import Cache
from tiercel.cache.recall import Recall
from tiercel.config.model import Project
from tiercel.environments.pool import Environment
from tiercel.process.context import Asking
from tiercel.snapshot import Snapshot
from tiercel.store import Store


class Reuse(Cache):
    forget = Cache.files_may_have_changed

    def __init__(
        self, asking: Asking, store: Store, not_sources: Callable[[], Collection[Path]], coming: Collection[Path] = ()
    ) -> None:
        super().__init__(asking.workspace, asking.options, asking.budget, not_sources, coming)

    def recall(
        self, project: Project, environment: Environment, targets: Sequence[str] = (), *, asking: Asking | None = None
    ) -> Recall:
        return Recall(self, project, environment, targets, asking.options if asking else self.options)

    @contextmanager
    def keeping(self, began: int, digests: Mapping[str, str]) -> Iterator[None]:
        snapshot = Snapshot(self.workspace.root, started_ns=began)
        snapshot.files = dict(digests)
        with ThreadPoolExecutor(1) as pool:
            saving = pool.submit(self.save, snapshot)
            try:
                yield
            finally:
                self.coverage_ended()
        saving.result()
