"""`junit.xml`: a suite for each batch. Whatever keeps the run from passing is in it as an error."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from html import escape
from pathlib import Path

from tiercel import files
from tiercel.evidence.results import BatchResult, Case, Problem
from tiercel.graph.result import Result

_START, _END = b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="tiercel">\n', b"</testsuites>\n"
EMPTY = _START + _END
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_NEEDS_CARE = re.compile(r"[^ !#-%'-;=?-~]")
_TAGS = {
    "failed": "failure",
    "error": "error",
    "skipped": "skipped",
    "xfailed": "skipped",
    "unreached": "skipped",
}


def write_junit(result: Result, path: Path) -> None:
    pieces = {batch.project: batch.pieces for batch in result.batches}
    with files.replacing(path) as file:
        file.write(_START)
        for name, cases, seconds in suites(result):
            # A session's fixture records the same in every piece.
            properties = dict.fromkeys(pair for piece in pieces.get(name, ()) for pair in piece.properties)
            file.writelines(text.encode() for text in _suite(name, cases, seconds, properties))
        file.write(_END)


def suites(result: Result) -> Iterator[tuple[str, list[Case], float]]:
    """The name, cases and seconds of each."""
    for batch in result.batches:
        yield batch.project, [*batch.cases, *_as_cases(batch.project, _unfinished(batch))], batch.seconds
    if problems := _of_the_run(result):
        yield "tiercel", _as_cases("tiercel", problems), 0


def _unfinished(batch: BatchResult) -> list[Problem]:
    if batch.status in ("pending", "running", "interrupted"):
        return [*batch.every_problem, Problem(f"The batch did not finish: it is {batch.status}.")]
    return batch.every_problem


def _of_the_run(result: Result) -> list[Problem]:
    missed = [Problem(one.message, detail=one.detail) for one in result.missed_gates]
    unmerged = [Problem("The run did not finish.")] if result.merge in ("pending", "running", "interrupted") else []
    return [*result.problems, *missed, *unmerged]


def _as_cases(suite: str, problems: list[Problem]) -> list[Case]:
    return [
        Case(
            f"{suite}::(outside any case, {number})",
            "error",
            message=one.message,
            detail=one.detail,
            source=one.file,
        )
        for number, one in enumerate(problems, 1)
    ]


def _suite(name: str, cases: Sequence[Case], seconds: float, properties: Collection[tuple[str, str]]) -> Iterator[str]:
    tags = Counter(_TAGS.get(case.outcome) for case in cases)
    yield (
        f'<testsuite name="{_attribute(name)}" tests="{len(cases)}" failures="{tags["failure"]}" '
        f'errors="{tags["error"]}" skipped="{tags["skipped"]}" time="{seconds:.3f}">\n'
    )
    if properties:
        yield f"{_properties(properties)}\n"
    for case in cases:
        group, own = names(case, name)
        file = f' file="{_attribute(case.file)}"' if case.file else ""
        start = f'<testcase classname="{_attribute(group)}" name="{_attribute(own)}"{file} time="{case.seconds:.3f}"'
        start += ' cached="true"' * case.cached
        inside = "".join(_inside(case))
        yield f"{start}>{inside}</testcase>\n" if inside else f"{start}/>\n"
    yield "</testsuite>\n"


def _properties(pairs: Collection[tuple[str, str]]) -> str:
    each = (f'<property name="{_attribute(name)}" value="{_attribute(value)}"/>' for name, value in pairs)
    return f"<properties>{''.join(each)}</properties>"


def _inside(case: Case) -> Iterator[str]:
    if case.properties:
        yield _properties(case.properties)
    output = f"<system-out>{_text(case.output)}</system-out>" if case.output else ""
    if tag := _TAGS.get(case.outcome):
        kind = ' type="pytest.xfail"' if case.outcome == "xfailed" else ""
        yield f'<{tag}{kind} message="{_attribute(case.message)}">{_text(case.detail)}</{tag}>{output}'
    elif case.flaky:
        message, trace = _attribute(case.message or "passed on a retry"), _text(case.detail)
        yield f'<flakyFailure message="{message}" type="flaky"><stackTrace>{trace}</stackTrace>{output}</flakyFailure>'


def names(case: Case, suite: str) -> tuple[str, str]:
    """The class and the name that pytest would give, with the file's path from the workspace."""
    if case.source is not None:
        group, _, name = case.id.rpartition("::")
        return group or suite, name
    address, bracket, parameters = case.id.partition("[")
    file, *names = address.split("::")
    names.insert(0, file.removesuffix(".py").replace("/", "."))
    return ".".join(names[:-1]), names[-1] + bracket + parameters


def _text(text: str) -> str:
    return escape(_NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text))


def _attribute(text: str) -> str:
    if _NEEDS_CARE.search(text) is None:
        return text
    return _text(text).replace("\n", "&#10;").replace("\r", "&#13;").replace("\t", "&#9;")
