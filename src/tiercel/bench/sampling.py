"""Takes the samples of one benchmark."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tiercel import git
from tiercel.agent.process.processes import Descendants, adopt_orphans
from tiercel.bench.record import Contender
from tiercel.bench.timing import Timing, in_turn, timed
from tiercel.config.schema.bench import Benchmark
from tiercel.processes import ending


class Failed(Exception):
    """A command did not succeed. Its output is the last that was written."""


def sample(name: str, case: Benchmark, cwd: Path, output: Path, tell: Callable[[str], None]) -> list[Contender]:
    """The benchmark's own command comes first. Every process below this one is taken to be the benchmark's."""
    inherited = {key: value for key, value in git.outside_hook(os.environ).items() if key.lower()[-6:] != "_proxy"}
    environ = inherited | {"PWD": str(cwd)} | case.set
    commands = {name: case.command} | case.opponents
    timings: dict[str, list[Timing]] = {one: [] for one in commands}
    adopts = adopt_orphans()

    def run(command: Sequence[str]) -> Timing:
        try:
            timing = timed(command, cwd, environ, output, case.timeout * 60)
        except OSError as error:
            raise Failed(f"`{shlex.join(command)}` cannot be started: {error.strerror}.") from None
        finally:
            if adopts:
                _end_orphans()
        if timing.exit_code:
            raise Failed(f"`{shlex.join(command)}` {_ending(timing, case.timeout)}.")
        return timing

    for round in range(-case.warmups, case.samples):
        for one in in_turn(list(commands), round):
            for command in case.prepare:
                run(command)
            timing = run(commands[one])
            timings[one] += [timing] * (round >= 0)
            tell(f"{one}: {timing.seconds:.3f} s ({f'{round + 1} of {case.samples}' if round >= 0 else 'warm-up'})")
    return [Contender.of(one, command, timings[one], timings[name]) for one, command in commands.items()]


def _end_orphans() -> None:
    """What left the command's process group would load the host during the next sample."""
    Descendants(os.getpid()).end(0)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _ending(timing: Timing, minutes: float) -> str:
    is_late = timing.exit_code < 0 and timing.seconds >= minutes * 60
    return f"was stopped at its timeout of {minutes:g} min" if is_late else ending(timing.exit_code)
