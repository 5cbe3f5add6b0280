"""The filter that holds a process's calls for a listener. See seccomp(2) and seccomp_unotify(2)."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import signal
import struct
import sys

from . import table
from .interruptions import SENT, SPONTANEOUS

HANDOVER = 0x880 | 0x4000
"""MSG_CONFIRM, MSG_EOR and MSG_NOSIGNAL. They mark the one `sendmsg` that cannot wait: it carries the listener."""
OURS = 0x54494552
"""In a spare argument of `seccomp`, it tells an outer listener that the caller can do without one of its own."""
NEW_LISTENER = 8

_OLDEST_LINUX = (5, 5)  # the first that lets a held call go on
_SET_MODE_FILTER = 1
_SPEC_ALLOW = 4  # else some kernels slow the process down, to guard it against speculation
_WAIT_KILLABLE_RECV = 32  # from Linux 5.19: once the listener has a call, only a fatal signal ends the wait
_PR_SET_NO_NEW_PRIVS, _PR_GET_NO_NEW_PRIVS = 38, 39
PR_SET_DUMPABLE = 4
_PTRACE_SETOPTIONS, _PTRACE_SEIZE = 0x4200, 0x4206

_ALLOW, _NOTIFY, _ERRNO, _TRAP = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x00030000
_LOAD, _IF_EQUAL, _IF_GREATER, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
_CLONE_THREAD = 0x10000
_UNNAMED_FILE = 0o20000000  # the bit that O_TMPFILE adds to O_DIRECTORY
_EFFECTS = re.compile(
    r"connect|bind|execve(at)?|kill|truncate|creat|openat2|sendmmsg|(rename|mkdir|rmdir|mknod|(un|sym)?link)(at2?)?"
    r"|[fl]?ch(mod|own).*|f?utime.*"
)

Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if it is true and if it is false, and its operand."""

libc = ctypes.CDLL(None, use_errno=True)


class Unavailable(Exception):
    """Its message says why nothing can be observed here."""


def prctl(option: int, value: int = 0) -> int:
    result: int = libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    return result


def may_gain_privileges() -> bool:
    return prctl(_PR_GET_NO_NEW_PRIVS) == 0


def check() -> None:
    """Raises `Unavailable`."""
    system = os.uname()
    if system.machine not in table.ARCHITECTURES or sys.maxsize < 2**32:
        raise Unavailable("processes can be observed only by a 64-bit Python on x86-64 or Arm")
    major, minor, *_ = system.release.replace("-", ".").replace("+", ".").split(".")
    if (int(major), int(minor)) < _OLDEST_LINUX:
        raise Unavailable(f"processes cannot be observed on Linux {major}.{minor}, only from 5.5 on")
    if os.path.realpath("/proc/self") != f"/proc/{os.getpid()}":
        raise Unavailable("processes cannot be observed without a /proc that shows them")


def install(code: bytes, machine: str) -> int:
    """Filters this process and all that it starts, and returns the listener's descriptor. Raises `Unavailable`."""
    for flags in (NEW_LISTENER | _SPEC_ALLOW | _WAIT_KILLABLE_RECV, NEW_LISTENER | _SPEC_ALLOW):
        if (listener := _add_filter(code, machine, flags)) >= 0:
            return listener
        if (error := ctypes.get_errno()) != errno.EINVAL:
            break
    if error == errno.EBUSY:
        raise Unavailable("its processes cannot be observed, since another program observes them already")
    raise Unavailable(f"its processes cannot be observed, since this system refuses a filter: {os.strerror(error)}")


