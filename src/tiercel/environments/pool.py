"""The environments of one footprint: reused while their inputs hold, and never changed under a live run."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec

from tiercel import files
from tiercel.config.model import Project, Workspace
from tiercel.config.releases import with_present_products, with_products
from tiercel.environments import interpreters
from tiercel.environments.failures import log_of
from tiercel.environments.inputs import Inputs, Native, changes
from tiercel.environments.installed import Local, from_index
from tiercel.environments.recipe import Recipe, recipe
from tiercel.errors import TiercelError
from tiercel.locks import Lock, is_held
from tiercel.tree import relative
from tiercel.words import some

T = TypeVar("T")
_STAMP = "tiercel.json"


class Environment(msgspec.Struct, frozen=True):
    python: Path
    prefix: Path | None
    """None for the active interpreter, which Tiercel does not own."""


class Stamp(msgspec.Struct, frozen=True):
    """Written last, so an environment without one was cut short."""

    recipe: Recipe
    project: str
    interpreter: str
    inputs: dict[str, str]
    locals: list[Local]
    homes: frozenset[str] = frozenset()
    """The domains' roots at the time."""


class Environments:
    def __init__(self, workspace: Workspace, footprint: str, tell: Callable[[str], None]) -> None:
        self._workspace = workspace
        self._home = workspace.state / "envs" / footprint
        self._tell = tell
        self._inputs = Inputs(workspace)
        self._ready: dict[Recipe, Environment] = {}
        self._leases: list[Lock] = []
        self._pruned = False
        self._homes = frozenset(relative(domain.root, workspace.root) for domain in workspace.domains.values())

    def provide(self, project: Project) -> Environment:
        wanted = self._recipe(project)
        if wanted not in self._ready:
            # One lock for all footprints: an editable build writes into the sources, which they share.
            with Lock(self._home.parent / "lock"):
                folder = self._find(wanted, project)
                leases = (Lock(folder / "leases" / str(number)) for number in count())
                self._leases.append(next(lease for lease in leases if lease.acquire(wait=False)))
            self._ready[wanted] = Environment(interpreters.python_of(folder), folder)
        return self._ready[wanted]

    def peek(self, project: Project) -> Environment | str:
        """The environment if one is ready, else why it would be built. It builds nothing, and holds nothing."""
        found = self._search(self._recipe(project), project)
        return found if isinstance(found, str) else Environment(interpreters.python_of(found), found)

    def release(self) -> None:
        for lease in self._leases:
            lease.release()

    def _recipe(self, project: Project) -> Recipe:
        found = recipe(self._workspace, project, self._inputs.package)
        root = self._workspace.root
        below = (one for one in (project.root, *project.root.parents) if root in one.parents)
        home = next((one for one in below if found.package or self._inputs.indexes.of_package(one)), root)
        return msgspec.structs.replace(found, home=relative(home, root))

    def _find(self, wanted: Recipe, project: Project) -> Path:
        """A stale environment that another run is using is left alone, and a successor made beside it."""
        if isinstance(found := self._search(wanted, project), Path):
            return found
        names = (wanted.fingerprint + (f"-{number}" if number > 1 else "") for number in count(1))
        folder = next(self._home / name for name in names if not _in_use(self._home / name))
        self._build(folder, wanted, project, found)
        return folder

    def _search(self, wanted: Recipe, project: Project) -> Path | str:
        """A folder that fits, or the reason why none does."""
        reasons = []
        for folder in sorted(path for path in self._home.glob(f"{wanted.fingerprint}*") if path.is_dir()):
            if (reason := self._staleness(folder, wanted)) is None:
                return folder
            reasons.append(reason)
        return reasons[0] if reasons else self._novelty(wanted, project)

    def _staleness(self, folder: Path, wanted: Recipe) -> str | None:
        stamp = _read(folder / _STAMP, Stamp)
        if stamp is None:
            return "its last build failed or was cut short"
        if stamp.interpreter != self._interpreter(folder, wanted):
            return "its interpreter changed"
        now = self._inputs.declared(wanted)
        for local in stamp.locals:
            now |= self._inputs.installed(local)
        if changed := changes(stamp.inputs, now):
            return changed
        if names := self._newly_local(folder, wanted, stamp):
            return f"the workspace now holds {some(names)}"
        for local, record in self._builds(stamp.locals):
            if _read(record, Native) != self._inputs.native(self._workspace.root / local.folder):
                return f"the extension modules of {local.name} are not those of its sources"
        return None

    def _newly_local(self, folder: Path, wanted: Recipe, stamp: Stamp) -> list[str]:
        """The packages that it has from an index, and that have become a domain's since."""
        if not (new := self._homes - stamp.homes):
            return []
        from tiercel.environments.constraints import siblings

        root = self._workspace.root
        return sorted(from_index(folder) & {*siblings(wanted, root, (self._inputs.package(root / one) for one in new))})

    def _novelty(self, wanted: Recipe, project: Project) -> str:
        for stamp in (_read(path, Stamp) for path in self._home.glob(f"*/{_STAMP}")):
            if stamp and stamp.project == project.id:
                before, now = msgspec.structs.asdict(stamp.recipe), msgspec.structs.asdict(_without_credentials(wanted))
                changed = [key.replace("_", "-") for key in now if now[key] != before[key]]
                return f"its {', '.join(changed)} changed" if changed else "another version of Tiercel built it"
        return "first use"

    def _build(self, folder: Path, wanted: Recipe, project: Project, reason: str | None) -> None:
        from tiercel.environments.install import Installer

        root = self._workspace.root
        interpreter = interpreters.find(wanted.python, root, project.id)
        installer = Installer(self._workspace, self._inputs, wanted, folder, project.id)
        self._tell(f"environment of {project.id} ({reason})")
        self._prune()
        _remove(folder)
        folder.mkdir(parents=True)
        declared = self._inputs.declared(wanted)
        found, installed = installer.install(interpreter)
        for local, record in self._builds(found):
            before = self._inputs.native(root / local.folder)
            before.built.clear()
            before.built.update(self._inputs.read_native(root / local.folder).built)
            files.write(record, msgspec.json.encode(before))
        identity = self._interpreter(folder, wanted)
        stamp = Stamp(_without_credentials(wanted), project.id, identity, declared | installed, found, self._homes)
        files.write(folder / _STAMP, msgspec.json.encode(stamp))

    def _interpreter(self, folder: Path, wanted: Recipe) -> str:
        """The one in the environment, and the one asked for. A version is not looked up again on each run."""
        asked = self._workspace.root / wanted.python if wanted.python else Path(sys.executable)
        return "\n".join(map(interpreters.identity, (interpreters.python_of(folder), asked)))

    def _builds(self, found: list[Local]) -> Iterator[tuple[Local, Path]]:
        """For each editable package with native code, the record of its last build by any environment."""
        for local in found:
            if local.editable and self._inputs.native(self._workspace.root / local.folder).sources:
                name = hashlib.sha256(os.fsencode(local.folder)).hexdigest()[:12]
                yield local, self._home.parent / f"built-{name}.json"

    def _prune(self) -> None:
        """Removes the environments that no project of the table would use any more."""
        if self._pruned:
            return
        self._pruned = True
        needed = set()
        workspace = self._workspace
        builds = [with_products(workspace, [name]) for name, why_inactive in workspace.products.items() if why_inactive]
        for project in (
            project
            for one in (workspace, with_present_products(workspace), *builds)
            for project in one.projects.values()
        ):
            with suppress(TiercelError):
                needed.add(self._recipe(project).fingerprint)
        for folder in self._home.glob("*"):
            if folder.is_dir() and folder.name not in needed and not _in_use(folder):
                _remove(folder)


def _without_credentials(wanted: Recipe) -> Recipe:
    return msgspec.json.decode(wanted.without_credentials(), type=Recipe)


def _in_use(folder: Path) -> bool:
    return any(is_held(lease) for lease in folder.glob("leases/*"))


def _remove(folder: Path) -> None:
    (folder / _STAMP).unlink(missing_ok=True)
    log_of(folder).unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None
