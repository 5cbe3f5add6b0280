"""What the kernel does by itself when it runs a file: it opens an interpreter, and it may grant privileges."""

from __future__ import annotations

import os
import re
import stat
import struct

from . import caller

_HEAD = 256
"""The bytes by which the kernel tells a file's format."""
_PT_INTERP = 3
_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"


def interpreter_of(path: str, elf_machine: int) -> tuple[str, bool]:
    """The program on the `#!` line or the ELF loader, if there is one; and whether it is the former."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:
        raise caller.Unseen(f"it runs {path}, which may not be read") from None
    try:
        head = os.read(descriptor, _HEAD)
        if line := re.match(rb"#![ \t]*([^ \t\n\0]*)", head):
            return os.fsdecode(line[1]), True
        if head.startswith(_ELF_64_LITTLE_ENDIAN) and head[18:20] == elf_machine.to_bytes(2, "little"):
            return _loader(descriptor, head), False
    finally:
        os.close(descriptor)
    if b"\0" in head:  # binfmt_misc may have an emulator for it. Text is refused, and left to a shell
        raise caller.Unseen(f"it runs {path}, which is neither a script nor a 64-bit program for this processor")
    return "", False


def _loader(descriptor: int, head: bytes) -> str:
    start, size, count = struct.unpack_from("<32xQ14xHH", head)
    headers = os.pread(descriptor, size * count, start)
    for place in range(count):
        kind, offset, length = struct.unpack_from("<I4xQ16xQ", headers, place * size)
        if kind == _PT_INTERP:
            return os.fsdecode(os.pread(descriptor, min(length, 4096), offset).partition(b"\0")[0])
    return ""


def grants_privileges(path: str, thread: int) -> bool:
    """Whether running it would give the thread another user, another group or capabilities."""
    found = os.stat(path)
    try:
        has_capabilities = bool(os.getxattr(path, "security.capability"))
    except OSError:
        has_capabilities = False
    sets_user = bool(found.st_mode & stat.S_ISUID)
    sets_group = bool(found.st_mode & stat.S_ISGID and found.st_mode & stat.S_IXGRP)
    if not (sets_user or sets_group or has_capabilities) or os.statvfs(path).f_flag & os.ST_NOSUID:
        return False
    status = caller.status(thread)
    user, group = int(status["Uid"][1]), int(status["Gid"][1])
    is_other = (sets_user and found.st_uid != user) or (sets_group and found.st_gid != group)
    return is_other or (has_capabilities and user != 0)
