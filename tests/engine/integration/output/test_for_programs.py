"""The line of JSON, and what GitHub Actions gets."""

import json
import re
import sys
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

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


def test_a_marker_gives_one_line_whatever_is_printed(workspace):
    workspace.write("delegate.py", DELEGATE)
    command = f"['{sys.executable}', 'delegate.py', '{{junit}}']"
    workspace.table(f'[tool.tiercel.projects."shop:contract".delegate]\ncommand = {command}')
    workspace.add_test("shop:unit", NOISY, FLAKY)
    workspace.add_test("shop:e2e", "os._exit(0)", "pass")

    done = workspace.tiercel("test", "--no-capture", "--retries", 1, "--view", "heatmap", env={"CLAUDECODE": "1"})

    document = checked(done)
    assert document["agent"] == "claude" and document["assertions"] == 4
    assert document["cases"] == {"total": 5, "passed": 3, "failed": 1, "skipped": 1, "cached": 0, "flaky": 1}
    assert document["flaky"] == ["tests/shop/unit/test_1.py::test_b"]
    assert all(shown in done.stderr for shown in ("raw", "child", "FLAKY", "▲", "passed on a retry, after: assert"))
    assert "assert" in ElementTree.parse(done.folder / "junit.xml").find(".//flakyFailure").get("message")


def test_reused_results_are_marked_everywhere_and_add_up_under_fail_fast(workspace):
    workspace.add_test("shop:unit", "assert checkout()")
    workspace.add_test("shop:integration", "assert 0", "pass")
    workspace.add_test("shop:e2e", "pass")
    workspace.tiercel("test", "shop:unit")

    done = workspace.tiercel("test", "--json", "--fail-fast")

    document = checked(done)
    assert document["cases"] == {"total": 3, "passed": 1, "failed": 1, "skipped": 1, "cached": 1, "flaky": 0}
    assert document["suites"] == {"total": 3, "passed": 1, "failed": 1, "skipped": 1}
    assert [batch.get("cached") for batch in document["batches"]] == [1, None, None]
    assert "PASS [  reused]" in done.stderr and "Reused 1 of 3 results" in done.stderr
    assert len(ElementTree.parse(done.folder / "junit.xml").findall(".//testcase[@cached='true']")) == 1
    assert "╰ 1 passed, 1 reused" in workspace.tiercel("test", "shop:unit", "--view", "heatmap").stdout


def test_what_runs_nothing_under_a_marker(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.write("coverage/lcov.info", "kept")
    marker = {"AI_AGENT": "mine"}

    nothing = workspace.tiercel("test", "none", env=marker)
    jsonschema.validate(nothing.json, result_schema())
    assert (nothing.exit_code, nothing.json["agent"], nothing.folder) == (0, "mine", None)
    assert workspace.read("coverage/lcov.info") == "kept"
    assert workspace.tiercel("test", "--list", env=marker).stdout.startswith("index")
    refused = workspace.tiercel("test", "--view", "heatmap", "--fail-fast", env=marker)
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


def test_github_gets_ten_annotations_a_summary_and_no_command_from_a_test(workspace, tmp_path):
    workspace.add_file("shop:unit", COMMANDING, "test_a,b.py")
    summary = tmp_path / "summary.md"
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(workspace.root.parent)}

    done = workspace.tiercel("test", "--no-capture", env=env | {"GITHUB_STEP_SUMMARY": str(summary)})

    commands = list(obeyed(done.stdout))
    assert "\n::error::forged" in done.stdout and len(commands) == 10
    start = f"::error file={workspace.root.name}/tests/shop/unit/test_a%2Cb.py,line=10,title=shop%3Aunit "
    assert all(command.startswith(start) for command in commands)
    assert "<script>%2C%250A]::AssertionError: 100%25%0A" in commands[1]
    assert done.stdout.startswith("    Testing") and done.last_line == "0 passed, 12 failed, 0 skipped"
    page = MarkdownIt("commonmark").enable("table").render(summary.read_text())
    assert page.count("<details>") == page.count("</pre>") == 12 and "<script" not in page
    assert "<td>shop:unit</td>" in page


@pytest.mark.slow
def test_the_job_summary_keeps_within_its_limit_and_the_json_holds_no_command(workspace, tmp_path):
    workspace.add_file("shop:unit", COMMANDING)
    summary = tmp_path / "summary.md"
    summary.write_text("x" * (2**20 - 3000))

    done = workspace.tiercel("test", "--json", env={"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)})

    assert summary.stat().st_size <= 2**20 and "The rest is left out" in summary.read_text()
    assert list(obeyed(done.stdout)) == [] and "##[error]x" in json.dumps(checked(done))
    assert len(list(obeyed(done.stderr))) == 10


@pytest.mark.slow
def test_verbosity_lifts_the_summarys_limits_and_warnings_are_shown(workspace):
    workspace.add_test("shop:unit", "import warnings; warnings.warn('old'); print(*range(900, 990), sep='\\n'); 1 / 0")

    brief, full = (workspace.tiercel("test", "--no-coverage", "--view", "summary", *more) for more in ([], ["-v"]))

    assert "| 940" not in brief.stdout and "| 940" in full.stdout
    assert re.search(r"Warned 1: tests/shop/unit/test_1.py:\d+: UserWarning: old", brief.stdout)
