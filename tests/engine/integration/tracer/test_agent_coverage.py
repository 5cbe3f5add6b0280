"""How this repository's own report comes to count the agent's lines; see `support/agent_coverage/`."""

import shutil

import pytest

from support.agent_coverage import AGENT
from support.workspace import REPOSITORY

TABLE = """
[tool.pytest.ini_options]
pythonpath = [{tests!r}]

[tool.tiercel.domains.engine]
sources = ["src/tiercel/agent/observer"]
"""
OUTER_TEST = """
from support.agent_coverage import agent_coverage
from support.workspace import Workspace

def test_it(tmp_path):
    inner = Workspace(tmp_path).as_shop()
    inner.add_test("shop:unit", {body!r})
    assert inner.tiercel("test").exit_code == 0
    assert "Reused 1 of 1" in inner.tiercel("test").stdout
"""


@pytest.mark.slow
def test_the_lines_that_run_only_in_an_inner_workspace_are_counted(empty):
    shutil.copytree(AGENT.parent, empty.root / "src/tiercel", ignore=shutil.ignore_patterns("__pycache__"))
    empty.write("pyproject.toml", TABLE.format(tests=str(REPOSITORY / "tests")))
    child = "import sqlite3; sqlite3.connect(':memory:')"
    body = f"subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    empty.write("tests/engine/unit/test_outer.py", OUTER_TEST.format(body=body))

    run = empty.tiercel("test", "--env", "current", env={"PYTHONPATH": str(empty.root / "src")})

    file = "src/tiercel/agent/observer/native.py"
    lines = empty.read(file).splitlines()
    executed = "\n".join(lines[number - 1] for number in empty.coverage(file)["executed_lines"])
    assert run.exit_code == 0
    assert 'seen.note("native", "sqlite3")' in executed  # in an audit hook, in a child of the inner test
    assert 'seen.note("unseen", f"it uses a socket (in {driver})")' not in executed
