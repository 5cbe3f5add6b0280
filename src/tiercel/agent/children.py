"""Coverage and observations from every process of a pytest session, and a trace of each one that saves none.

A process announces itself in the record when it starts, and names its data file there once it is written.
"""

from __future__ import annotations

import atexit
import os
import signal
import sys
from json import loads
from os import getpid, urandom
from zlib import crc32

from . import audit, log, observer, termination, tracer
from .compat import cpython
from .observer.real_os import SPAWNS, is_python, stand_in
from .observer.real_os import os as untouched
from .record import VARIABLE, Record, encode, mask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .observer.seen import Seen
    from .protocol import ChildConfig, ProcessEvent

_PAUSED = "_TIERCEL_NO_COVER"
"""Holds the session's inbox while its coverage is paused, so that the children started meanwhile are paused too."""
_CAN_BLOCK = hasattr(signal, "pthread_sigmask")
_open = open


def write_config(inbox: str, config: ChildConfig) -> None:
    with _open(f"{inbox}.json", "wb") as file:
        file.write(encode(config))


def read_config(inbox: str) -> ChildConfig:
    with _open(f"{inbox}.json", "rb") as file:
        config: ChildConfig = loads(file.read())
    return config


def dump_stacks(config: ChildConfig) -> None:
    """From now on, this process writes the stack of each thread to a file when the runner signals it."""
    import faulthandler

    path, number = config["stacks"]
    if number:
        faulthandler.register(number, os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), all_threads=True)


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
        if seen.uses:
            seen.uses.found = {mask(name): state for name, state in seen.uses.found.copy().items()}


