"""Learns from git's history whether a product's files have left the path that it owns."""

from __future__ import annotations

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tiercel import git
from tiercel.config.reading import lines, read_section, section
from tiercel.errors import TiercelError
from tiercel.tree import above


class _File(NamedTuple):
    id: str
    size: int


class Move(NamedTuple):
    example: str
    """The new place of one of the files."""
    folder: str
    """Where they were: the owned path, or a domain's source in it."""
    is_whole: bool


def find_move(root: Path, path: str, names: Collection[str], ships: Callable[[str], bool]) -> Move | None:
    """A move of all or most of the files at `path` to places that ship. A shallow clone may not know of it.

    `names` are the files of the tree as it is now.
    """
    for before in _before_removals(root, path):
        old = _files_at(root, before, path)
        gone = {name: file for name, file in old.items() if not os.path.lexists(root / name)}
        moved = {was: new for was, new in _new_places(root, before, gone, path).items() if ships(new)} if gone else {}
        if not moved:
            continue
        folders = _named_at(root, before, path)
        for folder in folders or [path]:
            had = {name: file.size for name, file in old.items() if _is_in(name, folder)}
            left = [had[name] for name in had if name in moved]
            stayed = [had[name] for name in had if name not in moved]
            here = [size for name in names if _is_in(name, folder) and (size := _size(root / name))]
            is_whole = had.keys() <= gone.keys()
            if folders:
                is_most = any(measure(left) > min(measure(stayed), measure(here)) for measure in (len, sum))
            else:  # the public part was taken out first, and the product is what remained or came later
                is_most = is_whole and len(left) >= len(here)
            if left and is_most:
                return Move(next(moved[name] for name in had if name in moved), folder, is_whole)
    return None


def stays_behind(name: str, path: str) -> bool:
    """`mv old/* new` leaves a folder's hidden files, such as its .gitignore."""
    return name[len(path) + 1 :].startswith(".") and not posixpath.basename(path).startswith(".")


def _is_in(name: str, folder: str) -> bool:
    return f"{name}/".startswith(f"{folder}/")


def _size(path: Path) -> int:
    return os.lstat(path).st_size if os.path.lexists(path) else 0


def _before_removals(root: Path, path: str) -> list[str]:
    """HEAD if files are missing since, then the parents of the last commit to remove any and of the largest."""
    removed = ("--name-only", "--no-renames", "--diff-filter=D")
    found = ["HEAD"] if git.ask(root, "diff", "HEAD", *removed, "--", path) else []
    log = git.ask(root, "log", "--format=%x00%H", "--no-follow", "--no-show-signature", *removed, "--", path) or ""
    if commits := [entry.splitlines() for entry in log.split("\0") if entry]:
        found += [f"{commit[0]}^" for commit in (commits[0], max(commits, key=len))]
    return list(dict.fromkeys(found))


def _files_at(root: Path, commit: str, path: str) -> dict[str, _File]:
    """Without the empty ones, which tell nothing: git pairs any two."""
    listing = git.ask(root, "ls-tree", "-r", "-z", "--long", commit, "--", path) or ""
    rows = (
        (*fields.split()[2:], name) for fields, _, name in (row.partition("\t") for row in listing.split("\0")[:-1])
    )
    return {
        name: _File(id, 1 if size == "-" else int(size))  # a submodule has no size
        for id, size, name in rows
        if size != "0" and not stays_behind(name, path)
    }


def _new_places(root: Path, before: str, gone: dict[str, _File], path: str) -> dict[str, str]:
    """By git's renames; by content, for a copy that was made earlier; by name, for files that were rewritten too."""
    options = ("--find-renames", "--diff-filter=AR", "--name-status", "-z", "--relative", "--no-ext-diff")
    words = iter((git.ask(root, "diff", *options, before, "--") or "").split("\0")[:-1])
    renamed, added = {}, []
    for status in words:
        if status == "A":
            added.append(next(words))
        else:
            was = next(words)
            renamed[was] = next(words)
    staged = (row.partition("\t") for row in git.files(root, "--stage") or ())
    by_content = {fields.split()[1]: name for fields, _, name in staged if not _is_in(name, path)}
    copied = {name: by_content[file.id] for name, file in gone.items() if file.id in by_content}
    found = dict(_namesakes(gone, path, added)) | copied | renamed
    return {was: new for was, new in found.items() if was in gone and os.path.lexists(root / new)}


def _namesakes(gone: Collection[str], path: str, added: Collection[str]) -> Iterator[tuple[str, str]]:
    """The files that are back under their own names, in the one folder that has gained the most of those."""
    homes: dict[str, list[str]] = defaultdict(list)
    for name in added:
        for home in above(name):
            homes[posixpath.join(path, name[len(home) :].lstrip("/"))].append(home)
    for best, count in Counter(home for name in gone for home in homes[name]).most_common(1):
        if count * 2 > len(gone):  # fewer may be chance, since any package has a README.md
            yield from ((name, posixpath.join(best, name[len(path) + 1 :])) for name in gone if best in homes[name])


def _named_at(root: Path, commit: str, path: str) -> list[str]:
    """If that commit's table gave the path to a product: the path, and the domains' sources in it."""
    table = {}
    with suppress(TiercelError), TemporaryDirectory() as folder:
        copy = Path(folder, "pyproject.toml")
        copy.write_bytes(git.run(root, "cat-file", "blob", f"{commit}:./pyproject.toml").stdout)
        table = read_section(copy, "tool", "tiercel")

    def listed(kind: str, key: str) -> list[str]:
        entries = (section(table, kind, name).get(key) for name in section(table, kind))
        return [posixpath.normpath(text) for entry in entries for text in lines(entry)]

    if not any(_is_in(path, top) or _is_in(top, path) for top in listed("products", "owns")):
        return []
    return [path, *(source for source in listed("domains", "sources") if source.startswith(f"{path}/"))]
