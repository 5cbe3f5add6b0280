"""Calls uv: Tiercel's own, or the user's where a `required-version` rules that out."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from tiercel import git
from tiercel.agent import log
from tiercel.agent.syscalls import wrapped
from tiercel.errors import TiercelError
from tiercel.processes import OWN_GROUP, kill_group

# These would aim uv at another environment or project, clash with the options about locks, or leave the package out.
_UNSET = frozenset({
    "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONHOME", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_PROJECT",
    "UV_PROJECT_ENVIRONMENT", "UV_WORKING_DIR", "UV_FROZEN", "UV_LOCKED", "UV_NO_EDITABLE", "UV_NO_SOURCES",
    "UV_NO_DEV", "UV_DEV", "UV_NO_GROUP", "UV_VENV_SEED", "UV_VENV_CLEAR", "UV_NO_PROJECT", "UV_PIP_SYSTEM_PYTHON",
    "UV_NO_INSTALL_PROJECT", "UV_NO_INSTALL_WORKSPACE", "UV_NO_INSTALL_LOCAL", "UV_REQUIRE_HASHES",
    "UV_NO_VERIFY_HASHES", "FORCE_COLOR", "CLICOLOR_FORCE", "TIERCEL_PROBE",
})  # fmt: skip
_REQUIRED = re.compile(r"error: Required uv version `([^`]+)` does not match the running version `([^`]+)`")
_LACKING = re.compile(r"error: (?:unexpected argument|invalid value|Failed to parse: `[^`]*uv\.toml`)")


def file_option(option: str, name: str, variable: str) -> list[str]:
    """An option that names a file, and the files of the user's `variable`, which uv ignores once it has the option."""
    return [f"{option}={file}" for file in (name, *os.environ.get(variable, "").split())]


def refreshing(name: str) -> str:
    """The option by which uv builds a local package anew. It implies `--refresh-package`, which uv refuses offline."""
    return f"--upgrade-package={name}"


def lacks_something(done: subprocess.CompletedProcess[str]) -> bool:
    """Whether the user's uv ran, and did not know an option or a setting."""
    from uv import find_uv_bin

    return bool(done.returncode and done.args[0] != find_uv_bin() and _LACKING.match(done.stderr))


def run(
    arguments: Sequence[str],
    cwd: Path,
    variables: Mapping[str, str] | None = None,
    feed: str = "",
    report: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs uv with `feed` as its input. An empty value among `variables` unsets that variable.

    With a `report`, it is observed if it can be, and gets no input.
    """
    from uv import find_uv_bin

    done = _run([find_uv_bin(), *arguments], cwd, variables, feed, report)
    # uv knows best which of its files counts here, and refuses before it does anything.
    if done.returncode and (refusal := _REQUIRED.search(done.stderr)):
        theirs = _meeting(refusal[1], refusal[2], os.environ.get("UV", ""), os.environ.get("PATH", os.defpath))
        log.debug("uv %s is required, so %s takes over", refusal[1], theirs)
        return _run([theirs, *arguments], cwd, variables, feed, report)
    return done


@cache
def _meeting(required: str, own: str, named: str, path: str) -> str:
    """The first uv of a required version: the `named` one, or one on the `path`."""
    from packaging.specifiers import SpecifierSet

    found = [shutil.which(named), *(shutil.which("uv", path=folder) for folder in path.split(os.pathsep))]
    seen = {own: None}
    for program in dict.fromkeys(map(os.path.abspath, filter(None, found))):
        with log.suppress(OSError):
            said = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
            if version := re.match(r"uv (\d[\w.]*)", said):
                if SpecifierSet(required).contains(version[1], prereleases=True):
                    return program
                seen[version[1]] = None
    raise TiercelError(
        f"uv's settings have required-version {required}, and only uv {' and '.join(seen)} was found. Install one with "
        f"`pipx install 'uv{required.replace(' ', '')}'`, and put it on PATH or name it in the variable UV."
    )


def _run(
    command: list[str], cwd: Path, variables: Mapping[str, str] | None, feed: str, report: Path | None
) -> subprocess.CompletedProcess[str]:
    given = {"NO_COLOR": "1", "UV_NO_WRAP": "1", **(variables or {})}
    environ = {name: value for name, value in git.outside_hook(os.environ).items() if name not in {*_UNSET, *given}}
    log.debug("running uv %s", " ".join(command[1:]))
    with subprocess.Popen(
        wrapped(command, report) if report else command,
        cwd=cwd,
        env=environ | {name: value for name, value in given.items() if value},
        stdin=subprocess.DEVNULL if report else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        **OWN_GROUP,
    ) as process:
        try:
            output, errors = process.communicate(None if report else feed)
        except BaseException:
            kill_group(process)  # an interrupted install takes its compilers with it
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
