"""The packages of a repository, and which of them depend on which."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import structs

from tiercel.agent import log
from tiercel.config.model import reachable
from tiercel.config.packages import Package, canonical, find_sources, read_package, workspace_globs
from tiercel.config.paths import tests_folder
from tiercel.config.pins import name_of
from tiercel.config.reading import lines, section, subtables, text_of
from tiercel.errors import TiercelError
from tiercel.init.settings import setup_arguments
from tiercel.tree import walk, within

NOT_MEMBERS = (
    "tests", "test", "testing", "examples", "example", "samples", "docs", "vendor", "third_party", "build", "dist",
)  # fmt: skip
_DEEPEST = 3


def member_folders(root: Path) -> list[Path]:
    """The members of a uv workspace; else the packages below a root that names some by path, or is none itself."""
    patterns, exclude = workspace_globs(root)
    if patterns:
        left_out = {path for pattern in exclude for path in root.glob(pattern)}
        found = {path.resolve() for pattern in patterns if Path(pattern).parts for path in root.glob(pattern)}
        return sorted(path for path in found - left_out if root in path.parents and (path / "pyproject.toml").is_file())
    package, below = read_package(root), list(_packages_below(root))
    named = [path for path in reachable([root], _named_by_path) if root in path.parents and _has_code(path)]
    sources = [source for source in find_sources(package) if not within(source, below)]
    code = (Path(here, name) for top in sources for here, _, names in walk(top, {*map(str, below)}) for name in names)
    has_code = any(path.suffix == ".py" for path in (*sources, *code)) or (root / "setup.py").is_file()
    return sorted({*named, *(() if package.buildable and has_code and not named else below)})


def _has_code(folder: Path) -> bool:
    return bool(find_sources(read_package(folder)) or tests_folder(folder))


def is_package(folder: Path) -> bool:
    """Whether it has a manifest of its own, be it for a library or for an application."""
    is_distributed = "setuptools" in text_of(folder / "setup.py") and not (folder.parent / "__init__.py").exists()
    if (folder / "__init__.py").exists() and not is_distributed:
        return False
    with log.suppress(TiercelError):  # a template's manifest is no TOML yet
        package = read_package(folder)
        return bool(package.buildable or package.name or section(package.declared, "tool", "poetry"))
    return False


def _packages_below(root: Path) -> Iterator[Path]:
    """Where the root declares nothing, a folder with a requirements.txt counts too."""
    is_bare = not (is_package(root) or any(root.glob("requirements*")))
    for here, below, names in walk(root):
        folder = Path(here)
        has_manifest = not {"pyproject.toml", "setup.py"}.isdisjoint(names) and is_package(folder)
        if folder != root and (has_manifest or (is_bare and "requirements.txt" in names and any(folder.rglob("*.py")))):
            below.clear()
            yield folder
        is_deepest = len(folder.relative_to(root).parts) == _DEEPEST
        below[:] = [name for name in below if not is_deepest and name not in NOT_MEMBERS and "{{" not in name]


def _named_by_path(folder: Path) -> list[Path]:
    package = read_package(folder)
    tables = [section(package.declared, "tool", *keys) for keys in (("uv", "sources"), ("poetry", "dependencies"))]
    entries = (entry for table in (*tables, *package.poetry_groups.values()) for _, entry in subtables(table))
    paths = ((folder / str(entry["path"])).resolve() for entry in entries if "path" in entry)
    return [path for path in paths if is_package(path)]


def read_named(folder: Path) -> Package:
    """The package, with its name even if that is not in pyproject.toml."""
    package = read_package(folder)
    built = re.search(r"^Name: (\S+)", text_of(folder / "PKG-INFO"), re.MULTILINE)
    name = package.name or setup_arguments(folder).get("name") or (built and built[1])
    return structs.replace(package, name=name if isinstance(name, str) else None)


def dependencies(packages: Collection[Package]) -> dict[Path, list[Path]]:
    """For the folder of each, the folders of the others that it names."""
    folders = {canonical(package.name): package.folder for package in packages if package.name}
    found = {}
    for package in packages:
        listed = lines(section(package.declared, "project").get("dependencies"))
        listed += lines(setup_arguments(package.folder).get("install_requires"))
        listed += section(package.declared, "tool", "poetry", "dependencies")
        names = sorted(folders.keys() & map(name_of, listed))
        found[package.folder] = [folders[name] for name in names if name and folders[name] != package.folder]
    return found
