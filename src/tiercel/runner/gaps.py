"""`coverage gaps`: what the last run left untested, nearest to the change first."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tiercel import git, snapshot
from tiercel.config.model import Workspace
from tiercel.coverage.gates.gaps import Gap, ranked
from tiercel.coverage.gates.patch import Change
from tiercel.coverage.gates.reading import Area, source_text
from tiercel.coverage.measured import Lines, Region
from tiercel.errors import TiercelError, explained
from tiercel.output import document, folders
from tiercel.output.terminal import Terminal, plain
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
            if not Area(workspace.root, [Path(text).resolve()]).among(names):
                raise TiercelError(f'The last report, "{report["key"]}", has no file in "{text}".')
        area = Area(workspace.root, (Path(text).resolve() for text in paths))
        found = [(why, gap) for why, gap in found if gap.file in area]
    shown, terminal = found[: limit or None], Terminal(sys.stdout)
    if as_json:
        gaps = [_entry(why, gap) for why, gap in shown]
        terminal.write([document.line({"schema": SCHEMA, "key": report["key"], "total": len(found), "gaps": gaps})])
        return 0
    terminal.say("Report", os.path.relpath(workspace.coverage_dir / report["key"]) + _caveat(report))
    for at, (why, gap) in enumerate(shown):
        if at == 0 or why != shown[at - 1][0]:
            terminal.write(["", terminal.paint(plain(sentence(why)), "bold")])
        terminal.write([f"  {plain(gap.text)}"])
    statements, branches = (sum(gap.size(noun) for _, gap in found) for noun in ("statements", "branches"))
    rest = f"; --limit 0 shows all {len(found)} places" * (len(shown) < len(found))
    terminal.write(["", f"{plural(statements, 'statement')} and {plural(branches, 'branch')} are untested{rest}"])
    return 0


def _caveat(report: dict[str, Any]) -> str:
    if "." in report["key"] or report["lower_bound"]:
        return ", from only some of the tests: others may cover what follows"
    return ""


def _entry(why: str, gap: Gap) -> dict[str, object]:
    return {"near": why, "file": gap.file, "function": gap.function, "lines": gap.statements, "branches": gap.branches}


def _last_report(workspace: Workspace) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its record, and coverage.py's entry for each file. It must be current: other code's lines would mislead."""
    home, entries = workspace.coverage_dir, None
    newest = max(home.glob(f"*/{folders.RECORD}"), key=lambda path: path.stat().st_mtime_ns, default=None)
    report = newest and folders.read_record(newest.parent)
    with suppress(FileNotFoundError, ValueError, KeyError):
        entries = json.loads((home / "coverage-final.json").read_bytes())["files"]
    if not report or entries is None or entries.keys() != report["files"].keys():
        raise TiercelError(f"{os.path.relpath(home)}/ holds no report of a finished run. Run `tiercel test` first.")
    domains = [name for name in report["selection"]["domains"] if name in workspace.domains]
    if (
        snapshot.sources_digest(workspace, snapshot.snapshot(workspace, code_only=True), domains)
        != report["sources_digest"]
    ):
        command = shlex.join(["tiercel", "test", *report["selection"]["selector"]])
        raise TiercelError(f"The sources changed since the last report, so its lines are not theirs. Run: {command}")
    return report, entries


def _lines(entry: dict[str, Any], changed: Path | None) -> Lines:
    """Only a changed file needs to know which lines belong to one statement."""

    def statements(part: dict[str, Any]) -> set[int]:
        return {*part["executed_lines"], *part["missing_lines"]}

    taken, missed = ({(start, end) for start, end in entry[key]} for key in ("executed_branches", "missing_branches"))
    return Lines(
        statements=statements(entry),
        executed=set(entry["executed_lines"]),
        excluded=set(entry["excluded_lines"]),
        no_branch=set(),
        first_lines=_first_lines(changed) if changed else {},
        branches=taken | missed,
        taken=taken,
        missed=missed,
        regions=[
            Region("function", name, part["start_line"], statements(part))
            for name, part in entry.get("functions", {}).items()
            if name
        ],
    )


def _first_lines(path: Path) -> dict[int, int]:
    from coverage import CoverageException
    from coverage.parser import PythonParser

    parser = PythonParser(source_text(path) or "\n")
    with suppress(CoverageException):  # a template, or syntax that is newer than this interpreter
        parser.parse_source()
    return parser.multiline_map
