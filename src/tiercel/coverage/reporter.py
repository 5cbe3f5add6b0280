"""The reporter as the runner sees it: a process that starts when it is first wanted, which may be never."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from tiercel.agent.analyst.values import Settings
from tiercel.coverage.child import STOPPED, Child
from tiercel.errors import EvidenceError
from tiercel.files import digest
from tiercel.store import Store


class Reporter:
    def __init__(self, workspace: str, scratch: Path, log: Path, store: Store | None) -> None:
        self._workspace = workspace
        self._scratch = scratch
        self._log = log
        self._store = [os.path.abspath(store.home), "reads" if store.reads else ""] if store else []
        self._lock = threading.Lock()
        self._configuring = threading.Lock()
        self._closed = self._configured = False
        self._spool: str | None = None
        self._style: str | None = None
        self._child: Child | None = None

    def start(self) -> Child:
        """It does not wait for the process to be ready."""
        with self._lock:
            if self._closed:
                raise EvidenceError(STOPPED)
            if self._child is None:
                try:
                    self._scratch.mkdir(parents=True, exist_ok=True)
                    self._spool = self._spool or tempfile.mkdtemp(prefix="merge-", dir=self._scratch.absolute())
                except OSError as error:
                    raise EvidenceError(f"Cannot write {error.filename}: {error.strerror}.") from None
                command = [sys.executable, "-P", "-m", "tiercel.coverage.reports", self._workspace, self._spool]
                self._child = Child("the reporter", command + self._store, os.environ, self._log)
            return self._child

    def configure(self, settings: Settings) -> None:
        """Has it prepare the templates, if it has not yet."""
        with self._configuring:
            if not self._configured:
                self._style = settings.html_extra_css and digest(settings.html_extra_css)
                self.call("configure", tuple(settings))
                self._configured = True

    def style(self, extra_css: str) -> str:
        """The digest of the style sheet that the reports get: it is copied when the templates are prepared."""
        return self._style or digest(extra_css)

    def call(self, method: str, *args: object) -> Any:
        return self.start().call(method, *args)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._child:
            self._child.close()
        if self._spool:
            shutil.rmtree(self._spool, ignore_errors=True)
