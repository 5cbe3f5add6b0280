"""Coverage and observations from every process of a piece, and a trace of each one that hands in none.

A process announces itself in the record when it starts, and names its data file there once it is written.
"""

from __future__ import annotations

import atexit
import marshal
import os
import signal
import sys
from _thread import get_ident
from os import getpid, urandom
from zlib import crc32

from .. import audit, tracer
from ..observer.standins import stand_in
from ..observer.untouched import os as untouched
from ..record import VARIABLE, Record, mask
from .programs import SPAWNS, is_python

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from ..observer.seen import Seen

NUDGE: int = getattr(signal, "SIGURG", 0)
"""Python runs a handler only between instructions. A SIGTERM that lands just before a blocking call waits for
that call, which in a multiprocessing pool is for ever. The runner then interrupts the call with this signal,
which any other process ignores."""
_PAUSED = "_TIERCEL_NO_COVER"
"""Holds the piece's inbox while its coverage is paused, so that the children started meanwhile are paused too."""
_CAN_BLOCK = hasattr(signal, "pthread_sigmask")
_open = open


def settings_path(inbox: str) -> str:
    return f"{inbox}.settings"


def read_settings(inbox: str) -> dict[str, Any]:
    with _open(settings_path(inbox), "rb") as file:
        settings: dict[str, Any] = marshal.load(file)
    return settings


def observer(settings: dict[str, Any]) -> Seen | None:
    if settings["observer"] is None:
        return None
    from ..observer import start

    return start(settings["observer"])


def _forget_secrets(seen: Seen) -> None:
    """A library may ask whether a key is the name of a file, a variable or a module. No record is to hold that name."""
    if mask:
        for key in [key for key in list(seen.paths) if mask(key[1]) != key[1]]:
            del seen.paths[key]
            seen.note("unseen", "it looks at a path that holds a secret")
        for names in (seen.variables, *list(seen.imports.values())):
            if secret := {name for name in list(names) if mask(name) != name}:
                names -= secret
                seen.note("unseen", "it looks up a name that holds a secret")
        for path in [path for path in list(seen.written) if mask(path) != path]:
            seen.written[mask(path)] = seen.written.pop(path)


