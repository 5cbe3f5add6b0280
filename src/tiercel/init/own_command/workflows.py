"""The commands of the jobs of GitHub's workflows."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from itertools import islice, product
from pathlib import Path
from typing import Any

import yaml

from tiercel.agent import log
from tiercel.config.reading import section, text_of
from tiercel.init.own_command.model import UNKNOWN, OwnCommand
from tiercel.init.own_command.shell import Shell
from tiercel.tree import relative

_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
_COMPARISON = re.compile(r"([\w.-]+) *([=!])= *'?([^']*)'?")
_OF_SERVICES = r"(?i)localhost|127\.0\.0\.1|postg|mysql|maria|redis|mongo|^(DB|PG|DATABASE)"
_MOST_CELLS = 50
_EVERYDAY = {"push", "pull_request", "pull_request_target", "workflow_call", "merge_group"}


def commands(root: Path, members: Collection[Path], shell_for: Callable[[str], Shell]) -> Iterator[OwnCommand]:
    """A job whose working folder is computed is followed in each member that it could be."""
    paths = sorted(root.glob(".github/workflows/*.y*ml"))
    for path in sorted(paths, key=lambda path: not re.fullmatch(r"_?(ci|tests?|main)", path.stem)):
        workflow = _read(path)
        events = workflow.get("on", "")
        for name in section(workflow, "jobs"):
            job = section(workflow, "jobs", name)
            versions = re.findall(r"(?<![\w.])3\.\d+", str([job.get("strategy"), *_settings_of(job, "setup-")]))
            for cell in _cells(job):
                for member in (
                    (root, *members) if UNKNOWN in _Job(root, root, workflow, job, cell).folders() else (root,)
                ):
                    shell = shell_for(f'the job "{name}" in {path.name}')
                    _Job(root, member, workflow, job, cell).follow(shell)
                    for command in shell.commands:
                        command.pythons = versions
                        command.is_special |= _EVERYDAY.isdisjoint([events] if isinstance(events, str) else events)
                        yield command


def _read(path: Path) -> dict[str, Any]:
    """Every scalar stays text, as `3.10` and `on` must. GitHub itself complains of a malformed file."""
    with log.suppress(yaml.YAMLError):
        return section({"": yaml.load(text_of(path), yaml.BaseLoader)}, "")
    return {}


def _steps(holder: dict[str, Any]) -> list[dict[str, Any]]:
    return [step for step in holder.get("steps", ()) if isinstance(step, dict)]


def _settings_of(job: dict[str, Any], action: str) -> list[object]:
    return [section(step, "with").get("python-version") for step in _steps(job) if action in step.get("uses", "")]


def _cells(job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The combinations of the matrix, on Linux and with one Python. Those with SQLite are first."""
    matrix = section(job, "strategy", "matrix")
    axes = {name: values for name, values in matrix.items() if isinstance(values, list) and values}
    included = [cell for cell in axes.pop("include", ()) if isinstance(cell, dict)]
    axes.pop("exclude", None)
    for name, values in axes.items():
        values = sorted(values, key=lambda value: not re.search("ubuntu|linux|sqlite", str(value)))
        axes[name] = values[:1] if re.match("os|py|platform", name) else values
    cells = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    return islice(cells if axes or not included else included, _MOST_CELLS)


class _Job:
    """One combination of a job's matrix. `member` is what a computed working folder is taken to be."""

    def __init__(
        self, root: Path, member: Path, workflow: dict[str, Any], job: dict[str, Any], cell: dict[str, Any]
    ) -> None:
        self._root, self._member, self._job = root, member, job
        self._variables = section(workflow, "env") | section(job, "env")
        defaults = section(workflow, "defaults", "run") | section(job, "defaults", "run")
        self._folder = defaults.get("working-directory", ".")
        self._context = {"matrix": cell, "env": self._variables, "github": {"workspace": str(root)}}
        self._context["runner"] = {"os": "Linux"}

    def folders(self) -> str:
        return self._filled([self._folder, *(step.get("working-directory") for step in _steps(self._job))])

    def follow(self, shell: Shell) -> None:
        shell.has_services = bool(self._job.get("services"))
        shell.variables = {"GITHUB_WORKSPACE": str(self._root)} | self._texts(self._variables)
        self._follow(_steps(self._job), shell, may_nest=True)
        for command in shell.commands if self._job.get("services") else ():
            # They would point the tests at a database that only the job has.
            named = [name for name, value in command.variables.items() if re.search(_OF_SERVICES, f"{name}={value}")]
            command.variables = {name: value for name, value in command.variables.items() if name not in named}
            command.dropped += (f"the variable {name}" for name in named)

    def _follow(self, steps: list[dict[str, Any]], shell: Shell, *, may_nest: bool) -> None:
        for step in steps:
            holds, count = self._holds(str(step.get("if", ""))), len(shell.commands)
            if holds is False:
                continue
            if (action := str(step.get("uses", ""))).startswith("./") and may_nest:
                for path in (self._root / action).glob("action.y*ml"):
                    self._follow(_steps(section(_read(path), "runs")), shell, may_nest=False)
            with shell.subshell():
                if self._enter(self._filled(step.get("working-directory", self._folder)), shell):
                    shell.variables |= self._texts(section(step, "env"))
                    shell.script(self._filled(step.get("run", "")))
            for command in shell.commands[count:]:
                command.is_special |= holds is None and "matrix" in step["if"]

    def _enter(self, folder: str, shell: Shell) -> bool:
        if UNKNOWN not in folder:
            return shell.change_folder(folder)
        pattern = os.path.normpath(folder).replace(UNKNOWN, "*")
        return fnmatchcase(relative(self._member, self._root), pattern) and shell.change_folder(str(self._member))

    def _holds(self, condition: str) -> bool | None:
        """None unless it only joins comparisons of known values."""
        results = []
        for clause in _EXPRESSION.sub(r"\1", condition).split("&&") if condition else ():
            compared = _COMPARISON.fullmatch(clause.strip())
            value = self._value(compared[1]) if compared else UNKNOWN
            results.append(
                (value == compared[3]) == (compared[2] == "=") if compared and UNKNOWN not in value else None
            )
        return False if False in results else None if None in results else True

    def _value(self, expression: str) -> str:
        *tables, key = expression.split(".")
        value = section(self._context, *tables).get(key)
        if value is None and tables == ["matrix"] and isinstance(section(self._job, "strategy").get("matrix"), dict):
            return UNKNOWN if key in section(self._job, "strategy", "matrix") else ""
        return _EXPRESSION.sub(UNKNOWN, value) if isinstance(value, str) else UNKNOWN

    def _filled(self, text: object) -> str:
        return _EXPRESSION.sub(lambda found: self._value(found[1]), str(text))

    def _texts(self, variables: dict[str, Any]) -> dict[str, str]:
        """One that comes out empty belongs to other combinations of the matrix."""
        return {name: text for name, value in variables.items() if (text := self._filled(value))}
