"""`network = "loopback"`: stops a process from reaching another host, and leaves a note of each attempt.

A note is a file, so that it counts whoever catches the exception, and whichever process made the attempt.
"""

from __future__ import annotations

import os
import socket
import sys
from contextlib import suppress
from functools import cache, wraps
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from . import audit, log
from .record import mask

RULE = 'but its project has network = "loopback"'
_ADDRESSED = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname")
_REVERSE = ("socket.gethostbyaddr", "socket.getnameinfo")
# Python looks a name up before it raises the audit event of these. Each with the fewest arguments that end in one.
_RESOLVING = {"connect": 1, "connect_ex": 1, "bind": 1, "sendto": 2, "sendmsg": 4}
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_MOST_NOTES = 100
_worker: str | None = None


class Forbidden(OSError):
    """An `OSError`, so that libraries close their sockets as for any failed connection."""


def _notes_folder(inbox: str) -> str:
    return f"{inbox}.network"


def attempts(inbox: str, worker: str | None = None) -> list[str]:
    """Takes the notes that are new: those of one pytest-xdist worker and its children, or all."""
    folder, found = _notes_folder(inbox), []
    with suppress(FileNotFoundError):
        for name in sorted(os.listdir(folder)):
            if name.endswith(".note") and worker in (None, name.partition("-")[0]):
                with open(f"{folder}/{name}", encoding="utf-8") as note:
                    found.append(note.read())
                os.remove(f"{folder}/{name}")
    return list(dict.fromkeys(found))


def guard(inbox: str) -> None:
    """A pytest-xdist worker calls it twice: as any child does, and again once it knows its name."""
    global _worker
    is_guarded, _worker = _worker is not None, os.environ.get("PYTEST_XDIST_WORKER", "")
    if is_guarded:
        return
    folder = _notes_folder(inbox)

    def forbid(what: str) -> None:
        __tracebackhide__ = True
        what = mask(what) if mask else what
        log.debug("a test tried to %s", what)
        with log.suppress(OSError):  # its run is over
            os.makedirs(folder, exist_ok=True)
            if sum(name.startswith(f"{_worker}-") for name in os.listdir(folder)) < _MOST_NOTES:
                path = f"{folder}/{_worker}-{os.urandom(6).hex()}"
                with open(path, "w", encoding="utf-8", errors="backslashreplace") as note:
                    note.write(what)
                os.rename(path, f"{path}.note")
        raise Forbidden(f"This test tried to {what}, {RULE}.")

    def look_up(host: Any) -> None:
        __tracebackhide__ = True
        name = _text(host)
        if _number(name) or name in ("", "localhost"):
            return
        if name != socket.gethostname().lower():
            forbid(f"look up {name}")
        if name not in _listed():  # libraries ask for the host's own name in passing, and do without an answer
            raise socket.gaierror(socket.EAI_NONAME, f'{name} is not looked up under network = "loopback"')

    def audited(event: str, arguments: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        if event in _LOOK_UPS:
            return look_up(arguments[0])
        if event in _REVERSE:
            name = _text(arguments[0][0] if event == "socket.getnameinfo" else arguments[0])
            return forbid(f"look up {name}") if _number(name) and not _is_local(name) else look_up(name)
        address = arguments[1]
        if arguments[0].family in _INTERNET and address is not None and not _is_local(_text(address[0])):
            forbid(f"reach {_text(address[0])} on port {address[1]}")

    def checked(method: Any, fewest: int) -> Any:
        @wraps(method)
        def call(self: socket.socket, *arguments: Any) -> Any:
            __tracebackhide__ = True
            if len(arguments) >= fewest and self.family in _INTERNET and isinstance(arguments[-1], tuple):
                look_up(next(iter(arguments[-1]), None))
            return method(self, *arguments)

        return call

    audit.listen((*_ADDRESSED, *_LOOK_UPS, *_REVERSE), audited)
    for name, fewest in _RESOLVING.items():
        if hasattr(socket.socket, name):
            setattr(socket.socket, name, checked(getattr(socket.socket, name), fewest))


def _text(host: Any) -> str:
    return (host.decode(errors="replace") if isinstance(host, (bytes, bytearray)) else str(host or "")).lower()


def _number(name: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(name)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _is_local(name: str) -> bool:
    if address := _number(name):
        return address.is_loopback or address.is_unspecified
    return name in ("", "localhost") or (name == socket.gethostname().lower() and name in _listed())


@cache
def _listed() -> set[str]:
    """The names that need no name server."""
    with (
        log.suppress(OSError),
        open("/etc/hosts" if sys.platform != "win32" else os.devnull, errors="replace") as hosts,
    ):
        return {name for line in hosts for name in line.partition("#")[0].lower().split()[1:]}
    return set()
