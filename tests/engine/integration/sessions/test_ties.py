"""Test files whose marks refer to each other run in one session."""

import pytest

from support.sessions import TWO_WORKERS, sessions
from tiercel.tasks.ties import tied_groups

SKIPPING = """
    import pytest

    passed = set()

    def pytest_runtest_logreport(report):
        if report.when == "call" and report.passed:
            passed.add(report.head_line)

    def pytest_runtest_setup(item):
        if item.name == "test_second" and "test_first" not in passed:
            pytest.skip("the first did not pass")
"""


@pytest.mark.parametrize(
    ("texts", "spread", "groups"),
    [
        (["@mark.order(1)", "", "@pytest.mark.dependency()"], False, ["02"]),
        (["", "", "@mark.order(after='x/test_1.py::test_a')"], False, ["12"]),
        (["mark.xdist_group('a')", "mark.xdist_group(name='a')"], False, []),
        (["xdist_group('a')", 'xdist_group("b")', 'xdist_group(name="a")', ""], True, ["02", "1"]),
        (["xdist_group('a')", "xdist_group('b')", "xdist_group(NAME)", "mark.ordered"], True, ["012"]),
        (["xdist_group('a')", "xdist_group('a') mark.order", "mark.order"], True, ["012"]),
    ],
)
def test_the_groups_follow_from_the_text(tmp_path, texts, spread, groups):
    names = [f"test_{number}.py" for number in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        (tmp_path / name).write_text(text)

    assert sorted("".join(name[5] for name in group) for group in tied_groups(tmp_path, names, spread=spread)) == groups


@pytest.mark.slow
def test_a_group_runs_and_is_reused_whole_and_the_other_files_stay_apart(workspace):
    workspace.table(TWO_WORKERS)
    marked = "@pytest.mark.xdist_group('port')\ndef test_it(): pass\n"
    first, other, _ = (workspace.add_file("shop:unit", text) for text in (marked, "def test_it(): pass\n", marked))

    assert sessions(workspace.tiercel("test")) == ["test_1.py+test_3.py", "test_2.py"]
    first.write_text(first.read_text() + "def test_more(): pass\n")
    assert sessions(workspace.tiercel("test")) == ["test_1.py+test_3.py", "test_2.py*"]
    assert sessions(workspace.tiercel("test")) == ["test_1.py+test_3.py*", "test_2.py*"]
    other.write_text(first.read_text())
    assert "it is tied to a file that has to run" in workspace.tiercel("why").stdout
    assert sessions(workspace.tiercel("test")) == ["test_1.py+test_2.py+test_3.py"]
    first.unlink()
    assert sessions(workspace.tiercel("test")) == ["test_2.py+test_3.py"]


@pytest.mark.slow
def test_shards_keep_a_group_together(workspace):
    for _ in range(4):
        workspace.add_file("shop:unit", "@pytest.mark.xdist_group('port')\ndef test_it(): pass")

    shards = [workspace.tiercel("test", "--shard", f"{number}/2") for number in (1, 2)]

    assert sorted(map(sessions, shards)) == [[], ["test_1.py+test_2.py+test_3.py+test_4.py"]]
    merged = workspace.tiercel("merge", *(shard.folder for shard in shards))
    assert (merged.exit_code, merged.last_line) == (0, "4 passed, 0 failed, 0 skipped")


@pytest.mark.slow
def test_a_mark_that_no_text_shows_gives_the_project_one_session(workspace):
    workspace.table(TWO_WORKERS)
    workspace.write("src/shop/marks.py", "import pytest\nserial = pytest.mark.xdist_group('port')")
    for text in ("def test_it(): pass", *["from shop.marks import serial\n@serial\ndef test_it(): pass"] * 2):
        workspace.add_file("shop:unit", text)

    run = workspace.tiercel("test")

    assert (sessions(run), run.last_line) == (["shop:unit"], "3 passed, 0 failed, 0 skipped")
    assert sessions(workspace.tiercel("test")) == ["shop:unit*"]


def test_no_test_is_skipped_for_want_of_one_in_another_file(workspace):
    workspace.write("tests/conftest.py", SKIPPING)
    workspace.add_file("shop:unit", "def test_first(): pass")
    workspace.add_file("shop:unit", "def test_second(): assert 0")

    run = workspace.tiercel("test", "--no-coverage")

    assert (run.exit_code, run.outcomes) == (1, {"test_first": "passed", "test_second": "failure"})


@pytest.mark.slow
def test_a_shard_that_learns_too_late_that_files_belong_together_fails(workspace):
    workspace.write("tests/conftest.py", SKIPPING)
    workspace.add_file("shop:unit", "def test_first(): pass")
    workspace.add_file("shop:unit", "def test_second(): pass")

    shards = [workspace.tiercel("test", "--shard", f"{number}/2") for number in (1, 2)]

    assert [shard.exit_code for shard in shards if 'Give it isolation = "project"' in shard.stdout] == [1]
    assert workspace.tiercel("merge", *(shard.folder for shard in shards)).exit_code == 1


@pytest.mark.slow
def test_a_failed_test_runs_again_with_those_that_it_needs(workspace):
    workspace.write("tests/conftest.py", SKIPPING)
    for text in ("def test_first(): pass", "def test_second(): assert 0"):
        workspace.add_file("shop:unit", f"@pytest.mark.dependency()\n{text}")
    workspace.tiercel("test")

    assert workspace.tiercel("test", "--failed").last_line == "1 passed, 1 failed, 0 skipped"
