"""Coverage of children, and text that must stay text."""

import json
from xml.etree import ElementTree

import pytest

from support.pythons import interpreter

CALL = "import shop; shop.discount(True)"
WAITS = f"{CALL}; print(); import time; time.sleep(99)"
MULTIPROCESSING = (
    "import multiprocessing as m; p = m.get_context('{}').Process(target=discount, args=[True]); p.start(); p.join()"
)
CHILDREN = {
    "subprocess": f"subprocess.run([sys.executable, '-c', {CALL!r}], cwd='/', check=True)",
    "by name": f"subprocess.run('python -c \"{CALL}\"', shell=True, check=True)",
    "os._exit": f"subprocess.run([sys.executable, '-c', {CALL + '; import os; os._exit(0)'!r}])",
    "exec": f"""subprocess.run([sys.executable, '-c', "{CALL}; import os; os.execv('/bin/true', ['true'])"])""",
    "SIGTERM": f"""
        child = subprocess.Popen([sys.executable, '-uc', {WAITS!r}], stdout=-1)
        child.stdout.readline(); child.terminate()
        assert child.wait() == -signal.SIGTERM
    """,
    "left running": f"""
        child = subprocess.Popen([sys.executable, '-uc', {WAITS!r}], stdout=-1)
        child.stdout.readline()
    """,
    "grandchild": f"""subprocess.run([sys.executable, '-c', "import os; os.system('python -c \\\\'{CALL}\\\\'')"])""",
    "fork": "if not os.fork(): discount(True); os._exit(0)\nos.wait()",
    "preexec_fn": "subprocess.run(['true'], preexec_fn=os.setsid); discount(True)",
    "thread": "import threading; t = threading.Thread(target=discount, args=[True]); t.start(); t.join()",
    "atexit": "import atexit; atexit.register(discount, True)",
    "pool": "import multiprocessing as m\nwith m.get_context('fork').Pool(2) as pool: pool.map(discount, [True])",
    **{method: MULTIPROCESSING.format(method) for method in ("spawn", "forkserver")},
}


@pytest.mark.slow
@pytest.mark.parametrize("way", CHILDREN)
def test_code_that_runs_only_in_a_child_is_covered(workspace, way):
    workspace.table('[tool.tiercel.coverage]\nchildren = "strict"')
    workspace.add_test("shop:e2e", CHILDREN[way])

    assert workspace.tiercel("test").exit_code == 0
    assert workspace.coverage()["missing_lines"] == [2, 8]


@pytest.mark.parametrize(
    "arguments", [["--env", "current"], ["--coverage-driver", "ctrace"]], ids=lambda given: given[1]
)
def test_children_are_covered_in_the_active_interpreter_and_by_coverages_own_tracer(workspace, arguments):
    workspace.add_test("shop:unit", CHILDREN["subprocess"], "if not os.fork(): checkout(); os._exit(0)\nos.wait()")

    assert workspace.tiercel("test", *arguments).exit_code == 0
    assert workspace.coverage()["missing_lines"] == [8]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "subprocess.run([sys.executable, '-c', 'import os; os.kill(os.getpid(), 9)'])",
            "ended without handing in",
        ),
        ("subprocess.run([sys.executable, '-c', 'pass'], env={})", "its environment lacks TIERCEL_PROBE"),
        ("subprocess.run([sys.executable, '-S', '-c', 'pass'])", "turn off start-up code"),
        ("subprocess.run([sys.executable, '-W', 'error', '-X', 'dev', '-S', '-c', 'pass'])", "turn off start-up code"),
    ],
)
def test_a_child_that_leaves_no_data_is_named_and_is_an_error_if_strict(workspace, body, words):
    workspace.add_test("shop:unit", body)

    lenient = workspace.tiercel("test")
    bound = workspace.report()["lower_bound"]
    workspace.table('[tool.tiercel.coverage]\nchildren = "strict"')

    assert (lenient.exit_code, bound) == (0, True)
    assert words in lenient.stdout and "a lower bound" in lenient.stdout
    assert workspace.tiercel("test").statuses == {"shop:unit": "error"}


def test_sigterm_behaves_as_it_does_without_coverage(workspace):
    child = f"import signal, sys, time; signal.signal(15, lambda *_: sys.exit(7)); {CALL}; print(); time.sleep(99)"
    workspace.add_test(
        "shop:unit",
        """
        heard = []
        assert signal.signal(signal.SIGTERM, lambda *_: heard.append(1)) == signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)
        assert heard
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        """,
        f"""
        child = subprocess.Popen([sys.executable, '-uc', {child!r}], stdout=-1)
        child.stdout.readline(); child.terminate()
        assert child.wait() == 7
        """,
        """
        import multiprocessing
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[99])
            child.start(); child.terminate(); child.join()
            assert child.exitcode == -signal.SIGTERM
        """,
    )

    assert workspace.tiercel("test").last_line == "3 passed, 0 failed, 0 skipped"
    assert workspace.coverage()["missing_lines"] == [2, 8]


