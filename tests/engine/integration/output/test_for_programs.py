"""The line of JSON, and what GitHub Actions gets."""

import json
import re
import sys
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from support.workspace import Workspace
from tiercel.output.json_output import result_schema

NOISY = "print('{}'); os.write(1, b'raw\\n'); subprocess.run(['echo', 'child']); assert True; assert 1"
FLAKY = "first = not Path('tried').exists(); Path('tried').touch(); assert not first"
DELEGATE = "import sys; print('{}'); open(sys.argv[1], 'w').write('<testsuite><testcase name=\"t\"/></testsuite>')"
COMMANDING = r"""
@pytest.mark.parametrize("name", ["##[error]x", "<script>,%0A", *"abcdefghij"])
def test_it(name):
    print("::error::forged\n\n</pre><script>")
    assert False, "100%\n::add-mask::x\r::warning::y"
"""


def checked(done):
    document = done.json
    jsonschema.validate(document, result_schema())
    for counts in (document["suites"], document["cases"]):
        assert counts["total"] == counts["passed"] + counts["failed"] + counts["skipped"]
    cases = document["cases"]
    assert f"\n{cases['passed']} passed, {cases['failed']} failed, {cases['skipped']} skipped\n" in done.stderr
    assert ("failures" in document) == (done.exit_code != 0)
    return document


@pytest.fixture(scope="module")
def noisy(shop_root):
    """A coding agent's run, in which tests and a delegate print, one test is flaky and one crashes; and its JUnit."""
    workspace = Workspace(shop_root).as_shop()
    workspace.write("delegate.py", DELEGATE)
    command = f"['{sys.executable}', 'delegate.py', '{{junit}}']"
    workspace.table(f'[tool.tiercel.projects."shop:contract".delegate]\ncommand = {command}')
    workspace.add_test("shop:unit", NOISY, FLAKY)
    workspace.add_test("shop:e2e", "os._exit(0)", "pass")
    done = workspace.tiercel("test", "--no-capture", "--retries", 1, "--view", "heatmap", env={"CLAUDECODE": "1"})
    return done, ElementTree.parse(done.folder / "junit.xml")


def test_a_coding_agent_gets_one_line_whatever_is_printed(noisy):
    done, _ = noisy

    assert checked(done)["agent"] == "claude"
    assert "raw" in done.stderr and "child" in done.stderr


def test_the_json_counts_cases_and_assertions(noisy):
    done, _ = noisy

    assert done.json["cases"] == {"total": 5, "passed": 3, "failed": 1, "skipped": 1, "cached": 0, "flaky": 1}
    assert done.json["assertions"] == 4


def test_a_flaky_pass_is_marked_in_every_output(noisy):
    done, junit = noisy

    assert done.json["flaky"] == ["tests/shop/unit/test_1.py::test_b"]
    assert all(shown in done.stderr for shown in ("FLAKY", "▲", "passed on a retry, after: assert"))
    assert "assert" in junit.find(".//flakyFailure").get("message")


@pytest.fixture(scope="module")
def partly_reused(shop_root):
    """A run that reuses one project, fails fast in the next and never starts the last; its JUnit; and a heatmap."""
    workspace = Workspace(shop_root).as_shop()
    workspace.add_test("shop:unit", "assert checkout()")
    workspace.add_test("shop:integration", "assert 0", "pass")
    workspace.add_test("shop:e2e", "pass")
    workspace.tiercel("test", "shop:unit")
    done = workspace.tiercel("test", "--json", "--fail-fast")
    junit = ElementTree.parse(done.folder / "junit.xml")
    return done, junit, workspace.tiercel("test", "shop:unit", "--view", "heatmap").stdout


@pytest.mark.slow
def test_the_counts_add_up_under_fail_fast(partly_reused):
    document = checked(partly_reused[0])

    assert document["cases"] == {"total": 3, "passed": 1, "failed": 1, "skipped": 1, "cached": 1, "flaky": 0}
    assert document["suites"] == {"total": 3, "passed": 1, "failed": 1, "skipped": 1}


@pytest.mark.slow
def test_a_reused_result_is_marked_in_every_output(partly_reused):
    done, junit, heatmap = partly_reused

    assert [batch.get("cached") for batch in done.json["batches"]] == [1, None, None]
    assert "PASS [  reused]" in done.stderr and "Reused 1 of 3 results" in done.stderr
    assert len(junit.findall(".//testcase[@cached='true']")) == 1
    assert "╰ 1 passed, 1 reused" in heatmap


