"""Real virtualenvs, which hold what the configuration declares and follow every change to it."""

import os
import shutil
import sys

import pytest
from uv import find_uv_bin

from support.pythons import interpreter
from support.workspace import SHOP, Workspace, wait_until

HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
EXTENSION = """
#include <Python.h>
static PyObject *answer(PyObject *self, PyObject *unused) { return PyLong_FromLong(%d); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""


def package(workspace, folder, name, more=""):
    workspace.write(f"{folder}/pyproject.toml", f'{HATCH}[project]\nname = "{name}"\nversion = "1"\n{more}\n')
    workspace.write(f"{folder}/src/{name}/__init__.py", SHOP)


def test_a_package_with_no_configuration_runs_what_plain_pytest_collects(empty):
    package(empty, ".", "shop", '[dependency-groups]\ntest = ["six"]\ndev = ["no-such-package-0"]')
    empty.write("tests/test_a.py", "import shop, six\ndef test_a(): shop.checkout()")
    empty.write("tests/api/unit/test_b.py", "def test_b(): pass")
    empty.write(
        "test_top.py",
        "import importlib.util as u\ndef test_c(): assert not any(map(u.find_spec, ['tiercel', 'msgspec', 'psutil']))",
    )

    run = empty.tiercel("test", cwd="tests", env={"PYTHONPATH": os.pathsep.join(sys.path)})

    assert (run.statuses, run.last_line) == ({"shop:unit": "passed"}, "3 passed, 0 failed, 0 skipped")
    assert empty.coverage()["executed_lines"] == [1, 2, 5]
    assert "Building" in run.stdout and "Building" not in empty.tiercel("test", "--no-coverage").stdout
    assert len(list(empty.root.glob(".tiercel/envs/safe/*/pyvenv.cfg"))) == 1


@pytest.mark.slow
def test_an_environment_follows_its_pins_and_says_why(empty):
    empty.as_shop()
    empty.table('[tool.tiercel.domains.shop.env]\nrequirements = ["-r wanted.txt"]')
    empty.write("wanted.txt", "-r pins/six.txt")
    empty.write("pins/six.txt", "six==1.16.0")
    empty.add_test("shop:unit", "import six; Path('version').write_text(six.__version__)")
    empty.tiercel("test", "--no-coverage")

    empty.write("pins/six.txt", "six==1.15.0")
    assert "(pins/six.txt changed)" in empty.tiercel("test", "--no-coverage").stdout
    assert empty.read("version") == "1.15.0"

    next(empty.root.glob(".tiercel/envs/safe/*/tiercel.json")).unlink()
    assert "cut short" in empty.tiercel("test", "--no-coverage").stdout

    empty.write("pyproject.toml", empty.read("pyproject.toml").replace('"-r wanted.txt"', ""))
    removed = empty.tiercel("test", "--no-coverage")
    assert "(its requirements changed)" in removed.stdout and "No module named 'six'" in removed.stdout
    assert len(list(empty.root.glob(".tiercel/envs/safe/*/pyvenv.cfg"))) == 1


@pytest.mark.slow
def test_an_environment_is_not_changed_under_a_live_run(empty):
    empty.as_shop()
    empty.table('[tool.tiercel.domains.shop.env]\nrequirements = ["-r pins.txt"]')
    empty.write("pins.txt", "six==1.16.0")
    waits = "Path('here').touch()\nwhile not Path('go').exists(): time.sleep(0.02)\n"
    empty.add_test("shop:e2e", waits + "import six; assert six.__version__ == '1.16.0'")
    empty.add_test("shop:unit", "import six; assert six.__version__ == '1.15.0'")
    live = empty.start("tiercel", "test", "e2e", "--no-coverage")
    wait_until((empty.root / "here").exists)

    empty.write("pins.txt", "six==1.15.0")
    second = empty.tiercel("test", "unit", "--no-coverage")
    empty.write("go")

    assert (second.exit_code, live.wait().exit_code) == (0, 0)


@pytest.mark.slow
def test_a_uv_workspace_follows_its_lock_and_keeps_its_members_apart(empty):
    package(empty, "packages/bank", "bank", 'dependencies = ["six>=1.15"]')
    package(
        empty,
        "packages/shop",
        "shop",
        'dependencies = ["bank"]\n[tool.uv.sources]\nbank = { workspace = true }',
    )
    package(empty, "packages/mail", "mail", '[dependency-groups]\ntest = ["idna"]')
    table = "".join(
        f'[tool.tiercel.domains.{name}]\nroot = "packages/{name}"\nsources = ["packages/{name}/src"]\n'
        for name in ("bank", "shop", "mail")
    )
    empty.write("pyproject.toml", f'[tool.uv.workspace]\nmembers = ["packages/*"]\n{table}')
    for name, body in {
        "bank": "import six",
        "shop": "import bank, six; bank.checkout()",
        "mail": "import idna, six",
    }.items():
        empty.write(f"packages/{name}/src/{name}/utils.py", f"NAME = {name!r}")
        empty.write(
            f"packages/{name}/tests/conftest.py",
            f"import pytest\n@pytest.fixture\ndef owner(): return {name!r}",
        )
        empty.write(
            f"packages/{name}/tests/unit/test_api.py",
            f"""
            import os, {name}.utils
            def test_{name}(owner):
                assert owner == {name}.utils.NAME == os.path.basename(os.getcwd())
                {body}
                assert six.__version__ == "1.15.0"
            """,
        )
    assert (
        empty.run(find_uv_bin(), "lock", "--resolution", "highest", "--upgrade-package", "six==1.15.0").exit_code == 0
    )

    run = empty.tiercel("test")

    assert run.outcomes == {"test_bank": "passed", "test_shop": "passed", "test_mail": "failure"}
    assert "No module named 'six'" in run.stdout
    assert empty.coverage("packages/bank/src/bank/__init__.py")["executed_lines"] == [1, 2, 5]
    assert empty.read("coverage/lcov.info").count("/utils.py\n") == 3

    assert empty.run(find_uv_bin(), "lock", "--upgrade-package", "six==1.16.0").exit_code == 0
    relocked = empty.tiercel("test", "bank", "--no-coverage")
    assert "(uv.lock changed)" in relocked.stdout and "'1.16.0' == '1.15.0'" in relocked.stdout

    empty.write("packages/mail/pyproject.toml", empty.read("packages/mail/pyproject.toml").replace("idna", "six"))
    assert empty.tiercel("test", "bank").is_refusal("uv.lock is out of date", "uv lock")


@pytest.mark.slow
def test_same_named_files_of_two_domains_do_not_clash(workspace):
    for name in ("shop", "bank"):
        workspace.write(f"tests/{name}/conftest.py", f"import pytest\n@pytest.fixture\ndef owner(): return {name!r}")
        workspace.write(f"tests/{name}/unit/test_api.py", f"def test_{name}(owner): assert owner == {name!r}")

    assert workspace.tiercel("test").outcomes == {"test_shop": "passed", "test_bank": "passed"}


@pytest.mark.parametrize("driver", ["auto", "ctrace"])
@pytest.mark.slow
def test_pytest_and_coverage_read_their_settings_beside_a_configuration_that_was_saved_on_windows(workspace, driver):
    workspace.table("""
        [tool.pytest.ini_options]
        python_functions = ["check_"]
        [tool.coverage.report]
        exclude_also = ["def discount"]
    """)
    if driver != "auto":
        workspace.table('[tool.tiercel.projects."shop:unit"]\nisolation = "project"')
    text = workspace.read("pyproject.toml").replace("\n", "\r\n")
    (workspace.root / "pyproject.toml").write_bytes(text.encode("utf-8-sig"))
    body = "import shop, tomllib\ndef check_a():\n  with pytest.raises(ValueError): tomllib.loads('\\ufeff')"
    workspace.add_file("shop:unit", body)

    run = workspace.tiercel("test", "--footprint", "balanced", "--coverage-driver", driver)

    assert (run.exit_code, run.outcomes) == (0, {"check_a": "passed"})
    assert workspace.coverage()["missing_lines"] == [2]


@pytest.mark.slow
def test_a_domain_runs_and_is_analysed_on_python_3_10(empty):
    empty.as_shop()
    empty.table(f'[tool.tiercel.domains.shop.env]\npython = "{interpreter("3.10")}"')
    empty.add_test("shop:unit", "assert sys.version_info[:2] == (3, 10); discount(False)")

    assert empty.tiercel("test").exit_code == 0
    assert (empty.coverage()["missing_lines"], empty.coverage()["missing_branches"]) == ([2, 7], [[6, 7]])


@pytest.mark.slow
@pytest.mark.skipif(
    not shutil.which("cc") and not os.environ.get("TIERCEL_REQUIRE_EXTRAS"), reason="needs a C compiler"
)
def test_a_c_extension_is_built_again_when_its_source_changes(empty):
    empty.write("pyproject.toml", '[project]\nname = "shop"\nversion = "1"')
    empty.write(
        "setup.py",
        "from setuptools import *\nsetup(packages=['shop'], ext_modules=[Extension('shop._fast', ['fast.c'])])",
    )
    empty.write("shop/__init__.py")
    empty.write("tests/test_fast.py", "from shop._fast import answer\ndef test_it(): assert answer() == 41")
    source = empty.write("fast.c", EXTENSION % 41)
    assert empty.tiercel("test").exit_code == 0

    times = source.stat()
    source.write_text(EXTENSION % 42)
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    edited = empty.tiercel("test", "--footprint", "ci")
    assert "assert 42 == 41" in edited.stdout

    # The first environment last saw this very source, but the module in the tree is the other's.
    source.write_text(EXTENSION % 41)
    reverted = empty.tiercel("test")
    assert reverted.exit_code == 0 and "package shop (fast.c changed)" in reverted.stdout

    source.write_text(EXTENSION % 43)
    again = empty.tiercel("test")
    assert "(fast.c changed)" in again.stdout and "assert 43 == 41" in again.stdout


@pytest.mark.slow
def test_a_package_that_is_a_pytest_plugin_has_its_imports_covered_in_each_checkout(empty, tmp_path):
    package(empty, ".", "shop", '[project.entry-points.pytest11]\nshop = "shop"')
    empty.write("tests/test_a.py", "import shop\ndef test_a(): assert shop.checkout() == 'paid'")
    empty.commit()
    assert empty.tiercel("test").exit_code == 0
    assert empty.coverage()["executed_lines"] == [1, 2, 5]
    assert empty.git("status", "--porcelain") == ""

    shutil.copytree(empty.root, tmp_path / "copy", symlinks=True)
    empty.git("worktree", "add", "--quiet", str(tmp_path / "worktree"))
    for other in (Workspace(tmp_path / "copy"), Workspace(tmp_path / "worktree")):
        other.write("src/shop/__init__.py", SHOP.replace("paid", "owed"))
        assert "assert 'owed' == 'paid'" in other.tiercel("test").stdout


@pytest.mark.slow
def test_another_copy_of_the_package_is_not_tested_in_its_place(workspace, tmp_path):
    shutil.copytree(workspace.root / "src/shop", tmp_path / "shop")
    workspace.write("pyproject.toml", workspace.read("pyproject.toml").replace('pythonpath = ["src"]', ""))
    workspace.add_test("shop:unit", "checkout()")

    run = workspace.tiercel("test", "--env", "current", env={"PYTHONPATH": str(tmp_path)})

    assert run.statuses == {"shop:unit": "error"} and "not from src/shop" in run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("env", [{}, {"PYTHONDONTWRITEBYTECODE": "1"}], ids=["bytecode beside", "bytecode apart"])
def test_an_edit_that_keeps_size_and_time_is_what_runs(workspace, env):
    workspace.add_test("shop:unit", "assert checkout() == 'paid'")
    workspace.tiercel("test", "--no-coverage", env=env)
    assert (workspace.root / "src/shop/__pycache__").exists() == (not env)
    source = workspace.root / "src/shop/__init__.py"
    times = source.stat()

    source.write_text(SHOP.replace("paid", "owed"))
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))

    assert "assert 'owed' == 'paid'" in workspace.tiercel("test", "--no-coverage", env=env).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('env.python = "3.99"', ["3.99", "not found", "env.python"]),
        ('env.python = "bin/python9"', ["bin/python9", "not found"]),
        ('env.requirements = ["./absent.whl"]', ["could not be installed", "absent.whl", "Mend"]),
        ('env.requirements = ["six>9,<2"]', ["could not be installed", "six"]),
        ('env.groups = ["tset"]', ['"tset"', "does not declare"]),
        ("env.install = true", ["holds no package"]),
        ("paralel = true", ['Did you mean "parallel"?']),
    ],
)
def test_a_run_that_cannot_start_says_why_and_leaves_the_last_report(workspace, table, words):
    workspace.add_test("shop:unit", "pass")
    workspace.add_test("shop:e2e", "pass")
    workspace.tiercel("test", "unit")
    before = workspace.contents("coverage")
    workspace.table(f'[tool.tiercel.projects."shop:e2e"]\n{table}')

    run = workspace.tiercel("test")

    assert run.is_refusal(*words) and "PASS" not in run.stdout
    assert workspace.contents("coverage") == before