class Measurement:
    """This process's tracer and observer, where it has them, which saves what they saw however the process ends."""

    current: Measurement | None = None
    own_fork = False
    """Set while the agent itself forks, which makes no child to account for."""

    def __init__(self, inbox: str, config: ChildConfig, seen: Seen | None) -> None:
        self.seen = seen
        self._record = Record(inbox)
        self._run = config["run"]
        self._startup_folder = config["startup_folder"]
        self._folder = os.path.dirname(sys.executable)
        self._name: str | None = None
        self._pid = getpid()
        self._is_child = self._is_busy = False
        """Whether it is announcing itself or saving. A request to save then goes unanswered, and is repeated."""
        self._tracer = tracer.start(config["tracer"]) if config["tracer"] else None
        Measurement.current = self

    def pause(self) -> None:
        """Coverage will not show which functions run, so reuse has to go by the whole files that were loaded."""
        if self._tracer:
            if self.seen:
                self.seen.note("untraced", "no_cover")
            os.environ[_PAUSED] = self._record.inbox
            self._tracer.pause()

    def resume(self) -> None:
        if self._tracer:
            self._tracer.resume()
            os.environ.pop(_PAUSED, None)

    def follow_children(self) -> None:
        """From here on, forked children save their data too, and so does this process however it exits."""
        stand_in("_exit", self._exiting)
        audit.listen(SPAWNS, self._spawning)
        if termination.REQUEST:
            audit.listen(("os.kill", "os.killpg", "signal.pthread_kill"), self._signalling)
            stand_in("raise_signal", lambda _, numbers, __: self._signalling("", (0, *numbers, 0)), signal)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)

    def announce(self, command: str) -> None:
        self._pid = getpid()
        self._name = f"{self._pid}-{urandom(4).hex()}"
        self._record.write({"event": "process", "name": self._name, "pid": self._pid, "command": command[:200]})

    def take_over(self) -> None:
        """For the agent's own fork, which is to save the data that its parent announced."""
        self._pid = getpid()

    def hand_over(self) -> None:
        """For the parent of that fork, which has nothing more to save."""
        self._name = None

    def announce_child(self, command: str) -> None:
        self._is_child = self._is_busy = True
        try:
            if termination.REQUEST:
                if signal.getsignal(termination.REQUEST) == signal.SIG_DFL:
                    termination.listen(self._asked_to_save)
                termination.owe(self._record.inbox)
            self.announce(command)
        except OSError as error:
            log.debug("a child cannot announce itself: %s", error)
            self._name = None  # it runs as another user, or its session is over
        finally:
            self._is_busy = False

    def save(self) -> None:
        """Each call writes a new file, so that a kill midway cannot spoil one that the record names."""
        if self._name is None or self._pid != getpid():
            return
        file = f"{self._name}-{urandom(4).hex()}.data"
        path = f"{self._record.inbox}/{file}"
        self._is_busy = True  # SIGTERM waits meanwhile
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM}) if _CAN_BLOCK else ()
        try:
            checksum, doubt = 0, None
            if self._tracer:
                self._tracer.save(path)
                with _open(path, "rb") as data:
                    checksum = crc32(data.read())
                doubt = self._tracer.doubt()
            if self.seen:
                _forget_secrets(self.seen)
                self.seen.save(path)
            self._record.write(
                {
                    "event": "data",
                    "name": self._name,
                    "run": self._run,
                    "file": file,
                    "checksum": checksum,
                    "doubt": doubt,
                }
            )
        except Exception as error:
            self._note({"event": "unsaved", "name": self._name, "reason": str(error)})
        finally:
            if self._is_child:
                termination.settle(self._record.inbox)
            if _CAN_BLOCK:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            self._is_busy = False

    def _exiting(self, *_: object) -> None:
        with log.suppress(BaseException):  # not even Ctrl+C may make `os._exit` return
            self.save()

    def _asked_to_save(self, number: int, frame: FrameType | None) -> None:
        if not self._is_busy and termination.answer(self._record.inbox, self.save):
            self.announce_child(f"{' '.join(sys.argv)}, which outlived a SIGTERM")

    def _forked(self) -> None:
        # subprocess runs the fork hooks for a `preexec_fn`, and then replaces the process from C.
        if not self.own_fork and not cpython.is_subprocess_fork(sys._getframe().f_back):
            self.announce_child(f"a fork of {' '.join(sys.argv)}")

    def _signalling(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Has the data saved of each process that SIGTERM is about to reach."""
        target, inbox = arguments[0], self._record.inbox
        if arguments[1] != signal.SIGTERM:
            return
        if event == "os.killpg" or (event == "os.kill" and target <= 0):
            pids = termination.owing_in_group(inbox, abs(target) or os.getpgrp())
        else:
            pids = [target if event == "os.kill" else getpid()]
        termination.ask_to_save(inbox, set(pids) - {getpid()})
        if getpid() in pids and self._is_child and termination.is_fatal():
            self.save()

    def _note(self, event: ProcessEvent) -> None:
        with log.suppress(OSError):  # its session is over, or the disk is full, which the record's other gaps will show
            self._record.write(event)

    def _spawning(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A Python child that the start-up line cannot reach is noted here, as it cannot announce itself."""
        program, argv, environ = arguments[0], arguments[1], arguments[-1]
        if event == "os.exec":
            self.save()
        elif event == "os.posix_spawn" and sys._getframe(2).f_globals.get("__name__") == "subprocess":
            return
        if not is_python(program) or isinstance(argv, (str, bytes)):
            return
        program = untouched.fsdecode(program)
        words = [untouched.fsdecode(word) for word in argv]
        if reason := self._unreachable(program, words[1:], os.environ if environ is None else environ):
            self._note(_unreached(" ".join(words), reason))

    def _unreachable(self, program: str, words: list[str], environ: Any) -> str | None:
        flags, rest = "", iter(words)
        for word in rest:
            if not word.startswith("-") or word[:2] in ("-c", "-m"):
                break
            if word == "--version":
                flags += "V"
            elif word in ("-W", "-X") or not word.startswith(("--", "-W", "-X")):
                flags += word
                if word.endswith(("W", "X")):
                    next(rest, None)  # the option's value, which is not the script
        if "V" in flags:
            return None
        if VARIABLE not in environ and VARIABLE.encode() not in list(environ):
            return f"its environment lacks {VARIABLE}"
        if "S" in flags or (self._startup_folder and ("I" in flags or "E" in flags)):
            return "its options turn off start-up code"
        if self._startup_folder:
            given = environ.get("PYTHONPATH", "")
            return None if self._startup_folder in given else "its PYTHONPATH was replaced"
        path = untouched.path
        if not path.dirname(program):
            folders = untouched.get_exec_path(environ)
            program = next((at for folder in folders if path.isfile(at := f"{folder}/{program}")), "")
        if path.exists(program) and not path.samefile(path.dirname(program), self._folder):
            return "it is another interpreter"
        return None


def _unreached(command: str, reason: str) -> ProcessEvent:
    log.debug("a Python child is not measured: %s", reason)
    return {"event": "unreached", "command": command[:200], "reason": reason}


def join() -> None:
    """Runs at the start of each Python child of a test."""
    inbox = os.environ[VARIABLE]
    try:
        config = read_config(inbox)
    except OSError:
        return  # its run is over
    log.write_to(config["debug_log"])
    if config["pytest"]["loopback"]:
        from .network import guard

        guard(inbox)
    if config["tracer"] is None and config["observer"] is None:
        return
    command = " ".join(["python", *sys.orig_argv[1:]])
    if config["python"] != sys.hexversion:
        Record(inbox).write(_unreached(command, "it is another version of Python"))
        return
    try:
        seen = observer.start(config["observer"]) if config["observer"] else None
        measurement = Measurement(inbox, config, seen)
    except Exception as error:
        Record(inbox).write(_unreached(command, f"it cannot be measured: {error}"))
        return
    if os.environ.get(_PAUSED) == inbox:
        measurement.pause()
    atexit.register(measurement.save)
    measurement.follow_children()
    measurement.announce_child(command)
    log.debug("measuring a test's Python child")
