"""Native code, which opens files and sockets with no event to tell of it."""

from __future__ import annotations

import sys
from io import FileIO

from .effects import AF_UNIX, is_own_address
from .look import is_installed
from .real_os import os
from .seen import Seen, asker, module_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_OPENS_FILES = frozenset({"_dbm", "_gdbm", "_tkinter"})
"""Of the standard library."""
_IN_MEMORY = frozenset({
    "charset_normalizer", "coverage", "greenlet", "markupsafe", "msgspec", "multidict", "orjson", "pydantic_core",
    "regex", "rpds", "simplejson", "sqlalchemy", "tomli", "wrapt", "yaml",
})  # fmt: skip
"""Packages whose extension modules only work on what Python hands them. Most applications load one."""
_CONNECTORS = {
    "psycopg2": "connect", "psycopg.connection": "make_conninfo", "psycopg.connection_async": "make_conninfo",
    "MySQLdb": "connect", "pyodbc": "connect", "pymssql": "connect",
}  # fmt: skip
"""What a database driver calls in order to connect. An attempt that fails, or is soon closed, leaves no socket."""
ENTRANCES = {"ssl", *_CONNECTORS}
"""Modules that are harmless to import, and have to be watched from then on."""


def watch(seen: Seen) -> None:
    def foreign(name: str) -> None:
        seen.note("native", name)
        if seen.stock and sys.gettrace():  # a trace function is not set in the threads that such code starts
            seen.note("untraced", name)

    def imported(event: str, arguments: tuple[Any, ...]) -> None:
        name, file = arguments[:2]
        if name in _OPENS_FILES:
            seen.note("native", os.fsdecode(name))
        if file and (path := seen.place(file)):  # only an extension module has one
            seen.add("read", path)
            # mypyc's code does all through Python. A package that it compiled has a module of its own name too.
            in_memory = name.partition(".")[0] in _IN_MEMORY or name.endswith("__mypyc")
            if not (in_memory and is_installed(path)):
                foreign(os.fsdecode(name))

    def database_opened(event: str, arguments: tuple[Any, ...]) -> None:
        if not seen.is_measuring(module_of(asker()[0])):
            seen.note("native", "sqlite3")
            name = os.fsdecode(arguments[0])
            file = name.removeprefix("file:").partition("?")[0] if name.startswith("file:") else name
            if file != ":memory:" and "mode=memory" not in name and (path := seen.place(file)):
                seen.add("read", path)

    def symbol_sought(event: str, arguments: tuple[Any, ...]) -> None:
        module = module_of(asker()[0])
        if not (seen.is_measuring(module) or "importlib" in module):  # the latter, as ctypes sets itself up
            foreign("ctypes")

    def libraries() -> None:
        with FileIO("/proc/self/maps") as maps:
            lines = maps.readall().splitlines()
        for file in {line[line.index(b" /") + 1 :] for line in lines if b" r-xp " in line and b" /" in line}:
            if path := seen.place(file):
                seen.add("read", path)

    def connections() -> None:
        if "native" in seen.notes and "unseen" not in seen.notes:
            descriptors = (number for number in map(int, os.listdir("/proc/self/fd")) if number > 2)
            if any(_leads_out(seen, number) for number in descriptors):
                seen.note("unseen", "it uses a socket (in native code)")

    def variable_set(event: str, arguments: tuple[Any, ...]) -> None:
        # A test has run, and its fixtures still hold their connections.
        if arguments[0] == b"PYTEST_CURRENT_TEST" and arguments[1].endswith(b"(teardown)"):
            connections()

    seen.listen(("import",), imported)
    seen.listen(("sqlite3.connect",), database_opened)
    seen.listen(("ctypes.dlsym", "ctypes.dlsym/handle"), symbol_sought)
    seen.add("read", "/etc/localtime")
    if sys.platform == "linux":
        seen.listen(("os.putenv",), variable_set)
        seen.before_saving += libraries, connections


def watch_entrance(seen: Seen, name: str, module: Any) -> None:
    if name == "ssl" and hasattr(module, "SSLContext"):  # OpenSSL reads files once there is a context
        module.SSLContext.__init__ = lambda *_, **__: seen.note("native", "ssl")
    if (connector := _CONNECTORS.get(name)) and hasattr(module, connector):
        setattr(module, connector, _noting(seen, name.partition(".")[0], getattr(module, connector)))
    elif connector:
        seen.note("unseen", f"it loads a version of {name} whose connections cannot be seen")


def _noting(seen: Seen, driver: str, connect: Callable[..., Any]) -> Callable[..., Any]:
    from functools import wraps

    @wraps(connect)
    def noted(*arguments: Any, **named: Any) -> Any:
        seen.note("unseen", f"it uses a socket (in {driver})")
        return connect(*arguments, **named)

    return noted


def _leads_out(seen: Seen, descriptor: int) -> bool:
    """Whether it is a socket at whose other end there may be something else than this session."""
    try:
        if not os.readlink(f"/proc/self/fd/{descriptor}").startswith("socket:"):
            return False
        import _socket

        if _socket.getdefaulttimeout() is not None:
            return True  # to ask would make it non-blocking
        socket = _socket.socket(fileno=descriptor)
        try:
            return socket.family != AF_UNIX or not is_own_address(seen, socket.getpeername())
        finally:
            socket.detach()
    except OSError:
        return False  # it was closed since, or is connected to nothing
