"""Comes to a plan: divides the projects as finely as can be, and then undoes what changes an outcome."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import partial
from itertools import count

from tiercel.config.model import Project
from tiercel.environments import xdist
from tiercel.graph.plan import Plan
from tiercel.tree import within
from tiercel.tune import balance
from tiercel.tune.division import Division
from tiercel.tune.outcomes import Difference, Reference
from tiercel.tune.progress import Steps
from tiercel.tune.search import Search
from tiercel.tune.sharing import Sharing, Usage
from tiercel.tune.trials import Session, Trial, Trials
from tiercel.words import plural, some

_MOST_ROUNDS = 6
_SEARCH_SECONDS, _SEARCH_RUNS = 180.0, 10
"""The search for a project's causes may take so long, or as long as so many of its runs."""
_PROBE_SECONDS = 10.0
_PATIENCE_SECONDS, _PATIENCE_TIMES = 5.0, 5
"""A session is stuck if nothing happens for that long, plus so many times the longest wait under plain pytest."""
_MEMORY_MARGIN, _MEMORY_STEP = 1.25, 64 << 20


class _OutOfTime(Exception):
    pass


class Tuner:
    """Call `tune`. The attributes then hold the plan, and the trials that it rests on."""

    reference: Trial
    final: Trial
    _apart: Trial

    def __init__(self, plan: Plan, projects: list[Project], trials: Trials, steps: Steps) -> None:
        """It tunes these `projects` of the plan."""
        self._workspace = plan.workspace
        self._projects = {project.id: project for project in projects}
        self._trials = trials
        self._steps = steps
        self._say = partial(steps.say, colour="yellow")
        self._references: dict[str, Reference] = {}
        self._searches: dict[str, Search] = {}
        self._seconds_left: dict[str, float] = {}
        self._deadline = 0.0
        self._coarsened: set[str] = set()
        self._strikes: Counter[tuple[str, str]] = Counter()
        """How often each file has differed for no cause that was found."""
        self.divisions: dict[str, Division] = {}
        self.worker_memory = 0
        """Where that is more than `auto` allows so far."""
        self.in_turn = ""
        """Why projects must not run side by side, if so."""
        self.moved: dict[str, tuple[int, str]] = {}
        """The projects that get an order of their own, with the cause."""

    def tune(self) -> None:
        self._trials.collect(self._projects, "to collect the tests")
        usage = self._run_reference()
        if not self._references:
            return
        self.divisions = {id: Division.finest(self._projects[id]) for id in self._references}
        self._check_untried()
        tried, workers = self._plan(), self._trials.budget.workers
        probes = {id: max(_PROBE_SECONDS, self.reference.results[id].seconds) for id in self.divisions}
        title = f"each file apart, on {plural(workers, 'worker')}"
        trial = self._apart = self._trials.whole(self.divisions, title, probes=probes)
        if any(session.has_costly_fixture for own in trial.sessions.values() for session in own):
            tried = None  # a run shares those fixtures in its own way
        for round_ in count(1):
            unproven = self._accept_one_sessions(trial)
            self._part_sharers(Sharing(self._workspace, usage, Usage(trial)))
            is_last = round_ >= _MOST_ROUNDS
            wrong = [id for id in self.divisions if id in unproven or not self._examine(id, trial, is_last=is_last)]
            for id, division in self.divisions.items() if trial is self._apart else ():
                if division.isolation == "file" and division.parallel:
                    self.divisions[id] = balance.balanced(id, division, self.reference, trial, workers)
            if not wrong and self._plan() == tried:
                self._keep_bound(trial)
                self._keep_gates(trial)
            if self._is_reference() or (not wrong and self._plan() == tried):
                break
            tried, trial = self._plan(), self._trials.whole(self.divisions, "the plan")
        self.final = self.reference if self._is_reference() else trial

    @property
    def has_unsteady_tests(self) -> bool:
        return any(reference.by_chance for reference in self._references.values())

    def _plan(self) -> object:
        return dict(self.divisions), bool(self.in_turn), len(self.moved)

    def _is_reference(self) -> bool:
        is_undivided = all(each.isolation == "project" and not each.parallel for each in self.divisions.values())
        return is_undivided and (bool(self.in_turn) or len(self.divisions) == 1)

    # Plain pytest's outcomes

    def _run_reference(self) -> Usage:
        divisions = dict.fromkeys(self._projects, Division.one_session())
        trial = self._trials.whole(divisions, "as plain pytest runs them, in one session", in_turn=True)
        self.reference = trial
        for id in divisions:
            result = trial.results[id]
            if failed := [case.id for case in result.cases if case.failed]:
                self._say("Failing", f"{id} has {plural(len(failed), 'failure')} already: {some(failed)}")
            if result.status not in ("passed", "failed") or not any(case.collected for case in result.cases):
                cause = next((problem.message for problem in result.every_problem), "No test ran.")
                self._say("Not tuned", f"{id}: {cause} `tiercel test {id}` shows more.")
                continue
            self._references[id] = Reference(result)
            self._seconds_left[id] = max(_SEARCH_SECONDS, _SEARCH_RUNS * result.seconds)
            longest = (
                max(case.seconds for case in result.cases) + result.phases["start-up"] + result.phases["collection"]
            )
            self._trials.patience[id] = _PATIENCE_SECONDS + _PATIENCE_TIMES * longest
            self._searches[id] = Search(self._trials, id, self._references[id], self._check_time)
        peak = max((trial.results[id].peak_memory_bytes or 0 for id in self._references), default=0)
        if (size := -(-int(peak * _MEMORY_MARGIN) // _MEMORY_STEP) * _MEMORY_STEP) > self._trials.worker_memory:
            self.worker_memory = size
            self._trials.allow_memory(size)
        return Usage(trial)

    # What can be seen without a search

    def _check_untried(self) -> None:
        """Checks are left out: a linter needs nothing for itself."""
        projects = [project for project in self._workspace.projects.values() if not (project.skipped or project.check)]
        orders = Counter(project.order for project in projects)
        if untried := [each.id for each in projects if orders[each.order] > 1 and each.id not in self.divisions]:
            self._run_in_turn(f"not tried beside the others: {some(untried)}")

    def _run_in_turn(self, cause: str) -> None:
        self.in_turn = self.in_turn or cause
        self._trials.run_projects_in_turn()

    def _keep_apart(self, ids: Collection[str], cause: str) -> None:
        """Gives all but one of these projects an order of its own, which holds under every footprint."""
        for id in sorted(ids, key=lambda id: (self._can_move(id), id))[1:]:
            self._move(id, cause)

    def _move(self, id: str, cause: str) -> None:
        projects = self._workspace.projects
        if not self._can_move(id):
            self._run_in_turn(cause)
        elif id not in self.moved:
            taken = {*(project.order for project in projects.values()), *self._trials.orders.values()}
            order = self._trials.orders[id] = next(order for order in count(projects[id].order) if order not in taken)
            self.moved[id] = order, cause

    def _can_move(self, id: str) -> bool:
        """Not if anything needs it, and so counts on its order."""
        workspace = self._workspace
        needs = (workspace.needs_of(other) for other in (*workspace.projects, *workspace.tasks))
        return id in self.divisions and not any(id in each for each in needs)

    def _keep_bound(self, trial: Trial) -> None:
        """Each project is made coarser once. A further trial would mostly show the machine's noise."""
        for id in self.divisions.keys() - self._coarsened if trial is not self._apart else ():
            if self.divisions[id].isolation == "file":
                self._coarsened.add(id)
                workers = self._trials.budget.workers
                self.divisions[id] = balance.within_bound(id, self.divisions[id], self.reference, trial, workers)

    def _keep_gates(self, trial: Trial) -> None:
        """Code that runs only once another file has run in the same process is not covered apart."""
        before = self.reference
        lower = [name for name, covered in before.covered.items() if trial.covered.get(name, 0) < covered]
        if not (missed := sorted(trial.missed_gates - before.missed_gates)):
            return
        paths, domains = [self._workspace.root / name for name in lower], self._workspace.domains
        divided = [id for id, division in self.divisions.items() if division.isolation == "file"]
        own = [id for id in divided if any(within(path, domains[self._projects[id].domain].sources) for path in paths)]
        for id in own or divided:
            cause = f"its files cover less of {some(lower)} apart, and miss the gate {missed[0]}"
            self.divisions[id] = Division.one_session(cause)

    def _accept_one_sessions(self, trial: Trial) -> set[str]:
        """Returns the projects that will not run as they did in this trial.

        pytest-xdist deals tests out anew in each run, so only a project that uses it already is known to bear that.
        """
        unproven = set()
        for id in trial.undivided.keys() & self.divisions.keys():
            project, is_spread = self._projects[id], any(session.workers > 1 for session in trial.sessions[id])
            if split := frozenset(file for file in self.divisions[id].split if file in trial.undivided[id]):
                self.divisions[id] = self.divisions[id].unsplit(split)
                unproven.add(id)
                continue
            if is_spread and not xdist.is_used(trial.prefixes[id], project, project.pytest_args):
                unproven.add(id)
            self.divisions[id] = Division.one_session(trial.undivided[id], spread=is_spread and id not in unproven)
        return unproven

    def _part_sharers(self, sharing: Sharing) -> None:
        for name, sessions in sharing.contested():
            ids, by_order = {session.project for session in sessions}, defaultdict(list)
            for id in ids - self.moved.keys():
                by_order[self._workspace.projects[id].order].append(id)
            for rivals in (rivals for rivals in by_order.values() if len(rivals) > 1):
                self._keep_apart(rivals, f"{some(sorted(rivals))} share {name}")
            for id in ids & self.divisions.keys():
                own, division = [session for session in sessions if session.project == id], self.divisions[id]
                if len(own) > 1 and division.isolation == "file":
                    files = frozenset().union(*(session.files for session in own))
                    is_one = len(files) == 1
                    self.divisions[id] = (
                        division.unsplit(files) if is_one else division.tied(files, f"they share {name}")
                    )

    # Outcomes that differ

    def _examine(self, id: str, trial: Trial, *, is_last: bool) -> bool:
        """Returns whether the project gave plain pytest's outcomes. If not, it changes the plan where it can."""
        result, reference = trial.results[id], self._references[id]
        differing = reference.differences(result)
        expected = {problem.message for problem in self.reference.results[id].every_problem}
        problems = [problem for problem in result.every_problem if problem.message not in expected]
        if not (differing or problems) and result.status in ("passed", "failed"):
            return True
        cause = problems[0].message.rstrip(".") if problems else f"it ended as {result.status}"
        if differing:
            cause = f"{next(iter(differing.values()))[0].test} differs, for no cause that was found"
        is_cut_short = result.unstarted or not differing
        if is_last or is_cut_short or self.divisions[id].isolation == "project":
            return self._step_back(id, trial, differing, cause)
        self._deadline = time.monotonic() + self._seconds_left[id]
        try:
            for file, differences in differing.items():
                self._explain(id, file, differences, trial)
        except _OutOfTime:
            self.divisions[id] = Division.one_session(
                f"{plural(len(differing), 'file')} need others: {some([*differing])}"
            )
        self._seconds_left[id] = self._deadline - time.monotonic()
        return not reference.differences(result)

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def _explain(self, id: str, file: str, differences: list[Difference], trial: Trial) -> None:
        search, division = self._searches[id], self.divisions[id]
        if division.isolation == "project":
            return
        sessions = [session for session in trial.sessions[id] if file in session.files]
        if len(sessions) > 1:
            self.divisions[id] = division.unsplit(frozenset([file]))
            return
        self._steps.say("Searching", f"for why {differences[0].test} differs")
        steady, unsteady = search.alone(file, division)
        self._note_chance(id, unsteady)
        if steady:
            self._explain_order(id, file, steady)
            return
        left = [difference for difference in differences if difference.test not in self._references[id].by_chance]
        is_regrouped = not (sessions and division.group_of(file) <= sessions[0].files)
        if left and not (is_regrouped or (trial is self._apart and sessions[0].has_costly_fixture)):
            self._explain_company(id, file, left[0], sessions[0], trial)

    def _explain_order(self, id: str, file: str, differences: list[Difference]) -> None:
        """For a file whose tests differ alone. Each may have a cause of its own."""
        search = self._searches[id]
        while differences and (division := self.divisions[id]).isolation == "file":
            first, *differences = differences
            if tie := search.dependence(file, division, first):
                self.divisions[id] = division.tied(tie.files, tie.cause)
                still = search.alone(file, self.divisions[id])[0] if differences else []
                differences = [difference for difference in differences if difference in still]
            elif search.varies(file, division, first):
                self._note_chance(id, [first])
            else:
                self.divisions[id] = Division.one_session(f"{first.test} {first.expected} only there")

    def _explain_company(self, id: str, file: str, difference: Difference, session: Session, trial: Trial) -> None:
        """For a file that is right alone. Each time that it differs for no known cause, it gets less company."""
        division, short = self.divisions[id], self._references[id].short
        test = short([difference.test])
        others = (other for project in self.divisions for other in trial.sessions[project] if other is not session)
        met = sorted((other for other in others if session.overlap(other) > 0), key=session.overlap, reverse=True)
        if any(other.project != id and not self.moved.keys().isdisjoint([id, other.project]) for other in met):
            return  # it met a project that it will meet no more
        search = self._searches[id]
        if self._strikes[id, file] == 0 and (collision := search.collision(file, difference, self.divisions, met)):
            cause = f"{test} differs while {short(collision.files)} runs beside it"
            if collision.project == id:
                self.divisions[id] = division.tied({file, *collision.files}, cause)
            else:
                self._keep_apart([id, collision.project], cause)
            self._strikes[id, file] += 1
            return
        self._strikes[id, file] += 1
        if self._strikes[id, file] == 1:
            self._say("Unsteady", f"{difference.test} differed once, but neither alone nor beside the same files")
        elif not any(file in group for group in division.groups):
            self.divisions[id] = division.tied([file], f"{test} differs if it shares a process")
        else:
            self._step_back(id, trial, {file: [difference]}, f"{test} differs while other tests run beside it")

    def _step_back(self, id: str, trial: Trial, differing: dict[str, list[Difference]], cause: str) -> bool:
        """Takes the next coarser way for the whole project. True if none is left, so that chance is the cause."""
        division = self.divisions[id]
        if division.parallel and division.isolation == "file":
            self.divisions[id] = Division(False, ties=division.ties, max_groups=division.max_groups, cause=cause)
        elif len(trial.results) > 1 and not (self.in_turn or id in self.moved):
            self._move(id, cause)
        elif division.parallel or division.isolation == "file":
            self.divisions[id] = Division.one_session(cause)
        else:
            self._note_chance(id, [difference for own in differing.values() for difference in own])
            return True
        return False

    def _note_chance(self, id: str, differences: list[Difference]) -> None:
        reference = self._references[id]
        if tests := [
            test for test in dict.fromkeys(each.test for each in differences) if test not in reference.by_chance
        ]:
            self._say("Unsteady", f"the outcome of {some(tests)} varies from run to run, so it is not compared")
            reference.by_chance.update(tests)
