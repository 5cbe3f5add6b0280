"""The tasks of a pytest project: one session for all of it, or one that lists its files and one for each file.

Each looks in the cache first. Collecting adds a task for each file that has to run.
"""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from tiercel.cache.entries import SessionOutcome, seconds_of
from tiercel.cache.explanations import Miss
from tiercel.config.model import Project
from tiercel.evidence.results import Problem
from tiercel.graph import events
from tiercel.graph.plan import Batch
from tiercel.graph.run_folder import COLLECTION
from tiercel.graph.scheduler import Job
from tiercel.graph.share import LISTED
from tiercel.graph.task import CANCELLED, FAILED, PASSED, Outcome, Task
from tiercel.process.variables import is_spread, worker_identity
from tiercel.tasks import ties
from tiercel.tasks.grouping import Grouping, Unit
from tiercel.tasks.parts import Parts
from tiercel.tasks.probe import Probe
from tiercel.tasks.run import Kind, Run
from tiercel.tasks.sessions import Sessions
from tiercel.tree import walk

if TYPE_CHECKING:
    from tiercel.agent.protocol import Import, OneSession, RunTests

_RESTORING = threading.Lock()
"""Lookups are many short system calls, so two threads would spend their time handing each other the GIL."""
_REPEATED_SECONDS = 2.0
"""What a session fixture may cost in all if it is set up for each file. For one file, the bounds below hold."""
_LEAST_SECONDS, _MOST_SECONDS = 0.05, 0.15


class StartKeeper(Kind, frozen=True):
    """Starts Python for the first test files, so that it imports pytest while the run takes its snapshot.

    In a large workspace, either takes about a third of the time of a short run. None of the user's code runs yet.
    """

    project: Project

    def run(self, run: Run, job: Job) -> Outcome:
        sessions, is_whole = Sessions(run, self.project), self.project.isolation == "project"
        if is_whole and is_spread(run, self.project) and not _is_one_test(sessions.batch):
            return PASSED
        names = [self.project.id] if is_whole else map(sessions.name, sessions.batch.named_files() or ())
        if any(isinstance(sessions.cache.lookup(name), Miss) for name in names):
            sessions.start_keeper(job)
        run.cache.files_may_have_changed()  # what counts is how they are after the snapshot
        return PASSED


class RunProject(Kind, frozen=True):
    """Runs a project in one session, which pytest-xdist spreads over the free slots if the project is parallel."""

    project: Project
    divided: Sessions | None = None
    """Where it was to be divided by file, those sessions. Their workers may still be in its slots."""

    def estimate(self, run: Run) -> float:
        return _estimate(run, self.project)

    def run(self, run: Run, job: Job) -> Outcome:
        sessions, id = Sessions(run, self.project), self.project.id
        run.emit(events.PiecesListed(sessions.batch, 1))
        if sessions.restore(id):
            sessions.report_restored_coverage()
            return PASSED
        if is_spread(run, self.project) and not _is_one_test(sessions.batch):
            marks = ties.marks_in(self.project)
            if "order" not in marks:  # pytest-xdist would part tests that depend on each other
                job.take_more_slots()
            sessions.arguments = ["--dist=loadgroup"] if "group" in marks else []
        if self.divided:
            self.divided.vacate(job.slots)
        return _outcome(sessions.run(job, {"kind": "run", "name": id, "files": []}, forks=False)[0])