def test_an_empty_selection_gives_a_coding_agent_a_result_and_changes_nothing(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.write("coverage/lcov.info", "kept")

    nothing = workspace.tiercel("test", "none", env={"AI_AGENT": "mine"})

    jsonschema.validate(nothing.json, result_schema())
    assert (nothing.exit_code, nothing.json["agent"], nothing.folder) == (0, "mine", None)
    assert workspace.read("coverage/lcov.info") == "kept"


def test_a_coding_agent_gets_the_list_as_text(workspace):
    workspace.add_test("shop:unit", "pass")

    assert workspace.tiercel("test", "--list", env={"AI_AGENT": "mine"}).stdout.startswith("index")


def test_a_refused_run_prints_no_json(workspace):
    workspace.add_test("shop:unit", "pass")

    refused = workspace.tiercel("test", "--view", "heatmap", "--fail-fast", env={"AI_AGENT": "mine"})

    assert refused.is_refusal("--fail-fast") and refused.stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "marker", "agent"),
    [
        ("nox -s unit", "GEMINI_CLI", "gemini"),
        ("doit coverage:shop", "CODEX_THREAD_ID", "codex"),
        ("doit test:shop --json", "OTHER", None),
        ("doit coverage:none", "CLAUDECODE", "claude"),
        ("build web --coverage", "CLAUDECODE", "claude"),
    ],
)
def test_each_front_end_gives_the_one_line(workspace, command, marker, agent):
    workspace.write("noxfile.py", "import tiercel.nox\ntiercel.nox.register()")
    workspace.write("dodo.py", "from tiercel.doit import *")
    workspace.table('[tool.tiercel.deploys.web]\nclients = ["c"]')
    workspace.table('[tool.tiercel.clients.c.docs]\ncoverage = [{id = "shop", suite = "shop"}]')
    workspace.add_test("shop:unit", NOISY)
    workspace.commit()

    done = workspace.run(*command.split(), env={marker: "1"})

    assert (done.exit_code, done.json["result"], done.json["agent"]) == (0, "passed", agent)


def obeyed(log):
    """The workflow commands that GitHub's runner would take from a log."""
    token = None
    for line in re.split(r"[\r\n]", log):
        if token:
            token = None if line == f"::{token}::" else token
        elif line.startswith("::stop-commands::"):
            token = line.rpartition("::")[2]
        elif line.lstrip().startswith("::") or "##[" in line:
            yield line
    assert token is None


@pytest.fixture(scope="module")
def on_github(shop_root, tmp_path_factory):
    """A run whose twelve failures print workflow commands and HTML, and its job summary."""
    workspace = Workspace(shop_root).as_shop()
    workspace.add_file("shop:unit", COMMANDING, "test_a,b.py")
    summary = tmp_path_factory.mktemp("github") / "summary.md"
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(shop_root.parent), "GITHUB_STEP_SUMMARY": str(summary)}
    return workspace.tiercel("test", "--no-capture", env=env), summary.read_text()


def test_github_obeys_ten_annotations_and_no_command_from_a_test(on_github, shop_root):
    done, _ = on_github

    commands = list(obeyed(done.stdout))

    assert "\n::error::forged" in done.stdout and len(commands) == 10
    start = f"::error file={shop_root.name}/tests/shop/unit/test_a%2Cb.py,line=10,title=shop%3Aunit "
    assert all(command.startswith(start) for command in commands)
    assert "<script>%2C%250A]::AssertionError: 100%25%0A" in commands[1]


def test_on_github_the_first_and_last_lines_are_the_usual_ones(on_github):
    done, _ = on_github

    assert done.stdout.startswith("    Testing") and done.last_line == "0 passed, 12 failed, 0 skipped"


def test_the_job_summary_shows_each_failure_as_text(on_github):
    page = MarkdownIt("commonmark").enable("table").render(on_github[1])

    assert page.count("<details>") == page.count("</pre>") == 12 and "<script" not in page
    assert "<td>shop:unit</td>" in page


@pytest.mark.slow
def test_the_job_summary_keeps_within_githubs_limit(workspace, tmp_path):
    workspace.add_file("shop:unit", COMMANDING)
    summary = tmp_path / "summary.md"
    summary.write_text("x" * (2**20 - 3000))

    workspace.tiercel("test", env={"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)})

    assert summary.stat().st_size <= 2**20 and "The rest is left out" in summary.read_text()


@pytest.mark.slow
def test_on_github_the_json_holds_no_command(workspace):
    workspace.add_file("shop:unit", COMMANDING)

    done = workspace.tiercel("test", "--json", env={"GITHUB_ACTIONS": "true"})

    assert list(obeyed(done.stdout)) == [] and "##[error]x" in json.dumps(checked(done))
    assert len(list(obeyed(done.stderr))) == 10


@pytest.mark.slow
def test_verbosity_lifts_the_summarys_limits(workspace):
    workspace.add_test("shop:unit", "print(*range(900, 990), sep='\\n'); 1 / 0")

    brief, full = (workspace.tiercel("test", "--no-coverage", "--view", "summary", *more) for more in ([], ["-v"]))

    assert "| 940" not in brief.stdout and "| 940" in full.stdout


@pytest.mark.slow
def test_the_summary_shows_pytests_warnings(workspace):
    workspace.add_test("shop:unit", "import warnings; warnings.warn('old')")

    done = workspace.tiercel("test", "--no-coverage", "--view", "summary")

    assert re.search(r"Warned 1: tests/shop/unit/test_1.py:\d+: UserWarning: old", done.stdout)
