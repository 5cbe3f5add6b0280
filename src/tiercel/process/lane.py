"""A lane: one worker slot of a batch, which runs jobs one after another."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tiercel.agent.record import clip
from tiercel.config.model import Project
from tiercel.environments.pool import Environment
from tiercel.evidence.ledger import Expectation, Ledger, Stop
from tiercel.evidence.results import Case, PieceResult, Problem, worst
from tiercel.process import variables
from tiercel.process.context import Context
from tiercel.process.spares import Spare
from tiercel.process.supervisor import LINGER, Supervisor
from tiercel.process.worker import Worker, private_temp

_READ_EVERY = 0.2
_FRAMEWORK_FRAME = re.compile(r'\s+File ".*[/\\](_pytest|pluggy|xdist|execnet|tiercel[/\\]agent)[/\\]')


class Lane:
    def __init__(self, context: Context, supervisor: Supervisor, project: Project, log: Path) -> None:
        self._context = context
        self._supervisor = supervisor
        self._project = project
        self._log = log
        self._temp = private_temp(context.workspace.root)
        self._launch: Callable[[], Worker] | None = None
        self._worker: Worker | None = None
        self._preloads = True
        self._slot = 0
        self._made_for: object = None

    def __enter__(self) -> Lane:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        if self._made_for and self._worker and not (raised or self._supervisor.starts_nothing):
            successor = self._worker.rest()
            if successor:
                self._context.spares.keep(self._slot, Spare(self._made_for, successor, self._temp))
                return
        if self._worker:
            self._worker.close()
        self._temp.cleanup()

    @property
    def ready(self) -> dict[str, str]:
        return (self._worker and self._worker.ready) or {}

    @property
    def temp(self) -> Path:
        return Path(self._temp.name)

    @property
    def inbox(self) -> Path:
        return self._living().inbox

    def for_commands(self, slot: int, cwd: Path, extra: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables that the commands get."""
        self._context.spares.take(slot, None)
        environ = self._environ(None, slot, "") | {"PWD": str(cwd), **extra}
        self._configure(Path(sys.executable), {}, cwd, environ)
        return environ

    def for_pytest(
        self,
        environment: Environment,
        slots: Sequence[int],
        settings: dict[str, Any],
        *,
        tracer: dict[str, Any] | None,
        observer: dict[str, Any] | None,
        forks: bool,
    ) -> None:
        """With several slots, pytest-xdist spreads each job over them."""
        context, project = self._context, self._project
        startup = variables.startup_folder(context, environment)
        environ = self._environ(environment, slots[0], startup)
        workers = []
        for slot in slots if len(slots) > 1 else ():
            (temp := Path(self._temp.name, f"w{slot}")).mkdir()
            workers.append(variables.for_worker(context, project, slot, temp))
        if variables.in_company(context, project) and not workers:
            environ |= variables.as_xdist_worker(context, slots[0])
        spec = {
            "observer": observer,
            "pytest": settings | {"workers": workers},
            "collector": tracer,
            "through_path": startup,
            "scratch": str(context.folder.scratch),
            "fork": forks and os.environ.get("TIERCEL_FORK") != "0",
        }
        own = {name: spec[name] for name in ("pytest", "fork")}
        if not workers:
            common = spec | dict.fromkeys(own), environ | {"TMPDIR": ""}
            self._slot, self._made_for = slots[0], (environment.python, project.root, project.loopback, *common)
        for slot in slots:
            if spare := context.spares.take(slot, self._made_for):
                self._temp.cleanup()
                self._worker, self._temp = spare.worker, spare.temp
                self._supervisor.watch(spare.worker)
                spare.worker.wake(own, self._log)
                environ["TMPDIR"] = self._temp.name
        self._configure(environment.python, spec, project.root, environ)

    def _environ(self, environment: Environment | None, slot: int, startup: str) -> dict[str, str]:
        context, project = self._context, self._project
        environ = variables.for_batch(context, project, environment)
        environ |= variables.python_path(context, project, environ, startup)
        environ |= context.services.variables(project.requires) if context.services else {}
        environ |= variables.for_worker(context, project, slot, self.temp)
        return variables.with_secrets_named(environ, context.workspace)

    def _configure(self, python: Path, spec: dict[str, Any], cwd: Path, environ: dict[str, str]) -> None:
        self._launch = lambda: Worker(self._context, python, spec, cwd, environ, self._log)
        self._living()

    def _living(self) -> Worker:
        if self._worker is None or self._worker.gone:
            assert self._launch
            self._worker = self._launch()
            self._supervisor.watch(self._worker)
        return self._worker

    def run_command(self, command: Sequence[str]) -> int:
        worker = self._living()
        worker.submit({"command": list(command)})
        while (code := worker.wait(60)) is None:
            pass
        return code

    def run_piece(
        self,
        job: Mapping[str, Any],
        expected: Expectation,
        folder: Path,
        tell: Callable[[list[Case]], None],
        count: Callable[[int], None],
    ) -> tuple[PieceResult, Ledger]:
        worker, supervisor = self._living(), self._supervisor
        job = job if self._preloads else {**job, "preload": []}
        ledger = supervisor.workers[worker] = Ledger(expected, self._context.allowance)
        worker.submit({"name": expected.piece, **job})
        code, counted = None, False
        try:
            while code is None:
                code = worker.wait(_READ_EVERY)
                cases = ledger.read(worker.inbox)
                if ledger.collected and not counted:
                    count(len(ledger.collected.ids))
                    counted = True
                tell(cases)
                if code is None and (overdue := ledger.processes.overdue()):
                    worker.nudge(overdue)
        except BaseException:
            worker.kill()
            raise
        supervisor.workers[worker] = None
        worker.collect(folder)
        begin = ledger.begins.get("")
        if job.get("preload") and (begin is None or begin.unforked is not None):
            self._preloads = False  # those imports fail, or leave a process that cannot be forked
            if begin is None and not supervisor.stopping:
                shutil.rmtree(folder)
                return self.run_piece(job, expected, folder, tell, count)
        stop = supervisor.stop
        if ledger in supervisor.lingering:
            stop = Stop("timeout", f"The test process was still there {LINGER:g} s")
        stack = _own_frames(worker.stacks()) if stop else ""
        piece = ledger.close(folder, code, stop, stack)
        if self._project.loopback:
            _blame_attempts(piece, worker.inbox, expected.file or "")
        return piece, ledger


def _blame_attempts(piece: PieceResult, inbox: Path, file: str) -> None:
    """Those at which no test was running: on import, say, or at exit."""
    from tiercel.agent.process.network import RULE, attempts

    if tried := attempts(str(inbox)):
        piece.problems.append(Problem(f"Outside any test it tried to {', and to '.join(tried[:5])}, {RULE}.", file))
        piece.status = worst([piece.status, "failed"]) if piece.status != "interrupted" else piece.status


def _own_frames(stacks: str) -> str:
    """Python's dump of every thread, less the frames of pytest and Tiercel."""
    return clip("\n".join(line for line in stacks.splitlines() if not _FRAMEWORK_FRAME.match(line)).strip())
