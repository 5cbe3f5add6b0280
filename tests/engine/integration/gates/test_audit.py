import json
import sys

import pytest

from support.gates.market import append, market
from tiercel.graph.load import load
from tiercel.runner.preflight import audit

TEST = "def test_it():\n    assert 1\n"


def findings(workspace):
    return {finding.file: finding.message for finding in audit(load(workspace.root))}


def test_the_audit_runs_none_of_the_code(workspace):
    market(workspace).write("tests/shop/conftest.py", "raise SystemExit")

    assert workspace.tiercel("audit").exit_code == 0


def test_the_audit_names_uncollected_tests_and_undeclared_imports(workspace):
    market(workspace)
    for name in ("tests/shop/smoke/test_a.py", "tests/shop/unit/cart_tests.py", "tests/shop/unit/build/test_b.py"):
        workspace.write(name, TEST)
    workspace.write("src/shop/test_beside.py", TEST)
    workspace.write("src/shop/test_client.py", "class Client: ...\n")
    workspace.write("tests/shop/unit/shared.py", TEST)
    workspace.write("tests/shop/unit/test_shared.py", "from shared import *\n")
    append(workspace, "src/shop/utils.py", "import billing.utils\n'import billing'\n")

    run = workspace.tiercel("audit", "--json")

    assert run.exit_code == 1
    assert sorted((finding["rule"], finding["file"], finding["line"]) for finding in run.json["findings"]) == [
        ("import", "src/shop/utils.py", 11),
        ("uncollected", "src/shop/test_beside.py", 0),
        ("uncollected", "tests/shop/smoke/test_a.py", 0),
        ("uncollected", "tests/shop/unit/build/test_b.py", 1),
        ("uncollected", "tests/shop/unit/cart_tests.py", 1),
    ]


def test_the_audit_follows_pytests_python_files(workspace):
    market(workspace).write("tests/shop/unit/cart_tests.py", TEST)
    workspace.write("pytest.ini", "[pytest]\npython_files = test_*.py *_tests.py\n")
    assert "tests/shop/unit/cart_tests.py" not in findings(workspace)


def test_what_a_conftest_tells_pytest_to_ignore_is_no_finding(workspace):
    workspace.table("[tool.tiercel.audit]\nmirror = true")
    workspace.write("tests/conftest.py", 'collect_ignore = ["shop/old"]\ncollect_ignore_glob = ["*_py2.py"]\n')
    workspace.write("tests/shop/unit/conftest.py", 'collect_ignore = []\nif 1:\n    collect_ignore.append("data.py")\n')
    ignored = "old/deep/test_a.py", "smoke/test_b_py2.py", "unit/test_c_py2.py", "unit/data.py"
    for name in (*ignored, "smoke/test_b.py", "unit/old/data.py"):
        workspace.write(f"tests/shop/{name}", TEST)

    assert findings(workspace).keys() == {"tests/shop/smoke/test_b.py", "tests/shop/unit/old/data.py"}


def test_each_test_file_mirrors_one_source(workspace):
    workspace.table('[tool.tiercel.audit]\nmirror = true\nexceptions = ["tests/shop/unit/test_odd.py", "tests/*/e2e"]')
    for name in ("cart", "_tax", "a/views", "b/views", "object_layer/__init__", "object_layer/item"):
        workspace.write(f"src/shop/{name}.py")
    right = ["unit/cart.unit.test", "integration/cart.int.test", "unit/test_tax", "unit/a/test_views", "unit/test_odd"]
    right += ["unit/test_object_layer", "unit/object-layer/item.unit.test", "e2e/test_journey"]
    wrong = {
        "unit/test_cart": "mirrors src/shop/cart.py, as tests/shop/unit/cart.unit.test.py does",
        "unit/test_gone": "is stale",
        "unit/b/test_cart": "The nearest is src/shop/cart.py",
        "unit/test_views": "could mirror src/shop/a/views.py or src/shop/b/views.py",
        "unit/item.int.test": "is named for the level integration",
    }
    for name in (*right, *wrong):
        workspace.write(f"tests/shop/{name}.py", TEST)

    found = findings(workspace)

    assert "which no test file needs" in found.pop("pyproject.toml")
    assert found.keys() == {f"tests/shop/{name}.py" for name in wrong}
    assert all(words in found[f"tests/shop/{name}.py"] for name, words in wrong.items())


@pytest.mark.parametrize("mode", ["prepend", pytest.param("importlib", marks=pytest.mark.slow)])
def test_dotted_names_and_hyphenated_folders_are_collected(workspace, mode):
    workspace.table(f'[tool.pytest.ini_options]\naddopts = "--import-mode={mode}"')
    workspace.write("tests/shop/unit/object-layer/cart.unit.test.py", "def test_sum():\n    assert 1 + 1 == 3\n")
    for folder in ("a", "b"):
        workspace.write(f"tests/shop/integration/{folder}/cart.int.test.py", TEST)

    run = workspace.tiercel("test", "--json", "--no-coverage")

    assert (run.json["cases"]["passed"], run.json["cases"]["failed"]) == (2, 1)
    assert run.json["failures"][0]["id"] == "tests/shop/unit/object-layer/cart.unit.test.py::test_sum"
    assert "(1 + 1) == 3" in run.json["failures"][0]["message"]


def check(workspace, name, code, more=""):
    workspace.table(f"[tool.tiercel.checks.{name}]\ncommand = {json.dumps([sys.executable, '-c', code])}\n{more}")


def test_preflight_is_one_verdict_on_checks_audit_tests_and_gates(workspace):
    market(workspace, "[tool.tiercel.gates]\nstatements = 50")
    check(workspace, "lint", "import os; assert os.path.isdir('shop')", 'cwd = "src"')
    check(workspace, "types", "print('utils.py:3: wrong'); exit(3)")
    workspace.table('[tool.tiercel.checks.absent]\ncommand = ["no-such-linter"]')
    append(workspace, "src/shop/utils.py", "import billing.utils\n")

    run = workspace.tiercel("preflight", "--json")

    assert run.exit_code == 1
    assert list(run.statuses.items())[:4] == [
        ("checks:audit:lint", "passed"),
        ("checks:audit:types", "failed"),
        ("checks:audit:absent", "failed"),
        ("shop:unit", "passed"),
    ]
    assert "utils.py:3: wrong" in run.stderr and "no-such-linter could not be started" in run.stderr
    assert run.json["failures"][-1]["message"].startswith("Audit: src/shop/utils.py:11 imports billing.utils")
    assert (run.json["coverage"]["key"], run.json["gates"]) == ("all", [{"name": "statements", "passed": True}])


def test_a_check_neither_stands_in_for_a_test_nor_changes_the_key(workspace):
    check(market(workspace), "lint", "pass")

    run = workspace.tiercel("test", "shop,checks", "--json", "--", "-k", "nothing")

    assert run.exit_code == 1 and "No test ran" in run.stderr
    assert run.json["coverage"]["key"] == "shop.partial"


def test_a_failed_check_fails_nox_and_doit(workspace):
    check(market(workspace), "lint", "print('a finding'); exit(1)")
    workspace.write("noxfile.py", "import tiercel.nox\ntiercel.nox.register()\n")
    workspace.write("dodo.py", "from tiercel.doit import *\n")

    for command in (("nox", "-s", "checks:audit:lint"), ("doit", "test:checks")):
        run = workspace.run(*command)
        assert run.exit_code == 1 and "| a finding" in run.text
