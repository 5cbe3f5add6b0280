"""The pytest plugin that makes a session into a piece: it takes the job, and accounts for the session."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Generator
from typing import Any

import pytest

from ..cov_config import named_by_variable
from ..record import Record
from . import assertions, cov_options, dotted, no_cover, options, products, progress, selection, suite_properties
from .cases import Cases, describe
from .collecting import Collecting
from .halting import Halting
from .live import Captured, Live
from .pytest_cache import SharedCache
from .retries import Retries
from .warned import Warned

_monotonic = time.monotonic


class Piece:
    """A job is {"name", "kind", "file", "preload"}. Its kind is one of:

    - "run": run the tests, of the one `file` if that is given
    - "files": list the files that pytest would collect from, importing none of them
    - "strays": collect, and list the files that hold tests
    """

    def __init__(self, inbox: str, run: str, settings: dict[str, Any], worker: str = "") -> None:
        self._record = Record(inbox)
        self._run = run
        self._settings = settings
        self._worker = worker
        self._cases = Cases(self._record, settings, worker)
        self._halting = Halting(inbox, self._cases)
        self._warned = Warned(self._cases)
        self._streams = Captured() if settings["capture"] else Live()
        self._collecting = Collecting(self._record, self._cases, settings, worker)
        self._job: dict[str, Any] = {}
        self._assertions = 0
        self._stopped = self._quit = False
        self._refusal: dict[str, Any] | None = None
        self._asked: dict[str, Any] = {}
        self._rcfile: str | None = None
        self._began = 0.0
        self.descriptor: int | None = None
        assertions.start_counting()

    @property
    def has_begun(self) -> bool:
        return bool(self._job)

    def begin(self, job: dict[str, Any], config: pytest.Config | None, warm_up: float, unforked: str | None) -> None:
        self._job, self._began = job, _monotonic()
        self._collecting.begin(job["kind"])
        self.descriptor = self._record.keep_open()
        spread = bool(config and config.pluginmanager.has_plugin("dsession"))
        self._record.add(
            "begin",
            run=self._run,
            piece=job["name"],
            worker=self._worker,
            pid=os.getpid(),
            workers=len(self._settings["workers"]) if spread else 0,
            warm_up=warm_up,
            unforked=unforked,
            asked=self._asked,
        )
        if config is None or spread:
            return
        config.pluginmanager.register(self._cases)
        progress.silence(config, job["name"])
        self._collecting.narrow(config, file := job.get("file"))
        if file or job["kind"] != "run":
            config.pluginmanager.register(SharedCache(config, file))
        if job["kind"] != "run":
            return
        if not getattr(config.option, "disable_warnings", False):
            config.pluginmanager.register(self._warned)
        config.pluginmanager.register(suite_properties)
        assertions.follow_forks(self._record.inbox)
        if self._settings["retries"]:
            config.pluginmanager.register(Retries(config, self._cases, self._settings["retries"]))
        if self._settings["fail_fast"]:
            config.pluginmanager.register(self._halting)
        if not self._worker:
            options.pose_as_worker(config)

    def end(self, code: int) -> int:
        """Takes pytest's exit code, and returns the process's."""
        self._cases.conclude_broken()
        if self._refusal:
            self._record.add("refused", **self._refusal)
        elif self._collecting.only_listed:
            code = 0  # whatever the user's hooks make of a session that ran no test
        now = _monotonic()
        collected = self._collecting.ended_at or self._began
        self._record.add(
            "end",
            worker=self._worker,
            exit=code,
            stopped=self._stopped,
            collection=collected - self._began,
            tests=now - collected,
            first_setup=self._cases.first_setup,
            copies=list(self._foreign_copies()),
            halted=self._halting.halted,
            quit=self._quit,
            assertions=self._assertions,
            warnings=self._warned.groups,
            properties=suite_properties.recorded(),
        )
        return code

    def pytest_configure(self, config: pytest.Config) -> None:
        products.register(config, self._settings["products"])
        no_cover.register(config, declare=not options.has_pytest_cov())
        if self._settings["other_levels"]:  # with no table, only what plain pytest collects
            dotted.register(config)

    def pytest_addoption(self, parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
        pluginmanager.register(self._collecting)
        if not options.has_pytest_cov():  # `--cov` in `addopts` must not need it, since its work is Tiercel's
            cov_options.declare(parser)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        options.disarm_pytest_cov(early_config)
        self._rcfile = named_by_variable()  # before a conftest.py can set it for the tests' own children
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        self._note_refusal((yield).excinfo)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        if fault := options.without_effect(config, self._settings) or options.steer(config, self._settings):
            self._refusal = {"usage": True, "message": fault}
            raise pytest.UsageError(fault)
        config.pluginmanager.register(self._streams)
        if not self._worker:
            self._asked = options.override(config, self._settings["added"], len(self._settings["workers"]))
            self._asked |= cov_options.asked(config, config.option, self._settings["workspace"], self._rcfile)
            self._asked["usual_starts"] = selection.usual_starts(config, self._settings)
        self._note_refusal((yield).excinfo)

    def _note_refusal(self, raised: Any) -> None:
        if raised and type(raised[1]).__name__ == "ConftestImportFailure":
            self._refusal = {"usage": False, **describe(raised[1], self._cases.relative)}
        elif raised and isinstance(raised[1], pytest.UsageError):
            lines = "\n".join(map(str, raised[1].args)).splitlines()
            start = next((at for at, line in enumerate(lines) if "error: " in line), 0)
            self._refusal = {"usage": True, "message": lines[start].rpartition("error: ")[2] if lines else ""}

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self._record.add("crash", worker=node.gateway.id, message=str(error))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stopped |= type(excinfo.value).__module__ == "xdist.dsession"
        self._quit |= getattr(excinfo.value, "msg", None) == "Quitting debugger"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._stopped |= bool(session.shouldfail or session.shouldstop)
        if not self._worker:
            options.stop_posing(session.config)
        yield
        if self._job.get("kind") == "run":
            modules = {file for file, is_test in self._collecting.files.items() if is_test}
            self._assertions = assertions.executed(session.config, modules, self._record.inbox)

    def _foreign_copies(self) -> Generator[str, None, None]:
        """Packages of the workspace that the tests imported from somewhere else."""
        own = tuple(source + os.sep for source in self._settings["packages"].values())  # one may pose as another
        for name, source in self._settings["packages"].items():
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            inside = isinstance(file, str) and os.path.realpath(file).startswith(own)
            if not isinstance(file, str) or name in sys.stdlib_module_names:
                continue
            found = f"{name} from {os.path.dirname(file)}"
            if self._settings["wheel"] and inside:
                yield f"{found}, not from its wheel. Do not load it by its path, as --import-mode=importlib can"
            elif not self._settings["wheel"] and not inside:
                mend = "Install that editable, or name its folder in env.pythonpath"
                yield f"{found}, not from {self._cases.relative(source)}. {mend}"
