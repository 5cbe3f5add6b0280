"""Tells setuptools which of the root's folders are packages, where it would search for them."""

from __future__ import annotations

from tiercel import files
from tiercel.config.model import Workspace
from tiercel.config.packages import Package, find_sources
from tiercel.environments.recipe import sources_of
from tiercel.tree import relative


def variables(workspace: Workspace, package: Package) -> dict[str, str]:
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
