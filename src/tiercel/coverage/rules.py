"""One owner's coverage.py settings, in a form that the runner can apply by itself."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tiercel.agent.analyst.values import WORKSPACE, Settings, Survey, anchored
from tiercel.agent.cov_config import Layers
from tiercel.coverage import keys
from tiercel.coverage.child import Child
from tiercel.coverage.measured import Exclusions
from tiercel.coverage.sources import Owner
from tiercel.coverage.stored import Stored, encode
from tiercel.tree import relative, within


class Rules:
    def __init__(self, survey: Survey, layers: Layers, workspace: str) -> None:
        self.survey = survey
        self._layers = layers
        self._root = root = layers[0][0]
        self._workspace = workspace
        css = survey.settings.html_extra_css
        self.settings = survey.settings._replace(
            html_extra_css=css and os.path.join(root, css),
            aliases=tuple(
                (pattern if pattern.startswith("*") else self._real(pattern), self._real(folder))
                for pattern, folder in survey.settings.aliases
            ),
        )
        flags = re.IGNORECASE if os.name == "nt" else 0
        self._omit, self._include, self._run_include = (
            re.compile(regex.replace(WORKSPACE, re.escape(workspace)), flags) if regex else None
            for regex in (survey.omit_regex, survey.include_regex, survey.run_include_regex)
        )

    def admits(self, path: str) -> bool:
        if self._include and not self._include.match(path):
            return False
        return not (self._omit and self._omit.match(path))

    def includes(self, path: str) -> bool:
        """By `[run] include`, which bounds what `fail_under` is judged on, and not the report."""
        return not self._run_include or bool(self._run_include.match(path))

    def origin(self, setting: str) -> str:
        """The folder whose file set it: the root, or one above that."""
        return os.path.normpath(os.path.join(self._root, self.survey.origins[setting]))

    def is_shared(self, folder: str, roots: Iterable[Path]) -> bool:
        """Whether these other roots read the same file in that folder."""
        named = dict(self._layers).get(folder)
        return not named and all(within(os.path.realpath(root), [Path(folder)]) for root in roots)

    def omitter(self, path: str) -> str:
        """For a file that it does not admit, the folder whose settings say so."""
        return self.origin("run_omit" if self._omit and self._omit.match(path) else "report_include")

    def hold_here(self) -> bool:
        """Whether the paths that the settings name still lead where they did for the survey."""
        css = self.settings.html_extra_css
        same = all(anchored(pattern, self._root, self._workspace) == path for pattern, path in self.survey.anchors)
        return same and (not css or os.path.isfile(css))

    def exclusions(self) -> Exclusions:
        survey = self.survey
        return Exclusions(survey.exclude, survey.partial, self._portable(survey.omit), self._portable(survey.include))

    def _real(self, path: str) -> str:
        return os.path.realpath(os.path.join(self._root, path))

    def _portable(self, patterns: Iterable[str]) -> tuple[str, ...]:
        """An absolute pattern that leads out of the workspace describes one machine, and is dropped."""
        return tuple(
            relative(pattern, self._root) if os.path.isabs(pattern) else pattern
            for pattern in patterns
            if not os.path.isabs(pattern) or pattern.startswith(self._workspace + os.sep)
        )


class Surveying:
    """Finds one owner's rules in the store, or takes them from an analyst."""

    def __init__(self, owner: Owner, workspace: str, environ: Mapping[str, str], stored: Stored) -> None:
        self._owner = owner
        self._workspace = workspace
        self._environ = environ
        self._stored = stored
        self._key = self._look()[0]

    def recall(self) -> Rules | None:
        survey = self._stored.get(Survey, self._key)
        rules = survey and Rules(survey, self._owner.layers, self._workspace)
        return rules if rules and rules.hold_here() else None

    def ask(self, analyst: Child, sources: list[str]) -> Rules:
        values, coverage_py = analyst.call("survey", self._owner.layers, self._workspace, sources)
        survey = Survey(Settings(*values[0]), *values[1:])
        foreseen = self._look() == (self._key, coverage_py)  # else the key does not stand for what the analyst read
        if foreseen and not survey.private:
            with suppress(UnicodeError):
                self._stored.put(Survey, self._key, encode(survey))
        return Rules(survey, self._owner.layers, self._workspace)

    def _look(self) -> tuple[str, str]:
        tools, coverage_py = keys.interpreter(self._owner.python, self._environ)
        settings = keys.settings(self._owner.layers, self._workspace, self._environ)
        return keys.of(tools, settings, relative(self._owner.root, self._workspace)), coverage_py
