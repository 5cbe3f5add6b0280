"""Keeps a run's outputs out of git."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from tiercel import git
from tiercel.config.packages import Package
from tiercel.config.reading import text_of
from tiercel.environments.inputs import is_native
from tiercel.init.edits import Edit, appended
from tiercel.tree import walk


def of_builds(packages: Sequence[Package]) -> Iterator[tuple[str, list[str]]]:
    """What an editable install leaves among the sources, as `ignoring` takes it."""
    if any(package.uses_setuptools for package in packages):
        yield "a.egg-info/PKG-INFO", ["*.egg-info/"]
    names = (name for one in packages if one.buildable for _, _, names in walk(one.folder) for name in names)
    if any(map(is_native, names)):
        yield "a.so", ["*.so", "*.pyd"]


def ignoring(root: Path, wanted: Sequence[tuple[str, list[str]]]) -> Edit | None:
    """Takes pairs of a path that a run makes, and the lines that would ignore it."""
    path = root / ".gitignore"
    if git.ask(root, "rev-parse", "--git-dir") is None and not path.exists():
        return None
    own = GitIgnoreSpec.from_lines(text_of(path).splitlines())
    # By a file further up, or by the user's own excludes.
    ignored = git.ignored(root, (sample for sample, _ in wanted), tracked_too=True)
    missing = [line for sample, lines in wanted if not (own.match_file(sample) or sample in ignored) for line in lines]
    return appended(path, "\n".join(["# Left by test runs", *missing, ""])) if missing else None
