"""The debug log, which `TIERCEL_LOG=debug` turns on: each decision, and each error that was suppressed.

The runner prints its lines on stderr. An agent process must leave the tests' streams alone, so it appends its
lines to a file, which the runner prints with a `Relay`. Tests may configure `logging`, so it is not used here.
"""

from __future__ import annotations

import os
import re
import sys
from functools import lru_cache
from os import O_APPEND, O_WRONLY, close, getpid, write
from os import open as open_descriptor
from time import localtime, strftime, time

from . import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from types import TracebackType

    from .masking import Mask

VARIABLE = "TIERCEL_LOG"
FILE_VARIABLE = "_TIERCEL_LOG_FILE"
"""Tells `boot.py` where an agent process is to write."""
_URL = r"(?<=\w://)(?<!file://)(?P<user>\S*@)?(?P<host>[^\s/?#]*)(?P<rest>\S*)"
_SECRET_NAME = r"(?i)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_PASS|CREDENTIAL|KEY|AUTH)S?(_|$)"

# The agent's copy of this module has another name. The runner turns that one on.
enabled = __name__.startswith("tiercel.") and os.environ.get(VARIABLE) == "debug"
file: str | None = None
"""In an agent process, the file that it logs to."""
_secrets: set[str] = set()


def debug(message: str, *arguments: object) -> None:
    """Logs `message % arguments`, under the name of the calling module."""
    if enabled:
        _log(message % arguments if arguments else message)


class suppress:
    """Like `contextlib.suppress`, and logs the error that it suppresses."""

    def __init__(self, *kinds: type[BaseException]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if kind is None or not issubclass(kind, self._kinds):
            return False
        if enabled:
            _log(f"suppressed {kind.__name__}: {error}")
        return True


def hide(secrets: Iterable[str]) -> None:
    """Masks these values in all later lines."""
    if enabled:
        _secrets.update(secrets)


def hide_variables(variables: Mapping[str, str]) -> None:
    """Masks each of these variables that is named like a secret, and is not a path."""
    if enabled:
        _secrets.update(_secret_values(variables))


def invalid_setting() -> str | None:
    """What is wrong with the value of TIERCEL_LOG, if anything."""
    if os.environ.get(VARIABLE, "") in ("", "debug"):
        return None
    return f'{VARIABLE} is "{os.environ[VARIABLE]}", but its only value is "debug". Set it to that, or unset it.'


def write_to(path: str | None) -> None:
    """Turns the log on in an agent process, if the runner gave it a file."""
    global enabled, file
    if path:
        enabled, file = True, path


def beside(inbox: str) -> str:
    """The file for the processes of the keeper that has this inbox. It exists only while the log is on."""
    return f"{inbox}.debug"


class Relay:
    """A file that agent processes write their lines to, and from which the runner prints them."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._offset = 0
        close(open_descriptor(path, O_WRONLY | os.O_CREAT, 0o600))

    def forward(self) -> None:
        """Prints the lines that are new. They are masked again, since the runner knows more secrets."""
        with suppress(OSError), open(self.path, "rb") as written:
            written.seek(self._offset)
            lines, newline, _ = written.read().rpartition(b"\n")
            self._offset += len(lines + newline)
            for line in lines.splitlines():
                moment, _, text = line.decode(errors="replace").partition(" ")
                with suppress(ValueError):
                    _print(float(moment), text)


def _log(text: str) -> None:
    module = sys._getframe(2).f_globals["__name__"].split(".", 1)[-1]
    try:
        if file is None:
            _print(time(), f"{module}: {text}")
            return
        line = f"{time()} agent[{getpid()}] {module}: {_masked(text)}\n"
        descriptor = open_descriptor(file, O_WRONLY | O_APPEND)
        try:
            write(descriptor, line.encode())
        finally:
            close(descriptor)
    except (OSError, ValueError):
        pass  # the log must not change what happens, and has nowhere to report its own failure


def _print(moment: float, text: str) -> None:
    # A live view is drawn below the cursor. It is erased here, and its next frame comes below this line.
    erase = "\x1b[J" if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else ""
    clock = f"{strftime('%H:%M:%S', localtime(moment))}.{int(moment % 1 * 1000):03}"
    sys.stderr.write(f"{erase}{clock} debug {_masked(text)}\n")


def _masked(text: str) -> str:
    """The text as one printable line, without secrets."""
    text = re.sub(_URL, _host_only, text)
    # An agent process loads nothing more for the log's sake, since a test could notice that.
    mask = record.mask if file else _runners_mask(frozenset(_secrets))
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in (mask(text) if mask else text))


def _host_only(url: re.Match[str]) -> str:
    """A token can be in any other part of a URL."""
    user = "***@" if url["user"] else ""
    return user + url["host"] + ("/***" if url["rest"].strip("/") else url["rest"])


@lru_cache(maxsize=1)
def _runners_mask(hidden: frozenset[str]) -> Mask:
    """Masks what `hide` was given, and the runner's own variables that are named like secrets."""
    from .masking import Mask

    return Mask([*hidden, *_secret_values(os.environ)])


def _secret_values(variables: Mapping[str, str]) -> list[str]:
    names = [name for name in variables if name != record.SECRETS and re.search(_SECRET_NAME, name)]
    return [variables[name] for name in names if not os.path.exists(variables[name])]