class Collect(Kind, frozen=True):
    """Lists a project's test files, restores those that the cache holds, and adds a task for each of the others."""

    project: Project

    def estimate(self, run: Run) -> float:
        return _estimate(run, self.project)

    def run(self, run: Run, job: Job) -> Outcome:
        sessions, outcome, start_up = Sessions(run, self.project), PASSED, 0.0
        if only_file := sessions.batch.only_file():
            listed = [sessions.name(only_file)]
        else:
            listing = sessions.restore(COLLECTION) or self._ask_pytest(run, job, sessions)
            if listing.one_session:
                sessions.report_restored_coverage()
                is_own = self._own_share(run, [self.project.id], [])
                return _one_session(run, job, sessions, listing.one_session) if is_own else PASSED
            listed, outcome, sessions.conftests = listing.files, _outcome(listing), listing.conftests
            start_up = 0.0 if run.options.census else listing.start_up
        # Shards may have different footprints, and must all come to the same groups.
        spread = bool(run.shard) or is_spread(run, self.project)
        trial = sessions.batch.trial
        listed = [name for name in listed if trial.only is None or name in trial.only]
        tied = cache(lambda: ties.tied_groups(run.workspace.root, listed, self.project.together, spread=spread))
        own = self._own_share(run, listed, tied() if run.shard else [])
        parts = sessions.parts = Parts(sessions.batch, run.options, own, tied)
        names = parts.names
        sessions.probe = None if trial.probe is None else Probe(trial.probe, len(names))
        sessions.places = {name: place for place, name in enumerate(names, 1)}
        run.emit(events.PiecesListed(sessions.batch, len(names)))
        with _RESTORING:
            is_stopping = run.projects[self.project.id].supervisor.stopping
            hits, misses = sessions.cache.lookup_files([] if is_stopping else names, tied, sessions.conftests)
            if misses and not (run.shard or only_file) and sessions.restore(self.project.id):
                hits, misses = [], {}  # it turned out to need one session, whose pass holds
            for hit in hits:
                sessions.accept(hit)
            sessions.report_restored_coverage()
        if sessions.one_session:
            return Reunite(sessions, sessions.one_session).run(run, job)
        if misses:
            job.add(self._tasks(run, job.task, sessions, misses, tied(), start_up))
        return CANCELLED if is_stopping else outcome

    def _ask_pytest(self, run: Run, job: Job, sessions: Sessions) -> SessionOutcome:
        sessions.worker(job, forks=True)
        if is_spread(run, self.project) and (
            further := range(1, _likely_files(self.project.paths, run.budget.workers))
        ):
            ids, spec = (f"warm-up-{number}:{self.project.id}" for number in further), WarmUp(sessions)
            job.add(Task(id, spec, resources=job.task.resources, optional=True) for id in ids)
        return sessions.run(job, {"kind": "files", "name": COLLECTION}, forks=True)[0]

    def _own_share(self, run: Run, names: list[str], tied: list[list[str]]) -> list[str]:
        """Those that this shard runs. Files that are tied go where the first of them does."""
        if not run.shard:
            return names
        share, leaders = run.shard.shares[self.project.id], {name: group[0] for group in tied for name in group}
        (run.folder.blobs(run.projects[self.project.id].batch.name) / LISTED).write_bytes(msgspec.json.encode(names))
        return [name for name in names if share.holds(leaders.get(name, name))]

    def _tasks(
        self, run: Run, collect: Task, sessions: Sessions, due: dict[str, Miss], tied: list[list[str]], start_up: float
    ) -> list[Task]:
        """A warm pytest can import more but not less, so files that share fewer imports are of a lower tier.

        With several workers, long files go first; and of those that have never run, parts and large files. Those that
        are to `start_first` do so whatever they import.
        """
        from tiercel.process.preload import preloads

        project, spread = self.project, is_spread(run, self.project)
        seconds = {sessions.path(name): miss.seconds for name, miss in due.items()}
        files = {sessions.path(name): sessions.path(sessions.parts.file(name)) for name in due}
        sizes = {path: os.path.getsize(file) if os.path.isfile(file) else 0 for path, file in files.items()}
        parts = {path for path, file in files.items() if path != file}
        ranks = {sessions.path(name): rank for rank, name in enumerate(project.start_first)}
        first = sorted((path for path in files if spread and files[path] in ranks), key=lambda path: ranks[files[path]])
        groups = [list(map(sessions.path, group)) for group in tied if group[0] in due] + [[path] for path in parts]
        loners = [sessions.path(name) for name, miss in due.items() if miss.unstored or run.options.fail_fast]
        grouping = Grouping(
            sizes,
            seconds,
            groups,
            workers=run.budget.workers if spread else 1,
            start_up=start_up,
            loners=[*loners, *first],
            most=len(due) if project.max_groups == "none" else project.max_groups,
        )
        conftests = list(map(sessions.path, sessions.conftests))
        of_files = preloads(project, run.workspace.sources, list(files.values()), conftests)
        imports = {path: of_files[file] for path, file in files.items()}
        imports |= dict.fromkeys(first, min(imports.values(), key=len))
        order = sorted(sizes, key=lambda path: (path in parts, sizes[path]), reverse=True) if spread else sizes
        tasks, ids = [], {path: f"test:{project.id}:{sessions.name(path)}" for path in sizes}
        for path in dict.fromkeys([*first, *order]):
            estimate = (seconds[path] or float("inf")) if spread else 0.0
            spec = RunFile(sessions, grouping, path, imports, estimate, ids.values())
            tier = len(imports[path])
            tasks.append(Task(ids[path], spec, after=[collect.id], resources=collect.resources, tier=tier))
        return tasks


