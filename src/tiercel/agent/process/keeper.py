"""The keeper: the top of one worker's process tree, which runs none of the user's code.

It takes jobs from the runner one at a time and gives each to a child that it forks. Orphans of the tree become
its own children, so nothing can leave the tree, and it ends them after each job. It ends the whole tree when
the runner closes the channel, which also happens if the runner is killed.

From the runner: {"job": ...} and {"interrupt": true}; between two batches, {"rest": true} and then {"wake": ...}.
To the runner: {"ready": ...} or {"refused": why} once, {"exit": code} for each job, and {"cpu": seconds} when
nothing is left below it: as it rests, and at the end.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..record import LOG
from .channel import Channel, Message
from .processes import Descendants, adopt_orphans

Serve = Callable[[Channel, bool], int]
"""Takes jobs from a channel, and returns an exit code. If told that it may, it forks for each and goes on."""

_GRACE = 2.0


def main(arguments: list[str]) -> int:
    with open(arguments[0], encoding="utf-8") as file:
        spec = json.load(file)
    runner = Channel(os.dup(0), os.dup(1))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    if spec["streams"]:
        _go_live(spec)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _be_nice(spec["nice"])

    if "pytest" in spec:
        from .session import Refused, prepare

        try:
            serve, ready = prepare(spec)
        except Refused as refusal:
            runner.send({"refused": str(refusal)})
            return 2
    else:
        serve, ready = _run_command, {}
    runner.send({"ready": ready})
    if sys.platform != "linux":
        return serve(runner, False)
    return Keeper(runner, serve, spec).keep()


def _go_live(spec: dict[str, Any]) -> None:
    """Takes the runner's streams. A terminal that controls no process here can be read without job control."""
    os.environ[LOG] = str(os.dup(2))
    for standard, descriptor in enumerate(spec["streams"]):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    spec["fork"] = False  # a warm parent empties the files behind its streams, taking them for pytest's


def _be_nice(nice: int) -> None:
    if nice and hasattr(os, "nice"):
        os.nice(max(0, nice - os.nice(0)))
        # Where Linux schedules each session as a group, niceness counts only within it unless set here too.
        with suppress(OSError), open("/proc/self/autogroup", "w") as group:
            group.write(str(nice))


def _run_command(channel: Channel, may_fork: bool) -> int:
    if (message := channel.receive()) is None:
        return 0
    command, user = message["job"]["command"], message["job"].get("user")
    signal.signal(getattr(signal, "SIGPIPE", signal.SIGTERM), signal.SIG_DFL)
    try:
        if sys.platform == "win32":
            import subprocess

            return subprocess.call([shutil.which(command[0]) or command[0], *command[1:]])
        if user:
            os.setgroups([])
            os.setgid(user[1])
            os.setuid(user[0])
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]} could not be started: {error.strerror}", file=sys.stderr)
        return 127


class Keeper:
    def __init__(self, runner: Channel, serve: Serve, spec: dict[str, Any]) -> None:
        adopt_orphans()
        self._runner = runner
        self._serve = serve
        self._spec = spec
        self._tree = Descendants(os.getpid())
        self._child: int | None = None
        self._link: Channel | None = None
        self._busy = self._interrupted = False
        self._cpu = self._own_cpu = 0.0
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)

    def keep(self) -> int:
        """Returns only in a child, with its exit code."""
        if link := self._fork():  # ahead of the first job, so that it can warm up
            return self._serve(link, self._spec["fork"])
        self._own_cpu = time.process_time()
        while True:
            waiting: list[Any] = [self._runner, self._woken, *filter(None, [self._link])]
            ready = [self._runner] if self._runner.has_more else select.select(waiting, [], [])[0]
            if self._link in ready and self._link:
                self._hear(self._link)
            if self._woken in ready:
                os.read(self._woken, 4096)
                self._reap()
            if self._runner in ready:
                if (message := self._runner.receive()) is None:
                    self._leave()
                elif link := self._obey(message):
                    return self._serve(link, self._spec["fork"])

    def _obey(self, message: Message) -> Channel | None:
        if "job" in message and self._interrupted:
            self._runner.send({"exit": -signal.SIGINT})
        elif "job" in message:
            self._reap()
            if self._child is None and (link := self._fork()):
                return link
            self._busy = True
            if self._link:
                self._link.send(message)
        elif "rest" in message:
            self._clear()
            self._account()
        elif "wake" in message:
            self._spec.update(message["wake"])
            log = os.open(message["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.close(log)
            self._interrupted = False
            return self._fork()
        else:
            self._interrupted = True
            with suppress(ProcessLookupError):
                if self._child:
                    os.killpg(self._child, signal.SIGINT)
        return None

    def _fork(self) -> Channel | None:
        """Returns the child's end of their channel in the child, and None here."""
        down, up = os.pipe(), os.pipe()
        ours, theirs = Channel(up[0], down[1]), Channel(down[0], up[1])
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # Python drops one that comes just after a fork
        pid = os.fork()
        with suppress(OSError):
            os.setpgid(pid, pid)  # on both sides, since either may run first
        if pid:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
            theirs.close()
            self._child, self._link = pid, ours
            return None
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for channel in (ours, self._runner, Channel(self._woken, self._wake)):
            channel.close()
        if signal.SIGINT in signal.sigpending():
            os._exit(128 + signal.SIGINT)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        return theirs

    def _hear(self, link: Channel) -> None:
        if (message := link.receive()) is None:
            self._hang_up()
        else:
            self._finish(message["exit"])

    def _hang_up(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._child = None
                    self._hang_up()
                    self._finish(os.waitstatus_to_exitcode(ended[1]))

    def _finish(self, code: int) -> None:
        self._tree.end(_GRACE, spare=self._child)
        if self._busy:
            self._busy = False
            self._runner.send({"exit": code})

    def _clear(self) -> None:
        # An idle child may have set something up that it now takes down. A busy one has lost its runner.
        self._hang_up()
        deadline = time.monotonic() + _GRACE
        while self._child and not self._busy and time.monotonic() < deadline:
            if select.select([self._woken], [], [], 0.1)[0]:
                os.read(self._woken, 4096)
            self._reap()
        Descendants(os.getpid()).end(self._spec.get("grace", 0))
        self._reap()
        if self._child:  # killed, but not yet a zombie
            with suppress(ChildProcessError):
                os.waitpid(self._child, 0)
            self._child = None

    def _account(self) -> None:
        """The CPU time since the last account, of the whole tree and of this process."""
        cpu, own_cpu = sum(os.times()[:4]), time.process_time()
        self._runner.send({"cpu": cpu - self._cpu, "own_cpu": own_cpu - self._own_cpu})
        self._cpu, self._own_cpu = cpu, own_cpu

    def _leave(self) -> None:
        self._clear()
        shutil.rmtree(self._spec["temp"], ignore_errors=True)
        self._account()
        os._exit(0)
