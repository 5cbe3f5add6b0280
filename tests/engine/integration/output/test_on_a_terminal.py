"""The views, the chooser and the debugger, as a person meets them."""

import re
import signal
import sys

import pytest

from support.views.terminal import WAIT, is_restored, on_terminal

MANY = """
import sys
marks = {5000: '<failure message="boom"/>'}
cases = (f'<testcase name="t{n}">{marks.get(n, "")}</testcase>' for n in range(20_000))
open(sys.argv[1], "w").write(f"<testsuite>{''.join(cases)}</testsuite>")
"""


def send(terminal, key_or_signal):
    if isinstance(key_or_signal, str):
        terminal.type(key_or_signal)
    else:
        terminal.process.send_signal(key_or_signal)


def cards(text):
    return re.findall(r"╭ (\S+)", text)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [60, 160])
def test_the_heatmap_shows_a_failure_as_it_happens_and_survives_a_resize(workspace, columns):
    workspace.add_test("shop:unit", "pass", "assert 1 == 2", "pytest.skip()")
    workspace.add_test("shop:e2e", "pass", WAIT)

    with on_terminal(workspace, columns=columns) as terminal:
        live = terminal.until(lambda screen: "1/2 │" in screen and "Running" in screen)
        assert "FAIL" in live and "assert 1 == 2" in live and "■✖○" in live and "■·" in live
        terminal.resize(44, 24)
        terminal.until(lambda screen: {len(line) for line in screen.splitlines() if line.endswith("╮")} == {43})
        workspace.write("go")

        assert terminal.wait() == 1
        assert cards(terminal.text) == ["shop:unit", "shop:e2e"]
        assert "PASS" not in terminal.text and "Running" not in terminal.text
        assert terminal.text.endswith("\n3 passed, 1 failed, 1 skipped") and is_restored(terminal)


@pytest.mark.parametrize(
    ("view", "stop", "code"),
    [("heatmap", signal.SIGINT, 130), ("list", signal.SIGINT, 130), ("summary", signal.SIGTERM, 143)],
)
@pytest.mark.slow
def test_an_interrupted_run_leaves_the_terminal_as_it_was(workspace, view, stop, code):
    workspace.add_test("shop:unit", "pass", f"try:\n    time.sleep(100)\nfinally:\n    {WAIT}")
    workspace.add_test("shop:e2e", "pass")

    with on_terminal(workspace, "--view", view, env={"NO_COLOR": "1"}) as terminal:
        terminal.until(lambda screen: re.search(r"Running \d:\d\d +1 passed", screen))
        send(terminal, "\x03" if stop == signal.SIGINT else stop)
        terminal.until("Ctrl+C again kills")
        workspace.write("go")

        assert terminal.wait() == code
        assert "Stopping" not in terminal.text and "interrupted" in terminal.text
        assert ("PASS" in terminal.text, bool(cards(terminal.text))) == (view == "list", view == "heatmap")
        assert is_restored(terminal) and not re.search(rb"\x1b\[[\d;]*m", terminal.raw)


@pytest.mark.slow
def test_a_resumed_run_has_cards_for_the_batches_that_stand(workspace):
    workspace.add_test("shop:unit", "pass", "pass")
    workspace.add_test("shop:e2e", f"if 'DIE' in os.environ: os._exit(1)\n{WAIT}")
    workspace.tiercel("test", "--no-coverage", env={"DIE": "1"})

    with on_terminal(workspace, "--resume", "--diagnose") as terminal:
        assert "╰ 2 passed" in terminal.until("0/1 │")
        workspace.write("go")

        assert terminal.wait() == 0
        assert re.search(r"\nproject +memory +CPU +environment +start-up +collection +tests\n", terminal.text)


@pytest.mark.slow
def test_more_projects_than_rows_and_20_000_cases_fit(workspace):
    workspace.write("many.py", MANY)
    command = f"['{sys.executable}', 'many.py', '{{junit}}']"
    workspace.table(f'[tool.tiercel.projects."shop:contract"]\ngroup-order = 3\ndelegate.command = {command}')
    for number in range(12):
        workspace.table(f'[tool.tiercel.projects."shop:e2e:a{number}"]\ngroup-order = 4\ndelegate.cwd = "absent"')
        workspace.table("delegate.command = ['true']\ndelegate.optional = true")
    workspace.table('[tool.tiercel.projects."shop:integration"]')
    workspace.add_test("shop:integration", WAIT)

    with on_terminal(workspace, columns=60, rows=16) as terminal:
        live = terminal.until("0/1 │")
        assert cards(live)[-1] == "shop:integration" and re.search(r"\d+ more above", live)
        workspace.write("go")

        assert terminal.wait() == 1
        assert len(cards(terminal.text)) == len(set(cards(terminal.text))) == 14
        assert "20000/20000 ■=200" in terminal.text and terminal.text.count("■✖■") == 1


