"""`tiercel bench`: runs the configured benchmarks, and writes their records."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec

from tiercel import files, git, versioned
from tiercel.agent.masking import Mask, Stream
from tiercel.agent.processes import Descendants, adopt_orphans
from tiercel.bench.record import FORMAT, PAGE_MARKER, BenchmarkRecord, Contender, Host, markdown_page, table_rows
from tiercel.bench.timing import Timing, in_turn, timed
from tiercel.config import paths
from tiercel.config.model import Workspace
from tiercel.config.schema import Benchmark
from tiercel.config.services import given_secrets
from tiercel.errors import TiercelError, did_you_mean, explained
from tiercel.graph.cancellation import Signals
from tiercel.graph.run_folder import prepare_state, tail
from tiercel.locks import Lock
from tiercel.output.shell import Shell
from tiercel.output.terminal import Terminal
from tiercel.processes import ending


class _CommandFailed(Exception):
    """A command did not succeed. Its output is the last that was written."""


def bench(workspace: Workspace, names: Sequence[str], out: Path | None, overrides: dict[str, int]) -> int:
    """Runs the named benchmarks, or all, and returns the exit code. `overrides` replace settings of each."""
    benchmarks = {
        name: msgspec.structs.replace(benchmark, **overrides) for name, benchmark in _chosen(workspace, names).items()
    }
    home, signals = workspace.state / "bench", Signals()
    out = out or home
    with explained(), signals.handled(), signals.raising():
        for name, benchmark in benchmarks.items():
            paths.folder(workspace.root, benchmark.cwd, f"benchmarks.{name}.cwd")
            _check_replaceable(out, name)
        prepare_state(workspace.state)
        out.mkdir(parents=True, exist_ok=True)
        with Lock(home / "lock"):  # two at once would spoil each other's times
            passed = [
                _run(workspace, name, benchmark, home / f"{name}.log", out) for name, benchmark in benchmarks.items()
            ]
    return 0 if all(passed) else 1


def _chosen(workspace: Workspace, names: Sequence[str]) -> dict[str, Benchmark]:
    known = workspace.config.benchmarks
    if not known:
        raise TiercelError('The configuration has no benchmark. Add [tool.tiercel.benchmarks.NAME] with a "command".')
    for name in names:
        if name not in known:
            raise TiercelError(f'"{name}" is not a benchmark.{did_you_mean(name, known)} Known: {", ".join(known)}.')
    return {name: known[name] for name in names or known}


def _check_replaceable(out: Path, name: str) -> None:
    for path in (out / f"{name}.json", out / f"{name}.md"):
        if path.exists() and not _is_record(path):
            raise TiercelError(f"{path} is in the way, and is no benchmark's record. Move it, or name another --out.")


def _is_record(path: Path) -> bool:
    if path.suffix == ".md":
        return PAGE_MARKER.encode() in path.read_bytes()
    try:
        found = versioned.parse(path.read_bytes(), FORMAT, str(path))
    except ValueError:
        return False
    return found.get("generator") == "tiercel" and "case" in found


@contextmanager
def _masked_into(log: Path, mask: Mask) -> Iterator[Path]:
    """Yields a private file for the output, and masks it into `log` afterwards, so that masking is not timed."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8", errors="surrogateescape", newline="") as output:
        try:
            yield Path(output.name)
        finally:
            stream = Stream(mask)
            with log.open("w", encoding="utf-8", errors="surrogateescape", newline="") as kept:
                kept.writelines(map(stream.feed, iter(partial(output.read, 1 << 16), "")))
                kept.write(stream.feed("", last=True))


def _run(workspace: Workspace, name: str, benchmark: Benchmark, log: Path, out: Path) -> bool:
    root, terminal = workspace.root, Terminal(sys.stdout)
    record = BenchmarkRecord(
        case=name,
        failure=None,
        commit=git.commit(root),
        dirty=bool(git.ask(root, "status", "--porcelain", "--untracked-files=no")),
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        host=Host.here(),
        warmups=benchmark.warmups,
        contenders=[],
    )
    try:
        with _masked_into(log, given_secrets(workspace)) as output:
            record.contenders = _take_samples(
                name, benchmark, root / benchmark.cwd, output, partial(Terminal(sys.stderr).say, "Timed")
            )
    except _CommandFailed as failure:
        record.failure = str(failure)
        terminal.say("FAILED", f"{name}: {failure}", "red")
        terminal.write(terminal.row("|", line, "dim") for line in tail(log).splitlines())
    else:
        terminal.write(terminal.table(table_rows(record), set(range(1, 8))))
    files.write(out / f"{name}.json", msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")
    files.write(out / f"{name}.md", markdown_page(record).encode())
    terminal.say("Wrote", f"{Shell(root).path(out / name)}.json and .md")
    return not record.failure


def _take_samples(
    name: str, benchmark: Benchmark, cwd: Path, output: Path, tell: Callable[[str], None]
) -> list[Contender]:
    """Times the benchmark's command and its opponents. Every process below this one is taken to be theirs."""
    inherited = {
        key: value for key, value in git.outside_hook(os.environ).items() if not key.lower().endswith("_proxy")
    }
    environ = inherited | {"PWD": str(cwd)} | benchmark.set
    commands = {name: benchmark.command} | benchmark.opponents
    timings: dict[str, list[Timing]] = {label: [] for label in commands}
    adopts = adopt_orphans()

    def run(command: Sequence[str]) -> Timing:
        try:
            timing = timed(command, cwd, environ, output, benchmark.timeout * 60)
        except OSError as error:
            raise _CommandFailed(f"`{shlex.join(command)}` cannot be started: {error.strerror}.") from None
        finally:
            if adopts:
                _end_orphans()
        if timing.exit_code:
            raise _CommandFailed(f"`{shlex.join(command)}` {_describe_failure(timing, benchmark.timeout)}.")
        return timing

    for round in range(-benchmark.warmups, benchmark.samples):
        for label in in_turn(list(commands), round):
            for command in benchmark.prepare:
                run(command)
            timing = run(commands[label])
            if round >= 0:
                timings[label].append(timing)
            which = f"{round + 1} of {benchmark.samples}" if round >= 0 else "warm-up"
            tell(f"{label}: {timing.seconds:.3f} s ({which})")
    return [Contender.of(label, command, timings[label], timings[name]) for label, command in commands.items()]


def _end_orphans() -> None:
    """Ends the processes that left the command's group, which would slow down the next sample."""
    Descendants(os.getpid()).end(0)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _describe_failure(timing: Timing, minutes: float) -> str:
    is_late = timing.exit_code < 0 and timing.seconds >= minutes * 60
    return f"was stopped at its timeout of {minutes:g} min" if is_late else ending(timing.exit_code)
