"""A test cannot tell that it is observed, and nothing that it does makes the observer fail."""

import os
import time

import pytest

from support.pythons import interpreter
from support.reuse import edit, failed, reasons
from support.tracer.lab import VERSIONS

ORDINARY = '''
import importlib, pickle, socket, sqlite3
from unittest.mock import patch

class Text(str):
    """As the `path` package's paths are, and the members of a `StrEnum`."""

def test_names_of_a_subclass_of_str():
    open(Text(os.path.abspath("pyproject.toml"))).close()
    sys.path.append(Text(os.path.abspath("plugins")))
    importlib.import_module(Text("colorsys"))

def test_mocks_are_not_called():
    with patch("stat.S_ISREG") as mock, patch("stat.S_ISLNK", mock), patch("os.fspath", mock):
        os.stat(b"src/../src/shop/__init__.py")
        os.getenv("UNSET")
    with patch("os.path.exists", mock), patch("os.path.basename", mock):
        subprocess.run(["python", "-c", ""], check=True)
    assert not mock.called

def test_a_variable_is_set_while_the_names_are_listed():
    """Another thread can do that wherever Python code runs, which is wherever a profiler is called."""
    def interfere(frame, event, _):
        if event == "call" and "observe" in frame.f_code.co_filename:
            os.environ[f"NEW_{time.monotonic_ns()}"] = "1"
    sys.setprofile(interfere)
    try:
        assert "PATH" in [name for name in os.environ]
    finally:
        sys.setprofile(None)

def test_a_pair_of_sockets_is_kept_beside_native_code():
    sqlite3.connect(":memory:").close()
    sys.kept = socket.socketpair()

def test_what_is_stood_in_for_can_be_pickled():
    assert pickle.loads(pickle.dumps([os._exit, os.stat])) == [os._exit, os.stat]

def test_a_finalizer_runs_when_no_module_has_globals():
    child = """
import builtins, os, sys
class Late:
    def __del__(self, data=os.environ._data, stat=os.stat, id=id):
        data[b"PATH"], [*data], stat("/"), id(self)
sys.late, os.late, builtins.late = Late(), Late(), Late()
"""
    assert subprocess.run([sys.executable, "-c", child], capture_output=True).stderr == b""
'''

CLOSING = """
def test_it():
    descriptor = os.open("pyproject.toml", os.O_RDONLY)

    def close_at_the_worst_moment(frame, event, called):
        if event == "c_call" and called.__name__ == "readlink":
            sys.setprofile(None)
            os.close(descriptor)
            Path(".tiercel/closed").touch()

    sys.setprofile(close_at_the_worst_moment)
"""


def check(workspace):
    workspace.add_file("shop:unit", ORDINARY, "test_ordinary.py")
    workspace.add_file("shop:unit", CLOSING, "test_closing.py")

    assert workspace.tiercel("test").exit_code == 0
    assert (workspace.root / ".tiercel/closed").exists()
    assert reasons(workspace) == {"closing": "it writes outside TMPDIR, to .tiercel/closed"}


@pytest.mark.slow
def test_awkward_tests_pass_under_the_observer(workspace):
    check(workspace)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_awkward_tests_pass_on_each_python(empty, version):
    edit(empty.as_shop(), "pyproject.toml", "pythonpath", f'python = "{interpreter(version)}"\npythonpath')
    check(empty)


@pytest.mark.slow
def test_an_edit_outside_the_workspace_that_keeps_size_and_time_is_not_hidden_by_bytecode(workspace, tmp_path):
    workspace.add_file("shop:unit", "import library\ndef test_it(): assert library.VALUE == 1", "test_library.py")
    workspace.add_file("shop:unit", "import plugin\ndef test_it(): assert plugin.VALUE == 1", "test_plugin.py")
    workspace.write("tests/conftest.py", "import pytest\npytest.register_assert_rewrite('plugin')")
    workspace.table('[tool.pytest.ini_options]\naddopts = "-p no:schemathesis"')  # it would need one session

    for value, expected in ((1, set()), (2, {"library", "plugin"})):
        for module in (tmp_path / "library.py", tmp_path / "plugin.py"):
            module.write_text(f"VALUE = {value}\n")
            os.utime(module, (1_700_000_000, 1_700_000_000))
        run = workspace.tiercel("test", "--no-coverage", "--env", "current", env={"PYTHONPATH": str(tmp_path)})
        assert failed(run) == expected
        compiled = list(tmp_path.glob("__pycache__/*.pyc"))
        assert len(compiled) == 2

    later = int(time.time()) + 60
    for file in compiled:
        os.utime(file, (later, later))
    workspace.tiercel("test", "--no-coverage", "--env", "current", env={"PYTHONPATH": str(tmp_path)})
    assert [file.stat().st_mtime for file in compiled] == [later, later]
    assert len(list(tmp_path.glob("*.py"))) == 2
