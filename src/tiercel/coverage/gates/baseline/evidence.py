"""Writes the evidence that `baseline accept` and `verify` leave for a reviewer. The same tree gives the same bytes."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from tiercel import files
from tiercel.config.model import Workspace
from tiercel.coverage.formats.markdown import escaped, table
from tiercel.coverage.gates.baseline.record import Baseline
from tiercel.coverage.report import counted

FORMAT = 1
NAMES = ("baseline-evidence.json", "baseline-evidence.md")


class Evidence(Struct, frozen=True):
    action: Literal["accept", "verify"]
    baseline: Baseline
    problems: Sequence[str]
    looser: Sequence[str]
    """What this baseline allows that the one before it did not."""

    @property
    def verdict(self) -> str:
        return "failed" if self.problems else "passed"

    def write(self, workspace: Workspace) -> None:
        workspace.coverage_dir.mkdir(parents=True, exist_ok=True)
        texts = json.dumps(self._document(), indent=1), "\n".join(self._markdown())
        for name, text in zip(NAMES, texts, strict=True):
            files.write(workspace.coverage_dir / name, f"{text}\n".encode(errors="backslashreplace"))

    def _document(self) -> dict[str, object]:
        baseline = self.baseline
        return {
            "format": FORMAT,
            "generator": "tiercel",
            "action": self.action,
            "verdict": self.verdict,
            "commit": baseline.commit,
            "domains": baseline.domains,
            "record_sha256": hashlib.sha256(baseline.encoded()).hexdigest(),
            "statements": msgspec.to_builtins(baseline.statements),
            "branches": msgspec.to_builtins(baseline.branches),
            "problems": self.problems,
            "looser": self.looser,
        }

    def _markdown(self) -> Iterator[str]:
        baseline = self.baseline
        yield f"# Baseline {self.action}: {self.verdict}\n"
        yield f"- Commit: {baseline.commit}"
        yield f"- Domains: {escaped(', '.join(baseline.domains or ['all']))}"
        covered = counted(baseline.statements, "statements"), counted(baseline.branches, "branches")
        yield f"- Covered: {', '.join(covered)}"
        lists = {
            "Problems": self.problems,
            "Looser than the record before it": self.looser,
            "Omitted files": sorted(baseline.omitted),
            "Excluded code": [_excluded(name, file.excluded) for name, file in baseline.files.items() if file.excluded],
        }
        for heading, items in lists.items():
            if items:
                yield f"\n## {heading}\n"
                yield from (f"- {escaped(item)}" for item in items)
        yield "\n## Files\n"
        yield from table([(name, file.statements, file.branches) for name, file in baseline.files.items()])


def _excluded(name: str, code: Sequence[str]) -> str:
    """Sums up a file's excluded code. It shows only the lines with a comment, which is where pragmas are."""
    return "; ".join([f"{name}: {len(code)} in all", *(line for line in code if "#" in line)])


def remove(workspace: Workspace) -> None:
    for name in NAMES:
        (workspace.coverage_dir / name).unlink(missing_ok=True)
