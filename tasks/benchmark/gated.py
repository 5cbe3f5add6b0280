"""A copy of a suite in a repository of its own, for the benchmarks of the gates."""

import argparse
import sys
from pathlib import Path

from tasks.benchmark import templates
from tasks.benchmark.bench import Bench, Python
from tasks.benchmark.commands import GIT, run
from tasks.benchmark.options import WORK
from tasks.benchmark.suites import SUITES, unpack

_IGNORED = "__pycache__/\n*.egg-info/\n_version.py\n.pytest_cache/\n/coverage/\n"


def parser(module: str, description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog=f"python -m tasks.benchmark.{module}", description=description)
    made.add_argument("--work", type=Path, default=WORK, help="outside the checkout")
    made.add_argument("--suite", choices=list(SUITES), default="marshmallow")
    made.add_argument("--python", default=sys.executable, help="a version or a path")
    return made


class Copy:
    def __init__(self, options: argparse.Namespace, name: str) -> None:
        self.bench = bench = Bench(options.work.resolve(), SUITES[options.suite], Python.find(options.python))
        self.root = bench.folder / name
        unpack(bench.suite, self.root)
        (self.root / "uv.lock").unlink(missing_ok=True)
        self.append("pyproject.toml", templates.tiercel_table(bench, bench.suite.requirements))
        self.git("init", "--template=")
        self.git("add", "--force", ".", ":!*.egg-info/*", ":!*/_version.py")  # a build writes those again
        self.append(".gitignore", f"\n{_IGNORED}")
        self.commit()

    @property
    def sources(self) -> list[Path]:
        found = (path for source in self.bench.suite.sources for path in (self.root / source).rglob("*.py"))
        return sorted(path for path in found if "tests" not in path.relative_to(self.root).parts)

    def append(self, name: str | Path, text: str) -> None:
        with (self.root / name).open("a") as file:
            file.write(text)

    def git(self, *arguments: str) -> str:
        return run([*GIT, *arguments], self.root)

    def commit(self) -> str:
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", self.bench.suite.slug)
        return self.git("rev-parse", "HEAD").strip()
