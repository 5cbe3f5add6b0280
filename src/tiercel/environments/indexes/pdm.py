"""The indexes that PDM would use: a project's sources, joined by name with those of `pdm config`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec import structs

from tiercel.config.packages import Package
from tiercel.config.reading import read_section, section
from tiercel.environments.indexes.declared import (
    DEFAULT,
    USERINFO,
    Declaration,
    Index,
    Route,
    config_home,
    in_order,
    is_true,
    parse_index,
    system_config_folders,
)
from tiercel.errors import TiercelError

_Sources = dict[str, dict[str, Any]]
_OF_PYPI = ("url", "username", "password", "verify_ssl")


def from_package(package: Package, origin: str) -> tuple[Declaration, Declaration]:
    """What the project says, and what only the user's settings say."""
    table, folder = section(package.declared, "tool", "pdm"), package.folder
    origin = f"PDM's sources in {origin}pyproject.toml or pdm.toml"
    path = Path(os.environ.get("PDM_CONFIG_FILE") or _home() / "pdm/config.toml").expanduser()
    settings = read_section(system_config_folders()[0] / "pdm/config.toml", "pypi") | read_section(path, "pypi")
    local = read_section(folder / "pdm.toml", "pypi")
    stored, kept = _stored(settings), _stored(local)
    for key in _OF_PYPI:
        if value := os.environ.get(f"PDM_PYPI_{key.upper()}"):
            kept.get("pypi", {}).pop(key, None)
            stored.setdefault("pypi", {})[key] = value
    try:
        listed = {source["name"]: source for source in table.get("source", ())}
        own = {name: stored.get(name, {}) | kept.get(name, {}) | listed.get(name, {}) for name in listed | kept}
        own = {name: source for name, source in own.items() if name in listed or "url" in kept[name]}
        others = {name: source | kept.get(name, {}) for name, source in stored.items() if name not in own}
        if ignores := is_true(os.environ.get("PDM_IGNORE_STORED_INDEX", (settings | local).get("ignore_stored_index"))):
            own, others = {name: own[name] for name in listed}, {}
        keeps_order = bool(section(table, "resolution").get("respect-source-order"))
        return (
            _declared(own, folder, origin, keeps_order=keeps_order, closed=ignores),
            _declared(others, folder, f"PDM's settings ({path} or PDM_PYPI_URL)", keeps_order=keeps_order),
        )
    except (KeyError, TypeError, AttributeError):
        raise TiercelError(
            f"{origin} cannot be followed. Each needs a name, and a url there or in `pdm config`."
        ) from None


def _home() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA", ""), "pdm")
    return Path.home() / "Library/Application Support" if sys.platform == "darwin" else config_home()


def _stored(settings: dict[str, Any]) -> _Sources:
    """From the `[pypi]` of a configuration file, whose own keys are those of the source "pypi"."""
    named = {name: dict(source) for name, source in settings.items() if isinstance(source, dict)}
    own = {key: settings[key] for key in _OF_PYPI if key in settings}
    return ({"pypi": own} if own else {}) | named


def _declared(sources: _Sources, folder: Path, origin: str, *, keeps_order: bool, closed: bool = False) -> Declaration:
    """Unless told to keep the order, PDM takes the newest version anywhere. Here "pypi" is then asked last."""
    indexes = {name: _index(name, source, folder, origin) for name, source in sources.items()}
    searched = [name for name, source in sources.items() if "*" not in source.get("exclude_packages", ())]
    if "pypi" not in sources and not closed:
        searched.insert(0, "pypi")
    if not keeps_order:
        searched.sort(key=lambda name: name == "pypi")
    order = [indexes.get(name, DEFAULT) for name in searched]
    insecure = (name for name, source in sources.items() if not is_true(source.get("verify_ssl", True)))
    return structs.replace(
        in_order("PDM", origin, order, searched.index("pypi") if "pypi" in searched else None),
        explicit=tuple(index for name, index in indexes.items() if name not in searched and index is not DEFAULT),
        routes=tuple(_routes(sources, indexes, searched)),
        insecure_hosts=tuple(filter(None, (indexes[name].host for name in insecure))),
    )


def _routes(sources: _Sources, indexes: dict[str, Index], searched: list[str]) -> Iterator[Route]:
    """What one source excludes comes from the first that does not."""
    for name, source in sources.items():
        yield from (Route(_pattern(pattern), indexes[name]) for pattern in source.get("include_packages", ()))
    for source in sources.values():
        for pattern in sorted({*source.get("exclude_packages", ())} - {"*"}):
            others = (name for name in searched if pattern not in sources.get(name, {}).get("exclude_packages", ()))
            if other := next(others, None):
                yield Route(_pattern(pattern), indexes.get(other, DEFAULT))


def _pattern(text: str) -> str:
    return re.sub(r"[^a-z0-9?*\[\]-]+", "-", text.lower())


def _index(name: str, source: dict[str, Any], folder: Path, origin: str) -> Index:
    if name == "pypi" and "url" not in source:
        return DEFAULT

    def credential(found: re.Match[str]) -> str:
        return quote(os.environ.get(found[1], ""), safe="")

    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise TiercelError(f'The source "{name}" of {origin} cannot be followed: {found[1]} is not set.')
        return os.environ[found[1]]

    variable = re.compile(r"\$\{(.+?)\}")
    url = re.sub(r"/?\$\{PROJECT_ROOT\}", lambda _: folder.as_uri().removeprefix("file://"), source["url"])
    url = variable.sub(value, USERINFO.sub(lambda found: variable.sub(credential, found[0]), url))
    index = parse_index(url, folder, name, **({"format": "flat"} if source.get("type") == "find_links" else {}))
    username, password = (os.path.expandvars(source.get(key, "")) for key in ("username", "password"))
    return structs.replace(index, username=username, password=password) if username and password else index
