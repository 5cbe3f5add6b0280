"""Refuses a release if a withheld product is not at the paths that it owns, since it may be at one that ships."""

from __future__ import annotations

import os
import posixpath
import unicodedata
from collections.abc import Collection
from difflib import SequenceMatcher
from pathlib import Path

from tiercel import git
from tiercel.errors import TiercelError
from tiercel.release.withheld import Withheld
from tiercel.table.model import Workspace
from tiercel.table.pruning import Pruned

_ALIKE = 0.75


def refuse_misplaced(workspace: Workspace, withheld: Withheld, names: Collection[str], subject: str) -> None:
    """`names` are the files that could ship, and those of the products. `subject` is what is being made."""
    if not withheld.owners:
        return
    root, table = workspace.root, workspace.table
    built = table.absence.artifact if isinstance(table, Pruned) else None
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
        if not (built and not built.had(path)) and not _has_content(root, top, names):
            if not withheld.lists_what_ships:
                remedy = "Correct `owns`, or add the files to git. To do without them, list what the deploy `ships`."
                raise refusal(top, "where git tracks nothing of it", remedy)
            if like := next((place for place in _spelt_alike(path, names) if ships_unnamed(place, path)), None):
                remedy = f"Correct `owns`. If {like} is meant to ship, list it by itself under the deploy's `ships`."
                raise refusal(top, f"which is not here, while {like} is", remedy)
        if new := next((new for new in _moved_whole(root, path) if ships_unnamed(new, path)), None):
            remedy = "Correct `owns`. If they are meant to ship, list their new place under the deploy's `ships`."
            raise refusal(top, f"whose files have all moved, one of them to {new}", remedy)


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


def _has_content(root: Path, top: str, names: Collection[str]) -> bool:
    return any(
        f"{name}/".startswith(top) and not _stays_behind(name, top) and os.path.isfile(root / name) for name in names
    )


def _stays_behind(name: str, top: str) -> bool:
    """`mv old/* new` leaves a folder's hidden files, such as its .gitignore."""
    return name[len(top) :].startswith(".") and not posixpath.basename(top[:-1]).startswith(".")


def _moved_whole(root: Path, path: str) -> list[str]:
    """Where its files are now, if the last change that removed any removed all. A shallow clone may not know."""
    before = "HEAD"
    if not git.ask(root, "diff", "HEAD", "--name-only", "--no-renames", "--diff-filter=D", "--", path):
        options = ("-1", "--format=%H", "--no-renames", "--no-follow", "--no-show-signature", "--diff-filter=D")
        if not (last := (git.ask(root, "log", *options, "--", path) or "").strip()):
            return []
        before = f"{last}^"
    held = (git.ask(root, "ls-tree", "-r", "-z", "--name-only", before, "--", path) or "").split("\0")
    old = {name for name in held if name and not _stays_behind(name, f"{path}/")}
    if not old or any(os.path.lexists(root / name) for name in old):
        return []
    renames = ("--find-renames", "--diff-filter=R", "--name-status", "-z", "--relative", "--no-ext-diff")
    words = (git.ask(root, "diff", *renames, before, "--") or "").split("\0")
    moved = (new for was, new in zip(words[1::3], words[2::3], strict=True) if was in old)
    return [new for new in moved if os.lstat(root / new).st_size]  # git pairs any two empty files
