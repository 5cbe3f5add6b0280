"""A session fixture is set up once for each worker, unless nobody could tell that it is repeated."""

import json

import pytest

from support.sessions import LOG, TWO_WORKERS, logged, plain, sessions

APART = ["test_1.py", "test_2.py", "test_3.py", "test_4.py"]
TOGETHER = ["+".join(APART)]
THREAD = "import threading\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()"
PARTS = "".join(f"def part_{number}():\n    return {number}\n\n\n" for number in range(1, 5))


def fixture(workspace, body, arguments="", autouse=True):
    decorator = f"@pytest.fixture(scope='session', autouse={autouse})"
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    workspace.write("tests/conftest.py", f"import os, time, pytest\n{LOG}\n{decorator}\ndef db({arguments}):\n{lines}")


def add_files(workspace, extra="pass", arguments=""):
    workspace.write("src/shop/parts.py", PARTS)
    for number in range(1, 5):
        body = f"    assert part_{number}() == {number}\n    {extra}\n"
        workspace.add_file("shop:unit", f"from shop.parts import *\ndef test_{number}({arguments}):\n{body}")


def test_a_slow_one_is_shared_and_an_edit_still_reruns_only_its_file(workspace):
    fixture(workspace, "time.sleep(0.4)\nyield time.time()")
    add_files(workspace, "record_property('made', db)", "db, record_property")

    run = workspace.tiercel("test")
    covered = workspace.coverage("src/shop/parts.py")
    workspace.write("src/shop/parts.py", PARTS.replace("return 3", "return 0"))
    again = workspace.tiercel("test")

    pieces = json.loads((run.folder / "results/batch-001.json").read_text())["pieces"]
    assert len({str(case["properties"]) for piece in pieces for case in piece.get("cases", ())}) == 1
    assert (sessions(run), run.last_line, covered["missing_lines"]) == (APART, "4 passed, 0 failed, 0 skipped", [])
    assert sessions(again) == ["test_1.py*", "test_2.py*", "test_3.py", "test_4.py*"]
    assert again.last_line == "3 passed, 1 failed, 0 skipped"


@pytest.mark.slow
def test_a_file_depends_on_the_first_file_and_on_the_others_imports_but_on_no_other_test(workspace):
    fixture(workspace, "time.sleep(0.4)")
    add_files(workspace)
    second, third = (f"tests/shop/unit/test_{number}.py" for number in (2, 3))
    workspace.write(third, "import test_4\ndef test_it(): test_4.test_4()")
    workspace.tiercel("test")

    def reused_after(file, old, new):
        before = workspace.read(file)
        workspace.write(file, before.replace(old, new))
        pieces = workspace.tiercel("why", "--json").json["projects"][0]["pieces"]
        workspace.write(file, before)
        return "".join(piece["name"][-4] for piece in pieces[1:] if piece["reused"])

    assert reused_after("src/shop/parts.py", "return 2", "return 0") == "134"
    assert reused_after("src/shop/parts.py", "return 1", "return 0") == ""
    assert reused_after(second, "    pass", "    pass\ndef test_new(): pass") == "134"
    assert reused_after(second, "== 2", "== 0") == "134"
    assert reused_after(second, "def test_2", "part_3()\ndef test_2") == ""
    assert "3" not in reused_after("tests/shop/unit/test_4.py", "== 4", "== 0")


@pytest.mark.slow
def test_tests_that_a_plugin_puts_last_stay_after_the_others_of_every_file(workspace, tmp_path):
    fixture(workspace, "log('up')\nyield ['seed']")
    plugin = "def pytest_collection_modifyitems(items): items.sort(key=lambda item: item.name)"
    for _ in range(3):
        workspace.add_file("shop:unit", "def test_reads(db): assert db\ndef test_wipes(db): db.clear()")
    (tmp_path / "staging.py").write_text(plugin)  # outside the workspace, as if it were installed
    loading = f"import sys; sys.path.append({str(tmp_path)!r})\npytest_plugins = ['staging']\n"
    workspace.write("tests/conftest.py", loading + workspace.read("tests/conftest.py"))

    run = workspace.tiercel("test")

    assert (run.last_line, logged(workspace)) == ("6 passed, 0 failed, 0 skipped", ["up"])