class WarmUp(Kind, frozen=True):
    """Starts a further worker while the first lists the files."""

    sessions: Sessions

    def run(self, run: Run, job: Job) -> Outcome:
        if not self.sessions.is_listed:
            self.sessions.worker(job, forks=True)
        return PASSED


class RunFile(Kind, frozen=True):
    """Runs a test file, in a session of its own or with those that have to share one. Their tasks then do nothing."""

    sessions: Sessions
    grouping: Grouping
    path: str
    imports: Mapping[str, list[Import]]
    """What the warm pytest may import before it forks for each file."""
    seconds: float
    siblings: Collection[str]
    """The tasks of all the project's files that have to run."""

    def estimate(self, run: Run) -> float:
        return self.seconds

    def run(self, run: Run, job: Job) -> Outcome:
        """The results are for `FinishProject` to judge, since they may yet give way to those of one session."""
        worker = job.slots[0].number
        unit = self.grouping.take(self.path, worker) or self.grouping.take_waiting(worker)
        while unit and not self.sessions.one_session:
            if run.cancellation.starts_nothing(self.sessions.project.id):
                return CANCELLED
            unit = self._run_some(run, job, unit) or self.grouping.take_waiting(worker)
        return PASSED

    def _run_some(self, run: Run, job: Job, unit: Unit) -> Unit | None:
        """Returns the rest of the unit, if its files run apart."""
        sessions, grouping = self.sessions, self.grouping
        sessions.limit_preloading(job, len(self._shared_imports(unit)))
        began = time.monotonic()
        request = self._request(run, job, unit)
        may_part = len(request.get("next", unit.paths if unit.may_hand_back else ())) > 1
        attempt = partial(sessions.run, job, request, forks=len(self.siblings) > 1, may_part=may_part)
        session, ledger = attempt()
        if session.dropped == "repeat":
            session, ledger = attempt()
        is_probing = "trials" in request and not request["trials"]["hands_back"]
        grouping.note_trials(ledger.trials, unit.paths if ledger.is_handed_back else (), is_probing=is_probing)
        if session.one_session and session.one_session is sessions.one_session:  # the first to find that
            spec, id = Reunite(sessions, session.one_session), f"reunite:{sessions.project.id}"
            job.add([Task(id, spec, after=self.siblings, resources=job.task.resources)])
        if session.one_session or ledger.is_handed_back:
            return None
        piece, done = session.result, set(map(sessions.path, session.result.names))
        if session.dropped:
            grouping.part(done, is_apart=unit.apart)
            return unit if unit.apart else None
        phases = defaultdict(float, piece.phases)
        set_up = phases["first set-up"]
        grouping.note_duration(done, seconds_of(piece) - set_up, phases["start-up"] + set_up)
        outside_tests = time.monotonic() - began - seconds_of(piece)
        grouping.note_fork(outside_tests, [case.seconds for case in piece.cases])
        rest = [path for path in unit.paths if path not in done]
        return structs.replace(unit, paths=rest) if rest else None

    def _shared_imports(self, unit: Unit) -> list[Import]:
        return min((self.imports[path] for path in unit.paths), key=len)

    def _request(self, run: Run, job: Job, unit: Unit) -> RunTests:
        request: RunTests = {"kind": "run", "name": self.sessions.name(unit.paths[0]), "files": unit.paths}
        request["tied"], request["apart"] = unit.tied and ties.has_marks(unit.paths), unit.apart
        if part := self.sessions.parts.get(request["name"]):
            request["files"] = [self.sessions.path(part.file)]
            request["part"] = {"number": part.number, "starts": list(part.starts)}
        request["conftests"] = list(map(self.sessions.path, self.sessions.conftests))
        if tested := self.sessions.batch.trial.tested:
            request["tested"] = list(map(self.sessions.path, tested))
        probe = self.sessions.probe
        if unit.apart:
            request["reverse"] = bool(probe)
            first, *others = unit.paths[:-1] or unit.paths  # the fixtures are held for as long as a file waits
            if self.grouping.least_seconds:
                request["next"] = [first, *self.grouping.enough_for_a_fork(first, others)]
        elif len(unit.paths) == 1 or unit.may_hand_back:
            request["preload"] = self._shared_imports(unit)
            if unit.may_hand_back and self.grouping.has_more:
                seconds = min(max(_REPEATED_SECONDS / len(self.siblings), _LEAST_SECONDS), _MOST_SECONDS)
                hands_back = not (probe and probe.repeats_fixtures)
                request["trials"] = {"seconds": seconds, "known": self.grouping.trials, "hands_back": hands_back}
        if len(self.siblings) > 1 and is_spread(run, self.sessions.project):
            request["worker"] = worker_identity(run, job.slots[0].number)
        return request


