"""The repositories that the tour visits. Each has a twin, in which the peer and the floors run."""

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from json import dumps
from pathlib import Path

from tasks.benchmark import templates
from tasks.benchmark.bench import Bench, Python
from tasks.benchmark.commands import GIT, run, tool
from tasks.benchmark.suites import SUITES, unpack
from tasks.benchmark.tour import monorepo

_IGNORED = "__pycache__/ *.egg-info/ _version.py .doit.db* .nox/ /coverage/* !/coverage/baseline.json /dist/ /public/"
_RELEASE = """
[tool.tiercel.gates]
statements = 10
patch = 10

[tool.tiercel.products.main]
pins = []

[tool.tiercel.deploys.tour]
product = "main"
clients = ["portal"]
publish = "../published.git"

[tool.tiercel.clients.portal.docs]
coverage = [{{ id = "main", suite = {suite} }}]
api-docs = {{ name = "Main", modules = {modules} }}
references = {references}

[tool.tiercel.tasks.digests]
command = ["sh", "-c", "git ls-files -z '*.py' | xargs -0 sha256sum"]

[tool.tiercel.benchmarks.nothing]
command = ["true"]
"""


@dataclass(frozen=True, slots=True)
class Subject:
    name: str
    folder: Path
    sources: Sequence[str]
    tests: Sequence[str]
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.folder / "tree"

    @property
    def twin(self) -> Path:
        return self.folder / "twin"


def make(name: str, work: Path, seed: int) -> Subject:
    """A suite by its name, or a generated monorepo by its number of domains. Virtualenvs are made here."""
    shutil.rmtree(folder := work / "tour" / name, ignore_errors=True)
    subject = _generated(name, folder, seed) if name.isdigit() else _real(name, folder, work)
    for tree in (subject.root, subject.twin):
        with (tree / ".gitignore").open("a") as file:
            print("", *_IGNORED.split(), sep="\n", file=file)
    (subject.root / "noxfile.py").write_text(templates.TIERCEL_NOXFILE)
    (subject.root / "dodo.py").write_text(templates.TIERCEL_DODO)
    for tree in (subject.root, subject.twin):
        run([*GIT, "init", "--template="], tree)
        run([*GIT, "add", "--force", ".", ":!*.egg-info/*", ":!*/_version.py"], tree)  # a build writes those again
        run([*GIT, "commit", "--message", name], tree)
    run([tool("nox"), "--install-only"], subject.twin, subject.variables)
    return subject


def _generated(name: str, folder: Path, seed: int) -> Subject:
    """Its deploy tests and documents a tenth of the domains."""
    count = int(name)
    subject = Subject(f"{count} domains, {count * monorepo.FILES:,} files", folder, ["src"], ["tests"])
    shipped = [monorepo.name_of(number) for number in range(0, count, 10)]
    table = monorepo.table(count, seed)
    own = {
        subject.root: {"pyproject.toml": table + _release(shipped, shipped, ["docs"])},
        subject.twin: {
            "pyproject.toml": table.partition("[tool.tiercel")[0],
            "noxfile.py": templates.noxfile_for(sys.executable, [], ["src"]),
        },
    }
    for tree, files in own.items():
        for path, text in (*monorepo.generate(count, seed), *files.items()):
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_text(text)
    return subject


def _real(name: str, folder: Path, work: Path) -> Subject:
    bench = Bench(work, suite := SUITES[name], Python.find(sys.executable))
    for tree in (folder / "tree", folder / "twin"):
        unpack(suite, tree)
        (tree / "uv.lock").unlink(missing_ok=True)
    tests = [os.path.relpath(path, folder / "twin") for glob in suite.tests for path in (folder / "twin").glob(glob)]
    modules = [os.path.basename(source) for source in suite.sources]
    with (folder / "tree/pyproject.toml").open("a") as file:
        file.write(templates.tiercel_table(bench, suite.requirements) + _release([name], modules, []))
    (folder / "twin/noxfile.py").write_text(templates.peer_noxfile(bench))
    return Subject(name, folder, suite.sources, sorted(tests), bench.variables)


def _release(domains: list[str], modules: list[str], references: list[str]) -> str:
    return _RELEASE.format(suite=dumps(",".join(domains)), modules=dumps(modules), references=dumps(references))
