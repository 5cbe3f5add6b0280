"""All that `init` would change, and what it has to say. Each step adds to one proposal, which is applied whole."""

from __future__ import annotations

import json
import os
from pathlib import Path

from tiercel.config import tox
from tiercel.config.load import load
from tiercel.config.outputs import reports_folder
from tiercel.config.packages import workspace_globs
from tiercel.config.reading import read_section, text_of
from tiercel.errors import TiercelError
from tiercel.init.edits import Edit, appended, applied, build_leftovers, with_config, with_ignores
from tiercel.init.members import member_folders
from tiercel.init.settings import coverage_threshold
from tiercel.init.survey import Survey

FRONT_ENDS = {
    "nox": ("noxfile.py", "import tiercel.nox\n\ntiercel.nox.register()\n"),
    "doit": ("dodo.py", "from tiercel.doit import *  # noqa: F403\n"),
}


class Proposal:
    """The edits and findings for the folder that `start` is adopted with."""

    def __init__(self, start: Path) -> None:
        self.root = _root(start.resolve())
        self.is_new = "tiercel" not in read_section(self.root / "pyproject.toml", "tool")
        self.findings: list[tuple[str, str]] = []
        self.advice: list[str] = []
        """What only the user can decide."""
        self.has_projects = False
        """Whether it adds a configuration that has tests to run."""
        self.edits: list[Edit] = []
        self._to_ignore: list[tuple[str, list[str]]] = []

    def add_config(self) -> None:
        if not self.is_new:
            self.findings.append(("Kept", "the table in pyproject.toml"))
            return
        survey = Survey(self.root)
        folder, why = reports_folder(survey.package)
        self.findings += survey.findings
        self.has_projects = any(label == "Tests" for label, _ in survey.findings)
        self.findings.append(("Reports", f"in {folder}/" + (f", since {why}" if why else "")))
        arguments = (word for project in survey.config["projects"].values() for word in project.get("pytest-args", ()))
        if (threshold := coverage_threshold(self.root, arguments)) == "0":
            advice = "To hold each whole run to it, take --cov-fail-under=0 out of pytest-args"
            self.findings.append(("Gate", f"none, since your own command does not check fail_under. {advice}"))
        elif threshold:
            self.findings.append(("Gate", f"your fail_under of {threshold}% applies to each whole run"))
        config = survey.config | ({"coverage": {"dir": folder}} if why else {})
        self.edits.append(with_config(self.root / "pyproject.toml", config))
        # An accepted baseline is kept among the reports, and belongs in git.
        self._to_ignore.append((f"{folder}/lcov.info", [f"/{folder}/*", f"!/{folder}/baseline.json"]))
        self._to_ignore.append(("__pycache__/a.pyc", ["__pycache__/"]))
        self._to_ignore += build_leftovers([survey.package, *survey.members])
        if len(versions := tox.pythons(self.root)) > 1:
            self.advice.append(f"set env.python = {json.dumps(versions)} to test on each Python that tox lists")

    def lacks(self, name: str) -> bool:
        return not os.path.lexists(self.root / name)

    def add_file(self, name: str, text: str) -> bool:
        """A file that is there is the user's own, and stays as it is. Returns whether this one is added."""
        if lacking := self.lacks(name):
            self.edits.append(appended(self.root / name, text))
        return lacking

    def add_front_end(self, tool: str) -> None:
        name, text = FRONT_ENDS[tool]
        if self.add_file(name, text):
            if tool == "doit":
                self._to_ignore.append((".doit.db", [".doit.db*"]))
        elif f"tiercel.{tool}" not in text_of(self.root / name):
            lines = "; ".join(line.partition("  #")[0] for line in text.splitlines() if line)
            self.findings.append(("Kept", f"your {name}. To run Tiercel from it too, add: {lines}"))

    def add_ignores(self) -> None:
        if self._to_ignore and (edit := with_ignores(self.root, self._to_ignore)):
            self.edits.append(edit)

    def apply(self) -> None:
        with applied(self.edits):
            try:
                load(self.root)
            except TiercelError as error:
                raise TiercelError(
                    f"The table for this tree would not be valid, so nothing was changed. {error} "
                    "Start from the one that `tiercel init --dry-run` shows."
                ) from None


def _root(start: Path) -> Path:
    """The folder to adopt: as for a run, but the uv workspace for a member, and a folder of packages for itself."""
    try:
        root = load(start).root
    except TiercelError:
        if any((folder / "pyproject.toml").exists() for folder in (start, *start.parents)):
            raise
        if not (member_folders(start) or any(start.glob("*.py"))):
            raise
        return start
    if "tiercel" in read_section(root / "pyproject.toml", "tool"):
        return root
    workspaces = (parent for parent in root.parents if workspace_globs(parent)[0])
    return next((folder for folder in workspaces if root in member_folders(folder)), root)
