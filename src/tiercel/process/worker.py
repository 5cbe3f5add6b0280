"""A worker: a keeper with its temporary folder and variables, which runs one project's jobs one after another."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.agent import log
from tiercel.agent.compat.pytest_frames import PACKAGE as PYTEST_PACKAGE
from tiercel.agent.record import clip
from tiercel.config.model import Project, Runnable
from tiercel.environments import xdist
from tiercel.environments.pool import Environment
from tiercel.evidence.ledger import Expectation, Ledger
from tiercel.evidence.results import Case, PieceResult, Problem, worst
from tiercel.process import secrets, variables
from tiercel.process.context import Context, IdleKeeper
from tiercel.process.keeper import Keeper, can_rest, private_temp
from tiercel.process.supervisor import Supervisor

if TYPE_CHECKING:
    from tiercel.agent.protocol import Job, ObserverConfig, PytestSettings, SessionConfig, TracerConfig

_READ_EVERY = 0.2
_FRAMEWORK_FRAME = re.compile(rf'\s+File ".*[/\\]({PYTEST_PACKAGE}|pluggy|xdist|execnet|tiercel[/\\]agent)[/\\]')


class Worker:
    """Enter it, call `start_for_pytest` or `start_for_commands`, and give it jobs. A keeper that dies is replaced."""

    _new_keeper: Callable[..., Keeper]

    def __init__(
        self, context: Context, supervisor: Supervisor, project: Runnable, output: Path, served: Mapping[str, str]
    ) -> None:
        """`output` is the log of what its processes print. `served` are the variables of the project's services."""
        self._context = context
        self._supervisor = supervisor
        self._project = project
        self._output = output
        self._served = served
        self._temp = private_temp(context.workspace.root)
        self._keeper: Keeper | None = None
        self._may_preload = True
        self._reusable_as: tuple[int, object] | None = None
        """Its number and all that its keeper was started with, if that could serve another project."""

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        may_rest = not (raised or self._supervisor.starts_nothing)
        if may_rest and self._reusable_as and self._keeper and (rested := self._keeper.rest()):
            number, started_with = self._reusable_as
            self._context.idle_keepers.add(number, IdleKeeper(started_with, rested, self._temp))
            return
        if self._keeper:
            self._keeper.close()
        self._temp.cleanup()

    @property
    def temp(self) -> Path:
        return Path(self._temp.name)

    @property
    def inbox(self) -> Path:
        return self._living_keeper().inbox

    @property
    def driver_note(self) -> str | None:
        """Why coverage is not measured with the native driver, if that had the choice."""
        ready = self._keeper.ready if self._keeper else None
        return f"coverage is measured with {ready['driver']}: {ready['why']}" if ready and ready["why"] else None

    def start_for_commands(
        self, number: int, cwd: Path, extra: Mapping[str, str], base: dict[str, str] | None = None
    ) -> dict[str, str]:
        """Returns the variables that the commands get. `base` takes the place of those that tests would inherit."""
        environ = self._environ(None, number, "") if base is None else self._with_own(base, number)
        environ |= {"PWD": str(cwd), **extra}
        self._configure(Path(sys.executable), None, cwd, environ)
        self._reusable_as = number, environ | {"TMPDIR": "", "PWD": ""}
        self._take_idle_keeper(*self._reusable_as, None, cwd, environ)
        self._living_keeper()
        return environ

    def start_for_pytest(
        self,
        environment: Environment,
        numbers: Sequence[int],
        settings: PytestSettings,
        *,
        tracer: TracerConfig | None,
        observer: ObserverConfig | None,
        forks: bool,
        divided: bool = False,
        early: bool = False,
    ) -> None:
        """`numbers` are those of its slots. With several, pytest-xdist spreads each job over them.

        With `early` it only leaves an idle keeper, which imports pytest and then waits for a later worker.
        """
        context, project, is_spread = self._context, self._project, len(numbers) > 1
        assert isinstance(project, Project)
        startup_folder = variables.startup_folder(context, environment)
        environ = self._environ(environment, numbers[0], startup_folder)
        if is_spread:
            for number in numbers:
                (temp := self.temp / f"w{number}").mkdir()
                settings["workers"].append(variables.for_worker(context, project, number, temp, self._served))
        arguments = [*settings["arguments"][len(settings["paths"]) :], *settings["added"]]
        session: SessionConfig = {
            "pytest": settings,
            "tracer": tracer,
            "observer": observer,
            "startup_folder": startup_folder,
            "fork": forks and os.environ.get("TIERCEL_FORK") != "0",
            "divided": divided,
            "xdist": is_spread or xdist.is_used(environment.prefix, project, arguments),
        }
        self._configure(environment.python, session, project.working_folder, environ)
        started_with = None
        if not is_spread:
            shared_environ = environ | {"TMPDIR": ""}
            started_with = (
                environment.python,
                project.working_folder,
                project.loopback,
                tracer,
                observer,
                shared_environ,
            )
            self._reusable_as = numbers[0], started_with
        if early:
            if can_rest(environ, session):
                context.idle_keepers.add(numbers[0], IdleKeeper(started_with, self._new_keeper(rests=True), self._temp))
            else:
                self._temp.cleanup()
            return
        for number in numbers:
            self._take_idle_keeper(number, started_with, session, project.working_folder, environ)
        self._living_keeper()

    def empty_temp(self) -> None:
        self._living_keeper().empty_temp()

    def run_command(self, command: Sequence[str], observe: Path | None = None) -> int:
        """With `observe`, the command's `Accesses` are written to that file."""
        keeper = self._living_keeper()
        report = str(observe) if observe else None
        keeper.submit({"kind": "command", "command": list(command), "user": None, "observe": report})
        while (code := keeper.wait(60)) is None:
            pass
        return code

    def run_session(
        self,
        job: Job,
        expected: Expectation,
        folder: Path,
        on_cases: Callable[[list[Case]], None] = lambda cases: None,
        on_collected: Callable[[int, int], None] = lambda cases, files: None,
    ) -> tuple[PieceResult, Ledger]:
        """Runs a job that writes a record, moves what it left to `folder`, and judges that."""
        keeper, supervisor = self._living_keeper(), self._supervisor
        if job["kind"] == "run" and not self._may_preload:
            job["preload"] = []
        ledger = supervisor.keepers[keeper] = Ledger(expected, self._context.allowance)
        keeper.submit(job)
        code = _follow(keeper, ledger, on_cases, on_collected)
        supervisor.keepers[keeper] = None
        keeper.collect(folder)
        if job.get("preload") and (ledger.begin is None or ledger.begin["unforked"] is not None):
            log.debug("no more preloading for %s: the imports failed, or forbid a fork", self._project.id)
            self._may_preload = False
            if ledger.begin is None and not supervisor.stopping:
                shutil.rmtree(folder)
                return self.run_session(job, expected, folder, on_cases, on_collected)
        stop = supervisor.stuck.get(ledger) or supervisor.stop
        piece = ledger.close(folder, code, stop, _users_frames(keeper.stacks()) if stop else "")
        if self._project.loopback:
            _blame_connections(piece, keeper.inbox, ledger.file)
        return piece, ledger

    def _environ(self, environment: Environment | None, number: int, startup_folder: str) -> dict[str, str]:
        context, project = self._context, self._project
        environ = variables.for_batch(context, project, environment)
        return self._with_own(environ | variables.python_path(context, project, environ, startup_folder), number)

    def _with_own(self, environ: dict[str, str], number: int) -> dict[str, str]:
        own = variables.for_worker(self._context, self._project, number, self.temp, self._served)
        return secrets.with_secrets_named({**environ, **self._served, **own}, self._context.workspace)

    def _configure(self, python: Path, session: SessionConfig | None, cwd: Path, environ: dict[str, str]) -> None:
        folder, nice = self._context.folder, self._context.budget.nice
        self._new_keeper = partial(
            Keeper, folder, cwd, environ, self._output, nice=nice, python=python, session=session
        )

    def _take_idle_keeper(
        self, number: int, started_with: object, session: SessionConfig | None, cwd: Path, environ: dict[str, str]
    ) -> None:
        if idle := self._context.idle_keepers.take(number, started_with):
            log.debug("worker %d takes over the idle keeper for %s", number, self._project.id)
            self._temp.cleanup()
            self._keeper, self._temp = idle.keeper, idle.temp
            environ["TMPDIR"] = self._temp.name
            self._supervisor.watch(idle.keeper)
            idle.keeper.wake(session, cwd, self._output)

    def _living_keeper(self) -> Keeper:
        if self._keeper is None or self._keeper.gone:
            self._keeper = self._new_keeper()
            self._supervisor.watch(self._keeper)
        return self._keeper


