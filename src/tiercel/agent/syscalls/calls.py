"""What each held system call means: which of its arguments name what, and how it uses that."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Sequence
from functools import partial
from os import O_ACCMODE, O_CREAT, O_DIRECTORY, O_EXCL, O_NOFOLLOW, O_PATH, O_RDWR, O_TRUNC, O_WRONLY

from . import caller, programs, seccomp, table
from .caller import AT_FDCWD, DELETED, Hindered, Unseen, opened, string
from .interruptions import Interruptions
from .paths import Paths
from .sockets import Sockets

Arguments = Sequence[int]
Handler = Callable[[int, Arguments], object]
"""Takes the calling thread and the call's arguments. It may raise `Unseen`."""

_AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW, _AT_EMPTY_PATH = 0x100, 0x400, 0x1000
_RENAME_EXCHANGE = 2
_RESOLVE_IN_ROOT = 0x10
_PTRACE_O_TRACESECCOMP, _PTRACE_O_SUSPEND_SECCOMP = 0x80, 0x200000
_MOST_INTERPRETERS = 6
_LONGEST_ADDRESS = 128
_MOST_MESSAGES = 1024
_MMSGHDR_SIZE = 64

_OF_A_PATH = {
    ("stat", True): ("stat", "getxattr", "listxattr"),
    ("stat", False): ("lstat", "lgetxattr", "llistxattr"),
    ("probe", True): ("access", "chdir", "statfs"),
    ("probe", False): ("readlink",),
    ("read", True): ("uselib",),
    ("write", True): ("creat",),
    ("write", False): ("mkdir", "mknod"),
    ("change", True): ("truncate", "chmod", "chown", "utime", "utimes", "setxattr", "removexattr"),
    ("change", False): ("lchown", "lsetxattr", "lremovexattr"),
}
"""The calls whose first argument is a path, by how they use it, and whether they follow a link at its end."""
_OF_A_FOLDER_AND_PATH: dict[str, tuple[str, bool, int | None]] = {
    "newfstatat": ("stat", True, 3),
    "statx": ("stat", True, 2),
    "getxattrat": ("stat", True, 2),
    "listxattrat": ("stat", True, 2),
    "file_getattr": ("stat", True, 4),
    "name_to_handle_at": ("stat", True, None),
    "faccessat": ("probe", True, None),
    "faccessat2": ("probe", True, 3),
    "readlinkat": ("probe", False, None),
    "mkdirat": ("write", False, None),
    "mknodat": ("write", False, None),
    "fchmodat": ("change", True, None),
    "fchmodat2": ("change", True, 3),
    "fchownat": ("change", True, 4),
    "futimesat": ("change", True, None),
    "utimensat": ("change", True, 3),
    "setxattrat": ("change", True, 2),
    "removexattrat": ("change", True, 2),
    "file_setattr": ("change", True, 4),
}
"""The same for those that begin with a descriptor and a path, and which argument may say not to follow."""
_OF_A_DESCRIPTOR = {"list": ("getdents", "getdents64"), "change": ("fchmod", "fchown", "fsetxattr", "fremovexattr")}
_UNSEEN = {
    "it changes its view of the files": (
        *("chroot", "pivot_root", "setns", "mount", "umount2", "move_mount", "mount_setattr"),
        *("open_tree", "open_tree_attr", "fsopen", "fspick"),
    ),
    "it reaches files without naming them": ("open_by_handle_at", "pidfd_getfd", "io_uring_enter", "fanotify_mark"),
    "it administers the system": ("acct", "swapon", "swapoff", "quotactl"),
}


