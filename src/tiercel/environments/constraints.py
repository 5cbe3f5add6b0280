"""Where an environment's packages come from, if anything asks for them: the checkout, or uv's constraints."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiercel.config.packages import Package, canonical, workspace_globs
from tiercel.config.pins import name_of, parse_requirement, requirement_lists
from tiercel.config.reading import lines as entries
from tiercel.config.reading import section, subtables
from tiercel.environments import requirements
from tiercel.environments.recipe import Recipe

if TYPE_CHECKING:
    from packaging.requirements import Requirement


def siblings(recipe: Recipe, root: Path, packages: Iterable[Package]) -> dict[str, Package]:
    """Of the domains' packages, those that an index must not stand in for, by name.

    The configuration may ask for a release of one by giving it a version or a URL.
    """
    named = [(canonical(package.name), package) for package in packages if package.name and package.buildable]
    counts = Counter(name for name, _ in named)
    own = root / recipe.package if recipe.package and (recipe.install or recipe.has_wheel) else None
    asked = [*(arguments[0] for arguments in recipe.requirements), *recipe.pins] if named else []
    parsed = filter(None, map(parse_requirement, asked))
    released = {canonical(wanted.name) for wanted in parsed if wanted.specifier or wanted.url}
    unique = {name: package for name, package in named if counts[name] == 1}
    return {name: package for name, package in unique.items() if package.folder != own and name not in released}


def local_dependencies(
    recipe: Recipe, root: Path, siblings: Mapping[str, Package], read: Callable[[Path], Package]
) -> list[Path]:
    """The folders of the other local packages that the environment may need, by what the manifests say."""
    own = root / (recipe.package or recipe.home)
    listed = recipe.lines(root)
    found = dict.fromkeys(
        [own.resolve(), *_local(listed, [root / requirements.option(line)[1] for line in listed], siblings)]
    )
    waiting = list(found)
    for folder in waiting:
        package = read(folder)
        of_poetry = section(package.declared, "tool", "poetry")
        tables = [section(of_poetry, "dependencies"), *package.poetry_groups.values()]
        detailed = (pair for table in tables for pair in table.items() if isinstance(pair[1], dict))
        declared = [*_sources(package), *detailed]
        names = [
            *(name for table in tables for name in table),
            *(line for listed in requirement_lists(package.declared) for line in listed),
        ]
        if package.buildable and package.dynamic_dependencies and not of_poetry:
            return [sibling.folder for sibling in siblings.values()] + list(found)[1:]  # only a build would tell
        new = _local(names, [folder / source["path"] for _, source in declared if "path" in source], siblings)
        waiting += (other for other in new if other not in found)
        found |= dict.fromkeys(new)
    return list(found)[1:]


def local_build_requirements(package: Package, read: Callable[[Path], Package]) -> dict[str, Path]:
    """The folders from which uv takes what it builds a package with, and what those need in turn, by name."""
    found: dict[str, Path] = {}
    waiting = [package]
    for user in waiting:
        lines = [*section(user.declared, "build-system").get("requires", ())]
        lines += section(user.declared, "project").get("dependencies", ()) if user is not package else ()
        for wanted in filter(None, map(parse_requirement, lines)):
            folder = _folder_of(wanted, user, read)
            if folder and folder.is_dir() and folder != package.folder and canonical(wanted.name) not in found:
                found[canonical(wanted.name)] = folder
                waiting.append(read(folder))
    return found


def _folder_of(wanted: Requirement, user: Package, read: Callable[[Path], Package]) -> Path | None:
    """By its URL, by the sources of its `user`, or by those of the uv workspace that holds that."""
    if wanted.url:
        from urllib.parse import unquote, urlsplit

        url = urlsplit(wanted.url.replace("${PROJECT_ROOT}", str(user.folder)))
        return (user.folder / unquote(url.path)).resolve() if url.scheme in ("file", "") else None
    name = canonical(wanted.name)
    top = next((folder for folder in (user.folder, *user.folder.parents) if workspace_globs(folder)[0]), user.folder)
    for home in (user, read(top)):
        for source in (source for key, source in _sources(home) if canonical(key) == name):
            if "path" in source:
                return Path(home.folder, source["path"]).resolve()
            if source.get("workspace"):
                members = (top, *(match for pattern in workspace_globs(top)[0] for match in top.glob(pattern)))
                return next((member for member in members if canonical(read(member).name or "") == name), None)
    return None


def _local(lines: Iterable[object], places: Iterable[Path], siblings: Mapping[str, Package]) -> list[Path]:
    named = (siblings[name].folder for name in map(name_of, lines) if name and name in siblings)
    bare = (Path(str(place).partition("[")[0]) for place in places)
    folders = (place.resolve() for place in bare if os.path.isfile(place / "pyproject.toml"))
    return list(dict.fromkeys([*named, *folders]))


def from_checkout(siblings: Mapping[str, Package], packages: Iterable[Package]) -> list[str]:
    """A constraint for each. It is editable unless one of `packages` has uv copy it: uv would see two sources."""
    copied = {
        canonical(name)
        for package in packages
        for name, source in _sources(package)
        if not source.get("editable", "path" not in source)
    }
    return [
        f"{'' if name in copied else '-e '}{name} @ {package.folder.as_uri()}" for name, package in siblings.items()
    ]


def _sources(package: Package) -> Iterator[tuple[str, dict[str, Any]]]:
    return subtables(section(package.declared, "tool", "uv", "sources"))


def of_uv(settings: Mapping[str, Any], root: Path) -> list[str]:
    """The constraints and overrides in uv's own settings and variables."""
    names = [name for variable in ("UV_CONSTRAINT", "UV_OVERRIDE") for name in os.environ.get(variable, "").split()]
    listed = (line for name in names for line in requirements.flattened(f"-c {name}", root)[1])
    return [*entries(settings.get("constraint-dependencies")), *entries(settings.get("override-dependencies")), *listed]
