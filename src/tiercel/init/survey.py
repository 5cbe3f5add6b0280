"""Works out the configuration for a repository: its domains, their sources, their tests, and what those need."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tiercel.config.domains import can_name_domain, domain_name
from tiercel.config.model import reachable
from tiercel.config.packages import Package, canonical, find_sources, read_package
from tiercel.init.environment import Environment
from tiercel.init.layout import PackageFiles, TestLayout
from tiercel.init.left_out import LeftOut
from tiercel.init.members import dependencies, is_package, member_folders, read_named
from tiercel.init.own_command.finding import Commands
from tiercel.init.own_command.model import Installed, OwnCommand
from tiercel.init.settings import coverage_threshold
from tiercel.tree import folders_up_to, relative, walk, within
from tiercel.words import some

Table = dict[str, Any]


class Survey:
    """Reads a repository, and fills in `config` and `findings`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.package = read_named(root)
        members = [read_named(folder) for folder in member_folders(root)]
        by_name = {canonical(member.name): member.folder for member in (*members, self.package) if member.name}
        self._commands = Commands(root, [member.folder for member in members], by_name)
        named = {folder for command in self._commands.of_tox for folder in self._packages_in(command)}
        self.members = [*members, *map(read_named, sorted(named - {member.folder for member in members}))]
        self.config: Table = {"env": {}, "domains": {}, "projects": {}}
        self.findings: list[tuple[str, str]] = []
        """What was found, each after a label."""
        self._packages = {package.folder: package for package in (*self.members, self.package)}
        self._names: dict[Path, str] = {}
        for folder, package in self._packages.items():
            name = domain_name(package.name or folder.name)
            self._names[folder] = name if name not in self._names.values() else f"{name}-{len(self._names)}"
        self._depends_on = dependencies(self._packages.values())
        self._unnamed = {folder for folder in self._packages if not read_package(folder).name}
        self._trees = {
            folder: PackageFiles(folder, root, [other for other in self._packages if folder in other.parents])
            for folder in self._packages
        }
        self._is_central = bool(named)
        """Whether tox at the top runs the members' tests one by one."""
        self._left_out = LeftOut(root)
        for member in self.members:
            self._add_member(member)
        self._add_root()
        self._add_uses()
        self._add_exclusions()
        self._share_env()

    def _packages_in(self, command: OwnCommand) -> Iterator[Path]:
        """The packages below its working folder whose tests a command names."""
        for path in command.paths if command.folder == self._root else ():
            yield from [folder for folder in folders_up_to(path, self._root)[:-1] if is_package(folder)][:1]

    def _layouts(self, package: Package) -> list[TestLayout]:
        """For each command that is the package's own. With none, for plain pytest in its folder."""
        tree = self._trees[package.folder]
        known: dict[int, tuple[OwnCommand, set[Path]]] = {}

        def reach(command: OwnCommand) -> set[Path]:
            if id(command) not in known:
                known[id(command)] = command, set(TestLayout(tree, command).files)
            return known[id(command)][1]

        plain = TestLayout(
            tree, OwnCommand(origin="", shown="", folder=package.folder, installed=Installed(), is_written=False)
        )
        chosen = self._commands.choose(plain.files, reach, uses_pytest=tree.uses_pytest)
        self._left_out.add_tests(plain)
        return [TestLayout(tree, command) for command in chosen] or [plain]

    def _add_member(self, package: Package) -> None:
        name, layouts = self._names[package.folder], self._layouts(package)
        tests = layouts[0]
        is_example = not {"examples", "example", "samples"}.isdisjoint(package.folder.relative_to(self._root).parts)
        is_run = tests.exist and bool(tests.command.origin or not (self._is_central or is_example))
        is_entered = bool(tests.command.origin) and (tests.command.folder != self._root or bool(tests.command.paths))
        is_run &= is_entered or not tests.tree.is_closed
        is_shared = is_run and self._runs_in_workspace(tests)
        domain = self._domain(
            name, self._sources(package), **({} if is_shared else {"root": relative(package.folder, self._root)})
        )
        if is_run:
            home = self.package if is_shared else package
            siblings = self._unnamed_siblings(package)
            if is_shared and not self._is_in_workspace(package, tests.command):
                siblings.insert(0, package)
            domain["env"] = self._add_tests(name, home, layouts, siblings)

    def _runs_in_workspace(self, tests: TestLayout) -> bool:
        """Whether a member's tests are run from the top, in the environment of the workspace's own package."""
        installed = tests.command.installed
        has_own = any(folder == tests.tree.folder for folder, _ in installed.groups)
        is_of_root = any(folder == self._root for folder, _ in installed.groups) or installed.packages.get(self._root)
        return tests.command.folder == self._root and bool(is_of_root) and not has_own

    def _is_in_workspace(self, package: Package, command: OwnCommand) -> bool:
        installed = reachable(
            [self._root, *command.installed.packages], lambda folder: self._depends_on.get(folder, ())
        )
        return package.folder in installed

    def _add_root(self) -> None:
        package, name = self.package, self._names[self._root]
        layouts, sources = self._layouts(package), self._sources(package)
        tests = layouts[0]
        is_run = tests.exist and bool(tests.command.origin or not self._is_central)
        if self.members and not (is_run or (sources and package.buildable)):
            return
        is_told = package.buildable or tests.command.installed
        siblings = self._unnamed_siblings(package) if is_told else self.members
        levels = tests.in_levels(of_domains=True) if len(layouts) == 1 else []
        if levels and all(can_name_domain(level.parent.name) for level in levels):
            self._add_conventional(name, tests, levels, sources, self._env(package, tests, siblings))
            return
        domain = self._domain(name, sources)
        if not sources and self.members:
            domain["uses"] = [self._names[member.folder] for member in self.members]
        if is_run:
            (domain if self.members else self.config)["env"] = self._add_tests(name, package, layouts, siblings)
        elif not self.members:
            self.config["env"] = self._env(package, tests, siblings)
            advice = f"Put the first in tests/{name}/unit/, or name its folder in a project's paths"
            self.findings.append(("Warning", f"no test file was found; pytest's are named test_*.py. {advice}"))

    def _sources(self, package: Package) -> list[Path]:
        """A folder that holds other members gives way to the rest of what is in it."""
        tree = self._trees[package.folder]

        def own(source: Path) -> Iterator[Path]:
            if not any(within(other, [source]) for other in tree.others):
                yield source
            elif source not in tree.others:
                parts = {source / path.relative_to(source).parts[0] for path in tree.python if source in path.parents}
                yield from (inner for part in sorted(parts) for inner in own(part))

        return [path for source in find_sources(package) if not within(source, tree.others) for path in own(source)]

    def _add_conventional(
        self, name: str, tests: TestLayout, levels: list[Path], sources: list[Path], env: Table
    ) -> None:
        """`tests/<domain>/<level>/`: each domain gets the folder or module of its name."""
        self.findings.append(("Tests", "in tests/<domain>/<level>/; files of unit and contract tests run apart"))
        owners = sorted({level.parent.name for level in levels})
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
        self._left_out.add_claimed(levels)
        for level in levels if (keys := self._keys(tests, self.package)) else ():
            self.config["projects"][f"{level.parent.name}:{level.name}"] = dict(keys)

    def _domain(self, name: str, sources: Iterable[Path], **more: str) -> Table:
        listed = [relative(path, self._root) for path in sources]
        self.findings.append(("Domain", f"{name}, with {f'sources in {some(listed)}' if listed else 'no sources'}"))
        self.config["domains"][name] = domain = {**more, "sources": listed}
        return domain

    def _add_tests(self, name: str, home: Package, layouts: list[TestLayout], siblings: list[Package]) -> Table:
        """Adds a domain's projects, and returns its `env`. `home` is the package in the domain's root."""
        first, *others = layouts
        env = self._env(home, first, siblings)
        if others or not self._add_level_folders(name, home, first):
            self._add_projects(name, home, first)
        for tests in others:
            own = self._env(home, tests, siblings)
            # A project's env replaces its domain's key by key.
            cleared: Table = {key: [] for key, value in env.items() if isinstance(value, list)}
            own = cleared | ({"install": True} if "install" in env else {}) | own
            own = {key: value for key, value in own.items() if env.get(key) != value}
            self._add_projects(name, home, tests, re.sub(r"[^\w-]", "-", tests.command.area)[:80], own)
        return env

    def _add_level_folders(self, name: str, home: Package, tests: TestLayout) -> bool:
        """Returns whether the tests are in folders `tests/<level>/`. Nothing says that their files can run apart."""
        if not (levels := tests.in_levels(of_domains=False) if home.folder == tests.tree.folder else []):
            return False
        for level in (folder.name for folder in levels):
            if keys := self._keys(tests, home) | ({"parallel": False} if level in ("unit", "contract") else {}):
                self.config["projects"][f"{name}:{level}"] = keys
        self.config["domains"][name].setdefault("root", ".")
        self._left_out.add_claimed(levels)
        self.findings.append(("Tests", f"in a folder for each level: {', '.join(level.name for level in levels)}"))
        return True

    def _add_projects(
        self, name: str, home: Package, tests: TestLayout, area: str = "", env: Table | None = None
    ) -> None:
        """One for the paths, or one for each level that markers tell apart. Of two markers, the higher level wins."""
        paths = [relative(path, self._root) for path in tests.paths]
        levels = ["unit", *(level for level in tests.marked_levels if level != "unit")]
        dead = [level for level in levels[1:] if tests.deselects(level)]
        for at, level in enumerate(levels):
            clauses = [
                *([level] if at else ()),
                *(f"not {other}" for other in levels if other in (*levels[at + 1 :], *dead)),
            ]
            keys: Table = {"paths": paths, **({"markers": " and ".join(clauses)} if clauses else {})}
            keys |= {**self._keys(tests, home), "parallel": False, "env": env or {}}
            if level not in dead:
                self.config["projects"][":".join(filter(None, [name, level, area]))] = keys
        self._left_out.add_claimed(tests.paths)
        is_bare = tests.paths == [tests.command.folder]
        of_runner = {"pytest": "plain pytest", "unittest": "unittest", "django": "Django's runner"}[
            tests.command.runner
        ]
        where = f"all that {of_runner} collects" if is_bare else f"in {some(paths)}"
        marked = [level for level in levels[1:] if level not in dead]
        self.findings.append(
            ("Tests", where + (f"; those marked {' or '.join(marked)} at that level" if marked else ""))
        )
        if dead:
            self.findings.append(("Left out", f"tests marked {' or '.join(dead)}, which your own -m deselects"))

    def _keys(self, tests: TestLayout, home: Package) -> Table:
        """What a project needs to run as the command does."""
        command = tests.command
        has_threshold = any(coverage_threshold(folder, ()) for folder in (tests.tree.folder, self._root))
        no_threshold = ["--cov-fail-under=0"] if has_threshold and tests.skips_threshold else []
        keys = {
            "cwd": relative(command.folder, self._root) if command.folder != home.folder else None,
            "runner": command.runner if command.runner != "pytest" else None,
            "runner-script": command.script and relative(command.script, self._root),
            "pytest-args": [*tests.arguments, *no_threshold],
        }
        return {key: value for key, value in keys.items() if value}

    def _env(self, package: Package, tests: TestLayout, siblings: list[Package]) -> Table:
        command, environment = tests.command, Environment(package, self._root, tests, siblings)
        if command.origin:
            self.findings.append(("Command", f"{command.shown}, from {command.origin}"))
        self.findings += environment.findings
        services = ["the services that it starts (declare them under services)"] if command.has_services else []
        if dropped := [*command.dropped, *environment.dropped, *services]:
            self.findings.append(("Not taken", some(list(dict.fromkeys(dropped)), 8)))
        return environment.table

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

    def _share_env(self) -> None:
        """Writes once a virtualenv that all domains share, or else the variables that they all set alike."""
        domains = self.config["domains"]
        envs = [domain["env"] for domain in domains.values() if "env" in domain]
        sets = [env.get("set", {}) for env in envs]
        has_own = any("root" in domain and "env" in domain for domain in domains.values())
        if len(envs) > 1 and not has_own and all(env == envs[0] for env in envs):
            self.config["env"] = envs[0]
            for domain in domains.values():
                domain.pop("env", None)
        elif len(sets) > 1:
            shared = {name: value for name, value in sets[0].items() if all(own.get(name) == value for own in sets)}
            self.config["env"]["set"] = shared
        top = self.config["env"].get("set", {})
        for id, project in self.config["projects"].items():
            _drop_inherited(project, top | domains[id.partition(":")[0]].get("env", {}).get("set", {}))
        for domain in domains.values():
            _drop_inherited(domain, top)

    def _add_exclusions(self) -> None:
        domains = self.config["domains"].values()
        sources = [self._root / source for domain in domains for source in domain["sources"]]
        roots = [self._root / domain["root"] for domain in domains if "root" in domain]
        if places := [relative(path, self._root) for path in self._left_out.places(sources)]:
            self.findings.append(("Left out", f"the tests in {some(places, 5)}, which your own command does not run"))
        if exclude := [relative(path, self._root) for path in self._left_out.exclusions(sources, roots)]:
            self.config["exclude"] = exclude


def _drop_inherited(section: Table, inherited: dict[str, str]) -> None:
    if own := section.get("env", {}).get("set"):
        section["env"]["set"] = {name: value for name, value in own.items() if inherited.get(name) != value}
