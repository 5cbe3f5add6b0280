"""A throwaway copy of the checkout, and pytest run on it."""

from __future__ import annotations

import json
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path

import psutil

from tasks.chores import CHECKOUT
from tasks.mutations.plugin import CHOSEN, RESULTS
from tasks.mutations.reach import LOG

_MOST_MEMORY = 2 << 30  # for each process: a broken loop may fill a list for ever


@dataclass(frozen=True, slots=True)
class Phase:
    """The set-up, the call or the teardown of a test."""

    test: str
    failed: bool
    seconds: float
    fixtures: list[str]


@dataclass(frozen=True, slots=True)
class Outcome:
    exit_code: int | None
    """None after a timeout."""
    phases: list[Phase]
    output: str


class Copy:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.root = folder / "tree"
        self.package = self.root / "src/tiercel"
        self.log = folder / "reached"
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
            if (CHECKOUT / name).is_file():
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / name, self.root / name)
        subprocess.run(["git", "init", "--quiet", self.root], check=True)

    def source(self, file: str) -> str:
        return (self.package / file).read_text(encoding="utf-8")

    @contextmanager
    def changed(self, sources: Mapping[str, str]) -> Iterator[None]:
        before = {file: self.source(file) for file in sources}
        self._write(sources)
        yield
        self._write(before)

    def _write(self, sources: Mapping[str, str]) -> None:
        for file, source in sources.items():
            (self.package / file).write_text(source, encoding="utf-8")
            # Two mutants may have the same size and be written within a second.
            Path(cache_from_source(str(self.package / file))).unlink(missing_ok=True)

    def pytest(self, arguments: Iterable[str], chosen: Sequence[str] = (), timeout: float | None = None) -> Outcome:
        """Runs what the arguments select, or only the `chosen` tests of that, up to the first failure."""
        order, results, output = (self._folder / name for name in ("chosen", "results", "output"))
        order.write_text(json.dumps(chosen))
        results.write_text("")
        variables = {CHOSEN: order, RESULTS: results, LOG: self.log, "PYTHONPATH": self.root / "src"}
        options = ["-qx", "-m", "", "--tb=short", "--hypothesis-seed=0", f"--basetemp={self._folder / 'tmp'}"]
        with output.open("wb") as sink:
            process = psutil.Popen(
                [sys.executable, "-m", "pytest", "-p", "tasks.mutations.plugin", *options, *arguments],
                cwd=self.root,
                env=os.environ
                | {name: str(path) for name, path in variables.items()}
                | {"PYTHONDONTWRITEBYTECODE": ""},
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY)),
            )
        exit_code = None
        try:
            with suppress(psutil.TimeoutExpired):
                exit_code = process.wait(timeout)
        finally:
            if exit_code is None:
                _end(process)
        shutil.rmtree(self.root / ".hypothesis", ignore_errors=True)  # or one mutant's example would catch the next
        phases = [Phase(*json.loads(line)) for line in results.read_text(encoding="utf-8").splitlines()]
        return Outcome(exit_code, phases, output.read_text(errors="replace"))


def _end(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no more
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()
