"""The cache as a run meets it: look a pytest session up, record how it ended, and save the passes at the end."""

from __future__ import annotations

import queue
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from tiercel.agent import log
from tiercel.agent.tracer.scope import Scope
from tiercel.cache.entries import Entries, SessionOutcome, seconds_by_name
from tiercel.cache.explanations import Hit, Miss, Uncacheable, why_disabled, why_evicted
from tiercel.cache.inputs import FileStates
from tiercel.cache.keys import Key, Runtime
from tiercel.cache.line_map import LineMaps
from tiercel.cache.validation import Validator
from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options, names
from tiercel.config.sections import cache_max_age
from tiercel.environments.pool import Environment
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import PieceResult
from tiercel.graph.budget import Budget
from tiercel.process import pytest_settings, variables
from tiercel.process.variables import DeclaredVariables
from tiercel.snapshot import SavedDigests, Snapshot
from tiercel.store import Store

if TYPE_CHECKING:
    from tiercel.cache.observed import EntryBuilder

_IGNORED = frozenset(names(cache="ignored"))


class Cache:
    """The cache of one run, or of `tiercel why`. Different projects may use it from different threads."""

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        budget: Budget,
        not_sources: Callable[[], Collection[Path]],
        coming: Collection[Path] = (),
    ) -> None:
        """`not_sources` gives the tests and outputs among the sources. `coming` are the outputs of this run."""
        self.workspace = workspace
        self.options = options
        self.budget = budget
        self.store = Store(workspace.store_dir, reads=not (options.fresh or options.release))
        self.unobserved: set[str] = set()
        """After `save`: why the observer did not start, for each interpreter in which it did not."""
        self.also_measured: dict[str, tuple[Path, ...]] = {}
        """By domain, what its tests measure beside the sources, because `fail_under` counts it."""
        own = [*workspace.outputs, *coming, *([Path(options.junit)] if options.junit else [])]
        self.outputs = frozenset(map(str, (*own, *workspace.written.only_ours(own))))
        """Tiercel's own files and folders, which are no test's inputs."""
        self._started = time.time()
        self._evicted = Store(workspace.state / "digests" / "evicted")
        self._hints = Store(self.store.home, any_tiercel=True)
        self._line_maps = LineMaps(self.store)
        scope = cache(lambda: Scope(map(str, workspace.sources), map(str, not_sources())))
        self._is_source = cache(lambda path: scope().holds(path))
        self._runtime = cache(lambda python: Runtime(workspace.root, python, self._files().digest))
        self._variables = cache(lambda chosen: DeclaredVariables(workspace, chosen, budget))
        self._file_states: FileStates | None = None
        self._finished: list[ProjectCache] = []
        self._new_durations: dict[str, float] = {}
        self._has_coverage_ended = False

    def for_project(
        self, project: Project, environment: Environment, targets: Sequence[str] = (), options: Options | None = None
    ) -> ProjectCache:
        """`targets` are the paths and test ids that were selected. Give `options` if they are not the run's."""
        return ProjectCache(self, project, environment, targets, options or self.options)

    def files_may_have_changed(self) -> None:
        """Call it when a process starts or ends, since that may write anywhere."""
        self._file_states = None

    def last_seconds(self, project: Project) -> float | None:
        """About how long all of a project's tests took when they last ran, whether or not they are cached."""
        return self._durations.get(project.id)

    def save(self, snapshot: Snapshot) -> None:
        """Stores the passes of the finished projects. It waits for the coverage of each, until `coverage_ended`."""
        if self._has_coverage_ended:
            self.coverage_ended()  # for the projects that finished since
        if self._new_durations:
            durations = self._durations | self._new_durations
            current = {id: seconds for id, seconds in durations.items() if id in self.workspace.projects}
            self._hints.put("durations", value=msgspec.msgpack.encode(current))
        if self._finished:
            from tiercel.cache.observed import EntryBuilder, only_touched

            self.files_may_have_changed()
            passes = (pending for project in self._finished for pending in project._pending)
            touched = only_touched(record for pending in passes for record in pending.observations)
            builder = EntryBuilder(self._files(), self.store, snapshot, self._started, touched)
            for project in self._finished:
                project._save(builder)
        self._digests.save()

    def coverage_ended(self) -> None:
        """Says that the merge will hand over no more arcs, so that `save` stops waiting for them."""
        self._has_coverage_ended = True
        for project in self._finished:
            for pending in project._pending:
                pending.add_arcs(None)

    def _files(self) -> FileStates:
        if (states := self._file_states) is None:
            states = FileStates(self.workspace, self._digests, self.outputs, self._selects, self._is_source)
            self._file_states = states
        return states

    def _selects(self, name: str, domain: str) -> bool:
        return self._impact(name, domain)

    @cached_property
    def _impact(self) -> Callable[[str, str], bool]:
        from tiercel.changes.impact import Impact

        return Impact(self.workspace, self.store).selects

    @cached_property
    def _digests(self) -> SavedDigests:
        return SavedDigests(self.workspace.root, self.workspace.state / "digests")

    @cached_property
    def _durations(self) -> dict[str, float]:
        if saved := self._hints.get("durations"):
            with log.suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(saved, type=dict[str, float])
        return {}


