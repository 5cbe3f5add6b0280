"""The requirements that shipped packages have on withheld ones, and whether their code can do without those."""

from __future__ import annotations

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from tiercel.agent import log
from tiercel.changes.scan import MODULE_SUFFIXES, running_imports
from tiercel.config.model import Workspace
from tiercel.config.packages import find_sources, read_package
from tiercel.errors import TiercelError
from tiercel.release import declarations
from tiercel.release.declarations import MANIFESTS, REQUIREMENTS, Need
from tiercel.release.deploys import Withheld
from tiercel.tree import above, relative, within

_TEST_FILE = re.compile(r"(?:conftest|setup|test_.*|.*_test)\.py")
_TEST_FOLDERS = {"tests", "test"}


class Dependencies:
    """The packages in the tree, each known by its folder. That of the workspace's own package is ""."""

    def __init__(self, workspace: Workspace, withheld: Withheld, tracked: Collection[str]) -> None:
        self._root = root = workspace.root
        self._withheld = withheld
        self._sources = set(workspace.sources)
        tests = workspace.test_folders
        self._tracked = set(tracked)
        self._needs: dict[str, list[Need]] = {}
        self._shipped: set[str] = set()
        self._named: dict[str, list[str]] = defaultdict(list)
        homes = {domain.root for domain in workspace.domains.values()}
        # An application may have nothing but a file of requirements.
        listings = {relative(home / REQUIREMENTS, root) for home in homes}
        found = (name for name in tracked if posixpath.basename(name) in MANIFESTS or name in listings)
        for name in sorted(found) if withheld else ():
            folder = posixpath.dirname(name)
            # A template, or a test's broken sample, only has the name of a manifest.
            with log.suppress(TiercelError, TypeError, AttributeError):
                if folder not in self._needs:
                    package = read_package(root / folder)
                    self._needs[folder] = list(declarations.needs_of(package))
                    is_sample = root / folder not in homes and within(root / folder, tests)
                    if (called := declarations.name_of(package)) and not is_sample:
                        self._named[called].append(folder)
                    if name not in withheld:
                        self._shipped.add(folder)
        self._files: dict[str, list[str]] = defaultdict(list)
        for name in (name for name in tracked if self._needs and name.endswith(MODULE_SUFFIXES)):
            self._files[next((folder for folder in above(name) if folder in self._needs), "")].append(name)
        self._code = cache(self._find_code)

    def to_drop(self) -> dict[str, set[str]]:
        """For each shipped pyproject.toml, the requirements that cannot be installed from the artifact."""
        found = {
            posixpath.join(folder, "pyproject.toml"): {
                need.name for need in self._needs[folder] if self._has_left(self._place(need))
            }
            for folder in sorted(self._shipped)
        }
        return {name: gone for name, gone in found.items() if gone and name in self._tracked}

    def refuse_imported(self, deploy: str) -> None:
        """Refuses a shipped package whose code imports a withheld package that it requires."""
        for folder in sorted(self._shipped):
            gone = [(need, place) for need, place in self._reached(folder) if self._lacks_code(place)]
            code = [name for name in self._code(folder) if name not in self._withheld] if gone else []
            own = {*self._modules(folder, code), *sys.stdlib_module_names} if code else set()
            for need, place in gone if code else ():
                modules = self._provided(need, place) - own
                # An extra is optional, unless the package cannot even be imported without it.
                files = [name for name in code if self._is_entry(name)] if need.is_optional else code
                for name in files:
                    for line, module in running_imports(self._root / name, top_level_only=need.is_optional):
                        if not modules.isdisjoint((module, *above(module, "."))):
                            raise TiercelError(
                                f"{deploy} would ship a package that cannot work: the one in {folder or '.'}/ requires "
                                f"{need.name}, which {deploy} withholds, and {name}:{line} imports {module}. Ship "
                                f"{place} too, or make it an extra that the code can do without."
                            )

    def refuse_unbuildable(self, deploy: str) -> None:
        """Refuses a shipped package whose readme or licence is withheld."""
        root, withheld = self._root, self._withheld
        for folder in sorted(self._shipped):
            named = (relative(path, root) for path in declarations.files_to_build(read_package(root / folder)))
            lacking = next((name for name in named if name in self._tracked and name in withheld), None)
            if lacking and any(name not in withheld for name in self._code(folder)):
                raise TiercelError(
                    f"{deploy} would ship a package that cannot be built: the pyproject.toml in {folder or '.'}/ names "
                    f"{lacking}, which {deploy} withholds. Ship that file too."
                )

    def _reached(self, folder: str) -> Iterator[tuple[Need, str]]:
        """What a package requires from the tree, directly or through shipped packages, and where each is."""
        waiting, seen = [folder], {folder}
        while waiting:
            current = waiting.pop()
            for need in (need for need in self._needs[current] if current == folder or not need.is_optional):
                if (place := self._place(need)) is not None:
                    yield need, place
                    if place in self._shipped and place not in seen and not need.is_optional:
                        seen.add(place)
                        waiting.append(place)

    def _place(self, need: Need) -> str | None:
        """Where in the tree a requirement is. Of two packages with its name, one that ships is meant."""
        if need.place is not None and need.place.is_relative_to(self._root):
            place = "" if need.place == self._root else relative(need.place, self._root)
            if need.place.exists() or need.name not in self._named:
                return place
        return max(self._named.get(need.name, ()), key=self._shipped.__contains__, default=None)

    def _has_left(self, place: str | None) -> bool:
        return place is not None and (place not in self._shipped if place in self._needs else place in self._withheld)

    def _lacks_code(self, place: str) -> bool:
        """Whether a package is withheld, or all its sources are while its manifest ships."""
        code = self._code(place) if place in self._needs else []
        return self._has_left(place) or (bool(code) and all(name in self._withheld for name in code))

    def _provided(self, need: Need, place: str) -> set[str]:
        """The modules that a requirement provides. For an archive or an absent package, they are guessed."""
        code = self._code(place) if place in self._needs else []
        guesses = (need.name, need.name.rpartition("-")[2], posixpath.basename(place))
        return set(self._modules(place, code)) or {name.replace("-", "_") for name in guesses}

    def _find_code(self, folder: str) -> list[str]:
        """A package's modules, without its tests, and without scripts and docs if its layout is known."""
        root, package = self._root, read_package(self._root / folder)
        sources = {*self._sources, *find_sources(package)}
        files = [name for name in self._files[folder] if not self._is_test(name, folder)]
        return [name for name in files if within(root / name, sources)] or (files if package.buildable else [])

    def _is_test(self, name: str, folder: str) -> bool:
        *folders, base = name[len(folder) :].split("/")
        return bool(_TEST_FILE.fullmatch(base) or _TEST_FOLDERS.intersection(folders))

    def _modules(self, folder: str, files: Iterable[str]) -> Iterator[str]:
        """The files' module names from every folder that could be on `sys.path`, since a namespace hides which is."""
        outermost = posixpath.dirname(folder) if self._is_package(folder) else folder
        for name in files:
            directory, base = posixpath.split(name)
            stem = posixpath.join(directory, base.partition(".")[0]).removesuffix("/__init__")
            for top in above(stem):
                if len(top) >= len(outermost) and not self._is_package(top):
                    yield stem[len(top) :].lstrip("/").replace("/", ".")

    def _is_package(self, folder: str) -> bool:
        return posixpath.join(folder, "__init__.py") in self._tracked

    def _is_entry(self, name: str) -> bool:
        """Whether any use of the package runs this file."""
        folder, base = posixpath.split(name)
        return base == "__init__.py" and not (folder and self._is_package(posixpath.dirname(folder)))
