"""The runner's end of one worker: a keeper process (see `agent/process/keeper.py`) and the tree below it."""

from __future__ import annotations

import copy
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import psutil

from tiercel import agent
from tiercel.agent.process.children import NUDGE
from tiercel.agent.record import HALT, SECRETS
from tiercel.errors import TiercelError
from tiercel.process.process_tree import ProcessTree, kill
from tiercel.process.streams import Lent

if TYPE_CHECKING:
    from tiercel.process.context import Context

STACK_SIGNAL: int = signal.SIGRTMAX - 1 if hasattr(signal, "SIGRTMAX") else getattr(signal, "SIGUSR2", 0)
"""One that tests are least likely to use."""
_LONGEST_TEMP = 40
_LEAVING = 10.0
SHORT_TEMP = "/tmp"
"""On macOS it is a link. Tests get its real path, which is the one that pytest makes `tmp_path` from."""


def private_temp(workspace: Path) -> tempfile.TemporaryDirectory[str]:
    """Short, because the path of a Unix socket is limited, and outside the workspace."""
    usual = Path(tempfile.gettempdir()).resolve()
    fits = len(str(usual)) <= _LONGEST_TEMP and not usual.is_relative_to(workspace)
    parent = usual if fits or os.name == "nt" else os.path.realpath(SHORT_TEMP)
    return tempfile.TemporaryDirectory(prefix="tc-", dir=parent, ignore_cleanup_errors=True)


