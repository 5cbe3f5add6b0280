"""The tasks that store a run's passes in the cache while its coverage is merged."""

from __future__ import annotations

from tiercel.config.sections import cache_max_size
from tiercel.graph.scheduler import Job
from tiercel.graph.task import PASSED, Outcome
from tiercel.tasks.run import Kind, Run


class SaveCache(Kind, frozen=True):
    """Stores each pass as soon as the merge has read its coverage. It also keeps what an interrupted run had done."""

    def run(self, run: Run, job: Job) -> Outcome:
        if not (run.cancellation.fault or run.options.census):
            run.cache.save(run.snapshot)
            for reason in run.cache.unobserved:
                run.note("reuse", f"reuse is off: {reason}")
        return PASSED


class LimitCache(Kind, frozen=True):
    """Keeps the cache within its size, once the tests and the merge have added to it."""

    def run(self, run: Run, job: Job) -> Outcome:
        run.store.keep_within(cache_max_size(run.workspace.config))
        return PASSED


class EndCoverage(Kind, frozen=True):
    """Tells the cache that no more coverage will be read, whatever became of the merge."""

    def run(self, run: Run, job: Job) -> Outcome:
        run.cache.coverage_ended()
        return PASSED
