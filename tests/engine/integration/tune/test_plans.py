"""How a run follows the keys that `tiercel tune` writes."""

import pytest

from support.sessions import TWO_WORKERS, sessions

PROJECT = '[tool.tiercel.projects."shop:unit"]\n'
UNIT = "tests/shop/unit"
LONG = """
    def test_a(): pass
    class TestB:
        def test_c(self): pass
        def test_d(self): pass
    @pytest.mark.parametrize("n", range(4))
    def test_e(n): pass
"""


def split(workspace, text, starts):
    workspace.add_file("shop:unit", text, "test_long.py")
    workspace.table(f"{TWO_WORKERS}\n{PROJECT}split-at = {[f'{UNIT}/test_long.py::{start}' for start in starts]}")


def test_a_group_holds_from_the_moment_it_is_written_and_a_deleted_file_is_no_error(workspace):
    workspace.add_file("shop:unit", "import shop\ndef test_set(): shop.spoilt = True")
    workspace.add_file("shop:unit", "import shop\ndef test_clean(): assert not hasattr(shop, 'spoilt')")
    workspace.add_file("shop:unit", "def test_new(): pass")
    assert workspace.tiercel("test").exit_code == 0

    workspace.table(f'{PROJECT}together = [["{UNIT}/test_2.py", "./{UNIT}/test_1.py", "{UNIT}/test_gone.py"]]')
    run = workspace.tiercel("test")

    assert (run.exit_code, sessions(run)) == (1, ["test_1.py+test_2.py", "test_3.py"])
    assert f"tiercel test {UNIT}/test_1.py {UNIT}/test_2.py\n" in run.stdout
    assert workspace.tiercel("test", "--failed").last_line == "1 passed, 1 failed, 0 skipped"


def test_each_test_runs_in_one_part_also_after_the_starts_have_changed(workspace):
    split(workspace, LONG, ["TestB", "test_gone", "test_e[2]"])

    first = workspace.tiercel("test")

    assert (first.last_line, len(sessions(first))) == ("7 passed, 0 failed, 0 skipped", 4)
    assert all(name.endswith("*") for name in sessions(workspace.tiercel("test")))
    workspace.write("pyproject.toml", workspace.read("pyproject.toml").replace("test_gone", "TestB::test_d"))
    assert workspace.tiercel("test").outcomes == first.outcomes
    assert sessions(workspace.tiercel("test", "--shard", "1/1")) == ["test_long.py"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "last_line"),
    [
        ("pytest.importorskip('absent')", "1 passed, 0 failed, 1 skipped"),
        ("import absent", "1 passed, 1 failed, 0 skipped"),
        ("@pytest.mark.parametrize('n', [0, 1, os.getpid()])\ndef test_a(n): pass", "4 passed, 0 failed, 0 skipped"),
    ],
    ids=["skipped", "broken", "varying"],
)
def test_what_befalls_a_whole_file_counts_once(workspace, text, last_line):
    split(workspace, text, ["test_a[1]", "test_b"])
    workspace.add_test("shop:unit", "pass")

    runs = [workspace.tiercel("test") for _ in range(2)]

    assert [run.last_line for run in runs] == [last_line] * 2
    assert ("their order vary" in runs[0].stdout) == ("getpid" in text)


@pytest.mark.slow
def test_named_files_start_first_and_the_others_share_so_many_sessions(workspace):
    for _ in range(9):
        workspace.add_file("shop:unit", "def test_it(): pass")
    workspace.table(f'{TWO_WORKERS}\n{PROJECT}max-groups = 2\nstart-first = ["{UNIT}/test_5.py"]')

    run = workspace.tiercel("test", env={"TIERCEL_LOG": "debug"})

    assert sorted(name.count("+") + 1 for name in sessions(run)) in ([1, 4, 4], [1, 3, 5])
    assert "test_5.py" in sessions(run)
    assert "test_5.py" in "".join([line for line in run.stderr.splitlines() if "starting test:" in line][:2])


def test_only_a_file_that_has_never_passed_alone_gets_the_hint_about_order(workspace):
    old = workspace.add_test("shop:unit", "assert checkout() == 'paid'")
    workspace.add_test("shop:unit", "pass")
    workspace.tiercel("test")
    old.write_text(old.read_text().replace("paid", "due"))
    workspace.add_test("shop:unit", "assert 0")

    for _ in range(2):
        assert f"Never seen to pass alone: {UNIT}/test_3.py. To check" in workspace.tiercel("test").stdout
