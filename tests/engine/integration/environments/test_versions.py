"""An environment is made with the Python and the uv that the project's own files ask for."""

import os
import platform
import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.indexes import Machine
from support.pythons import interpreter
from tiercel.config.packages import read_package
from tiercel.environments import interpreters, python_requests, uv
from tiercel.errors import TiercelError

SHOP = '[project]\nname = "shop"\nversion = "1"\ndependencies = ["six"]\n'
VIRTUAL = "[tool.uv]\npackage = false\n"
OWN = "{}.{}".format(*sys.version_info)
OTHER = "3.12" if OWN == "3.13" else "3.13"


@pytest.fixture
def other(monkeypatch):
    """Another Python than Tiercel's, on PATH."""
    found = interpreter(OTHER)
    monkeypatch.setenv("PATH", f"{found.parent}{os.pathsep}{os.environ['PATH']}")
    return found


@pytest.fixture
def machine(empty, monkeypatch):
    machine = Machine(empty, monkeypatch)
    machine.write({"pyproject.toml": SHOP + VIRTUAL, "tests/test_a.py": "", "$PYENV_ROOT": str(machine.home / "pyenv")})
    return machine


def python(machine):
    machine.provide()
    return interpreters.asked_version(machine.environment.python)


def test_the_nearest_version_file_counts_unless_the_table_names_a_python(other, machine, monkeypatch):
    table = '[tool.tiercel.domains.shop]\nroot = "shop"\n'
    machine.write({"pyproject.toml": table, "shop/pyproject.toml": SHOP + VIRTUAL, "shop/tests/unit/test_a.py": ""})
    machine.write({".python-version": f"\ufeff# ours\r\n\r\n{interpreters.asked_version(other, 3)}\r\n{OWN}\r\n"})
    assert (python(machine), machine.notes) == (OTHER, "")

    with monkeypatch.context() as patch:
        patch.setattr(uv, "run", lambda *_: pytest.fail("an unchanged run called uv"))
        assert (python(machine), machine.built) == (OTHER, "")

    machine.write({"shop/.python-version": OWN})
    assert python(machine) == OWN and "python-version changed" in machine.built

    machine.write({"$UV_PYTHON": OTHER})
    assert python(machine) == OTHER

    machine.write({"pyproject.toml": f'{table}env.python = "{OWN}"'})
    assert python(machine) == OWN


def test_pyenvs_names_are_followed_and_an_entry_that_is_passed_over_is_named(other, machine):
    machine.write({".python-version": "shop-env"})
    assert python(machine) == OWN and '.python-version asks for "shop-env", which is neither' in machine.notes

    machine.write({".python-version": f"3.8.18\n{OTHER}/envs/shop"})
    assert python(machine) == OTHER and "asks for 3.8.18, but Tiercel tests on 3.10" in machine.notes

    subprocess.run([find_uv_bin(), "venv", "-q", "-p", other, machine.home / "pyenv/versions/mine"], check=True)
    machine.write({".python-version": "mine"})
    assert (python(machine), machine.notes) == (OTHER, "")


def test_another_python_is_found_where_tiercels_does_not_meet_requires_python(other, machine):
    machine.write({"pyproject.toml": f'{SHOP}requires-python = "~={OTHER}.0"\n{VIRTUAL}'})

    assert python(machine) == OTHER


@pytest.mark.parametrize(
    ("version", "required", "words"),
    [
        ("3.99", ">=3", r'needs Python "3\.99", as \.python-version says.*`uv python install 3\.99`'),
        (f"{OWN}.999", ">=3", "which was not found"),
        ("", ">=3.99", r"needs Python >=3\.99, by its requires-python"),
        ("", "three", "requires-python of shop:unit is not valid"),
        (platform.python_version(), ">=3.99", r"\.python-version asks for .*does not meet requires-python"),
    ],
)
def test_a_python_that_cannot_be_had_is_refused(machine, version, required, words):
    machine.write({".python-version": version, "pyproject.toml": f'{SHOP}requires-python = "{required}"\n{VIRTUAL}'})

    with pytest.raises(TiercelError, match=words):
        machine.provide()


@pytest.mark.parametrize(
    ("name", "text", "required"),
    [
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "~2.7 || ^3.12"', (">=2.7,<2.8", ">=3.12,<4")),
        ("setup.cfg", "[options]\npython_requires = >=3.12, !=3.13.*\n", (">=3.12, !=3.13.*",)),
        ("setup.py", '# python_requires=">=2"\nsetup(name="shop", python_requires=">=3.12")', (">=3.12",)),
        ("setup.py", 'setup(python_requires=">={}.{}".format(*OLDEST))', ()),
        ("setup.py", 'setup(python_requires=">=3.%d" % MINOR)', ()),
    ],
)
def test_older_manifests_can_require_a_python_too(empty, name, text, required):
    empty.write(name, text)

    assert python_requests.required(read_package(empty.root)) == required


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.7.3", "0.5.14"])
def test_a_required_version_of_uv_is_met_by_the_users_own(empty, monkeypatch, tmp_path, version):
    install = ["pip", "install", "-q", "--no-config", "-p", sys.executable, "--target", tmp_path / "theirs"]
    subprocess.run([find_uv_bin(), *install, f"uv=={version}"], check=True)
    theirs, machine = tmp_path / "theirs/bin/uv", Machine(empty, monkeypatch)
    machine.public.add("idna", "1")
    manifest = f'{SHOP}[dependency-groups]\ntest = ["idna"]\n{VIRTUAL}required-version = "=={version}"'
    machine.write({"pyproject.toml": manifest, "tests/test_a.py": ""})
    with pytest.raises(TiercelError, match=f"required-version =={version}, and only uv"):
        machine.provide()

    machine.setenv("UV", str(theirs))
    assert machine.provide()["idna"] == "public 1"
    assert f"uv = {version}" in (machine.environment.prefix / "pyvenv.cfg").read_text()

    monkeypatch.delenv("UV")
    machine.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{theirs.parent}")
    assert empty.run(theirs, "lock", "-p", sys.executable).exit_code == 0
    assert machine.provide()["idna"] == "public 1" and machine.built
