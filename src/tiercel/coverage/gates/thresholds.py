"""What coverage.py's `fail_under` and pytest-cov's options ask of a domain: a percentage, and of which files."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import cache, cached_property
from glob import glob
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tiercel.config.model import Domain, Workspace
from tiercel.coverage.rules import Rules
from tiercel.evidence.results import Asked
from tiercel.tree import within


class Threshold(NamedTuple):
    """The domains that share one are judged together, as one `pytest --cov` in its folder would judge them."""

    percent: Fraction
    with_branches: bool
    folder: str
    """That of the settings file which sets it."""
    sources: tuple[Path, ...]
    """What `source` or `--cov` name. Empty for all of the domains' files."""


class Demand(NamedTuple):
    """A threshold, as one project's settings and options give it."""

    threshold: Threshold
    reach: tuple[Path, ...]
    """Where a file counts if it ran, among the sources or not."""
    unknown: tuple[str, ...]
    """The names in `source` or `--cov`, if none of them was found."""
    by_option: bool


class Thresholds:
    def __init__(self, workspace: Workspace, outer: Asked, names: Sequence[str] | None = None) -> None:
        """`outer` are the workspace's options. `names` are the report's files, once there is one."""
        self._workspace = workspace
        self._outer = outer
        self._names = names
        self._find = cache(self._locate)

    def of(self, domain: Domain, rules: Rules, asked: Asked) -> Demand | None:
        """As under pytest-cov, an option replaces the setting."""
        asked, survey = self._inheriting(rules, asked), rules.survey
        ini_folder = os.path.normpath(self._workspace.root / (asked.ini_folder or domain.root))
        percent, folder = survey.settings.fail_under, rules.origin("fail_under")
        if asked.fail_under is not None:
            percent, folder = asked.fail_under, ini_folder
        if percent <= 0:
            return None
        written = survey.more_sources if asked.cov_sources else survey.source + survey.more_sources
        named: list[tuple[str, tuple[str, ...]]] = [(name, (rules.origin("source"),)) for name in written]
        named += [(name, (str(domain.root), ini_folder)) for name in asked.cov_sources]
        sources = tuple(sorted({path for name, bases in named for path in self._find(name, bases)}))
        counts_what_ran = not named and (asked.bare_cov or bool(survey.run_include_regex))
        return Demand(
            Threshold(Fraction(str(percent)), survey.settings.branch or asked.branch, folder, sources),
            reach=(Path(folder),) if counts_what_ran else sources,
            unknown=() if sources else tuple(name for name, _ in named),
            by_option=asked.fail_under is not None,
        )

    def beyond_sources(self, paths: Collection[Path], tests: Collection[Path]) -> list[Path]:
        """Those of the paths that hold more than sources. `tests` are the tests that lie among the sources."""
        return [
            path
            for path in paths
            if not within(path, self._sources) or within(path, tests) or any(within(one, [path]) for one in tests)
        ]

    def _inheriting(self, rules: Rules, asked: Asked) -> Asked:
        """A member that sets no threshold is held to the workspace's, though it has pytest settings of its own."""
        outer, top = self._outer, os.path.realpath(self._workspace.root)
        has_own = rules.survey.origins["fail_under"] and rules.origin("fail_under") != top
        if has_own or asked.fail_under is not None or asked.ini_folder == "." or not outer.ini_folder:
            return asked
        if asked.cov_sources:
            return structs.replace(asked, fail_under=outer.fail_under, branch=asked.branch or outer.branch)
        return structs.replace(outer, branch=asked.branch or outer.branch)

    def _locate(self, name: str, bases: tuple[str, ...]) -> list[Path]:
        """As coverage.py takes it: a folder or a pattern for folders, else a module, which is not imported."""
        if "site-packages" in Path(name).parts:  # an installed copy stands for the package
            name = Path(name).name
        for base in bases:
            matches = (Path(base, one) for one in (name, *glob(name, root_dir=base, recursive=True)))
            if folders := [path.resolve() for path in matches if path.is_dir()]:
                return folders
        module = os.path.join(*name.split("."))
        homes = (*map(Path, bases), *self._import_roots)
        places = (home / (module + suffix) for home in homes for suffix in ("", ".py"))
        if found := [path.resolve() for path in places if module and path.exists()]:
            return found
        if self._names is None:  # it may be anywhere among them
            return list(self._sources)
        paths = (self._workspace.root / file for file in self._names)
        tails = (f"{os.sep}{module}", f"{os.sep}{module}.py")
        return sorted({one for path in paths for one in (path, *path.parents) if str(one).endswith(tails)})

    @cached_property
    def _sources(self) -> set[Path]:
        return set(self._workspace.sources)

    @cached_property
    def _import_roots(self) -> set[Path]:
        workspace = self._workspace
        roots = {domain.root / name for domain in workspace.domains.values() for name in ("", "src", "lib")}
        roots |= {workspace.root / one for domain in workspace.domains.values() for one in domain.env.pythonpath or ()}
        return roots | {folder for source in workspace.sources for folder in (source, source.parent)}
