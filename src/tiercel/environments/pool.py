"""Provides the projects' virtualenvs. Each is reused while its inputs hold, and never changed under a live run."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Hashable
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec

from tiercel import files
from tiercel.agent import log
from tiercel.config.model import Runnable, Workspace
from tiercel.config.products import with_present_products, with_products
from tiercel.environments import interpreters
from tiercel.environments.builds.build import Local
from tiercel.environments.inputs import Inputs, changes, from_index
from tiercel.environments.recipe import Recipe, recipe, recipe_key, version_file
from tiercel.errors import TiercelError
from tiercel.locks import Lock, is_held
from tiercel.tree import folders_up_to, relative
from tiercel.words import some

T = TypeVar("T")
_STAMP = "tiercel.json"


class Environment(msgspec.Struct, frozen=True):
    """Where a project's tests run."""

    python: Path
    prefix: Path | None
    """None for the active interpreter, which Tiercel does not own."""
    notes: tuple[str, ...] = ()
    """Where it departs from what the project's own files say."""


class Stamp(msgspec.Struct, frozen=True):
    """What an environment was built from. It is written last, so an environment without one is incomplete."""

    recipe: Recipe
    project: str
    interpreter: str
    inputs: dict[str, str]
    packages: list[tuple[Local, str]] | None = None
    """Those that came from folders, each with the digest of what was installed."""
    homes: frozenset[str] = frozenset()
    """The domains' roots at the time."""
    notes: tuple[str, ...] = ()


