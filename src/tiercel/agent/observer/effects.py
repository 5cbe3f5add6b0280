"""Sockets and children, past which nothing can be seen."""

from __future__ import annotations

import sys

from .real_os import SPAWNS, is_python, os
from .seen import AGENT, Seen, asker, module_of
from .uses import SPAWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

AF_UNIX = 1
_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")
_ADDRESSED = ("socket.bind", "socket.connect", "socket.sendto", "socket.sendmsg")
_ENQUIRIES: dict[tuple[str, ...], tuple[str, ...]] = {
    ("platform", "uname", "-p"): (),
    ("ctypes.util", "/sbin/ldconfig", "-p"): ("/etc/ld.so.cache",),
}
"""By a module of the standard library and a command that it runs, all the files that the answer follows from."""


def _first_outside(packages: Collection[str]) -> str:
    """The innermost module of the stack that is in none of these, nor in the agent."""
    frame = sys._getframe(1)
    while frame.f_back and ((name := module_of(frame)).partition(".")[0] in packages or name.startswith(AGENT)):
        frame = frame.f_back
    return module_of(frame)


def _culprit() -> str:
    return f" (in {_first_outside({*sys.stdlib_module_names, '_frozen_importlib'})})"


def watch(seen: Seen) -> None:
    def locate(program: str, environ: Any) -> str | None:
        """Where it will be found. A test may well be skipped for as long as it is not."""
        folders = [""] if os.sep in program else (environ or os.environ).get("PATH", os.defpath).split(os.pathsep)
        for candidate in (os.path.join(folder, program) for folder in folders):
            if os.path.exists(candidate):
                return seen.place(candidate)
            if path := seen.place(candidate):
                seen.add("kind", path)
        return None

    def spawned(event: str, arguments: tuple[Any, ...]) -> None:
        program = "a program" if isinstance(arguments[0], int) else os.fsdecode(arguments[0])
        if is_python(program):
            locate(program, arguments[-1])
            return
        inputs = _ENQUIRIES.get((_first_outside({"subprocess"}), program, *map(os.fsdecode, arguments[1][1:])))
        if inputs is not None and (found := locate(program, arguments[-1])) and not found.startswith(seen.workspace):
            for path in (found, *inputs):
                seen.add("read", path)
        else:
            starts(os.path.basename(program))

    def starts(program: str) -> None:
        seen.note("unseen", f"it starts {program}, which is not Python{_culprit()}")

    def shares_temp(event: str, arguments: tuple[Any, ...]) -> None:
        if not module_of(asker()[0]).startswith(AGENT):
            seen.temp_leads_out = True
            if seen.uses:
                seen.uses.found[SPAWN] = ""

    def socket_used(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.__new__" and arguments[1] in (AF_UNIX, -1):
            return  # a pair, as an event loop makes, or one that is given an address next
        if event in _ADDRESSED and is_own_address(seen, arguments[1]):
            return
        if event in _ADDRESSED and seen.uses:
            seen.uses.address(event, arguments[1])
        frame, _ = asker()
        # On import, urllib3 binds a socket only to learn whether the host has IPv6.
        if not (frame and frame.f_code.co_name == "_has_ipv6" and "urllib3" in module_of(frame)):
            seen.note("unseen", f"it uses a socket{_culprit()}")

    seen.listen(SPAWNS, spawned)
    seen.listen(("os.system",), lambda *_: starts("a shell"))
    seen.listen((*SPAWNS, "os.fork", "os.forkpty"), shares_temp)
    seen.listen(("socket.__new__", *_LOOK_UPS, *_ADDRESSED), socket_used)


def is_own_address(seen: Seen, address: object) -> bool:
    """Whether it is none at all, or a Unix socket in TMPDIR, where only the session's own processes can be."""
    return not address or (isinstance(address, str) and address[0] == "/" and not seen.place(address))
