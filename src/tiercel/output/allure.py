"""Writes `allure-results/`, with a file in Allure's format for each case that `junit.xml` has."""

from __future__ import annotations

import hashlib
import json
import os
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tiercel import files
from tiercel.config.outputs import ALLURE_MARKER, ALLURE_RESULT
from tiercel.coverage.report_folder import outputs_lock
from tiercel.errors import TiercelError
from tiercel.evidence.results import Case
from tiercel.graph.result import Result
from tiercel.locks import Lock
from tiercel.output.junit import class_and_name, suites

_STATUSES = {"passed": "passed", "xpassed": "passed", "failed": "failed", "error": "broken"}


class Allure:
    """Replaces the files in the results folder, but not the folder, which a server may watch or shards may share."""

    def __init__(self, result: Result) -> None:
        """Clears the folder. Call it before any test runs, so that a run that dies leaves nothing stale."""
        self._result = result
        self.folder = folder = Path(result.options.allure_dir or result.plan.workspace.allure_dir).absolute()
        if files.is_foreign(folder, ALLURE_MARKER):
            raise TiercelError(
                f"{os.path.relpath(folder)} is in the way, and Tiercel did not make it, so will not replace it. "
                "Move it away, or name another folder with --allure-dir."
            )
        if not (folder / ALLURE_MARKER).exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ALLURE_MARKER).write_text('{"format": 1, "generator": "tiercel"}\n')
            (folder / ".gitignore").write_text("*\n")
        self._clear()

    def write(self) -> None:
        result, folder, shard = self._result, self.folder, self._result.options.shard
        prefix = f"shard{shard[0]}of{shard[1]}-" if shard else ""
        starts = {batch.project: batch.started for batch in result.batches}
        with Lock(outputs_lock(result.plan.workspace)):
            self._clear()  # another run may have ended meanwhile
            for suite, cases, *_ in suites(result):
                start = round((starts.get(suite) or time.time()) * 1000)
                for case, identity in _with_identities(suite, cases):
                    id = str(uuid.uuid4())
                    entry = {"uuid": id, "historyId": identity, "testCaseId": identity, **_entry(suite, case, start)}
                    if case.output:
                        source = f"{prefix}{id}-attachment.txt"
                        (folder / source).write_text(case.output, encoding="utf-8", errors="backslashreplace")
                        entry["attachments"] = [{"name": "Captured output", "source": source, "type": "text/plain"}]
                    files.write(folder / f"{prefix}{id}-result.json", json.dumps(entry).encode())
                    start = start if case.cached else entry["stop"]

    def _clear(self) -> None:
        """Removes the files of earlier runs, and keeps those of this run's other shards."""
        index, count = self._result.options.shard or (0, 0)
        for name in os.listdir(self.folder):
            match = ALLURE_RESULT.fullmatch(name)
            if match and (match[1] == str(index) or match[2] != str(count)):
                (self.folder / name).unlink(missing_ok=True)


def _with_identities(suite: str, cases: list[Case]) -> Iterator[tuple[Case, str]]:
    """Gives each case its own identity. Allure takes equal ones for retries, and a delegate may repeat a name."""
    seen: Counter[str] = Counter()
    for case in cases:
        seen[case.id] += 1
        yield case, hashlib.sha256(ascii((suite, case.id, seen[case.id])).encode()).hexdigest()[:32]


def _entry(suite: str, case: Case, start: int) -> dict[str, Any]:
    classname, name = class_and_name(case, suite)
    domain, _, part = suite.partition(":")
    marks = {"reused": case.cached, "flaky": case.flaky, "xfail": case.outcome in ("xfailed", "xpassed")}
    labels = [("parentSuite", domain), ("suite", part), ("subSuite", classname), ("package", classname)]
    labels += [("layer", part.partition(":")[0]), *(("tag", tag) for tag, applies in marks.items() if applies)]
    return {
        "name": name,
        "fullName": f"{suite} {case.id}",
        "titlePath": [title for title in dict.fromkeys([suite, classname]) if title],
        "status": _STATUSES.get(case.outcome, "skipped"),
        "statusDetails": {"message": case.message, "trace": case.detail, "flaky": case.flaky},
        "stage": "finished",
        "start": start,
        "stop": start + round(case.seconds * 1000),
        "labels": [{"name": label, "value": value} for label, value in labels if value],
        "parameters": [{"name": key, "value": value, "excluded": True} for key, value in case.properties],
    }
