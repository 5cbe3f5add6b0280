"""Calls uv."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tiercel import git
from tiercel.agent import log
from tiercel.agent.syscalls import wrapped
from tiercel.processes import OWN_GROUP, kill_group

# These would aim uv at another environment or project, clash with the options about locks, or leave the package out.
_UNSET = frozenset({
    "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONHOME", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_PROJECT",
    "UV_PROJECT_ENVIRONMENT", "UV_WORKING_DIR", "UV_FROZEN", "UV_LOCKED", "UV_NO_EDITABLE", "UV_NO_SOURCES",
    "UV_NO_DEV", "UV_DEV", "UV_NO_GROUP", "UV_VENV_SEED", "UV_VENV_CLEAR", "UV_NO_PROJECT", "UV_PIP_SYSTEM_PYTHON",
    "UV_NO_INSTALL_PROJECT", "UV_NO_INSTALL_WORKSPACE", "UV_NO_INSTALL_LOCAL",
    "FORCE_COLOR", "CLICOLOR_FORCE", "TIERCEL_PROBE",
})  # fmt: skip


def file_option(option: str, name: str, variable: str) -> list[str]:
    """An option that names a file, and the files of the user's `variable`, which uv ignores once it has the option."""
    return [f"{option}={file}" for file in (name, *os.environ.get(variable, "").split())]


def refreshing(name: str) -> str:
    """The option by which uv builds a local package anew. It implies `--refresh-package`, which uv refuses offline."""
    return f"--upgrade-package={name}"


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

    given = {"NO_COLOR": "1", **(variables or {})}
    environ = {name: value for name, value in git.outside_hook(os.environ).items() if name not in {*_UNSET, *given}}
    log.debug("running uv %s", " ".join(arguments))
    command = [find_uv_bin(), *arguments]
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
    return subprocess.CompletedProcess(arguments, process.returncode, output, errors)
