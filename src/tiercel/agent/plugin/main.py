"""Takes a job, sets up the other parts of the plugin for it, and records how the session began and ended."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from .. import log
from ..compat import pytest_internals
from ..compat.pytest_frames import is_pytest
from ..cov_config import named_by_variable
from ..record import Record, clip
from . import assertions, cases, importing, markers, options, pytest_cov, terminal
from .collection import Collection, usual_starts
from .failures import FailFast, Retries
from .guards import LoopbackOnly, SecretIds
from .workers import NamedWorker, WorkerProcesses

if TYPE_CHECKING:
    from ..protocol import AskedOptions, PytestJob, PytestSettings, Refused, RunTests
    from .junit import JUnitElements
    from .whole import WholeSession


class SessionPlugin:
    """pytest is configured before the job is known, so that the process can be forked for each job."""

    def __init__(
        self, inbox: str, run: str, settings: PytestSettings, worker: str = "", whole: WholeSession | None = None
    ) -> None:
        """`worker` is the name of this pytest-xdist worker, or empty in the main process."""
        self._record = Record(inbox)
        self._run = run
        self._settings = settings
        self._worker = worker
        self._whole = whole
        self._cases = cases.Cases(self._record, settings, worker)
        self._collection = Collection(self._record, self._cases, settings, worker)
        self._fail_fast = FailFast(inbox, self._cases)
        self._warnings = cases.Warnings(self._cases)
        self._terminal = terminal.NoDebugger() if settings["capture"] else terminal.ReportToLog()
        self._parser: pytest.Parser
        self._given: options.GivenOptions
        self._asked: AskedOptions = {}
        self._junit: JUnitElements | None = None
        self._refusal: Refused | None = None
        self._rcfile: str | None = None
        self._began = 0.0
        self._workers = self._assertions = 0
        self._stopped = self._quit = False
        self.has_begun = False
        self.changed_status = 0
        """The exit code that a hook gave the session as it finished, if any did."""
        self.descriptor: int | None = None
        """That of the record, which stays open from `begin` on."""
        self.test_files = self._collection.files
        self.claim, self.note = self._collection.claim, self._record.write
        assertions.start_counting()

    def end_start_up(self) -> None:
        if self._whole:
            self._whole.end_start_up()

    def need_one_session(self, reason: str) -> None:
        """The runner then drops the results of the project's files. pytest-xdist may still spread it."""
        if self._whole:
            self._whole.need(reason, spread=True)

    def postpone_collected(self) -> None:
        """For a job whose files run apart. `claim` then says which of them each result is for."""
        self._collection.is_postponed = True

    def begin(self, job: PytestJob, config: pytest.Config | None, warm_up: float, unforked: str | None) -> None:
        """Called just before collection, or with no `config` if pytest did not get that far."""
        self._collection.kind = job["kind"]
        self._write_begin(job, config, warm_up, unforked)
        if config and self._asked.get("junit") and job["kind"] == "run":
            from .junit import JUnitElements

            self._junit = JUnitElements(config, self._record, partial(self._cases.id_from, config.rootpath))
            config.pluginmanager.register(self._junit)
        if config is None or self._workers:  # pytest-xdist's controller leaves the rest to its workers
            return
        files = job["files"] if job["kind"] == "run" else []
        config.pluginmanager.register(self._cases)
        terminal.start_section(config, job["name"])
        self._collection.narrow(config, self._given, files, job.get("conftests", []) if job["kind"] == "run" else [])
        if files or job["kind"] != "run":
            config.pluginmanager.register(options.SharedCache(config, lambda path: path in self._collection.own_files))
        if self._whole:
            self._whole.kind = job["kind"]
        if job["kind"] == "run":
            self._prepare_to_run(job, config)

    def begin_again(self, job: PytestJob, config: pytest.Config) -> None:
        """For the next file of a session that has collected them all."""
        self._write_begin(job, config, 0.0, None)
        self._collection.ended_at, self._cases.first_setup = self._began, 0.0
        self._collection.own_files = set()
        self._warnings.groups.clear()
        if self._junit:
            self._junit.forget()
        terminal.start_section(config, job["name"])
        assertions.begin(self._record.inbox)

    def hand_back(self, config: pytest.Config) -> NoReturn:
        """Ends the session before its first test."""
        terminal.expect_exit(config)
        pytest.exit("this file will share its session fixtures with others", 0)

    def _write_begin(self, job: PytestJob, config: pytest.Config | None, warm_up: float, unforked: str | None) -> None:
        self.has_begun, self._began = True, monotonic()
        self.descriptor = self._record.keep_open()
        self._record.write(
            {
                "event": "begin",
                "run": self._run,
                "piece": job["name"],
                "worker": self._worker,
                "pid": os.getpid(),
                "workers": self._workers if config else 0,
                "warm_up": warm_up,
                "unforked": unforked,
                "asked": self._asked,
            }
        )

    def _prepare_to_run(self, job: RunTests, config: pytest.Config) -> None:
        register = config.pluginmanager.register
        if not getattr(config.option, "disable_warnings", False):
            register(self._warnings)
        register(cases)  # for its fixture
        assertions.begin(self._record.inbox)
        if self._settings["retries"]:
            register(Retries(self._cases, self._settings["retries"]))
        if self._settings["fail_fast"]:
            register(self._fail_fast)
        if part := job.get("part"):
            from .parts import OnePart

            register(OnePart(part, self._record))
        self._collection.is_reversed, self._collection.tested = job.get("reverse", False), job.get("tested", [])
        if identity := job.get("worker"):
            register(NamedWorker(config, identity))
        if self._whole:
            self._whole.is_tied, self._whole.is_spread = job.get("tied", False), bool(identity)

    def end(self, code: int) -> int:
        """Takes pytest's exit code, and returns the process's."""
        self._cases.conclude_broken()
        if self._refusal:
            log.debug("pytest refused to start: %s", self._refusal["message"])
            self._record.write(self._refusal)
        elif self._collection.only_listed:
            code = 0  # whatever the user's hooks make of a session that ran no test
        collected = self._collection.ended_at or self._began
        one_session = self._whole.finish() if self._whole else None
        self._record.write(
            {
                "event": "end",
                "worker": self._worker,
                "exit": code,
                "stopped": self._stopped,
                "collection": collected - self._began,
                "tests": monotonic() - collected,
                "first_setup": self._cases.first_setup,
                "copies": list(self._foreign_copies()),
                "halted": self._fail_fast.halted,
                "quit": self._quit,
                "assertions": self._assertions,
                "warnings": list(self._warnings.groups.values()),
                "properties": cases.suite_properties(),
                "one_session": one_session,
                "conftests": self._whole.conftests if self._whole else [],
            }
        )
        return code

    def pytest_addoption(self, parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
        """The first hook that a plugin gets, before any plugin or conftest.py of the user's is imported."""
        self._parser = parser
        pluginmanager.register(self._collection)
        if self._settings["workers"] and not self._worker:
            pluginmanager.register(WorkerProcesses(self._record))
        if self._settings["loopback"]:
            pluginmanager.register(LoopbackOnly(self._record.inbox))
        if not pytest_cov.is_installed():  # `--cov` in `addopts` must not need it, since its work is Tiercel's
            pytest_cov.declare_options(parser)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        pytest_cov.turn_off(early_config)
        self._rcfile = named_by_variable()  # before a conftest.py can set it for the tests' own children
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        self._note_refusal((yield).excinfo)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        settings = self._settings
        try:
            self._given = options.GivenOptions(self._parser, settings)
            options.apply_run_options(config, settings)
        except pytest.UsageError as error:
            self._refusal = {"event": "refused", "usage": True, "message": str(error)}
            raise
        config.pluginmanager.register(self._terminal)
        if not self._worker:
            self._asked = options.take_over(config, self._given, len(settings["workers"]))
            self._asked |= pytest_cov.asked(config, config.option, settings["workspace"], self._rcfile)
            self._asked["usual_starts"] = usual_starts(config, settings, self._given)
        self._note_refusal((yield).excinfo)

    def pytest_configure(self, config: pytest.Config) -> None:
        markers.register_products(config, self._settings["products"])
        pytest_cov.register_no_cover(config)
        if self._settings["other_levels"]:  # with no configuration, only what plain pytest collects
            config.pluginmanager.register(importing.DottedFiles(config))
        if self._settings["wheel"]:
            config.pluginmanager.register(importing.InstalledWheel())
        if self._settings["secrets"]:
            config.pluginmanager.register(SecretIds(self._cases))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        self._workers = len(self._settings["workers"])

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stopped |= type(excinfo.value).__module__.partition(".")[0] == "xdist"  # at its --maxfail
        self._quit |= getattr(excinfo.value, "msg", None) == "Quitting debugger"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._stopped |= bool(session.shouldfail or session.shouldstop)
        status = session.exitstatus
        yield
        self.changed_status = int(session.exitstatus) if session.exitstatus != status else 0
        if self._collection.kind == "run":
            test_files = {file for file, is_test in self._collection.files.items() if is_test}
            self._assertions = assertions.executed(session.config, test_files, self._record.inbox)

    def _note_refusal(self, excinfo: Any) -> None:
        if not excinfo:
            return
        error = excinfo[1]
        if isinstance(error, pytest.UsageError):
            lines = "\n".join(map(str, error.args)).splitlines() or [""]
            line = next((line for line in lines if "error: " in line), lines[0])
            self._refusal = {"event": "refused", "usage": True, "message": line.rpartition("error: ")[2]}
        elif conftest := pytest_internals.broken_conftest(error):
            self._refusal = self._conftest_refusal(conftest, error.__cause__)

    def _conftest_refusal(self, conftest: Path, error: BaseException) -> Refused:
        """There is no session yet to report that a conftest.py could not be imported."""
        frames = traceback.StackSummary.extract(
            (frame, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if not is_pytest(frame.f_globals.get("__name__", "")) and "<frozen" not in frame.f_code.co_filename
        )
        summary = traceback.format_exception_only(error)
        return {
            "event": "refused",
            "usage": False,
            "file": self._cases.relative(str(conftest)),
            "message": clip(summary[-1].strip(), cases.LONGEST_MESSAGE),
            "detail": clip("".join([*frames.format(), *summary])),
        }

    def _foreign_copies(self) -> Iterator[str]:
        """A message for each package of the workspace that the tests imported from somewhere else."""
        packages, wheel = self._settings["packages"], self._settings["wheel"]
        sources = tuple(source + os.sep for source in packages.values())  # a package may pose as another
        for name, source in packages.items():
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if not isinstance(file, str) or name in sys.stdlib_module_names:
                continue
            is_source = os.path.realpath(file).startswith(sources)
            found = f"{name} from {os.path.dirname(file)}"
            if wheel and is_source:
                yield f"{found}, not from its wheel. Do not load it by its path, as --import-mode=importlib can"
            elif not wheel and not is_source:
                fix = "Install that editable, or name its folder in env.pythonpath"
                yield f"{found}, not from {self._cases.relative(source)}. {fix}"
