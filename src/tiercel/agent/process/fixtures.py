"""The fixtures that plain pytest would set up once for several test files, and what they do outside their process."""

from __future__ import annotations

import traceback
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from ..compat import pytest_internals
from ..compat.pytest_frames import is_pytest
from ..effects import Effects, states_below
from ..observer.seen import AGENT
from ..plugin.judging import judges_at_teardown
from ..plugin.main import SessionPlugin

WIDE = ("session", "package")


def shared_name(fixture: Any, parameter: int, test_files: dict[str, bool]) -> str | None:
    """Names a fixture that plain pytest would set up once for several files. pytest's own are left out."""
    if fixture.scope not in WIDE:
        return None
    module = getattr(fixture.func, "__module__", None) or ""
    file = getattr(getattr(fixture.func, "__code__", None), "co_filename", "")
    return (
        f"{fixture.argname}[{parameter if fixture.params else 0}] in {file}"
        if is_foreign(module) and not test_files.get(file)
        else None
    )


def named_by(item: pytest.Item, test_files: dict[str, bool]) -> set[str]:
    """The shared fixtures that a test is known to need. It may ask for more as it runs."""
    parameters = getattr(getattr(item, "callspec", None), "indices", {})
    fixtures = pytest_internals.fixtures_of(item)
    return set(filter(None, (shared_name(each, parameters.get(each.argname, 0), test_files) for each in fixtures)))


def comes_and_goes(fixture: Any, test_files: dict[str, bool]) -> bool:
    """Whether pytest tears a shared fixture down within a session, so that only its own order sets it up least."""
    return (fixture.scope == "package" or len(fixture.params or ()) > 1) and bool(shared_name(fixture, 0, test_files))


def is_foreign(module: str) -> bool:
    return not (is_pytest(module) or module.startswith(AGENT))


class RepeatedTeardowns:
    """A teardown that did nothing on trial may act or judge by what the tests did. That needs one session."""

    def __init__(self, own: str, plugin: SessionPlugin) -> None:
        self.names: set[str] = set()
        """The fixtures that each file tears down."""
        self._own = own
        self._plugin = plugin
        self._effects: dict[Any, Effects] = {}
        self._codes: dict[object, str] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        yield
        if name := shared_name(fixturedef, request.param_index, self._plugin.test_files):
            request.addfinalizer(partial(self._begin, name, fixturedef))  # the last to be added is the first to run
            if judges_at_teardown(fixturedef.func):
                self._need_one_session(fixturedef.argname)

    def _begin(self, name: str, fixture: Any) -> None:
        if name in self.names:
            self._effects[fixture] = Effects(self._own)
            self._codes[getattr(fixture.func, "__code__", None)] = fixture.argname

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if effects := self._effects.pop(fixturedef, None):
            effects.stop()
            if effects.first():
                self._need_one_session(fixturedef.argname)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        for frame, _ in traceback.walk_tb(call.excinfo.tb) if call.excinfo and call.when == "teardown" else ():
            if fixture := self._codes.get(frame.f_code):
                self._need_one_session(fixture)

    def _need_one_session(self, fixture: str) -> None:
        self._plugin.need_one_session(f"the teardown of the fixture {fixture} depends on what the tests did")


class Belongings:
    """What shared fixtures made or reached outside this process.

    Each fork starts with the fixtures' memory as it was, such as a counter for unique names. So all this has to stay.
    """

    def __init__(self, own: str, everything: Effects, test_files: dict[str, bool]) -> None:
        self._own = own
        self._everything = everything
        self._test_files = test_files
        self._temporary: pytest.TempPathFactory | None = None
        self._paths: set[str] = set()
        self._has_server = self._have_changed = False
        self._state = self._look()

    def have_changed(self) -> bool:
        return self._have_changed or self._look() != self._state

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        if not shared_name(fixturedef, request.param_index, self._test_files):
            outcome = yield
            if not outcome.excinfo and isinstance(value := outcome.get_result(), pytest.TempPathFactory):
                self._temporary = value
            return
        self._have_changed, effects = self.have_changed(), Effects(self._own)
        yield
        effects.stop()
        base = self._temporary and effects.paths and self._temporary.getbasetemp()  # which every test adds to
        self._paths.update(path for path in effects.paths if not (isinstance(base, Path) and base.is_relative_to(path)))
        self._has_server |= effects.has_started or bool(effects.connections)
        self._state = self._look()

    def _look(self) -> object:
        return states_below(self._paths), self._has_server and self._everything.connections