class Reunite(Kind, frozen=True):
    """Runs a project again as one session, after one of its files has shown that it needs that."""

    sessions: Sessions
    needed: OneSession

    def run(self, run: Run, job: Job) -> Outcome:
        if run.shard:  # the other shards have their files already
            fix = 'Give it isolation = "project", so that one shard runs it whole.'
            cause = f"{self.sessions.project.id} cannot be divided by file: {self.needed['reason']}"
            return Outcome.of([Problem(f"{cause}. {fix}")])
        self.sessions.discard_results()
        return _one_session(run, job, self.sessions, self.needed)


def _one_session(run: Run, job: Job, divided: Sessions, needed: OneSession) -> Outcome:
    run.emit(events.Undivided(divided.batch, needed["reason"]))
    return RunProject(ties.as_one_session(divided.project, needed), divided).run(run, job)


def _estimate(run: Run, project: Project) -> float:
    """Where batches run one at a time, their order saves nothing, so they keep that of the configuration."""
    return (run.cache.last_seconds(project) or 0.0) if run.budget.batches > 1 else 0.0


def _outcome(session: SessionOutcome) -> Outcome:
    return PASSED if session.result.status == "passed" else FAILED


def _is_one_test(batch: Batch) -> bool:
    return len(batch.targets) == 1 and "::" in batch.targets[0]


def _likely_files(paths: Sequence[Path], most: int) -> int:
    """How many workers, up to `most`, are likely to find work, by the usual names of test files."""
    names = (name for top in paths for _, _, names in walk(top) for name in names)
    test_files = (name for name in names if "test" in name and name != "conftest.py")
    return min(most, max(len(paths), len(list(islice(test_files, most)))))
