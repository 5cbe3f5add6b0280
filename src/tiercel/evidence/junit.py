"""Reads the JUnit XML that a delegate hands back."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

from tiercel.agent.record import clip
from tiercel.errors import EvidenceError
from tiercel.evidence.allowance import MAX_CASES, Allowance, refuse_too_many
from tiercel.evidence.results import Case, Outcome
from tiercel.tree import relative

MAX_BYTES = 64 << 20
_SUITES = ("testsuite", "testsuites")


def read_junit(path: Path, cwd: Path, root: Path, allowance: Allowance) -> list[Case]:
    """`path` is a file, or a folder of them. File names in it are relative to `cwd`, and become so to `root`."""
    reports = sorted(path.rglob("*.xml")) if path.is_dir() else [path]
    if not reports or not all(report.is_file() for report in reports):
        raise EvidenceError("Its JUnit XML is missing: the command must write it to {junit}.")
    size = sum(report.stat().st_size for report in reports)
    if size > MAX_BYTES:
        raise EvidenceError(f"Its JUnit XML is oversized: {size:,} bytes, over the limit of {MAX_BYTES >> 20} MiB.")
    if size > MAX_CASES * len(b"<testcase/>"):  # parsing so many would take seconds, and hundreds of MiB
        refuse_too_many(sum(report.read_bytes().count(b"<testcase") for report in reports))
    cases = []
    try:
        for report in reports if size else ():
            for case in _cases(report):
                allowance.expect(1)
                case.source = case.source and relative(os.path.join(cwd, case.source), root)
                cases.append(allowance.admit(case))
    except (ParseError, ValueError, LookupError) as error:
        raise EvidenceError(f"Its JUnit XML is malformed: {error}.") from None
    if not cases:
        raise EvidenceError("Its JUnit XML is empty: it holds no test case.")
    return cases


def _cases(report: Path) -> Iterator[Case]:
    above: list[Element] = []
    declared = failed = 0
    for moment, element in iterparse(report, events=("start", "end")):
        if moment == "start":
            if not above and element.tag not in _SUITES:
                raise ValueError(f"its root is <{element.tag}>, not <testsuites> or <testsuite>")
            above.append(element)
            continue
        above.pop()
        in_suite = bool(above) and above[-1].tag in _SUITES
        if element.tag == "testcase" or (in_suite and element.tag in ("failure", "error")):
            case = _case(element, [suite.get("name", "") for suite in above if suite.tag == "testsuite"])
            failed += case.failed or element.find("failure") is not None
            yield case
        elif element.tag in _SUITES:
            declared = max(declared, int(_number(element.get("failures")) + _number(element.get("errors"))))
        if in_suite:
            above[-1].remove(element)
    if declared and not failed:
        raise ValueError(f"it counts {declared} failures, but names none")


def _case(element: Element, suites: list[str]) -> Case:
    # Node.js gives every case the class "test", and says where it belongs by nesting suites.
    group = element.get("classname", "")
    names = suites if group in ("", "test") else [group]
    faults = [child for child in element.iter() if child.tag in ("failure", "error")]
    skip = element.find("skipped")
    outcome: Outcome = "passed"
    if skip is not None and skip.get("type") == "todo":
        outcome, faults = "xfailed" if faults else "skipped", []
    elif faults:
        outcome = "failed" if faults[0].tag == "failure" else "error"
    elif element.get("status") in ("fail", "failed"):
        outcome = "failed"
    elif skip is not None or element.get("status") in ("notrun", "skipped", "disabled"):
        outcome = "skipped"
    case = Case(
        id=clip("::".join(filter(None, [*names, element.get("name", "(suite)")])), 1_000),
        outcome=outcome,
        seconds=_number(element.get("time")),
        flaky=outcome == "passed" and any(child.tag.startswith("flaky") for child in element),
        source=element.get("file", ""),
    )
    if said := faults or ([] if skip is None else [skip]):
        case.message = clip(said[0].get("message") or (said[0].text or "").strip().partition("\n")[0], 1_000)
    if case.failed:
        case.line = int(_number(element.get("line")))
        case.detail = clip("\n".join((fault.text or "").strip() for fault in faults))
        case.output = clip("\n".join(child.text or "" for child in element if child.tag.startswith("system-")))
    return case


def _number(text: str | None) -> float:
    try:
        number = float((text or "0").replace(",", ""))
    except ValueError:
        return 0.0
    return number if math.isfinite(number) and 0 <= number < 1e12 else 0.0