@pytest.mark.slow
def test_a_test_that_imports_others_by_a_computed_name_depends_on_their_tests(workspace):
    fixture(workspace, "time.sleep(0.4)")
    add_files(workspace)
    workspace.add_file("shop:unit", "def test_it(): assert not hasattr(__import__('test_' + str(3)), 'test_new')")
    workspace.tiercel("test")
    workspace.write(file := "tests/shop/unit/test_3.py", workspace.read(file) + "def test_new(): pass")

    assert workspace.tiercel("test").last_line == "5 passed, 1 failed, 0 skipped"


@pytest.mark.slow
def test_what_the_first_file_does_and_undoes_reaches_no_other(workspace):
    fixture(workspace, "log('up')\nyield []")
    for text in ("def test_a(db): db.append(1)\ndef test_b(db): db.pop()", *["def test_it(db): assert not db"] * 2):
        workspace.add_file("shop:unit", text)

    assert (workspace.tiercel("test").last_line, logged(workspace)) == ("4 passed, 0 failed, 0 skipped", ["up"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "events"),
    [
        ("yield (seen := [])\nif seen: open('log', 'w').write(str(len(seen)))", ["3"]),
        ("log('up')\nyield (seen := [])\nif seen: open('log', 'w').write(str(len(seen)))", ["3"]),
        ("yield (seen := [])\n{0: 0, 3: 0}[len(seen)]", None),
    ],
    ids=["repeated", "shared", "judging"],
)
def test_a_teardown_that_acts_only_after_some_tests_sees_them_all(workspace, body, events):
    fixture(workspace, body)
    for extra in ("pass", "db.append(1)", "db.append(1)", "db.append(1)"):
        workspace.add_file("shop:unit", f"def test_it(db): {extra}")

    run = workspace.tiercel("test")

    assert (run.last_line, events and logged(workspace)) == ("4 passed, 0 failed, 0 skipped", events)


@pytest.mark.slow
def test_a_teardown_that_judges_sees_the_sum_of_all_files(workspace):
    fixture(workspace, "yield (queries := [])\nassert len(queries) < 3")
    add_files(workspace, "db.append(1)", "db")

    assert plain(workspace) and workspace.tiercel("test").last_line == "3 passed, 1 failed, 0 skipped"


@pytest.mark.slow
def test_its_memory_stays_in_step_with_the_files_that_tests_change(workspace):
    fixture(workspace, "import itertools\nyield tmp_path_factory.mktemp('db'), itertools.count()", "tmp_path_factory")
    for extra in ("pass", "pass", *["(db[0] / str(next(db[1]))).mkdir()"] * 3):
        workspace.add_file("shop:unit", f"def test_it(db): {extra}")

    run = workspace.tiercel("test")

    assert (run.last_line, len(sessions(run))) == ("5 passed, 0 failed, 0 skipped", 3)


@pytest.mark.slow
def test_a_file_whose_import_has_an_effect_is_imported_once(workspace):
    fixture(workspace, "time.sleep(0.4)")
    for _ in range(3):
        workspace.add_file("shop:unit", f"{LOG}log(__name__)\ndef test_it(): pass")

    assert (workspace.tiercel("test").exit_code, logged(workspace)) == (0, ["test_1", "test_2", "test_3"])


@pytest.mark.slow
def test_a_retry_does_not_set_it_up_again(workspace):
    fixture(workspace, "log('up')\nyield []")
    for _ in range(2):
        workspace.add_file("shop:unit", "def test_it(db): db.append(1); assert len(db) % 2 == 0")

    assert (workspace.tiercel("test", "--retries", "1").exit_code, logged(workspace)) == (0, ["up"])


