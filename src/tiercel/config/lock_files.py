"""The versions that a lock file holds."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from tiercel.config.packages import canonical
from tiercel.config.reading import read_toml, section


class Locked(Struct, frozen=True):
    """One release that a lock holds."""

    name: str
    version: str
    registry: str = ""
    """The index that a uv.lock has it from: a URL, or a path that starts at the lock."""

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"


class LockFile(Struct, frozen=True):
    members: dict[Path, str]
    """The folders of its local packages, with their names."""
    pins: tuple[str, ...]
    """`name==version` for each package from an index; where it has several versions, each with its marker."""
    packages: tuple[Locked, ...]


def read_lock(path: Path) -> LockFile:
    """Reads a uv.lock, or a poetry.lock, which names no source for a package from the default index."""
    document = read_toml(path)
    members: dict[Path, str] = {}
    versions: dict[str, dict[str, list[str]]] = {}
    packages = []
    for entry in document.get("package", ()):
        source = section(entry, "source")
        if local := source.get("editable") or source.get("virtual") or source.get("directory"):
            members[(path.parent / local).resolve()] = entry["name"]
        elif "registry" in source or source.get("type") == "legacy" or not source:
            versions.setdefault(canonical(entry["name"]), {})[entry["version"]] = entry.get("resolution-markers", [])
            packages.append(Locked(canonical(entry["name"]), entry["version"], source.get("registry", "")))
    pins = []
    for name, forks in versions.items():
        if len(forks) == 1:
            pins.append(f"{name}=={min(forks)}")
        elif all(forks.values()) and "conflicts" not in document:  # markers cannot tell those of two extras apart
            pins += (f"{name}=={version} ; ({') or ('.join(markers)})" for version, markers in forks.items())
    return LockFile(members, tuple(pins), tuple(packages))