class Calls:
    def __init__(self, machine: str, interruptions: Interruptions) -> None:
        self.paths = Paths()
        self.sockets = Sockets(lambda how, thread, name: self._use(how, thread, AT_FDCWD, name, how == "probe"))
        self._elf_machine = table.ARCHITECTURES[machine] & 0xFFFF
        self._may_gain_privileges = seccomp.may_gain_privileges()
        named = self._handlers(interruptions)
        self.handlers = {number: named[name] for name, number in table.numbers(machine).items() if name in named}

    def _handlers(self, interruptions: Interruptions) -> dict[str, Handler]:
        here, sockets = AT_FDCWD, self.sockets
        named: dict[str, Handler] = {
            "open": lambda thread, a: self._open(thread, here, a[0], a[1]),
            "openat": lambda thread, a: self._open(thread, a[0], a[1], a[2]),
            "openat2": self._openat2,
            "inotify_add_watch": lambda thread, a: self._use("probe", thread, here, string(thread, a[1]), True),
            "execve": lambda thread, a: self._run(thread, here, string(thread, a[0])),
            "execveat": lambda thread, a: self._run(thread, a[0], string(thread, a[1]) or _own(thread, a[0])),
            "unlink": lambda thread, a: self._remove(thread, here, a[0]),
            "rmdir": lambda thread, a: self._remove(thread, here, a[0]),
            "unlinkat": lambda thread, a: self._remove(thread, a[0], a[1]),
            "rename": lambda thread, a: self._rename(thread, (here, a[0], here, a[1], 0)),
            "renameat": lambda thread, a: self._rename(thread, (*a[:4], 0)),
            "renameat2": self._rename,
            "link": lambda thread, a: self._link(thread, (here, a[0], here, a[1], 0)),
            "linkat": self._link,
            "symlink": lambda thread, a: self._symlink(thread, here, a[1]),
            "symlinkat": lambda thread, a: self._symlink(thread, a[1], a[2]),
            "bind": lambda thread, a: sockets.bind(thread, a[0], _address(thread, a[1], a[2])),
            "listen": lambda thread, a: sockets.own(thread, a[0]),
            "connect": lambda thread, a: sockets.reach(thread, a[0], _address(thread, a[1], a[2])),
            "sendto": lambda thread, a: sockets.reach(thread, a[0], _address(thread, a[4], a[5])),
            "sendmsg": lambda thread, a: self._send(thread, a[0], a[1], 1),
            "sendmmsg": lambda thread, a: self._send(thread, a[0], a[1], a[2] & 0xFFFFFFFF),
            "rt_sigaction": lambda thread, a: interruptions.set_handler(thread, a[0] & 0xFFFFFFFF, a[1]),
            **dict.fromkeys(("kill", "tkill", "tgkill"), lambda thread, a: interruptions.send()),
            "seccomp": _seccomp,
            "ptrace": _ptrace,
        }
        for (how, follow), names in _OF_A_PATH.items():
            named |= dict.fromkeys(names, partial(self._of_a_path, how, follow))
        for name, meaning in _OF_A_FOLDER_AND_PATH.items():
            named[name] = partial(self._of_a_folder_and_path, *meaning)
        for how, names in _OF_A_DESCRIPTOR.items():
            named |= dict.fromkeys(names, partial(self._of_a_descriptor, how))
        for reason, names in _UNSEEN.items():
            named |= {name: partial(_unseen, f"{reason}, with {name}") for name in names}
        return named

    def _use(self, how: str, thread: int, folder: int, path: str, follow: bool) -> str:
        """Returns the real path, which is empty if the call must fail."""
        if not path:
            return ""
        if path[0] != "/":
            if not (start := opened(thread, folder)).startswith("/"):
                return ""
            if start.endswith(DELETED) and ".." in path:
                raise Unseen("it uses a path that starts in a folder that was removed")
            path = f"{start}/{path}"
        return self.paths.use(how, thread, path, follow)

    def _of_a_path(self, how: str, follow: bool, thread: int, a: Arguments) -> None:
        path = string(thread, a[0])
        if (how, path, follow) not in self.paths.known:  # most calls are those of `realpath`, over and over
            self._use(how, thread, AT_FDCWD, path, follow)

    def _of_a_folder_and_path(self, how: str, follow: bool, flags: int | None, thread: int, a: Arguments) -> None:
        if path := string(thread, a[1]):
            self._use(how, thread, a[0], path, follow if flags is None else not a[flags] & _AT_SYMLINK_NOFOLLOW)
        elif how == "change":  # a mere look at an open file shows no more than opening it did
            self._of_a_descriptor(how, thread, a)

    def _of_a_descriptor(self, how: str, thread: int, a: Arguments) -> None:
        if (path := opened(thread, a[0])).startswith("/") and os.path.lexists(path):
            self.paths.use(how, thread, path, False)

    def _open(self, thread: int, folder: int, address: int, flags: int) -> None:
        path, follow = string(thread, address), not flags & O_NOFOLLOW
        if flags & O_PATH:
            how = "stat"
        elif flags & O_DIRECTORY:  # which is also a part of O_TMPFILE
            how = "probe"
        elif not flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC):
            how = "read"
        elif flags & O_CREAT and flags & O_EXCL:
            how, follow = "write", False
        elif flags & O_TRUNC:
            how = "write"
        else:
            if flags & O_ACCMODE != O_WRONLY:
                self._use("read", thread, folder, path, follow)
            how = "change"
        self._use(how, thread, folder, path, follow)

    def _openat2(self, thread: int, a: Arguments) -> None:
        if a[2] and a[3] >= 24:  # else the caller only asks whether the kernel has this call
            flags, _, resolve = struct.unpack("QQQ", caller.memory(thread, a[2], 24))
            if resolve & _RESOLVE_IN_ROOT:
                raise Unseen("it changes its view of the files, with RESOLVE_IN_ROOT")
            self._open(thread, a[0], a[1], flags)

    def _run(self, thread: int, folder: int, path: str) -> None:
        for _ in range(_MOST_INTERPRETERS):
            real = self._use("run", thread, folder, path, True)
            if not (os.path.isfile(real) and os.access(real, os.X_OK)):
                return
            if self._may_gain_privileges and programs.grants_privileges(real, thread):
                raise Hindered(f"it runs {real}, which gets no privileges while it is observed")
            path, is_script = programs.interpreter_of(real, self._elf_machine)
            folder = AT_FDCWD
            if not is_script:
                self._use("run", thread, folder, path, True)
                return

    def _remove(self, thread: int, folder: int, address: int) -> None:
        real = self._use("write", thread, folder, string(thread, address), False)
        if os.path.islink(real):
            self.paths.move(thread, real)

    def _symlink(self, thread: int, folder: int, address: int) -> None:
        self.paths.move(thread, self._use("write", thread, folder, string(thread, address), False))

    def _link(self, thread: int, a: Arguments) -> None:
        if path := string(thread, a[1]):
            old = self._use("read", thread, a[0], path, bool(a[4] & _AT_SYMLINK_FOLLOW))
        else:
            old = self._use("read", thread, a[0], _own(thread, a[0]), True) if a[4] & _AT_EMPTY_PATH else ""
        new = self._use("write", thread, a[2], string(thread, a[3]), False)
        if os.path.islink(old):
            self.paths.move(thread, new)

    def _rename(self, thread: int, a: Arguments) -> None:
        swaps = a[4] & _RENAME_EXCHANGE
        old = self._use("change", thread, a[0], string(thread, a[1]), False)
        new = self._use("change" if swaps else "write", thread, a[2], string(thread, a[3]), False)
        if old and new and any(os.path.islink(path) or os.path.isdir(path) for path in (old, new)):
            self._move_contents(thread, old, new)
            if swaps:
                self._move_contents(thread, new, old)
            self.paths.move(thread, old, new)

    def _move_contents(self, thread: int, old: str, new: str) -> None:
        if os.path.isdir(old) and not os.path.islink(old):
            self.paths.use("list", thread, old, False)
            for name in sorted(os.listdir(old)):
                self.paths.use("change", thread, f"{old}/{name}", False)
                self.paths.use("write", thread, f"{new}/{name}", False)
                self._move_contents(thread, f"{old}/{name}", f"{new}/{name}")

    def _send(self, thread: int, descriptor: int, messages: int, count: int) -> None:
        for place in range(min(count, _MOST_MESSAGES)):
            name, size = struct.unpack("QI", caller.memory(thread, messages + place * _MMSGHDR_SIZE, 12))
            if name and size:
                self.sockets.reach(thread, descriptor, _address(thread, name, size))


def _own(thread: int, descriptor: int) -> str:
    return caller.link_to(thread, descriptor).replace(str(thread), "self", 1)


def _address(thread: int, address: int, size: int) -> bytes:
    return caller.memory(thread, address, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS)) if address else b""


def _unseen(reason: str, thread: int, a: Arguments) -> None:
    raise Unseen(reason)


def _seccomp(thread: int, a: Arguments) -> None:
    """Libraries pass no filter when they only ask whether the kernel knows a flag."""
    if a[1] & seccomp.NEW_LISTENER and a[2] and a[3] != seccomp.OURS:
        raise Hindered("it listens to system calls itself, and a process can have only one listener")


def _ptrace(thread: int, a: Arguments) -> None:
    if a[3] & (_PTRACE_O_TRACESECCOMP | _PTRACE_O_SUSPEND_SECCOMP):
        raise Hindered("it traces system calls with a filter of its own, which would miss those that are observed")
