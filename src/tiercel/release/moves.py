"""Refuses a release if a withheld product is not at the paths that it owns, since it may be at one that ships."""

from __future__ import annotations

import os
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tiercel import git
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.config.reading import lines, read_section, section
from tiercel.errors import TiercelError
from tiercel.release.deploys import Withheld, is_in
from tiercel.tree import above

_ALIKE = 0.75


def refuse_misplaced(workspace: Workspace, withheld: Withheld, names: Collection[str], subject: str) -> None:
    """Checks each withheld path. `names` are the files of the tree, and `subject` is what is being made."""
    if not withheld.owners:
        return
    root, built = workspace.root, workspace.absence.artifact
    by_spelling = {_folded(top): top for top in withheld.owners}
    spellings = tuple(by_spelling)

    def refusal(top: str, problem: str, remedy: str) -> TiercelError:
        return TiercelError(
            f"{subject} could publish the product {withheld.owners[top]}: products.{withheld.owners[top]}.owns names "
            f"{top.removesuffix('/')}, {problem}. {remedy}"
        )

    def ships_unnamed(name: str, owned: str) -> bool:
        """Whether it would ship, though nothing says that it is meant to."""
        return name not in withheld and not withheld.lists_apart(name, owned) and not (built and built.had(name))

    for name in names:
        if (folded := _folded(f"{name}/")).startswith(spellings) and name not in withheld:
            top = next(top for spelling, top in by_spelling.items() if folded.startswith(spelling))
            if not f"{name}/".startswith(top):
                raise refusal(top, f"but {name} is spelt otherwise", "Correct `owns`, or rename one of the two.")
    for top in withheld.owners:
        path = top.removesuffix("/")
        if os.path.islink(root / path) and (target := _link_target(root, path)) and target not in withheld:
            raise refusal(top, f"which is only a link to {target}", "Add that file to `owns`.")
        is_excused = (built and not built.had(path)) or root / path in workspace.absence.generated
        if not is_excused and not _has_content(root, path, names):
            if not withheld.lists_what_ships:
                remedy = "Correct `owns`, or add the files to git. To do without them, list what the deploy `ships`."
                raise refusal(top, "where git tracks nothing of it", remedy)
            if like := next((place for place in _spelt_alike(path, names) if ships_unnamed(place, path)), None):
                remedy = f"Correct `owns`. If {like} is meant to ship, list it by itself under the deploy's `ships`."
                raise refusal(top, f"which is not here, while {like} is", remedy)
        if move := _find_move(root, path, names, partial(ships_unnamed, owned=path)):
            whose = "whose files" if move.folder == path else f"whose files in {move.folder}"
            problem = f"{whose} have {'all' if move.is_whole else 'mostly'} moved, one of them to {move.example}"
            remedy = "Correct `owns`. If they are meant to ship, list their new place under the deploy's `ships`."
            raise refusal(top, problem, remedy)


def _spelt_alike(path: str, names: Collection[str]) -> list[str]:
    """The files and folders of which this path may be a misspelling."""
    parts = path.split("/")
    places = {tuple(name.split("/")[: len(parts)]) for name in names if name.count("/") >= len(parts) - 1}
    return sorted(
        "/".join(place)
        for place in places - {tuple(parts)}
        if all(SequenceMatcher(None, *pair).ratio() >= _ALIKE for pair in zip(parts, place, strict=True))
    )


def _folded(name: str) -> str:
    """The same for names that differ only in case, or in how their accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def _link_target(root: Path, name: str) -> str | None:
    real = Path(os.path.realpath(root / name))
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else None


def _has_content(root: Path, path: str, names: Collection[str]) -> bool:
    own = (name for name in names if is_in(name, path) and not _stays_behind(name, path))
    return any(os.path.isfile(root / name) for name in own)


class _File(NamedTuple):
    id: str
    size: int


class _Move(NamedTuple):
    example: str
    """The new place of one of the files."""
    folder: str
    """Where they were: the owned path, or a domain's source in it."""
    is_whole: bool


def _find_move(root: Path, path: str, names: Collection[str], ships: Callable[[str], bool]) -> _Move | None:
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
            had = {name: file.size for name, file in old.items() if is_in(name, folder)}
            left = [had[name] for name in had if name in moved]
            stayed = [had[name] for name in had if name not in moved]
            here = [size for name in names if is_in(name, folder) and (size := _size(root / name))]
            is_whole = had.keys() <= gone.keys()
            if folders:
                is_most = any(measure(left) > min(measure(stayed), measure(here)) for measure in (len, sum))
            else:  # the public part was taken out first, and the product is what remained or came later
                is_most = is_whole and len(left) >= len(here)
            if left and is_most:
                return _Move(next(moved[name] for name in had if name in moved), folder, is_whole)
    return None


def _stays_behind(name: str, path: str) -> bool:
    """Whether `mv old/* new` would leave this file, as it does a .gitignore."""
    return name[len(path) + 1 :].startswith(".") and not posixpath.basename(path).startswith(".")


def _size(path: Path) -> int:
    return os.lstat(path).st_size if os.path.lexists(path) else 0


def _before_removals(root: Path, path: str) -> list[str]:
    """The commits to compare: HEAD if files are missing, and those before the last and the largest removal."""
    removed = ("--name-only", "--no-renames", "--diff-filter=D")
    found = ["HEAD"] if git.ask(root, "diff", "HEAD", *removed, "--", path) else []
    history = git.ask(root, "log", "--format=%x00%H", "--no-follow", "--no-show-signature", *removed, "--", path) or ""
    if commits := [entry.splitlines() for entry in history.split("\0") if entry]:
        found += [f"{commit[0]}^" for commit in (commits[0], max(commits, key=len))]
    return list(dict.fromkeys(found))


def _files_at(root: Path, commit: str, path: str) -> dict[str, _File]:
    """The files at a path in a commit, except the empty ones: git takes any two of those for a rename."""
    listing = git.ask(root, "ls-tree", "-r", "-z", "--long", commit, "--", path) or ""
    rows = (
        (*fields.split()[2:], name) for fields, _, name in (row.partition("\t") for row in listing.split("\0")[:-1])
    )
    return {
        name: _File(id, 1 if size == "-" else int(size))  # a submodule has no size
        for id, size, name in rows
        if size != "0" and not _stays_behind(name, path)
    }


def _new_places(root: Path, before: str, gone: dict[str, _File], path: str) -> dict[str, str]:
    """Where each file went: by git's renames, by content for an earlier copy, or by name after a rewrite."""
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
    by_content = {fields.split()[1]: name for fields, _, name in staged if not is_in(name, path)}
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
    """If that commit's configuration gave the path to a product: the path, and the domains' sources in it."""
    table = {}
    with log.suppress(TiercelError), TemporaryDirectory() as folder:
        copy = Path(folder, "pyproject.toml")
        copy.write_bytes(git.run(root, "cat-file", "blob", f"{commit}:./pyproject.toml").stdout)
        table = read_section(copy, "tool", "tiercel")

    def listed(kind: str, key: str) -> list[str]:
        entries = (section(table, kind, name).get(key) for name in section(table, kind))
        return [posixpath.normpath(text) for entry in entries for text in lines(entry)]

    if not any(is_in(path, top) or is_in(top, path) for top in listed("products", "owns")):
        return []
    return [path, *(source for source in listed("domains", "sources") if source.startswith(f"{path}/"))]
