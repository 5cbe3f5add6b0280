"""Projects that run on another runner, and hand back JUnit XML."""

import json
import shutil
import sys

import pytest

from support.extras import needs


def delegate(workspace, command, more=""):
    (workspace.root / "web").mkdir(exist_ok=True)
    workspace.table(
        f'[tool.tiercel.projects."web:unit".delegate]\ncwd = "web"\ncommand = {json.dumps(command)}\n{more}'
    )


def counts(run):
    return tuple(run.json["cases"][name] for name in ("passed", "failed", "skipped"))


def test_node(workspace):
    needs("node", shutil.which("node"))
    workspace.write(
        "web/sum.test.js",
        """
        const { test, describe, it } = require("node:test");
        const assert = require("node:assert");
        test("adds <&>", () => {});
        test("later", { skip: "not yet" }, () => {});
        test("planned", { todo: true }, () => assert.fail());
        describe("sums", () => {
          it("works", () => {});
          it("carries", () => assert.strictEqual(1 + 1, 3));
        });
        """,
    )
    delegate(workspace, ["node", "--test", "--test-reporter=junit", "--test-reporter-destination={junit}"])
    workspace.add_test("shop:e2e", "pass")

    run = workspace.tiercel("test", "--json")

    assert list(run.statuses.items()) == [("shop:e2e", "passed"), ("web:unit", "failed")]
    assert counts(run) == (3, 1, 2)
    assert [one["id"] for one in run.json["failures"]] == ["sums::carries"]
    assert run.outcomes["adds <&>"] == "passed"


def test_pytest_as_a_delegate(workspace):
    workspace.write(
        "web/test_web.py",
        """
        import pytest
        def test_good(): pass
        def test_bad(): assert "a" == "b"
        def test_error(absent): pass
        @pytest.mark.skip
        def test_skip(): pass
        """,
    )
    delegate(workspace, [sys.executable, "-m", "pytest", "--junitxml={junit}"])

    run = workspace.tiercel("test", "web", "--json")

    assert (run.exit_code, counts(run), run.json["coverage"]) == (1, (1, 2, 1), None)
    assert run.outcomes == {
        "test_good": "passed",
        "test_bad": "failure",
        "test_error": "error",
        "test_skip": "skipped",
    }


def test_ctest_with_a_set_up_command(workspace):
    needs("ctest", shutil.which("ctest"))
    workspace.write(
        "web/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.21)
        project(web NONE)
        enable_testing()
        add_test(NAME good COMMAND true)
        add_test(NAME bad COMMAND sh -c "echo sorry; exit 1")
        add_test(NAME off COMMAND true)
        set_tests_properties(off PROPERTIES DISABLED ON)
        """,
    )
    delegate(
        workspace,
        ["ctest", "--test-dir", "out", "--output-junit", "{junit}"],
        'setup = [["cmake", "-B", "out"]]',
    )

    run = workspace.tiercel("test", "web", "--json")

    assert (run.statuses, counts(run)) == ({"web:unit": "failed"}, (1, 1, 1))
    assert "| sorry" in run.stderr


GOOD = '<testsuite><testcase name="a"/></testsuite>'
BOMB = '<!DOCTYPE a [<!ENTITY e0 "xxxxxxxxxx">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("true", "error", "JUnit XML is missing"),
        (": > $1", "error", "JUnit XML is empty"),
        ("echo '<testsuites/>' > $1", "error", "JUnit XML is empty"),
        ("echo '<testsuite><testcase' > $1", "error", "JUnit XML is malformed"),
        ("echo '<html><testcase/></html>' > $1", "error", "JUnit XML is malformed"),
        ("""echo '<testsuite failures="2"><testcase/></testsuite>' > $1""", "error", "counts 2 failures"),
        (f"echo '{BOMB}]><testsuite>&e9;</testsuite>' > $1", "error", "JUnit XML is malformed"),
        ("truncate -s 65M $1", "error", "JUnit XML is oversized"),
        (f"echo '{GOOD}' > $1; exit 3", "error", "exited with code 3"),
        (f"echo '{GOOD}' > $1; kill -9 $$", "killed", "SIGKILL"),
        ("""echo '<testsuite><testcase><failure/></testcase></testsuite>' > $1""", "failed", "1 failed"),
        (f"mkdir $1; echo '{GOOD}' | tee $1/a.xml > $1/b.xml; setsid sleep 999 &", "passed", "2 passed"),
        ("sleep 999", "timeout", "passed its limit"),
    ],
    ids=lambda value: value[:30],
)
def test_what_a_delegate_hands_back_decides_its_status(workspace, script, status, words):
    delegate(workspace, ["sh", "-c", script, "sh", "{junit}"])

    run = workspace.tiercel("test", "web", "--batch-timeout", "0.01" if status == "timeout" else "1")

    assert (run.statuses, run.exit_code) == ({"web:unit": status}, int(status != "passed"))
    assert words in run.stdout


def test_a_failed_set_up_or_a_missing_program_is_an_error(workspace):
    delegate(workspace, ["true"], 'setup = [["no-such-program-here", "a b"]]')

    run = workspace.tiercel("test", "web")

    assert run.statuses == {"web:unit": "error"} and "no-such-program-here could not be started" in run.stdout
