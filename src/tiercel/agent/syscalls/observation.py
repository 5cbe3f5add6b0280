"""Runs a command as an observed child of this process, which then stands in for it."""

from __future__ import annotations

import _socket
import json
import os
import signal
import struct
import warnings  # noqa: F401  # `os.execvp` imports it, which must not count as the command's doing
from _thread import start_new_thread
from collections.abc import Callable, Iterable
from contextlib import suppress

from ..processes import adopt_orphans
from . import seccomp
from .caller import Unseen
from .listener import Listener

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4
ENDING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
"""The signals that are sent to end a command or to tell it something. None of them may end its listener."""


class Observation:
    """This process must have one thread, and no other child. Call `wait`, then `save`, then `end_as`."""

    def __init__(self, execute: Callable[[], int], group: int, mask: Iterable[int] | None = None) -> None:
        """`execute` replaces the child with the command, or returns an exit code.

        The child joins the process group `group`, or with 0 leads its own. `mask` are the signals that it blocks.
        """
        self._machine = os.uname().machine
        self._listener: Listener | None = None
        self._obstacle, code = "", b""
        try:
            seccomp.check()
            code, self._listener = seccomp.program(self._machine), Listener(self._machine)
            self._listener.note_inherited()
        except seccomp.Unavailable as reason:
            self._obstacle = str(reason)
        adopt_orphans()  # Yama lets a process read the memory only of its descendants
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {*ENDING, signal.SIGCHLD})
        ours, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self.pid = os.fork()
        if not self.pid:
            try:
                os.setpgid(0, group)
                end_with_parent()
                if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                    signal.signal(signal.SIGINT, signal.SIG_DFL)
                if code:
                    self._filter(code, theirs)
                theirs.close()
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked if mask is None else mask)
                os._exit(execute())
            finally:
                os._exit(127)
        theirs.close()
        message, passed, *_ = ours.recvmsg(1024, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)
        ours.close()
        if passed and self._listener:
            start_new_thread(self._listener.listen, struct.unpack("i", passed[0][2]))
        else:
            self._obstacle = self._obstacle or message.decode() or "it ended before it could be observed"

    def _filter(self, code: bytes, parent: _socket.socket) -> None:
        try:
            listener = struct.pack("i", seccomp.install(code, self._machine))
        except seccomp.Unavailable as reason:
            parent.send(str(reason).encode())
        else:
            parent.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener)], seccomp.HANDOVER)

    @property
    def is_hindered(self) -> bool:
        return bool(self._listener and self._listener.hindered)

    def wait(self, on_signal: Callable[[int], object]) -> int:
        """The command's exit code, which is negative for a signal. `on_signal` is given those in `ENDING`."""
        while True:
            if (number := signal.sigwait({*ENDING, signal.SIGCHLD})) != signal.SIGCHLD:
                with suppress(ProcessLookupError, PermissionError):
                    on_signal(number)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    if self._listener:
                        self._listener.has_ended = True
                    return os.waitstatus_to_exitcode(ended[1])

    def has_survivors(self) -> bool:
        """Whether a process that the command started is still there."""
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return False
        return True

    def save(self, report: str, *, may_hinder: bool = True) -> None:
        """Writes the `Accesses`. Without `may_hinder`, whoever reads them need not run the command again."""
        if self._listener and not self._obstacle:
            if self.has_survivors():
                self._listener.give_up(Unseen("one of its processes outlives it"))
            accesses = self._listener.accesses()
            accesses["hindered"] &= may_hinder
        else:
            accesses = {"paths": [], "connections": [], "incomplete": self._obstacle, "hindered": False}
        with open(report, "w", encoding="ascii") as file:
            file.write(json.dumps(accesses))


def end_with_parent(number: int = signal.SIGKILL) -> None:
    """Without a listener, each held call would fail. With 0, this process may outlive its parent again."""
    seccomp.prctl(_PR_SET_PDEATHSIG, number)


def end_as(code: int) -> NoReturn:
    """Ends this process with that exit code, or by that signal."""
    if code < 0:
        seccomp.prctl(seccomp.PR_SET_DUMPABLE, 0)  # the command has left its own core file
        with suppress(OSError, ValueError):
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)
