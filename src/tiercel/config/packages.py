"""What a Python package's own files declare: how it is built, and what its tests need."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from tiercel.config import poetry
from tiercel.config.reading import lines, read_section, section, subtables
from tiercel.tree import outermost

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
_TOLD_BY = {
    "hatchling": ("hatch", "build"),
    "flit_core": ("flit", "module metadata"),
    "poetry": ("poetry", "packages include build"),
    "uv_build": ("uv", "build-backend"),
}
"""For each backend, its table under `tool`, and the keys there that can say what it ships."""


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
    package = Package(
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
    # Poetry writes a build-system for every project, and many an application never meant it.
    if buildable and poetry_table and ships_nothing(package):
        return structs.replace(package, buildable=False, extras=extras)
    return package


def _module_named(folder: Path, name: str) -> Path | None:
    module = canonical(name).replace("-", "_")
    candidates = (module, f"{module}.py", module.replace("_", "/"), f"lib/{module}")
    return next((folder / text for text in candidates if (folder / text).exists()), None)


def ships_nothing(package: Package) -> bool:
    """Whether its backend is one that looks for a module of the package's name, is told of no other, and finds none."""
    backend = str(section(package.declared, "build-system").get("build-backend")).partition(".")[0]
    if backend not in _TOLD_BY or not package.name or (package.folder / "hatch.toml").exists():
        return False
    table, keys = _TOLD_BY[backend]
    if not section(package.declared, "tool", table).keys().isdisjoint(keys.split()):
        return False
    module = canonical(package.name).replace("-", "_")
    places = (package.folder.glob(pattern) for pattern in ("*", "src/*", "*/*/"))
    stems = (path.name.lower().removesuffix(".py") for paths in places for path in paths)
    return module not in stems and _module_named(package.folder, package.name) is None


def find_sources(package: Package) -> tuple[Path, ...]:
    """Where a package keeps its code: what its backend is told to ship, and the layouts that backends know."""
    folder = package.folder
    shipped = [path for path in _shipped(package) if path.suffix == ".py" or any(path.rglob("*.py"))]
    if any((folder / "src").rglob("*.py")):
        return tuple(outermost({folder / "src", *shipped}))
    packages = [
        marker.parent
        for pattern in ("*/__init__.py", "lib/*/__init__.py")
        for marker in sorted(folder.glob(pattern))
        if marker.parent.name not in _NOT_SOURCES and marker.parent.name.isidentifier() and not shipped
    ]
    if named := _module_named(folder, package.name or folder.name):
        top = folder / named.relative_to(folder).parts[0]
        packages.insert(0, named if top.name == "lib" else top)  # a namespace may have other parts
    modules = (path for path in sorted(folder.glob("*.py")) if not _NOT_MODULES.fullmatch(path.stem))
    found = dict.fromkeys([*packages, *shipped] or modules)
    return tuple(path for path in found if path in outermost(found))


def _shipped(package: Package) -> Iterator[Path]:
    """The top-level packages and modules that the settings of a build backend name."""
    tools, folder = section(package.declared, "tool"), package.folder
    hatch = section(tools, "hatch", "build") | section(tools, "hatch", "build", "targets", "wheel")
    setuptools, of_uv = section(tools, "setuptools"), section(tools, "uv", "build-backend")
    named = [text for key in ("packages", "only-include", "include") for text in lines(hatch.get(key))]
    named += lines(section(tools, "pdm", "build").get("includes"))
    for _, entry in subtables({"": section(tools, "poetry").get("packages")}):
        named.append(f"{entry.get('from', '.')}/{entry.get('include')}")
    named = [re.sub(r"/\*\*.*|/\*\.\w+$", "", text) for text in named]  # the folder stands for its files
    search = section(setuptools, "packages", "find")
    homes = lines(search.get("where")) or lines(section(setuptools, "package-dir").get(""))
    homes = homes or lines(of_uv.get("module-root")) or ["."]
    modules = [*lines(setuptools.get("packages")), *lines(setuptools.get("py-modules")), *lines(search.get("include"))]
    modules += [*lines(of_uv.get("module-name")), *lines(section(tools, "flit", "module").get("name"))]
    tops = [module.partition(".")[0] for module in modules] or (["*"] if homes != ["."] else [])
    named += (f"{home}/{top}{suffix}" for home in homes for top in tops for suffix in ("", ".py"))
    named += (text for name, text in section(setuptools, "package-dir").items() if name and isinstance(text, str))
    for pattern in (text.lstrip("/") for text in named):
        for match in map(Path, sorted(glob.glob(pattern, root_dir=folder))):
            is_own = match.parts and ".." not in match.parts and not _NOT_MODULES.fullmatch(match.stem)
            if is_own and match.stem.isidentifier() and _NOT_SOURCES.isdisjoint(match.parts[:1]):
                yield folder / match


def workspace_globs(folder: Path) -> tuple[list[str], list[str]]:
    """The `members` and `exclude` patterns of the uv workspace whose root is `folder`."""
    declared = read_section(folder / "pyproject.toml", "tool", "uv", "workspace")
    return declared.get("members", []), declared.get("exclude", [])
