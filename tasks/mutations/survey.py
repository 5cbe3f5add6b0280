"""Runs the tests on unbroken code, to learn that they pass, what each costs and which statements it reaches."""

from __future__ import annotations

import ast
import hashlib
import json
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

from pytest import ExitCode

from tasks.chores import CHECKOUT
from tasks.mutations import reach
from tasks.mutations.plugin import tag
from tasks.mutations.tree import Copy

_KEPT = CHECKOUT / ".cache/mutations"
# It fails once a test has closed the log, or the interpreter has emptied its modules.
_NOTE = "try: _note_reach('{}:{}')\nexcept (OSError, TypeError, AttributeError, NameError): pass"


@dataclass(frozen=True, slots=True)
class Surveyed:
    id: str
    seconds: float
    reached: list[str]
    """Statements, as `file:line`."""

    @property
    def file(self) -> str:
        return self.id.partition("::")[0]


def survey(copy: Copy, sources: Collection[str], test_files: Iterable[str], marks: str) -> list[Surveyed]:
    """The tests, cheapest first. A file's survey is kept while it, the helpers and the product stay the same."""
    helpers = [*copy.root.glob("tests/support/**/*.py"), *copy.root.glob("tests/**/conftest.py")]
    shared = _digest(repr([marks, *sorted(sources)]), [*copy.package.rglob("*.py"), *helpers])
    kept = {file: _KEPT / f"{_digest(shared + file, [copy.root / file])}.json" for file in test_files}
    if missing := [file for file, path in kept.items() if not path.exists()]:
        print(f"Surveying {len(missing)} test files ({marks})", file=sys.stderr, flush=True)
        found = _run(copy, sources, ["-m", marks, *missing])
        _KEPT.mkdir(parents=True, exist_ok=True)
        for file in missing:
            kept[file].write_text(json.dumps([astuple(test) for test in found if test.file == file]))
    tests = (Surveyed(*fields) for path in kept.values() for fields in json.loads(path.read_bytes()))
    return sorted(tests, key=lambda test: test.seconds)


def _run(copy: Copy, sources: Collection[str], arguments: list[str]) -> list[Surveyed]:
    (copy.package / "agent/_reach.py").write_bytes(Path(reach.__file__).read_bytes())
    copy.log.write_text("")
    with copy.changed({file: _marked(file, copy.source(file)) for file in sources}):
        outcome = copy.pytest(["--maxfail=0", *arguments])
    (copy.package / "agent/_reach.py").unlink()
    # The marks are calls, which a test of the tracer's callbacks can notice. Such a test must pass without them.
    failed = list({phase.test: None for phase in outcome.phases if phase.failed})
    verdict = copy.pytest(arguments, failed) if failed else outcome
    if verdict.exit_code not in (ExitCode.OK, ExitCode.NO_TESTS_COLLECTED):
        sys.exit(f"{verdict.output}\nThe tests fail without a mutant. Fix that first.")
    reached = defaultdict(set)
    for line in copy.log.read_text(encoding="utf-8").splitlines():
        statement, _, test = line.partition("\t")
        reached[test].add(statement)
    seconds: dict[str, float] = defaultdict(float)
    for phase in outcome.phases:
        seconds[phase.test] += phase.seconds
        reached[tag(phase.test)].update(*(reached[tag(fixture)] for fixture in phase.fixtures))
    return [Surveyed(test, cost, sorted(reached[tag(test)])) for test, cost in seconds.items()]


def _marked(file: str, source: str) -> str:
    """The source with a call of `reach.note` before each statement of each function."""
    tree = ast.parse(source)
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    for node in {inner for function in functions for inner in ast.walk(function)}:
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list):
                block[:] = [new for old in block for new in (*ast.parse(_NOTE.format(file, old.lineno)).body, old)]
    # In the tests' virtualenvs the agent has another name, and the rest of Tiercel cannot be imported.
    package = "." * file.count("/") if file.startswith("agent/") else "tiercel.agent."
    futures = (at for at, node in enumerate(tree.body, 1) if getattr(node, "module", None) == "__future__")
    tree.body.insert(max(futures, default=0), ast.parse(f"from {package}_reach import note as _note_reach").body[0])
    return ast.unparse(tree)


def _digest(start: str, files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join([start.encode(), *(file.read_bytes() for file in sorted(files))])).hexdigest()
