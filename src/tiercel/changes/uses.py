"""Which domains depend on which: by `uses`, by what their packages require, and by what their files import."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from tiercel.changes.imports import Modules
from tiercel.changes.places import Places
from tiercel.config.packages import Package, canonical, read_package
from tiercel.errors import TiercelError
from tiercel.store import Store
from tiercel.tree import above

Node = tuple[str, str]
"""A "domain", a "package", or a "file" of no domain, through which one domain can still reach another."""


class Uses:
    def __init__(self, places: Places, store: Store, gone: Collection[str] = ()) -> None:
        self._places = places
        self._users: dict[Node, set[Node]] = defaultdict(set)
        self.imported: set[str] = set()
        """Files that another file imports."""
        for domain in places.workspace.domains.values():
            for used in domain.uses:
                self._users["domain", used].add(("domain", domain.name))
        modules = Modules(places, store, gone)
        pairs = {(one.file, one.target) for one in modules.imports() if one.file != one.target}
        for file, target in pairs | modules.links.items():
            self.imported.add(target)
            self._users[self._node(target)].add(self._node(file))
        self._add_conftests(set(modules.files))
        self._add_packages(modules.files)

    def users(self, node: Node) -> set[str]:
        """The domains that reach it by any number of steps; of a domain, itself too."""
        seen, waiting = {node}, [node]
        while waiting:
            new = self._users.get(waiting.pop(), set()) - seen
            seen |= new
            waiting += new
        return {name for kind, name in seen if kind == "domain"}

    def _node(self, name: str) -> Node:
        domains = self._places.of(name).domains
        return ("domain", domains[0]) if domains else ("file", name)

    def _add_conftests(self, files: set[str]) -> None:
        for project in self._places.workspace.projects.values():
            for top in {top for path in project.paths for top in above(self._places.name(path))}:
                if (name := f"{top}/conftest.py".lstrip("/")) in files:
                    self._users[self._node(name)].add(("domain", project.domain))

    def _add_packages(self, files: list[str]) -> None:
        workspace = self._places.workspace
        packages = {}
        for folder, _, base in (name.rpartition("/") for name in files if name.endswith("pyproject.toml")):
            try:
                if base == "pyproject.toml":
                    packages[folder] = read_package(workspace.root / folder)
            except TiercelError:
                continue  # a test's fixture, or a fault that making its environment will report
        for folder, package in packages.items():
            for required in _required(package):
                self._users["package", required].add(("file", f"{folder}/pyproject.toml"))
            self._users["file", f"{folder}/pyproject.toml"].add(("package", canonical(package.name or "")))
        for domain in workspace.domains.values():
            for name in map(self._places.name, {*domain.sources, domain.root}):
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
