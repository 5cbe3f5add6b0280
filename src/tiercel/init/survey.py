"""Works out the configuration for a repository: its domains, their sources, their tests, and what those need."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from msgspec import structs

from tiercel.config.domains import can_name_domain, domain_name
from tiercel.config.model import reachable
from tiercel.config.packages import Package, canonical, find_sources, read_package, workspace_globs
from tiercel.config.pins import name_of
from tiercel.config.pytest_files import pytest_settings
from tiercel.config.reading import lines, section, text_of
from tiercel.init.layout import TestLayout
from tiercel.init.needs import Needs, NeedsFinder
from tiercel.init.settings import setup_arguments
from tiercel.tree import relative, walk, within
from tiercel.words import some

Table = dict[str, Any]
_NOT_MEMBERS = ("tests", "test", "testing", "examples", "example", "docs", "vendor", "third_party", "build", "dist")


class Survey:
    """Reads a repository, and fills in `config` and `findings`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.package = _read(root)
        self.members = [_read(folder) for folder in member_folders(root)]
        self.config: Table = {"env": {}, "domains": {}, "projects": {}}
        self.findings: list[tuple[str, str]] = []
        """What was found, each after a label."""
        self._packages = {package.folder: package for package in (*self.members, self.package)}
        self._names: dict[Path, str] = {}
        for folder, package in self._packages.items():
            name = domain_name(package.name or folder.name)
            self._names[folder] = name if name not in self._names.values() else f"{name}-{len(self._names)}"
        self._depends_on = _dependencies(self._packages.values())
        self._unnamed = {folder for folder in self._packages if not read_package(folder).name}
        self._settings = pytest_settings(root) or {}
        for member in self.members:
            self._add_member(member)
        self._add_root()
        self._add_uses()

    def _add_member(self, package: Package) -> None:
        name = self._names[package.folder]
        domain = self._domain(name, find_sources(package), root=relative(package.folder, self._root))
        own = pytest_settings(package.folder)
        inherited = {key: value for key, value in self._settings.items() if key != "testpaths"}
        others = [member.folder for member in self.members if package.folder in member.folder.parents]
        tests = TestLayout(package.folder, inherited if own is None else own, others)
        if tests.exist:
            self._add_projects(name, tests)
            needs = NeedsFinder(package, self._root).find() or self._shared_needs()
            domain["env"] = self._env(package, needs, self._unnamed_siblings(package))

    def _add_root(self) -> None:
        package, name = self.package, self._names[self._root]
        others = [member.folder for member in self.members]
        tests = TestLayout(self._root, self._settings, others)
        sources = [source for source in find_sources(package) if not any(within(other, [source]) for other in others)]
        if self.members and not (tests.files or (sources and package.buildable)):
            return
        imported = self._unnamed_siblings(package) if package.buildable else self.members
        env = self._env(package, NeedsFinder(package, self._root).find(), imported)
        owners = sorted({level.parent.name for level in tests.in_levels(of_domains=True)})
        if owners and all(map(can_name_domain, owners)):
            self._add_conventional(name, owners, sources, env)
            given = tests.arguments
            for level in tests.in_levels(of_domains=True) if given else ():
                self.config["projects"][f"{level.parent.name}:{level.name}"] = {"pytest-args": given}
            return
        domain = self._domain(name, sources)
        (domain if self.members else self.config)["env"] = env
        if not sources and self.members:
            domain["uses"] = [self._names[folder] for folder in others]
        if (tests.files or not self.members) and self._add_projects(name, tests):
            domain["root"] = "."
        if not tests.exist and not self.members:
            self.findings.append(("Warning", "no test file was found; pytest's are named test_*.py"))

    def _add_conventional(self, name: str, owners: list[str], sources: list[Path], env: Table) -> None:
        """`tests/<domain>/<level>/`: each domain gets the folder or module of its name."""
        self.findings.append(("Tests", "in tests/<domain>/<level>/; files of unit and contract tests run apart"))
        places = [path for source in sources for path in (source, *source.glob("*"), *source.glob("*/*"))]
        code = [path for path in places if path.suffix == ".py" or any(path.glob("**/*.py"))]
        owned = {owner: [path for path in code if canonical(path.stem) == canonical(owner)][:1] for owner in owners}
        taken = [path for paths in owned.values() for path in paths]
        files = [Path(here, file) for source in sources for here, _, names in walk(source) for file in names]
        if any(file.suffix == ".py" and file.stat().st_size and not within(file, taken) for file in (*files, *sources)):
            owned[name] = sources  # or the rest would be missing from coverage
        for owner, paths in owned.items():
            if owner not in self.config["domains"]:
                domain = self._domain(owner, paths)
                if not paths:
                    members = (self._names[member.folder] for member in self.members)
                    domain["uses"] = [*(other for other in owned if owned[other]), *members]
                if self.members:
                    domain["env"] = env
        if not self.members:
            self.config["env"] = env

    def _domain(self, name: str, sources: Iterable[Path], **more: str) -> Table:
        listed = [relative(path, self._root) for path in sources]
        self.findings.append(("Domain", f"{name}, with {f'sources in {some(listed)}' if listed else 'no sources'}"))
        self.config["domains"][name] = domain = {**more, "sources": listed}
        return domain

    def _add_projects(self, name: str, tests: TestLayout) -> bool:
        """Returns whether they are folders `tests/<level>/`. Nothing says that their files can run apart."""
        projects = self.config["projects"]
        arguments = {"pytest-args": given} if (given := tests.arguments) else {}
        if levels := [folder.name for folder in tests.in_levels(of_domains=False)]:
            projects |= {f"{name}:{level}": {"parallel": False} for level in levels if level in ("unit", "contract")}
            for id in (f"{name}:{level}" for level in levels if arguments):
                projects[id] = arguments | projects.get(id, {})
            self.findings.append(("Tests", f"in a folder for each level: {', '.join(levels)}"))
            return True
        paths, marked = tests.paths(self._root), [level for level in tests.marked_levels if level != "unit"]
        others = {"markers": " and ".join(f"not {level}" for level in marked)} if marked else {}
        projects[f"{name}:unit"] = {"paths": paths, **others, **arguments, "parallel": False}
        for level in marked:
            projects[f"{name}:{level}"] = {"paths": paths, "markers": level, **arguments, "parallel": False}
        domain_root = self.config["domains"][name].get("root", ".")
        where = "all that plain pytest collects" if paths == [domain_root] else f"in {some(paths)}"
        self.findings.append(
            ("Tests", where + (f"; those marked {' or '.join(marked)} at that level" if marked else ""))
        )
        return False

    def _shared_needs(self) -> Needs:
        """The workspace's own, for a member that declares none. Its extras are not the member's."""
        return structs.replace(NeedsFinder(self.package, self._root).find(), extras=())

    def _env(self, package: Package, needs: Needs, imported: list[Package]) -> Table:
        self.findings.append(("Needs", needs.origin or "nothing but pytest, as no list of test requirements was found"))
        local = [f"-e {shlex.quote(relative(sibling.folder, self._root))}" for sibling in imported if sibling.buildable]
        env: Table = {"groups": needs.groups, "extras": needs.extras, "requirements": (*local, *needs.requirements)}
        env = {key: list(value) for key, value in env.items() if value} or {"requirements": []}
        if not package.buildable and (sources := find_sources(package)):
            tops = (source if source.name == "src" else source.parent for source in sources)
            env["pythonpath"] = list(dict.fromkeys(relative(top, self._root) for top in tops))
        return env

    def _unnamed_siblings(self, package: Package) -> list[Package]:
        """The members that it depends on, also through others, whose names a run cannot read in pyproject.toml."""
        _, *siblings = reachable([package.folder], self._depends_on.__getitem__)
        return [self._packages[folder] for folder in siblings if folder in self._unnamed]

    def _add_uses(self) -> None:
        domains = self.config["domains"]

        def uses(name: str) -> list[str]:
            return list(domains.get(name, {}).get("uses", ()))

        for folder, name in self._names.items():
            for used in map(self._names.__getitem__, self._depends_on[folder]) if name in domains else ():
                # The configuration allows no cycle.
                if used in domains and used not in uses(name) and name not in reachable([used], uses):
                    domains[name].setdefault("uses", []).append(used)