@pytest.mark.slow
def test_a_targeted_run_is_a_list_in_which_a_breakpoint_works(workspace):
    workspace.add_test("shop:unit", "answer = 6 * 7\nbreakpoint()")

    with on_terminal(workspace, "--no-capture") as terminal:
        terminal.until("(Pdb)")
        terminal.type("p answer + 1\n")
        terminal.until("43\n")
        terminal.type("continue\n")

        assert terminal.wait() == 0
        assert "PASS" in terminal.text and is_restored(terminal)
        assert b"\x1b[J" not in terminal.raw


@pytest.fixture
def three_levels(workspace):
    for level in ("unit", "contract", "e2e"):
        workspace.add_test(f"shop:{level}", "pass")


@pytest.mark.usefixtures("three_levels")
def test_pick_filters_moves_and_marks(workspace):
    with on_terminal(workspace, "--pick", "--list") as terminal:
        terminal.until("8 of 8")
        terminal.type("shop:x\x7f \x1b[B\x1b[B \r")

        assert terminal.wait() == 0
        assert re.findall(r"shop:\w+", terminal.text) == ["shop:unit", "shop:e2e"] and is_restored(terminal)


@pytest.mark.slow
@pytest.mark.usefixtures("three_levels")
def test_pick_runs_the_first_match(workspace):
    with on_terminal(workspace, "--pick") as terminal:
        terminal.until("8 of 8")
        terminal.type("e2\r")

        assert terminal.wait() == 0
        assert terminal.text.startswith("    Testing e2e: 1 project")


@pytest.mark.usefixtures("three_levels")
def test_pick_without_a_terminal_lists_the_choices(workspace):
    assert workspace.tiercel("test", "--pick").is_refusal("needs a terminal", "shop:contract")


@pytest.mark.parametrize("how", ["\x1b", "\x03", signal.SIGTERM])
@pytest.mark.slow
def test_leaving_the_chooser_runs_nothing(workspace, how):
    workspace.add_test("shop:unit", "pass")

    with on_terminal(workspace, "--pick") as terminal:
        terminal.until("Enter runs")
        send(terminal, how)

        assert terminal.wait() == (143 if how == signal.SIGTERM else 130)
        assert terminal.text.strip() == "Interrupted." and is_restored(terminal)


@pytest.mark.slow
def test_bash_completes_selectors_across_colons_and_commas(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.add_test("shop:e2e", "pass")
    workspace.write("rc", "PS1='$ '\neval \"$(tiercel completion bash)\"\n")
    env = {"HISTFILE": "/dev/null", "INPUTRC": "/dev/null"}

    with on_terminal(workspace, program=("bash", "--rcfile", "rc"), env=env) as terminal:
        terminal.until("$")
        for typed, completed in [
            ("tiercel test shop:u", "tiercel test shop:unit"),
            ("e2e,shop:e", "e2e,shop:e2e"),
            ("--view hea", "--view heatmap"),
            ("pyproj", "pyproject.toml"),
        ]:
            terminal.type(f"{typed}\t")
            assert terminal.until(completed, seconds=30)


@pytest.mark.slow
def test_building_an_environment_shows_progress(empty):
    empty.as_shop().add_test("shop:unit", "pass")
    empty.write("pyproject.toml", empty.read("pyproject.toml").replace("pythonpath", "install = true\npythonpath"))
    empty.table("[build-system]\nrequires = []\nbuild-backend = 'held'\nbackend-path = ['.']")
    empty.write("held.py", f"import time\nfrom pathlib import Path\n{WAIT}\nraise SystemExit('no')")

    with on_terminal(empty) as terminal:
        terminal.until(lambda screen: re.search(r"Building 0:\d\d +environment of shop:unit", screen))
        empty.write("go")

        assert terminal.wait() == 2
        assert terminal.text.count("Building environment") == 1 and not re.search(r"Building 0:", terminal.text)
        assert is_restored(terminal)
