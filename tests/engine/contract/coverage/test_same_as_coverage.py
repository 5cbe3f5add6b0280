"""Compares the reports with those that coverage.py makes alone.

The layouts are those of coverage.py 7.18, so the tests of a layout are marked `recent`.
"""

import argparse
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import astuple

from support.merge.project import Project, json_files, pages, report_lines
from support.merge.samples import PLUGIN, SCRIPT, SOURCES

SETTINGS = """
[run]
omit = src/pkg/comment.py
relative_files = true
[report]
precision = 2
show_missing = true
skip_covered = true
skip_empty = true
sort = -miss
exclude_also = raise NotImplementedError
partial_branches = if a:
[html]
title = 100% <mine>
extra_css = extra.css
[json]
pretty_print = true
[lcov]
line_checksums = true
"""


def assert_same_reports(ours, theirs):
    for name in "lcov.info", "coverage-final.json":
        assert report_lines(ours, name) == report_lines(theirs, name)
    assert pages(ours) == pages(theirs)


def without_percentages(table):
    return [[word for word in line.split() if word[-1] not in "%-"] for line in table.splitlines() if "--" not in line]


@pytest.fixture(scope="module", params=["", SETTINGS], ids=["defaults", "settings"])
def both(request, tmp_path_factory):
    """The samples, as Tiercel and as coverage.py report them."""
    project = Project(tmp_path_factory.mktemp("both"))
    project.write({**SOURCES, ".coveragerc": request.param, "extra.css": "p { color: red }"})
    measured = project.measure(SCRIPT)
    reference, table = project.reference(SCRIPT)
    return SimpleNamespace(project=project, ours=project.out, measured=measured, theirs=reference, table=table)


@pytest.mark.recent
@pytest.mark.parametrize("name", ["lcov.info", "coverage-final.json"])
def test_a_report_is_the_one_that_coverage_py_writes(both, name):
    assert report_lines(both.ours, name) == report_lines(both.theirs, name)


@pytest.mark.recent
def test_the_pages_have_the_same_names_anchors_code_and_marks(both):
    found = pages(both.ours)

    assert found == pages(both.theirs)
    assert {state for lines in found.values() for _, state, _ in lines} == {"", "run", "mis", "par", "exc"}


@pytest.mark.recent
@pytest.mark.parametrize("index", ["index.html", "function_index.html", "class_index.html"])
def test_an_index_has_the_same_rows_and_counts(both, index):
    def rows(folder, ratios):
        table = (folder / "html" / index).read_text().partition("<tbody>")[2]
        return sorted(re.findall(ratios, row)[:2] for row in table.split("<tr")[1:])

    assert rows(both.ours, r"<td>(\d+)/(\d+)") == rows(both.theirs, r'data-ratio="(\d+) (\d+)"')


def test_the_table_is_the_same_except_for_rounding(both):
    assert without_percentages(both.measured.text) == without_percentages(both.table)


def test_coverage_py_reads_the_data_file(both):
    assert both.project.run("-m", "coverage", "report", f"--data-file={both.ours / '.coverage'}") == both.table


def test_the_gates_get_the_same_counts(both):
    keys = "covered_lines", "num_statements", "covered_branches", "num_branches"
    expected = {name: [file["summary"][key] for key in keys] for name, file in json_files(both.theirs).items()}

    assert expected == {
        name: [*astuple(counts.statements), *astuple(counts.branches)] for name, counts in both.measured.files.items()
    }


@pytest.mark.recent
def test_real_code_that_is_enough_for_several_analysts(tmp_path):
    project = Project(tmp_path)
    for module in argparse, shlex:
        project.write({f"src/my_{module.__name__}.py": Path(module.__file__).read_bytes()})
    script = "import my_argparse, my_shlex; my_argparse.ArgumentParser().format_help(); my_shlex.split('a b')"

    project.measure(script, cores=3)

    assert_same_reports(project.out, project.reference(script)[0])


@pytest.mark.recent
def test_a_plugin_measures_its_own_files(tmp_path):
    project = Project(tmp_path)
    project.write(
        {
            ".coveragerc": "[run]\nplugins = templates",
            "templates.py": PLUGIN,
            "src/used.tpl": "x = 1\n# <two>\n# three\n",
            "src/unused.tpl": "a\nb\nc\n",
            "src/tool": "print(end='')\n",
        }
    )
    script = "import runpy, os\nfor name in 'used.tpl', 'tool': runpy.run_path(os.path.abspath('src/' + name))"

    project.measure(script)

    assert not list(project.root.rglob("__pycache__"))
    assert json_files(project.out)["src/used.tpl"]["executed_lines"] == [2]
    reference, table = project.reference(script)
    assert_same_reports(project.out, reference)
    assert table.endswith(project.run("-m", "coverage", "report", f"--data-file={project.out / '.coverage'}"))


@pytest.mark.recent
@pytest.mark.parametrize("version", ["3.10", "3.12", "3.13", "3.14"])
def test_each_interpreter_counts_by_its_own_coverage_py(tmp_path, virtualenv, version):
    project = Project(tmp_path, virtualenv(version))
    project.write(SOURCES)

    project.measure(SCRIPT)

    def essence(folder):
        keys = "executed_lines", "missing_lines", "excluded_lines", "executed_branches", "missing_branches"
        return {name: [file[key] for key in keys] for name, file in json_files(folder).items()}, pages(folder)

    assert essence(project.out) == essence(project.reference(SCRIPT)[0])
