"""Finds each domain's coverage.py settings and pytest-cov options, before any test runs.

An option such as `--cov-config` may come from any of pytest's settings files, so pytest itself is asked, but only
where the text of those files shows that there may be one.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tiercel import agent
from tiercel.agent import log
from tiercel.agent.boot import BOM
from tiercel.agent.cov_config import Layers, candidates
from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options
from tiercel.config.pytest_files import SETTINGS_FILES
from tiercel.coverage import keys
from tiercel.environments.pool import Environment
from tiercel.errors import TiercelError
from tiercel.evidence.results import Asked, BatchResult
from tiercel.graph.plan import Plan
from tiercel.process import variables
from tiercel.process.pytest_settings import split_addopts, users_arguments
from tiercel.processes import Helper, HelperEnded
from tiercel.store import Store
from tiercel.tree import folders_up_to, relative, within

_VARIABLES = ("PYTEST_ADDOPTS", "COVERAGE_RCFILE")
_WORKSPACE = "."
_NAMES_A_FILE = re.compile("-c=?|--config-file=?|@")
_MAY_SET_THRESHOLD = re.compile(r"""fail_under|(?<![\w-])plugins["']?\s*[=:]""", re.IGNORECASE)
_OTHER_TOOLS_SECTION = re.compile(
    r"^\[(?:tool\.)?(?![^]\n]*coverage|(?:run|report|tool)\])[\w.:-]+\].*(?:\n(?![ \t]*\[).*)*", re.MULTILINE
)
"""Such as mypy's, which has its own `plugins`."""


class CoverageSettings(msgspec.Struct, frozen=True):
    """What the user's coverage.py settings and pytest-cov options mean for one run."""

    layers: dict[str, Layers] = {}
    """By domain, where its coverage.py settings are."""
    options: dict[str, Asked] = {}
    """By project, pytest-cov's options, for the projects that may have a threshold."""
    workspace_options: Asked = msgspec.field(default_factory=Asked)
    """pytest-cov's options in pytest's settings at the top of the workspace."""
    also_measured: dict[str, tuple[Path, ...]] = {}
    """By domain, what its threshold counts besides the sources. `measured_files.with_also_measured` fills it in."""


def find_settings(
    plan: Plan,
    options: Options,
    environments: Mapping[str, Environment],
    store: Store,
    finished: Iterable[BatchResult] = (),
) -> CoverageSettings:
    """The settings of the plan's domains. `environments` are by project.

    Batches that have `finished` elsewhere, as in a shard, tell what pytest read there.
    """
    workspace = plan.workspace
    projects = [batch.project for batch in plan.batches if _is_measured(batch.project)]
    # A domain that is measured only because another uses it is read as its own tests would read it.
    idle = {domain.name for domain in workspace.measured(plan.domains)} - {project.domain for project in projects}
    of_idle = (project for project in workspace.projects.values() if project.domain in idle and _is_measured(project))
    projects += {project.domain: project for project in of_idle}.values()

    asked = {batch.project: batch.asked for batch in finished if batch.asked.cov_config}
    pytest = _PytestQuery(workspace, options, environments, store)
    targets = {batch.project.id: batch.targets for batch in plan.batches}
    for project in projects:
        if project.id not in asked:
            pytest.ask_about(project, targets.get(project.id, ()))
    domains = idle.union(project.domain for project in projects)
    if any(workspace.domains[name].root != workspace.root for name in domains):
        pytest.ask_about_workspace()
    asked |= pytest.answers()

    workspace_options = asked.get(_WORKSPACE, Asked())
    layers = _layers_by_domain(workspace, projects, asked, workspace_options)
    untested = Asked(cov_config=variables.inherited(options.release).get("COVERAGE_RCFILE"))
    layers = {
        name: layers_of(workspace, name, untested, workspace_options) for name in sorted(idle - layers.keys())
    } | layers
    with_threshold = {
        project.id: asked[project.id]
        for project in projects
        if asked[project.id].fail_under
        or workspace_options.fail_under
        or pytest.may_set_threshold(layers[project.domain])
    }
    log.debug("projects that may have a fail_under: %s", list(with_threshold))
    return CoverageSettings(layers, with_threshold, workspace_options)


