"""Finds the session fixtures that must not be set up again for each test file.

One that is quick, and has no effect outside its process, is simply repeated: nobody can tell. For any other, the runner
gives many files to one session; see `fixture_sharing`.
"""

from __future__ import annotations

from collections.abc import Generator
from os import _exit
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from .. import log
from ..effects import Effects
from ..plugin.main import SessionPlugin
from .fixtures import WIDE, RepeatedTeardowns, named_by, shared_name
from .forking import Watch
from .jobs import Jobs
from .trial import fork_trial

if TYPE_CHECKING:
    from ..protocol import Trials


class FixtureTrials:
    """Tries each shared fixture in a fork before it is set up, and hands the job back if it must not be repeated."""

    def __init__(self, trials: Trials, jobs: Jobs, watch: Watch, plugin: SessionPlugin) -> None:
        self._seconds = trials["seconds"]
        self._hands_back = trials["hands_back"]
        self._tried = {name for name, has_passed in trials["known"].items() if has_passed}
        self._failed = trials["known"].keys() - self._tried
        self._jobs = jobs
        self._watch = watch
        self._plugin = plugin
        self._on_trial: list[tuple[Any, Any]] | None = None
        """In the fork of a trial, each fixture that was set up, with its request."""
        self._depth = 0
        self._has_run_a_test = False
        self._so_far = Effects(watch.temp, watch.own)
        """Until the first test. A job that is handed back imports its file again."""
        self._teardowns = RepeatedTeardowns(watch.own, plugin)
        self._teardowns.names.update(self._tried)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(self._teardowns)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Tries the fixtures that later tests name, while no test has run and the job can still be handed back."""
        seen = set(self._tried)
        for place, item in enumerate(session.items):
            if new := named_by(item, self._plugin.test_files) - seen:
                seen |= new
                if place and self._try(session.config, min(new & self._failed or new), is_sure=False):
                    item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
                    _exit(0)  # it was skipped

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        is_only_one = False
        if self._on_trial is not None:
            if fixturedef.scope not in WIDE and not self._depth:
                self._pass_trial()
        elif (
            name := shared_name(fixturedef, request.param_index, self._plugin.test_files)
        ) and name not in self._tried:
            self._tried.add(name)
            is_only_one = self._try(request.config, name, is_sure=True)
        self._depth += 1
        outcome = yield
        self._depth -= 1
        if self._on_trial is not None:
            if outcome.excinfo:
                _exit(0 if issubclass(outcome.excinfo[0], pytest.skip.Exception) else 1)
            self._on_trial.append((fixturedef, request))
            if is_only_one:
                self._pass_trial()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        if self._on_trial is not None:
            self._pass_trial()
        self._end_hand_back()
        yield

    def pytest_runtest_logfinish(self) -> None:
        self._end_hand_back()

    def _end_hand_back(self) -> None:
        if not self._has_run_a_test:
            self._has_run_a_test = True
            self._so_far.stop()

    def _try(self, config: pytest.Config, fixture: str, *, is_sure: bool) -> bool:
        """True in the fork. Unless it `is_sure` to set the fixture up, a pass proves nothing."""
        try:
            record = self._plugin.descriptor
            has_passed = fixture not in self._failed and fork_trial(self._jobs, self._watch, self._seconds, record)
        except OSError as error:
            log.debug("%s cannot be tried: %s", fixture, error)
            return False
        if has_passed is None:
            self._on_trial = []
            return True
        is_handed_back = self._hands_back and not (has_passed or self._has_run_a_test or self._so_far.first())
        if is_sure and has_passed:
            self._teardowns.names.add(fixture)
        if is_sure or not has_passed:
            self._plugin.note({"event": "trial", "fixture": fixture, "passed": has_passed, "quit": is_handed_back})
        if is_handed_back:
            self._plugin.hand_back(config)
        return False

    def _pass_trial(self) -> NoReturn:
        """The teardown is on trial too."""
        try:
            for fixture, request in reversed(self._on_trial or []):
                fixture.finish(request)
        except BaseException:
            _exit(1)
        _exit(0)
