"""What is never stored, and what the cache has to survive."""

import os
import random
import shutil
from pathlib import Path

import pytest

from support.reuse import edit, failed, measured, ran, reasons
from support.workspace import Workspace, wait_until


def add(workspace, **bodies):
    for name, body in bodies.items():
        lines = "".join(f"    {line}\n" for line in body.splitlines())
        workspace.add_file("shop:unit", f"from shop import *\ndef test_it():\n{lines}", f"test_{name}.py")


def stored(workspace):
    return [path for path in (workspace.root / ".tiercel/store").rglob("*") if path.is_file()]


def test_what_cannot_be_seen_is_not_stored_and_why_says_so(workspace):
    add(
        workspace,
        socket="import socket\nsocket.create_server(('127.0.0.1', 0)).close()",
        program="subprocess.run(['true'])",
        shell="os.system('true')",
        touching="os.utime('pyproject.toml')",
        writing="Path('left.txt').write_text('x')",
        scrubbed="subprocess.run([sys.executable, '-c', 'pass'], env={})",
        temp="import tempfile\nwith tempfile.TemporaryDirectory() as d:\n"
        "    os.makedirs(d + '/a/b')\n    Path(d, 'a/c').touch()",
        mocked="from unittest.mock import patch\nwith patch('os.stat') as mock, patch('os.lstat', mock):\n"
        "    pytest.raises(OSError, os.mkdir, 'src/../src')\nassert not mock.called",
        alarmed="signal.signal(signal.SIGALRM, lambda *_: 1 / 0)\nfor _ in range(20):\n"
        "    with pytest.raises(ZeroDivisionError):\n        signal.setitimer(signal.ITIMER_REAL, 0.002)\n"
        # In a frame of its own: on Python 3.14, a handler's error at the jump of an inlined `any` can miss the `with`.
        "        (lambda: any(os.access('absent', 0) for _ in range(20_000)))()",
        driver="import ctypes\nctypes.CDLL(None).socket(2, 1, 0)",
        host="import ctypes.util, platform\nplatform.platform()\nassert ctypes.util.find_library('m')",
        uname="subprocess.run(['uname', '-p'])",
        loop="import asyncio\nasyncio.run(asyncio.sleep(0))",
        pool="import multiprocessing\nwith multiprocessing.Pool(1) as pool:\n    pool.map(os.stat, ['.'])",
    )
    assert workspace.tiercel("test").exit_code == 0

    given = reasons(workspace)
    assert "lacks TIERCEL_PROBE" in given.pop("scrubbed")
    assert given == {
        "socket": "it uses a socket (in test_socket)",
        "driver": "it uses a socket (in native code)",
        "uname": "it starts uname, which is not Python (in test_uname)",
        "program": "it starts true, which is not Python (in test_program)",
        "shell": "it starts a shell, which is not Python (in test_shell)",
        "touching": "it writes outside TMPDIR, to pyproject.toml",
        "writing": "it writes outside TMPDIR, to left.txt",
    }
    assert "not stored: it uses a socket" in workspace.tiercel("why").stdout


@pytest.mark.slow
def test_a_native_driver_may_be_imported_but_not_even_try_to_connect(empty):
    workspace = empty.as_shop()
    edit(workspace, "pyproject.toml", "pythonpath", 'requirements = ["psycopg2-binary", "psycopg[binary]"]\npythonpath')
    attempt = "import {0}\npytest.raises({0}.OperationalError, {0}.connect, host=os.environ['TMPDIR'])"
    add(workspace, two=attempt.format("psycopg2"), three=attempt.format("psycopg"), unused="import psycopg2, psycopg")
    assert workspace.tiercel("test").exit_code == 0

    assert reasons(workspace) == {"two": "it uses a socket (in psycopg2)", "three": "it uses a socket (in psycopg)"}


def test_a_failure_or_a_flaky_pass_evicts_and_no_other_edit_turns_it_green(workspace, tmp_path):
    unseen = f"import posix\nbad = posix.access('{tmp_path}/bad', 0)"
    add(
        workspace,
        moody=f"{unseen}\nassert not bad",
        flaky=f"{unseen}\nsys.n = getattr(sys, 'n', 0) + 1\nassert not bad or sys.n > 1",
        calm="pass",
    )
    assert workspace.tiercel("test").exit_code == 0
    (tmp_path / "bad").touch()
    workspace.tiercel("test", "--fresh", "--retries", "1")

    assert reasons(workspace) == {"moody": "it failed", "flaky": "a test passed only on a retry"}
    edit(workspace, "src/shop/__init__.py", "10", "11")
    again = workspace.tiercel("test")
    assert ran(again) == failed(again) == {"moody", "flaky"}


