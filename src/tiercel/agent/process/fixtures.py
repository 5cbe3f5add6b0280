"""Sets session fixtures up once for each worker, though each test file has a process of its own.

A fixture that is quick, and has no effect outside its process, is simply repeated: nobody can tell. `FixtureTrials`
finds the others. The runner then gives many files to one session, in which `FixtureSharing` forks for each file.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Generator
from itertools import chain
from os import _exit
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from .. import log
from ..children import Measurement
from ..compat import pytest_internals
from ..compat.pytest_frames import is_pytest
from ..observer.seen import AGENT
from ..plugin.main import SessionPlugin
from .forking import Watch
from .jobs import Jobs, hold_interrupts
from .trial import fork_trial

if TYPE_CHECKING:
    from ..protocol import Trials

_WIDE = ("session", "package")
_SECONDS_TO_END = 1.0


def _shared_name(fixture: Any, parameter: int, test_files: dict[str, bool]) -> str | None:
    """Names a fixture that plain pytest would set up once for several files. pytest's own are left out."""
    if fixture.scope not in _WIDE:
        return None
    module = getattr(fixture.func, "__module__", None) or ""
    file = getattr(getattr(fixture.func, "__code__", None), "co_filename", "")
    return (
        f"{fixture.argname}[{parameter if fixture.params else 0}] in {file}"
        if _is_foreign(module) and not test_files.get(file)
        else None
    )


def _named_by(item: pytest.Item, test_files: dict[str, bool]) -> set[str]:
    """The shared fixtures that a test is known to need. It may ask for more as it runs."""
    parameters = getattr(getattr(item, "callspec", None), "indices", {})
    fixtures = pytest_internals.fixtures_of(item)
    return set(filter(None, (_shared_name(each, parameters.get(each.argname, 0), test_files) for each in fixtures)))


def _comes_and_goes(fixture: Any, test_files: dict[str, bool]) -> bool:
    """Whether pytest tears a shared fixture down within a session, so that only its own order sets it up least."""
    return (fixture.scope == "package" or len(fixture.params or ()) > 1) and bool(_shared_name(fixture, 0, test_files))


