"""What differs on macOS and Windows, as far as Linux can show it."""

import subprocess
import sys

import pytest

from support.reuse import ran, reasons
from tiercel.locks import Lock

LINKED_TEMP = """\
import sys
from tiercel.process import keeper

keeper.SHORT_TEMP = sys.argv.pop(1)
import tiercel.__main__
"""
WITHOUT_PROC = """\
import ctypes, os, sys

if "TIERCEL_RUN" in os.environ and os.path.exists("/proc/self"):
    import sysconfig

    sysconfig.get_config_vars()
    libc, new_mounts, all_private = ctypes.CDLL(None), 0x20000, 0x4000 | 1 << 18
    if libc.unshare(new_mounts) or libc.mount(None, b"/", None, all_private, None):
        os._exit(9)
    libc.mount(b"none", b"/proc", b"tmpfs", 0, None)
    sys.platform = "darwin"
"""
USES_TEMP = """
import shutil, tempfile

def test_it(tmp_path):
    assert os.path.exists("/proc/self") == {has_proc}
    for number in range(100):
        (tmp_path / f"a/{{number}}").mkdir(parents=True)
        (tmp_path / f"a/{{number}}/file").write_text("x")
    shutil.rmtree(tmp_path / "a")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file").touch()
"""


@pytest.mark.slow
def test_a_test_with_tmp_path_is_reused_where_tmp_is_a_link(workspace, tmp_path):
    workspace.add_file("shop:unit", USES_TEMP.format(has_proc=True), "test_temp.py")
    for name in ("private", "long" * 11):
        (tmp_path / name).mkdir()
    (tmp_path / "tmp").symlink_to("private")
    command = (sys.executable, "-c", LINKED_TEMP, tmp_path / "tmp", "test")

    runs = [workspace.run(*command, env={"TMPDIR": str(tmp_path / ("long" * 11))}) for _ in range(2)]

    assert [(run.exit_code, ran(run)) for run in runs] == [(0, {"temp"}), (0, set())]


def test_descriptors_are_followed_without_proc(workspace, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a mount namespace needs CAP_SYS_ADMIN")
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_PROC)
    workspace.write("data/one.txt", "1")
    workspace.add_file("shop:unit", USES_TEMP.format(has_proc=False), "test_temp.py")
    reads = "os.open('one.txt', os.O_RDONLY, dir_fd=os.open('data', os.O_RDONLY))"
    workspace.add_file("shop:unit", f"def test_it(): {reads}", "test_reads.py")
    workspace.write("junk/old/file")
    workspace.add_file("shop:unit", "import shutil\ndef test_it(): shutil.rmtree('junk/old')", "test_removes.py")
    env = {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert workspace.tiercel("test", "--env", "current", env=env).exit_code == 0

    workspace.write("data/one.txt", "2")

    assert reasons(workspace, "--env", "current", env=env) == {
        "reads": "data/one.txt changed",
        "removes": "it writes outside TMPDIR, to junk/old/file",
    }


WINDOWS = """\
import errno, fcntl, sys, types
from pathlib import Path
from tiercel.locks import Lock

def locking(descriptor, mode, size):
    '''As the C runtime's does, where LK_LOCK fails after ten tries. Here those take no time.'''
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("refused", flush=True)
        raise OSError(errno.EDEADLOCK if mode == 1 else errno.EACCES, "locked") from None

sys.modules["msvcrt"] = types.SimpleNamespace(LK_LOCK=1, LK_NBLCK=2, locking=locking)
lock = Lock(Path(sys.argv[1]))
sys.platform = "win32"
assert not lock.acquire(wait=False)
assert lock.acquire()
"""


def test_on_windows_a_lock_is_awaited_for_as_long_as_it_is_held(tmp_path):
    held = Lock(tmp_path / "lock")
    held.acquire()
    with subprocess.Popen([sys.executable, "-c", WINDOWS, tmp_path / "lock"], stdout=subprocess.PIPE) as waiter:
        refusals = [waiter.stdout.readline() for _ in range(12)]
        held.release()
        waiter.communicate()

    assert (refusals, waiter.returncode) == ([b"refused\n"] * 12, 0)