class PendingPass:
    """A pass that waits for its coverage before it is stored."""

    def __init__(self, outcome: SessionOutcome, observations: list[Path], collects: bool) -> None:
        self.outcome = outcome
        self.observations = observations
        self.collects = collects
        self._arcs: queue.SimpleQueue[Arcs | None] = queue.SimpleQueue()
        if not outcome.result.data:
            self.add_arcs(Arcs())

    def add_arcs(self, arcs: Arcs | None) -> None:
        """None says that none will come. Only the first call counts."""
        self._arcs.put(arcs)

    def wait_for_arcs(self) -> Arcs:
        if (arcs := self._arcs.get()) is None:
            raise Uncacheable("the merge did not get to its coverage")
        return arcs


class ProjectCache:
    """The cache of one project's pytest sessions, each of which goes by its name."""

    def __init__(
        self, cache: Cache, project: Project, environment: Environment, targets: Sequence[str], options: Options
    ) -> None:
        self._cache = cache
        self._project = project
        self._environment = environment
        self._options = options
        self._settings = pytest_settings.for_project(cache.workspace, options, project, targets)
        self._entries = Entries(cache.store, cache._evicted, project.id)
        self._validator: Validator | None = None
        self._pending: list[PendingPass] = []
        self._refused: list[tuple[SessionOutcome, str]] = []
        self._seconds: dict[str, float] = {}
        self._is_whole = not (targets or options.grep or options.failed or options.shard or options.census)
        self._has_run = False
        self.disabled = why_disabled(project, options, self._settings["added"])
        """Why its tests are neither reused nor stored, if so."""

    def lookup(self, name: str) -> Hit | Miss:
        cache = self._cache
        if self.disabled or not cache.store.reads:
            reason = self.disabled or "--fresh takes nothing from the store"
            log.debug("miss for %s of %s: %s", name, self._project.id, reason)
            return Miss(reason)
        if (validator := self._validator) is None:
            age = cache_max_age(cache.workspace.config)
            validator = self._validator = Validator(self._key, cache._files(), cache.store, cache._line_maps, age)
        found = validator.find(self._entries, name)
        if isinstance(found, Hit):
            log.debug("hit for %s of %s", name, self._project.id)
            self._seconds |= seconds_by_name(found.outcome.result)
        elif log.enabled:
            reason = self._key.variables.mask(found.reason or f"its last run was not stored: {found.unstored}")
            log.debug("miss for %s of %s: %s", name, self._project.id, reason)
        return found

    def lookup_files(
        self, names: Sequence[str], tied: Callable[[], Iterable[Sequence[str]]], conftests: Sequence[str] | None
    ) -> tuple[list[Hit], dict[str, Miss]]:
        """Passes that are for some of these test files, each once, and why each other file has to run.

        `tied` gives the groups of files of which none may be reused unless one pass is for them all. `conftests` are
        those whose hooks reach every file, if that is known.
        """
        wanted, hits, misses = set(names), dict[str, Hit](), dict[str, Miss]()
        known_arcs: dict[bytes, bytes] = {}
        for name in (name for name in names if name not in hits):
            if isinstance(found := self.lookup(name), Miss):
                misses[name] = found
            elif conftests is not None and (differing := set(conftests) ^ set(found.outcome.conftests)):
                misses[name] = self._without(name, f"the hooks of {min(differing)} changed")
            elif other := next((file for file in found.outcome.result.names if file in hits or file not in wanted), ""):
                misses[name] = self._without(name, f"it ran with {other}, which is not to run with it now")
            else:
                hits |= dict.fromkeys(found.outcome.result.names, found)
                for sets in found.arcs.files.values():  # most are the same in every file, and need memory only once
                    sets[:] = map(known_arcs.setdefault, sets, sets)
        for group in tied() if misses.keys() - hits.keys() else ():
            passes = {id(hits.get(name)): hits.get(name) for name in group if name in wanted}
            for found in filter(None, passes.values()) if len(passes) > 1 else ():
                for name in found.outcome.result.names:
                    del hits[name]
                    misses[name] = self._without(name, "it is tied to a file that has to run")
        distinct = {id(found): found for found in hits.values()}
        return list(distinct.values()), {name: misses[name] for name in names if name not in hits}

    def seconds(self, name: str) -> float:
        """What a test file took in the pass that was found for it, or in its run."""
        return self._seconds[name]

    def _without(self, name: str, reason: str) -> Miss:
        log.debug("miss for %s of %s: %s", name, self._project.id, reason)
        return Miss(reason, seconds=self.seconds(name))

    def discard_passes(self) -> None:
        """Stores nothing of the sessions so far."""
        self._pending.clear()
        self._refused.clear()
        self._is_whole = False

    def has_passed_alone(self, name: str) -> bool:
        return self._entries.index(name).has_passed_alone

    def last_listed(self, name: str) -> list[str]:
        """The test files that this session listed when it last ran."""
        return self._entries.index(name).files

    def record(self, outcome: SessionOutcome, observations: list[Path] | str, *, collects: bool) -> PendingPass | None:
        """Takes note of a session that ran. If it returns a pass, give that the session's coverage.

        `observations` are the observer's records, or the reason that they are incomplete. `collects` is false for
        the session of one test file.
        """
        result = outcome.result
        self._cache.files_may_have_changed()
        self._validator = None
        if result.status in ("pending", "interrupted") and not any(case.failed for case in result.cases):
            log.debug("not storing %s of %s: it was stopped for no fault of its own", result.name, self._project.id)
            self._is_whole = False
            return None
        self._seconds.update(seconds_by_name(result))
        self._has_run = True
        if reason := why_evicted(result):
            self._evict(result, reason)
        elif isinstance(observations, str):
            self._refused.append((outcome, observations))
        elif result.lost:
            self._refused.append((outcome, result.lost[0]))
        elif not self.disabled:
            pending = PendingPass(outcome, observations, collects)
            self._pending.append(pending)
            return pending
        return None

    def finish(self, *, sound: bool) -> None:
        """Call it after the last session. Unless the batch was `sound`, every session that ran in it is evicted."""
        if not sound:
            for pending in self._pending:
                self._evict(pending.outcome.result, "its batch broke")
            return
        if self._has_run and self._is_whole and self._project.id in self._cache.workspace.projects:
            self._cache._new_durations[self._project.id] = sum(self._seconds.values())
        if not self.disabled and (self._pending or self._refused):
            self._cache._finished.append(self)

    def _evict(self, result: PieceResult, reason: str) -> None:
        if self._project.cache and not self._options.census:
            self._entries.evict(result, reason)

    def _save(self, builder: EntryBuilder) -> None:
        from tiercel.cache.observed import NoObserver, Observed

        for pending in self._pending:
            try:
                arcs = pending.wait_for_arcs()
                outcome = structs.replace(pending.outcome, result=structs.replace(pending.outcome.result, data=[]))
                seen = Observed(pending.observations)
                entry = builder.build(self._key, outcome, seen, arcs, collects=pending.collects)
                self._entries.add(outcome, self._key.parts, entry)
            except Uncacheable as refusal:
                if isinstance(refusal, NoObserver):
                    self._cache.unobserved.add(str(refusal))
                self._refused.append((pending.outcome, str(refusal)))
        for outcome, reason in self._refused:
            self._entries.refuse(outcome, self._key.variables.mask(reason))

    @cached_property
    def _key(self) -> Key:
        cache, project, options = self._cache, self._project, self._options
        is_spread = project.isolation == "project" and variables.is_spread(cache, project)
        relevant = {name: value for name, value in self._settings.items() if name not in _IGNORED}
        return Key(
            cache._runtime(self._environment.python),
            project,
            environ=cache._variables(options).of(project, self._environment),
            settings=relevant | {"spread": is_spread, "together": project.together, "split": project.split},
            driver=options.coverage_driver if options.measures and not project.advisory else None,
            also_measured=cache.also_measured.get(project.domain, ()),
        )
