"""Reports a run to GitHub Actions: an annotation for each failure, and a job summary."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path

from tiercel.coverage.formats.markdown import escaped
from tiercel.evidence.results import Counts
from tiercel.graph.result import Failure, Result
from tiercel.output.shell import rerun_command
from tiercel.output.summary import last_line
from tiercel.output.terminal import Terminal, plain
from tiercel.tree import relative

_MAX_ANNOTATIONS = 10
_MAX_ANNOTATION_LENGTH = 4_000
_MAX_SUMMARY_BYTES = 1024 * 1024
"""For a whole step. GitHub drops a summary that is larger."""
_LEFT_OUT = b"\n\nThe rest is left out, to keep within GitHub's limit. The log has it.\n"
_MAX_ROWS = 200


@contextmanager
def commands_stopped(terminal: Terminal) -> Iterator[None]:
    """Turns workflow commands off meanwhile, so that no test can print one."""
    token = os.urandom(16).hex()
    terminal.write([f"::stop-commands::{token}"])
    try:
        yield
    finally:
        terminal.write([f"::{token}::"])


def write_job_summary(terminal: Terminal, result: Result) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            _append(Path(path), _job_summary(result))
        except OSError as error:
            terminal.say("Warning", f"the job summary {path} cannot be written: {error.strerror}", "yellow")


def annotation_commands(result: Result) -> list[str]:
    """The workflow commands that mark the first failures in the code."""
    return [_annotation(result, failure) for failure in (*result.failures, *result.missed_gates)[:_MAX_ANNOTATIONS]]


def _annotation(result: Result, failure: Failure) -> str:
    properties = {"title": _title(failure)[:255]}
    if failure.file:
        root = result.plan.workspace.root
        checkout = os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or root)
        line = {"line": str(failure.line)} if failure.line else {}
        properties = {"file": relative(root / failure.file, checkout), **line, **properties}
    listed = ",".join(
        f"{name}={_escape(value).replace(':', '%3A').replace(',', '%2C')}" for name, value in properties.items()
    )
    level = "warning" if result.advises(failure.suite) else "error"
    return f"::{level} {listed}::{_escape(_description(failure)[:_MAX_ANNOTATION_LENGTH])}"


def _escape(text: str) -> str:
    """Escapes text for a workflow command."""
    return "%0A".join(map(plain, text.replace("%", "%25").split("\n")))


def _title(failure: Failure) -> str:
    return " ".join(filter(None, (failure.suite, failure.id))) or "tiercel"


def _description(failure: Failure) -> str:
    return "\n\n".join(filter(None, (failure.message, failure.detail)))


def _append(path: Path, parts: Iterator[str]) -> None:
    """Appends as many of the parts as GitHub's limit allows."""
    with path.open("ab") as file:
        room = _MAX_SUMMARY_BYTES - file.tell() - len(_LEFT_OUT)
        for part in parts:
            content = f"\n{part}\n".encode()
            if len(content) > room:
                file.write(_LEFT_OUT if room >= 0 else b"")
                return
            room -= file.write(content)


def _job_summary(result: Result) -> Iterator[str]:
    """The job summary, in parts. Each is complete Markdown, so that the summary may end after any."""
    counts = result.counts
    yield f"## Tiercel: {escaped(result.plan.label)} {result.verdict}"
    yield f"{last_line(result)} ({counts.cached} reused, {counts.flaky} flaky) in {result.seconds:.1f} s."
    if result.coverage:
        yield f"Coverage: {result.coverage.brief}."
    for gate in result.gates:
        notes = (f"  - {escaped(' '.join(note).strip())}" for note in gate.notes[:_MAX_ROWS])
        yield "\n".join([f"- Gate {escaped(gate.summary)}", *notes])
    rows = ["| project | status | passed | failed | skipped | reused | flaky | seconds |", "|---|---|" + "--:|" * 6]
    for batch in sorted(result.batches, key=lambda batch: batch.status == "passed")[:_MAX_ROWS]:
        cases = Counts.of(batch.cases)
        figures = (cases.passed, cases.failed, cases.skipped, cases.cached, cases.flaky, f"{batch.seconds:.2f}")
        rows.append(f"| {' | '.join(map(str, (escaped(batch.project), batch.status, *figures)))} |")
    yield "\n".join(rows)
    if len(result.batches) > _MAX_ROWS:
        yield f"The log has {len(result.batches) - _MAX_ROWS} more projects."
    if flaky := [case.id for batch in result.batches for case in batch.cases if case.flaky]:
        yield "\n".join(["### Flaky", *(f"- {escaped(id)}" for id in flaky[:_MAX_ROWS])])
    for failure in (*result.failures, *result.missed_gates):
        body = "\n\n".join(filter(None, (_description(failure), failure.output, rerun_command(result, failure))))
        yield f"<details><summary>{_html(_title(failure))}</summary><pre>{_html(body)}</pre></details>"


def _html(text: str) -> str:
    """Escapes text as one line of HTML. A blank line would end the HTML, and what followed would be Markdown."""
    return "&#10;".join(escape(plain(line)) for line in text.split("\n"))
