"""Paths and commands that the user can paste into the shell from which Tiercel was started."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.graph.cells import in_cell
from tiercel.graph.selectors import holds

if TYPE_CHECKING:
    from tiercel.graph.result import Failure, Result

_shell_folder: Path | None = None


def started_in(folder: Path | str) -> None:
    """Notes the shell's folder. nox and doit need this, because they change to the folder of their own file."""
    global _shell_folder
    _shell_folder = Path(folder)


class Shell:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = _shell_folder or Path.cwd()
        self._in_workspace = self._folder.is_relative_to(root)

    def path(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)

    def selector(self, target: str) -> str:
        """The argument that selects `target`, a path or node id relative to the workspace."""
        file, colons, case = target.partition("::")
        argument = (self.path(self._root / file) if self._in_workspace else file) + colons + case
        return f"./{argument}" if argument.startswith("-") else argument

    def test(self, arguments: Sequence[str]) -> str:
        """The command `tiercel test` with these arguments."""
        command = shlex.join([*_program(), "test", *arguments])
        return command if self._in_workspace else f"(cd {shlex.quote(str(self._root))} && {command})"


def rerun_command(result: Result, failure: Failure) -> str | None:
    """The command that runs only what failed, with the files that it needs. None if the run failed as a whole."""
    if failure.suite is None:
        return None
    workspace, options = result.plan.workspace, result.options
    shell, project = Shell(workspace.root), workspace.projects[failure.suite]
    target = next((target for target in (failure.id, failure.file) if target and _is_argument(target)), "")
    file = workspace.root / target.partition("::")[0]
    is_selectable = target and holds(project, file) and file.is_file()
    group = [name for name in project.with_companions(target.partition("::")[0]) if (workspace.root / name).is_file()]
    targets = sorted(group) if len(group) > 1 else [target]
    arguments = [in_cell(project, shell.selector(name)) for name in targets] if is_selectable else [project.id]
    if options.env == "current":
        arguments += ["--env", "current"]
    if options.pytest_args:
        arguments += ["--", *options.pytest_args]
    return shell.test(arguments)


def _is_argument(target: str) -> bool:
    """Whether it can be printed as it is, and pytest accepts it as an argument."""
    file = target.partition("::")[0]
    return target.isprintable() and "[" not in file and os.path.basename(file) != "conftest.py"


@cache
def _program() -> tuple[str, ...]:
    # uv marks what it starts with UV, and gives it a PATH that the shell does not have.
    if "UV" not in os.environ and shutil.which("tiercel"):
        return ("tiercel",)
    script = shutil.which("tiercel", path=os.path.dirname(sys.executable))
    return (script,) if script else (sys.executable, "-m", "tiercel")
