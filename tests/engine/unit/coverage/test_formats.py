"""Each format on one small report, whose figures all differ so that no two can be swapped unseen."""

import json
import re
from xml.etree import ElementTree

import pytest

from tiercel.agent.analyst.values import Settings
from tiercel.coverage.formats import clover, cobertura, html, lcov, markdown, text
from tiercel.coverage.formats import json as json_format
from tiercel.coverage.measured import Lines
from tiercel.coverage.report import Counts, FileReport, Report

BRANCHES = {(1, 2), (1, 4), (4, -1), (4, 5), (6, 7), (6, 14), (14, -1), (14, 1)}
MISSED = {(4, -1), (6, 7), (6, 14), (14, 1), (4, 5)}
TAKEN = BRANCHES - MISSED
LINES = {
    "a/b/m.py": Lines({1, 2, 4, 5, 6, 7, 14}, {1, 2, 4, 14}, {9}, set(), {2: 2, 3: 2}, BRANCHES, TAKEN, MISSED, []),
    "empty.py": Lines(set(), set(), set(), set(), {}, set(), set(), set(), []),
    "top.py": Lines({1}, {1}, set(), set(), {}, set(), set(), set(), []),
}


def source(name):
    return "code\n" * (14 if "/" in name else 1)


@pytest.fixture
def whole():
    return Report("All", [FileReport(name, lines) for name, lines in LINES.items()], source)


@pytest.fixture
def changed():
    return Report("Changed", [FileReport("a/b/m.py", LINES["a/b/m.py"], {3, 14})], source)


def test_the_table_of_a_run_rounds_down_and_lets_no_name_reach_the_terminal_raw():
    rows = [text.Row("\x1b[2Ja.py", Counts(statements=200, missing=41))]

    assert text.summary(rows, Settings()).splitlines() == [
        "Name       Stmts   Miss   Branch   BrPart   Cover",
        "-------------------------------------------------",
        "?[2Ja.py     200     41        0        0     79%",
        "-------------------------------------------------",
        "TOTAL        200     41        0        0     79%",
    ]


def test_text(whole):
    assert text.render(whole).splitlines() == [
        "All",
        "Name       Stmts   Miss   Branch   BrMiss     Cover   Missing",
        "-------------------------------------------------------------",
        "a/b/m.py       7      3        8        5    46.66%   5-7, 4->exit, 14->1",
        "empty.py       0      0        0        0       N/A",
        "top.py         1      0        0        0   100.00%",
        "-------------------------------------------------------------",
        "TOTAL          8      3        8        5    50.00%",
    ]


def test_markdown(whole):
    assert markdown.render(whole).splitlines()[2:] == [
        "| File | Statements | Branches | Missing |",
        "| :-- | --: | --: | :-- |",
        "| a/b/m.py | 4/7 (57.14%) | 3/8 (37.50%) | 5-7, 4->exit, 14->1 |",
        "| empty.py | N/A | N/A |  |",
        "| top.py | 1/1 (100.00%) | N/A |  |",
        "| **Total** | **5/8 (62.50%)** | **3/8 (37.50%)** |  |",
    ]


def test_lcov(whole):
    assert " ".join(lcov.render(whole).split()) == (
        "SF:a/b/m.py DA:1,1 DA:2,1 DA:4,1 DA:5,0 DA:6,0 DA:7,0 DA:14,1 LF:7 LH:4 BRDA:1,0,0,1 BRDA:1,0,1,1 "
        "BRDA:4,0,0,0 BRDA:4,0,1,0 BRDA:6,0,0,- BRDA:6,0,1,- BRDA:14,0,0,1 BRDA:14,0,1,0 BRF:8 BRH:3 end_of_record "
        "SF:top.py DA:1,1 LF:1 LH:1 end_of_record"
    )


def test_json(whole):
    found = json.loads(json_format.render(whole))

    assert found["meta"].items() >= {"format": 3, "branch_coverage": True, "show_contexts": False}.items()
    assert found["files"]["a/b/m.py"].pop("summary").items() >= {
        "covered_lines": 4, "num_statements": 7, "missing_lines": 3, "excluded_lines": 1, "num_branches": 8,
        "covered_branches": 3, "missing_branches": 5, "num_partial_branches": 3,
        "percent_covered": 700 / 15, "percent_covered_display": "46",
    }.items()  # fmt: skip
    assert found["files"]["a/b/m.py"] == {
        "executed_lines": [1, 2, 4, 14],
        "missing_lines": [5, 6, 7],
        "excluded_lines": [9],
        "executed_branches": [[1, 2], [1, 4], [14, -1]],
        "missing_branches": [[4, -1], [4, 5], [6, 7], [6, 14], [14, 1]],
    }
    empty = found["files"]["empty.py"]["summary"]
    assert (empty["percent_covered"], empty["percent_covered_display"]) == (100, "100")


def attributes(root, tag, *names):
    return [" ".join(filter(None, map(element.get, names))) for element in root.iter(tag)]


def test_cobertura(whole):
    root = ElementTree.fromstring(cobertura.render(whole))

    assert attributes(root, "package", "name", "line-rate", "branch-rate", "complexity") == [
        ". 1 1 0",
        "a.b 0.5714 0.375 0",
    ]
    assert len(root.findall(".//class/methods")) == 3
    assert attributes(root, "line", "number", "hits", "condition-coverage", "missing-branches")[1:] == [
        "1 1 100% (2/2)", "2 1", "4 1 0% (0/2) exit,5", "5 0", "6 0 0% (0/2) 7,14", "7 0", "14 1 50% (1/2) 1",
    ]  # fmt: skip


def test_clover(whole):
    root = ElementTree.fromstring(clover.render(whole))

    figures = "elements", "coveredelements", "methods", "coveredmethods", "complexity", "files", "packages"
    assert attributes(root, "metrics", *figures) == [
        "16 8 0 0 0 3 2", "1 1 0 0 0 2", "0 0 0 0 0", "1 1 0 0 0", "15 7 0 0 0 1", "15 7 0 0 0",
    ]  # fmt: skip
    assert attributes(root, "line", "num", "count", "type", "truecount", "falsecount")[1:] == [
        "1 1 cond 1 1", "2 1 stmt", "4 1 cond 0 0", "5 0 stmt", "6 0 cond 0 0", "7 0 stmt", "14 1 cond 1 0",
    ]  # fmt: skip


def rows(page):
    return [f"{line} {state}" for line, state in re.findall(r'<p id="f0t(\d+)" class="([^"]*)"', page)]


def test_html_marks_each_line(whole):
    assert rows(html.render(whole))[:9] == [
        "1 run", "2 run", "3 run more", "4 par", "5 mis", "6 mis", "7 mis", "8 pln", "9 exc",
    ]  # fmt: skip


def test_html_shows_a_change_with_two_lines_around_it(changed):
    assert rows(html.render(changed)) == [
        "1 context", "2 run", "3 run more", "4 context", "5 context", "12 context first", "13 context", "14 par",
    ]  # fmt: skip


def test_a_report_of_changes_holds_only_their_statements(changed):
    (file,) = changed.files

    assert (file.hits, file.exits, file.section.excluded) == ({2: True, 14: True}, {14: {-1: True, 1: False}}, [])
