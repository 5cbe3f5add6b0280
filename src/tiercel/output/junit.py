"""Writes `junit.xml`, with a suite for each batch. Whatever else fails the run is in it as an error."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

from tiercel import files
from tiercel.evidence.results import BatchResult, Case, Problem
from tiercel.graph.result import Result

START, END = b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="tiercel">\n', b"</testsuites>\n"
EMPTY = START + END
_NOT_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
_NEEDS_ESCAPING = re.compile(r"[^ !#-%'-;=?-~]")
_UNFINISHED = ("pending", "running", "interrupted")
_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped", "xfailed": "skipped", "unreached": "skipped"}


class Suite(NamedTuple):
    name: str
    cases: list[Case]
    seconds: float = 0.0
    properties: Collection[tuple[str, str]] = ()


def write_junit(result: Result, path: Path) -> None:
    with files.replacing(path) as file:
        file.write(START)
        file.writelines(_suite_element(suite).encode() for suite in suites(result))
        file.write(END)


def suites(result: Result) -> Iterator[Suite]:
    """A suite for each batch, and one named `tiercel` if the run as a whole has problems."""
    yield from map(_batch_suite, result.batches)
    problems = [*result.problems, *(Problem(gate.message, detail=gate.detail) for gate in result.missed_gates)]
    if result.merge in _UNFINISHED:
        problems.append(Problem("The run did not finish."))
    if problems:
        yield Suite("tiercel", _as_cases("tiercel", problems))


def class_and_name(case: Case, suite: str) -> tuple[str, str]:
    """The `classname` and `name` that pytest would give the case, with its file's path taken from the workspace."""
    if case.source is not None:
        classname, _, name = case.id.rpartition("::")
        return classname or suite, name
    address, bracket, parameters = case.id.partition("[")
    file, *names = address.split("::")
    *parents, name = file.removesuffix(".py").replace("/", "."), *names
    return ".".join(parents), name + bracket + parameters


def _batch_suite(batch: BatchResult) -> Suite:
    problems = batch.every_problem
    if batch.status in _UNFINISHED:
        problems = [*problems, Problem(f"The batch did not finish: it is {batch.status}.")]
    cases = [case for piece in batch.pieces for case in piece.cases]
    # A session's fixture records the same properties in every pytest session.
    properties = dict.fromkeys(pair for piece in batch.pieces for pair in piece.properties)
    return Suite(batch.project, cases + _as_cases(batch.project, problems), batch.seconds, properties)


def _as_cases(suite: str, problems: list[Problem]) -> list[Case]:
    return [
        Case(
            f"{suite}::(outside any case, {number})",
            "error",
            message=problem.message,
            detail=problem.detail,
            source=problem.file,
        )
        for number, problem in enumerate(problems, 1)
    ]


def _suite_element(suite: Suite) -> str:
    tags = Counter([_TAGS[case.outcome] for case in suite.cases if case.outcome in _TAGS])
    return suite_around([case_element(case, suite.name) for case in suite.cases], tags, suite)


def suite_around(elements: list[str], tags: Counter[str], suite: Suite) -> str:
    start = (
        f'<testsuite name="{_attribute(suite.name)}" tests="{len(elements)}" failures="{tags["failure"]}" '
        f'errors="{tags["error"]}" skipped="{tags["skipped"]}" time="{suite.seconds:.3f}">'
    )
    properties = [_properties(suite.properties)] if suite.properties else []
    return "\n".join([start, *properties, *elements, "</testsuite>\n"])


def case_element(case: Case, suite: str) -> str:
    classname, name = class_and_name(case, suite)
    file = case.file
    if _NEEDS_ESCAPING.search(classname + name + file):  # one search for all three: a run can have 100,000 cases
        classname, name, file = map(_attribute, (classname, name, file))
    file_attribute = f' file="{file}"' if file else ""
    cached = ' cached="true"' if case.cached else ""
    start = f'<testcase classname="{classname}" name="{name}"{file_attribute} time="{case.seconds:.3f}"{cached}'
    body = _properties(case.properties) if case.properties else ""
    if case.outcome in _TAGS or case.flaky:
        body += outcome_element(case)
    return f"{start}>{body}</testcase>" if body else f"{start}/>"


def outcome_element(case: Case) -> str:
    """Why the case failed, was skipped or was flaky, and its output."""
    output = f"<system-out>{_text(case.output)}</system-out>" if case.output else ""
    if tag := _TAGS.get(case.outcome):
        kind = ' type="pytest.xfail"' if case.outcome == "xfailed" else ""
        return f'<{tag}{kind} message="{_attribute(case.message)}">{_text(case.detail)}</{tag}>{output}'
    message, trace = _attribute(case.message or "passed on a retry"), _text(case.detail)
    return f'<flakyFailure message="{message}" type="flaky"><stackTrace>{trace}</stackTrace>{output}</flakyFailure>'


def _properties(pairs: Collection[tuple[str, str]]) -> str:
    elements = (f'<property name="{_attribute(name)}" value="{_attribute(value)}"/>' for name, value in pairs)
    return f"<properties>{''.join(elements)}</properties>"


def _text(text: str) -> str:
    return escape(re.sub(_NOT_XML, lambda match: ascii(match[0])[1:-1], text))


def _attribute(text: str) -> str:
    if not _NEEDS_ESCAPING.search(text):
        return text
    return _text(text).replace("\n", "&#10;").replace("\r", "&#13;").replace("\t", "&#9;")
