"""Which domains depend on which: by `uses`, by what their packages require, and by what their files import."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from tiercel.agent import log
from tiercel.changes.imports import Modules
from tiercel.changes.owners import Owners
from tiercel.config.model import reachable
from tiercel.config.packages import Package, canonical, read_package
from tiercel.errors import TiercelError
from tiercel.store import Store
from tiercel.tree import above

Node = tuple[str, str]
"""A "domain", a "package", or a "file" of no domain, through which one domain can still reach another."""


class Dependents:
    """The graph of what uses what, from which a change's reach is read."""

    def __init__(self, owners: Owners, store: Store, gone: Collection[str] = ()) -> None:
        self._owners = owners
        self._users: dict[Node, set[Node]] = defaultdict(set)
        self.imported: set[str] = set()
        """Files that another file imports."""
        for domain in owners.workspace.domains.values():
            for used in domain.uses:
                self._users["domain", used].add(("domain", domain.name))
        modules = Modules(owners, store, gone)
        pairs = {(found.file, found.target) for found in modules.imports() if found.file != found.target}
        for file, target in pairs | modules.links.items():
            self.imported.add(target)
            self._users[self._node(target)].add(self._node(file))
        self._add_conftests(set(modules.files))
        self._add_packages(modules.files)

    def users(self, node: Node) -> set[str]:
        """The domains that depend on a node by any number of steps. A domain counts as its own user."""
        seen = reachable([node], lambda used: self._users.get(used, ()))
        return {name for kind, name in seen if kind == "domain"}

    def _node(self, name: str) -> Node:
        domain = self._owners.of(name).domain
        return ("domain", domain) if domain else ("file", name)

    def _add_conftests(self, files: set[str]) -> None:
        for project in self._owners.workspace.projects.values():
            for top in {top for path in project.paths for top in above(self._owners.name(path))}:
                if (name := f"{top}/conftest.py".lstrip("/")) in files:
                    self._users[self._node(name)].add(("domain", project.domain))

    def _add_packages(self, files: list[str]) -> None:
        workspace = self._owners.workspace
        packages = {}
        for folder, _, base in (name.rpartition("/") for name in files if name.endswith("pyproject.toml")):
            with log.suppress(TiercelError):  # a test's fixture, or a fault that making its environment will report
                if base == "pyproject.toml":
                    packages[folder] = read_package(workspace.root / folder)
        for folder, package in packages.items():
            for required in _required(package):
                self._users["package", required].add(("file", f"{folder}/pyproject.toml"))
            self._users["file", f"{folder}/pyproject.toml"].add(("package", canonical(package.name or "")))
        for domain in workspace.domains.values():
            for name in map(self._owners.name, {*domain.sources, domain.root}):
                if (home := next((top for top in (name, *above(name)) if top in packages), None)) is not None:
                    self._users["file", f"{home}/pyproject.toml"].add(("domain", domain.name))
                    self._users["domain", domain.name].add(("package", canonical(packages[home].name or "")))


def _required(package: Package) -> set[str]:
    """The names of all that it can ask for: its dependencies, extras and groups."""
    declared = package.declared
    project, uv = declared.get("project"), declared["tool"].get("uv")
    lists = [declared.get("dependency-groups"), uv.get("dev-dependencies") if isinstance(uv, dict) else None]
    if isinstance(project, dict):
        lists += [project.get("dependencies"), project.get("optional-dependencies")]
    names = {canonical(name[1]) for line in _strings(lists) if (name := re.match(r"\s*([\w.-]+)", line))}
    return names - {canonical(package.name or "")}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