@pytest.mark.slow
def test_a_quick_one_without_effects_leaves_each_file_to_itself(workspace):
    fixture(workspace, "yield []")
    add_files(workspace, "db.append(1); assert db == [1]", "db")
    workspace.tiercel("test")
    workspace.write("tests/shop/unit/test_1.py", "def test_new(): pass")

    assert sessions(workspace.tiercel("test")) == ["test_1.py", "test_2.py*", "test_3.py*", "test_4.py*"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "events", "results"),
    [
        ("log('up')", ["up"], APART),
        ("log('up')\nyield\nlog('down')", ["up", "down"], TOGETHER),
        ("yield\nlog('down')", ["down"], TOGETHER),
        ("os.system('echo up >> log')", ["up"], TOGETHER),
        ("import ctypes\nyield\nctypes.CDLL(None).system(b'echo down >> log')", ["down"], TOGETHER),
        (f"log('up')\n{THREAD}", ["up"], TOGETHER),
        ("log('up')\nimport socket\nyield socket.socketpair()", ["up"], TOGETHER),
        ("log('up')\nyield os.getpid()", ["up"], TOGETHER),
        ("log('up')\nos.fork = os.waitpid = None", ["up"], APART),
        ("import atexit\nlog('up')\natexit.register(log, 'down')", ["up", "down"], ["shop:unit"]),
    ],
    ids=["write", "both", "teardown", "child", "native", "thread", "socket", "pid", "mocks", "atexit"],
)  # fmt: skip
def test_one_with_an_effect_is_set_up_and_torn_down_once(workspace, body, events, results):
    fixture(workspace, body)
    add_files(workspace)

    run = workspace.tiercel("test")

    assert (run.last_line, logged(workspace), sessions(run)) == ("4 passed, 0 failed, 0 skipped", events, results)
    assert workspace.coverage("src/shop/parts.py")["missing_lines"] == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["its second parameter", "a namesake", "an open file"])
def test_no_trial_is_passed_over(workspace, kind):
    head = f"import pytest\n{LOG}\n@pytest.fixture(scope='session', params={[0, 1] if 'parameter' in kind else None})\n"
    workspace.write(
        "tests/shop/unit/b/conftest.py", f"{head}def db(request): getattr(request, 'param', 1) and log('up')"
    )
    if kind == "a namesake":
        workspace.write("tests/shop/unit/a/conftest.py", f"{head}def db(): pass")
        workspace.write("tests/shop/unit/a/test_0.py", "def test_it(db): pass")
    for number in (1, 2, 3):
        opening = "FILE = open(__file__)\n" if kind == "an open file" else ""
        workspace.write(f"tests/shop/unit/b/test_{number}.py", f"{opening}def test_it(db): pass")

    assert (workspace.tiercel("test").exit_code, logged(workspace)) == (0, ["up"])


@pytest.mark.slow
def test_each_worker_sets_it_up_once(workspace):
    workspace.table(TWO_WORKERS)
    fixture(workspace, "log(os.environ['TIERCEL_WORKER'])")
    add_files(workspace)

    assert workspace.tiercel("test").exit_code == 0
    events = logged(workspace)
    assert len(events) == len(set(events)) > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "def test_a(): pass\ndef test_b(db): pass",
        "@pytest.fixture\ndef own(request): request.getfixturevalue('db')\ndef test_a(own): pass\ndef test_b(): pass",
    ],
    ids=["named by a later test", "asked for while running"],
)
def test_one_that_only_some_files_need_is_set_up_once(workspace, text):
    fixture(workspace, "log('up')", autouse=False)
    for each in ("def test_a(): pass", text, "def test_a(): pass", text, text):
        workspace.add_file("shop:unit", each)

    run = workspace.tiercel("test")

    assert (run.last_line, logged(workspace)) == ("8 passed, 0 failed, 0 skipped", ["up"])
    assert len(sessions(run)) == 5