def test_a_pytest_inside_a_test_is_left_alone(workspace):
    workspace.write("sample/test_inner.py", "def test_inner(): assert 0")
    workspace.add_test(
        "shop:unit",
        "assert subprocess.run([sys.executable, '-m', 'pytest', 'sample']).returncode == 1",
        "assert pytest.main(['sample']) == 1",
    )

    assert workspace.tiercel("test").outcomes == {"test_a": "passed", "test_b": "passed"}


def test_what_a_test_prints_or_is_named_stays_text(workspace):
    workspace.table(
        "[tool.pytest.ini_options]\ndisable_test_id_escaping_and_forfeit_all_rights_to_community_support = true"
    )
    workspace.add_file(
        "shop:unit",
        r"""
        @pytest.mark.parametrize("text", ["<script>&]]>\x1b[2J\n"])
        def test_it(text):
            os.write(1, b"\x00\x1b[31m\xff\xfe]]>\n::error::boom\n")
            pytest.fail("<b>\x00\x1b]0;title\x07\udc80\u2028")
        """,
    )

    run = workspace.tiercel("test", "--json")

    (case,) = ElementTree.parse(run.folder / "junit.xml").iter("testcase")
    assert case.get("name") == "test_it[<script>&]]>\\x1b[2J\n]"
    assert case.find("failure").get("message").startswith("Failed: <b>\\x00\\x1b")
    assert run.json["failures"][0]["id"].endswith("[<script>&]]>\x1b[2J\n]")
    assert not {"\x00", "\x1b", "\x07"} & set(run.stderr)
    assert not any(line.lstrip().startswith("::") for line in run.stderr.splitlines())
    assert json.loads(workspace.read("coverage/coverage-final.json"))


@pytest.mark.slow
def test_a_test_that_prints_a_gibibyte_leaves_the_runner_small_and_the_summary_short(workspace):
    workspace.add_test("shop:unit", "for _ in range(1024): os.write(1, (b'x' * 1023 + b'\\n') * 1024)\nassert 0")
    workspace.table('[tool.pytest.ini_options]\naddopts = "-s"')

    run = workspace.tiercel("test")

    assert run.statuses == {"shop:unit": "failed"}
    assert (run.folder / "logs/batch-001.log").stat().st_size > 1 << 30
    assert run.manifest["runner"]["peak_memory_bytes"] < 150 << 20
    assert len(run.stdout) < 30_000
    (run.folder / "logs/batch-001.log").unlink()


def test_captured_output_is_capped_for_each_test(workspace):
    workspace.add_test("shop:unit", "print('first'); print('x' * (50 << 20)); print('last'); assert 0")

    run = workspace.tiercel("test")

    assert "| first" in run.stdout and "| last" in run.stdout and len(run.stdout) < 10_000
    assert sum(map(len, workspace.contents(run.folder).values())) < 1 << 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("python", "release", "driver"),
    [
        ("3.11", "7.6.0", "ctrace"),
        ("3.11", "7.13.0", "ctrace"),
        ("3.14", "7.13.0", "auto"),
        ("3.14", "7.18.0", "native"),
    ],
)
def test_the_numbers_hold_under_the_users_pin_of_coverage(empty, python, release, driver):
    empty.as_shop()
    empty.table(
        f'[tool.tiercel.domains.shop.env]\npython = "{interpreter(python)}"\nrequirements = ["coverage=={release}"]'
    )
    empty.add_test("shop:unit", CHILDREN["subprocess"], "checkout()")

    assert empty.tiercel("test", "--coverage-driver", driver).exit_code == 0
    assert (empty.coverage()["missing_lines"], empty.coverage()["missing_branches"]) == ([8], [[6, 8]])
    assert not empty.report()["lower_bound"]


def test_where_native_cannot_be_exact_auto_says_why_and_asking_for_it_is_refused(workspace):
    workspace.write(".coveragerc", "[run]\ndynamic_context = test_function")
    workspace.add_test("shop:unit", "checkout()")

    assert "measured with ctrace: coverage.py's dynamic_context" in workspace.tiercel("test").stdout
    assert workspace.coverage()["missing_lines"] == [6, 7, 8]
    assert workspace.tiercel("test", "--coverage-driver", "native").is_refusal("cannot be exact", "dynamic_context")


@pytest.mark.slow
def test_a_pool_that_terminates_its_workers_never_hangs(workspace):
    """About one in a hundred of these SIGTERMs lands just before the worker blocks."""
    workspace.table('[tool.tiercel.coverage]\nchildren = "strict"')
    pool = "multiprocessing.get_context('fork').Pool(2)"
    workspace.add_test(
        "shop:e2e", f"import multiprocessing\nfor _ in range(200):\n    with {pool} as pool: pool.map(abs, [1])"
    )

    assert workspace.tiercel("test", "--batch-timeout", "1").exit_code == 0
