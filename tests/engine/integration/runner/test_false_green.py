"""Ways in which other tools exit 0 when they should not."""

import re
from types import SimpleNamespace

import pytest

from support.workspace import Workspace

TWO_WORKERS = '[tool.tiercel.footprints.safe]\nworkers = 2\n[tool.tiercel.projects."shop:unit"]\nisolation = "project"'


ENDINGS = {
    "exit": ("os._exit(0)", "error"),
    "c_exit": ("import ctypes; ctypes.CDLL(None).exit(0)", "error"),
    "exec": ("os.execv('/bin/true', ['true'])", "error"),
    "kill": ("os.kill(os.getpid(), signal.SIGKILL)", "killed"),
    "terminate": ("os.kill(os.getpid(), signal.SIGTERM)", "signaled"),
    "kill_group": ("os.killpg(0, signal.SIGKILL)", "killed"),
    "crash": ("import ctypes; ctypes.string_at(0)", "signaled"),
}
"""By domain, how a test ends its process, and the status that follows."""
GAPS = {
    "quits": ("", "pytest.exit('enough', returncode=0)", "gave no result"),
    "interrupts": ("", "raise KeyboardInterrupt", "before the session was over"),
    "exits_late": ("", "import atexit; atexit.register(os._exit, 3)", "exited with code 3"),
    "forks": ("", "if os.fork(): os.wait()", "reported twice"),
    "dies_early": ("import os; os._exit(0)", "pass", "outside any test"),
    "exits_early": ("import sys; sys.exit(0)", "pass", "outside any test"),
    "hides": ("def pytest_sessionfinish(session): session.exitstatus = 0", "assert 0", "assert 0"),
    "objects": ("def pytest_sessionfinish(session): session.exitstatus = 1", "pass", "pytest failed the session"),
    "runs_none": ("def pytest_runtestloop(): return True", "pass", "gave no result"),
    "omits": ("def pytest_runtest_protocol(item): return item.name == 'test_a' or None", "pass", "gave no result"),
    "repeats": ("def pytest_collection_modifyitems(items): items += items[:1]", "pass", "collected 2 times"),
    "sets_up": ("def pytest_configure(config): config.option.setuponly = True", "pass", "gave no result"),
    "idles": ("def pytest_cmdline_main(): return 0", "pass", "collected nothing"),
}
"""By domain, a conftest.py and a test that leave a session unaccounted for, and what the failure must say."""


def run_once(workspace, *arguments):
    """A run for several tests to look at, with what they need of its folder, which the next test clears."""
    run = workspace.tiercel("test", "--json", *arguments)
    assert workspace.end_survivors() == []
    logs = {row["project"]: run.folder / f"logs/batch-{at:03}.log" for at, row in enumerate(run.manifest["batches"], 1)}
    texts = {project: log.read_text() for project, log in logs.items()}
    return SimpleNamespace(run=run, statuses=run.statuses, logs=texts)


def failures_of(project, run):
    return [failure for failure in run.json["failures"] if failure["suite"] == project]


@pytest.fixture(scope="module")
def ended(shop_root):
    workspace = Workspace(shop_root).as_shop()
    for domain, (body, _) in ENDINGS.items():
        workspace.add_test(f"{domain}:unit", "pass", f"print('last words', flush=True); {body}", "pass")
        workspace.add_test(f"{domain}:unit", "checkout()")
    workspace.add_test("shop:e2e", "pass")
    return run_once(workspace)


@pytest.mark.parametrize("domain", ENDINGS)
def test_a_test_that_ends_its_process_fails_its_project(ended, domain):
    assert (ended.run.exit_code, ended.statuses[f"{domain}:unit"]) == (1, ENDINGS[domain][1])


@pytest.mark.parametrize("domain", ENDINGS)
def test_a_test_that_ends_its_process_is_named_once(ended, domain):
    (failure,) = failures_of(f"{domain}:unit", ended.run)

    assert failure["id"].endswith("::test_b") and ended.run.stderr.count(f"s] {failure['id']}\n") == 1


@pytest.mark.parametrize("domain", [domain for domain in ENDINGS if domain != "kill_group"])
def test_the_last_words_of_a_test_that_ends_its_process_are_in_the_log(ended, domain):
    assert "last words" in ended.logs[f"{domain}:unit"]


def test_only_the_rest_of_its_file_is_not_reached(ended):
    assert ended.statuses["shop:e2e"] == "passed"
    assert ended.run.stderr.endswith("15 passed, 7 failed, 7 skipped\n") and "7: not reached" in ended.run.stderr


def test_coverage_is_a_lower_bound_after_a_process_ended(ended):
    assert (ended.run.json["coverage"]["key"], ended.run.json["coverage"]["lower_bound"]) == ("all.partial", True)


@pytest.fixture(scope="module")
def unaccounted(shop_root):
    workspace = Workspace(shop_root).as_shop()
    for domain, (conftest, body, _) in GAPS.items():
        workspace.write(f"tests/{domain}/e2e/conftest.py", conftest)
        workspace.add_test(f"{domain}:e2e", body, "pass")
    return run_once(workspace, "--no-coverage")


@pytest.mark.parametrize("domain", GAPS)
def test_a_session_that_does_not_account_for_its_tests_fails(unaccounted, domain):
    project, run = f"{domain}:e2e", unaccounted.run

    assert run.exit_code == 1 and unaccounted.statuses[project] in ("failed", "error")
    assert any(GAPS[domain][2] in failure["message"] for failure in failures_of(project, run))