@pytest.mark.slow
@pytest.mark.parametrize(("teardown", "count"), [("pass", 5), ("log('gone')", 3)])
def test_one_that_a_later_file_sets_up_is_shared_from_there_on(workspace, teardown, count):
    fixture(workspace, "log('up')")
    later = f"@pytest.fixture(scope='session')\ndef queue():\n    log('queue')\n    yield\n    {teardown}\n"
    workspace.write("tests/conftest.py", workspace.read("tests/conftest.py") + later)
    for arguments in ("", "", "queue", "", "queue"):
        workspace.add_file("shop:unit", f"def test_it({arguments}): pass")

    run = workspace.tiercel("test")

    assert (run.exit_code, run.last_line, len(sessions(run))) == (0, "5 passed, 0 failed, 0 skipped", count)
    assert logged(workspace) == ["up", "queue", *["gone"] * (count == 3)]


@pytest.mark.slow
@pytest.mark.recent
def test_garbage_of_the_first_file_still_fails_the_session(workspace):
    workspace.table('[tool.pytest.ini_options]\nfilterwarnings = ["error"]')
    fixture(workspace, "log('up')")
    leak = "import gc; gc.disable()\nclass Leak:\n    def __del__(self): raise OSError\nleak = Leak(); leak.me = leak"
    for body in (leak, "pass", "pass"):
        workspace.add_test("shop:unit", body)

    assert plain(workspace) and workspace.tiercel("test").exit_code == 1


@pytest.mark.slow
def test_its_temporary_files_last_for_every_file(workspace):
    fixture(workspace, "(path := tmp_path_factory.mktemp('db') / 'a').write_text('1')\nyield path", "tmp_path_factory")
    add_files(workspace, "assert db.read_text() == '1'", "db, tmp_path")

    run = workspace.tiercel("test")

    assert (run.last_line, sessions(run)) == ("4 passed, 0 failed, 0 skipped", APART)


@pytest.mark.slow
@pytest.mark.parametrize("number", [1, 2, 4])
@pytest.mark.parametrize(
    ("text", "status"),
    [("def test_it(): assert 0", "failed"), ("import missing", "failed"), ("def test_it(): os._exit(0)", "error")],
    ids=["failure", "import", "exit"],
)
def test_a_file_that_fails_costs_no_other_its_result(workspace, number, text, status):
    fixture(workspace, "log('up')")
    add_files(workspace)
    workspace.add_file("shop:unit", text, f"test_{number}.py")

    run = workspace.tiercel("test")

    assert (run.statuses, run.last_line) == ({"shop:unit": status}, "3 passed, 1 failed, 0 skipped")


@pytest.mark.slow
def test_a_teardown_that_fails_is_reported(workspace):
    fixture(workspace, "time.sleep(0.4)\nyield\nraise OSError('leak')")
    add_files(workspace)

    run = workspace.tiercel("test")

    assert run.last_line == "3 passed, 1 failed, 0 skipped" and "OSError: leak" in run.stdout


@pytest.mark.slow
def test_a_start_up_that_cannot_be_forked_is_paid_for_by_a_group(workspace):
    workspace.write("tests/conftest.py", f"import time\n{THREAD}")
    add_files(workspace)

    run = workspace.tiercel("test", "--diagnose")

    assert sessions(run) == TOGETHER and "runs files in groups: it started a thread" in run.stdout
    assert sessions(workspace.tiercel("test")) == [f"{TOGETHER[0]}*"]
    workspace.add_test("shop:unit", "pass")
    assert sessions(workspace.tiercel("test")) == [f"{TOGETHER[0]}*", "test_5.py"]


@pytest.mark.slow
@pytest.mark.parametrize("body", ["pass", "time.sleep(0.4)"], ids=["repeated", "shared"])
def test_many_short_files_share_forks_and_run_apart_if_they_fail_there(workspace, body):
    fixture(workspace, body)
    bodies = {150: "sys.polluted = True", 151: "assert not hasattr(sys, 'polluted')", 152: "assert 0"}
    for number in range(200):
        workspace.add_file("shop:unit", f"def test_it(): {bodies.get(number, 'pass')}", f"test_{number:03}.py")

    run = workspace.tiercel("test", "--json")

    assert (run.json["cases"]["passed"], run.json["cases"]["failed"]) == (199, 1)
    assert "test_152.py" in sessions(run)
