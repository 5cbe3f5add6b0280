"""Two copies of a suite that get the same edits. One reuses; the other runs `--fresh`, with a cache of its own."""

import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from tasks.benchmark import outcomes, points
from tasks.benchmark.bench import Bench
from tasks.benchmark.commands import environment, tool
from tasks.benchmark.prepare import write_tiercel_tree
from tasks.benchmark.templates import tiercel_table

_GRACE = 60
# Not every suite reads data files, so each gets a test that does.
_PLANTED = {
    "tests/words/colours.txt": b"red\ngreen\n",
    "tests/words/shapes.txt": b"round\n",
    "tests/test_words.py": b"""\
from pathlib import Path


def test_words():
    words = [word for path in Path(__file__).with_name("words").iterdir() for word in path.read_text().split()]
    assert sorted(words) == ["green", "red", "round"]
""",
}


@dataclass(frozen=True, slots=True)
class Seen:
    """What one run gave."""

    facts: dict[str, object]
    """The verdict, and each point of the coverage."""
    outcomes: outcomes.Outcomes
    reports: dict[str, object]
    """What follows from the points: each file's entry in the JSON, and the lcov file."""
    executed: dict[str, set[int]]
    cases: int = 0
    cached: int = 0
    hung: bool = False

    @property
    def green(self) -> bool:
        return self.facts["exit code"] == 0


class Copy:
    def __init__(self, bench: Bench, *options: str) -> None:
        bench.folder.mkdir(parents=True, exist_ok=True)
        write_tiercel_tree(bench, "parallel", tiercel_table(bench, bench.suite.requirements))
        self.root, self.log = bench.tree("parallel"), bench.folder / "log.txt"
        self._options = options
        self._variables = {**bench.variables, "TIERCEL_CACHE_DIR": str(bench.folder / "store")}
        paths = (path for top in (*bench.suite.sources, "tests") for path in sorted((self.root / top).rglob("*")))
        self.files = {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths if path.is_file()}
        self.become(self.files | _PLANTED)

    def become(self, files: Mapping[str, bytes]) -> None:
        """A file that keeps its size also keeps its time, as the least that an edit can show."""
        for name in self.files.keys() - files.keys():
            (self.root / name).unlink()
            if {entry.name for entry in (self.root / name).parent.iterdir()} <= {"__pycache__"}:
                shutil.rmtree((self.root / name).parent)
        for name, content in files.items():
            if content != (before := self.files.get(name)):
                (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
                old = path.stat() if before is not None and len(before) == len(content) else None
                path.write_bytes(content)
                if old:
                    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
        self.files = dict(files)

    def run(self, timeout: float) -> Seen:
        limit = ("--batch-timeout", str(timeout / 60))
        command = [tool("tiercel"), "test", "--json", "--footprint", "balanced", *limit, *self._options]
        env = environment(self._variables)
        with (
            self.log.open("wb") as log,
            subprocess.Popen(
                command, cwd=self.root, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            ) as process,
        ):
            try:
                line, _ = process.communicate(timeout=timeout + _GRACE)
            except subprocess.TimeoutExpired:
                process.kill()
                line = b""
        return self._seen(process.returncode, line)

    def _seen(self, exit_code: int, line: bytes) -> Seen:
        facts: dict[str, object] = {"exit code": exit_code, "reported": bool(line)}
        if not line:
            return Seen(facts, Counter(), {}, {})
        result = json.loads(line)
        cases = result["cases"]
        facts |= {key: result.get(key) for key in ("result", "suites", "assertions", "gates")}
        facts |= {f"{key} cases": cases[key] for key in ("total", "passed", "failed", "skipped")}
        facts["statuses"] = statuses = [batch["status"] for batch in result["batches"]]
        facts["has coverage"] = bool(result["coverage"])
        reports: dict[str, object] = {"the totals": result["coverage"]}
        executed = {}
        with suppress(FileNotFoundError):
            report = self.root / "coverage/coverage-final.json"
            facts |= {str(point): ran for file in points.read(report).values() for point, ran in file.items()}
            entries = json.loads(report.read_bytes())["files"]
            executed = {file: set(entry["executed_lines"]) for file, entry in entries.items()}
            reports |= {f"{file} in the JSON": entry for file, entry in entries.items()}
            reports["lcov.info"] = (self.root / "coverage/lcov.info").read_bytes()
        ran = outcomes.read(self.root / result["run"] / "junit.xml")
        hung = not {"timeout", "over-budget"}.isdisjoint(statuses)
        return Seen(facts, ran, reports, executed, cases["total"], cases["cached"], hung)
