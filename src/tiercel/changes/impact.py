"""Which tests a change of a path selects. In doubt it selects more."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from tiercel.agent import cov_config
from tiercel.changes.owners import Owners
from tiercel.config.lock_files import pins_environments
from tiercel.config.model import Project, Workspace
from tiercel.config.paths import glob_matcher
from tiercel.config.pytest_files import has_test_name
from tiercel.config.schema import Env
from tiercel.graph.selectors import select
from tiercel.store import Store

if TYPE_CHECKING:
    from tiercel.changes.dependents import Dependents

_SELECT_EVERYTHING = ("pyproject.toml", "conftest.py")


class Affected(Struct, frozen=True):
    """The tests that a change selects."""

    domains: frozenset[str] = frozenset()
    """Those that are selected whole."""
    projects: frozenset[str] = frozenset()
    everything: bool = False
    """Whether every project is selected. It says nothing of tasks."""
    tasks: frozenset[str] = frozenset()

    def __or__(self, other: Affected) -> Affected:
        return Affected(
            self.domains | other.domains,
            self.projects | other.projects,
            self.everything or other.everything,
            self.tasks | other.tasks,
        )

    def holds(self, project: Project) -> bool:
        return self.everything or project.domain in self.domains or project.id in self.projects


class Impact:
    """Tells what changed paths select. They are relative to the workspace, with `/`.

    Imports are scanned only once an answer needs them.
    """

    def __init__(self, workspace: Workspace, store: Store, gone: Collection[str] = ()) -> None:
        """`gone` are deleted files, which others may still import."""
        self.owners = Owners(workspace)
        self._workspace, self._store, self._gone = workspace, store, gone
        self._with_users = cache(lambda domains: frozenset(self._users("domain", domains)))
        self._served_by = cache(self._find_served)
        self._selected_domains = cache(self._find_selected_domains)

    def of(self, names: Iterable[str]) -> Affected:
        found = Affected()
        for name in names:
            if (found := found | self.of_path(name)).everything:
                break
        return found

    def selects(self, name: str, domain: str) -> bool:
        """Whether a change of this path would select any of this domain's projects."""
        return domain in self.owners.of(name).domains or domain in self._selected_domains(name)

    def _find_selected_domains(self, name: str) -> Collection[str]:
        found = self.of_path(name)
        if found.everything:
            return self._workspace.domains
        return found.domains.union(self._workspace.projects[id].domain for id in found.projects)

    def of_path(self, name: str, *, is_generated: bool = False) -> Affected:
        """What `is_generated` needs no owner or rule, since the projects that read it need its task."""
        # A changed path with domains below it is a submodule or a link.
        if name in _SELECT_EVERYTHING or pins_environments(name) or name in self.owners.above_claims:
            return Affected(everything=True)
        ruled = [selected for matches, selected in self._rules if matches(name)]
        found = self._owned(name, has_rule=bool(ruled) or is_generated) | self._configured_by(name)
        for more in (*ruled, *(selected for matches, selected in self._inputs if matches(name))):
            found |= more
        return found | self._served_by(found.domains)

    def _configured_by(self, name: str) -> Affected:
        """The domains that read this file of coverage.py's settings: those whose root is in or below its folder."""
        if name.rpartition("/")[2] not in cov_config.FILES:
            return Affected()
        folder, domains = (self._workspace.root / name).parent, self._workspace.domains.values()
        return Affected(frozenset(domain.name for domain in domains if domain.root.is_relative_to(folder)))

    def _find_served(self, domains: Collection[str]) -> Affected:
        """The projects that require a service which runs the code of one of these."""
        services = {name for name, service in self._workspace.config.services.items() if service.domain in domains}
        projects = self._workspace.projects.values() if services else ()
        return Affected(projects=frozenset(project.id for project in projects if services & set(project.requires)))

    def _owned(self, name: str, *, has_rule: bool) -> Affected:
        """What a path selects by where it lies, and by who imports it."""
        ownership, (folder, _, base) = self.owners.of(name), name.rpartition("/")
        own = Affected(projects=frozenset(ownership.projects))
        is_private = has_test_name(base) or (base == "conftest.py" and folder not in self.owners.above_claims)
        if ownership.kind == "tests" and ownership.projects and is_private and not self._is_imported(name):
            return own
        is_helper = ownership.kind == "tests" and base.endswith(".py") and not _is_loaded_by_pytest(base)
        is_top = not folder and name not in self.owners.claims  # settings, even where "." is a source
        if not has_rule and (is_helper or is_top or not ownership.domains):
            return Affected(everything=True)
        if not ownership.domains and base.endswith(".py"):
            return Affected(frozenset(self._users("file", [name])))
        if base == "conftest.py":  # it also serves other domains' tests below it
            below = (claims for top, claims in self.owners.claims.items() if f"{top}/".startswith(f"{folder}/"))
            own |= Affected(frozenset(domain for claims in below for _, domain in claims))
        return own | Affected(self._with_users(ownership.domains))

    def _is_imported(self, name: str) -> bool:
        return len(self._workspace.projects) > 1 and name in self._dependents.imported

    def _users(self, kind: str, names: Collection[str]) -> set[str]:
        if kind == "domain" and len(self._workspace.domains) == 1:
            return set(names)
        return {user for name in names for user in self._dependents.users((kind, name))}

    @cached_property
    def _dependents(self) -> Dependents:
        from tiercel.changes.dependents import Dependents

        return Dependents(self.owners, self._store, self._gone)

    @cached_property
    def _rules(self) -> list[tuple[Callable[[str], bool], Affected]]:
        rules = []
        for rule in self._workspace.config.impact:
            chosen = select(self._workspace, rule.selects, self._workspace.root)
            whole = frozenset(map(str.strip, ",".join(rule.selects).split(","))) & chosen.domains
            rules.append((glob_matcher(rule.paths), Affected(whole, frozenset({*chosen.whole, *chosen.targets}))))
        return rules

    @cached_property
    def _inputs(self) -> list[tuple[Callable[[str], bool], Affected]]:
        readers: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for project in self._workspace.projects.values():
            commands = project.commands
            patterns = (*project.inputs, *environment_inputs(self._workspace, project.env))
            patterns += (*commands.inputs, *environment_inputs(self._workspace, commands.env)) if commands else ()
            if patterns:
                readers[patterns].add(project.id)
        return [(glob_matcher(patterns), Affected(projects=frozenset(ids))) for patterns, ids in readers.items()]


def environment_inputs(workspace: Workspace, env: Env) -> Iterator[str]:
    """Its `build-inputs`, and the files and folders among its `requirements`."""
    yield from env.build_inputs or ()
    for line in env.requirements or ():
        path = re.sub(r"^-[rce]\s*|^--[\w-]+[=\s]+|\[.*\]$", "", line.strip()).strip("'\"")
        if ("/" in path or line.lstrip().startswith("-")) and os.path.exists(workspace.root / path):
            yield path


def _is_loaded_by_pytest(base: str) -> bool:
    return base in ("conftest.py", "__init__.py") or has_test_name(base)
