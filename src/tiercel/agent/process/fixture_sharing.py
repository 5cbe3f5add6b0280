"""Sets session fixtures up once for each worker, though each test file has a process of its own."""

from __future__ import annotations

import gc
from collections.abc import Generator, Iterable
from contextlib import ExitStack, suppress
from itertools import chain
from os import _exit
from typing import Any, NoReturn

import pytest

from .. import log
from ..children import Measurement
from ..compat import pytest_internals
from ..observer.real_os import os
from ..observer.uses import Uses
from ..plugin.main import SessionPlugin
from .fixtures import Belongings, RepeatedTeardowns, comes_and_goes, is_foreign, shared_name
from .forking import Watch
from .jobs import Jobs, hold_interrupts
from .trial import fork_trial

_SECONDS_TO_END = 1.0


class _Tried(BaseException):
    """Takes the fork of a trial to the end of its session."""


class FixtureSharing:
    """Runs a session's files apart from each other, each in a fork of a process that holds the session fixtures.

    That process has collected every file and run the first, as an xdist worker might have. It runs all of that file,
    whose later tests may undo what the earlier ones did. Each fork runs one more, or a few, and ends the session.
    A fork that sets up a further fixture holds them from then on. Where a fork could be noticed, or the end of the
    session has an effect outside the process, the files that remain run together.
    """

    def __init__(self, jobs: Jobs, watch: Watch, plugin: SessionPlugin, measurement: Measurement | None) -> None:
        self._jobs = jobs
        self._watch = watch
        self._plugin = plugin
        self._measurement = measurement
        self._waiting: dict[str, list[pytest.Item]] = {}
        """The tests of each file that has yet to run, in the order in which the files end under plain pytest."""
        self._found: dict[pytest.Item, int] = {}
        """The order before any plugin changed it."""
        self._places: dict[pytest.Item, int] = {}
        self._held: set[str] = set()
        self._only_collected = measurement.seen.only_collected if measurement and measurement.seen else set[str]()
        self._uses = (measurement and measurement.seen and measurement.seen.uses) or Uses()
        self._is_holder = True
        """Whether this process has something that the later files need. The first has the collection."""
        self._relieved: str | None = None
        """A file by which a fork tells its parent that it takes all later jobs."""
        self._belongings = Belongings(watch.own, watch.effects, plugin.test_files)
        self._teardowns = RepeatedTeardowns(watch.own, plugin)
        self._next: list[str] = []
        """The files of this job, if the runner has chosen some."""
        self._may_hold = True
        self._boundary: pytest.Item | None = None
        """From the last test of a fork that is not needed, a test of a later file."""
        plugin.postpone_collected()

    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(self._belongings)
        config.pluginmanager.register(self._teardowns)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._found[item] = len(self._found)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        watch, was_setting_up = self._watch, self._watch.is_setting_up
        if name := shared_name(fixturedef, request.param_index, self._plugin.test_files):
            self._held.add(name)
            self._is_holder = watch.is_setting_up = True
            earlier = self._uses.set_aside()
        yield
        if name:
            self._uses.keep(earlier)
        watch.is_setting_up = was_setting_up

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        self._watch.is_setting_up = False
        self._uses.keep({})
        self._places = {item: place for place, item in enumerate(session.items)}
        for item in session.items:
            self._waiting.setdefault(str(item.path), []).append(item)
        self._waiting = dict(sorted(self._waiting.items(), key=lambda pair: self._places[pair[1][-1]]))
        loops = session.config.hook.pytest_runtestloop.get_hookimpls()
        own_loops = [loop for loop in loops if not (loop.hookwrapper or getattr(loop, "wrapper", False))]
        has_other_loop = any(is_foreign(loop.function.__module__) for loop in own_loops)
        fixtures = {fixture for item in session.items for fixture in pytest_internals.fixtures_of(item)}
        needs_order = any(comes_and_goes(fixture, self._plugin.test_files) for fixture in fixtures)
        if len(self._waiting) < 2 or session.testsfailed or has_other_loop or needs_order or self._is_staged(session):
            self._plugin.claim(session, None)
            return None
        self._only_collected.update(self._waiting)
        with suppress(_Tried):
            while self._run_next_files(session):
                self._serve(session)
        return True

    def _is_staged(self, session: pytest.Session) -> bool:
        """Whether a plugin has put tests of the first file after those of others, perhaps for what they destroy.

        pytest-django does so with tests that empty the database. A stage ends where the order of collection turns back.
        """
        first, *others = self._waiting.values()
        end = self._places[first[-1]]
        found = [self._found.get(item, -1) for item in session.items[: end + 1]]
        return found != sorted(found) and any(self._places[items[0]] < end for items in others)

    def _run_next_files(self, session: pytest.Session) -> bool:
        """Returns whether a fork has completed the job, so that this process holds the fixtures for the later ones."""
        files = self._next or [next(iter(self._waiting))]
        items = self._in_order(map(self._waiting.pop, files))
        self._claim(session, files)
        firsts, last = [others[0] for others in self._waiting.values()], items[-1]
        if not firsts:
            _run(session, items, None)
            return False
        # A file that pytest would run later must leave no fixture to the earlier ones.
        self._may_hold = not self._relieved or all(self._places[last] < self._places[first] for first in firsts)
        # pytest tears down what the next test does not share, so that has to be the one that shares least.
        farthest = min(firsts, key=lambda item: _common_depth(item, last))
        _run(session, items[:-1], last)
        self._boundary = None if self._is_needed() else farthest
        _run(session, [last], None if self._boundary else farthest)
        if self._boundary:
            return False
        if objection := self._objection(session):
            self._run_the_rest(session, objection)
            return False
        return self._end_in_a_fork()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        """Only after its last test does a fork know whether it has what the later files need."""
        with ExitStack() as undo:
            if self._boundary and self._is_needed() and pytest_internals.tear_down_as_before(self._boundary, undo):
                self._boundary = None
            yield

    def _is_needed(self) -> bool:
        """Whether the later files have to come from this process."""
        return (self._is_holder and self._may_hold) or self._belongings.have_changed()

    def _in_order(self, files: Iterable[list[pytest.Item]]) -> list[pytest.Item]:
        return sorted(chain.from_iterable(files), key=self._places.__getitem__)

    def _claim(self, session: pytest.Session, files: list[str], objection: str = "") -> None:
        self._plugin.claim(session, files, objection)
        self._only_collected.difference_update(files)

    def _objection(self, session: pytest.Session) -> str | None:
        """Why this process cannot hold the fixtures while forks end its session, one after another."""
        gc.collect()  # as the end of the session would, which may show a warning
        if self._belongings.have_changed():
            return "its tests change what a session fixture made"
        if objection := "a test failed" if session.testsfailed else self._watch.bond(self._plugin.descriptor):
            return objection
        try:
            can_repeat = fork_trial(self._jobs, self._watch, _SECONDS_TO_END, self._plugin.descriptor, freezes=True)
        except OSError:
            can_repeat = False
        if can_repeat is None:
            if cache := getattr(session.config, "cache", None):
                cache.set = lambda key, value: None
            raise _Tried
        return None if can_repeat else "the end of its session is slow, or has an effect outside it"

    def _end_in_a_fork(self) -> bool:
        """False in the fork, which is to complete the job. True here, once it has."""
        self._relieve_parent()
        self._teardowns.names.update(self._held)
        self._jobs.hold_fixtures()
        code = self._fork()
        if self._measurement:
            (self._measurement.take_over if code is None else self._measurement.hand_over)()
        if code is not None:
            self._jobs.report(code)
        return code is not None

    def _serve(self, session: pytest.Session) -> None:
        """Returns only in the process that is to run the next file. The last file needs no fork."""
        for job in self._jobs:
            assert job["kind"] == "run"
            remaining = set(job["files"])
            self._waiting = {file: items for file, items in self._waiting.items() if file in remaining}
            self._next = [file for file in job.get("next", ()) if file in self._waiting]
            if len(self._waiting) > max(1, len(self._next)) and (code := self._fork()) is not None:
                self._jobs.report(code)
                continue
            hold_interrupts(False)
            if self._measurement:
                self._measurement.announce("pytest")
            self._uses.begin_again()
            self._plugin.begin_again(job, session.config)
            return
        _exit(0)

    def _fork(self) -> int | None:
        """None in the fork. Here its exit code, unless it has taken the later jobs too."""
        relieved = f"{self._watch.own}/relieved-{os.urandom(8).hex()}"
        if (code := self._jobs.fork(self._watch)) is None:
            hold_interrupts(False)
            self._is_holder, self._relieved = False, relieved
        elif os.path.exists(relieved):
            _end_as(code)
        return code

    def _relieve_parent(self) -> None:
        if self._relieved:
            os.close(os.open(self._relieved, os.O_CREAT))

    def _run_the_rest(self, session: pytest.Session, objection: str) -> None:
        log.debug("the remaining %d files run in this process: %s", len(self._waiting), objection)
        self._relieve_parent()
        self._watch.stop()
        self._teardowns.names.clear()
        self._claim(session, list(self._waiting), objection)
        _run(session, self._in_order(self._waiting.values()), None)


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
