"""The options and settings that steer a run: what is selected, when it stops, and what counts as a failure."""

import json
import signal

import pytest

from support.results import batches, cases, outcomes
from support.workspace import wait_until

ATTEMPTS = """
def attempt(name):
    path = Path(os.environ["TMPDIR"], name)
    with path.open("a") as file:
        file.write(".")
    return path.stat().st_size
"""


def test_grep_narrows_the_standing_selection_and_makes_the_report_partial(workspace):
    workspace.table('[tool.pytest.ini_options]\naddopts = ["-k", "not test_b"]')
    workspace.add_test("shop:unit", "pass", "assert False", "assert False")

    run = workspace.tiercel("test", "--grep", "test_a or test_b")

    assert (run.exit_code, run.outcomes) == (0, {"test_a": "passed"})
    assert (workspace.root / "coverage/all.partial").is_dir()


@pytest.mark.slow
def test_grep_refuses_an_invalid_expression(workspace):
    workspace.add_test("shop:unit", "pass")

    assert workspace.tiercel("test", "--grep", "a or").is_refusal('--grep "a or"', "not a valid expression")


def test_fail_fast_stops_the_file_the_project_and_later_batches(workspace):
    workspace.add_test("shop:unit", "pass", "assert False", "pass")
    workspace.add_file("shop:unit", "def test_later_file(): pass")
    workspace.add_file("shop:e2e", "def test_later_batch(): pass")

    run = workspace.tiercel("test", "--fail-fast", "--json")

    assert (run.exit_code, run.json["result"]) == (1, "failed")
    assert run.statuses == {"shop:unit": "failed", "shop:e2e": "pending"}
    assert outcomes(run) == {"test_a": "passed", "test_b": "failed", "test_c": "unreached"}


@pytest.mark.parametrize("isolation", ["file", pytest.param("project", marks=pytest.mark.slow)])
def test_fail_fast_lets_a_running_test_finish_elsewhere_and_starts_no_other(workspace, isolation):
    workspace.table(f"""
        [tool.tiercel.footprints.wide]
        batches = 2
        workers = 2
        [tool.tiercel.projects."mall:unit"]
        isolation = "{isolation}"
    """)
    workspace.add_file("shop:unit", """
        def test_crashes():
            while not Path("begun").exists():
                time.sleep(0.02)
            os._exit(0)
    """)  # fmt: skip
    workspace.add_file("mall:unit", """
        @pytest.fixture(scope="session")
        def server():
            yield
            Path("torn-down").touch()

        @pytest.mark.parametrize("n", range(400))
        def test_slow(server, n):
            Path("begun").touch()
            time.sleep(0.1)
    """)  # fmt: skip

    run = workspace.tiercel("test", "--fail-fast", "--footprint", "wide", "--no-coverage")

    assert run.exit_code == 1
    assert run.statuses == {"shop:unit": "error", "mall:unit": "pending"}
    assert {case.outcome for case in batches(run)["mall:unit"].cases} == {"passed", "unreached"}
    assert (workspace.root / "torn-down").exists()


