"""Looks into a thread whose call is held. Each function takes its id, and raises `OSError` if it may not."""

from __future__ import annotations

import ctypes
import os
import sys

AT_FDCWD = -100 & 0xFFFFFFFF
"""As the kernel does, descriptors are taken from the low half of an argument."""
DELETED = " (deleted)"
"""Ends the target of a link in /proc, if the file has lost its name."""

_PATH_MAX = 4096
_PAGE = 4096  # or a multiple
_USUAL = 256
_ENCODING = sys.getfilesystemencoding()

_buffer = ctypes.create_string_buffer(_PATH_MAX + 1)
_bytes = memoryview(_buffer).cast("B")
_here, _there = (ctypes.c_size_t * 2)(ctypes.addressof(_buffer), _PATH_MAX), (ctypes.c_size_t * 2)()
_libc = ctypes.PyDLL(None, use_errno=True)  # keeps the GIL, which is faster
_read = _libc.process_vm_readv
_ARGUMENTS = ctypes.byref(_here), ctypes.c_ulong(1), ctypes.byref(_there), ctypes.c_ulong(1), ctypes.c_ulong(0)


class Unseen(Exception):
    """A call may do more than can be noted. The message says why, as `Accesses.incomplete` does."""


class Hindered(Unseen):
    """A call would not do what it does unobserved."""


def memory(thread: int, address: int, size: int) -> bytes:
    _there[0], _there[1] = address, size
    if (count := _read(thread, *_ARGUMENTS)) < 0:
        raise OSError(error := ctypes.get_errno(), os.strerror(error))
    return _bytes[:count].tobytes()


def overwrite(thread: int, address: int, data: bytes) -> bool:
    """Returns whether that was allowed."""
    _bytes[: len(data)] = data
    _there[0], _there[1] = address, len(data)
    return bool(_libc.process_vm_writev(thread, *_ARGUMENTS) == len(data))


def string(thread: int, address: int) -> str:
    """Empty for a null pointer, and for more than the kernel takes as a path."""
    if not address:
        return ""
    # The page after the string's end may not be mapped.
    text, ended, _ = memory(thread, address, min(_USUAL, _PAGE - address % _PAGE)).partition(b"\0")
    while not ended and len(text) < _PATH_MAX:
        start = address + len(text)
        more, ended, _ = memory(thread, start, _PAGE - start % _PAGE).partition(b"\0")
        text += more
    return "" if len(text) >= _PATH_MAX else text.decode(_ENCODING, "surrogateescape")


def link_to(thread: int, descriptor: int) -> str:
    descriptor &= 0xFFFFFFFF
    return f"/proc/{thread}/cwd" if descriptor == AT_FDCWD else f"/proc/{thread}/fd/{descriptor}"


def opened(thread: int, descriptor: int) -> str:
    """The real path behind a descriptor, or a name such as "pipe:[7]". Empty if it is not open."""
    try:
        return os.readlink(link_to(thread, descriptor))
    except FileNotFoundError:
        return ""


def status(thread: int) -> dict[str, list[str]]:
    with open(f"/proc/{thread}/status", encoding="ascii", errors="replace") as file:
        return {name: values.split() for name, _, values in (line.partition(":") for line in file)}


def program_of(thread: int) -> str:
    """Empty if it has ended, or does not tell."""
    try:
        return os.readlink(f"/proc/{thread}/exe")
    except OSError:
        return ""
