"""The runner's end of a keeper (see `agent/process/keeper.py`): starts it, gives it jobs, and ends its tree."""

from __future__ import annotations

import copy
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING

from tiercel import agent
from tiercel.agent import log
from tiercel.agent.channel import Channel
from tiercel.agent.record import HALT, SECRETS, encode
from tiercel.errors import TiercelError
from tiercel.graph.run_folder import RunFolder
from tiercel.process.secrets import MaskedOutput
from tiercel.process.variables import PRIVATE_TEMP

if TYPE_CHECKING:
    import psutil

    from tiercel.agent.protocol import (
        Emptied,
        Exited,
        Job,
        KeeperConfig,
        Ready,
        Reply,
        Request,
        SessionConfig,
        Unusable,
    )

STACK_SIGNAL: int = signal.SIGRTMAX - 1 if hasattr(signal, "SIGRTMAX") else getattr(signal, "SIGUSR2", 0)
"""Asks a process for its stack traces. Tests are least likely to use this one."""
SHORT_TEMP = "/tmp"
"""On macOS it is a link. Tests get its real path, which is the one that pytest makes `tmp_path` from."""
_LONGEST_TEMP = 40
_SECONDS_TO_LEAVE = 10.0


def private_temp(workspace: Path) -> tempfile.TemporaryDirectory[str]:
    """A TMPDIR outside the workspace, and short, because the path of a Unix socket is limited."""
    usual = Path(tempfile.gettempdir()).resolve()
    fits = len(str(usual)) <= _LONGEST_TEMP and not usual.is_relative_to(workspace)
    parent = usual if fits or os.name == "nt" else os.path.realpath(SHORT_TEMP)
    return tempfile.TemporaryDirectory(prefix=PRIVATE_TEMP, dir=parent, ignore_cleanup_errors=True)


def can_rest(environ: Mapping[str, str], session: SessionConfig | None) -> bool:
    """Whether a keeper can be woken for a batch. It must be able to fork, and write straight to the batch's log."""
    return sys.platform == "linux" and SECRETS not in environ and (session is None or session["pytest"]["capture"])


