"""What a build says of its artifacts and their targets, and of what only `--overwrite` may undo there."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tiercel.errors import TiercelError
from tiercel.output.terminal import Terminal, plain
from tiercel.release.artifact import Artifact
from tiercel.release.publishing.commit import Publication
from tiercel.words import plural, some

_SHOWN_CHANGES = 40
_MOST_NAMED = 100


def contents(terminal: Terminal, artifact: Artifact, verb: str) -> None:
    for name, reason in sorted(artifact.left_out.items()):
        terminal.say("Warning", f"{name} is left out: {reason}", "yellow")
    if artifact.held_back:
        terminal.say("Withheld", f"{some(sorted(artifact.held_back))}, which may name or quote what does not ship")
    for name, packages in artifact.dropped.items():
        terminal.say("Withheld", f"{some(packages)}, so the artifact's {name} goes without that requirement")
    if artifact.filtered:
        terminal.say(verb, f"{some(sorted(artifact.filtered))} as staged in git, whose filter changes the content")
    for found in artifact.reports:
        if found.folder:
            terminal.say(verb, f"{os.path.relpath(found.folder)} as {found.report.home}")
        for warning in found.warnings("bundled", "left out"):
            terminal.say("Warning", warning, "yellow")


def built(terminal: Terminal, artifact: Artifact, folder: Path, verb: str) -> None:
    terminal.say(verb, f"{os.path.relpath(folder)}: {plural(len(artifact.copier.digests), 'file')}", "green")


def published(terminal: Terminal, publication: Publication) -> None:
    if publication.changes:
        terminal.say("Published", f"{publication.commit[:12]} {_where(publication)}", "green")
    else:
        terminal.say("Unchanged", f"{publication.target.shown} has this artifact already", "green")


def planned(terminal: Terminal, publication: Publication) -> None:
    """Lists the changes of a dry run, with every removal."""
    if not (changes := publication.changes):
        return published(terminal, publication)
    terminal.say("Would send", f"a commit {_where(publication)}")
    others = [name for name in changes if changes[name] != "D"]
    for name in (*(name for name in changes if changes[name] == "D"), *others[:_SHOWN_CHANGES]):
        terminal.say(changes[name], name, "dim")
    if len(others) > _SHOWN_CHANGES:
        terminal.say("", f"and {len(others) - _SHOWN_CHANGES} more")


def _where(publication: Publication) -> str:
    counts, branch = Counter(publication.changes.values()), publication.branch.removeprefix("refs/heads/")
    summary = f"{counts['A']} added, {counts['M'] + counts['T']} changed, {counts['D']} removed"
    return f"on {branch} of {publication.target.shown}: {summary}"


def refuse_overwriting(publications: Iterable[Publication], undecided: Collection[str] = ()) -> None:
    """Raises one error for all the targets. `undecided` names files whose new content is not known yet."""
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


def losses(terminal: Terminal, publication: Publication, verb: str) -> None:
    where = publication.target.shown
    if publication.newer:
        terminal.say(verb, f"the release in {where}: {publication.newer.rpartition('. ')[0]}", "yellow")
    for name, edit in publication.edited.items():
        terminal.say(verb, f"{name} ({edit} in {where})", "yellow")
