"""The keepers that run one service's commands, so that none of them can outlive the runner."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from tiercel.process.keeper import Keeper, private_temp
from tiercel.process.variables import Run
from tiercel.services.settings import Unavailable

_GRACE = 2.0
"""Between SIGTERM and SIGKILL when a keeper is closed, or loses its runner. A container's client needs that."""


class Keepers:
    """One for each log: the service's own, and that of the commands which check and reset it."""

    def __init__(self, run: Run, user: str | None) -> None:
        self._run = run
        self._user = _account(user)
        self._stack = ExitStack()
        self._keepers: dict[Path, Keeper] = {}
        self.folder = self._temp()
        """The service's `{dir}`."""
        self.cwd = run.workspace.root
        self.environ: Mapping[str, str] = {}

    def get(self, log: Path) -> Keeper | None:
        return self._keepers.get(log)

    def start(self, log: Path) -> Keeper:
        if log not in self._keepers:
            # A keeper removes its TMPDIR as it leaves, also if the runner was killed. The first one's is `{dir}`.
            temp, folder = self._temp() if self._keepers else self.folder, self._run.folder
            environ = {**self.environ, "TMPDIR": str(temp), "TIERCEL_RUN": folder.id, "TIERCEL_WORKER": log.stem}
            self._keepers[log] = Keeper(folder, self.cwd, environ, log, nice=self._run.budget.nice, grace=_GRACE)
        return self._keepers[log]

    def submit(self, log: Path, command: Sequence[str]) -> Keeper:
        keeper = self.start(log)
        keeper.submit({"kind": "command", "command": list(command), "user": self._user, "observe": None})
        return keeper

    def close(self) -> None:
        while self._keepers:
            self._keepers.popitem()[1].close()
        self._stack.close()

    def _temp(self) -> Path:
        if self._user is None:
            return Path(self._stack.enter_context(private_temp(self._run.workspace.root)))
        # Root's own temporary folder may be closed to that user.
        made = tempfile.TemporaryDirectory(prefix="tc-", dir="/tmp", ignore_cleanup_errors=True)
        folder = self._stack.enter_context(made)
        os.chown(folder, *self._user)
        return Path(folder)


def _account(user: str | None) -> tuple[int, int] | None:
    """The ids of the user and their group. Only root changes user: anyone else runs the service as themselves."""
    if user is None or sys.platform == "win32" or os.geteuid() != 0:
        return None
    import pwd

    try:
        entry = pwd.getpwnam(user)
    except KeyError:
        raise Unavailable(f'is to run as the user "{user}", which this host does not have.') from None
    return entry.pw_uid, entry.pw_gid
