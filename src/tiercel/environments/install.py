"""Makes one virtualenv from its recipe."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from tiercel import agent
from tiercel.agent import log, oldest
from tiercel.config.model import Workspace
from tiercel.config.packages import canonical
from tiercel.config.services import given_secrets
from tiercel.environments import constraints, flat_layout, interpreters, requirements, tools, uv, wheel, xdist
from tiercel.environments.builder import Builder
from tiercel.environments.builds.build import Local, Way
from tiercel.environments.builds.result import Result, forget_time, installed, packed
from tiercel.environments.failure import failure
from tiercel.environments.hashes import Listed
from tiercel.environments.indexes.client import Client, public_address, remote_options
from tiercel.environments.indexes.precedence import Search, search
from tiercel.environments.indexes.session import Session
from tiercel.environments.inputs import Inputs, from_folders, from_index, site_of
from tiercel.environments.interpreters import python_of
from tiercel.environments.locks.locks import Locks
from tiercel.environments.recipe import Recipe
from tiercel.errors import TiercelError
from tiercel.tree import relative
from tiercel.words import some

_MOST_ROUNDS = 5
"""Each can bring in further local packages. Only a backend whose answer varies would need more."""


class Installer:
    """Installs a recipe into `folder`. `project` is the one to name in errors."""

    def __init__(self, workspace: Workspace, inputs: Inputs, recipe: Recipe, folder: Path, project: str) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._inputs = inputs
        self._recipe = recipe
        self._folder = folder
        self._project = project
        self._package = inputs.package(self._root / (recipe.package or "."))
        self._extras = f"[{','.join(recipe.extras)}]" if recipe.extras else ""
        self._python = python_of(folder)
        self._variables = flat_layout.variables(workspace, inputs.package(self._root))
        self._packages = list(map(inputs.package, sorted({domain.root for domain in workspace.domains.values()})))
        self._siblings = constraints.siblings(recipe, self._root, self._packages)
        self._local_dependencies = constraints.local_dependencies(recipe, self._root, self._siblings, inputs.package)
        variables = self._variables | inputs.indexes.pip.network_variables()
        self._client = Client(self._search(), self._root, self._python, variables)
        own = self._package.name if recipe.package else None
        self._indexes = Session(self._client, folder, {*self._siblings, canonical(own or "")}, inputs.mirrors)
        self._builder = Builder(workspace, inputs, self._client, self._python)
        self._tools = tools.Tools(folder, self._indexes, self._check)
        self._built: set[str] = set()
        self.notes: list[str] = []
        """Where the environment departs from what the project's own files say."""

    def _search(self) -> Search:
        recipe, finder = self._recipe, self._inputs.indexes
        on_the_web = requirements.remote(recipe.lines(self._root))
        remote = [line for url in on_the_web for line in remote_options(os.path.expandvars(url))]
        of_local = [declared for folder in self._local_dependencies for declared in finder.of_package(folder)]
        return search(finder.levels(recipe.home, recipe.requirements, remote), public_address, of_local)

    def install(self, interpreter: Path) -> dict[Local, str]:
        """Returns the packages that came from folders, each with the digest of what was installed."""
        for _ in range(_MOST_ROUNDS):
            self._create(interpreter)
            found = self._resolve_and_install()
            is_settled = True
            for local in from_folders(self._folder, self._root):
                # uv reuses a build while pyproject.toml keeps its time. It may have resolved by stale metadata, too.
                cached = result = self._installed(local.name)
                if self._needs_build(local, cached.digest):
                    result = self._build(local, self._folder)
                found[local] = result.digest
                is_settled &= result.requirements == cached.requirements
            if is_settled:
                break
            log.debug("installing %s again, since a package's requirements were not those in uv's cache", self._folder)
        site = site_of(self._folder)
        for note in site.glob("*.dist-info/uv_cache.json"):
            forget_time(note.parent)
        # Python reads these files in the order of their names, and this one must come after a wheel's consumer.
        (site / "_tiercel_startup.pth").write_text(agent.STARTUP_LINE, encoding="ascii")
        xdist.note_owner(self._folder, self._recipe, self._root)
        return found

    def build_aside(self, local: Local) -> str | None:
        """Builds a package without installing it, and returns the result's digest. uv keeps the build in its cache.

        None if it fails. Installing the package then tells why, unless it only lacked the environment's packages.
        """
        attempt = local, self._inputs.interpreter(self._python)
        if attempt not in self._inputs.builds.failed:
            with TemporaryDirectory() as prefix, log.suppress(TiercelError):
                return self._build(local, Path(prefix)).digest
            self._inputs.builds.failed.add(attempt)
        return None

    def _create(self, interpreter: Path) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        venv = ["venv", "--no-project", "--allow-existing", "--python", str(interpreter), str(self._folder)]
        self._check(uv.run(venv, self._root))
        self._check_version(interpreter)
        self._indexes.check()

    def _resolve_and_install(self) -> dict[Local, str]:
        """Returns the package, if a backend worked on it and it is not installed from its folder."""
        recipe, package = self._recipe, self._package
        way: Way = "wheel" if recipe.has_wheel else "editable" if recipe.install else "metadata"
        own = Local(canonical(package.name or ""), recipe.package or ".", way)
        if recipe.install and self._needs_build(own):
            self.build_aside(own)  # or uv would build it unobserved first
        others = (Local("", relative(folder, self._root), "editable") for folder in self._local_dependencies)
        with self._builder.noting([other for other in others if self._inputs.last_build(other, self._python)[1]]):
            return self._install_all(own)

    def _install_all(self, own: Local) -> dict[Local, str]:
        recipe, package = self._recipe, self._package
        locks = Locks(recipe, package, self._folder, self._siblings, self._client, self._indexes, self._check)
        locks.install()
        listed, declared = Listed(recipe, self._client), self._from_package()
        held = [*constraints.from_checkout(self._siblings, [*self._packages, self._inputs.package(self._root)])]
        held += locks.constraints()
        binding = [*held, *listed.constraints, *constraints.of_uv(self._client.settings, self._root)]
        found = {}
        with listed.arguments(self._indexes, self._check) as required:
            wanted = [*declared, *required, *self._constrained(held, locks), *self._overridden(locks)]

            def install(more: list[str]) -> Result:
                """uv keeps the package's metadata to itself, so no two results are known to be alike."""
                self._tools.install_with([*wanted, *more], binding)
                return Result(files={"": os.urandom(8).hex()})

            if recipe.has_wheel:
                found[own] = self._install_wheel(own, install)
            elif "--requirements" in declared and package.dynamic_dependencies:
                wanted.append(uv.refreshing(own.name))
                found[own] = self._builder.build(own, install).digest
            else:
                install([])
        overridden = self._tools.note()
        self.notes = [f"{self._project} has {overridden}."] if overridden else []
        if listed.demands_hashes and (names := listed.unhashed(from_index(self._folder) - locks.synced, held)):
            self.notes.append(f"Hashes are required, but {self._project} has none for {some(names, 6)}.")
        return found

    def _needs_build(self, local: Local, result: str | None = None) -> bool:
        """`result` is the digest of what uv has installed, if it has."""
        if self._recipe.build_inputs and local.folder not in self._built:
            return True
        build, reason = self._inputs.last_build(local, self._python)
        return bool(reason or (build and result and result not in build.results))

    def _build(self, local: Local, prefix: Path) -> Result:
        """uv builds a folder that its command line names, whatever its cache holds."""
        home = (self._root / self._recipe.lock).parent if self._recipe.lock else None
        arguments = [*self._client.install, "--no-deps", *([f"--project={home}"] if home else ())]
        arguments += [f"--prefix={prefix}"] if prefix != self._folder else []
        arguments += [*(["--editable"] if local.way == "editable" else ()), str(self._inputs.folder(local))]

        is_copied = local.way == "copy" and not (local.folder == "." and self._variables)

        def run(options: list[str]) -> Result:
            with TemporaryDirectory() as scratch:
                variables = self._clean_build_variables(Path(scratch)) if is_copied else {}
                self._check(self._indexes.run([*arguments, *options], variables, home))
            return self._installed(local.name) if prefix == self._folder else installed(prefix, self._python)

        self._built.add(local.folder)
        return self._builder.build(local, run)

    def _clean_build_variables(self, scratch: Path) -> dict[str, str]:
        """setuptools ships whatever an earlier build copied to build/, so it gets an empty one elsewhere."""
        if "DIST_EXTRA_CONFIG" in os.environ:
            return {}
        (scratch / "setup.cfg").write_text(f"[build]\nbuild_base = {scratch / 'build'}\n", encoding="utf-8")
        return {"DIST_EXTRA_CONFIG": str(scratch / "setup.cfg")}

    def _installed(self, name: str) -> Result:
        return installed(self._folder, self._python, name)

    def _install_wheel(self, local: Local, install: Callable[[list[str]], Result]) -> str:
        recipe, package, out = self._recipe, self._package, self._folder / "dist"
        checkout = {self._root / name: digest for name, digest in self._inputs.shippable(recipe).items()}
        # By way of an sdist, for setuptools would also ship what earlier builds left in build/.
        way = [] if package.uses_setuptools else ["--wheel"]

        def run(options: list[str]) -> Result:
            arguments = ["build", *way, *options, *self._client.python, "--out-dir", str(out), str(package.folder)]
            self._check(self._indexes.run(arguments))
            return packed(*out.glob("*.whl"))

        result = self._builder.build(local, run)
        (built,) = out.glob("*.whl")
        install([f"./{relative(built, self._root)}{self._extras}"])
        wheel.map_to_checkout(
            built, site_of(self._folder), checkout, [self._root / source for source in recipe.wheel or ()]
        )
        return result.digest

    def _editable(self) -> str:
        """An argument for the package. In a file, it does not make uv build the package again."""
        path = self._folder / "package.txt"
        path.write_text(f"-e {self._package.folder.as_uri()}{self._extras}\n", encoding="utf-8")
        return f"--requirements={relative(path, self._root)}"

    def _overridden(self, locks: Locks) -> list[str]:
        if not (lines := [*self._recipe.pins, *locks.overrides()]):
            return []
        overrides = self._folder / "overrides.txt"
        overrides.write_text("\n".join(lines), encoding="utf-8")
        return [*uv.file_option("--overrides", relative(overrides, self._root), "UV_OVERRIDE"), *self._recipe.pins]

    def _constrained(self, lines: list[str], locks: Locks) -> list[str]:
        """Arguments by which the workspace's packages come from the checkout, and the others at a lock's versions."""
        recipe, root, siblings = self._recipe, self._root, self._siblings
        if not lines:
            return []
        path = self._folder / "constraints.txt"
        path.write_text("\n".join(lines), encoding="utf-8")
        arguments = uv.file_option("--constraints", relative(path, root), "UV_CONSTRAINT")
        for name, sibling in siblings.items():  # stale requirements might have no solution
            if sibling.dynamic_dependencies and self._needs_build(
                Local(name, relative(sibling.folder, root), "editable")
            ):
                arguments.append(uv.refreshing(name))
        # A package's own lock takes its siblings from an index.
        arguments += (f"--editable={siblings[name].folder}" for name in sorted(from_index(self._folder) & {*siblings}))
        if recipe.lock and recipe.install and locks.overruled.difference(tools.TOOLS):
            arguments.append(self._editable())  # uv heeds the bounds only of what it is asked for
        return arguments

    def _from_package(self) -> list[str]:
        """Arguments for what the manifests ask for, less what a uv.lock has installed."""
        recipe, package = self._recipe, self._package
        groups = (group for group in recipe.groups if not (recipe.lock and group[0] == recipe.package))
        arguments = [f"--group={self._root / at / 'pyproject.toml'}:{name}" for at, name in groups]
        if recipe.package is None or recipe.lock:
            return arguments
        if recipe.install:
            arguments.append(self._editable())
        elif (package.has_dependencies or recipe.extras) and ("project" in package.declared or not recipe.has_wheel):
            # A wheel names its dependencies too, but only this can say that one is a folder of the workspace.
            arguments += ["--requirements", f"{recipe.package}/pyproject.toml"]
            arguments += [f"--extra={extra}" for extra in recipe.extras]
        return arguments

    def _check(self, done: subprocess.CompletedProcess[str]) -> None:
        if done.returncode:
            output = given_secrets(self._workspace)(self._client.masked(done.stderr))  # a build backend inherits them
            raise failure(self._project, self._recipe, output, self._folder, self._root)

    def _check_version(self, interpreter: Path) -> None:
        if (found := interpreters.version(self._python)) and found < oldest.PYTHON:
            raise TiercelError(
                f"{self._project} would run on Python {oldest.spelt(found)} ({interpreter}), but Tiercel "
                f"tests on {oldest.spelt(oldest.PYTHON)} and later. Change env.python in pyproject.toml."
            )
