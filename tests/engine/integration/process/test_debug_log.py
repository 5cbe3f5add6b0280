"""`TIERCEL_LOG=debug`."""

import re
import sys

import pytest

from support.midnight import wait_out_midnight
from support.views.terminal import WAIT, on_terminal
from support.workspace import Workspace

DEBUG = {"TIERCEL_LOG": "debug"}
SECRET = "correct-horse-battery"
WALKS_THE_VARIABLES = """
    assert not [name for name in dict(os.environ) if "TIERCEL_LOG" in name or "_LOG_FILE" in name]
"""
# The masking module imports `html`.
SEES_NOTHING = """
    def test_it(capfd):
        subprocess.run([sys.executable, "-c", "import sys, shop; assert 'html' not in sys.modules"], check=True)
        assert capfd.readouterr() == ("", "")
"""


@pytest.fixture(scope="module")
def runs(shop_root):
    """A run with the log, then one without, then one with it again."""
    wait_out_midnight(30)
    workspace = Workspace(shop_root).as_shop()
    workspace.add_test("shop:unit", WALKS_THE_VARIABLES)
    workspace.add_file("shop:unit", SEES_NOTHING)
    return [workspace.tiercel("test", "--json", env=env) for env in (DEBUG, {}, DEBUG)]


def logged(text):
    return re.findall(r"^\d\d:\d\d:\d\d\.\d{3} debug (.*)", text, re.MULTILINE)


def test_the_runner_logs_its_decisions(runs):
    assert any(line.startswith("process.keeper: started the keeper") for line in logged(runs[0].stderr))


def test_the_agent_logs_that_it_still_forks(runs):
    forked = r"agent\[\d+\] process\.warm: running tests/shop/unit/test_\d\.py in a fork"

    assert len([line for line in logged(runs[0].stderr) if re.fullmatch(forked, line)]) == 2


def test_a_tests_child_logs_too(runs):
    assert any(re.match(r"agent\[\d+\] children: measuring", line) for line in logged(runs[0].stderr))


def test_neither_the_tests_nor_the_json_on_stdout_see_the_log(runs):
    assert runs[0].json["result"] == "passed"


def test_nothing_is_logged_unless_it_is_asked_for(runs):
    assert " debug " not in runs[1].text


def test_cached_results_hold_with_and_without_the_log(runs):
    assert [run.json["cases"]["cached"] for run in runs] == [0, 2, 2]


def test_a_services_secret_is_masked_in_the_agents_lines(workspace):
    workspace.table('[tool.tiercel.services.api]\nready = ["true"]\nsecrets = ["SESAME"]')
    workspace.write("src/shop/__init__.py", "import os; raise ValueError(os.environ['SESAME'])")
    for _ in range(3):
        workspace.add_test("shop:unit", "pass")

    run = workspace.tiercel("test", env=DEBUG | {"SESAME": SECRET})

    assert "preloading shop failed: ValueError('***')" in run.stderr and SECRET not in run.text


def log_of(workspace, code, **variables):
    program = f"from tiercel.agent import log\n{code}"
    return logged(workspace.run(sys.executable, "-c", program, env=DEBUG | variables).stderr)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"https://me:{SECRET}@index.invalid/", "https://***@index.invalid/"),
        ("https://me:p@s/s@index.invalid", "https://***@index.invalid"),
        (f"at https://index.invalid/t/{SECRET}/simple now", "at https://index.invalid/*** now"),
        (f"postgresql://db.invalid:5432?password={SECRET}", "postgresql://db.invalid:5432/***"),
        ("file:///work/wheels", "file:///work/wheels"),
        ("it is from-a-variable", "it is ***"),
        ("it is hidden-by-name", "it is ***"),
        ("two\nlines \x1b[2J", r"two\nlines \x1b[2J"),
    ],
)
def test_a_line_holds_no_secret_and_no_control_character(empty, text, shown):
    code = f"log.debug('first'); log.hide(['hidden-by-name']); log.debug('%s', {text!r})"

    assert log_of(empty, code, UV_INDEX_OWN_PASSWORD="from-a-variable")[1] == f"__main__: {shown}"


def test_a_suppressed_error_is_logged(empty):
    code = "with log.suppress(KeyError): {}['gone']"

    assert log_of(empty, code) == ["__main__: suppressed KeyError: 'gone'"]


def test_another_value_is_refused(workspace):
    workspace.add_test("shop:unit", "pass")

    assert workspace.tiercel("test", env={"TIERCEL_LOG": "1"}).is_refusal('TIERCEL_LOG is "1"', '"debug"')


@pytest.mark.slow
def test_the_lines_leave_nothing_of_a_live_view_behind(workspace):
    workspace.add_test("shop:unit", "pass", WAIT)
    workspace.add_test("shop:e2e", "pass")

    with on_terminal(workspace, env=DEBUG) as terminal:
        terminal.until(lambda screen: "Running" in screen)
        workspace.write("go")

        assert terminal.wait() == 0
        assert re.findall(r"╭ (\S+)", terminal.text) == ["shop:unit", "shop:e2e"]
        assert logged(terminal.text) and "Running" not in terminal.text


def test_a_variable_that_the_configuration_sets_is_masked_by_its_name(workspace):
    workspace.table(f'[tool.tiercel.projects."shop:unit".env]\nset = {{ DB_PASSWORD = "{SECRET}" }}')
    workspace.add_file(
        "shop:unit", "@pytest.mark.parametrize('word', [os.environ['DB_PASSWORD']])\ndef test_it(word): 1 / 0"
    )

    lines = logged(workspace.tiercel("test", "--retries", "1", "--no-coverage", env=DEBUG).stderr)

    assert any("test_it[***]" in line for line in lines) and not any(SECRET in line for line in lines)
