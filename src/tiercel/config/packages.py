"""What a Python package's own files declare: how it is built, and what its tests need."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from tiercel.config import poetry
from tiercel.config.reading import read_section, section

_NOT_ABOUT_BUILDING = frozenset({
    "tiercel", "pytest", "coverage", "tox", "doit", "ruff", "mypy", "pyright", "black", "isort", "pylint",
    "importlinter",
})  # fmt: skip
_NOT_SOURCES = frozenset(
    {"tests", "test", "testing", "docs", "doc", "examples", "benchmarks", "scripts", "tools", "build"}
)
_NOT_MODULES = re.compile(r"setup|conftest|noxfile|dodo|tasks|manage|tests?|test_.*|.*_test")
_NAMES_PACKAGES = re.compile(
    rb"""(?m)^[^#\n]*(?<![\w-])(packages|py_modules|package_dir|ext_modules|pbr)["']?\]?\s*[=:]"""
)


class Package(Struct, frozen=True):
    folder: Path
    name: str | None
    buildable: bool
    groups: frozenset[str]
    poetry_groups: dict[str, dict[str, Any]]
    """Those of the groups that Poetry declares, with their dependencies."""
    extras: frozenset[str] | None
    """None where only the build backend knows them."""
    has_dependencies: bool
    dynamic_dependencies: bool
    dynamic_version: bool
    declared: dict[str, Any]
    """All of pyproject.toml that can bear on an install."""

    @property
    def uses_setuptools(self) -> bool:
        backend = section(self.declared, "build-system").get("build-backend", "setuptools")
        return self.buildable and str(backend).startswith("setuptools")

    @property
    def discovers_packages(self) -> bool:
        """Whether setuptools is left to find its packages among the top-level folders."""
        told = {"packages", "py-modules", "package-dir"} & section(self.declared, "tool", "setuptools").keys()
        if not self.uses_setuptools or told or (self.folder / "src").exists():
            return False
        scripts = (path.read_bytes() for name in ("setup.py", "setup.cfg") if (path := self.folder / name).is_file())
        return not any(_NAMES_PACKAGES.search(text) for text in scripts)


def canonical(name: str) -> str:
    """The name of a package, an extra or a group, as PEP 503 normalises it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def hatch_environments(package: Package) -> dict[str, Any]:
    return read_section(package.folder / "hatch.toml", "envs") or section(package.declared, "tool", "hatch", "envs")


def read_package(folder: Path) -> Package:
    document = read_section(folder / "pyproject.toml")
    project, poetry_table = section(document, "project"), section(document, "tool", "poetry")
    name = project.get("name") or poetry_table.get("name")
    name = name if isinstance(name, str) else None
    dynamic = project.get("dynamic", ()) if project else ("version", "dependencies", "optional-dependencies")
    buildable = section(document, "tool", "uv").get("package")
    if buildable is None:
        laid_out = name is not None and ((folder / "src").is_dir() or _module_named(folder, name) is not None)
        buildable = "build-system" in document or (folder / "setup.py").is_file() or laid_out
        buildable = buildable and poetry_table.get("package-mode", True)
    of_poetry = {canonical(key): group for key, group in poetry.groups(poetry_table).items()}
    groups = {*map(canonical, section(document, "dependency-groups")), *of_poetry}
    extras = frozenset(map(canonical, section(project, "optional-dependencies")))
    tools = {key: value for key, value in section(document, "tool").items() if key not in _NOT_ABOUT_BUILDING}
    return Package(
        folder=folder,
        name=name,
        buildable=bool(buildable),
        groups=frozenset(groups | ({"dev"} if "dev-dependencies" in section(tools, "uv") else set())),
        poetry_groups=of_poetry,
        extras=None if buildable and "optional-dependencies" in dynamic else extras,
        has_dependencies=bool(project.get("dependencies")),
        dynamic_dependencies="dependencies" in dynamic or "optional-dependencies" in dynamic,
        dynamic_version="version" in dynamic,
        declared=document | {"tool": tools},
    )


def _module_named(folder: Path, name: str) -> Path | None:
    module = canonical(name).replace("-", "_")
    candidates = (module, f"{module}.py", module.replace("_", "/"), f"lib/{module}")
    return next((folder / text for text in candidates if (folder / text).exists()), None)


def find_sources(package: Package) -> tuple[Path, ...]:
    """Where a package keeps its code, by the layouts that build backends know."""
    folder = package.folder
    if any((folder / "src").rglob("*.py")):
        return (folder / "src",)
    packages = [
        marker.parent
        for pattern in ("*/__init__.py", "lib/*/__init__.py")
        for marker in sorted(folder.glob(pattern))
        if marker.parent.name not in _NOT_SOURCES and marker.parent.name.isidentifier()
    ]
    if named := _module_named(folder, package.name or folder.name):
        packages.insert(0, named)
    modules = (path for path in sorted(folder.glob("*.py")) if not _NOT_MODULES.fullmatch(path.stem))
    return tuple(dict.fromkeys(packages or modules))


def workspace_globs(folder: Path) -> tuple[list[str], list[str]]:
    """The `members` and `exclude` patterns of the uv workspace whose root is `folder`."""
    declared = read_section(folder / "pyproject.toml", "tool", "uv", "workspace")
    return declared.get("members", []), declared.get("exclude", [])
