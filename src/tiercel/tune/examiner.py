"""Compares one project's trials with plain pytest's outcomes, and changes the plan where they differ."""

from __future__ import annotations

import time
from collections import Counter
from functools import partial

from tiercel.evidence.results import BatchResult
from tiercel.tune.division import Division
from tiercel.tune.draft import Draft
from tiercel.tune.outcomes import Difference, Reference
from tiercel.tune.progress import Steps
from tiercel.tune.search import Search
from tiercel.tune.trials import Session, Trial, Trials
from tiercel.words import plural, some

_SEARCH_SECONDS, _SEARCH_RUNS = 180.0, 10
"""The search for causes may take so long, or as long as so many runs of the project."""


class _OutOfTime(Exception):
    pass


class Examiner:
    def __init__(self, whole: BatchResult, draft: Draft, trials: Trials, steps: Steps) -> None:
        """`whole` is the project's result as one session."""
        self._id = whole.project
        self._whole = whole
        self._draft = draft
        self._steps = steps
        self._warn = partial(steps.say, "Unsteady", colour="yellow")
        self.reference = Reference(whole)
        self._search = Search(trials, self._id, self.reference, self._check_time)
        self._seconds_left = max(_SEARCH_SECONDS, _SEARCH_RUNS * whole.seconds)
        self._deadline = 0.0
        self._strikes: Counter[str] = Counter()
        """How often each file has differed for no cause that was found."""

    @property
    def _division(self) -> Division:
        return self._draft.divisions[self._id]

    @_division.setter
    def _division(self, division: Division) -> None:
        self._draft.divisions[self._id] = division

    def examine(self, trial: Trial, is_last: bool) -> bool:
        """Returns whether the project gave plain pytest's outcomes. If not, it changes the plan where it can."""
        result, reference = trial.results[self._id], self.reference
        differing = reference.differences(result)
        expected = {problem.message for problem in self._whole.every_problem}
        problems = [problem for problem in result.every_problem if problem.message not in expected]
        if not (differing or problems) and result.status in ("passed", "failed"):
            return True
        cause = problems[0].message.rstrip(".") if problems else f"it ended as {result.status}"
        if differing:
            cause = f"{next(iter(differing.values()))[0].test} differs, for no cause that was found"
        is_cut_short = result.unstarted or not differing
        if is_last or is_cut_short or self._division.isolation == "project":
            return self._step_back(trial, differing, cause)
        self._deadline = time.monotonic() + self._seconds_left
        try:
            for file, differences in differing.items():
                self._explain(file, differences, trial)
        except _OutOfTime:
            self._division = Division.one_session(f"{plural(len(differing), 'file')} need others: {some([*differing])}")
        self._seconds_left = self._deadline - time.monotonic()
        return not reference.differences(result)

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def _explain(self, file: str, differences: list[Difference], trial: Trial) -> None:
        search, division = self._search, self._division
        if division.isolation == "project":
            return
        sessions = [session for session in trial.sessions[self._id] if file in session.files]
        if len(sessions) > 1:
            self._division = division.unsplit(frozenset([file]))
            return
        self._steps.say("Searching", f"for why {differences[0].test} differs")
        steady, unsteady = search.alone(file, division)
        self._note_chance(unsteady)
        if steady:
            self._explain_order(file, steady)
            return
        left = [difference for difference in differences if difference.test not in self.reference.by_chance]
        is_regrouped = not (sessions and division.group_of(file) <= sessions[0].files)
        if left and not (is_regrouped or (trial.is_probe and sessions[0].has_costly_fixture)):
            self._explain_company(file, left[0], sessions[0], trial)

    def _explain_order(self, file: str, differences: list[Difference]) -> None:
        """For a file whose tests differ alone. Each may have a cause of its own."""
        search = self._search
        while differences and (division := self._division).isolation == "file":
            first, *differences = differences
            if tie := search.dependence(file, division, first):
                self._division = division.tied(tie.files, tie.cause)
                still = search.alone(file, self._division)[0] if differences else []
                differences = [difference for difference in differences if difference in still]
            elif search.varies(file, division, first):
                self._note_chance([first])
            else:
                self._division = Division.one_session(f"{first.test} {first.expected} only there")

    def _explain_company(self, file: str, difference: Difference, session: Session, trial: Trial) -> None:
        """For a file that is right alone. Each time that it differs for no known cause, it gets less company."""
        division, short = self._division, self.reference.short
        test = short([difference.test])
        others = (
            other for project in self._draft.divisions for other in trial.sessions[project] if other is not session
        )
        met = sorted((other for other in others if session.overlap(other) > 0), key=session.overlap, reverse=True)
        strangers = {other.project for other in met} - {self._id}
        if strangers and self._draft.moved.keys() & {self._id, *strangers}:
            return  # it met a project that it will meet no more
        search = self._search
        if self._strikes[file] == 0 and (collision := search.collision(file, difference, self._draft.divisions, met)):
            cause = f"{test} differs while {short(collision.files)} runs beside it"
            if collision.project == self._id:
                self._division = division.tied({file, *collision.files}, cause)
            else:
                self._draft.keep_apart([self._id, collision.project], cause)
            self._strikes[file] += 1
            return
        self._strikes[file] += 1
        if self._strikes[file] == 1:
            self._warn(f"{difference.test} differed once, but neither alone nor beside the same files")
        elif not any(file in group for group in division.groups):
            self._division = division.tied([file], f"{test} differs if it shares a process")
        else:
            self._step_back(trial, {file: [difference]}, f"{test} differs while other tests run beside it")

    def _step_back(self, trial: Trial, differing: dict[str, list[Difference]], cause: str) -> bool:
        """Takes the next coarser way for the whole project. True if none is left, so that chance is the cause."""
        division = self._division
        if division.parallel and division.isolation == "file":
            self._division = Division(False, ties=division.ties, max_groups=division.max_groups, cause=cause)
        elif len(trial.results) > 1 and not (self._draft.in_turn or self._id in self._draft.moved):
            self._draft.move(self._id, cause)
        elif division.parallel or division.isolation == "file":
            self._division = Division.one_session(cause)
        else:
            self._note_chance([difference for own in differing.values() for difference in own])
            return True
        return False

    def _note_chance(self, differences: list[Difference]) -> None:
        reference = self.reference
        if tests := [
            test for test in dict.fromkeys(each.test for each in differences) if test not in reference.by_chance
        ]:
            self._warn(f"the outcome of {some(tests)} varies from run to run, so it is not compared")
            reference.by_chance.update(tests)
