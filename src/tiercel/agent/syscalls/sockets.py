"""Tells the addresses outside a tree of processes from those of its own sockets."""

from __future__ import annotations

import os
import struct
from _socket import AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, AF_UNSPEC, inet_ntop
from collections.abc import Callable, Iterator

from . import caller

_AF_ALG = 38  # the kernel's own ciphers
_MAPPED = bytes(10) + b"\xff\xff"
"""Begins an IPv4 address that is spelt as IPv6."""
_IPV6_LOOPBACK = bytes(15) + b"\x01"
_LISTEN = "0A"
_NO_PORTS = (0, 65535)
"""glibc and musl `connect` a datagram socket to these only to learn the route."""


class Sockets:
    def __init__(self, use: Callable[[str, int, str], str]) -> None:
        """`use` notes a way in which a thread uses a socket's file, and returns its real path."""
        self._use = use
        self._inodes: set[str] = set()
        self._names: set[str] = set()
        """The Unix addresses that it has bound."""
        self._ports: set[int] = set()
        self._own: set[tuple[str, bytes, int]] = set()
        self._outside: dict[str, int | None] = {}
        """With its port, if that is on this host and was free: the tree's own server may not have been up yet."""

    @property
    def connections(self) -> list[str]:
        return [address for address, port in self._outside.copy().items() if port not in self._ports]

    def own(self, thread: int, descriptor: int) -> None:
        """Its port may be one that the kernel picks, so the socket is known by its inode."""
        self._inodes.add(caller.opened(thread, descriptor)[len("socket:[") : -1])

    def bind(self, thread: int, descriptor: int, address: bytes) -> None:
        self.own(thread, descriptor)
        family = int.from_bytes(address[:2], "little")
        if family == AF_UNIX and (name := _unix_name(address)):
            self._names.add(name if name[0] == "\0" else self._use("write", thread, name))
        elif family in (AF_INET, AF_INET6):
            self._ports.add(_host_and_port(family, address)[1])

    def reach(self, thread: int, descriptor: int, address: bytes) -> None:
        family = int.from_bytes(address[:2], "little")
        if family == AF_UNIX:
            self._reach_unix(thread, _unix_name(address))
        elif family in (AF_INET, AF_INET6):
            self.own(thread, descriptor)
            self._reach_port(thread, descriptor, *_host_and_port(family, address))
        elif family not in (AF_UNSPEC, AF_NETLINK, _AF_ALG):
            self._outside[f"an address of family {family}"] = None

    def _reach_unix(self, thread: int, name: str) -> None:
        if name.startswith("\0"):
            if name not in self._names:
                self._outside[f"@{name[1:].rstrip(chr(0))}"] = None
        # An absent socket, as glibc finds nscd's, is a path that was probed.
        elif name and (real := self._use("probe", thread, name)) not in self._names and os.path.exists(real):
            self._outside[real] = None

    def _reach_port(self, thread: int, descriptor: int, host: bytes, port: int) -> None:
        text = f"{inet_ntop(AF_INET, host)}:{port}" if len(host) == 4 else f"[{inet_ntop(AF_INET6, host)}]:{port}"
        protocol = os.getxattr(caller.link_to(thread, descriptor), "system.sockprotoname")[:3].decode().lower()
        if (protocol, host, port) in self._own or self._outside.get(text, 0) is None:
            return
        if protocol == "udp" and port in _NO_PORTS:
            return
        is_here = not any(host) or host == _IPV6_LOOPBACK or (len(host) == 4 and host[0] == 127)
        bound = list(_bound(thread, protocol, port)) if protocol in ("tcp", "udp") else []
        if protocol == "udp" and not bound:  # getaddrinfo asks for the route to the port of a TCP server
            bound = list(_bound(thread, "tcp", port))
        answering = {inode for at, inode in bound if at == host or (is_here and not (any(at) and any(host)))}
        if not answering and is_here:  # "localhost" is tried at both of its addresses
            answering = {inode for _, inode in bound if inode in self._inodes}
        if answering and answering <= self._inodes:
            self._own.add((protocol, host, port))
            self._ports.add(port)
        else:
            self._outside[text] = port if is_here and port and not answering else None


def _unix_name(address: bytes) -> str:
    """An abstract name begins with a null character."""
    name = address[2:]
    return os.fsdecode(name if name.startswith(b"\0") else name.partition(b"\0")[0])


def _host_and_port(family: int, address: bytes) -> tuple[bytes, int]:
    address = address.ljust(24, b"\0")
    host = address[4:8] if family == AF_INET else address[8:24].removeprefix(_MAPPED)
    return host, int.from_bytes(address[2:4], "big")


def _bound(thread: int, protocol: str, port: int) -> Iterator[tuple[bytes, str]]:
    """The address and the inode of each socket that receives at this port, in the thread's network namespace."""
    ending = f":{port:04X}"
    for table in (f"/proc/{thread}/net/{protocol}", f"/proc/{thread}/net/{protocol}6"):
        if not os.path.exists(table):
            continue
        with open(table, encoding="ascii") as lines:
            for fields in (line.split() for line in lines if ending in line):
                if fields[1].endswith(ending) and (protocol == "udp" or fields[3] == _LISTEN):
                    words = struct.iter_unpack(">I", bytes.fromhex(fields[1].removesuffix(ending)))
                    yield b"".join(struct.pack("=I", *word) for word in words).removeprefix(_MAPPED), fields[9]
