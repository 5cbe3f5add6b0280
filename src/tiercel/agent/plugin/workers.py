"""pytest-xdist as the tests see it: absent where it is not used, and a name for each worker where work is spread."""

from __future__ import annotations

import os
import subprocess
import uuid
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from ..compat import pytest_internals
from ..record import Record
from . import WORKER_MARK

if TYPE_CHECKING:
    from ..protocol import WorkerIdentity

_VARIABLES = {
    "workerid": "PYTEST_XDIST_WORKER",
    "workercount": "PYTEST_XDIST_WORKER_COUNT",
    "testrunuid": "PYTEST_XDIST_TESTRUNUID",
}


class WithoutXdist:
    """Keeps pytest-xdist from loading, which alone changes what some plugins do. Its fixtures and its mark stay."""

    def pytest_addoption(self, pluginmanager: pytest.PytestPluginManager) -> None:
        for name in pytest_internals.XDIST_PLUGINS:
            pluginmanager.set_blocked(name)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", f"{WORKER_MARK}(name): tests that run on one worker")

    @pytest.fixture(scope="session")
    def worker_id(self, request: pytest.FixtureRequest) -> str:
        """The name of this worker, such as "gw0", or "master" where the tests are not spread."""
        return str(getattr(request.config, "workerinput", {}).get("workerid", "master"))

    @pytest.fixture(scope="session")
    def testrun_uid(self, request: pytest.FixtureRequest) -> str:
        """An id that all the workers of this run share."""
        return str(getattr(request.config, "workerinput", {}).get("testrunuid") or uuid.uuid4().hex)


class NamedWorker:
    """Gives tests and fixtures a worker's name, by which they choose a database or a port of their own.

    It comes after the start of the session and goes before its end, so no plugin leaves its work to a controller.
    """

    def __init__(self, config: pytest.Config, identity: WorkerIdentity) -> None:
        vars(config).update(workerinput=dict(identity), workeroutput={})
        os.environ.update({_VARIABLES[key]: str(value) for key, value in identity.items()})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        for name in ("workerinput", "workeroutput"):
            vars(session.config).pop(name, None)
        for variable in _VARIABLES.values():
            os.environ.pop(variable, None)
        yield


class WorkerProcesses:
    """In pytest-xdist's controller, which pays no heed to how its workers' processes end."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._processes: dict[str, subprocess.Popen[Any]] = {}
        self._started: list[subprocess.Popen[Any]] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionstart(self) -> Generator[None, Any, None]:
        started, original = self._started, subprocess.Popen

        class Popen(subprocess.Popen[Any]):
            def __init__(self, *arguments: Any, **named: Any) -> None:
                super().__init__(*arguments, **named)
                started.append(self)

        vars(subprocess)["Popen"] = Popen
        yield
        vars(subprocess)["Popen"] = original

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if self._started:
            self._processes[gateway.id] = self._started.pop()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self._record.write({"event": "crash", "worker": node.gateway.id, "code": 0})

    def pytest_unconfigure(self) -> None:
        for worker, process in self._processes.items():
            if code := process.poll():
                self._record.write({"event": "crash", "worker": worker, "code": code})
