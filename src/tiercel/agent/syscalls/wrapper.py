"""The program behind `wrapped`. Its arguments are the report's path, and the command.

The observer is a child of this process, so that it can stay behind for the sake of a daemon that the command starts.
"""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from functools import partial

from ..processes import Descendants, adopt_orphans, execute
from .observation import ENDING, Observation, end_as, end_with_parent

_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
"""These go to the whole process group, so the command has had them already."""


def main(arguments: list[str]) -> int:
    report, *command = arguments
    with suppress(FileNotFoundError):
        os.unlink(report)
    run = partial(execute, command, _given_environ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
    adopt_orphans()
    outlet, inlet = os.pipe()
    if not (observer := os.fork()):
        try:
            _observe(run, report, inlet, mask)
        finally:
            os._exit(0)
    os.close(inlet)
    received: list[int] = []
    heeded = (number for number in ENDING if signal.getsignal(number) != signal.SIG_IGN)
    handlers = {number: signal.signal(number, partial(_pass_on, observer, received)) for number in heeded}
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if code := os.read(outlet, 16):
        if not code.endswith(b"+"):
            os.waitpid(observer, 0)  # so that the caller is told the CPU time of them all
        end_as(int(code.rstrip(b"+")))
    # It was hindered, or its observer was killed.
    Descendants(os.getpid()).end(0)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    if received:
        end_as(-received[0])
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return run()


def _observe(run: partial[int], report: str, parent: int, mask: set[int | signal.Signals]) -> None:
    end_with_parent()
    group = os.getpgrp()
    os.setpgid(0, 0)
    observation = Observation(run, group, mask)
    code = observation.wait(partial(os.kill, observation.pid))
    with suppress(OSError):
        observation.save(report, may_hinder=False)
    if observation.is_hindered:
        return
    end_with_parent(0)
    stays = observation.has_survivors()
    for descriptor in map(int, os.listdir("/proc/self/fd") if stays else ()):
        with suppress(OSError):
            if os.get_inheritable(descriptor):  # the caller may be waiting for the end of a pipe
                os.close(descriptor)
    os.write(parent, f"{code}{'+' * stays}".encode())
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _pass_on(observer: int, received: list[int], number: int, _: object) -> None:
    received.append(number)
    if number not in _FROM_THE_TERMINAL:
        with suppress(ProcessLookupError):
            os.kill(observer, number)


def _given_environ() -> dict[bytes, bytes]:
    """As it was before Python started, which may have set LC_CTYPE."""
    try:
        with open("/proc/self/environ", "rb") as file:
            pairs = (entry.partition(b"=") for entry in file.read().split(b"\0"))
    except OSError:
        return dict(os.environb)
    return {name: value for name, _, value in pairs if name}