class Environments:
    """The virtualenvs of one footprint, for the length of one command. `tell` is given each one that is built."""

    def __init__(self, workspace: Workspace, footprint: str, tell: Callable[[str], None]) -> None:
        self._workspace = workspace
        self._home = workspace.state / "envs" / footprint
        self._tell = tell
        self._inputs = Inputs(workspace)
        self._ready: dict[Recipe, Environment] = {}
        self._recipes: dict[Hashable, Recipe] = {}
        self._peek = cache(self._search)
        self._leases: list[Lock] = []
        self._pruned = False
        self._said: dict[str, object] = {}
        roots = {domain.root for domain in workspace.domains.values()}
        self._homes = frozenset(relative(root, workspace.root) for root in roots)

    def provide(self, project: Runnable) -> Environment:
        """The project's environment, built if need be. No other run changes it until `release`."""
        wanted = self._recipe(project)
        if wanted not in self._ready:
            # One lock for all footprints: an editable build writes into the sources, which they share.
            with Lock(self._home.parent / "lock"):
                found = self._search(wanted, project)
                if not isinstance(found, Environment):
                    found = self._build(wanted, project, found or self._why_new(wanted, project))
                assert found.prefix
                leases = (Lock(found.prefix / "leases" / str(number)) for number in count())
                self._leases.append(next(lease for lease in leases if lease.acquire(wait=False)))
            self._ready[wanted] = found
        return self._ready[wanted]

    def new_notes(self, environment: Environment) -> list[str]:
        """Those of its notes that no earlier call has returned, in any thread."""
        call = object()
        return [note for note in environment.notes if self._said.setdefault(note, call) is call]

    def peek(self, project: Runnable) -> Environment | str:
        """The environment if one is ready, else why it would be built. It builds nothing, and holds nothing."""
        wanted = self._recipe(project)
        return self._peek(wanted) or self._why_new(wanted, project)

    def files_may_have_changed(self) -> None:
        """Call it after a task has written, since a package may be built from its outputs."""
        self._inputs, self._ready, self._recipes = Inputs(self._workspace), {}, {}

    def release(self) -> None:
        for lease in self._leases:
            lease.release()

    def _recipe(self, project: Runnable) -> Recipe:
        if (key := recipe_key(project)) not in self._recipes:
            found, root = recipe(self._workspace, project, self._inputs.package), self._workspace.root
            below = folders_up_to(project.root, root)[:-1]
            home = next((folder for folder in below if found.package or self._inputs.indexes.of_package(folder)), root)
            self._recipes[key] = msgspec.structs.replace(found, home=relative(home, root))
        return self._recipes[key]

    def _search(self, wanted: Recipe, project: Runnable | None = None) -> Environment | str | None:
        """An environment that fits the recipe, or why the one that was built for it no longer does, if there is one.

        Given the `project` that needs it, this builds the packages whose inputs changed, to see if they come out alike.
        """
        names, fingerprint = os.listdir(self._home) if self._home.is_dir() else (), wanted.fingerprint
        folders = (self._home / name for name in sorted(names) if name.startswith(fingerprint))
        reasons = []
        for folder in filter(Path.is_dir, folders):
            stamp = _read(folder / _STAMP, Stamp)
            reason = (
                self._why_stale(folder, stamp, wanted, project) if stamp else "its last build failed or was cut short"
            )
            if stamp and reason is None:
                log.debug("the environment %s is up to date", folder)
                return Environment(interpreters.python_of(folder), folder, stamp.notes)
            log.debug("the environment %s is stale: %s", folder, reason)
            reasons.append(reason)
        return reasons[0] if reasons else None

    def _why_stale(self, folder: Path, stamp: Stamp, wanted: Recipe, project: Runnable | None) -> str | None:
        if stamp.packages is None:
            return "another version of Tiercel built it"
        if stamp.interpreter != self._interpreter(folder, wanted):
            return "its interpreter changed"
        now = self._inputs.declared(wanted)
        for local, _ in stamp.packages:
            now |= self._inputs.installed(local)
        if changed := changes(stamp.inputs, now):
            return changed
        if names := self._newly_local(folder, wanted, stamp):
            return f"the workspace now holds {some(names)}"
        reasons = (self._why_package_differs(folder, wanted, project, *package) for package in stamp.packages)
        return next(filter(None, reasons), None)

    def _why_package_differs(
        self, folder: Path, wanted: Recipe, project: Runnable | None, local: Local, installed: str
    ) -> str | None:
        build, reason = self._inputs.last_build(local, interpreters.python_of(folder))
        if build and not reason:
            if project:
                self._inputs.builds.save(local)
            return None if installed in build.results else f"the package {local.name or local.folder} has changed"
        if not project or local.way in ("wheel", "metadata"):
            return reason
        from tiercel.environments.install import Installer

        self._tell(f"package {local.name} ({reason})")
        result = Installer(self._workspace, self._inputs, wanted, folder, project.id).build_aside(local)
        return None if result == installed else reason

    def _newly_local(self, folder: Path, wanted: Recipe, stamp: Stamp) -> list[str]:
        """The packages that it has from an index, and that have become a domain's since."""
        if not (new := self._homes - stamp.homes):
            return []
        from tiercel.environments.constraints import siblings

        root = self._workspace.root
        packages = (self._inputs.package(root / home) for home in new)
        return sorted(from_index(folder) & {*siblings(wanted, root, packages)})

    def _why_new(self, wanted: Recipe, project: Runnable) -> str:
        if project.id not in self._earlier_recipes:
            return "first use"
        before, now = map(msgspec.structs.asdict, (self._earlier_recipes[project.id], wanted.without_credentials()))
        changed = [key.replace("_", "-") for key in now if now[key] != before[key]]
        return f"its {', '.join(changed)} changed" if changed else "another version of Tiercel built it"

    @cached_property
    def _earlier_recipes(self) -> dict[str, Recipe]:
        """By the project for which each was built."""
        stamps = (_read(path, Stamp) for path in self._home.glob(f"*/{_STAMP}"))
        return {stamp.project: stamp.recipe for stamp in stamps if stamp}

    def _build(self, wanted: Recipe, project: Runnable, reason: str) -> Environment:
        """A stale environment that another run is using is left alone, and a successor is made beside it."""
        from tiercel.environments.install import Installer
        from tiercel.environments.python_choice import PythonChoice

        names = (wanted.fingerprint + (f"-{number}" if number > 1 else "") for number in count(1))
        folder = next(self._home / name for name in names if not _in_use(self._home / name))
        root = self._workspace.root
        file = version_file(project.root, root, root / wanted.lock if wanted.lock else None)
        choice = PythonChoice(wanted, root, project.id, file)
        interpreter = choice.interpreter()
        bare = wanted.without_credentials()
        log.debug("building %s for %s on %s (%s): %s", folder, project.id, interpreter, reason, bare)
        installer = Installer(self._workspace, self._inputs, wanted, folder, project.id)
        self._tell(f"environment of {project.id} ({reason})")
        self._prune()
        _remove(folder)
        inputs = self._inputs.declared(wanted)
        packages = installer.install(interpreter)
        for local in packages:
            inputs |= self._inputs.installed(local)
        identity, notes = self._interpreter(folder, wanted), (*choice.notes, *installer.notes)
        stamp = Stamp(bare, project.id, identity, inputs, list(packages.items()), self._homes, notes)
        files.write(folder / _STAMP, msgspec.json.encode(stamp))
        return Environment(interpreters.python_of(folder), folder, notes)

    def _interpreter(self, folder: Path, wanted: Recipe) -> str:
        """Stands for the environment's interpreter and the one asked for. A version is not looked up on each run."""
        asked = self._workspace.root / wanted.python if wanted.python else Path(sys.executable)
        return "\n".join(map(interpreters.identity, (interpreters.python_of(folder), asked)))

    def _prune(self) -> None:
        """Removes the environments that no project would use any more."""
        if self._pruned:
            return
        self._pruned = True
        needed = set()
        workspace = self._workspace
        builds = [with_products(workspace, [name]) for name, why_inactive in workspace.products.items() if why_inactive]
        variants = (workspace, with_present_products(workspace), *builds)
        projects = [project for variant in variants for project in variant.projects.values()]
        commands = (*workspace.tasks.values(), *(project.commands for project in projects))
        users: list[Runnable] = [*projects, *(task for task in commands if task and task.has_virtualenv)]
        for project in users:
            with log.suppress(TiercelError):
                needed.add(self._recipe(project).fingerprint)
        for folder in self._home.glob("*"):
            if folder.is_dir() and folder.name not in needed and not _in_use(folder):
                log.debug("removing %s, which no project uses", folder)
                _remove(folder)


def _in_use(folder: Path) -> bool:
    return any(is_held(lease) for lease in folder.glob("leases/*"))


def _remove(folder: Path) -> None:
    (folder / _STAMP).unlink(missing_ok=True)
    folder.with_name(f"{folder.name}.log").unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)


def _read(path: Path, kind: type[T]) -> T | None:
    with log.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    return None