def test_a_crashed_xdist_worker_is_not_restarted_and_its_coverage_is_not_complete(workspace):
    workspace.table(TWO_WORKERS)
    workspace.add_test("shop:unit", "pass", "os._exit(0)", "pass")

    run = workspace.tiercel("test", "--json", "--", "--max-worker-restart=5")

    assert (run.exit_code, run.statuses, run.outcomes["test_b"]) == (1, {"shop:unit": "error"}, "error")
    assert run.json["coverage"]["lower_bound"]


@pytest.mark.slow
def test_a_process_that_hangs_after_its_tests_fails_with_no_timeout_set(workspace):
    workspace.add_test("shop:unit", "import threading; threading.Thread(target=lambda: time.sleep(999)).start()")

    run = workspace.tiercel("test")

    assert (run.exit_code, run.statuses) == (1, {"shop:unit": "timeout"})
    assert "after its tests" in run.stdout and "test_1.py" in run.stdout and "<lambda>" in run.stdout


@pytest.mark.parametrize(
    "harm",
    [
        "data.write_bytes(data.read_bytes()[:-9])",
        "data.unlink()",
        "data.write_bytes(next(Path('kept').glob('*.data')).read_bytes())",
    ],
    ids=["truncated", "missing", "from another run"],
)
def test_a_harmed_data_file_fails_the_merge_by_name_and_leaves_the_last_report(workspace, harm):
    workspace.add_test("shop:unit", "discount(Path('kept').exists())")
    workspace.add_test(
        "shop:e2e",
        f"""
        if Path("kept").exists():
            (data,) = Path(".tiercel/runs", os.environ["TIERCEL_RUN"], "blobs/batch-001/piece-0001").glob("*.data")
            Path("harmed").write_text(data.name)
            {harm}
        """,
    )
    (workspace.tiercel("test").folder / "blobs/batch-001/piece-0001").rename(workspace.root / "kept")
    report = workspace.contents("coverage/all")

    run = workspace.tiercel("test")

    assert (run.exit_code, run.manifest["merge"]["status"]) == (1, "error")
    assert workspace.read("harmed") in run.stdout
    assert workspace.contents("coverage") == {f"all/{name}": content for name, content in report.items()}


def test_a_data_file_from_no_process_of_the_run_is_an_error(workspace):
    workspace.add_test("shop:unit", "Path(os.environ['TIERCEL_PROBE'], '1-a-b.data').write_text('')")

    run = workspace.tiercel("test")

    assert run.statuses == {"shop:unit": "error"} and "1-a-b.data is from no process" in run.stdout


@pytest.mark.parametrize(
    ("covered", "total", "threshold", "shown"), [(159, 200, 80, "79.50%"), (24_999, 25_000, 100, "99.99%")]
)
def test_nearly_a_threshold_fails_it_and_is_not_shown_as_it(workspace, covered, total, threshold, shown):
    workspace.write("src/shop/__init__.py", "x = 1\n" * covered)
    workspace.write("src/shop/no_init_here/unimported.py", "x = 1\n" * (total - covered))
    workspace.add_test("shop:unit", "pass")
    workspace.table(f"[tool.tiercel.gates]\nstatements = {threshold}")

    run = workspace.tiercel("test")

    assert run.exit_code == 1
    assert f"statements failed: {covered} of {total} statements ({shown})" in run.stdout
    assert next(line for line in run.stdout.splitlines() if line.startswith("TOTAL")).endswith(f" {threshold - 1}%")
    assert re.findall(r'class="pc_cov"[^>]*>([^<]*)', workspace.read("coverage/all/index.html")) == [
        f"{threshold - 1}%"
    ]
    assert "Math.floor(" in next(workspace.root.glob("coverage/all/*.js")).read_text()
    assert workspace.coverage("src/shop/no_init_here/unimported.py")["executed_lines"] == []


def test_a_test_file_in_no_project_fails_the_run_by_name_unless_excluded(workspace):
    workspace.table(
        '[tool.pytest.ini_options]\npython_files = ["test_*.py", "check_*.py"]\nnorecursedirs = ["fixtures"]'
    )
    workspace.add_test("shop:unit", "pass")
    unclaimed = ["tests/shop/units/test_typo.py", "tests/shop/check_loose.py", "tests/test_top.py"]
    for file in [*unclaimed, "tests/fixtures/test_sample.py", "tests/support/helpers.py"]:
        workspace.write(file, "def test_it(): pass")

    run = workspace.tiercel("test", "--json")
    workspace.write("pyproject.toml", f"[tool.tiercel]\nexclude = {unclaimed}\n" + workspace.read("pyproject.toml"))

    assert run.exit_code == 1
    assert {failure["file"] for failure in run.json["failures"]} == set(unclaimed)
    assert workspace.tiercel("test").exit_code == 0


def test_a_registered_marker_of_another_level_is_a_failure(workspace):
    workspace.table('[tool.pytest.ini_options]\nmarkers = ["integration: real parts", "unit"]')
    workspace.add_file(
        "shop:unit", "@pytest.mark.integration\ndef test_a(): pass\n@pytest.mark.unit\ndef test_b(): pass"
    )

    assert workspace.tiercel("test").outcomes == {"test_a": "failure", "test_b": "passed"}


def test_asserts_in_helpers_cannot_be_optimised_away(workspace):
    workspace.write("src/shop/checks.py", "def check(): assert False")
    workspace.add_test("shop:unit", "from shop.checks import check; check()")

    assert workspace.tiercel("test", env={"PYTHONOPTIMIZE": "1"}).exit_code == 1


def test_a_source_edited_during_the_run_fails_it(workspace):
    workspace.add_test("shop:unit", "Path('src/shop/__init__.py').write_text('x = 1')")

    run = workspace.tiercel("test")

    assert run.exit_code == 1 and "src/shop/__init__.py was edited" in run.stdout
