"""`coverage gaps`: what the last run left untested, nearest to the change first."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tiercel import git
from tiercel.agent import log
from tiercel.agent.analyst.lexer import statement_starts
from tiercel.config import outputs
from tiercel.config.model import Workspace
from tiercel.coverage import report_folder
from tiercel.coverage.gates.gaps import Gap, ranked
from tiercel.coverage.gates.patch import Change
from tiercel.coverage.gates.scope import PathSet
from tiercel.coverage.measured import Lines, Region
from tiercel.coverage.report import source_text
from tiercel.errors import TiercelError, explained
from tiercel.output.json_output import print_json
from tiercel.output.terminal import Terminal, plain
from tiercel.snapshot import Snapshot, sources_digest
from tiercel.words import plural, sentence

SCHEMA = 1


def show_gaps(workspace: Workspace, paths: Sequence[str], base: str | None, limit: int, *, as_json: bool) -> int:
    with explained():
        report, entries = _last_report(workspace)
        change = Change(workspace, base) if base is not None or git.commit(workspace.root) else None
        edited = change.edits.keys() & entries.keys() if change else set()
        files = {
            name: _lines(entry, workspace.root / name if name in edited else None) for name, entry in entries.items()
        }
    found = ranked(files, change.within(files.__getitem__, edited) if change else {})
    if paths:
        names = sorted(files)
        for text in paths:
            if not PathSet(workspace.root, [Path(text).resolve()]).among(names):
                raise TiercelError(f'The last report, "{report["key"]}", has no file in "{text}".')
        area = PathSet(workspace.root, (Path(text).resolve() for text in paths))
        found = [(why, gap) for why, gap in found if gap.file in area]
    shown, terminal = found[: limit or None], Terminal(sys.stdout)
    if as_json:
        gaps = [_entry(why, gap) for why, gap in shown]
        print_json({"schema": SCHEMA, "key": report["key"], "total": len(found), "gaps": gaps})
        return 0
    terminal.say("Report", os.path.relpath(workspace.coverage_dir / report["key"]) + _caveat(report))
    for index, (why, gap) in enumerate(shown):
        if index == 0 or why != shown[index - 1][0]:
            terminal.write(["", terminal.paint(plain(sentence(why)), "bold")])
        terminal.write([f"  {plain(gap.text)}"])
    statements, branches = (sum(gap.size(noun) for _, gap in found) for noun in ("statements", "branches"))
    rest = f"; --limit 0 shows all {len(found)} places" if len(shown) < len(found) else ""
    terminal.write(["", f"{plural(statements, 'statement')} and {plural(branches, 'branch')} are untested{rest}"])
    return 0


def _caveat(report: dict[str, Any]) -> str:
    if "." in report["key"] or report["lower_bound"]:
        return ", from only some of the tests: others may cover what follows"
    return ""


def _entry(why: str, gap: Gap) -> dict[str, object]:
    return {"near": why, "file": gap.file, "function": gap.function, "lines": gap.statements, "branches": gap.branches}


def _last_report(workspace: Workspace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The last report.json, and coverage.py's entry for each file. A report of other sources is refused."""
    home, entries = workspace.coverage_dir, None
    newest = max(home.glob(f"*/{outputs.RECORD}"), key=lambda path: path.stat().st_mtime_ns, default=None)
    report = newest and report_folder.read_metadata(newest.parent)
    with log.suppress(FileNotFoundError, ValueError, KeyError):
        entries = json.loads((home / "coverage-final.json").read_bytes())["files"]
    if not report or entries is None or entries.keys() != report["files"].keys():
        raise TiercelError(f"{os.path.relpath(home)}/ holds no report of a finished run. Run `tiercel test` first.")
    domains = [name for name in report["selection"]["domains"] if name in workspace.domains]
    if sources_digest(workspace, Snapshot.take(workspace, python_only=True).files, domains) != report["sources_digest"]:
        command = shlex.join(["tiercel", "test", *report["selection"]["selector"]])
        raise TiercelError(f"The sources changed since the last report, so its lines are not theirs. Run: {command}")
    return report, entries


def _lines(entry: dict[str, Any], changed: Path | None) -> Lines:
    """A file's coverage, from its entry. Only a `changed` file is parsed, for the lines that share a statement."""

    def statements(part: dict[str, Any]) -> set[int]:
        return {*part["executed_lines"], *part["missing_lines"]}

    taken, missed = ({(start, end) for start, end in entry[key]} for key in ("executed_branches", "missing_branches"))
    return Lines(
        statements=statements(entry),
        executed=set(entry["executed_lines"]),
        excluded=set(entry["excluded_lines"]),
        no_branch=set(),
        first_lines=statement_starts(source_text(changed)) if changed else {},
        branches=taken | missed,
        taken=taken,
        missed=missed,
        regions=[
            Region("function", name, part["start_line"], statements(part))
            for name, part in entry.get("functions", {}).items()
            if name
        ],
    )