@pytest.mark.parametrize("spread", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.recent
def test_a_retry_starts_clean_and_a_pass_on_it_is_flaky(workspace, spread):
    workspace.table(f'[tool.tiercel.projects."shop:unit"]\nisolation = "{"project" if spread else "file"}"')
    workspace.add_file("shop:unit", ATTEMPTS + """
import unittest

@pytest.fixture
def basket():
    return []

@pytest.fixture(scope="module")
def server():
    assert attempt("server") > 1

@pytest.fixture
def leaky():
    yield
    assert attempt("leaky") > 1

def test_third_time(basket):
    basket.append(1)
    assert basket == [1] and attempt("third") == 3, "not yet"

def test_fourth_time(): assert attempt("fourth") == 4
def test_set_up(server): pass
def test_teardown(leaky): pass
def test_steady(): assert attempt("steady") == 1

def test_then_skips():
    assert attempt("skips") > 1
    pytest.skip("gone")

def test_subtests(subtests):
    with subtests.test():
        assert attempt("subtests") > 1

def test_subtests_for_good(subtests):
    with subtests.test():
        assert False

class TestState:
    def test_instance(self):
        used, self.used = hasattr(self, "used"), True
        assert attempt("instance") > 1 and not used

class Old(unittest.TestCase):
    def test_unittest(self): self.assertGreater(attempt("unittest"), 1)
""")  # fmt: skip

    run = workspace.tiercel("test", "--retries", "2", "--no-coverage", "--footprint", "balanced" if spread else "safe")

    flaky = ("third_time", "set_up", "teardown", "subtests", "instance", "unittest")
    failed = ("fourth_time", "then_skips", "subtests_for_good")
    assert outcomes(run) == {
        "test_steady": "passed",
        **{f"test_{name}": "flaky" for name in flaky},
        **{f"test_{name}": "failed" for name in failed},
    }
    assert "not yet" in cases(run)["test_third_time"].message
    assert run.statuses == {"shop:unit": "failed"}


def test_a_run_whose_only_failure_passes_on_retry_is_green_even_under_fail_fast(workspace):
    workspace.add_file("shop:unit", ATTEMPTS + "def test_a(): assert attempt('a') > 1\ndef test_b(): pass")

    run = workspace.tiercel("test", "--retries", "1", "--fail-fast", "--json", "--no-coverage")

    assert (run.exit_code, run.json["cases"]["passed"], run.json["cases"]["flaky"]) == (0, 2, 1)


@pytest.mark.slow
def test_each_v_shows_more_of_a_failure(workspace):
    workspace.add_test("shop:unit", "aside = 'a' + 'side'\nassert list(range(40)) == [*range(39), 0]")

    shown = [
        cases(workspace.tiercel("test", "--no-coverage", *flag, env={"CI": "", "BUILD_NUMBER": ""}))["test_a"].detail
        for flag in ([], ["-v"], ["-vv"], ["-vvv"])
    ]

    assert ["Full diff" in text for text in shown] == [False, True, True, True]
    assert ["   25,\n" in text for text in shown] == [False, False, True, True]
    assert ["'aside'" in text for text in shown] == [False, False, False, True]


def test_a_project_can_forbid_skips_and_loose_xfails(workspace):
    workspace.table("""
        [tool.tiercel.projects."shop:unit"]
        skips = ["needs a GPU"]
        xfail = "strict"
        [tool.tiercel.projects."shop:contract"]
        skips = "forbid"
    """)
    workspace.add_file("shop:unit", """
        def test_allowed(): pytest.skip("needs a GPU with 8 GB")
        def test_other(): pytest.skip("later")
        @pytest.mark.xfail(reason="a bug")
        def test_explained(): assert False
        @pytest.mark.xfail
        def test_unexplained(): assert False
        @pytest.mark.xfail(reason="a bug")
        def test_fixed(): pass
    """)  # fmt: skip
    workspace.add_file("shop:contract", "pytest.importorskip('absent')", "test_whole.py")
    workspace.add_file("shop:contract", "@pytest.mark.xfail\ndef test_loose(): pass")

    run = workspace.tiercel("test", "--no-coverage")

    assert outcomes(run) == {
        "test_allowed": "skipped",
        "test_other": "failed",
        "test_explained": "xfailed",
        "test_unexplained": "failed",
        "test_fixed": "failed",
        "tests/shop/contract/test_whole.py": "failed",
        "test_loose": "xpassed",
    }
    assert run.statuses == {"shop:unit": "failed", "shop:contract": "failed"}
    assert "later" in cases(run)["test_other"].message


@pytest.mark.slow
def test_a_report_file_of_the_whole_session_holds_every_file(workspace):
    workspace.table('[tool.pytest.ini_options]\nlog_file = "tests.log"')
    for word in ("first", "second"):
        workspace.add_test("shop:unit", f"import logging; logging.getLogger().error('{word}')")

    run = workspace.tiercel("test", "--no-coverage")

    assert run.exit_code == 0
    assert "first" in workspace.read("tests.log") and "second" in workspace.read("tests.log")


@pytest.mark.slow
def test_no_capture_shows_output_as_it_comes_and_keeps_it_out_of_the_json(workspace):
    workspace.add_test("shop:unit", "print('from a test'); os.system('echo from a child')")
    workspace.add_test("shop:unit", "print('to stderr', file=sys.stderr)")

    run = workspace.tiercel("test", "--no-capture", "--no-coverage")
    as_json = workspace.tiercel("test", "--no-capture", "--json")

    assert "from a test\nfrom a child\n" in run.stdout and "to stderr" in run.stderr
    assert "test session starts" not in run.text
    assert json.loads(as_json.stdout)["result"] == "passed" and "from a child" in as_json.stderr


def test_an_interrupt_while_a_worker_starts_is_not_lost(workspace):
    workspace.write("src/sitecustomize.py", """
        import pathlib, sys, time
        if "process.keeper" in sys.orig_argv:
            pathlib.Path("starting").touch()
            time.sleep(1)
    """)  # fmt: skip
    workspace.add_test("shop:e2e", "Path('ran').touch(); time.sleep(60)")
    started = workspace.start("tiercel", "test", "--no-coverage")
    wait_until((workspace.root / "starting").exists)

    started.process.send_signal(signal.SIGINT)

    assert started.wait().exit_code == 130
    assert not (workspace.root / "ran").exists()


def test_a_breakpoint_under_capture_fails_its_test_and_says_what_to_do(workspace):
    workspace.add_test("shop:unit", "breakpoint()", "pass")

    run = workspace.tiercel("test", "--no-coverage")

    assert outcomes(run) == {"test_a": "failed", "test_b": "passed"}
    assert "--no-capture" in cases(run)["test_a"].message
