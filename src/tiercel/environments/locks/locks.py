"""All the locks of one environment: what they install, and the versions to which they hold the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from tiercel.config.lock_files import read_lock
from tiercel.config.packages import Package, canonical
from tiercel.config.pins import name_of, parse_requirement
from tiercel.environments.indexes.client import Client, Completed
from tiercel.environments.indexes.declared import DEFAULT, parse_index
from tiercel.environments.indexes.session import Session
from tiercel.environments.inputs import from_index, versions
from tiercel.environments.interpreters import python_of
from tiercel.environments.locks.others import OtherLocks
from tiercel.environments.locks.uv import UvLock
from tiercel.environments.recipe import Recipe
from tiercel.environments.target import Target


class Locks:
    """`siblings` come from the checkout, whatever a lock says. `check` raises the error for a uv that has failed."""

    def __init__(
        self,
        recipe: Recipe,
        package: Package,
        prefix: Path,
        siblings: Mapping[str, Package],
        client: Client,
        indexes: Session,
        check: Callable[[Completed], None],
    ) -> None:
        self._recipe, self._package, self._prefix, self._siblings = recipe, package, prefix, siblings
        self._client, self._indexes, self._check = client, indexes, check
        self._target = Target(python_of(prefix))
        self._others = OtherLocks(recipe, client.root, package, self._target, self._is_mirrored)
        self.synced: set[str] = set()
        """The packages that a uv.lock has installed from indexes."""

    def install(self) -> None:
        """Call it first. It installs a uv.lock's packages, and those of the locks that are installed whole."""
        recipe, package = self._recipe, self._package
        if recipe.lock:
            options = [f"--group={name}" for at, name in recipe.groups if at == recipe.package]
            options += (f"--extra={extra}" for extra in recipe.extras if package.extras)
            lock = UvLock(self._client.root / recipe.lock, self._prefix, self._client, self._indexes, self._check)
            lock.install(
                package.folder, options, [canonical(package.name)] if package.name and not recipe.install else []
            )
            self.synced = from_index(self._prefix)
        listed = self._others.listed
        lines = [self._others.line(name) for name in listed if name not in self._left_out]
        lines += (f"-e {self._siblings[name].folder.as_uri()}" for name in listed if name in self._siblings)
        if lines:
            with TemporaryDirectory() as folder:
                (path := Path(folder, "locked.txt")).write_text("\n".join(lines), encoding="utf-8")
                as_locked = self._indexes.without_choices(dated=False)
                self._check(as_locked.install(["--no-deps", f"--requirements={path}"]))

    def constraints(self) -> list[str]:
        held = {name: entry for name, entry in self._others.held.items() if name not in self._left_out}
        taken = {*held, *self._left_out}
        of_uv = (pin for name, pins in self._of_uv.items() if name not in taken for pin in pins)
        named = (name for name, entry in held.items() if not (entry.folder and name in self._others.listed))
        return [*map(self._others.line, named), *of_uv]

    def overrides(self) -> list[str]:
        return self._others.overrides(self._left_out)

    @cached_property
    def overruled(self) -> set[str]:
        """The locked packages whose version the configuration rules out, also through its requirements files."""
        locked = {
            name: [pin.partition(" ;")[0].partition("==")[2] for pin in pins] for name, pins in self._of_uv.items()
        }
        locked |= {name: [entry.version] for name, entry in self._others.held.items()}
        names = {name for name in map(name_of, self._recipe.pins) if name}  # a constraint would still bind an override
        for wanted in filter(None, map(parse_requirement, self._recipe.lines(self._client.root))):
            name = canonical(wanted.name)
            if name in locked and self._target.meets(str(wanted.marker or "")):
                entry = self._others.held.get(name)
                is_elsewhere = wanted.url and not (entry and entry.url and _is_same_repository(wanted.url, entry.url))
                fits = (not version or wanted.specifier.contains(version, prereleases=True) for version in locked[name])
                if is_elsewhere or not all(fits):
                    names.add(name)
        return names

    @cached_property
    def _left_out(self) -> set[str]:
        own = {name for name, entry in self._others.held.items() if entry.folder == self._package.folder}
        return {*self.overruled, *self._siblings, *own, canonical(self._package.name or "")}

    @cached_property
    def _of_uv(self) -> dict[str, list[str]]:
        """Of several versions, the one that uv has installed counts."""
        pins: dict[str, list[str]] = {}
        for pin in read_lock(self._client.root / self._recipe.lock).pins if self._recipe.lock else ():
            pins.setdefault(pin.partition("==")[0], []).append(pin)
        installed = versions(self._prefix)
        return pins | {name: [f"{name}=={installed[name]}"] for name in sorted(self.synced & installed.keys())}

    def _is_mirrored(self, index: str) -> bool:
        """A lock that does not name a package's index is taken to have it from the default one."""
        if self._client.search.public == DEFAULT or not self._replaced:
            return False
        return not index or parse_index(index, self._client.root).address in self._replaced

    @cached_property
    def _replaced(self) -> set[str]:
        return self._client.replaced()


def _is_same_repository(asked: str, locked: str) -> bool:
    """Whether two URLs differ at most in their revisions."""

    def bare(url: str) -> str:
        scheme, _, rest = url.partition("#")[0].partition("://")
        host, _, path = rest.partition("/")
        return f"{scheme} {host.rpartition('@')[2]} {path.partition('@')[0].removesuffix('.git').rstrip('/')}"

    return bare(asked) == bare(locked)