def test_nothing_is_stored_of_a_batch_that_was_killed_for_memory(workspace):
    workspace.table('[tool.tiercel.footprints.safe]\nmemory = "150MiB"')
    add(workspace, a_small="pass", b_large="held = b'x' * 250_000_000\ntime.sleep(30)")
    assert workspace.tiercel("test").statuses == {"shop:unit": "over-budget"}
    assert "a_small" in ran(workspace.tiercel("test"))


def test_an_input_that_is_edited_during_the_run_is_not_stored(workspace, tmp_path):
    workspace.write("data.txt", "1")
    workspace.write("src/helper.py", "VALUE = 1\n")
    wait = "Path(os.environ['TMPDIR'], 'read').touch()\nimport posix\n"
    wait += f"while not posix.access('{tmp_path}/go', 0):\n    time.sleep(0.01)"
    add(
        workspace,
        a_data="assert open('data.txt').read() == '1'",
        b_code="import helper\nassert helper.VALUE == 1",
        c_waits=wait,
    )
    started = workspace.start("tiercel", "test")
    wait_until(lambda: list(workspace.root.glob(".tiercel/runs/*/blobs/*/piece-0002")))
    workspace.write("data.txt", "2")
    workspace.write("src/helper.py", "VALUE = 2\n")
    (tmp_path / "go").touch()
    assert started.wait().exit_code == 0

    assert reasons(workspace) == {
        "a_data": "data.txt changed during the run",
        "b_code": "src/helper.py changed during the run",
    }
    assert failed(workspace.tiercel("test")) == {"a_data", "b_code"}


