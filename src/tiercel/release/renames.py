"""Refuses a release if a withheld product is not at the paths that it owns, since it may be at one that ships."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from tiercel.config.absence import Pruned
from tiercel.config.model import Workspace
from tiercel.errors import TiercelError
from tiercel.release.moves import find_move, stays_behind
from tiercel.release.withheld import Withheld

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
        if not (built and not built.had(path)) and not _has_content(root, path, names):
            if not withheld.lists_what_ships:
                remedy = "Correct `owns`, or add the files to git. To do without them, list what the deploy `ships`."
                raise refusal(top, "where git tracks nothing of it", remedy)
            if like := next((place for place in _spelt_alike(path, names) if ships_unnamed(place, path)), None):
                remedy = f"Correct `owns`. If {like} is meant to ship, list it by itself under the deploy's `ships`."
                raise refusal(top, f"which is not here, while {like} is", remedy)
        if move := find_move(root, path, names, partial(ships_unnamed, owned=path)):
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
    own = (name for name in names if f"{name}/".startswith(f"{path}/") and not stays_behind(name, path))
    return any(os.path.isfile(root / name) for name in own)
