"""`tiercel bench`: run the table's benchmarks, and write their records."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec

from tiercel import files, git, versioned
from tiercel.agent.masking import Mask, Stream
from tiercel.bench import markdown
from tiercel.bench.record import FORMAT, Host, Record
from tiercel.bench.sampling import Failed, sample
from tiercel.config import paths
from tiercel.config.model import Workspace
from tiercel.config.schema.bench import Benchmark
from tiercel.config.services import given_secrets
from tiercel.errors import TiercelError, did_you_mean, explained
from tiercel.graph.cancellation import Signals
from tiercel.graph.run_folder import prepare_state, tail
from tiercel.locks import Lock
from tiercel.output.shell import Shell
from tiercel.output.terminal import Terminal


def bench(workspace: Workspace, names: Sequence[str], out: Path | None, overrides: dict[str, int]) -> int:
    """Runs the named benchmarks, or all. `overrides` replace keys of each."""
    cases = {name: msgspec.structs.replace(case, **overrides) for name, case in _chosen(workspace, names).items()}
    home, signals = workspace.state / "bench", Signals()
    out = out or home
    with explained(), signals.handled(), signals.raising():
        for name, case in cases.items():
            paths.folder(workspace.root, case.cwd, f"benchmarks.{name}.cwd")
            _check_ours(out, name)
        prepare_state(workspace.state)
        out.mkdir(parents=True, exist_ok=True)
        with Lock(home / "lock"):  # two at once would spoil each other's times
            passed = [_run(workspace, name, case, home / f"{name}.log", out) for name, case in cases.items()]
    return 0 if all(passed) else 1


def _chosen(workspace: Workspace, names: Sequence[str]) -> dict[str, Benchmark]:
    known = workspace.table.benchmarks
    if not known:
        raise TiercelError('The table has no benchmark. Add [tool.tiercel.benchmarks.NAME] with a "command".')
    for name in names:
        if name not in known:
            raise TiercelError(f'"{name}" is not a benchmark.{did_you_mean(name, known)} Known: {", ".join(known)}.')
    return {name: known[name] for name in names or known}


def _check_ours(out: Path, name: str) -> None:
    for path in (out / f"{name}.json", out / f"{name}.md"):
        if path.exists() and not _is_record(path):
            raise TiercelError(f"{path} is in the way, and is no benchmark's record. Move it, or name another --out.")


def _is_record(path: Path) -> bool:
    if path.suffix == ".md":
        return markdown.MARK.encode() in path.read_bytes()
    try:
        found = versioned.parse(path.read_bytes(), FORMAT, str(path))
    except ValueError:
        return False
    return found.get("generator") == "tiercel" and "case" in found


@contextmanager
def _masked_into(log: Path, mask: Mask) -> Iterator[Path]:
    """Commands write to a private file, as masking on the way would be timed. The log gets its masked copy."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8", errors="surrogateescape", newline="") as output:
        try:
            yield Path(output.name)
        finally:
            stream = Stream(mask)
            with log.open("w", encoding="utf-8", errors="surrogateescape", newline="") as kept:
                kept.writelines(map(stream.feed, iter(partial(output.read, 1 << 16), "")))
                kept.write(stream.feed("", last=True))


def _run(workspace: Workspace, name: str, case: Benchmark, log: Path, out: Path) -> bool:
    root, terminal = workspace.root, Terminal(sys.stdout)
    record = Record(
        case=name,
        failure=None,
        commit=git.commit(root),
        dirty=bool(git.ask(root, "status", "--porcelain", "--untracked-files=no")),
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        host=Host.here(),
        warmups=case.warmups,
        contenders=[],
    )
    try:
        with _masked_into(log, given_secrets(workspace)) as output:
            record.contenders = sample(name, case, root / case.cwd, output, partial(Terminal(sys.stderr).say, "Timed"))
    except Failed as failure:
        record.failure = str(failure)
        terminal.say("FAILED", f"{name}: {failure}", "red")
        terminal.write(terminal.row("|", line, "dim") for line in tail(log).splitlines())
    else:
        terminal.write(terminal.table(markdown.rows(record), set(range(1, 8))))
    files.write(out / f"{name}.json", msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")
    files.write(out / f"{name}.md", markdown.page(record).encode())
    terminal.say("Wrote", f"{Shell(root).path(out / name)}.json and .md")
    return not record.failure
