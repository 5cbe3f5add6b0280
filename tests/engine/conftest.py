import subprocess
from functools import cache

import coverage
import pytest
import uv

from support.agent_coverage import agent_coverage  # noqa: F401 (a fixture)
from support.midnight import wait_out_midnight
from support.pythons import interpreter
from support.tracer.lab import THIS_VERSION, VERSIONS, Lab
from support.workspace import Workspace


def pytest_runtest_setup(item):
    if {"workspace", "empty"} & set(item.fixturenames):
        wait_out_midnight(120 if item.get_closest_marker("slow") else 30)


def _checked(workspace):
    yield workspace
    assert workspace.end_survivors() == []


@pytest.fixture(scope="session")
def shop_root(tmp_path_factory):
    """One folder for many tests, so that they share its virtualenv."""
    return tmp_path_factory.mktemp("shop")


@pytest.fixture
def workspace(shop_root):
    yield from _checked(Workspace(shop_root).as_shop())


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "work").mkdir()
    yield from _checked(Workspace(tmp_path / "work"))


@pytest.fixture(scope="session")
def virtualenv(tmp_path_factory):
    @cache
    def make(version):
        base, folder = interpreter(version), tmp_path_factory.mktemp(f"python{version}")
        pin = f"coverage<={coverage.__version__}"  # Python 3.10 and `nox -s lowest` get an older one
        subprocess.run([uv.find_uv_bin(), "venv", "-q", "--no-project", "-p", base, folder], check=True)
        install = [uv.find_uv_bin(), "pip", "install", "-q", "--no-config", "-p", folder]
        subprocess.run([*install, pin, "pytest", "cloudpickle", "dill", "greenlet"], check=True)
        return next(path for path in (folder / "bin/python", folder / "Scripts/python.exe") if path.exists())

    return make


@pytest.fixture
def lab_on(virtualenv, tmp_path):
    def make(version):
        major, minor = map(int, version.split("."))
        return Lab(virtualenv(version), (major, minor), tmp_path.resolve())

    return make


@pytest.fixture(params=[pytest.param(one, marks=() if one == THIS_VERSION else pytest.mark.slow) for one in VERSIONS])
def lab(request, lab_on):
    """A lab on each Python version in turn."""
    return lab_on(request.param)


@pytest.fixture
def home_lab(lab_on):
    """A lab on the version that runs these tests, for what does not depend on the version."""
    return lab_on(THIS_VERSION)
