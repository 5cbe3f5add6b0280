"""The manual's examples, and an installed Tiercel, on a clone of this repository as it stands."""

import re
import sys

import pytest
from uv import find_uv_bin

from support.manual import blocks, this_repository
from tiercel.api import load


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = this_repository(tmp_path_factory.mktemp("clone"))
    yield clone
    assert clone.end_survivors() == []


@pytest.mark.slow
def test_the_tutorial_and_the_api_page_work_as_typed_and_leave_the_tree_clean(clone):
    examples = [one for block in blocks("docs/tutorial.md", "console") for one in block.split("$ ")[1:]]
    assert len(examples) > 8
    for example in examples:
        command, *shown = example.splitlines()
        run = clone.run("sh", "-c", command)

        assert run.exit_code == int(command.partition("# exits ")[2] or 0), command
        printed = re.sub(r"[\d. ]+", " ", run.text)
        assert [line for line in shown if re.sub(r"[\d. ]+", " ", line).strip() not in printed] == []
        assert all(line in run.text for line in shown if re.search(r"Coverage|Gate|\d passed,", line))

    (program,) = blocks("docs/api.md", "python")
    assert clone.run(sys.executable, "-c", program).stdout.startswith("cyberia.unit.partial ")
    assert clone.contents("dist/dd-cyberia/docs/coverage/cyberia") == clone.contents("coverage/cyberia")
    assert clone.git("status", "--porcelain") == ""


def test_the_manuals_tables_load(empty):
    for folder in ("src/bank", "src/shop", "src/cart", "src/billing", "tests/shop/e2e/scenarios", "web"):
        (empty.root / folder).mkdir(parents=True)
    empty.add_test("shop:integration:db", "pass")
    empty.write("tests/test_billing.py")

    empty.write("pyproject.toml", *blocks("docs/table.md", "toml"))
    assert list(load(empty.root).projects) == ["shop:integration:db", "web:contract"]
    empty.write("pyproject.toml", *blocks("docs/reuse.md", "toml"))
    assert load(empty.root).projects["shop:e2e"].cache
    empty.write("pyproject.toml", "\n".join(blocks("docs/tutorial.md", "toml")[1:]))
    assert "billing:integration" in load(empty.root).projects


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_tiercel_runs_a_workspace(clone, workspace, tmp_path, origin):
    uv, installed = find_uv_bin(), tmp_path / "installed"
    requirement = f"git+file://{clone.root}"
    if origin == "wheel":
        assert clone.run(uv, "build", "--out-dir", tmp_path).exit_code == 0
        (requirement,) = tmp_path.glob("*.whl")
    clone.run(uv, "venv", "--python", sys.executable, installed)
    assert clone.run(uv, "pip", "install", "--python", installed, "-c", "constraints.txt", requirement).exit_code == 0
    workspace.add_test("shop:unit", "subprocess.run([sys.executable, '-c', 'import shop; shop.checkout()'])")

    run = workspace.run(installed / "bin/tiercel", "test")

    assert run.exit_code == 0
    assert workspace.coverage()["executed_lines"] == [1, 2, 5]