class Measurement:
    """This process's collector and observer, where it has them, and its duty to hand in what they saw."""

    current: Measurement | None = None

    def __init__(self, inbox: str, settings: dict[str, Any], seen: Seen | None) -> None:
        self._seen = seen
        self._record = Record(inbox)
        self._run = settings["run"]
        self._through_path = settings["through_path"]
        self._folder = os.path.dirname(sys.executable)
        self._name: str | None = None
        self._pid = getpid()
        self._masks: dict[int, set[Any]] = {}
        self._collector = tracer.start(settings["collector"]) if settings["collector"] else None
        self.own_fork = False
        """Set while the probe itself forks, which makes no child to account for."""
        Measurement.current = self

    def pause(self) -> None:
        """Coverage will not show which functions run, so reuse has to go by the whole files that were loaded."""
        if self._collector:
            if self._seen:
                self._seen.note("untraced", "no_cover")
            os.environ[_PAUSED] = self._record.inbox
            self._collector.pause()

    def resume(self) -> None:
        if self._collector:
            self._collector.resume()
            os.environ.pop(_PAUSED, None)

    def follow_children(self) -> None:
        """From here on, forked children hand in their data too, and so does this process however it exits."""
        stand_in("_exit", self._exiting)
        audit.listen(SPAWNS, self._spawning)
        audit.listen(("os.kill", "os.killpg"), self._signalling)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._block, after_in_parent=self._unblock, after_in_child=self._forked)

    def announce(self, command: str) -> None:
        self._pid = getpid()
        self._name = f"{self._pid}-{urandom(4).hex()}"
        self._record.add("process", name=self._name, pid=self._pid, command=command[:200])

    def announce_child(self, command: str) -> None:
        self._block()
        try:
            self.announce(command)
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self._terminated)
                if NUDGE and signal.getsignal(NUDGE) == signal.SIG_DFL:
                    signal.signal(NUDGE, lambda *_: None)
        except OSError:
            self._name = None  # it runs as another user, or its piece is over
        finally:
            self._unblock()

    def hand_in(self) -> None:
        """Each call writes a new file, so that a kill midway cannot spoil one that the record names."""
        if self._name is None or self._pid != getpid():
            return
        file = f"{self._name}-{urandom(4).hex()}.data"
        path = f"{self._record.inbox}/{file}"
        self._block()
        try:
            checksum, doubt = 0, None
            if self._collector:
                self._collector.save(path)
                with _open(path, "rb") as data:
                    checksum = crc32(data.read())
                doubt = self._collector.doubt()
            if self._seen:
                _forget_secrets(self._seen)
                self._seen.save(path)
            self._record.add("data", name=self._name, run=self._run, file=file, checksum=checksum, doubt=doubt)
        except Exception as error:
            self._note("unsaved", name=self._name, reason=str(error))
        finally:
            self._unblock()

    def _exiting(self, *_: object) -> None:
        try:  # noqa: SIM105 (contextlib would be imported into every child)
            self.hand_in()
        except BaseException:
            pass  # not even Ctrl+C may make `os._exit` return

    def _terminated(self, number: int, frame: FrameType | None) -> None:
        try:
            self.hand_in()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    # SIGTERM waits while data is written, and across a fork: Python forgets a signal that reaches a child
    # before its first instruction, and whoever then joins that child would wait for ever.
    def _block(self) -> None:
        if _CAN_BLOCK:
            self._masks.setdefault(get_ident(), signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM}))

    def _unblock(self) -> None:
        if (mask := self._masks.pop(get_ident(), None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _forked(self) -> None:
        caller = sys._getframe().f_back
        # subprocess runs the fork hooks for a `preexec_fn`, and then replaces the process from C.
        if not self.own_fork and not (caller and caller.f_code.co_name == "_execute_child"):
            self.announce_child(f"a fork of {' '.join(sys.argv)}")
        self._unblock()

    def _signalling(self, event: str, arguments: tuple[Any, ...]) -> None:
        if arguments[1] == signal.SIGTERM:
            self._note("terminated", pid=arguments[0] if event == "os.kill" else 0)

    def _note(self, event: str, **fields: object) -> None:
        try:  # noqa: SIM105 (contextlib would be imported into every child)
            self._record.add(event, **fields)
        except OSError:
            pass  # its piece is over, or the disk is full, which the record's other gaps will show

    def _spawning(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A Python child that the start-up line cannot reach is noted here, as it cannot announce itself."""
        program, argv, environ = arguments[0], arguments[1], arguments[-1]
        if event == "os.exec":
            self.hand_in()
        elif event == "os.posix_spawn" and sys._getframe(2).f_globals.get("__name__") == "subprocess":
            return
        if not is_python(program) or isinstance(argv, (str, bytes)):
            return
        program = untouched.fsdecode(program)
        words = [untouched.fsdecode(word) for word in argv]
        if reason := self._unreachable(program, words[1:], os.environ if environ is None else environ):
            self._note("unreached", command=" ".join(words)[:200], reason=reason)

    def _unreachable(self, program: str, words: list[str], environ: Any) -> str | None:
        flags = ""
        for word in words:
            if not word.startswith("-") or word[:2] in ("-c", "-m"):
                break
            flags += word if word[1:2] not in ("-", "W", "X") else "V" * (word == "--version")
        if "V" in flags:
            return None
        if VARIABLE not in environ and VARIABLE.encode() not in list(environ):
            return f"its environment lacks {VARIABLE}"
        if "S" in flags or (self._through_path and ("I" in flags or "E" in flags)):
            return "its options turn off start-up code"
        if self._through_path:
            given = environ.get("PYTHONPATH", "")
            return None if self._through_path in given else "its PYTHONPATH was replaced"
        path = untouched.path
        if not path.dirname(program):
            folders = untouched.get_exec_path(environ)
            program = next((at for folder in folders if path.isfile(at := f"{folder}/{program}")), "")
        if path.exists(program) and not path.samefile(path.dirname(program), self._folder):
            return "it is another interpreter"
        return None


def join() -> None:
    """Runs at the start of each Python child of a test."""
    inbox = os.environ[VARIABLE]
    try:
        settings = read_settings(inbox)
    except OSError:
        return  # its run is over
    if settings["pytest"]["loopback"]:
        from .network import guard

        guard(inbox)
    if settings["collector"] is None and settings["observer"] is None:
        return
    command = " ".join(["python", *sys.orig_argv[1:]])
    if settings["python"] != sys.hexversion:
        Record(inbox).add("unreached", command=command[:200], reason="it is another version of Python")
        return
    try:
        measurement = Measurement(inbox, settings, observer(settings))
    except Exception as error:
        Record(inbox).add("unreached", command=command[:200], reason=f"it cannot be measured: {error}")
        return
    if os.environ.get(_PAUSED) == inbox:
        measurement.pause()
    atexit.register(measurement.hand_in)
    measurement.follow_children()
    measurement.announce_child(command)
