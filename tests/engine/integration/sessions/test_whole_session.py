"""What belongs to a whole pytest session happens once, and its verdict is never lost."""

import pytest

from support.sessions import LOG, TWO_WORKERS, logged, plain, sessions

CONFTEST = "tests/shop/unit/conftest.py"
COUNTING = """
    seen = []

    def pytest_runtest_call(item):
        seen.append(item)

    def pytest_sessionfinish(session):
        if len(seen) > 1:
            session.exitstatus = 1
"""


def add_files(workspace, body="pass", count=2):
    for _ in range(count):
        workspace.add_test("shop:unit", body)


def test_set_up_that_is_for_the_controller_happens_once_and_reaches_every_worker(workspace):
    workspace.table(TWO_WORKERS)
    workspace.write(CONFTEST, LOG + """
import os

if "PYTEST_XDIST_WORKER" not in os.environ:
    log("imported")

def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        log("configured")

def pytest_configure_node(node):
    node.workerinput["token"] = 7
""")  # fmt: skip
    for _ in range(2):
        workspace.add_file("shop:unit", "def test_it(request): assert request.config.workerinput['token'] == 7")

    run = workspace.tiercel("test", "--no-coverage")

    assert (run.last_line, logged(workspace)) == ("2 passed, 0 failed, 0 skipped", ["imported", "configured"])
    assert "runs as one session, since tests/shop/unit/conftest.py tells pytest-xdist's workers" in run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["tests", "tests/shop/unit/deep"])
@pytest.mark.parametrize("targets", [[], ["tests/shop/unit/deep/test_a.py", "tests/shop/unit/deep/test_b.py"]])
def test_a_check_at_the_end_of_the_session_sees_every_file(workspace, folder, targets):
    workspace.table(TWO_WORKERS)
    workspace.write(f"{folder}/conftest.py", COUNTING)
    for name in "ab":
        workspace.write(f"tests/shop/unit/deep/test_{name}.py", "def test_it(): pass")

    runs = [workspace.tiercel("test", *targets) for _ in range(2)]

    assert [run.exit_code for run in runs] == [plain(workspace, *targets)] * 2 == [1, 1]
    assert "pytest failed the session" in runs[1].stdout


UNIQUE = "def check(items): assert len({item.name for item in items}) == len(items)\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("conftest", "names"),
    [
        (f"{UNIQUE}def pytest_collection_modifyitems(items): check(items)", "ab"),
        (
            f"import pytest\n{UNIQUE}@pytest.fixture(autouse=True)\ndef each(request): check(request.session.items)",
            "ab",
        ),
        ("", "aa"),
    ],
    ids=["a hook's helper", "a fixture", "one module name"],
)
def test_a_fault_that_shows_only_among_all_the_tests_is_found(workspace, conftest, names):
    workspace.write(CONFTEST, conftest)
    for folder, name in enumerate(names):
        workspace.write(f"tests/shop/unit/part{folder}/test_{name}.py", "def test_it(): pass")

    assert plain(workspace) and workspace.tiercel("test").exit_code == 1


@pytest.mark.slow
def test_one_shard_runs_such_a_project_whole(workspace):
    workspace.write(CONFTEST, COUNTING)
    add_files(workspace, count=4)

    shards = [workspace.tiercel("test", "--shard", f"{number}/2") for number in (1, 2)]

    assert sorted(shard.exit_code for shard in shards) == [0, 1]
    merged = workspace.tiercel("merge", *(shard.folder for shard in shards))
    assert (merged.exit_code, merged.last_line) == (1, "4 passed, 0 failed, 0 skipped")


@pytest.mark.slow
def test_such_a_project_is_reused_whole(workspace):
    workspace.write(CONFTEST, "def pytest_terminal_summary(terminalreporter): terminalreporter.line('done')")
    add_files(workspace, "checkout()")
    workspace.tiercel("test")
    covered = workspace.coverage()

    assert "1 of 1 known piece would be reused" in workspace.tiercel("why").stdout
    assert sessions(workspace.tiercel("test")) == ["shop:unit*"]
    assert workspace.coverage() == covered
    (workspace.root / CONFTEST).unlink()
    assert sessions(workspace.tiercel("test")) == ["test_1.py", "test_2.py"]


@pytest.mark.slow
@pytest.mark.recent
def test_max_warnings_counts_those_of_all_files(workspace):
    workspace.table('[tool.pytest]\nmax_warnings = "3"')
    add_files(workspace, "import warnings; warnings.warn('1'); warnings.warn('2')")

    run = workspace.tiercel("test")

    assert plain(workspace) > 1
    assert (run.exit_code, run.statuses) == (1, {"shop:unit": "failed"})
    assert f"pytest failed the session with exit code {plain(workspace)}" in run.stdout


def install_plugin(workspace, text):
    """As a package would. Returns the variables that load it."""
    workspace.write("site-packages/budget.py", text)
    workspace.write("pyproject.toml", workspace.read("pyproject.toml").replace('["src"]', '["src", "site-packages"]'))
    return {"PYTEST_PLUGINS": "budget"}