def test_a_damaged_cache_is_a_miss(workspace):
    add(workspace, one="assert checkout()", two="assert discount(1)", three="assert not discount(0)")
    workspace.tiercel("test")
    expected, chance = measured(workspace), random.Random(5)

    for share in (0.3, 1):
        contents = {path: path.read_bytes() or b"x" for path in sorted(stored(workspace))}
        for path, own in contents.items():
            anothers = chance.choice([other for other in contents.values() if other != own])
            if chance.random() < share:
                path.write_bytes(chance.choice([own[: len(own) // 2], own[:-1] + bytes([own[-1] ^ 1]), b"", anothers]))
        run = workspace.tiercel("test")
        assert (run.exit_code, measured(workspace)) == (0, expected)
    assert ran(run) == {"one", "two", "three"}
    assert ran(workspace.tiercel("test")) == set()


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_changes_no_result(workspace):
    add(workspace, one="assert checkout()")
    blocked = {"TIERCEL_CACHE_DIR": str(workspace.write("a-file") / "store")}
    assert workspace.tiercel("test", env=blocked).exit_code == 0


@pytest.mark.slow
def test_a_failure_evicts_from_a_cache_that_is_read_only(workspace, tmp_path):
    add(workspace, moody=f"import posix\nassert not posix.access('{tmp_path}/bad', 0)")
    store = {"TIERCEL_CACHE_DIR": str(tmp_path / "store")}
    workspace.tiercel("test", env=store)
    (tmp_path / "bad").touch()
    (folder,) = (tmp_path / "store").iterdir()
    folder.chmod(0o555)
    bound_by_permissions = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    for arguments in (["--fresh"], []):
        run = workspace.run(*bound_by_permissions, "tiercel", "test", *arguments, env=store)
        assert (run.exit_code, failed(run)) == (1, {"moody"})


@pytest.mark.slow
def test_a_shared_cache_serves_another_checkout_without_holding_any_variables_value(workspace, tmp_path):
    secret = {"SHOP_TOKEN": "hunter-2-hunter", "TIERCEL_CACHE_DIR": str(tmp_path / "store")}
    secret |= {"CI_TOKEN": "hunter-3", "SHOP_URL": f"db://hunter-4@{Path.home()}/db", "SHOP_KEY": "$hunter5hunter"}
    secret |= {"SHOP_DSN": "db://me:hunter6hunter@host/é"}
    add(
        workspace,
        one="assert checkout()",
        path="assert not os.path.exists(os.environ['SHOP_TOKEN'])",
        shown="pytest.skip(os.environ.copy()['CI_TOKEN'] + os.environ['SHOP_URL'])",
        part="pytest.skip(ascii(os.environ['SHOP_DSN'].partition('//')[2]))",
        expanded="os.path.expandvars(os.environ['SHOP_KEY'])",
        leak="open(os.environ['SHOP_DSN'][8:21], 'w').close()",
        whole="open(os.environ['SHOP_TOKEN'] + '.log', 'w').close()",
    )
    workspace.add_file(
        "shop:unit",
        "@pytest.mark.parametrize('token', [os.environ['SHOP_TOKEN']])\ndef test_it(token):\n    pytest.skip(token)",
        "test_named.py",
    )
    both = [workspace.start("tiercel", "test", "unit", env=secret) for _ in range(2)]
    assert {started.wait().exit_code for started in both} == {0}
    expected = measured(workspace)
    assert not [path for path in (tmp_path / "store").rglob("*") if path.is_file() and b"hunter" in path.read_bytes()]

    other = Workspace(
        shutil.copytree(
            workspace.root,
            tmp_path / "else" / "where",
            ignore=shutil.ignore_patterns(".tiercel", "coverage", "__pycache__"),
        )
    )
    moved = shutil.copytree(tmp_path / "store", tmp_path / "restored")
    run = other.tiercel("test", "unit", "--footprint", "balanced", env=secret | {"TIERCEL_CACHE_DIR": str(moved)})
    assert (run.exit_code, ran(run), measured(other)) == (0, {"leak", "whole", "shown", "expanded"}, expected)
    assert "test_it[hunter-2-hunter]" in run.outcomes
    assert "me:hunter6hunter@host" in (run.folder / "junit.xml").read_text()


def configure(workspace, line):
    edit(workspace, "pyproject.toml", "[tool.tiercel.env]", f"[tool.tiercel]\n{line}\n[tool.tiercel.env]")


def test_an_entry_expires_after_cache_max_age(workspace):
    configure(workspace, 'cache-max-age = "0.1s"')
    add(workspace, one="assert checkout()")
    workspace.tiercel("test", "--no-coverage")

    assert reasons(workspace, "--no-coverage") == {"one": "its result is older than cache-max-age"}


@pytest.mark.slow
def test_the_cache_keeps_to_its_size(workspace):
    configure(workspace, 'cache-max-size = "20KB"')
    add(workspace, one="assert checkout()")

    assert workspace.tiercel("test").exit_code == 0
    assert sum(path.stat().st_size for path in stored(workspace)) <= 20_200


@pytest.mark.slow
def test_a_size_that_cannot_be_read_is_refused(workspace):
    configure(workspace, 'cache-max-size = "big"')

    assert workspace.tiercel("test").is_refusal("cache-max-size", "500MiB")


@pytest.mark.slow
def test_a_run_that_reused_can_be_resumed(workspace):
    add(workspace, one="assert checkout()")
    workspace.add_test(
        "shop:e2e",
        "if not Path('.tiercel/again').exists():\n    Path('.tiercel/again').touch()\n    os._exit(3)\ndiscount(0)",
    )
    workspace.tiercel("test", "unit")
    broken = workspace.tiercel("test")
    assert (broken.statuses["shop:e2e"], ran(broken)) == ("error", {"shop:e2e"})

    assert workspace.tiercel("test", "--resume").exit_code == 0
    assert workspace.coverage()["missing_lines"] == [7]


def test_a_folder_of_helpers_is_searched_for_unclaimed_tests_again_only_when_it_changes(workspace):
    workspace.write("tests/support/tools.py")
    add(workspace, one="assert checkout()")
    command = ("test", "unit", "--no-coverage")

    searched = [(workspace.tiercel(*command).folder / "logs/strays.log").exists() for _ in range(2)]
    workspace.write("tests/support/test_lost.py", "def test_it():\n    pass")

    assert searched == [True, False]
    assert "belongs to no project" in workspace.tiercel(*command).text


@pytest.mark.slow
def test_the_debug_log_gives_the_reason_for_each_decision(workspace):
    add(workspace, kept="pass", failing="assert False", writing="Path('left.txt').touch()")

    first, second = (workspace.tiercel("test", env={"TIERCEL_LOG": "debug"}).stderr for _ in range(2))

    kept, failing, writing = (f"tests/shop/unit/test_{name}.py of shop:unit" for name in ("kept", "failing", "writing"))
    assert f"miss for {kept}: nothing is stored for it" in first
    assert f"evicting {failing}: it failed" in first
    assert f"not storing {writing}: it writes outside TMPDIR" in first
    assert f"hit for {kept}" in second