class FixtureTrials:
    """Tries each shared fixture in a fork before it is set up, and hands the job back if it must not be repeated."""

    def __init__(self, trials: Trials, jobs: Jobs, watch: Watch, plugin: SessionPlugin) -> None:
        self._seconds = trials["seconds"]
        self._tried = {name for name, has_passed in trials["known"].items() if has_passed}
        self._failed = trials["known"].keys() - self._tried
        self._jobs = jobs
        self._watch = watch
        self._plugin = plugin
        self._on_trial: list[tuple[Any, Any]] | None = None
        """In the fork of a trial, each fixture that was set up, with its request."""
        self._depth = 0
        self._has_run_a_test = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Tries the fixtures that later tests name, while no test has run and the job can still be handed back."""
        seen = set(self._tried)
        for place, item in enumerate(session.items):
            if new := _named_by(item, self._plugin.test_files) - seen:
                seen |= new
                if place and self._try(session.config, min(new & self._failed or new), is_sure=False):
                    item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
                    _exit(0)  # it was skipped

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        is_only_one = False
        if self._on_trial is not None:
            if fixturedef.scope not in _WIDE and not self._depth:
                self._pass_trial()
        elif (
            name := _shared_name(fixturedef, request.param_index, self._plugin.test_files)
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
        self._has_run_a_test = True
        yield

    def pytest_runtest_logfinish(self) -> None:
        self._has_run_a_test = True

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
        is_handed_back = not has_passed and not self._has_run_a_test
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


class FixtureSharing:
    """Runs a session's files apart from each other, each in a fork of a process that holds the session fixtures.

    That process has collected every file and run the first, as an xdist worker might have. Each fork runs one more, and
    ends the session. A fork that sets up a further fixture holds them from then on. Where a fork could be noticed, or
    the end of the session has an effect outside the process, the files that remain run together.
    """

    def __init__(self, jobs: Jobs, watch: Watch, plugin: SessionPlugin, measurement: Measurement | None) -> None:
        self._jobs = jobs
        self._watch = watch
        self._plugin = plugin
        self._measurement = measurement
        self._waiting: dict[str, list[pytest.Item]] = {}
        """The tests of each file that has yet to run, in the order in which the files end under plain pytest."""
        self._places: dict[pytest.Item, int] = {}
        self._held: set[str] = set()
        self._is_holder = True
        """Whether this process has something that the later files need. The first has the collection."""
        self._relieved: str | None = None
        """A file by which a fork tells its parent that it takes all later jobs."""
        plugin.postpone_collected()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        watch, was_setting_up = self._watch, self._watch.is_setting_up
        if name := _shared_name(fixturedef, request.param_index, self._plugin.test_files):
            self._held.add(name)
            self._is_holder = watch.is_setting_up = True
        yield
        watch.is_setting_up = was_setting_up

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        self._watch.is_setting_up = False
        self._places = {item: place for place, item in enumerate(session.items)}
        for item in session.items:
            self._waiting.setdefault(str(item.path), []).append(item)
        self._waiting = dict(sorted(self._waiting.items(), key=lambda pair: self._places[pair[1][-1]]))
        loops = session.config.hook.pytest_runtestloop.get_hookimpls()
        own_loops = [loop for loop in loops if not (loop.hookwrapper or getattr(loop, "wrapper", False))]
        has_other_loop = any(_is_foreign(loop.function.__module__) for loop in own_loops)
        fixtures = {fixture for item in session.items for fixture in pytest_internals.fixtures_of(item)}
        needs_order = any(_comes_and_goes(fixture, self._plugin.test_files) for fixture in fixtures)
        if len(self._waiting) < 2 or session.testsfailed or has_other_loop or needs_order:
            self._plugin.claim(session, None)
            return None
        while self._run_next_file(session) and self._hold(session):
            pass
        return True

    def _run_next_file(self, session: pytest.Session) -> bool:
        """Returns whether this process still has the session fixtures, for files that remain."""
        file = next(iter(self._waiting))
        *items, last = self._waiting.pop(file)
        self._plugin.claim(session, [file])
        _run(session, items, last)
        needs_more = bool(_named_by(last, self._plugin.test_files) - self._held)
        holds = bool(self._waiting) and (self._is_holder or needs_more)
        if holds and self._relieved:  # a file that pytest would run later must leave nothing to the earlier ones
            holds = all(self._places[last] < self._places[others[0]] for others in self._waiting.values())
        # pytest tears down what the next test does not share, so that has to be the one that shares least.
        firsts = (others[0] for others in self._waiting.values())
        _run(session, [last], min(firsts, key=lambda item: _common_depth(item, last)) if holds else None)
        return holds

    def _hold(self, session: pytest.Session) -> bool:
        """True in the process that is to run the next file. False in one that is to end its session."""
        if self._relieved:
            os.close(os.open(self._relieved, os.O_CREAT))
        gc.collect()  # as the end of the session would, which may show a warning
        objection = "a test failed" if session.testsfailed else self._watch.bond(self._plugin.descriptor)
        if not objection:
            try:
                can_repeat = fork_trial(self._jobs, self._watch, _SECONDS_TO_END, self._plugin.descriptor, freezes=True)
            except OSError:
                can_repeat = False
            if can_repeat is None:
                if cache := getattr(session.config, "cache", None):
                    cache.set = lambda key, value: None
                return False
            objection = None if can_repeat else "the end of its session is slow, or has an effect outside it"
        if objection:
            self._run_the_rest(session, objection)
            return False
        self._jobs.hold_fixtures()
        if (code := self._jobs.fork(self._watch)) is None:
            hold_interrupts(False)
            if self._measurement:
                self._measurement.take_over()
            return False
        if self._measurement:
            self._measurement.hand_over()
        self._jobs.report(code)
        return self._serve(session)

    def _serve(self, session: pytest.Session) -> bool:
        """Returns only in the process that is to run the next file. The last file needs no fork."""
        for job in self._jobs:
            relieved = f"{self._watch.own}/relieved-{os.urandom(8).hex()}"
            if len(self._waiting) > 1 and (code := self._jobs.fork(self._watch)) is not None:
                if os.path.exists(relieved):
                    _end_as(code)
                del self._waiting[next(iter(self._waiting))]
                self._jobs.report(code)
                continue
            hold_interrupts(False)
            self._is_holder, self._relieved = False, relieved
            if self._measurement:
                self._measurement.announce("pytest")
            self._plugin.begin_again(job, session.config)
            return True
        _exit(0)

    def _run_the_rest(self, session: pytest.Session, objection: str) -> None:
        log.debug("the remaining %d files run in this process: %s", len(self._waiting), objection)
        self._watch.stop()
        self._plugin.claim(session, list(self._waiting), objection)
        _run(session, sorted(chain(*self._waiting.values()), key=self._places.__getitem__), None)


def _is_foreign(module: str) -> bool:
    return not (is_pytest(module) or module.startswith(AGENT))


def _run(session: pytest.Session, items: list[pytest.Item], following: pytest.Item | None) -> None:
    """Runs tests as pytest's own loop does. `following` decides which fixtures outlive the last."""
    for item, next_item in zip(items, [*items[1:], following], strict=False):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)


def _common_depth(first: pytest.Item, second: pytest.Item) -> int:
    return sum(one is other for one, other in zip(first.listchain(), second.listchain(), strict=False))


def _end_as(code: int) -> NoReturn:
    from ..syscalls.observation import end_as

    end_as(code)
