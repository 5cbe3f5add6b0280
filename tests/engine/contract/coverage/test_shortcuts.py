"""Compares an analysis with the shortcuts to one without."""

import ast
import contextlib
import importlib
import sys
from pathlib import Path

import pytest
from coverage import Coverage
from coverage.exceptions import NotPython

from support.merge.samples import CONSTRUCTS
from tiercel.agent.analyst import analysis
from tiercel.agent.analyst.lexer import highlight, outline, unhighlight
from tiercel.agent.compat import coverage_analysis

USUAL = {
    "constructs": CONSTRUCTS.replace('"one \\\ntwo"', "''"),
    "numbers": "x = [1if 0else.5, 0_0, 1.e3, 1 .real, 0b1, 0o7, 0XAB, ..., 1e-0J]\n",
    "operators": "def f(a, /, *b) -> int:\n    a **= a // a >> 1 != (c := ~a @ -a)\n",
    "strings": "x = Rb'\\'', u'''a\n\n  ''b' ''', '', \"#\", rf'{1}' if x else'a'  # it's (\n",
    "spaces": "if x:  \n  \n\ty = 1 \t# tab  \n# left\n\tz = (\n\n  1 )\n   \n",
    "continued": "x = 'a' \\\n  'b' + \\\n  1\ny = '''\n''' \\\n  .strip()  # ends in \\\n",
    "soft keywords": "match = case = type = 1\nmatch match:\n    case (\n        case): _ = 1\n",
    "long header": "if (x and\n  y  # pragma: no cover\n):\n  a = 1\n\n  b = 2\nelse:\n  c: int = 3\n",
    "one line": "if x: y = lambda: 1  # pragma: no cover\nelse:\n    z = {1: 2}[1:]\n",
    "names": "größe = π = e\u0301 = 1\n",
    "string that opens with a break": 'x = """\\\na"""\n',
    "markup": "x = 1 < 2 & 3, '</code>&amp;'  # <b>\n",
}
UNUSUAL = {
    "backslash alone": "x = 1 + \\\n\\\n  2\n",
    "backslash first": "\\\nx = 1\n",
}
if sys.version_info >= (3, 12):
    UNUSUAL["field with the same quote"] = 'x = f"{y["("]}"\nz = 1\n'
    UNUSUAL["field with a break"] = 'x = f"{\ny}"\nz = 1\n'
SAMPLES = USUAL | UNUSUAL | {"deep": "x = " + " + ".join(["y"] * 1500) + "\n"}

pytestmark = pytest.mark.filterwarnings("ignore:invalid decimal literal")


def assert_same_facts(path, monkeypatch, exclude=None):
    coverage = Coverage(data_file=None, config_file=False)
    coverage.exclude(exclude or "(?!)")
    fast = analysis.python_facts(str(path), coverage)
    monkeypatch.setattr(coverage_analysis, "shortcuts", contextlib.nullcontext)
    assert fast._asdict() == analysis.python_facts(str(path), coverage)._asdict()


@pytest.mark.parametrize("name", SAMPLES)
def test_the_shortcuts_change_no_fact(tmp_path, monkeypatch, name):
    (tmp_path / "sample.py").write_text(SAMPLES[name], encoding="utf-8")

    assert_same_facts(tmp_path / "sample.py", monkeypatch)


@pytest.mark.parametrize("module", ["dataclasses", "contextlib", "tokenize", "json.decoder"])
def test_the_shortcuts_change_no_fact_of_real_code_with_many_exclusions(monkeypatch, module):
    path = Path(importlib.import_module(module).__file__)

    assert_same_facts(path, monkeypatch, exclude=r"raise |is None|@property|^\s*else:|\d,$")


def test_only_unusual_sources_have_no_outline():
    assert [name for name, source in SAMPLES.items() if outline(source) is None] == list(UNUSUAL)


def test_the_shortcuts_are_undone_after_an_error(tmp_path):
    (tmp_path / "sample.py").write_text("def")
    parse, coverage = ast.parse, Coverage(data_file=None, config_file=False)
    coverage.exclude("(?!)")

    with pytest.raises(NotPython):
        analysis.python_facts(str(tmp_path / "sample.py"), coverage)

    assert ast.parse is parse


@pytest.mark.parametrize("name", SAMPLES)
def test_highlighting_keeps_the_text_of_each_line(name):
    lines = highlight(SAMPLES[name]).split("\n")

    assert list(map(unhighlight, lines)) == SAMPLES[name].split("\n")
    assert all(line.count("<") == 2 * line.count("<span ") for line in lines)
