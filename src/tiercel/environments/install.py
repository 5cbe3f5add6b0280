"""Makes one virtualenv from its recipe."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from tiercel import agent, files
from tiercel.agent import oldest
from tiercel.config.model import Workspace
from tiercel.config.packages import Package, canonical, find_sources, read_lock
from tiercel.config.reading import has_bom
from tiercel.config.services import given_secrets
from tiercel.environments import constraints, interpreters, requirements, uv, wheel
from tiercel.environments.indexes.client import Client, public_address, remote_options
from tiercel.environments.indexes.pip import without_options
from tiercel.environments.indexes.precedence import Search, search
from tiercel.environments.indexes.session import Session
from tiercel.environments.inputs import Inputs, Local, from_folders, from_index, site_of
from tiercel.environments.interpreters import python_of
from tiercel.environments.recipe import TOOLS, Recipe, sources_of
from tiercel.errors import TiercelError
from tiercel.tree import relative

_SHOWN_LINES = 25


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
        self._editable = f"--editable=./{recipe.package}/{self._extras}"
        self._variables = _flat_layout_variables(workspace, inputs.package(self._root))
        self._packages = list(map(inputs.package, sorted({domain.root for domain in workspace.domains.values()})))
        self._siblings = constraints.siblings(recipe, self._root, self._packages)
        variables = self._variables | inputs.indexes.pip.network_variables()
        self._client = Client(self._search(), self._root, python_of(folder), variables)
        own = self._package.name if recipe.package else None
        self._indexes = Session(self._client, folder, {*self._siblings, canonical(own or "")}, inputs.mirrors)

    def _search(self) -> Search:
        recipe, finder = self._recipe, self._inputs.indexes
        on_the_web = requirements.remote(recipe.lines(self._root))
        remote = [line for url in on_the_web for line in remote_options(os.path.expandvars(url))]
        local = constraints.local_dependencies(recipe, self._root, self._siblings, self._inputs.package)
        of_local = [declared for folder in local for declared in finder.of_package(folder)]
        return search(finder.levels(recipe.home, recipe.requirements, remote), public_address, of_local)

    def install(self, interpreter: Path) -> tuple[list[Local], dict[str, str]]:
        """Returns the packages that came from folders, and their inputs as they were before their builds."""
        venv = ["venv", "--no-project", "--allow-existing", "--python", str(interpreter), str(self._folder)]
        self._check(uv.run(venv, self._root))
        self._check_version(interpreter)
        self._indexes.check()
        recipe = self._recipe
        own = self._root / recipe.package if recipe.install and recipe.package else None
        if own:
            self._inputs.native(own)
        declared = self._sync() if recipe.lock else self._from_package()
        listed = [argument for line in recipe.requirements for argument in without_options(line)]
        wanted = [*declared, *listed, *self._constrained(), *self._pinned(), *TOOLS]
        if recipe.has_wheel:
            self._install_wheel(wanted)
        else:
            self._check(self._indexes.install(wanted))

        found = list(from_folders(self._folder, self._root))
        digests = {name: value for local in found for name, value in self._inputs.installed(local).items()}
        for local in found:
            # uv reuses a build while pyproject.toml's time is the same, unless it is given the folder.
            folder = self._root / local.folder
            is_named = folder == own and not recipe.lock
            varies = self._inputs.native(folder).sources or self._inputs.package(folder).dynamic_version
            if not is_named and (varies or not local.editable):
                editable = ["--editable"] if local.editable else []
                again = ["--no-deps", "--reinstall-package", local.name, *editable, str(folder)]
                self._check(self._indexes.run(["pip", "install", *self._client.python, *again]))
            if local.editable:
                digests |= self._inputs.layout_once_built(folder)
        # Python reads these files in the order of their names, and this one must come after a wheel's consumer.
        (site_of(self._folder) / "_tiercel_startup.pth").write_text(agent.STARTUP_LINE, encoding="ascii")
        return found, digests

    def _install_wheel(self, others: list[str]) -> None:
        recipe, package, out = self._recipe, self._package, self._folder / "dist"
        checkout = {self._root / name: digest for name, digest in self._inputs.shipped(recipe).items()}
        if package.uses_setuptools:
            wheel.forget_manifests(package.folder)
        # By way of an sdist, for setuptools would also ship what earlier builds left in build/.
        way = [] if package.uses_setuptools else ["--wheel"]
        self._check(
            self._indexes.run(["build", *way, *self._client.python, "--out-dir", str(out), str(package.folder)])
        )
        (built,) = out.glob("*.whl")
        self._check(self._indexes.install([f"./{relative(built, self._root)}{self._extras}", *others]))
        wheel.map_to_checkout(
            built, site_of(self._folder), checkout, [self._root / source for source in recipe.wheel or ()]
        )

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
        arguments += (f"--refresh-package={name}" for name, sibling in siblings.items() if sibling.dynamic_dependencies)
        # A package's own lock takes its siblings from an index.
        arguments += (f"--editable={siblings[name].folder}" for name in sorted(from_index(self._folder) & {*siblings}))
        if recipe.lock and recipe.install and overruled.difference(TOOLS):
            arguments.append(self._editable)  # uv heeds the bounds only of what it is asked for
        return arguments

    def _from_package(self) -> list[str]:
        recipe, package = self._recipe, self._package
        arguments = [f"--group={self._root / at / 'pyproject.toml'}:{name}" for at, name in recipe.groups]
        if recipe.package is None:
            return arguments
        if recipe.install:
            arguments += [self._editable]
            arguments += ["--reinstall-package", package.name] if package.name else []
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
        if not recipe.install and package.name:
            options += ["--no-install-package", package.name]
        project = ["--project", str(package.folder), *self._client.python]
        variables = {"UV_PROJECT_ENVIRONMENT": str(self._folder)}
        # A lock is fresh or stale by uv's own settings. Other tools' indexes serve only to build and to log in.
        checked = uv.run(["lock", "--check", *project], self._root, self._variables | variables)
        if checked.returncode and "needs to be updated" in checked.stderr:
            raise TiercelError(
                f"{recipe.lock} is out of date: it does not match the pyproject.toml files. "
                "Run `uv lock`, and commit the result."
            )
        self._check(checked)
        sync = ["sync", "--frozen", "--inexact", "--no-default-groups", *project, *options]
        self._check(self._indexes.run(sync, variables, (self._root / (recipe.lock or "")).parent))
        return [f"--group={self._root / at / 'pyproject.toml'}:{name}" for at, name in recipe.groups if at != own]

    def _check(self, done: subprocess.CompletedProcess[str]) -> None:
        if done.returncode:
            output = given_secrets(self._workspace)(self._client.masked(done.stderr))  # a build backend inherits them
            raise _failure(self._project, self._recipe, output, self._folder, self._root)

    def _check_version(self, interpreter: Path) -> None:
        if (found := interpreters.version(python_of(self._folder))) and found < oldest.PYTHON:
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
    log = folder.with_name(f"{folder.name}.log")
    log.write_text(output, encoding="utf-8")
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
        + f"The whole output is in {relative(log, root)}."
    )
