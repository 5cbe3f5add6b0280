"""Which lock files bear on a package, and the versions that a uv.lock holds."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from tiercel.config.packages import Package, canonical
from tiercel.config.reading import read_toml, section, text_of
from tiercel.tree import folders_up_to, relative

_PYLOCK = re.compile(r"pylock\.(?:([^.]+)\.)?toml")
_PINNING = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", ".python-version", ".python-versions")


class Locked(Struct, frozen=True):
    """One release that a uv.lock has from an index."""

    name: str
    version: str
    registry: str
    """A URL, or a path that starts at the lock."""

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"


class LockFile(Struct, frozen=True):
    members: dict[Path, str]
    """The folders of its local packages, with their names."""
    pins: tuple[str, ...]
    """`name==version` for each package from an index; where it has several versions, each with its marker."""
    packages: tuple[Locked, ...]
    requires_python: str


def read_lock(path: Path) -> LockFile:
    """Reads a uv.lock."""
    document = read_toml(path)
    members: dict[Path, str] = {}
    versions: dict[str, dict[str, list[str]]] = {}
    packages = []
    for entry in document.get("package", ()):
        source = section(entry, "source")
        if local := source.get("editable") or source.get("virtual") or source.get("directory"):
            members[(path.parent / local).resolve()] = entry["name"]
        elif "registry" in source:
            versions.setdefault(canonical(entry["name"]), {})[entry["version"]] = entry.get("resolution-markers", [])
            packages.append(Locked(canonical(entry["name"]), entry["version"], source["registry"]))
    pins = []
    for name, forks in versions.items():
        if len(forks) == 1:
            pins.append(f"{name}=={min(forks)}")
        elif all(forks.values()) and "conflicts" not in document:  # markers cannot tell those of two extras apart
            pins += (f"{name}=={version} ; ({') or ('.join(markers)})" for version, markers in forks.items())
    return LockFile(members, tuple(pins), tuple(packages), document.get("requires-python", ""))


def is_pylock(path: str) -> bool:
    """Whether the file has a name that PEP 751 allows."""
    return bool(_PYLOCK.fullmatch(os.path.basename(path)))


def pins_environments(name: str) -> bool:
    """Whether a file of this name, in any folder, sets the versions in a virtualenv."""
    return name in _PINNING or bool(_PYLOCK.fullmatch(name))


def own_locks(package: Package, selected: Sequence[str], usual: Sequence[str]) -> list[Path]:
    """The locks in a package's folder, other than uv's. Each outranks those after it.

    A pylock.NAME.toml counts if NAME is a `selected` group or extra. Failing that, the first of the `usual` names does.
    """
    folder = package.folder
    names = os.listdir(folder) if folder.is_dir() else []
    tools = (
        ["poetry.lock", "pdm.lock"] if "poetry" in section(package.declared, "tool") else ["pdm.lock", "poetry.lock"]
    )
    tools += ["Pipfile.lock"] if "Pipfile" in names else []
    if found := next((name for name in tools if name in names), None):
        return [folder / found]
    pylocks = {canonical(match[1] or ""): folder / match[0] for match in map(_PYLOCK.fullmatch, names) if match}
    chosen = [name for name in map(canonical, selected) if name in pylocks]
    chosen = chosen or [name for name in usual if name in pylocks][:1]
    return [pylocks[name] for name in dict.fromkeys([*chosen, ""]) if name in pylocks]


def lock_above(package: Path, root: Path) -> list[Path]:
    """The nearest lock of a monorepo that has the package from its folder. It is not parsed: every run asks."""
    for folder in folders_up_to(package, root)[1:]:
        for lock in (folder / name for name in ("poetry.lock", "pdm.lock", "pylock.toml")):
            if text := text_of(lock):
                place = re.escape(relative(package, folder))
                if re.search(rf'(?:path|url) = "(?:\./|file:///\$\{{PROJECT_ROOT\}}/)?{place}/?"', text):
                    return [lock]
    return []