def _follow(
    keeper: Keeper, ledger: Ledger, on_cases: Callable[[list[Case]], None], on_collected: Callable[[int, int], None]
) -> int:
    """Reads a job's record as it grows, and returns the job's exit code."""
    code, counted = None, (0, 0)
    try:
        while code is None:
            code = keeper.wait(_READ_EVERY)
            cases = ledger.read(keeper.inbox)
            if ledger.collection and counted != (now := (len(ledger.collection["ids"]), len(ledger.files) or 1)):
                on_collected(now[0] - counted[0], now[1] - counted[1])
                counted = now
            on_cases(cases)
    except BaseException:
        keeper.kill()
        raise
    return code


def _blame_connections(piece: PieceResult, inbox: Path, file: str) -> None:
    """Fails a session that tried to reach another host while no test was running: on import, say, or at exit."""
    from tiercel.agent.network import RULE, attempts

    if tried := attempts(str(inbox)):
        piece.problems.append(Problem(f"Outside any test it tried to {', and to '.join(tried[:5])}, {RULE}.", file))
        if piece.status != "interrupted":
            piece.status = worst([piece.status, "failed"])


def _users_frames(stacks: str) -> str:
    """Python's dump of every thread, without the frames of pytest and Tiercel."""
    return clip("\n".join(line for line in stacks.splitlines() if not _FRAMEWORK_FRAME.match(line)).strip())
