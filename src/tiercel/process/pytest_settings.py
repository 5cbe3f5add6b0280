"""What the agent is told about a project: pytest's arguments, and which tests are the project's own."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.config.model import LEVELS, Project, Workspace
from tiercel.config.options import Options
from tiercel.config.pytest_files import UNITTEST_FILES, settings_file
from tiercel.errors import TiercelError
from tiercel.process.secrets import secret_names
from tiercel.tree import within

if TYPE_CHECKING:
    from tiercel.agent.protocol import PytestSettings

SPREAD = ("-p", "_tiercel_agent.plugin.spread")
"""The first arguments of a session that pytest-xdist spreads."""
# pytest takes a TestCase whatever its name, so with no patterns it takes nothing else.
_AS_UNITTEST = ("-o", f"python_files={UNITTEST_FILES}", "-o", "python_classes=", "-o", "python_functions=")
_IN_ITS_ORDER = ("-p", "_tiercel_agent.plugin.unittest_order")
_AS_DJANGO = ("-p", "_tiercel_agent.plugin.django_runner")


def for_project(workspace: Workspace, options: Options, project: Project, targets: Sequence[str]) -> PytestSettings:
    bare = project.paths == (project.working_folder,)  # all that plain pytest collects there
    paths, arguments = _paths(project, targets), _options(options, project)
    if project.runner != "pytest":
        arguments += _IN_ITS_ORDER
    if project.runner == "django":
        arguments += _AS_DJANGO
        arguments += [f"--tiercel-runner-script={project.runner_script}"] if project.runner_script else []
    if not options.capture:
        arguments.append("--capture=no")
    addopts = "" if options.release else os.environ.get("PYTEST_ADDOPTS", "")
    others = [workspace.projects[id] for id in workspace.shared.get(project.id, ())]
    # Where markers share out the tests among levels, they also settle a test that has the markers of two.
    settled = {project.level, *(other.level for other in others if other.level in (other.markers or ""))}
    return {
        "workspace": str(workspace.root),
        # Paths first: an option such as --cov would take one that followed it for its value.
        "arguments": [*paths, *arguments],
        "paths": list(paths),
        "discovered": not (targets or project.implicit or project.name in workspace.config.projects),
        "added": [*split_addopts(addopts), *options.pytest_args],
        "typed": list(options.pytest_args),
        "ignore": list(map(str, (*project.ignore, *(_not_the_users(workspace) if bare else ())))),
        "markers": project.markers,
        "shared": [
            {
                "id": other.id,
                "markers": other.markers,
                "paths": list(map(str, other.paths)),
                "ignore": list(map(str, other.ignore)),
            }
            for other in others
        ],
        "other_levels": [] if project.implicit else [level for level in LEVELS if level not in settled],
        "products": workspace.products,
        "packages": _packages(workspace, project),
        "wheel": project.env.install == "wheel" and options.env != "current",
        "skips": project.skips if isinstance(project.skips, str) else list(project.skips),
        "xfail": project.xfail,
        "loopback": project.loopback,
        "secrets": secret_names(workspace),  # so that nothing is reused from before they were masked
        "grep": (options.grep or "").strip(),
        "failed": options.failed,
        "collect_only": options.census,
        "fail_fast": options.fail_fast,
        "retries": options.retries,
        "capture": options.capture,
        "verbose": options.verbose,
        "workers": [],
    }


def users_arguments(options: Options, project: Project, targets: Sequence[str]) -> list[str]:
    """pytest's arguments, without those that load the agent."""
    return [*_paths(project, targets), *_options(options, project)]


def _paths(project: Project, targets: Sequence[str]) -> Sequence[str]:
    return targets or ([] if project.paths == (project.working_folder,) else [str(path) for path in project.paths])


def _options(options: Options, project: Project) -> list[str]:
    rules = () if project.runner == "pytest" else _AS_UNITTEST
    return [*_configuration(project), *rules, *project.pytest_args, *options.pytest_args]


def _not_the_users(workspace: Workspace) -> list[Path]:
    """`--doctest-modules` would import a front end, and the tests' environment has no Tiercel."""
    front_ends = (workspace.root / name for name in ("noxfile.py", "dodo.py"))
    return [workspace.state, *(path for path in front_ends if path.is_file() and b"tiercel" in path.read_bytes())]


def split_addopts(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise TiercelError(f"PYTEST_ADDOPTS cannot be read: {error}.") from None


def _configuration(project: Project) -> list[str]:
    """pytest looks for its settings above the tests, so it has to be told of a root that lies elsewhere."""
    if all(within(path, [project.root]) for path in project.paths):
        return []
    return ["-c", str(file)] if (file := settings_file(project.root)) else []


def _packages(workspace: Workspace, project: Project) -> dict[str, str]:
    """The top-level packages of the project's domain, by name, to tell if the tests import another copy."""
    found: dict[str, str] = {}
    for source in workspace.domains[project.domain].sources:
        top = source.parent == project.root or source.parent.name in ("src", "lib")
        candidates: list[Path] = [source] if top and (source / "__init__.py").exists() else []
        if source.name in ("src", "lib") and not candidates:
            candidates = [marker.parent for marker in source.glob("*/__init__.py")]
        found |= {path.name: os.path.realpath(path) for path in candidates}
    return found
