"""Receives the held calls of a tree of processes, notes each, and lets it go on."""

from __future__ import annotations

import os
import select
import stat
import struct
from _thread import allocate_lock
from contextlib import suppress
from fcntl import F_GETFL, fcntl, ioctl

from .. import log
from ..processes import Descendants
from . import caller, table
from .caller import Hindered, Unseen
from .calls import Calls
from .interruptions import Interruptions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Accesses

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_IS_VALID = 0x80082102  # its first number, which every kernel takes
_SYNC_WAKE_UP = 1  # from Linux 6.6: the caller and the listener hand one processor back and forth
_CALL = struct.Struct("QI4xII8x6Q")
"""struct seccomp_notif: its id, the thread, the call's number, its architecture and its arguments."""
_ANSWER = struct.Struct("Q12xI")
_CONTINUE = 1
_X32 = 0x40000000
_NO_CALL = 0xFFFFFFFF  # a tracer's way to skip one


class Listener:
    def __init__(self, machine: str) -> None:
        self.incomplete = ""
        self.hindered = False
        self.has_ended = False
        """Whether the command has. What it left behind is then signalled in any case."""
        self._machine = machine
        self._poll = select.poll()
        self._interruptions = Interruptions(lambda: bool(self._poll.poll(0)))
        self._calls = Calls(machine, self._interruptions)
        self._stopping = allocate_lock()

    def accesses(self) -> Accesses:
        with self._stopping:
            uses = self._calls.paths.uses.copy()
            return {
                "paths": [(*use, state) for use, state in uses.items()],  # type: ignore[misc]
                "connections": self._calls.sockets.connections,
                "incomplete": self.incomplete,
                "hindered": self.hindered,
            }

    def note_inherited(self) -> None:
        """Notes the descriptors that a child of this process is given, except those that it prints to."""
        pid = os.getpid()
        for descriptor in sorted({int(name) for name in os.listdir("/proc/self/fd")} - {1, 2}):
            if not (path := caller.opened(pid, descriptor)) or not os.get_inheritable(descriptor):
                continue
            mode, access = os.fstat(descriptor).st_mode, fcntl(descriptor, F_GETFL) & os.O_ACCMODE
            if os.path.isfile(path):
                self._calls.paths.use("read" if access == os.O_RDONLY else "change", pid, path, False)
            elif access != os.O_WRONLY and not (stat.S_ISDIR(mode) or stat.S_ISCHR(mode)):
                self.give_up(Unseen(f"it may read from descriptor {descriptor}, which is no file with a name"))

    def listen(self, descriptor: int) -> None:
        """Returns when no process is left, or on older kernels never."""
        self._poll.register(descriptor, select.POLLIN)
        with suppress(OSError):
            ioctl(descriptor, _SET_FLAGS, _SYNC_WAKE_UP)
        try:
            self._answer_calls(descriptor)
        except Exception as error:  # calls that nobody answers would wait for ever
            self.give_up(Hindered(f"observing it failed: {error!r}"))

    def give_up(self, reason: Unseen) -> None:
        log.debug("the observation is incomplete: %s", reason)
        if isinstance(reason, Hindered) and not self.hindered:
            with self._stopping:
                self.incomplete, self.hindered = str(reason), True
                Descendants(os.getpid()).end(0)
        self.incomplete = self.incomplete or str(reason)

    def _answer_calls(self, descriptor: int) -> None:
        native, blank = table.ARCHITECTURES[self._machine], bytes(_CALL.size)
        call, answer = bytearray(blank), bytearray(_ANSWER.size)  # `ioctl` is faster with a buffer that it may change
        unpack, pack_into = _CALL.unpack, _ANSWER.pack_into
        handlers, moving, exposed = self._calls.handlers, self._calls.paths.moving, self._interruptions.exposed
        expected, withdrawn = None, 0
        while True:
            try:
                call[:] = blank
                ioctl(descriptor, _RECEIVE, call)
            except InterruptedError:
                continue
            except FileNotFoundError:
                if any(events & select.POLLHUP for _, events in self._poll.poll(0)):
                    return
                # Each withdrawn call shows both so and as a gap in the ids, in either order.
                if (withdrawn := withdrawn + 1) > 0:
                    self._withdraw()
                continue
            key, thread, number, architecture, *arguments = unpack(call)
            if key != expected and expected is not None and (withdrawn := withdrawn - (key - expected)) < 0:
                self._withdraw()
            expected = key + 1
            if exposed:
                self._interruptions.receive()
            if moving:
                moving.pop(thread, None)
            try:
                if architecture == native and number in handlers:
                    handlers[number](thread, arguments)
                elif architecture != native or _X32 <= number < 2 * _X32:
                    raise Hindered("it makes 32-bit system calls, which cannot be observed")
                elif number != _NO_CALL:
                    raise Unseen(f"it makes system call {number}, which is newer than this Tiercel")
            except Unseen as reason:
                self.give_up(reason)
            except Exception as error:
                if self._is_waiting(descriptor, key):  # else its thread was killed, and the call is never made
                    self.give_up(self._explain(error, thread))
            try:
                pack_into(answer, 0, key, _CONTINUE)
                ioctl(descriptor, _SEND, answer)
            except FileNotFoundError:  # it was killed; or before Linux 5.19, any signal came
                self._withdraw()

    def _withdraw(self) -> None:
        try:
            if not self.has_ended:
                self._interruptions.withdraw()
        except Hindered as reason:
            self.give_up(reason)

    @staticmethod
    def _is_waiting(descriptor: int, key: int) -> bool:
        try:
            ioctl(descriptor, _IS_VALID, struct.pack("Q", key))
        except FileNotFoundError:
            return False
        return True

    @staticmethod
    def _explain(error: Exception, thread: int) -> Unseen:
        name = "one of its processes"
        with suppress(OSError):
            name = " ".join(caller.status(thread)["Name"])
        return Unseen(f"a system call of {name} could not be read: {getattr(error, 'strerror', None) or repr(error)}")