def _dependencies(packages: Collection[Package]) -> dict[Path, list[Path]]:
    """For the folder of each, the folders of the others that it names."""
    folders = {canonical(package.name): package.folder for package in packages if package.name}
    found = {}
    for package in packages:
        listed = lines(section(package.declared, "project").get("dependencies"))
        listed += lines(setup_arguments(package.folder).get("install_requires"))
        listed += section(package.declared, "tool", "poetry", "dependencies")
        names = sorted(folders.keys() & map(name_of, listed))
        found[package.folder] = [folders[name] for name in names if name and folders[name] != package.folder]
    return found


def member_folders(root: Path) -> list[Path]:
    """The members of a uv workspace; else, where the root is no package, the packages up to two folders below it."""
    patterns, exclude = workspace_globs(root)
    manifests = ("pyproject.toml", "setup.py")
    if patterns:
        left_out = {path for pattern in exclude for path in root.glob(pattern)}
        found = {path.resolve() for pattern in patterns if Path(pattern).parts for path in root.glob(pattern)}
        return sorted(path for path in found - left_out if root in path.parents and (path / "pyproject.toml").is_file())
    if read_package(root).buildable:
        return []
    packages = []
    for here, below, names in walk(root):
        is_package = Path(here) != root and any(name in names for name in manifests) and "__init__.py" not in names
        if is_package and read_package(Path(here)).buildable:
            packages.append(Path(here))
        deeper = not is_package and len(Path(here).relative_to(root).parts) < 2
        below[:] = [name for name in below if deeper and name not in _NOT_MEMBERS]
    return packages


def _read(folder: Path) -> Package:
    package = read_package(folder)
    built = re.search(r"^Name: (\S+)", text_of(folder / "PKG-INFO"), re.MULTILINE)
    name = package.name or setup_arguments(folder).get("name") or (built and built[1])
    return structs.replace(package, name=name if isinstance(name, str) else None)
