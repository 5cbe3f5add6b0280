"""The indexes that uv would use, from its configuration files and its variables; and the rest of those files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from tiercel.config.packages import Package, canonical
from tiercel.config.reading import lines, read_section, read_toml, section, subtables
from tiercel.environments.indexes.declared import (
    Declaration,
    Index,
    Route,
    config_home,
    is_true,
    parse_index,
    system_config_folders,
)
from tiercel.errors import TiercelError

VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_INDEX_KEYS = ("index", "index-url", "extra-index-url", "find-links", "no-index")
_HOW_KEYS = ("index-strategy", "keyring-provider", "torch-backend")
_PROJECT_KEYS = (
    "build-backend", "conflicts", "default-groups", "dependency-groups", "dev-dependencies", "environments",
    "managed", "package", "required-environments", "sources", "workspace",
)  # fmt: skip
"""uv reads these from the project itself, and refuses them in a uv.toml."""


class File(Struct, frozen=True):
    """A uv.toml, or the `[tool.uv]` of a pyproject.toml."""

    path: Path
    settings: dict[str, Any]


def file_in(folder: Path, package: Package | None = None) -> File | None:
    """A uv.toml hides the `[tool.uv]` beside it."""
    if (own := folder / "uv.toml").is_file():
        return File(own, read_toml(own))
    tools = section(package.declared, "tool") if package else read_section(folder / "pyproject.toml", "tool")
    return File(folder / "pyproject.toml", section(tools, "uv")) if "uv" in tools else None


def nearest_file(folder: Path) -> File | None:
    return next(filter(None, map(file_in, (folder, *folder.parents))), None)


def looks_for_files() -> bool:
    return not (os.environ.get("UV_CONFIG_FILE") or is_true(os.environ.get("UV_NO_CONFIG")))


def is_frozen() -> bool:
    """Whether the user has told uv to take a lock as it is, without comparing it with the manifests."""
    return is_true(os.environ.get("UV_FROZEN"))


def user_file() -> File | None:
    if named := os.environ.get("UV_CONFIG_FILE"):
        return File(path := Path(named).expanduser().absolute(), read_toml(path))
    return _first([config_home()]) if looks_for_files() else None


def system_file() -> File | None:
    if not looks_for_files() or is_true(os.environ.get("UV_NO_SYSTEM_CONFIG")):
        return None
    return _first([*system_config_folders(), *([] if sys.platform == "win32" else [Path("/etc")])])


def _first(homes: Iterable[Path]) -> File | None:
    paths = (home / "uv" / "uv.toml" for home in homes)
    return next((File(path, read_toml(path)) for path in paths if os.access(path, os.R_OK)), None)


def other_settings(folder: Path) -> dict[str, Any]:
    """All that uv would take from its files when it runs in `folder`, except the indexes."""
    merged: dict[str, Any] = {}
    for file in filter(None, (nearest_file(folder) if looks_for_files() else None, user_file(), system_file())):
        merged = _merged(merged, file.settings)
    kept = {key: value for key, value in merged.items() if key not in (*_INDEX_KEYS, *_PROJECT_KEYS)}
    return kept | {"pip": {key: value for key, value in section(kept, "pip").items() if key not in _INDEX_KEYS}}


def _merged(near: Any, far: Any) -> Any:
    if isinstance(near, dict) and isinstance(far, dict):
        return far | {key: _merged(value, far.get(key)) for key, value in near.items()}
    return near + far if isinstance(near, list) and isinstance(far, list) else near


def from_file(file: File | None, origin: str = "") -> Declaration:
    if file is None:
        return Declaration("uv", "")
    origin, folder = origin or str(file.path), file.path.parent
    tables = (section(file.settings, "pip"), file.settings)
    try:
        entries = [entry for table in tables for entry in table.get("index", ())]
        extra = [parse_index(url, folder) for table in tables for url in _strings(table, "extra-index-url")]
        links = [parse_index(url, folder) for table in tables for url in _strings(table, "find-links")]
        urls = (os.environ.get("UV_INDEX_URL") or table["index-url"] for table in tables if "index-url" in table)
        legacy = [parse_index(url, folder) for url in urls]
        listed = [(_entry(entry, folder), entry.get("default"), entry.get("explicit")) for entry in entries]
    except (KeyError, TypeError, AttributeError, msgspec.ValidationError):
        raise TiercelError(
            f"The indexes in {origin} cannot be followed. Each [[index]] needs a url, index-url is a string, "
            "and extra-index-url and find-links are lists."
        ) from None
    first = [*(index for index, default, explicit in listed if not (default or explicit)), *extra]
    default, is_explicit = next(((index, explicit) for index, default, explicit in listed if default), (None, False))
    return Declaration(
        "uv",
        origin,
        first=tuple(first),
        default=None if is_explicit else default or next(iter(legacy), None),
        explicit=tuple(index for index, _, explicit in listed if explicit),
        links=tuple(links),
        no_index=any(table.get("no-index") for table in tables),
        closed=bool(is_explicit),
        insecure_hosts=tuple(lines(file.settings.get("allow-insecure-host"))),
        settings={key: table[key] for table in reversed(tables) for key in _HOW_KEYS if key in table},
    )


def from_package(package: Package, origin: str) -> Declaration:
    """With the packages that its `[tool.uv.sources]` pin to an index."""
    file = file_in(package.folder, package) if looks_for_files() else None
    declared = from_file(file, f"{origin}{file.path.name}" if file else "")
    sources = subtables(section(package.declared, "tool", "uv", "sources"))
    # A source for one extra or group is left to uv, which knows whether that is installed.
    pins = [(name, source) for name, source in sources if "index" in source and not source.keys() & {"extra", "group"}]
    named: dict[str, Index] = {}
    for folder in reversed((package.folder, *package.folder.parents)) if pins else ():
        # A member of a uv workspace may name an index of the workspace's.
        manifest = File(folder / "pyproject.toml", read_section(folder / "pyproject.toml", "tool", "uv"))
        if folder == package.folder or "workspace" in manifest.settings:
            named |= {index.name: index for index in from_file(manifest).indexes}
    routes = tuple(
        Route(canonical(name), index, source.get("marker", ""))
        for name, source in pins
        if (index := named.get(str(source["index"])))
    )
    return structs.replace(declared, routes=routes, explicit=(*declared.explicit, *(route.index for route in routes)))


def _strings(table: dict[str, Any], key: str) -> list[str]:
    return msgspec.convert(table.get(key, []), list[str])


def _entry(entry: dict[str, Any], folder: Path) -> Index:
    settings = {key: value for key, value in entry.items() if key not in ("url", "name", "default", "explicit")}
    return parse_index(entry["url"], folder, entry.get("name", ""), **settings)


def under_variables(declared: Declaration, folder: Path) -> Declaration:
    """In uv, and only there, `UV_INDEX` and `UV_DEFAULT_INDEX` outrank the project's settings."""
    names = [name for name in ("UV_INDEX", "UV_DEFAULT_INDEX") if os.environ.get(name)]
    if not (names and declared.indexes):
        return declared
    given = from_variables({name: os.environ[name] for name in names}, folder, "", declared.indexes)
    named = {index.name: index for index in given.first if index.name}
    return structs.replace(
        declared,
        origin=f"{declared.origin} under {' and '.join(names)}",
        first=(*given.first, *declared.first),
        default=declared.default and (given.default or declared.default),
        routes=tuple(
            structs.replace(route, index=named.get(route.index.name, route.index)) for route in declared.routes
        ),
    )


