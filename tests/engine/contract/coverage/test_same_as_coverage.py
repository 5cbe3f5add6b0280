"""The reports against those of coverage.py alone. These fail when an internal that the merge uses changes."""

import argparse
import shlex
from pathlib import Path

import pytest

from support.merge.project import Project, json_files, reports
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
    found, expected = reports(ours), reports(theirs)
    assert found.keys() == expected.keys()
    for name, text in expected.items():
        assert found[name].replace(", ", ",\n").split("\n") == text.replace(", ", ",\n").split("\n"), name


def without_percentages(table):
    return [[word for word in line.split() if word[-1] not in "%-"] for line in table.splitlines() if "--" not in line]


@pytest.mark.parametrize("settings", ["", SETTINGS], ids=["defaults", "settings"])
def test_every_report_is_the_one_that_coverage_py_writes(tmp_path, settings):
    project = Project(tmp_path)
    project.write({**SOURCES, ".coveragerc": settings, "extra.css": "p { color: red }"})

    measured = project.measure(SCRIPT)

    reference, table = project.reference(SCRIPT)
    assert_same_reports(project.out, reference)
    assert without_percentages(measured.text) == without_percentages(table)
    assert project.run("-m", "coverage", "report", f"--data-file={project.out / '.coverage'}") == table
    assert not list(project.out.rglob(".gitignore"))
    assert {
        name: (
            counts.statements.covered,
            counts.statements.total,
            counts.branches.covered,
            counts.branches.total,
        )
        for name, counts in measured.files.items()
    } == {
        name: tuple(
            file["summary"][key] for key in ("covered_lines", "num_statements", "covered_branches", "num_branches")
        )
        for name, file in json_files(reference).items()
    }


def test_real_code_that_is_enough_for_several_processes(tmp_path):
    project = Project(tmp_path)
    for module in argparse, shlex:
        project.write({f"src/my_{module.__name__}.py": Path(module.__file__).read_bytes()})
    script = "import my_argparse, my_shlex; my_argparse.ArgumentParser().format_help(); my_shlex.split('a b')"

    project.measure(script, cores=3)

    assert_same_reports(project.out, project.reference(script)[0])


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


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.13", "3.14"])
def test_each_interpreter_counts_by_its_own_coverage_py(tmp_path, virtualenv, version):
    project = Project(tmp_path, virtualenv(version))
    project.write(SOURCES)

    project.measure(SCRIPT)

    def essence(folder):
        keys = "executed_lines", "missing_lines", "excluded_lines", "executed_branches", "missing_branches"
        lines = {
            name: [line for line in text.splitlines() if '<span class="n">' in line]
            for name, text in reports(folder).items()
            if name.endswith("_py.html")
        }
        return {name: [file[key] for key in keys] for name, file in json_files(folder).items()}, lines

    assert essence(project.out) == essence(project.reference(SCRIPT)[0])
