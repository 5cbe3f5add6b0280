"""Lets a Python child save its data before SIGTERM ends it.

A handler for SIGTERM would show, and would not run while the child is in C code. So the child has none. Whoever is
about to send that signal first asks the child to save, with a signal that other programs ignore. They agree through
empty files in the inbox, named after the child's id.
"""

from __future__ import annotations

import signal
from io import FileIO
from signal import getsignal
from time import sleep

from . import log
from .observer.real_os import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

REQUEST: int = getattr(signal, "SIGURG", 0)
_OWES, _ASKED, _SAVING = "owes", "asked", "saving"
# Waits are counted in pauses, since a test may have stopped the clock.
_PAUSE = 0.002
_PAUSES_TO_ANSWER, _PAUSES_TO_SAVE = 125, 2500
_SECONDS_TO_DIE = 1.0


def is_fatal() -> bool:
    """Whether SIGTERM would end this process at once."""
    return getsignal(signal.SIGTERM) == signal.SIG_DFL


def listen(handler: Callable[..., None]) -> None:
    """Handles the request to save, unseen by the child's own code."""
    signal.signal(REQUEST, handler)

    def hiding_handler(signalnum: int) -> Any:
        return signal.SIG_DFL if (found := getsignal(signalnum)) is handler else found

    signal.getsignal = hiding_handler


def owe(inbox: str) -> None:
    """Says that this process has data to save. One that is about to be ended waits for that here."""
    _create(_flag(inbox, os.getpid(), _OWES))
    answer(inbox, lambda: None)


def settle(inbox: str) -> None:
    with log.suppress(OSError):
        os.unlink(_flag(inbox, os.getpid(), _OWES))


def answer(inbox: str, save: Callable[[], None]) -> bool:
    """Saves if that was asked for, and then does nothing more until SIGTERM comes. True if that never came."""
    saving = _flag(inbox, os.getpid(), _SAVING)
    try:
        os.rename(_flag(inbox, os.getpid(), _ASKED), saving)
    except OSError:
        return False
    if will_die := is_fatal():
        save()
    os.unlink(saving)
    if will_die:
        sleep(_SECONDS_TO_DIE)
    return will_die


def ask_to_save(inbox: str, pids: Iterable[int]) -> None:
    """Returns when each of these has saved, or has shown that it cannot answer. Send them SIGTERM next."""
    with log.suppress(OSError):  # the session is over
        pids = [pid for pid in pids if not _outlives_sigterm(pid)]
        for pid in pids:
            _create(_flag(inbox, pid, _ASKED))  # first, so that one which is only starting finds it
        owing = silent = _having(inbox, _OWES, pids)
        for _ in range(_PAUSES_TO_ANSWER):
            # Again and again: Python overlooks a signal that lands just before a blocking call.
            silent = _having(inbox, _OWES, _having(inbox, _ASKED, silent))
            if not (silent := list(filter(_request, silent))):
                break
            sleep(_PAUSE)
        for _ in range(_PAUSES_TO_SAVE):
            if not _having(inbox, _SAVING, owing):
                break
            sleep(_PAUSE)


def owing_in_group(inbox: str, group: int) -> list[int]:
    members = []
    with log.suppress(OSError):
        for pid in (int(name.partition(".")[0]) for name in os.listdir(inbox) if name.endswith(f".{_OWES}")):
            with log.suppress(ProcessLookupError):
                members += [pid] if os.getpgid(pid) == group else []
    return members


def _outlives_sigterm(pid: int) -> bool:
    """Whether Linux says that it handles or ignores that. The request would only wake it from `signal.pause`."""
    with log.suppress(OSError), FileIO(os.open(f"/proc/{pid}/status", os.O_RDONLY)) as status:
        masks = (line.split()[1] for line in status.readall().splitlines() if line.startswith((b"SigCgt", b"SigIgn")))
        return any(int(mask, 16) >> (signal.SIGTERM - 1) & 1 for mask in masks)
    return False


def _request(pid: int) -> bool:
    try:
        os.kill(pid, REQUEST)
    except OSError:
        return False
    return True


def _having(inbox: str, state: str, pids: Iterable[int]) -> list[int]:
    return [pid for pid in pids if os.path.exists(_flag(inbox, pid, state))]


def _flag(inbox: str, pid: int, state: str) -> str:
    return f"{inbox}/{pid}.{state}"


def _create(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
