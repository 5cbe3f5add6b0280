"""Reads poetry.lock, pdm.lock, Pipfile.lock and pylock.toml into the same terms."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from tiercel.config import poetry
from tiercel.config.packages import canonical
from tiercel.config.reading import read_toml, section, text_of
from tiercel.errors import TiercelError

_SYSTEMS = ("git", "hg", "svn", "bzr")
_SELECTIONS = ("dependency_groups", "extras")


class File(Struct, frozen=True):
    name: str
    url: str
    hashes: tuple[str, ...]


class Entry(Struct, frozen=True):
    """One release of a package, and where it applies."""

    name: str
    version: str = ""
    marker: str = ""
    """It may also ask for extras and dependency groups."""
    hashes: tuple[str, ...] = ()
    url: str = ""
    """Its one source, if that is no index: a commit or an archive."""
    folder: Path | None = None
    is_editable: bool = False
    files: tuple[File, ...] = ()
    """The addresses of its wheels and its sdist, where the lock is to be installed by those."""
    index: str = ""
    requires: tuple[str, ...] = ()
    """Its own requirements, where only those can tell which of two releases applies."""


class Lock(Struct, frozen=True):
    entries: tuple[Entry, ...]
    groups: tuple[str, ...] = ()
    default_groups: tuple[str, ...] = ()
    requires_python: str = ""


def read(path: Path) -> Lock:
    reader = {"poetry.lock": _poetry, "pdm.lock": _pdm, "Pipfile.lock": _pipenv}.get(path.name, _pylock)
    try:
        return reader(path)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        why = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise TiercelError(f"{path} is not a valid lock: {why}. Make it again with the tool that wrote it.") from None


def _poetry(path: Path) -> Lock:
    document = read_toml(path)
    older_files = {canonical(name): files for name, files in section(document, "metadata", "files").items()}
    entries = []
    for package in document.get("package", ()):
        name, source = canonical(package["name"]), section(package, "source")
        if source.get("type") in ("directory", "file", "url"):
            continue  # a manifest names the very same place
        markers = package.get("markers", "")
        if isinstance(markers, dict):  # by group; a group that has none needs the package everywhere
            markers = (
                " or ".join(f"({each})" for each in markers.values()) if {*package["groups"]} <= {*markers} else ""
            )
        python = poetry.marker({"python": package.get("python-versions", "*")})
        commit = source.get("resolved_reference") or source.get("reference")
        requires = poetry.requirements(section(package, "dependencies"), path.parent)
        entries.append(
            Entry(
                name,
                package["version"],
                _both(markers, python),
                _hashes(package.get("files") or older_files.get(name, ())),
                _commit("git", source["url"], commit, source) if source.get("type") == "git" else "",
                requires=tuple(arguments[0] for arguments in requires),
            )
        )
    return Lock(tuple(entries))


def _pdm(path: Path) -> Lock:
    document = read_toml(path)
    older_files = {key.lower(): files for key, files in section(document, "metadata", "files").items()}
    entries = []
    for package in document.get("package", ()):
        if "path" in package or "url" in package:
            continue  # a manifest names the very same place
        name, version = canonical(package["name"]), package.get("version", "")
        system = next((system for system in _SYSTEMS if system in package), "")
        python = poetry.marker({"python": package.get("requires_python", "*")})
        # Its groups are extras too. An older lock names none, and so only sets versions.
        groups = (f'"{group}" in {kind}' for group in package.get("groups") or [""] for kind in _SELECTIONS)
        entries.append(
            Entry(
                name,
                version,
                _both(package.get("marker", ""), python, " or ".join(groups)),
                _hashes(package.get("files") or older_files.get(f"{name} {version}", ())),
                _commit(system, package[system], package.get("revision") or package.get("ref"), package)
                if system
                else "",
                requires=tuple(package.get("dependencies", ())),
            )
        )
    return Lock(tuple(entries), default_groups=("default",))


def _pipenv(path: Path) -> Lock:
    """Its categories are groups, of which `default` comes first, since its versions win."""
    document = json.loads(text_of(path))
    categories = sorted(document.keys() - {"_meta"}, key=lambda name: (name != "default", name != "develop", name))
    entries: list[Entry] = []
    for category in categories:
        for name, package in document[category].items():
            system = next((system for system in _SYSTEMS if system in package), "")
            entry = Entry(
                canonical(name),
                package.get("version", "").lstrip("="),
                _both(package.get("markers", ""), f'"{canonical(category)}" in dependency_groups'),
                tuple(package.get("hashes", ())),
                _commit(system, package[system], package.get("ref"), package) if system else "",
            )
            place = package.get("path") or package.get("file", "")
            if place and "://" not in place and (path.parent / place).is_dir():
                entry = structs.replace(entry, folder=_below(path, place), is_editable=bool(package.get("editable")))
            elif place:
                entry = structs.replace(entry, url=place if "://" in place else _below(path, place).as_uri())
            if canonical(name) not in {other.name for other in entries if category == "develop"}:
                entries.append(entry)
    return Lock(tuple(entries), tuple(map(canonical, categories)), ("default", "develop"))


def _pylock(path: Path) -> Lock:
    document = read_toml(path)
    if (version := str(document.get("lock-version"))).partition(".")[0] != "1":
        raise TiercelError(f"{path} has lock-version {version}, and Tiercel reads only version 1.")
    return Lock(
        tuple(_of_pylock(package, path) for package in document.get("packages", ())),
        tuple(map(canonical, document.get("dependency-groups", ()))),
        tuple(map(canonical, document.get("default-groups", ()))),
        document.get("requires-python", ""),
    )


def _of_pylock(package: dict[str, Any], path: Path) -> Entry:
    def place(table: dict[str, Any]) -> str:
        return _below(path, table["path"]).as_uri() if "path" in table else table.get("url", "")

    def hashes(*tables: dict[str, Any]) -> tuple[str, ...]:
        return _known(f"{kind}:{value}" for table in tables for kind, value in section(table, "hashes").items())

    entry = Entry(canonical(package["name"]), package.get("version", ""), package.get("marker", ""))
    if vcs := package.get("vcs"):
        return structs.replace(entry, url=_commit(vcs["type"], place(vcs), vcs["commit-id"], vcs))
    if directory := package.get("directory"):
        folder = _below(path, directory["path"]) / directory.get("subdirectory", "")
        return structs.replace(entry, folder=folder, is_editable=bool(directory.get("editable")))
    if archive := package.get("archive"):
        return structs.replace(entry, url=place(archive) + _fragment(archive), hashes=hashes(archive))
    tables = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
    placed = ((table, url) for table in tables if (url := place(table)))
    files = tuple(File(table.get("name") or url.rpartition("/")[2], url, hashes(table)) for table, url in placed)
    return structs.replace(entry, hashes=hashes(*tables), files=files, index=package.get("index", ""))


def _below(lock: Path, place: str) -> Path:
    return Path(os.path.normpath(lock.parent / place))


def _hashes(files: Iterable[dict[str, str]]) -> tuple[str, ...]:
    return _known(file["hash"] for file in files if file.get("hash"))


def _known(hashes: Iterable[str]) -> tuple[str, ...]:
    """Those that uv can check."""
    return tuple(each for each in hashes if each.startswith(("sha256:", "sha384:", "sha512:", "md5:")))


def _commit(system: str, url: str, commit: str | None, table: dict[str, Any]) -> str:
    url = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", url.removeprefix(f"{system}+"))
    return f"{system}+{url}" + (f"@{commit}" if commit else "") + _fragment(table)


def _fragment(table: dict[str, Any]) -> str:
    return f"#subdirectory={table['subdirectory']}" if table.get("subdirectory") else ""


def _both(*markers: str) -> str:
    return " and ".join(f"({marker})" for marker in markers if marker)
