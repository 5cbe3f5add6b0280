"""Which of the workspace's files each file imports."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from msgspec import Struct

from tiercel.changes.owners import Owners
from tiercel.changes.scan import MODULE_SUFFIXES, import_lines, scan
from tiercel.config.model import Workspace
from tiercel.store import Store
from tiercel.tree import above, walk


class Import(Struct, frozen=True, gc=False):
    """A mention of `module` in `file`, which may load the file `target`."""

    file: str
    line: int
    module: str
    target: str
    certain: bool
    """False if it takes a `sys.path` entry that the configuration does not show."""


class Crossing(Struct, frozen=True):
    """An import statement in one domain that names a module of another."""

    domain: str
    used: str
    file: str
    line: int
    module: str


class Modules:
    """The workspace's modules. A file goes by its path from each folder above it that could be on `sys.path`."""

    def __init__(self, owners: Owners, store: Store, gone: Collection[str] = ()) -> None:
        """`gone` are deleted files, which others may still import."""
        self._owners, self._store = owners, store
        workspace = owners.workspace
        self.files: list[str] = []
        self.links: dict[str, str] = {}
        for folder, _, _ in walk(workspace.root, owners.output_paths()):
            prefix = f"{folder}/"[len(str(workspace.root)) + 1 :].replace(os.sep, "/")
            for entry in os.scandir(folder):
                if entry.is_symlink():
                    self.links[prefix + entry.name] = owners.name(workspace.root.joinpath(entry.path).resolve())
                if entry.is_file():
                    self.files.append(prefix + entry.name)
        modules = [name for name in {*self.files, *gone} if name.endswith(MODULE_SUFFIXES)]
        self._packages = {name.rpartition("/")[0] for name in modules if name.endswith("/__init__.py")}
        paths = {path for project in workspace.projects.values() for path in project.env.pythonpath or ()}
        self._on_path = {owners.name(workspace.root / path) for path in paths}
        sources = [owners.name(path) for path in workspace.sources]
        self._likely = {top for name in sources for top in (name, *above(name))} - self._packages | self._on_path
        self._likely |= {"", *(owners.name(domain.root) for domain in workspace.domains.values())}
        self._index: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        for name in sorted(modules):
            for module, certain in self._names(name):
                self._index[module.removesuffix("/__init__")].append((name, certain))
        self._resolve = cache(self._find)

    def imports(self) -> Iterator[Import]:
        code = (name for name in self.files if name.endswith((".py", ".pyx")))
        for file, mentions in scan(self._owners.workspace.root, code, self._store).items():
            owner = self._owners.of(file).domain
            for line, module in mentions:
                for name in self._absolute(file, module) if module.startswith(".") else (module.replace(".", "/"),):
                    for target, certain in self._resolve(name, owner):
                        yield Import(file, line, module, target, certain)

    def _names(self, file: str) -> Iterator[tuple[str, bool]]:
        folder, slash, base = file.rpartition("/")
        stem = folder + slash + base.partition(".")[0]
        for top in above(file):
            if top in self._likely or top not in self._packages:
                module = stem[len(top) :].lstrip("/")
                shadowed = module.partition("/")[0] in sys.stdlib_module_names and top not in self._on_path
                yield module, top in self._likely and not shadowed

    def _absolute(self, file: str, module: str) -> Iterator[str]:
        """Resolves a relative import by each of the file's names, since a namespace package can span folders."""
        rest = module.lstrip(".")
        for own, _ in self._names(file):
            if package := own.split("/")[: len(rest) - len(module)]:
                yield "/".join([*package, *filter(None, rest.split("."))])

    def _find(self, module: str, importer: str | None) -> list[tuple[str, bool]]:
        """The module and the packages above it. Where domains share a name, the importer's own is meant."""
        found: list[tuple[str, bool]] = []
        for name in (module, *above(module)):
            named = self._index.get(name, [])
            own = [(file, certain) for file, certain in named if importer and self._owners.of(file).domain == importer]
            if not any(certain for _, certain in own):
                found += [(file, certain) for file, certain in named if certain or not own]
            found += own
        return found


def crossings(workspace: Workspace, store: Store) -> list[Crossing]:
    """Each import statement that is sure to reach another domain, by file and line."""
    owners = Owners(workspace)
    modules = Modules(owners, store)
    statements = cache(lambda file: import_lines(workspace.root / file))
    found: dict[tuple[str, int, str], Crossing] = {}
    for mention in modules.imports():
        file, line = mention.file, mention.line
        domain, used = owners.of(file).domain, owners.of(mention.target).domain
        crosses = mention.certain and domain != used and owners.of(file).kind != "root"
        if domain and used and crosses and line in statements(file):
            found.setdefault((file, line, used), Crossing(domain, used, file, line, mention.module))
    return [found[key] for key in sorted(found)]
