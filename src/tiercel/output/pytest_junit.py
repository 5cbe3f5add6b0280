"""Writes the file that pytest's own `--junitxml` asks for."""

from __future__ import annotations

from collections import Counter
from typing import IO
from xml.etree import ElementTree

from tiercel.agent import log
from tiercel.evidence.results import Case
from tiercel.graph.result import Result
from tiercel.output.junit import END, START, case_element, outcome_element, suite_around, suites


def write_as_pytest(result: Result, file: IO[bytes]) -> None:
    """With pytest's own element for each case on which it agrees with Tiercel."""
    names = {batch.project: batch.asked.junit_suite for batch in result.batches}
    file.write(START)
    for suite in suites(result):
        own = [element for case in suite.cases for element in _pytests_elements(case, suite.name)]
        tags = Counter(child.tag for element in own for child in element)
        elements = [ElementTree.tostring(element, encoding="unicode") for element in own]
        file.write(suite_around(elements, tags, suite._replace(name=names.get(suite.name) or suite.name)).encode())
    file.write(END)


def _pytests_elements(case: Case, suite: str) -> list[ElementTree.Element]:
    """pytest may have one for each attempt, and has a second where a test fails and then its teardown does."""
    elements = []
    with log.suppress(ElementTree.ParseError):  # pytest lets a test choose any name for an attribute
        elements = list(map(ElementTree.fromstring, case.junit))
    failed = [element for element in elements if any(child.tag in ("failure", "error") for child in element)]
    if not elements or bool(failed) != case.failed:
        return [ElementTree.fromstring(case_element(case, suite))]
    if case.flaky:
        elements[-1].append(ElementTree.fromstring(outcome_element(case)))
    return failed or elements[-1:]
