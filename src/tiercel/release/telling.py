"""What a build says of its artifacts and their targets."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.output.terminal import Terminal
from tiercel.release.artifact import Artifact
from tiercel.words import plural, some

if TYPE_CHECKING:
    from tiercel.release.publishing.commit import Publication

_SHOWN_CHANGES = 40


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
    """Lists every removal, since those are what one looks for."""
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
