import json
import os
import re
import shutil
from xml.etree import ElementTree

import pytest

from support.gates.market import append, edit, market
from support.workspace import Workspace

ODD = "src/shop/<b>&|_x_.py"
FILES = {"cobertura": "c.xml", "clover": "k.xml", "lcov": "l.info", "json": "j.json", "markdown": "m.md"}
ASKED = [f"--coverage-report={format}:out/{name}" for format, name in (FILES | {"html": "html", "text": "t"}).items()]


def start(workspace):
    market(workspace).write(".coveragerc", "[run]\nbranch = true\nsource = src\n[report]\ninclude_namespace_packages=1")
    workspace.git("init", "--quiet")
    workspace.git("commit", "--quiet", "--allow-empty", "--message", "Start")
    workspace.git("branch", "empty")
    append(workspace, "src/shop/utils.py", "\n\nfor a in [1]:  # pragma: no branch\n    break\n")
    workspace.write(ODD, "A = '<script>'\n")
    workspace.commit()
    return workspace


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """13 of 18 statements ran, and 4 of 6 branches count as covered."""
    workspace = start(Workspace(tmp_path_factory.mktemp("reported")).as_shop())
    assert workspace.tiercel("test", "--env", "current", *ASKED).exit_code == 0
    return workspace


def test_every_format_has_the_counts_of_the_report(reported):
    report = reported.report()
    assert (report["statements"], report["branches"]) == ({"covered": 13, "total": 18}, {"covered": 4, "total": 6})

    cobertura = ElementTree.parse(reported.root / "out/c.xml").getroot()
    names = ("lines-covered", "lines-valid", "branches-covered", "branches-valid")
    assert [cobertura.get(name) for name in names] == ["13", "18", "4", "6"]
    assert {element.get("filename") for element in cobertura.iter("class")} == set(report["files"])
    clover = ElementTree.parse(reported.root / "out/k.xml").find("project/metrics")
    names = ("coveredstatements", "statements", "coveredconditionals", "conditionals")
    assert [clover.get(name) for name in names] == ["13", "18", "4", "6"]
    assert "| **Total** | **13/18 (72.22%)** | **4/6 (66.66%)** |" in reported.read("out/m.md")
    assert r"| src/shop/\<b\>\&\|\_x\_.py | 0/1 (0.00%) | N/A | 1 |" in reported.read("out/m.md")
    assert reported.read("out/t").split()[-6:] == ["TOTAL", "18", "5", "6", "2", "70.83%"]
    assert reported.read("out/j.json") == reported.read("coverage/coverage-final.json")
    assert reported.read("out/html/index.html") == reported.read("coverage/all/index.html")


@pytest.mark.parametrize("name", ["c.xml", "k.xml"])
@pytest.mark.slow
def test_diff_cover_reads_the_same_lines(reported, name):
    reported.run("diff-cover", f"out/{name}", "--compare-branch=empty", "--format", "json:out/read.json")

    read = json.loads(reported.read("out/read.json"))
    assert (read["total_num_lines"], read["total_num_violations"]) == (18, 5)
    assert {file: stats["violation_lines"] for file, stats in read["src_stats"].items()} == {
        file: reported.coverage(file)["missing_lines"] for file in reported.report()["files"]
    }


def genhtml(workspace, name):
    if not shutil.which("genhtml"):
        (pytest.fail if os.environ.get("TIERCEL_REQUIRE_EXTRAS") else pytest.skip)("needs genhtml, from lcov")
    run = workspace.run("genhtml", "--branch-coverage", "--no-function-coverage", "-o", "out/genhtml", name)
    assert run.exit_code == 0
    return re.findall(r"\((\d+ of \d+) (?:line|branch)", run.stdout)


def test_genhtml_reads_the_same_counts(reported):
    assert genhtml(reported, "out/l.info") == ["13 of 18", "4 of 6"]
    assert len(list(reported.root.glob("out/genhtml/**/utils.py.gcov.html"))) == 2