BUDGET = """
def pytest_addoption(parser):
    parser.addoption("--most-tests", type=int)

def pytest_sessionfinish(session):
    if 0 < (session.config.option.most_tests or 0) < session.testscollected:
        session.exitstatus = 9
"""


@pytest.mark.slow
def test_an_installed_plugin_that_judges_the_session_costs_nothing_while_it_is_off(workspace):
    variables = install_plugin(workspace, BUDGET)
    add_files(workspace)

    assert sessions(workspace.tiercel("test", env=variables)) == ["test_1.py", "test_2.py"]
    assert workspace.tiercel("test", "--", "--most-tests=1", env=variables).exit_code == 1


@pytest.mark.slow
def test_the_report_that_any_plugin_writes_at_the_end_is_whole(workspace):
    report = "def pytest_sessionfinish(session): open('count.txt', 'w').write(str(session.testscollected))"
    add_files(workspace, count=3)

    assert workspace.tiercel("test", env=install_plugin(workspace, report)).exit_code == 0
    assert workspace.read("count.txt") == "3"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("conftest", "body", "words"),
    [
        ("", "import atexit; atexit.register(os._exit, 1)", "after its tests"),
        (
            "def pytest_sessionfinish(session):\n    if hasattr(session.config, 'workerinput'): session.exitstatus = 1",
            "pass",
            "pytest failed the session",
        ),
    ],
    ids=["process", "session"],
)
def test_a_failing_exit_code_of_a_worker_fails_the_run(workspace, conftest, body, words):
    workspace.table(f'{TWO_WORKERS}\n[tool.tiercel.projects."shop:unit"]\nisolation = "project"')
    workspace.write(CONFTEST, conftest)
    add_files(workspace, body)

    run = workspace.tiercel("test")

    assert run.exit_code == 1 and words in run.stdout


ALONE = """
    def test_it(request, worker_id):
        assert not request.config.pluginmanager.has_plugin("xdist") and "xdist" not in sys.modules
        assert "PYTEST_XDIST_WORKER" not in os.environ and not hasattr(request.config, "workerinput")
        assert worker_id == "master"
"""


def test_one_session_poses_as_nothing_though_others_run_beside_it(workspace):
    workspace.table(f"{TWO_WORKERS}\nbatches = 2")
    workspace.add_file("shop:e2e", ALONE)
    workspace.add_file("shop:unit", ALONE)

    assert workspace.tiercel("test", "--no-coverage").last_line == "2 passed, 0 failed, 0 skipped"


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    ['[tool.pytest.ini_options]\naddopts = "-n 2"', '[tool.tiercel.domains.shop.env]\nrequirements = ["pytest-xdist"]'],
)
def test_xdist_is_loaded_for_a_project_that_uses_it(empty, use):
    workspace = empty.as_shop()
    workspace.table(use)
    workspace.add_file("shop:unit", "def test_it(pytestconfig): assert pytestconfig.pluginmanager.has_plugin('xdist')")

    assert workspace.tiercel("test").exit_code == 0


@pytest.mark.slow
def test_a_hook_in_a_folders_conftest_reaches_the_files_outside_it_also_those_that_were_cached(workspace):
    workspace.write("tests/shop/unit/api/test_api.py", "def test_it(): pass")
    workspace.write("tests/shop/unit/test_old.py", "import warnings\ndef test_it(): warnings.warn('old')")
    workspace.tiercel("test")
    hook = "def pytest_collection_modifyitems(items):\n    for item in items:\n        item.add_marker(STRICT)"
    workspace.write(
        "tests/shop/unit/api/conftest.py", f"import pytest\nSTRICT = pytest.mark.filterwarnings('error')\n{hook}"
    )

    run = workspace.tiercel("test")

    assert plain(workspace) and run.last_line == "1 passed, 1 failed, 0 skipped"
    assert sessions(run) == ["test_api.py", "test_old.py"]


@pytest.mark.slow
def test_a_test_that_reads_the_list_of_tests_sees_them_all(workspace):
    add_files(workspace)
    workspace.add_file("shop:unit", "def test_it(request): assert len(request.session.items) == 3")

    assert workspace.tiercel("test").last_line == "3 passed, 0 failed, 0 skipped"


@pytest.mark.slow
@pytest.mark.parametrize(
    "conftest",
    [
        "def pytest_configure(): open('log', 'w').close()\ndef pytest_runtest_call(): log('ran')",
        "import atexit\nran = []\natexit.register(lambda: ran and open('log', 'w').write(''.join(ran)))\n"
        "def pytest_runtest_call(): ran.append('ran\\n')",
    ],
    ids=["at the start", "at exit"],
)
@pytest.mark.parametrize("folder", ["tests", "tests/shop/unit/deep"])
def test_no_files_session_writes_over_what_another_left(workspace, conftest, folder):
    workspace.write(f"{folder}/conftest.py", LOG + conftest)
    for name in "abc":
        workspace.write(f"tests/shop/unit/deep/test_{name}.py", "def test_it(): pass")

    run = workspace.tiercel("test")

    assert (logged(workspace), sessions(run)) == (["ran"] * 3, ["shop:unit"])
