"""The keeper: the top of one worker's process tree, which runs none of the user's code.

It takes jobs from the runner one at a time and gives each to a child that it forks. Orphans of the tree become
its own children, so nothing can leave the tree, and it ends them after each job. It ends the whole tree when
the runner closes the channel, which also happens if the runner is killed. If the keeper is killed, Linux kills its
child's process group.
`protocol.py` defines its requests and replies, and `tiercel/process/keeper.py` is the runner's end.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from .. import log
from ..channel import Channel
from ..processes import Descendants, Lifeline, adopt_orphans, execute, not_started
from ..record import LOG
from ..termination import ask_to_save

if TYPE_CHECKING:
    from ..protocol import Exited, Job, KeeperConfig, Ready, Reply, Request, RunCommand, Wake

    Serve = Callable[[Channel[Any, Exited]], int]
    """Takes jobs from a channel, and returns an exit code."""

_GRACE = 2.0


def main(arguments: list[str]) -> int:
    with open(arguments[0], encoding="utf-8") as file:
        config: KeeperConfig = json.load(file)
    runner: Channel[Any, Any] = Channel.over_standard_streams()
    if config["streams"]:
        _take_streams(config["streams"])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _be_nice(config["nice"])

    if (serve := _prepare(config, runner)) is None:
        return 2
    if sys.platform != "linux":
        return serve(runner)
    return _Keeper(runner, serve, config).keep()


def _prepare(config: KeeperConfig, runner: Channel[Request, Reply]) -> Serve | None:
    """Gets ready for pytest or for commands, and tells the runner whether that worked."""
    serve: Serve = _run_command
    ready: Ready = {"kind": "ready", "driver": "", "why": "", "users_module": ""}
    if session := config["session"]:
        from .session import Unusable, prepare

        try:
            serve, ready = prepare(config, session)
        except Unusable as error:
            runner.send({"kind": "unusable", "reason": str(error)})
            return None
    runner.send(ready)
    return serve


def _take_streams(streams: list[int]) -> None:
    """Takes the runner's streams. A terminal that controls no process here can be read without job control."""
    os.environ[LOG] = str(os.dup(2))
    for standard, descriptor in enumerate(streams):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _be_nice(nice: int) -> None:
    if nice and hasattr(os, "nice"):
        os.nice(max(0, nice - os.nice(0)))
        # Where Linux schedules each session as a group, niceness counts only within it unless set here too.
        with log.suppress(OSError), open("/proc/self/autogroup", "w") as group:
            group.write(str(nice))


def _run_command(channel: Channel[RunCommand, Exited]) -> int:
    if (job := channel.receive()) is None:
        return 0
    command, user = job["command"], job["user"]
    try:
        if sys.platform == "win32":
            import subprocess

            return subprocess.call([shutil.which(command[0]) or command[0], *command[1:]])
        if user:
            os.setgroups([])
            os.setgid(user[1])
            os.setuid(user[0])
    except OSError as error:
        return not_started(command, error)
    if job["observe"] and sys.platform == "linux":
        _observe(command, job["observe"])
    return execute(command)


def _observe(command: list[str], report: str) -> NoReturn:
    """Stands between the keeper and the command. The keeper sends every signal but Ctrl+C to each process itself."""
    from ..syscalls.observation import Observation, end_as

    observation = Observation(lambda: execute(command), group=0)
    Lifeline().tie(observation.pid)
    code = observation.wait(lambda number: os.killpg(observation.pid, number) if number == signal.SIGINT else None)
    if observation.has_survivors():  # as the keeper would, but while their last calls are still answered
        Descendants(os.getpid()).end(_GRACE)
    with log.suppress(OSError):
        observation.save(report)
    end_as(code)