def test_coverage_report_reads_the_same_counts(reported):
    run = reported.run("coverage", "report", "--data-file=coverage/.coverage", "--precision=1")

    assert run.stdout.split()[-6:] == ["TOTAL", "18", "5", "6", "2", "70.8%"]


@pytest.fixture(scope="module")
def narrowed(tmp_path_factory):
    """A workspace with two changed lines, and its run with `--coverage-diff`."""
    workspace = start(Workspace(tmp_path_factory.mktemp("narrowed")).as_shop())
    edit(workspace, "src/shop/utils.py", "=reason", "='<script>'")
    edit(workspace, "src/billing/utils.py", "if net:", "if net > 0:")
    return workspace, workspace.tiercel("test", *ASKED, "--coverage-report=cobertura", "--coverage-diff")


@pytest.mark.slow
def test_a_diff_narrows_each_format(narrowed):
    workspace, run = narrowed

    lines = {
        element.get("filename"): [(line.get("number"), line.get("hits")) for line in element.iter("line")]
        for element in ElementTree.fromstring(run.stdout).iter("class")
    }
    assert lines == {"src/billing/utils.py": [("2", "1")], "src/shop/utils.py": [("6", "0")]}
    totals = json.loads(workspace.read("out/j.json"))["totals"]
    assert totals.keys() == json.loads(workspace.read("coverage/coverage-final.json"))["totals"].keys()
    assert [totals[key] for key in ("covered_lines", "num_statements", "covered_branches")] == [1, 2, 1]
    assert "| src/billing/utils.py | 1/1 (100.00%) | 1/2 (50.00%) | 2->4 |" in workspace.read("out/m.md")
    assert genhtml(workspace, "out/l.info") == ["1 of 2", "1 of 2"]


@pytest.mark.slow
def test_the_page_of_a_diff_escapes_the_source(narrowed):
    workspace, _ = narrowed

    assert "&lt;script&gt;" in workspace.read("out/html/index.html")
    assert "<script>" not in workspace.read("out/html/index.html")


@pytest.mark.slow
def test_a_diff_leaves_the_main_report_whole(narrowed):
    workspace, _ = narrowed

    assert workspace.report()["statements"]["total"] == 18


@pytest.mark.slow
def test_gaps_start_from_the_changed_lines(narrowed):
    workspace, _ = narrowed

    gaps = workspace.tiercel("coverage", "gaps", "--json").json["gaps"]

    assert [(gap["near"], gap["file"], gap["lines"], gap["branches"]) for gap in gaps] == [
        ("changed lines", "src/billing/utils.py", [], [[2, 4]]),
        ("changed lines", "src/shop/utils.py", [6], []),
        ("changed functions", "src/billing/utils.py", [4], []),
        ("changed functions", "src/shop/utils.py", [10], []),
        ("package src/shop", "src/shop/__init__.py", [8], [[6, 8]]),
        ("package src/shop", ODD, [1], []),
    ]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("src/shop/utils.py", "=reason", "=str(reason)", ["The sources changed", "tiercel test all"]),
        ("coverage/all/report.json", '"format": 1', '"format": 2', ["coverage/all was written by a newer Tiercel"]),
    ],
)
def test_gaps_refuses_a_report_that_it_cannot_trust(reported, file, old, new, words):
    edit(reported, file, old, new)
    try:
        assert reported.tiercel("coverage", "gaps").is_refusal(*words)
    finally:
        edit(reported, file, new, old)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--coverage-report=xml"], 'Did you mean "cobertura"?'),
        (["--coverage-report=html:src"], "Tiercel did not make it"),
        (["--coverage-report=json:pyproject.toml"], "take the place of"),
        (["--coverage-report=lcov:/dev/stdout"], 'For stdout, write "lcov"'),
        (["--coverage-report=text", "--no-coverage"], "needs coverage"),
        (["--coverage-report=html:out", "--coverage-report=lcov:out/a"], "two formats at out"),
    ],
)
def test_a_report_that_cannot_be_written_is_refused_first(workspace, arguments, words):
    assert market(workspace).tiercel("test", *arguments).is_refusal(words)
    assert "tool.tiercel" in workspace.read("pyproject.toml")
