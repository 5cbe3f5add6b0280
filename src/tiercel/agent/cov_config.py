"""A root's coverage.py settings: which files hold them, and what it inherits from the folders above it."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Layers = tuple[tuple[str, str], ...]
"""Folders from a root up to the workspace, each with the file that is named for it, or "" for coverage.py's choice."""

OWN_FILES = (".coveragerc", ".coveragerc.toml")
FILES = (*OWN_FILES, "setup.cfg", "tox.ini", "pyproject.toml")
"""Where coverage.py looks for its settings, in order."""

# Several ways to say one thing, by coverage.py's attributes. A file that uses one of them inherits none of the others.
_TOGETHER = (
    ("run_omit", "report_omit"),
    ("exclude_list", "exclude_also"),
    ("partial_list", "partial_also", "partial_always_list"),
    ("source", "source_pkgs", "source_dirs", "run_include"),
    ("plugins", "plugin_options"),
)


def named_by_variable() -> str | None:
    return os.environ.get("COVERAGE_RCFILE") or None


def alone(root: str) -> Layers:
    """For a root that inherits nothing, as coverage.py would read it."""
    named = named_by_variable()
    return ((root, os.path.join(root, named) if named else ""),)


def candidates(layers: Layers) -> list[str]:
    """The files that may be read."""
    return [os.path.join(folder, name) for folder, named in layers for name in ([named] if named else FILES)]


def read(config: Any, layers: Layers) -> dict[str, str]:
    """Fills a `CoverageConfig` that has read no file. Each setting comes from the first layer that has it.

    Returns the folder that each came from, by its attribute.
    """
    root = layers[0][0]
    origins = {"core": root} if os.environ.get("COVERAGE_CORE") else {}
    forced = os.environ.get("COVERAGE_FORCE_CONFIG")
    if forced and os.path.isfile(path := os.path.join(root, forced)):
        layers = ((root, path), *layers)
    for folder, named in layers:
        found, names = _read_layer(folder, named)
        for name in names - origins.keys():
            for one in next((group for group in _TOGETHER if name in group), (name,)):
                if hasattr(found, one):  # some are new
                    setattr(config, one, getattr(found, one))
                origins[one] = folder
    return origins


def load_plugins(coverage: Any, origins: dict[str, str]) -> None:
    """A plugin may lie beside the file that names it."""
    folder = origins.get("plugins")
    sys.path += [folder] if folder else []
    try:
        coverage._init()
    finally:
        if folder:
            del sys.path[-1 - sys.path[::-1].index(folder)]


def _read_layer(folder: str, named: str) -> tuple[Any, set[str]]:
    """The settings of one folder, and the attributes that its file sets."""
    from coverage.config import CoverageConfig

    assigned: set[str] = set()

    class Watched(CoverageConfig):
        def __setattr__(self, name: str, value: object) -> None:
            assigned.add(name)
            super().__setattr__(name, value)

    config = Watched()
    assigned.clear()
    for path in candidates(((folder, named),)):
        if config.from_file(path, lambda _: None, our_file=bool(named) or path.endswith(OWN_FILES)):
            break
        if named:
            raise ValueError(f"{named} cannot be read as a file of settings")
    names = assigned & {attribute for attribute, *_ in config.CONFIG_FILE_OPTIONS}
    config.post_process()
    return config, names | ({"paths"} if config.paths else set())
