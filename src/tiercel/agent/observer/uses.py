"""What a job uses that a job beside it could use too. `tiercel tune` asks for this.

The cache needs all that a process has inherited. Here, that would make two files seem to share what only one has used.
"""

from __future__ import annotations

from .look import is_installed, signature

SUFFIX = ".used"
BIND, CONNECT, SPAWN = "bind ", "connect ", "spawn"
LIST, LOCK, TOUCH, WRITE = "list ", "lock ", "touch ", "write "
_THIS_HOST = ("localhost", "0.0.0.0", "127.", "::")


class Uses:
    def __init__(self) -> None:
        self.found: dict[str, str] = {}
        """Each path, with its signature at the first use. Also `SPAWN`, and the other words with what they name."""
        self._kept: dict[str, str] = {}

    def path(self, path: str) -> None:
        if path not in self.found and not is_installed(path):
            self.found[path] = signature(path)

    def address(self, event: str, address: object) -> None:
        """Of a socket on this host."""
        how = BIND if event == "socket.bind" else CONNECT
        if isinstance(address, str | bytes):
            self.found[how + (address if isinstance(address, str) else address.decode("latin-1"))] = ""
        elif isinstance(address, tuple) and len(address) > 1 and address[1]:
            is_here = how == BIND or not address[0] or str(address[0]).startswith(_THIS_HOST)
            if is_here:
                self.found[f"{how}port {address[1]}"] = ""

    def set_aside(self) -> dict[str, str]:
        """Starts anew, until what it returns is given to `keep`."""
        earlier, self.found = self.found, {}
        return earlier

    def keep(self, earlier: dict[str, str]) -> None:
        """The later jobs of this process use what it has found, as they do a session fixture's files."""
        self._kept = self.found | self._kept
        self.found |= earlier

    def begin_again(self) -> None:
        self.found = dict(self._kept)
