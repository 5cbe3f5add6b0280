"""A tool's own cache neither hides an input nor spoils reuse."""

import shutil

import pytest

from tasks.steps.projects import put

pytestmark = pytest.mark.slow
# Like a careless compiler, it skips a source whose content it has seen, whatever became of the header and the output.
COMPILER = """
mkdir -p .toolcache out
for name in $(ls in); do
    cmp -s in/$name .toolcache/$name || { cat header in/$name > out/$name; cp in/$name .toolcache/$name; }
done
"""


def test_mypys_cache_neither_hides_an_edit_nor_spoils_reuse(workspace):
    workspace.write("src/shop/typed.py", "number: int = 111\n")
    workspace.add_test("shop:unit", "pass")
    workspace.table('[tool.tiercel.tasks.types]\ncommand = ["mypy", ".", "--exclude", "tests"]')
    assert workspace.tiercel("test").exit_code == 0
    assert workspace.run_tasks("types").tasks == {"types": "ran"}
    assert workspace.run_tasks("types", "--fresh").tasks == {"types": "ran"}  # with its cache warm

    workspace.add_test("shop:unit", "pass").unlink()
    assert workspace.tiercel("test", "--fresh").exit_code == 0
    assert workspace.run_tasks("types").tasks == {"types": "reused"}

    workspace.write("src/shop/typed.py", "def (")
    workspace.write("src/shop/__init__.py", "total = 1\n")
    assert workspace.run_tasks("types").tasks == {"types": "failed"}
    workspace.write("src/shop/typed.py", "number: int = 222\n")
    assert workspace.run_tasks("types").tasks == {"types": "ran"}
    assert not (workspace.root / ".tiercel/old-caches").exists()

    put(workspace.root / "src/shop/typed.py", "number: int = '1'\n")
    assert workspace.run_tasks("types").tasks == {"types": "failed"}


def test_a_tool_runs_again_without_its_cache_if_that_hid_a_change_or_a_missing_output(workspace):
    for name in ("header", "in/a", "in/b"):
        workspace.write(name, "1")
    workspace.add_task("compile", COMPILER, outputs=["out"])
    workspace.add_task(
        "check", COMPILER.replace("cat header in/$name > out/$name", "grep 1 header").replace(" out", "")
    )
    assert workspace.run_tasks("compile").exit_code == 0

    workspace.write("in/a", "2")
    assert workspace.run_tasks("compile").tasks == {"compile": "ran"}
    assert workspace.contents("out") == {"a": b"12", "b": b"11"}

    shutil.rmtree(workspace.root / ".toolcache")
    assert workspace.run_tasks("compile", "check").tasks == {"compile": "reused", "check": "ran"}
    assert workspace.run_tasks("check", "--fresh").exit_code == 0  # which does not read the header
    workspace.write("header", "2")
    assert workspace.run_tasks("check").tasks == {"check": "failed"}


def test_what_a_bare_run_left_is_made_again_before_a_pass_is_stored(workspace):
    for name in ("header", "in/a", "in/b"):
        workspace.write(name, "1")
    workspace.add_task("compile", COMPILER, outputs=["out"])
    workspace.run("sh", "-ec", COMPILER)
    workspace.write("in/a", "2")
    workspace.write(".toolcache/mine", "mine")
    assert workspace.run_tasks("compile").exit_code == 0
    shutil.rmtree(workspace.root / "out")

    assert workspace.run_tasks("compile").tasks == {"compile": "reused"}
    assert workspace.contents("out") == {"a": b"12", "b": b"11"}
    assert workspace.read(".tiercel/old-caches/.toolcache/mine") == "mine"


def test_a_task_with_effects_does_not_run_twice_and_keeps_the_outputs_that_its_tool_skipped(workspace):
    for name in ("header", "in/a", "in/b"):
        workspace.write(name, "1")
    workspace.add_task("compile", f"{COMPILER}echo ran >> log", outputs=["out"])
    assert workspace.run_tasks("compile").exit_code == 0
    workspace.write("in/a", "2")

    assert "compile may have missed that out/b has to be made" in workspace.tiercel("run", "compile").stdout
    assert (workspace.contents("out"), workspace.read("log")) == ({"a": b"12", "b": b"11"}, "ran\nran\n")


def test_a_cache_that_a_task_only_reads_is_its_input_and_is_never_removed(workspace):
    for name in ("data/CACHEDIR.TAG", "data/a.csv", "title"):
        workspace.write(name, "1")
    workspace.add_task("report", "cat title data/*.csv > report", outputs=["report"])
    assert workspace.run_tasks("report").exit_code == 0

    for name in ("title", "data/b.csv"):
        put(workspace.root / name, "2")
        assert workspace.run_tasks("report").tasks == {"report": "ran"}

    assert workspace.read("report") == "212"


def test_a_task_whose_only_product_lies_in_a_cache_is_reused_only_while_that_is_its_own(workspace):
    workspace.add_task("build", "mkdir -p target; touch target/CACHEDIR.TAG; cat source > target/app")

    for text in "ABA":
        workspace.write("source", text)
        assert workspace.run_tasks("build").tasks == {"build": "ran"}
        assert workspace.read("target/app") == text
    assert workspace.run_tasks("build").tasks == {"build": "reused"}


def test_a_script_never_runs_from_the_bytecode_of_an_earlier_version(workspace):
    workspace.add_task("show", "python -c 'import rate; print(rate.RATE)' > shown", outputs=["shown"])

    for rate in "12":
        put(workspace.root / "rate.py", f"RATE = {rate}")
        assert workspace.run_tasks("show").exit_code == 0
        assert workspace.read("shown") == f"{rate}\n"
