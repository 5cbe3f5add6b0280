"""What only `--overwrite` lets a publication undo: a newer release, and others' work on the artifact's files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from tiercel.errors import TiercelError
from tiercel.output.terminal import Terminal, plain
from tiercel.release.publishing.commit import Publication

_MOST_NAMED = 100


def refuse(publications: Iterable[Publication], undecided: Collection[str] = ()) -> None:
    """One error for all the targets. `undecided` names files whose new content is not known yet."""
    lines = [line for publication in publications for line in _objections(publication, undecided)]
    if lines:
        raise TiercelError("\n".join([*lines, "No target was changed. To publish all the same, add --overwrite."]))


def _objections(publication: Publication, undecided: Collection[str]) -> Iterator[str]:
    where = publication.target.shown
    if publication.newer:
        yield f"Publishing may undo a newer release in {where}: {publication.newer}."
    if names := [name for name in publication.edited if name not in undecided]:
        yield f"Publishing would undo what others did in {where}. Take these into the workspace, or revert them there:"
        yield from (f"  {plain(name)} ({publication.edited[name]})" for name in names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            yield f"  and {len(names) - _MOST_NAMED:,} more"


def tell(terminal: Terminal, publication: Publication, verb: str) -> None:
    where = publication.target.shown
    if publication.newer:
        terminal.say(verb, f"the release in {where}: {publication.newer.rpartition('. ')[0]}", "yellow")
    for name, edit in publication.edited.items():
        terminal.say(verb, f"{name} ({edit} in {where})", "yellow")