def end_at_first_effect() -> None:
    """From now on, a call that could change something outside this process ends it.

    What goes through a descriptor that is open already is not stopped. Raises `Unavailable`.
    """
    check()
    machine, trap, allow = os.uname().machine, _result(_TRAP), _result(_ALLOW)

    def opening(flags: int) -> list[Instruction]:
        tests = [(_IF_ANY_BIT, 2, 0, _UNNAMED_FILE), (_IF_ANY_BIT, 0, 1, os.O_WRONLY | os.O_RDWR | os.O_CREAT)]
        return [(_LOAD, 0, 0, _ARGUMENTS + 8 * flags), *tests, *trap, *allow]

    rules = {name: trap for name in table.numbers(machine) if _EFFECTS.fullmatch(name)}
    rules |= {"open": opening(1), "openat": opening(2), "sendto": _if_among(5, [0], allow, trap)}
    rules |= dict.fromkeys(("io_uring_setup", "clone3"), _result(_ERRNO | errno.ENOSYS))  # they have fallbacks
    rules |= {"fork": trap, "vfork": trap}
    rules["clone"] = [(_LOAD, 0, 0, _ARGUMENTS), (_IF_ANY_BIT, 1, 0, _CLONE_THREAD), *trap, *allow]
    prctl(PR_SET_DUMPABLE, 0)  # where it blocks the signal, it dies of it
    libc.signal(signal.SIGSYS, libc["_exit"])
    if _add_filter(_assemble(machine, rules, unknown=trap), machine, _SPEC_ALLOW) < 0:
        raise Unavailable(os.strerror(ctypes.get_errno()))


def _add_filter(code: bytes, machine: str, flags: int) -> int:
    instructions = ctypes.create_string_buffer(code)
    header = ctypes.create_string_buffer(struct.pack("HP", len(code) // 8, ctypes.addressof(instructions)))
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    call = table.numbers(machine)["seccomp"], _SET_MODE_FILTER, flags, ctypes.addressof(header), OURS
    result: int = libc.syscall(*map(ctypes.c_long, call))
    return result


def program(machine: str) -> bytes:
    """Classic BPF. The kernel remembers which calls it allows whatever their arguments, and skips it for those."""
    notify, allow = _result(_NOTIFY), _result(_ALLOW)
    signals: list[int] = [*SPONTANEOUS, *SENT]
    special = {
        # What goes through a ring is no system call. Its users fall back on those, as on a kernel without it.
        "io_uring_setup": _result(_ERRNO | errno.ENOSYS),
        "sendto": _if_among(5, [0], allow, notify),  # the address's length
        "sendmsg": _if_among(2, [HANDOVER], allow, notify),
        "ptrace": _if_among(0, [_PTRACE_SETOPTIONS, _PTRACE_SEIZE], notify, allow),
        "rt_sigaction": _if_among(0, signals, _if_null(1, allow, notify), allow),
        "kill": _if_among(1, list(SENT), notify, allow),
        "tkill": _if_among(1, list(SENT), notify, allow),
        "tgkill": _if_among(2, list(SENT), notify, allow),
    }
    return _assemble(machine, dict.fromkeys(table.numbers(machine), notify) | special, unknown=notify)


def _assemble(machine: str, rules: dict[str, list[Instruction]], unknown: list[Instruction]) -> bytes:
    """`unknown` is for the calls of another architecture, and those newer than the table. All others are allowed."""
    code = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, table.ARCHITECTURES[machine]), *unknown]
    code += [(_LOAD, 0, 0, _NUMBER), (_IF_GREATER, 0, 1, table.NEWEST), *unknown]
    for name, number in (table.numbers(machine) | table.numbers(machine, table.STARTING)).items():
        if body := rules.get(name):
            code += [(_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code + _result(_ALLOW))


def _result(action: int) -> list[Instruction]:
    return [(_RETURN, 0, 0, action)]


def _if_among(argument: int, values: list[int], then: list[Instruction], other: list[Instruction]) -> list[Instruction]:
    """Compares the low half of an argument, which is all of an `int`."""
    tests = [(_IF_EQUAL, len(values) - 1 - place + len(other), 0, value) for place, value in enumerate(values)]
    return [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument), *tests, *other, *then]


def _if_null(argument: int, then: list[Instruction], other: list[Instruction]) -> list[Instruction]:
    high = [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument + 4), (_IF_EQUAL, len(other), 0, 0), *other, *then]
    return _if_among(argument, [0], high, other)
