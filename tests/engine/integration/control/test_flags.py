"""No flag of `tiercel test` is accepted and then ignored."""

import os
from xml.etree import ElementTree

import pytest

from support.workspace import Workspace
from tiercel.commands import invoke
from tiercel.commands.test import NEED_A_RUN
from tiercel.commands.test import test as command

DELEGATE = """
[tool.tiercel.projects."shop:contract".delegate]
cwd = "."
command = ["sh", "-c", "echo '<testsuite><testcase name=\\"a\\"/></testsuite>' > {junit}"]
"""
VALUES = {"--coverage-driver": "native", "--retries": "1", "--view": "list"}


@pytest.fixture
def refusal(workspace, monkeypatch, capsys):
    workspace.add_test("shop:unit", "pass")
    monkeypatch.chdir(workspace.root)

    def refusal(*arguments):
        assert invoke(["test", *arguments]) == 2
        return capsys.readouterr().err

    return refusal


def test_a_listing_refuses_what_only_a_run_can_give(refusal):
    takes_none = {flag for option in command.params if getattr(option, "is_flag", False) for flag in option.opts}
    for flag in NEED_A_RUN:
        words = [flag] if flag in takes_none else [flag, VALUES.get(flag, "x")]
        for listing in ("--list", "--graph"):
            assert f"{listing} cannot go with {flag}." in refusal(listing, *words)


def test_a_listing_says_which_standing_flags_leave_it_as_it_is(workspace):
    workspace.add_test("shop:unit", "pass")

    run = workspace.tiercel("test", "--list", "--json", "--footprint", "ci", "--no-coverage")

    assert [project["id"] for project in run.json["projects"]] == ["shop:unit"]
    assert "the plan is the same without --footprint, --no-coverage" in run.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--graph -k a", "cannot go with --grep"),
        ("--graph -- -m slow", "cannot go with pytest's arguments"),
        ("--graph --list", "cannot go with --list"),
        ("--no-coverage --base main", "--no-coverage cannot go with --base"),
        ("--no-coverage --coverage-driver ctrace", "--no-coverage cannot go with --coverage-driver"),
        ("--coverage --coverage-driver nothing", "nothing cannot go with --coverage."),
        ("--resume --failed", "cannot go with --failed"),
        ("--resume none", "no run to resume"),
        ("--junit=", "empty value"),
        ("--retries -1", "--retries must be 0 or more"),
        ("--watch --shard 1/2", "--watch cannot go with --shard"),
        ("--list --footprint big", "not a footprint"),
    ],
)
def test_flags_that_cannot_both_hold_are_refused(refusal, line, words):
    assert words in refusal(*line.split())


def test_a_selection_of_nothing_replaces_the_junit_file_behind_its_link(workspace):
    workspace.add_test("shop:unit", "pass")
    stale = workspace.write("out/junit.xml", "<testsuites><testsuite/></testsuites>")
    (workspace.root / "link.xml").symlink_to(stale)

    assert workspace.tiercel("test", "none", "--junit", "link.xml").exit_code == 0

    assert len(ElementTree.parse(stale).getroot()) == 0


@pytest.fixture(scope="module")
def piped(tmp_path_factory):
    """A run with pytest's short options whose --junit is a pipe: the run, the pipe, and what came out of that."""
    workspace = Workspace(tmp_path_factory.mktemp("piped")).as_shop()
    workspace.add_test("shop:unit", "print('said', 'aloud'); import warnings; warnings.warn('old')")
    arguments = ["tests/shop/unit/test_1.py", "--no-coverage", "--env", "current", "--", "-xvs", "--disable-warnings"]
    os.mkfifo(pipe := tmp_path_factory.mktemp("junit") / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        run = workspace.tiercel("test", "--junit", pipe, *arguments)
        return run, pipe, reader.read()


def test_pytests_short_options_show_output(piped):
    run, _, _ = piped

    assert run.exit_code == 0 and "said aloud" in run.stdout and "Warned" not in run.stdout


def test_junit_goes_down_a_pipe_once(piped):
    run, pipe, written = piped

    assert pipe.is_fifo() and written == (run.folder / "junit.xml").read_bytes()


def test_resuming_refuses_a_typed_default_that_the_last_run_did_not_have(workspace, refusal):
    assert workspace.tiercel("test", "--no-coverage").exit_code == 0

    assert "cannot change the last run's coverage" in refusal("--resume", "--coverage")


def test_a_delegate_does_not_make_a_mistyped_filter_pass(workspace):
    workspace.table(DELEGATE)
    workspace.add_test("shop:unit", "pass")

    run = workspace.tiercel("test", "--no-coverage", "-k", "mistyped")

    assert run.exit_code == 1 and "every test was filtered out" in run.stdout
    assert "shop:contract ran as usual: --grep cannot reach its runner." in run.stdout


@pytest.mark.slow
def test_a_typed_pytest_option_that_would_be_overridden_is_refused(workspace):
    workspace.add_test("shop:unit", "pass")

    assert workspace.tiercel("test", "--", "-n", "4").is_refusal("-n is left to Tiercel", "--footprint")
    assert workspace.tiercel("test", "--", "--cov-report=xml").is_refusal("--coverage-report")


@pytest.mark.slow
def test_a_listing_with_a_filter_names_the_cases_of_each_project(workspace):
    workspace.add_test("shop:unit", "pass", "pass")
    workspace.add_test("shop:e2e", "pass", "pass", "pass")

    projects = workspace.tiercel("test", "--list", "--json", "-k", "test_b or test_c").json["projects"]

    assert [[case["index"] for case in project["cases"]] for project in projects] == [[2], [2, 3]]


@pytest.mark.slow
def test_a_listing_of_a_shard_names_only_its_cases(workspace):
    for _ in range(2):
        workspace.add_test("shop:unit", "pass")

    (project,) = workspace.tiercel("test", "--list", "-v", "--json", "--shard", "1/2").json["projects"]

    assert len(project["cases"]) == 1


@pytest.mark.slow
def test_an_options_value_is_not_taken_for_one_of_doits_commands(workspace):
    workspace.write("dodo.py", "from tiercel.doit import *")
    workspace.add_test("shop:unit", "pass")

    run = workspace.run("doit", "test", "--view", "list")

    assert run.exit_code == 0 and run.stdout.count("PASS") == 1
