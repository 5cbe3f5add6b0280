"""Virtualenvs with the three test tools and one plugin, so that no plugin masks another."""

import shutil
import subprocess
import sys
from pathlib import Path

import uv

from support.workspace import REPOSITORY

PINS = (REPOSITORY / "constraints.txt", Path(__file__).with_name("pins.txt"))


def with_test_tools(folder):
    """What Tiercel puts into each environment, with the bytecode of one session."""
    _uv("venv", "--no-project", "-p", sys.executable, folder)
    _install(folder, "pytest", "pytest-xdist", "coverage")
    warm_up = "import coverage, pytest, xdist.dsession; pytest.main(['--collect-only', '-p', 'no:cacheprovider'])"
    (folder / "empty").mkdir()
    subprocess.run([folder / "bin/python", "-E", "-c", warm_up], cwd=folder / "empty", check=True, capture_output=True)
    return folder


def with_plugin(folder, tools, plugin):
    """The tools are copied, since compiling them costs more than a run."""
    _uv("venv", "--no-project", "-p", sys.executable, folder)
    shutil.copytree(tools / "lib", folder / "lib", dirs_exist_ok=True)
    _install(folder, plugin.name, *plugin.also_installs)
    return folder


def _install(folder, *requirements):
    _uv("pip", "install", "--no-config", "-p", folder, *(f"--constraints={path}" for path in PINS), *requirements)


def _uv(*arguments):
    subprocess.run([uv.find_uv_bin(), "-q", *arguments], check=True)
