"""The paths and globs that the configuration names. They are relative to the workspace, inside it, and present.

Globs have one dialect, that of the `glob` module, both on the disk and against a changed path.
"""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from tiercel.config.outputs import is_artifact
from tiercel.config.reading import text_of
from tiercel.config.validation import ConfigError
from tiercel.errors import did_you_mean
from tiercel.tree import Subtrees, outermost, real_path, relative, walk, within

_NOTHING = Subtrees(())


def inside(root: Path, text: str, key: str) -> Path:
    """The path that the value `text` of `key` names. It need not exist."""
    path = os.path.normpath(os.path.join(root, text))
    if os.path.isabs(text) or not within(real_path(path, root), [root]):
        raise ConfigError(key, f'names "{text}". Every path is relative to the workspace and inside it.')
    return Path(path)


def existing(root: Path, text: str, key: str, generated: Subtrees = _NOTHING) -> Path:
    """`generated` are the outputs of tasks, which count as present, since they will be."""
    path = inside(root, text, key)
    if not (os.path.exists(path) or generated.overlaps(path)):
        raise ConfigError(key, f'names "{text}", which does not exist.{_nearest(root, path)}')
    return path


def folder(root: Path, text: str, key: str, generated: Subtrees = _NOTHING) -> Path:
    path = inside(root, text, key)
    if not (os.path.isdir(path) or generated.overlaps(path)):
        existing(root, text, key)
        raise ConfigError(key, f'names "{text}", which is not a folder.')
    return path


def expand(root: Path, patterns: Iterable[str], key: str, generated: Subtrees = _NOTHING) -> tuple[Path, ...]:
    """What the paths and globs name. One that names nothing is an error."""
    found: list[Path] = []
    for pattern in patterns:
        if not glob.has_magic(pattern) or os.path.exists(root / pattern):
            found.append(existing(root, pattern, key, generated))
            continue
        matches = [match for match in find_glob(root, pattern) if _is_own(root, match)]
        if matches := matches + _generated_matches(root, pattern, generated):
            found += [inside(root, match, key) for match in matches]
        elif root / pattern not in generated:
            raise ConfigError(key, f'has the pattern "{pattern}", which matches nothing.')
    return tuple(outermost(found))


def expand_before_tasks(root: Path, patterns: Iterable[str], key: str, generated: Subtrees) -> tuple[Path, ...]:
    """Like `expand`, but no glob looks inside an output, so it names the same whether or not the tasks have run."""
    found: list[Path] = []
    for pattern in patterns:
        matches, is_glob = expand(root, [pattern], key, generated), glob.has_magic(pattern)
        if is_glob and (root / pattern).parent in generated:
            raise ConfigError(key, f'has the pattern "{pattern}", which is in the output of a task. Name its folder.')
        found += (path for path in matches if not (is_glob and path.parent in generated))
    return tuple(outermost(found))


def _generated_matches(root: Path, pattern: str, generated: Subtrees) -> list[str]:
    return list(filter(glob_matcher([pattern]), (relative(top, root) for top in generated.tops_in(root))))


def tests_folder(root: Path) -> Path | None:
    return next((root / name for name in ("tests", "test") if (root / name).is_dir()), None)


def _is_own(root: Path, match: str) -> bool:
    """A `**` also reaches into virtualenvs and built artifacts, which hold copies and other people's tests."""
    parts = Path(match).parts
    is_installed = not {"site-packages", "node_modules", "__pycache__"}.isdisjoint(parts)
    is_built = parts[0] == "dist" and is_artifact(root.joinpath(*parts[:2]))
    return not (is_installed or is_built) and os.path.exists(root / match)


def _nearest(root: Path, path: Path) -> str:
    missing = next(part for part in (path, *path.parents) if os.path.isdir(part.parent))
    rest = path.relative_to(missing)
    similar = [entry / rest for entry in missing.parent.iterdir()]
    return did_you_mean(relative(path, root), [relative(other, root) for other in similar if os.path.exists(other)])


def find_glob(root: Path | str, pattern: str, *, hidden: bool = False) -> Iterable[str]:
    """The matches, relative to `root`. A path that exists is no glob, though it may look like one: `app/[id]`."""
    if os.path.exists(os.path.join(root, pattern)):
        return [pattern]
    return glob.iglob(pattern, root_dir=root, recursive=True, include_hidden=hidden)


def glob_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test of whether `find_glob` would give a path, or a folder that holds it. The path may be hidden, or gone."""
    normal = [posixpath.normpath(pattern) for pattern in patterns]
    plain = tuple("" if pattern == "." else f"{pattern}/" for pattern in normal)
    globs = [pattern.split("/") for pattern in normal if glob.has_magic(pattern)]
    return lambda name: f"{name}/".startswith(plain) or any(_matches_start(parts, name.split("/")) for parts in globs)


def _matches_start(pattern: Sequence[str], path: Sequence[str]) -> bool:
    for at, part in enumerate(pattern):
        if part == "**":
            return any(_matches_start(pattern[at + 1 :], path[start:]) for start in range(at, len(path)))
        if at == len(path) or not fnmatchcase(path[at], part):
            return False
    return True


def content(folder: Path) -> Iterator[str]:
    """The names of the files and links below a folder, except hidden ones, caches and installed packages."""
    for here, folders, files in walk(folder):
        folders[:] = [name for name in folders if not name.endswith(".egg-info")]
        yield from (name for name in files if not name.startswith("."))
        yield from (name for name in folders if os.path.islink(os.path.join(here, name)))


def is_absent(path: Path) -> bool:
    """Whether there is nothing at this path, or a folder without content."""
    return not any(content(path)) if os.path.isdir(path) else not os.path.lexists(path)


def refuse_leftovers(root: Path, text: str, key: str) -> None:
    """A folder that was renamed or deleted is missing, even if its caches stayed behind."""
    if state := leftovers(root, Path(os.path.normpath(os.path.join(root, text)))):
        inside(root, text, key)
        raise ConfigError(key, f'names "{text}", which {state}.')


def leftovers(root: Path, path: Path) -> str | None:
    """For a folder that only seems to be there, what it is, as the end of a sentence.

    git removes the files that it tracks, not what tools put beside them. A folder that is empty, or that a file such as
    `.gitkeep` holds open, is really there.
    """
    if not (os.path.isdir(path) and is_absent(path)):
        return None
    if _is_submodule(root, path):
        return "is a git submodule that is not checked out"
    example = None
    for here, folders, files in os.walk(path):
        if set(files) - {".DS_Store", ".coverage"}:
            return None
        generated = [name for name in folders if name in ("__pycache__", "node_modules") or "." in name]
        example = example or next((relative(Path(here, name), path) for name in generated), None)
        folders[:] = set(folders).difference(generated)
    return example and f"holds only leftovers, such as {example}"


def _is_submodule(root: Path, path: Path) -> bool:
    home = next((folder for folder in (root, *root.parents) if (folder / ".gitmodules").is_file()), None)
    if home is None:
        return False
    return relative(path, home) in re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', text_of(home / ".gitmodules"))
