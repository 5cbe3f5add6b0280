"""The faults. Each returns whether it found something to harm at this moment."""

import os
import resource
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import psutil

from tasks.campaign.subject import Subject


@dataclass(frozen=True)
class Scene:
    """A run that is under way, and what a fault needs to harm it."""

    subject: Subject
    runner: psutil.Process
    chance: Random
    foreign: list[bytes]
    """Data files of an earlier run."""

    def process(self, *words: str) -> psutil.Process | None:
        """One of the runner's descendants whose command line has one of the words."""
        descendants = self.runner.children(recursive=True)
        found = [process for process in descendants if any(word in " ".join(process.cmdline()) for word in words)]
        return self.chance.choice(found) if found else None

    def file(self, pattern: str) -> Path | None:
        folder = self.subject.run_folder(self.runner.pid)
        found = sorted(folder.rglob(pattern)) if folder else []
        return self.chance.choice(found) if found else None


def _kill(words: tuple[str, ...], scene: Scene) -> bool:
    if victim := scene.process(*words):
        victim.kill()
    return victim is not None


def _signal_runner(number: int, scene: Scene) -> bool:
    scene.runner.send_signal(number)
    return True


def _truncate(pattern: str, scene: Scene) -> bool:
    if path := scene.file(pattern):
        os.truncate(path, scene.chance.randrange(max(1, path.stat().st_size)))
    return path is not None


def _remove_data(scene: Scene) -> bool:
    if path := scene.file("*.data"):
        path.unlink()
    return path is not None


def _plant_data(scene: Scene) -> bool:
    """In place of one of the run's own, or beside it."""
    if path := scene.file("*.data"):
        scene.chance.choice([path, path.with_name("1-0-0.data")]).write_bytes(scene.chance.choice(scene.foreign))
    return path is not None


def _fail_writes(words: tuple[str, ...], scene: Scene) -> bool:
    """From now on, that process's files cannot grow past a small size."""
    if victim := scene.process(*words) if words else scene.runner:
        limit = scene.chance.choice([0, 100, 1000, 10_000])
        resource.prlimit(victim.pid, resource.RLIMIT_FSIZE, (limit, limit))
    return victim is not None


_WORKERS, _CHILDREN, _MERGE = ("keeper", "exec(eval"), ("print(1)",), ("analyst",)
FAULTS: dict[str, Callable[[Scene], bool]] = {
    "killed worker": partial(_kill, _WORKERS),
    "killed child": partial(_kill, _CHILDREN),
    "killed merge": partial(_kill, _MERGE),
    "killed runner": partial(_signal_runner, signal.SIGKILL),
    "terminated runner": partial(_signal_runner, signal.SIGTERM),
    "truncated data": partial(_truncate, "*.data"),
    "truncated record": partial(_truncate, "record.jsonl"),
    "missing data": _remove_data,
    "foreign data": _plant_data,
    "failed writes, worker": partial(_fail_writes, _WORKERS + _CHILDREN),
    "failed writes, runner": partial(_fail_writes, ()),
}