def layers_of(workspace: Workspace, domain: str, asked: Asked, workspace_options: Asked) -> Layers:
    """The folders that a domain takes its settings from, each with the file that `--cov-config` names there.

    The name is looked up from the domain's root, and from the folders up to pytest's settings file, where plain pytest
    may be started too.
    """
    top, root = workspace.root, workspace.domains[domain].root
    folders = folders_up_to(root, top)

    def locate(name: str, tried: Sequence[Path]) -> dict[Path, str]:
        tried = tried[:1] if os.path.isabs(name) else tried
        if found := {folder: os.path.normpath(folder / name) for folder in tried if (folder / name).is_file()}:
            return found
        where = "" if os.path.isabs(name) else f" in {' or '.join(f'{relative(folder, top)}/' for folder in tried)}"
        raise TiercelError(
            f"--cov-config or COVERAGE_RCFILE names {name} for {domain}, but there is no such file{where}."
        )

    files: dict[Path, str] = {}
    if asked.cov_config:
        found = locate(asked.cov_config, folders)
        ini_folder = Path(os.path.normpath(top / asked.ini_folder)) if asked.ini_folder else root
        starts = [folder for folder in found if within(folder, [ini_folder])] or list(found)[:1]
        files = {folder: found[folder] for folder in starts}
    if workspace_options.cov_config and top not in (root, *files) and asked.ini_folder != ".":
        files |= locate(workspace_options.cov_config, [top])
    return tuple((os.path.realpath(folder), files.get(folder, "")) for folder in folders)


def _layers_by_domain(
    workspace: Workspace, projects: Iterable[Project], asked: Mapping[str, Asked], workspace_options: Asked
) -> dict[str, Layers]:
    layers: dict[str, Layers] = {}
    first_projects: dict[str, Project] = {}
    known: dict[object, Layers] = {}  # most projects have the same root and options
    for project in projects:
        own = asked[project.id]
        if (key := (project.root, own.cov_config, own.ini_folder)) not in known:
            known[key] = layers_of(workspace, project.domain, own, workspace_options)
        first = first_projects.setdefault(project.domain, project)
        if layers.setdefault(project.domain, known[key]) != known[key]:
            both = (f"{id} names {asked[id].cov_config or 'none'}" for id in (first.id, project.id))
            raise TiercelError(
                f"The projects of a domain share one report, so they need the same --cov-config, but "
                f"{' and '.join(both)}. Put it in pytest's addopts."
            )
    return layers


def _is_measured(project: Project) -> bool:
    return project.runs_pytest and not (project.advisory or project.skipped)


class _Question(NamedTuple):
    root: str
    arguments: tuple[str, ...]
    variables: dict[str, str]


_Answer: Any = Asked | None


