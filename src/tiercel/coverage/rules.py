"""A root's coverage.py settings, in a form that the runner can apply by itself."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, partial
from pathlib import Path

from tiercel.agent import log
from tiercel.agent.analyst.values import ReadSettings, Survey
from tiercel.agent.cov_config import Layers, alone, candidates
from tiercel.coverage import keys
from tiercel.coverage.analysts import Analyst, Analysts
from tiercel.coverage.measured import Exclusions
from tiercel.coverage.patterns import Alias, Patterns
from tiercel.coverage.sources import Owner
from tiercel.errors import TiercelError
from tiercel.tree import relative, within


class Rules:
    """Says which of a root's files count. Raises `TiercelError` for a pattern that is not valid."""

    def __init__(self, survey: Survey, layers: Layers, workspace: str) -> None:
        self.survey = survey
        self._layers = layers
        self._root = root = layers[0][0]
        self._workspace = workspace
        css = survey.settings.html_extra_css
        self.settings = survey.settings._replace(html_extra_css=css and os.path.join(root, css))
        try:
            self._omit = Patterns(survey.omit, self.origin("omit"), workspace)
            self._include = Patterns(survey.include, self.origin("include"), workspace)
            self._run_include = Patterns(survey.run_include, self.origin("source"), workspace)
            self.aliases = [Alias.parse(*alias, root, workspace) for alias in survey.settings.aliases]
        except (ValueError, re.error) as error:
            raise TiercelError(f"The coverage.py settings in {root} cannot be used: {error}") from None

    def admits(self, path: str) -> bool:
        """Whether a file belongs in the reports."""
        return not self._omit.match(path) and (not self.survey.include or self._include.match(path))

    def includes(self, path: str) -> bool:
        """Applies `[run] include`, which bounds what `fail_under` is judged on, and not the reports."""
        return not self.survey.run_include or self._run_include.match(path)

    def origin(self, setting: str) -> str:
        """The folder whose file set one of `Survey.origins`: the root, or a folder above it."""
        return os.path.normpath(os.path.join(self._root, self.survey.origins[setting]))

    def is_shared(self, folder: str, roots: Iterable[Path]) -> bool:
        """Whether these other roots read the same settings file in that folder."""
        named = dict(self._layers).get(folder)
        return not named and all(within(os.path.realpath(root), [Path(folder)]) for root in roots)

    def omitter(self, path: str) -> str:
        """For a file that is not admitted, the folder whose settings leave it out."""
        return self.origin("omit" if self._omit.match(path) else "include")

    def exclusions(self) -> Exclusions:
        survey = self.survey
        return Exclusions(survey.exclude, survey.partial, self._portable(survey.omit), self._portable(survey.include))

    def _portable(self, patterns: Iterable[str]) -> tuple[str, ...]:
        """Makes absolute patterns relative. One that leaves the workspace describes one machine, and is dropped."""
        return tuple(
            relative(pattern, self._root) if os.path.isabs(pattern) else pattern
            for pattern in patterns
            if not os.path.isabs(pattern) or pattern.startswith(self._workspace + os.sep)
        )


class SettingsReader:
    """Finds the rules of each root in the cache, or has an analyst read them in the background."""

    def __init__(self, workspace: str, environ: Mapping[str, str], analysts: Analysts, values: keys.Values) -> None:
        self._workspace = workspace
        self._environ = environ
        self._analysts = analysts
        self._values = values
        # Many roots share an interpreter, and all share the workspace's files.
        self._interpreter = cache(partial(keys.interpreter, environ=environ))
        self._content = cache(keys.read)
        self.rules: dict[Owner, Rules] = {}
        self.uses_relative_files = False

    def request(self, owner: Owner, sources: list[str], then: Callable[[Rules], None] = lambda _: None) -> None:
        """Adds a root to `rules`, now or in the background, and then calls `then`."""
        key = self._key(owner, self._interpreter(owner.python)[0], self._content)

        def accept(survey: Survey) -> None:
            self.rules[owner] = Rules(survey, owner.layers, self._workspace)
            then(self.rules[owner])

        def read(analyst: Analyst) -> None:
            request = ReadSettings(kind="settings", layers=owner.layers, pythonpath=owner.pythonpath, sources=sources)
            survey, coverage_py = analyst.ask(request, tuple[Survey, str])
            accept(survey)
            tools, expected = keys.interpreter(owner.python, self._environ)
            if not survey.is_private and coverage_py == expected and key == self._key(owner, tools, keys.read):
                self._values.put(key, survey)

        cached = self._values.get(Survey, key)
        css = cached and cached.settings.html_extra_css
        if cached and not (css and not os.path.isfile(os.path.join(owner.root, css))):
            accept(cached)
        else:
            log.debug("reading the coverage.py settings of %s", owner.root)
            self._analysts.submit(owner.python, read)

    def wait_for(self, owners: Collection[Owner]) -> Mapping[Owner, Rules]:
        """Returns the rules once these roots are among them, or a job has failed."""
        self._analysts.wait_for(lambda: all(owner in self.rules for owner in owners))
        return self.rules

    def request_relative_files(self, python: Path) -> None:
        """Sets `uses_relative_files`, now or in the background, from the workspace's own settings."""
        layers = alone(self._workspace)
        paths = [*candidates(layers), os.path.join(self._workspace, self._environ.get("COVERAGE_FORCE_CONFIG", ""))]
        if not any(b"relative_files" in (self._content(path) or b"").lower() for path in paths):
            return
        key = keys.settings(layers, self._workspace, self._environ, self._content)

        def read(analyst: Analyst) -> None:
            self.uses_relative_files = analyst.ask({"kind": "relative_files", "folder": self._workspace}, bool)
            if key == keys.settings(layers, self._workspace, self._environ):
                self._values.put(key, self.uses_relative_files)

        if (cached := self._values.get(bool, key)) is None:
            self._analysts.submit(python, read)
        else:
            self.uses_relative_files = cached

    def _key(self, owner: Owner, tools: str, content: Callable[[str], bytes | None]) -> str:
        settings = keys.settings(owner.layers, self._workspace, self._environ, content)
        return keys.of(tools, settings, relative(owner.root, self._workspace))
