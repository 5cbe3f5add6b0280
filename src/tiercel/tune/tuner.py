"""Comes to a plan: divides the projects as finely as can be, and then undoes what changes an outcome."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import partial
from itertools import count

from tiercel.config.model import Project
from tiercel.environments import xdist
from tiercel.graph.plan import Plan
from tiercel.tree import within
from tiercel.tune import balance
from tiercel.tune.division import Division
from tiercel.tune.draft import Draft
from tiercel.tune.examiner import Examiner
from tiercel.tune.progress import Steps
from tiercel.tune.sharing import Sharing, Usage
from tiercel.tune.trials import Trial, Trials
from tiercel.words import plural, some

_MOST_ROUNDS = 6
_PROBE_SECONDS = 10.0
_PATIENCE_SECONDS, _PATIENCE_TIMES = 5.0, 5
"""A session is stuck if nothing happens for that long, plus so many times the longest wait under plain pytest."""
_MEMORY_MARGIN, _MEMORY_STEP = 1.25, 64 << 20


class Tuner:
    """Call `tune`. The attributes then hold the plan, and the trials that it rests on."""

    reference: Trial
    final: Trial

    def __init__(self, plan: Plan, projects: list[Project], trials: Trials, steps: Steps) -> None:
        """It tunes these `projects` of the plan."""
        self._workspace = plan.workspace
        self._projects = {project.id: project for project in projects}
        self._trials = trials
        self._steps = steps
        self._say = partial(steps.say, colour="yellow")
        self._examiners: dict[str, Examiner] = {}
        self.draft = Draft(plan.workspace, trials)
        self.divisions = self.draft.divisions
        self._coarsened: set[str] = set()
        self.worker_memory = 0
        """Where that is more than `auto` allows so far."""

    def tune(self) -> None:
        self._trials.collect(self._projects, "to collect the tests")
        usage = self._run_reference()
        if not self._examiners:
            return
        self.divisions.update({id: Division.finest(self._projects[id]) for id in self._examiners})
        self._check_untried()
        tried, workers = self.draft.state(), self._trials.budget.workers
        probes = {id: max(_PROBE_SECONDS, self.reference.results[id].seconds) for id in self.divisions}
        title = f"each file apart, on {plural(workers, 'worker')}"
        trial = self._trials.whole(self.divisions, title, probes=probes)
        if any(session.has_costly_fixture for own in trial.sessions.values() for session in own):
            tried = None  # a run shares those fixtures in its own way
        for round_ in count(1):
            unproven = self._accept_one_sessions(trial)
            self._part_sharers(Sharing(self._workspace, usage, Usage(trial)))
            is_last = round_ >= _MOST_ROUNDS
            wrong = [id for id in self.divisions if id in unproven or not self._examiners[id].examine(trial, is_last)]
            for id, division in self.divisions.items() if trial.is_probe else ():
                if division.isolation == "file" and division.parallel:
                    self.divisions[id] = balance.balanced(id, division, self.reference, trial, workers)
            if not wrong and self.draft.state() == tried:
                self._keep_bound(trial)
                self._keep_gates(trial)
            if self._is_reference() or (not wrong and self.draft.state() == tried):
                break
            tried, trial = self.draft.state(), self._trials.whole(self.divisions, "the plan")
        self.final = self.reference if self._is_reference() else trial

    @property
    def has_unsteady_tests(self) -> bool:
        return any(examiner.reference.by_chance for examiner in self._examiners.values())

    def _is_reference(self) -> bool:
        is_undivided = all(each.isolation == "project" and not each.parallel for each in self.divisions.values())
        return is_undivided and (bool(self.draft.in_turn) or len(self.divisions) == 1)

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
            self._examiners[id] = Examiner(result, self.draft, self._trials, self._steps)
            longest = max(case.seconds for case in result.cases)
            longest += result.phases["start-up"] + result.phases["collection"]
            self._trials.patience[id] = _PATIENCE_SECONDS + _PATIENCE_TIMES * longest
        peak = max((trial.results[id].peak_memory_bytes or 0 for id in self._examiners), default=0)
        if (size := -(-int(peak * _MEMORY_MARGIN) // _MEMORY_STEP) * _MEMORY_STEP) > self._trials.worker_memory:
            self.worker_memory = size
            self._trials.allow_memory(size)
        return Usage(trial)

    def _check_untried(self) -> None:
        """Checks are left out: a linter needs nothing for itself."""
        projects = [project for project in self._workspace.projects.values() if not (project.skipped or project.check)]
        orders = Counter(project.order for project in projects)
        if untried := [each.id for each in projects if orders[each.order] > 1 and each.id not in self.divisions]:
            self.draft.run_in_turn(f"not tried beside the others: {some(untried)}")

    def _keep_bound(self, trial: Trial) -> None:
        """Each project is made coarser once. A further trial would mostly show the machine's noise."""
        for id in self.divisions.keys() - self._coarsened if not trial.is_probe else ():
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
            for id in ids - self.draft.moved.keys():
                by_order[self._workspace.projects[id].order].append(id)
            for rivals in (rivals for rivals in by_order.values() if len(rivals) > 1):
                self.draft.keep_apart(rivals, f"{some(sorted(rivals))} share {name}")
            for id in ids & self.divisions.keys():
                own, division = [session for session in sessions if session.project == id], self.divisions[id]
                if len(own) > 1 and division.isolation == "file":
                    files = frozenset().union(*(session.files for session in own))
                    is_one = len(files) == 1
                    self.divisions[id] = (
                        division.unsplit(files) if is_one else division.tied(files, f"they share {name}")
                    )