class _PytestQuery:
    """Asks pytest for pytest-cov's options, with at most one process for each interpreter. Answers are cached."""

    def __init__(
        self, workspace: Workspace, options: Options, environments: Mapping[str, Environment], store: Store
    ) -> None:
        self._workspace = workspace
        self._options = options
        self._environments = environments
        self._store = store
        self._environ = variables.for_helpers(workspace, options)
        self._text = cache(_read_text)
        self._settings_files = cache(self._find_settings_files)
        self._mentions = cache(lambda path, word: word in (self._text(path) or ""))
        self._interpreter = cache(lambda python: keys.interpreter(python, self._environ)[0])
        self.may_set_threshold = cache(self._may_set_threshold)
        self._answers: dict[str, Asked] = {}
        self._unanswered: defaultdict[Path, list[tuple[str, str, _Question]]] = defaultdict(list)
        """By interpreter: each project, the key of its answer in the cache, and its question."""

    def ask_about(self, project: Project, targets: Sequence[str]) -> None:
        own = project.env.set or {}
        arguments = tuple(users_arguments(self._options, project, targets))
        given = {name: own.get(name, self._environ.get(name, "")) for name in _VARIABLES}
        usual = tuple((str(folder), "") for folder in folders_up_to(project.root, self._workspace.root))
        signs = ("--cov",) if self.may_set_threshold(usual) else ("cov-config", "cov-fail-under")
        self._ask(project.id, _Question(str(project.working_folder), arguments, given), signs)

    def ask_about_workspace(self) -> None:
        """Asks what plain pytest gets from the settings at the top, which a member's own pytest settings hide."""
        self._ask(_WORKSPACE, _Question(str(self._workspace.root), (), dict.fromkeys(_VARIABLES, "")), ("--cov",))

    def answers(self) -> dict[str, Asked]:
        """The options of each project that was asked about."""
        for python, unanswered in self._unanswered.items():
            log.debug("asking the pytest of %s for the coverage options of %d projects", python, len(unanswered))
            command: list[str | Path] = [python, agent.BOOT, "plugin.pytest_cov", self._workspace.root]
            # If pytest cannot start or refuses its settings, the tests' own session will say why.
            with log.suppress(HelperEnded), Helper(command, self._environ | {BOM: "1"}) as pytest:
                for project, key, question in unanswered:
                    if answer := pytest.ask(question._asdict(), _Answer):
                        self._answers[project] = answer
                        self._store.put("cov-config", key, value=msgspec.json.encode(answer))
        return self._answers

    def _may_set_threshold(self, layers: Layers) -> bool:
        """False only if these settings cannot have a `fail_under`, of their own or from a plugin."""
        return "COVERAGE_FORCE_CONFIG" in self._environ or any(
            _MAY_SET_THRESHOLD.search(_OTHER_TOOLS_SECTION.sub("", text))
            for text in filter(None, map(self._text, candidates(layers)))
        )

    def _ask(self, project: str, question: _Question, signs: Sequence[str]) -> None:
        """pytest has nothing to tell unless one of the `signs` is in its arguments or its settings files."""
        rcfile, files = question.variables["COVERAGE_RCFILE"], self._files_for(question)
        self._answers[project] = Asked(cov_config=rcfile or None)
        environment = self._environments.get(project) or next(iter(self._environments.values()), None)
        has_sign = any(sign in repr(question) or any(self._mentions(path, sign) for path in files) for sign in signs)
        if environment and (rcfile or has_sign):
            texts = [repr(question), *(f"{path}\n{self._text(path)}" for path in files)]
            portable = [text.replace(str(self._workspace.root), "") for text in texts]
            key = keys.of(self._interpreter(environment.python), portable)
            if stored := self._store.get("cov-config", key):
                self._answers[project] = msgspec.json.decode(stored, type=Asked)
            else:
                self._unanswered[environment.python].append((project, key, question))

    def _files_for(self, question: _Question) -> list[str]:
        """The files from which pytest may take arguments."""
        root = question.root
        words = [*split_addopts(question.variables["PYTEST_ADDOPTS"]), *question.arguments]
        paths = (os.path.join(root, word.partition("::")[0]) for word in words if not word.startswith("-"))
        files = [file for start in (root, *paths) for file in self._settings_files(os.path.normpath(start))]
        for word, following in pairwise([*words, ""]):
            if option := _NAMES_A_FILE.match(word):
                files.append(os.path.join(root, word[option.end() :] or following))
        return [file for file in dict.fromkeys(files) if self._text(file) is not None]

    def _find_settings_files(self, folder: str) -> list[str]:
        """pytest's settings files in a folder and in those above it."""
        files = (f"{folder.rstrip(os.sep)}{os.sep}{name}" for name in SETTINGS_FILES)
        own = [file for file in files if os.access(file, os.R_OK)]
        parent = os.path.dirname(folder)
        return own if parent == folder else own + self._settings_files(parent)


def _read_text(path: str) -> str | None:
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK)
    return Path(path).read_text(encoding="utf-8", errors="replace") if is_readable else None