class Keeper:
    """A process that runs pytest sessions, or else commands, one at a time, and lets no process outlive its job."""

    def __init__(
        self,
        folder: RunFolder,
        cwd: Path,
        environ: Mapping[str, str],
        output: Path,
        *,
        nice: int,
        python: Path = Path(sys.executable),
        session: SessionConfig | None = None,
        grace: float = 0.0,
        rests: bool = False,
    ) -> None:
        """What its processes print is appended to `output`. `KeeperConfig` explains the keyword arguments."""
        home = Path(tempfile.mkdtemp(prefix="worker-", dir=folder.scratch))
        self.inbox = home / "inbox"
        self.ready: Ready | None = None
        self.cpu_seconds = 0.0
        self.own_cpu_seconds = 0.0
        self.gone = False
        self._holds_fixtures = False
        self._stacks = home / "stacks"
        self._temp = Path(environ["TMPDIR"])
        self._lock = threading.RLock()
        self.inbox.mkdir(parents=True)
        self._temp.mkdir(0o700, exist_ok=True)
        self._terminal = _LentStreams() if session and not session["pytest"]["capture"] else None
        self._masked = MaskedOutput(environ) if SECRETS in environ else None
        self._can_rest = can_rest(environ, session)
        log.hide_variables(environ)
        self._relay = log.Relay(log.beside(str(self.inbox))) if log.enabled else None
        streams = self._terminal.descriptors if self._terminal else []
        if self._masked:
            streams = [*streams[:1], *map(self._masked.pipe_to, streams[1:])]
        config: KeeperConfig = {
            "run": folder.id,
            "session": session,
            "scratch": str(folder.scratch),
            "inbox": str(self.inbox),
            "temp": str(self._temp),
            "nice": nice,
            "grace": grace,
            "streams": streams,
            "rests": rests,
            "stacks": (str(self._stacks), STACK_SIGNAL),
        }
        (home / "keeper.json").write_bytes(encode(config))
        with output.open("ab") as file:
            self._process = subprocess.Popen(
                [python, agent.BOOT, "process.keeper", home / "keeper.json"],
                cwd=cwd,
                env={**environ, log.FILE_VARIABLE: self._relay.path} if self._relay else environ,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._masked.pipe_to(file.fileno()) if self._masked else file,
                pass_fds=streams,
                start_new_session=True,  # so that Ctrl+C reaches the tests once, through the runner
            )
        log.debug("started the keeper %d on %s, in %s", self._process.pid, python, cwd)
        if self._masked:
            self._masked.close_inlets()
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        self._channel: Channel[Reply, Request] = Channel(self._process.stdout.fileno(), self._requests.fileno())
        from tiercel.process.process_tree import ProcessTree  # psutil is imported while the keeper starts

        self._tree = ProcessTree(self._process.pid, environ)
        self._replies = _Replies(self._channel, self._process.stdout)

    @property
    def is_alive(self) -> bool:
        return self._replies.is_open

    def submit(self, job: Job) -> None:
        self._send(job)

    def wait(self, seconds: float) -> int | None:
        """The exit code of the job, negative for a signal. None while it runs, and once when the keeper is ready."""
        try:
            reply = self._replies.about_jobs.get(timeout=seconds)
        except queue.Empty:
            return None
        finally:
            self._forward_log()
        if reply is None:
            self.close()
            return self._process.returncode
        if reply["kind"] == "unusable":
            raise TiercelError(reply["reason"])
        if reply["kind"] == "ready":
            self.ready = reply
            return None
        self._holds_fixtures = bool(reply.get("waiting"))
        return reply["code"]

    def collect(self, folder: Path) -> None:
        """Moves the finished job's files to `folder`, and empties TMPDIR unless a session fixture may still use it."""
        self.inbox.rename(folder)
        self.inbox.mkdir()
        if not self._holds_fixtures:
            self.empty_temp()

    def empty_temp(self) -> None:
        with log.suppress(OSError):
            for entry in list(self._temp.iterdir()):
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry, ignore_errors=True)
                else:
                    entry.unlink()

    def processes(self) -> list[psutil.Process]:
        """The keeper, then all below it."""
        with self._lock:
            return [] if self.gone else self._tree.look(rooted=self.is_alive)

    def ask_for_stacks(self, testers: set[int]) -> None:
        """Asks the processes that run tests; or with none yet, the one that is still warming up."""
        tree = self.processes()
        if STACK_SIGNAL:
            asked = [process for process in tree if process.pid in testers] if testers else self._tree.children(tree)
            self._tree.send(STACK_SIGNAL, asked)

    def stacks(self) -> str:
        with log.suppress(OSError):
            return self._stacks.read_text(errors="replace")
        return ""

    def halt(self) -> None:
        """Under `--fail-fast`: lets the running test finish, and no other start."""
        with self._lock:
            if not self.gone:
                self.inbox.with_name(HALT).touch()

    def interrupt(self) -> None:
        if sys.platform == "linux":
            self._send({"kind": "interrupt"})
        elif sys.platform != "win32" and not self.gone:
            with log.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGINT)

    def kill(self, *, keeper_too: bool = False) -> None:
        survivor = None if keeper_too or sys.platform != "linux" else self._process.pid
        self._tree.kill([process for process in self.processes() if process.pid != survivor])

    def rest(self) -> Keeper | None:
        """Ends all below the keeper. If it is then as good as new, returns a new handle on it for a later batch."""
        if self.gone or not self._can_rest:
            return None
        self._send({"kind": "rest"})
        if not (self._await_empty() and self._clear_folders()):
            return None
        with self._lock:  # this batch's supervisor still has this handle, and must not reach the next batch
            successor, self.gone = copy.copy(self), True
        successor.cpu_seconds = successor.own_cpu_seconds = 0.0
        return successor

    def wake(self, session: SessionConfig | None, cwd: Path, output: Path) -> None:
        """Starts pytest, or commands, in a keeper that rests. The session's tracer and observer stay as they were.

        One that was started ahead of the run's snapshot is closed instead, if it has imported any of the user's code.
        """
        if self.ready is None and (module := self._await_users_module()):
            log.debug("closing the keeper %d, which imported %s before the snapshot", self._process.pid, module)
            self.close()
        log.debug("waking the keeper %d", self._process.pid)
        self._send({"kind": "wake", "session": session, "cwd": str(cwd), "log": str(output)})

    def close(self) -> None:
        """Returns once nothing of its tree is left."""
        if self.gone:
            return
        with log.suppress(OSError), self._lock:
            self._requests.close()
        if not self._await_empty():
            log.debug("the keeper %d did not end its tree, so the runner does", self._process.pid)
            if self.is_alive:
                self._process.kill()
            self._tree.kill(self.processes()[1:])
            self._tree.end_orphans(_SECONDS_TO_LEAVE)
        with self._lock:
            self.gone = True
        self._process.wait()
        if self._masked:
            self._masked.drain()
        if self._terminal:
            self._terminal.take_back()

    def _await_users_module(self) -> str:
        while not (self.ready or self.gone):
            self.wait(60)
        return self.ready["users_module"] if self.ready else ""

    def _await_empty(self) -> bool:
        """Waits for the keeper to say that nothing is left below it."""
        if emptied := self._replies.await_emptied():
            self.cpu_seconds += emptied["cpu_seconds"]
            self.own_cpu_seconds += emptied["own_cpu_seconds"]
        self._forward_log()
        return bool(emptied)

    def _clear_folders(self) -> bool:
        """Whether nothing that the last batch wrote is left where the next would find it."""
        with log.suppress(OSError):
            for folder in (self.inbox, self._temp):
                shutil.rmtree(folder)
                folder.mkdir(mode=0o700 if folder == self._temp else 0o777)
            return True
        return False

    def _forward_log(self) -> None:
        if self._relay:
            with self._lock:
                self._relay.forward()

    def _send(self, request: Request) -> None:
        with log.suppress(OSError), self._lock:
            if not (self.gone or self._requests.closed):
                self._channel.send(request)


