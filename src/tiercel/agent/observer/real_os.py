"""`os` and `stat` as they were at the start, and stand-ins for the functions of which no audit event tells enough.

Through the modules that everyone imports, the agent would call a test's mocks, and look at pyfakefs's files.
"""

from __future__ import annotations

import os as shared_os
import sys

from ..compat import cpython

__all__ = ["CHANGES", "SPAWNS", "inode", "is_python", "os", "stand_in", "stat"]

SPAWNS = frozenset({"subprocess.Popen", "os.posix_spawn", "os.exec"})
"""The audit events that start a program. Their arguments are the program, the command line, and last the variables."""
CHANGES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.remove": ((0, 1),), "os.rmdir": ((0, 1),), "os.mkdir": ((0, 2),), "os.rename": ((0, 2), (1, 3)),
    "os.link": ((0, 2), (1, 3)), "os.symlink": ((1, 2),), "os.truncate": ((0, None),), "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),), "os.utime": ((0, 3),), "os.setxattr": ((0, None),), "os.removexattr": ((0, None),),
}  # fmt: skip
"""For each audit event, the places among its arguments of the paths that it changes, each with that of its `dir_fd`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import stat
    from collections.abc import Callable
    from typing import Any
else:
    _Namespace, _Function = type(sys.implementation), type(lambda: None)
    _ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    os, stat = (_Namespace(**vars(__import__(name))) for name in ("os", "stat"))

    def _fsdecode(path):
        """Never a subclass of `str`, such as an enum's member, which has methods of its own and cannot be saved."""
        name = os.fspath(path)
        return str.__str__(name) if isinstance(name, str) else bytes.decode(name, *_ENCODING)

    os.fsdecode = _fsdecode
    # The functions of `os.path` find `os`, and each other, among their globals. So they get their own.
    _names = vars(os.path.genericpath) | vars(os.path) | {"os": os, "stat": stat}
    for _name, _value in list(_names.items()):
        if type(_value) is _Function and _value.__module__ in (os.path.__name__, "genericpath"):
            _names[_name] = _Function(_value.__code__, _names, _name, _value.__defaults__, _value.__closure__)
            _names[_name].__kwdefaults__ = _value.__kwdefaults__
    os.path = _Namespace(**_names)


def stand_in(name: str, tell: Callable[..., None], module: Any = shared_os) -> Callable[[], object]:
    """Replaces a built-in function, and returns a way to put it back.

    Before each call, `tell` gets the function's name, its positional arguments and its named ones.
    """
    original = getattr(module, name)
    setattr(module, name, replacement := _StandIn(original, tell, f"{module.__name__}.{name}"))
    cpython.replace_copies(name, original, replacement)
    return lambda: put_back(module, name, original, replacement)


def put_back(owner: object, name: str, original: object, replacement: object) -> None:
    """What someone else has put there in the meantime stays."""
    if getattr(owner, name) is replacement:
        setattr(owner, name, original)


class _StandIn:
    """As like a built-in function as can be: it does not bind as a method, and equals the one it stands for."""

    def __init__(self, original: Any, tell: Callable[..., None], home: str) -> None:
        self.__wrapped__, self._tell, self._home = original, tell, home
        self.__doc__, self.__module__ = original.__doc__, original.__module__

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        self._tell(self.__wrapped__.__name__, arguments, named)
        return self.__wrapped__(*arguments, **named)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(len)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        from pkgutil import resolve_name

        return resolve_name, (self._home,)


def inode(file: str | int) -> tuple[int, int] | None:
    """What tells the file at a path or behind a descriptor from all others. None if there is no such file."""
    try:
        info = os.stat(file)
    except (OSError, ValueError):
        return None
    return info.st_dev, info.st_ino


def is_python(program: object) -> bool:
    """Whether the program that an event of `SPAWNS` names is a Python, to judge by its name."""
    if not isinstance(program, str | bytes | os.PathLike):
        return False
    return os.path.basename(os.fsdecode(program)).removesuffix(".exe").rstrip("0123456789.t") in ("python", "pypy")
