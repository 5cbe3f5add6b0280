"""The keepers that run one service's commands, so that none of them can outlive the runner."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from tiercel.process.context import Context
from tiercel.process.worker import Worker, private_temp
from tiercel.services.settings import Unavailable

_FAREWELL = 2.0
"""Between SIGTERM and SIGKILL when a keeper is closed, or loses its runner. A container's client needs that."""


class Keepers:
    """One for each log: the service's own, and that of the commands which check and reset it."""

    def __init__(self, context: Context, user: str | None) -> None:
        self._context = context
        self._user = _account(user)
        self._stack = ExitStack()
        self._workers: dict[Path, Worker] = {}
        self.folder = self._temp()
        """The service's `{dir}`."""
        self.cwd = context.workspace.root
        self.environ: Mapping[str, str] = {}

    def get(self, log: Path) -> Worker | None:
        return self._workers.get(log)

    def start(self, log: Path) -> Worker:
        context = self._context
        if log not in self._workers:
            # A keeper removes its TMPDIR as it leaves, also if the runner was killed. The first one's is `{dir}`.
            temp = self._temp() if self._workers else self.folder
            own = {"TMPDIR": str(temp), "TIERCEL_RUN": context.folder.id, "TIERCEL_WORKER": log.stem}
            environ = {**self.environ, **own}
            self._workers[log] = Worker(context, Path(sys.executable), {"grace": _FAREWELL}, self.cwd, environ, log)
        return self._workers[log]

    def submit(self, log: Path, command: Sequence[str]) -> Worker:
        (keeper := self.start(log)).submit({"command": command, "user": self._user})
        return keeper

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
        self._stack.close()

    def _temp(self) -> Path:
        if self._user is None:
            return Path(self._stack.enter_context(private_temp(self._context.workspace.root)))
        # Root's own temporary folder may be closed to that user.
        made = tempfile.TemporaryDirectory(prefix="tc-", dir="/tmp", ignore_cleanup_errors=True)
        os.chown(folder := self._stack.enter_context(made), *self._user)
        return Path(folder)


def _account(user: str | None) -> list[int] | None:
    """Only root changes user. Anyone else runs the service as themselves."""
    if user is None or sys.platform == "win32" or os.geteuid() != 0:
        return None
    import pwd

    try:
        entry = pwd.getpwnam(user)
    except KeyError:
        raise Unavailable(f'is to run as the user "{user}", which this host does not have.') from None
    return [entry.pw_uid, entry.pw_gid]
