"""The indexes that Poetry would use: its sources, the packages that name one, and its stored credentials."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from tiercel.config import poetry
from tiercel.config.packages import Package, canonical
from tiercel.config.reading import read_section, section, subtables
from tiercel.environments.indexes.declared import (
    DEFAULT,
    Declaration,
    Index,
    Route,
    config_home,
    in_order,
    parse_index,
)
from tiercel.errors import TiercelError


def from_package(package: Package, origin: str) -> Declaration:
    table = section(package.declared, "tool", "poetry")
    origin = f"Poetry's sources in {origin}pyproject.toml"
    ranked: dict[str, list[Index]] = {
        name: [] for name in ("default", "primary", "secondary", "supplemental", "explicit")
    }
    named, insecure = {"pypi": DEFAULT}, []
    try:
        for source in table.get("source", ()):
            name = source["name"]
            named[name.lower()] = index = DEFAULT if name.lower() == "pypi" else _index(source, package.folder)
            legacy = next((key for key in ("default", "secondary") if source.get(key)), "primary")
            ranked[source.get("priority", legacy).lower()].append(index)
            if str(_setting(package.folder, "certificates", name, "cert")).lower() == "false":
                insecure.append(index.host)
    except (KeyError, TypeError, AttributeError):
        raise TiercelError(f"{origin} cannot be followed. Each needs a name, a url and a known priority.") from None

    # Poetry takes the newest version of all primary sources. Here the public one is asked after the others.
    primary = sorted([*ranked["default"], *ranked["primary"]], key=lambda index: index is DEFAULT)
    if not primary and not any(DEFAULT in listed for listed in ranked.values()):
        primary = [DEFAULT]
    order = [*primary, *ranked["secondary"], *ranked["supplemental"]]
    routes = [*_routes(table, named, origin)]
    taken = {route.pattern for route in routes}
    return structs.replace(
        in_order("Poetry", origin, order, order.index(DEFAULT) if DEFAULT in order else None),
        explicit=tuple(index for index in ranked["explicit"] if index is not DEFAULT),
        routes=(*routes, *(route for route in _locked(package.folder, named) if route.pattern not in taken)),
        insecure_hosts=tuple(insecure),
    )


def _index(source: dict[str, Any], folder: Path) -> Index:
    page = {"format": "flat"} if source["url"].endswith((".html", ".htm")) else {}
    index = parse_index(source["url"], folder, source["name"], **page)
    username, password = (_setting(folder, "http-basic", index.name, key) or "" for key in ("username", "password"))
    return structs.replace(index, username=username, password=password) if username or password else index


def _routes(table: dict[str, Any], named: dict[str, Index], origin: str) -> Iterator[Route]:
    for dependencies in (section(table, "dependencies"), *poetry.groups(table).values()):
        for name, entry in subtables(dependencies):
            if "source" in entry:
                if (source := str(entry["source"])).lower() not in named:
                    raise TiercelError(f'{name} is to come from "{source}", which is not among {origin}.')
                marker = poetry.marker(entry) if isinstance(dependencies[name], list) else ""
                yield Route(canonical(name), named[source.lower()], marker)


def _locked(folder: Path, named: dict[str, Index]) -> Iterator[Route]:
    """The lock says which source each package was found in, also for those that only other packages require."""
    for entry in read_section(folder / "poetry.lock").get("package", ()) if len(named) > 1 else ():
        source = section(entry, "source")
        if source.get("type") == "legacy" and (reference := str(source.get("reference")).lower()) in named:
            yield Route(canonical(entry["name"]), named[reference])


def _setting(folder: Path, *keys: str) -> Any:
    """As `poetry config` has it."""
    if (value := os.environ.get(re.sub(r"[-.]", "_", "_".join(("poetry", *keys))).upper())) is not None:
        return value
    usual = Path.home() / "Library/Application Support" if sys.platform == "darwin" else config_home()
    home = Path(os.environ.get("POETRY_CONFIG_DIR") or usual / "pypoetry")
    tables = (
        read_section(path, *keys[:-1]) for path in (folder / "poetry.toml", home / "auth.toml", home / "config.toml")
    )
    return next((table[keys[-1]] for table in tables if keys[-1] in table), None)