class _Replies:
    """A keeper's replies, read by a thread. None in a queue means that the keeper has ended."""

    def __init__(self, channel: Channel[Reply, Request], pipe: IO[bytes]) -> None:
        self.about_jobs: queue.SimpleQueue[Ready | Unusable | Exited | None] = queue.SimpleQueue()
        self.is_open = True
        self._emptied: queue.SimpleQueue[Emptied | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(channel, pipe), daemon=True).start()

    def await_emptied(self) -> Emptied | None:
        """None if the keeper ends without saying so, or takes too long."""
        with log.suppress(queue.Empty):
            return self._emptied.get(timeout=_SECONDS_TO_LEAVE if self.is_open else 0)
        return None

    def _listen(self, channel: Channel[Reply, Request], pipe: IO[bytes]) -> None:
        with pipe:
            for reply in channel:
                if "kind" not in reply:
                    continue  # a `sitecustomize` that prints JSON
                if reply["kind"] == "emptied":
                    self._emptied.put(reply)
                else:
                    self.about_jobs.put(reply)
        self.is_open = False
        self._emptied.put(None)
        self.about_jobs.put(None)


class _LentStreams:
    """The runner's standard streams, lent to the tests under `--no-capture`.

    Output goes wherever `sys.stdout` does, which is stderr while stdout is kept for JSON.
    """

    def __init__(self) -> None:
        if sys.platform == "win32":
            raise TiercelError("--no-capture is not available on Windows.")
        import termios

        sys.stdout.flush()
        self.descriptors = [os.dup(stream) for stream in (0, sys.stdout.fileno(), sys.stderr.fileno())]
        self._modes = termios.tcgetattr(0) if os.isatty(0) else None

    def take_back(self) -> None:
        """Also restores the terminal, which a debugger that is killed at its prompt leaves without echo."""
        import termios

        for descriptor in self.descriptors:
            os.close(descriptor)
        with log.suppress(termios.error):
            if self._modes and self._modes != termios.tcgetattr(0):
                termios.tcsetattr(0, termios.TCSANOW, self._modes)