class _Keeper:
    def __init__(self, runner: Channel[Request, Reply], serve: Serve, config: KeeperConfig) -> None:
        adopt_orphans()
        self._runner = runner
        self._serve = serve
        self._config = config
        is_pytest = config["session"] is not None
        self._tree = Descendants(os.getpid(), *([partial(ask_to_save, config["inbox"])] if is_pytest else []))
        self._lifeline = Lifeline()
        self._child: int | None = None
        self._link: Channel[Exited, Job] | None = None
        self._busy = self._interrupted = False
        self._cpu = self._own_cpu = 0.0
        self._signals, self._signals_inlet = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._signals_inlet, warn_on_full_buffer=False)

    def keep(self) -> int:
        """Returns only in a child, with its exit code."""
        if not self._config["rests"] and (link := self._fork()):  # ahead of the first job, so that it can warm up
            return self._serve(link)
        self._own_cpu = time.process_time()
        while True:
            waiting: list[Any] = [self._runner, self._signals, *filter(None, [self._link])]
            ready = [self._runner] if self._runner.has_message else select.select(waiting, [], [])[0]
            if self._link in ready and self._link:
                self._hear(self._link)
            if self._signals in ready:
                os.read(self._signals, 4096)
                self._reap()
            if self._runner in ready:
                if (request := self._runner.receive()) is None:
                    self._leave()
                elif link := self._obey(request):
                    return self._serve(link)

    def _obey(self, request: Request) -> Channel[Job, Exited] | None:
        """Returns a channel only in a child that it has forked."""
        if request["kind"] == "rest":
            self._interrupted = False
            self._clear()
            self._report_cpu()
        elif request["kind"] == "wake":
            return self._wake_up(request)
        elif request["kind"] == "interrupt":
            self._interrupted = True
            with log.suppress(ProcessLookupError):
                if self._child:
                    os.killpg(self._child, signal.SIGINT)
        elif self._interrupted:
            self._runner.send({"kind": "exited", "code": -signal.SIGINT})
        else:
            self._reap()
            if self._child is None and (link := self._fork()):
                return link
            self._busy = True
            if self._link:
                self._link.send(request)
        return None

    def _wake_up(self, request: Wake) -> Channel[Job, Exited] | None:
        if (session := self._config["session"]) and (new := request["session"]):
            session["pytest"], session["fork"] = new["pytest"], new["fork"]
            session["divided"], session["xdist"] = new["divided"], new["xdist"]
        else:
            from ..syscalls import observation  # noqa: F401 (once, and not in each child)

            os.environ["PWD"] = request["cwd"]
            os.chdir(request["cwd"])
        output = os.open(request["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        return self._fork()

    def _fork(self) -> Channel[Job, Exited] | None:
        """Returns the child's end of their channel in the child, and None here."""
        down, up = os.pipe(), os.pipe()
        ours: Channel[Exited, Job] = Channel(up[0], down[1])
        theirs: Channel[Job, Exited] = Channel(down[0], up[1])
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # Python drops one that comes just after a fork
        pid = os.fork()
        with log.suppress(OSError):
            os.setpgid(pid, pid)  # on both sides, since either may run first
        if pid:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
            theirs.close()
            self._lifeline.tie(pid)
            self._child, self._link = pid, ours
            return None
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        ours.close()
        self._runner.close()
        self._lifeline.drop()
        os.close(self._signals)
        os.close(self._signals_inlet)
        if signal.SIGINT in signal.sigpending():
            os._exit(128 + signal.SIGINT)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        return theirs

    def _hear(self, link: Channel[Exited, Job]) -> None:
        if (exited := link.receive()) is None:
            self._hang_up()
        else:
            self._finish(exited)

    def _hang_up(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._child = None
                    self._hang_up()
                    self._finish({"kind": "exited", "code": os.waitstatus_to_exitcode(ended[1])})

    def _finish(self, exited: Exited) -> None:
        self._tree.end(_GRACE, keep=[self._child, *exited.get("waiting", ())] if self._child else ())
        if self._busy:
            self._busy = False
            self._runner.send(exited)

    def _clear(self) -> None:
        # An idle child may have set something up that it now takes down. A busy one has lost its runner.
        self._hang_up()
        deadline = time.monotonic() + _GRACE
        while self._child and not self._busy and time.monotonic() < deadline:
            if select.select([self._signals], [], [], 0.1)[0]:
                os.read(self._signals, 4096)
            self._reap()
        Descendants(os.getpid()).end(self._config["grace"])
        self._reap()
        if self._child:  # killed, but not yet a zombie
            with log.suppress(ChildProcessError):
                os.waitpid(self._child, 0)
            self._child = None

    def _report_cpu(self) -> None:
        """The CPU time since the last report, of the whole tree and of this process."""
        cpu, own_cpu = sum(os.times()[:4]), time.process_time()
        self._runner.send(
            {"kind": "emptied", "cpu_seconds": cpu - self._cpu, "own_cpu_seconds": own_cpu - self._own_cpu}
        )
        self._cpu, self._own_cpu = cpu, own_cpu

    def _leave(self) -> None:
        self._clear()
        shutil.rmtree(self._config["temp"], ignore_errors=True)
        self._report_cpu()
        os._exit(0)
