"""An analysis with the shortcuts against coverage.py's unaided one."""

import importlib
from pathlib import Path

import pytest
from coverage import Coverage

from support.merge.samples import CONSTRUCTS
from tiercel.agent.analyst import analysis, shortcuts
from tiercel.agent.analyst.lexer import Lexed, Unusual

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
    "names": "größe = π = 1\n",
}
UNUSUAL = {
    "string that opens with a break": 'x = """\\\na"""\n',
    "backslash alone": "x = 1 + \\\n\\\n  2\n",
    "backslash first": "\\\nx = 1\n",
    "combining mark": "e\u0301 = 1\n",
}
DEEP = "x = " + " + ".join(["y"] * 1500) + "\n"


def assert_same_facts(path, monkeypatch, exclude=None):
    coverage = Coverage(data_file=None, config_file=False)
    if exclude:
        coverage.exclude(exclude)
    coverage._init()
    assert shortcuts.APPLY
    fast = analysis.python_facts(str(path), coverage)
    monkeypatch.setattr(shortcuts, "APPLY", False)
    assert fast._asdict() == analysis.python_facts(str(path), coverage)._asdict()


@pytest.mark.filterwarnings("ignore:invalid decimal literal")
@pytest.mark.parametrize("source", [*USUAL.values(), *UNUSUAL.values(), DEEP], ids=[*USUAL, *UNUSUAL, "deep"])
def test_the_facts_are_the_same(tmp_path, monkeypatch, source):
    (tmp_path / "sample.py").write_text(source, encoding="utf-8")

    assert_same_facts(tmp_path / "sample.py", monkeypatch)


@pytest.mark.parametrize("module", ["dataclasses", "contextlib", "tokenize", "json.decoder"])
def test_the_facts_are_the_same_for_real_code_with_many_exclusions(monkeypatch, module):
    path = Path(importlib.import_module(module).__file__)

    assert_same_facts(path, monkeypatch, exclude=r"raise |is None|@property|^\s*else:|\d,$")


def test_only_unusual_sources_are_left_to_coverage_py():
    for source in USUAL.values():
        Lexed(source)
    for source in UNUSUAL.values():
        with pytest.raises(Unusual):
            Lexed(source)