def settings_of_variables() -> dict[str, str]:
    """Those on how indexes are asked."""
    return {key: value for key in _HOW_KEYS if (value := os.environ.get(f"UV_{key.upper().replace('-', '_')}"))}


def overriding(known: Iterable[Index]) -> dict[str, str]:
    """What has to stay of `UV_INDEX`: only there can an index replace one that `[tool.uv.sources]` names."""
    names = [index.name for index in known if index.name]
    kept = (text for text in os.environ.get("UV_INDEX", "").split() if names.count(text.partition("=")[0]) > 1)
    return {"UV_INDEX": " ".join(kept)}


def from_variables(variables: Mapping[str, str], folder: Path, origin: str, known: Iterable[Index]) -> Declaration:
    """`known` are the indexes of uv's files, which a variable may choose by name."""
    by_name = {index.name: index for index in reversed(list(known)) if index.name}

    def listed(*names: str, separator: str | None = None) -> list[Index]:
        found = []
        for text in filter(None, (word for name in names for word in variables.get(name, "").split(separator))):
            named = re.fullmatch(r"([\w.-]+)=(.+)", text)
            found.append(
                parse_index(named[2], folder, named[1]) if named else by_name.get(text) or parse_index(text, folder)
            )
        return found

    return Declaration(
        "uv",
        origin,
        first=tuple(listed("UV_INDEX", "UV_EXTRA_INDEX_URL")),
        default=next(iter(listed("UV_DEFAULT_INDEX", "UV_INDEX_URL", separator="\n")), None),
        links=tuple(listed("UV_FIND_LINKS", separator=",")),
        settings=settings_of_variables() if variables is os.environ else {},
    )
