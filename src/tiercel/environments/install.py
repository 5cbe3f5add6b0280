"""Makes one virtualenv from its recipe."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tiercel import agent, files
from tiercel.agent import log, oldest
from tiercel.config.lock_files import read_lock
from tiercel.config.model import Workspace
from tiercel.config.packages import Package, canonical, find_sources
from tiercel.config.reading import has_bom
from tiercel.config.services import given_secrets
from tiercel.environments import constraints, interpreters, requirements, uv, wheel, xdist
from tiercel.environments.builder import Builder
from tiercel.environments.builds.build import Local, Way
from tiercel.environments.builds.result import Result, forget_time, installed, packed
from tiercel.environments.indexes.client import Client, public_address, remote_options
from tiercel.environments.indexes.pip import without_options
from tiercel.environments.indexes.precedence import Search, search
from tiercel.environments.indexes.session import Session
from tiercel.environments.inputs import Inputs, from_folders, from_index, site_of
from tiercel.environments.interpreters import python_of
from tiercel.environments.recipe import TOOLS, Recipe, sources_of
from tiercel.environments.uv_lock import UvLock
from tiercel.errors import TiercelError
from tiercel.tree import relative

_SHOWN_LINES = 25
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
        self._variables = _flat_layout_variables(workspace, inputs.package(self._root))
        self._packages = list(map(inputs.package, sorted({domain.root for domain in workspace.domains.values()})))
        self._siblings = constraints.siblings(recipe, self._root, self._packages)
        self._local_dependencies = constraints.local_dependencies(recipe, self._root, self._siblings, inputs.package)
        variables = self._variables | inputs.indexes.pip.network_variables()
        self._client = Client(self._search(), self._root, self._python, variables)
        own = self._package.name if recipe.package else None
        self._indexes = Session(self._client, folder, {*self._siblings, canonical(own or "")}, inputs.mirrors)
        self._builder = Builder(workspace, inputs, self._client, self._python)
        self._built: set[str] = set()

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
        declared = self._sync() if recipe.lock else self._from_package()
        listed = [argument for line in recipe.requirements for argument in without_options(line)]
        wanted = [*declared, *listed, *self._constrained(), *self._pinned(), *TOOLS]
        if recipe.has_wheel:
            return {own: self._install_wheel(own, wanted)}
        if "--requirements" in declared and package.dynamic_dependencies:
            wanted.append(uv.refreshing(own.name))
            return {own: self._builder.build(own, partial(self._install_for_metadata, wanted)).digest}
        self._check(self._indexes.install(wanted))
        return {}

    def _install_for_metadata(self, wanted: list[str], options: list[str]) -> Result:
        """uv keeps the package's metadata to itself, so no two results are known to be alike."""
        self._check(self._indexes.install([*wanted, *options]))
        return Result(files={"": os.urandom(8).hex()})

    def _needs_build(self, local: Local, result: str | None = None) -> bool:
        """`result` is the digest of what uv has installed, if it has."""
        if self._recipe.build_inputs and local.folder not in self._built:
            return True
        build, reason = self._inputs.last_build(local, self._python)
        return bool(reason or (build and result and result not in build.results))

    def _build(self, local: Local, prefix: Path) -> Result:
        """uv builds a folder that its command line names, whatever its cache holds."""
        home = (self._root / self._recipe.lock).parent if self._recipe.lock else None
        arguments = ["pip", "install", *self._client.python, "--no-deps", *([f"--project={home}"] if home else ())]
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

    def _install_wheel(self, local: Local, others: list[str]) -> str:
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
        self._check(self._indexes.install([f"./{relative(built, self._root)}{self._extras}", *others]))
        wheel.map_to_checkout(
            built, site_of(self._folder), checkout, [self._root / source for source in recipe.wheel or ()]
        )
        return result.digest

    def _editable(self) -> str:
        """An argument for the package. In a file, it does not make uv build the package again."""
        path = self._folder / "package.txt"
        path.write_text(f"-e {self._package.folder.as_uri()}{self._extras}\n", encoding="utf-8")
        return f"--requirements={relative(path, self._root)}"

    def _pinned(self) -> list[str]:
        if not self._recipe.pins:
            return []
        overrides = self._folder / "overrides.txt"
        overrides.write_text("\n".join(self._recipe.pins), encoding="utf-8")
        return [*uv.file_option("--overrides", relative(overrides, self._root), "UV_OVERRIDE"), *self._recipe.pins]

    def _constrained(self) -> list[str]:
        """Arguments by which the workspace's packages come from the checkout, and the others at a lock's versions."""
        recipe, root, packages, siblings = self._recipe, self._root, self._packages, self._siblings
        lock = root / recipe.lock if recipe.lock else root / recipe.package / "poetry.lock" if recipe.package else None
        pins = read_lock(lock).pins if lock and lock.is_file() else ()
        overruled = constraints.overruled(recipe, root, pins)
        lines = constraints.from_checkout(siblings, [*packages, self._inputs.package(root)])
        lines += (pin for pin in pins if (name := pin.partition("==")[0]) not in overruled and name not in siblings)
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
        if recipe.lock and recipe.install and overruled.difference(TOOLS):
            arguments.append(self._editable())  # uv heeds the bounds only of what it is asked for
        return arguments

    def _from_package(self) -> list[str]:
        recipe, package = self._recipe, self._package
        arguments = [f"--group={self._root / at / 'pyproject.toml'}:{name}" for at, name in recipe.groups]
        if recipe.package is None:
            return arguments
        if recipe.install:
            arguments.append(self._editable())
        elif (package.has_dependencies or recipe.extras) and ("project" in package.declared or not recipe.has_wheel):
            # A wheel names its dependencies too, but only this can say that one is a folder of the workspace.
            arguments += ["--requirements", f"{recipe.package}/pyproject.toml"]
            arguments += [f"--extra={extra}" for extra in recipe.extras]
        return arguments

    def _sync(self) -> list[str]:
        """Installs what the lock says. Returns arguments for the groups of the workspace's own pyproject.toml."""
        recipe, package, own = self._recipe, self._package, self._recipe.package or "."
        options = [f"--group={name}" for at, name in recipe.groups if at == own]
        options += (f"--extra={extra}" for extra in recipe.extras if package.extras)
        lock = UvLock(self._root / (recipe.lock or ""), self._folder, self._client, self._indexes, self._check)
        lock.install(package.folder, options, [canonical(package.name)] if package.name and not recipe.install else [])
        return [f"--group={self._root / at / 'pyproject.toml'}:{name}" for at, name in recipe.groups if at != own]

    def _check(self, done: subprocess.CompletedProcess[str]) -> None:
        if done.returncode:
            output = given_secrets(self._workspace)(self._client.masked(done.stderr))  # a build backend inherits them
            raise _failure(self._project, self._recipe, output, self._folder, self._root)

    def _check_version(self, interpreter: Path) -> None:
        if (found := interpreters.version(self._python)) and found < oldest.PYTHON:
            raise TiercelError(
                f"{self._project} would run on Python {oldest.spelt(found)} ({interpreter}), but Tiercel "
                f"tests on {oldest.spelt(oldest.PYTHON)} and later. Change env.python in pyproject.toml."
            )


