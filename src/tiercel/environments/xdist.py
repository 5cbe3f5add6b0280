"""Whether a project uses pytest-xdist itself. Every virtualenv has it, but loading it changes what some plugins do."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from tiercel.agent.observer.look import content_of
from tiercel.config.lock_files import is_pylock
from tiercel.config.model import Project
from tiercel.config.pytest_files import settings_file
from tiercel.environments.inputs import site_of
from tiercel.environments.recipe import Recipe

_ONLY_TIERCELS = "xdist-was-added"
"""A file in a virtualenv that has pytest-xdist for no other reason than that Tiercel may spread its tests."""
_DECLARING = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
_REQUIRED = re.compile(rb"(?im)^Requires-Dist: *pytest[-_.]xdist(?!.*extra *==)")
_USED = re.compile(
    rb"(?<![\w-])(-n\W*(\d|auto|logical)|--(dist|tx|maxprocesses|max-worker-restart|maxschedchunk|testrunuid)\b)"
    rb"|xdist|numprocesses|looponfail|rsyncdir|loadscope|pytest_(configure_node|testnode|handlecrashitem)"
)


def note_owner(prefix: Path, recipe: Recipe, root: Path) -> None:
    """Call it once the virtualenv has its packages."""
    folders = {recipe.package or ".", *(folder for folder, _ in recipe.groups)}
    declared = [content_of(root / folder / name) for folder in folders for name in _DECLARING]
    declared += (content_of(root / name) for name in recipe.installed_whole if is_pylock(name))
    declared += (line.encode() for line in recipe.lines(root))
    metadata = map(content_of, site_of(prefix).glob("*.dist-info/METADATA"))
    if not (any(b"xdist" in text for text in declared) or any(map(_REQUIRED.search, metadata))):
        (prefix / _ONLY_TIERCELS).touch()


def is_used(prefix: Path | None, project: Project, arguments: Iterable[str]) -> bool:
    """Whether the project requires it, or its settings, its first conftest.py files or these arguments name it."""
    if prefix is None or not (prefix / _ONLY_TIERCELS).exists():
        return True
    folders = {project.root, *(folder for path in project.paths for folder in (path, *path.parents))}
    folders = {folder for folder in folders if folder.is_relative_to(project.root)} | set(project.paths)
    files = [*(folder / "conftest.py" for folder in folders), *filter(None, map(settings_file, folders))]
    files += (file for path in project.paths for file in path.glob("test*/conftest.py"))
    texts = [" ".join(arguments).encode(errors="replace"), *map(content_of, files)]
    return any(map(_USED.search, texts))