class Worker:
    def __init__(
        self, context: Context, python: Path, spec: dict[str, Any], cwd: Path, environ: Mapping[str, str], log: Path
    ) -> None:
        home = Path(tempfile.mkdtemp(prefix="worker-", dir=context.folder.scratch))
        self.inbox = home / "inbox"
        self.ready: dict[str, str] | None = None
        self.cpu_seconds = 0.0
        self.own_cpu_seconds = 0.0
        self.gone = False
        self._stacks = home / "stacks"
        self._temp = Path(environ["TMPDIR"])
        self._lock = threading.RLock()
        self.inbox.mkdir(parents=True)
        self._temp.mkdir(exist_ok=True)
        live = "pytest" in spec and not spec["pytest"]["capture"]
        self._lent = Lent() if live else None
        streams = self._lent.descriptors if self._lent else []
        self._outlets = None
        if SECRETS in environ:
            from tiercel.process.masked import Outlets

            self._outlets = Outlets(environ, context.secrets)
            streams = [*streams[:1], *map(self._outlets.to, streams[1:])]
        spec = {
            "run": context.folder.id,
            "nice": context.budget.nice,
            "fork": False,
            **spec,
            "streams": streams,
            "inbox": str(self.inbox),
            "temp": str(self._temp),
            "stacks": [str(self._stacks), STACK_SIGNAL],
        }
        (home / "spec.json").write_text(json.dumps(spec))
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [python, agent.BOOT, "process.keeper", home / "spec.json"],
                cwd=cwd,
                env=environ,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._outlets.to(output.fileno()) if self._outlets else output,
                pass_fds=streams,
                start_new_session=True,  # so that Ctrl+C reaches the tests once, through the runner
            )
        if self._outlets:
            self._outlets.handed_over()
        assert self._process.stdout
        self._tree = ProcessTree(self._process.pid, environ)
        self._reports = _Reports(self._process.stdout)

    @property
    def is_alive(self) -> bool:
        return self._reports.is_open

    def submit(self, job: Mapping[str, Any]) -> None:
        self._send({"job": job})

    def wait(self, seconds: float) -> int | None:
        """The exit code of the job, negative for a signal; None while it runs."""
        try:
            message = self._reports.jobs.get(timeout=seconds)
        except queue.Empty:
            return None
        if message is None:
            self.close()
            return self._process.returncode
        if "refused" in message:
            raise TiercelError(message["refused"])
        self.ready = message.get("ready", self.ready)
        return message.get("exit")

    def collect(self, folder: Path) -> None:
        """Moves the finished job's files to `folder`, and clears the way for the next."""
        self.inbox.rename(folder)
        self.inbox.mkdir()
        with suppress(OSError):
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
        """`testers` run tests. With none yet, it is the process that is still warming up."""
        tree = self.processes()
        with suppress(psutil.Error):
            warming = [one for one in tree[1:] if one.ppid() == self._process.pid] if not testers else []
            for process in [one for one in tree if one.pid in testers] or warming:
                if STACK_SIGNAL:
                    process.send_signal(STACK_SIGNAL)

    def nudge(self, pids: set[int]) -> None:
        for process in self.processes():
            if NUDGE and process.pid in pids:
                with suppress(psutil.Error):
                    process.send_signal(NUDGE)

    def stacks(self) -> str:
        with suppress(OSError):
            return self._stacks.read_text(errors="replace")
        return ""

    def halt(self) -> None:
        """Under `--fail-fast`: lets the running test finish, and no other start."""
        with self._lock:
            if not self.gone:
                self.inbox.with_name(HALT).touch()

    def interrupt(self) -> None:
        if sys.platform == "linux":
            self._send({"interrupt": True})
        elif sys.platform != "win32" and not self.gone:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGINT)

    def kill(self, *, keeper_too: bool = False) -> None:
        spare = None if keeper_too or sys.platform != "linux" else self._process.pid
        kill([process for process in self.processes() if process.pid != spare])

    def rest(self) -> Worker | None:
        """Ends all below the keeper. Gives the worker that it can be for a later batch, if it is as good as new."""
        if sys.platform != "linux" or self._lent or self._outlets or self.gone:
            return None
        self._send({"rest": True})
        if not (self._settle() and self._clear()):
            return None
        with self._lock:  # this batch's supervisor still has this one, and must not reach the next
            successor, self.gone = copy.copy(self), True
        successor.cpu_seconds = successor.own_cpu_seconds = 0.0
        return successor

    def wake(self, spec: Mapping[str, Any], log: Path) -> None:
        """`spec` holds the parts of the keeper's that differ between batches."""
        self._send({"wake": spec, "log": str(log)})

    def close(self) -> None:
        """Returns once nothing of its tree is left."""
        if self.gone:
            return
        with suppress(OSError), self._lock:
            assert self._process.stdin
            self._process.stdin.close()
        if not self._settle():  # the keeper did not see to its tree
            if self.is_alive:
                self._process.kill()
            kill(self.processes()[1:])
            self._tree.end_orphans(_LEAVING)
        with self._lock:
            self.gone = True
        self._process.wait()
        if self._outlets:
            self._outlets.drain()
        if self._lent:
            self._lent.take_back()

    def _settle(self) -> bool:
        """Waits for the keeper's word that nothing is left below it."""
        if account := self._reports.account(_LEAVING):
            self.cpu_seconds += account["cpu"]
            self.own_cpu_seconds += account["own_cpu"]
        return bool(account)

    def _clear(self) -> bool:
        """Whether nothing that the last batch wrote is left where the next would find it."""
        with suppress(OSError):
            for folder in (self.inbox, self._temp):
                shutil.rmtree(folder)
                folder.mkdir(mode=0o700 if folder == self._temp else 0o777)
            return True
        return False

    def _send(self, message: Mapping[str, Any]) -> None:
        with suppress(OSError, ValueError), self._lock:
            assert self._process.stdin
            if not self.gone:
                self._process.stdin.write(json.dumps(message).encode() + b"\n")
                self._process.stdin.flush()


class _Reports:
    """What a keeper says, read by a thread."""

    def __init__(self, lines: IO[bytes]) -> None:
        self.jobs: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self.is_open = True
        self._accounts: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[lines], daemon=True).start()

    def account(self, seconds: float) -> dict[str, Any] | None:
        """None if the keeper ends without one, or takes too long."""
        with suppress(queue.Empty):
            return self._accounts.get(timeout=seconds if self.is_open else 0)
        return None

    def _listen(self, lines: IO[bytes]) -> None:
        with lines:
            for line in lines:
                with suppress(ValueError):  # a `sitecustomize` that prints
                    if isinstance(message := json.loads(line), dict):
                        (self._accounts if "cpu" in message else self.jobs).put(message)
        self.is_open = False
        self._accounts.put(None)
        self.jobs.put(None)