def _flat_layout_variables(workspace: Workspace, package: Package) -> dict[str, str]:
    """Keeps setuptools from taking the reports' folder for a package, if it searches the root `package` for them.

    Beside a package it would refuse to choose, and beside a lone module it would install the reports instead.
    """
    root = workspace.root
    if not package.discovers_packages:
        return {}
    sources = (*find_sources(package), *sources_of(workspace, package))
    tops = sorted({path.relative_to(root).parts[0] for path in sources if root in path.parents})
    if not tops:
        return {}
    modules = [name.removesuffix(".py") for name in tops if name.endswith(".py")]
    packages = [pattern for name in tops if name.isidentifier() for pattern in (name, f"{name}.*")]
    if packages:  # as setuptools does, which looks for modules only where there is no package
        told = f"packages = find_namespace:\n[options.packages.find]\ninclude = {', '.join(packages)}"
    else:
        told = f"py_modules = {', '.join(modules)}"
    path = workspace.state / "envs" / "setuptools.cfg"
    files.write(path, f"[options]\n{told}\n".encode())
    # Each package is built in its own folder, so a relative path leads to the file for this one alone.
    return {"DIST_EXTRA_CONFIG": relative(path, root)}


def _failure(project: str, recipe: Recipe, output: str, folder: Path, root: Path) -> TiercelError:
    """The error for a failed install. All of uv's `output` is left beside the environment's folder."""
    whole = folder.with_name(f"{folder.name}.log")
    whole.write_text(output, encoding="utf-8")
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("Using ")]
    # A backend's traceback says nothing that its last line does not.
    lines = [line for line in lines if not re.match(r"\s*Traceback \(most|\s+File \"", line)]
    shown = lines if len(lines) <= _SHOWN_LINES else [*lines[:3], "...", *lines[4 - _SHOWN_LINES :]]
    manifest = relative(root / (recipe.package or ".") / "pyproject.toml", root)
    constraints_file = folder / "constraints.txt"
    constrained = "No solution found" in output and constraints_file.is_file()
    if "TOMLDecodeError" in output and has_bom(root / manifest):
        return TiercelError(
            f"The package of {project} cannot be built: its build backend refuses the byte-order mark at the start "
            f"of {manifest}, as it would under pip. Save the file as UTF-8 without one."
        )
    demands = f"What the lock and the workspace's packages demand is in {relative(constraints_file, root)}. "
    return TiercelError(
        f"The environment of {project} could not be installed. uv says:\n"
        + "".join(f"  {line}\n" for line in shown)
        + f"Mend the package or requirement that it names, in {manifest} or under env in the table. "
        + (demands if constrained else "")
        + f"The whole output is in {relative(whole, root)}."
    )
