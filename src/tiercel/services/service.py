"""One service in one run: it is started, awaited, watched, reset and stopped."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from tiercel.agent.log import suppress
from tiercel.config.model import Runnable
from tiercel.environments.pool import Environment
from tiercel.evidence.results import Problem
from tiercel.graph.budget import size
from tiercel.graph.run_folder import tail
from tiercel.process import secrets, variables
from tiercel.process.context import Context
from tiercel.process.keeper import Keeper
from tiercel.process.process_tree import memory_of
from tiercel.processes import ending
from tiercel.services.keepers import Keepers
from tiercel.services.readiness import why_closed, why_unready
from tiercel.services.settings import Settings, Unavailable, search_path

_GRACE = 5.0
_NOT_FOUND = 127
Home = tuple[Runnable, Environment]
"""The project whose virtualenv, `pythonpath` and variables a service borrows."""


class Abandoned(Exception):
    """The run was stopped while it waited for the service."""


class Service:
    def __init__(self, context: Context, name: str) -> None:
        self.name = name
        self.config = context.workspace.config.services[name]
        self.settings: Settings | None = None
        self.failure: Problem | None = None
        """Once it is set, every project that needs the service gets it."""
        self._context = context
        self.log = context.folder.log(f"service-{name}")
        self._checks_log = context.folder.log(f"service-{name}.checks")
        self._keepers: Keepers | None = None
        self._process: psutil.Process | None = None

    def provide(self, home: Home | None, inherited: Mapping[str, str]) -> None:
        """Starts it for its first project, and resets it for each later one. A fault is left in `failure`.

        An external one holds what others left, so it is reset for the first project too. A listing erases nothing.
        """
        try:
            if is_new := self.settings is None and not self.failure:
                self._start(home, inherited)
            else:
                self.check(closely=True)
            is_clean = is_new and self.config.command
            is_left_alone = self.failure or (self._context.options.census and not is_clean)
            resets = self.config.reset and not (is_clean or is_left_alone)
            if self.config.reset and resets:
                self._require(self._checks_log, "could not be reset", self.config.reset)
            for command in self.config.prepare if (is_new or resets) and not is_left_alone else ():
                self._require(self._checks_log, "could not be prepared", command)
        except Unavailable as error:
            self._fail(str(error))
        except Abandoned:
            self._fail("was not ready when the run was stopped.")

    def check(self, *, closely: bool = False) -> Problem | None:
        """Its failure, if it has ended. Only a close look waits for a dying one, and asks whether it answers."""
        if self.failure or not self.settings:
            return self.failure
        if keeper := self._keeper:
            is_dead = closely and not _is_alive(self._process)
            if (code := _result(keeper, _GRACE if is_dead else 0)) is not None or is_dead:
                self._fail(f"{'ended' if code is None else ending(code)} in the middle of the run.")
            else:
                self._check_memory(keeper)
        # What serves may have died below a wrapper that lives on, such as a reloader.
        if closely and not self.failure and ((address := self.settings.address) or not keeper):
            with suppress(Abandoned):
                if why := why_closed(address) if address else self._why_unready(self._deadline()):
                    self._fail(f"no longer answers: {why}.")
        return self.failure

    def stop(self) -> None:
        if self._process and (keeper := self._keeper):
            with suppress(psutil.Error):
                self._process.terminate()
                deadline, signals = time.monotonic() + _GRACE, self._context.cancellation.signals
                while (
                    not keeper.gone and keeper.wait(0.1) is None and time.monotonic() < deadline and signals.count < 2
                ):
                    pass
        if self._keepers:
            self._keepers.close()
        self._process = None

    @property
    def _keeper(self) -> Keeper | None:
        """That of the service itself. An external one has none."""
        return self._keepers.get(self.log) if self._keepers else None

    def _check_memory(self, keeper: Keeper) -> None:
        share, tree = self._context.budget.memory, keeper.processes()
        if share and memory_of(tree, exact=False) > share and (used := memory_of(tree, exact=True)) > share:
            keeper.kill()
            self._fail(f"was stopped at {size(used)}, over the share of {size(share)} that a batch has.")

    def _fail(self, what: str) -> None:
        self.stop()  # so that its log is whole
        logs = [
            (log, text) for log in (self.log, self._checks_log) if (text := tail(log, 20 if log == self.log else 5))
        ]
        environ = self._keepers.environ if self._keepers else {}
        root, mask = self._context.workspace.root, secrets.mask_for(environ)
        detail = "\n".join(f"--- the end of {log.relative_to(root)} ---\n{text}" for log, text in logs)
        self.failure = Problem(f"The service {self.name} {mask(what)}", detail=detail)

    def _start(self, home: Home | None, inherited: Mapping[str, str]) -> None:
        context, config = self._context, self.config
        self._keepers = keepers = Keepers(context, config.user)
        self.settings = settings = Settings(config, context.folder.id, keepers.folder, inherited, context.ports)
        root, environ = context.workspace.root, variables.for_service(context, home, settings.env)
        keepers.cwd = root / config.cwd if config.cwd else home[0].root if home and config.domain else root
        path = os.pathsep.join([*search_path(root, config.path), *os.get_exec_path(environ)])
        keepers.environ = environ | {"PATH": path, "PWD": str(keepers.cwd)}
        if config.command:
            if (address := settings.address) and not why_closed(address):
                raise Unavailable("was not started: something else already listens where it is to be ready.")
            for command in config.setup:
                self._require(self.log, "could not be set up", command)
            self._submit(self.log, config.command)
        if config.reset or config.prepare:
            keepers.start(self._checks_log)  # it starts up while the service does
        self._await()

    def _await(self) -> None:
        keeper, began, deadline = self._keeper, time.monotonic(), self._deadline()
        while True:
            why = self._why_unready(deadline)
            pause = 0.0 if why is None else min(0.25, 0.005 + (time.monotonic() - began) / 40)
            if keeper is None:
                time.sleep(pause)
            elif (code := _result(keeper, pause)) is not None:
                hints = {
                    0: " It must stay in the foreground.",
                    _NOT_FOUND: ' Install it, or name its folder in "path".',
                }
                program = (self.config.command or ("",))[0]
                raise Unavailable(f"did not start: `{program}` {ending(code)}.{hints.get(code, '')}")
            if why is None and (keeper is None or self._find(keeper)):
                return
            if self._context.cancellation.is_stopping:
                raise Abandoned
            if time.monotonic() > deadline:
                raise Unavailable(f"was not ready after {self.config.timeout:g} s: {why or 'it has no process'}.")

    def _find(self, keeper: Keeper) -> psutil.Process | None:
        """The service's own process: the keeper's eldest child."""
        with suppress(psutil.Error, ValueError):
            top, *below = keeper.processes()
            children = [child for child in below if child.ppid() == top.pid]
            self._process = min(children, key=lambda child: (child.create_time(), child.pid))
        return self._process

    def _why_unready(self, deadline: float) -> str | None:
        assert self.settings
        if address := self.settings.address:
            return why_unready(address)
        assert isinstance(self.config.ready, tuple)
        return self._run(self._checks_log, self.config.ready, max(deadline, time.monotonic() + 1))

    def _require(self, log: Path, fault: str, command: Sequence[str]) -> None:
        if why := self._run(log, command, self._deadline()):
            raise Unavailable(f"{fault}: {why}.")

    def _run(self, log: Path, command: Sequence[str], deadline: float) -> str | None:
        """What went wrong, if anything. The command is shown as it is configured, so with no secret."""
        keeper = self._submit(log, command)
        while (code := keeper.wait(0.1)) is None:
            if self._context.cancellation.is_stopping:
                raise Abandoned
            if time.monotonic() > deadline:
                return f"`{shlex.join(command)}` did not end in {self.config.timeout:g} s"
        return f"`{shlex.join(command)}` {ending(code)}" if code else None

    def _submit(self, log: Path, command: Sequence[str]) -> Keeper:
        assert self.settings and self._keepers
        return self._keepers.submit(log, self.settings.command(command))

    def _deadline(self) -> float:
        return time.monotonic() + self.config.timeout


def _result(keeper: Keeper, seconds: float) -> int | None:
    """Its first message only says that it is ready."""
    was_ready = keeper.ready is not None
    code = keeper.wait(seconds)
    return keeper.wait(seconds) if code is None and not was_ready and keeper.ready is not None else code


def _is_alive(process: psutil.Process | None) -> bool:
    with suppress(psutil.Error):
        return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
