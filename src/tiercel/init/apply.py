"""`init`: proposes the changes that adopt Tiercel, says what it found, and makes them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from tiercel.errors import explained
from tiercel.init.github import add_workflows
from tiercel.init.proposal import FRONT_ENDS, Proposal
from tiercel.output.terminal import Terminal, plain
from tiercel.tree import relative

_TUNE = "Run the tests a few times now, to find which can run side by side and be reused apart?"


def adopt(
    start: Path,
    extras: Mapping[str, bool | None],
    ask: Callable[[str], bool] | None,
    tune: Callable[[Path], int],
    *,
    dry_run: bool,
    github: bool = False,
) -> int:
    """Returns the exit code. `extras` says whether each front end, and "tune", is wanted.

    One that is neither wanted nor refused is offered with a new configuration, through `ask` if that is given.
    """
    terminal, offers = Terminal(sys.stdout), []
    with explained():
        proposal = Proposal(start)
        proposal.add_config()
        _show_findings(terminal, proposal)
        for tool, (name, _) in FRONT_ENDS.items():
            wanted = extras[tool]
            if wanted is None and proposal.is_new:
                wanted = not proposal.lacks(name) or bool(ask and ask(f"Write a {name}, to run the tests with {tool}?"))
                if not (wanted or ask):
                    offers.append((f"--{tool}", name))
            if wanted:
                proposal.add_front_end(tool)
        if github:
            add_workflows(proposal)
        proposal.add_ignores()
        _show_findings(terminal, proposal)
        if not dry_run:
            proposal.apply()

    for edit in proposal.edits:
        if edit.path.suffix == ".yml" and not dry_run:  # whole workflows would push the findings off the screen
            terminal.say("Wrote", relative(edit.path, start), "green")
            continue
        terminal.say("Would add" if dry_run else "Added", f"to {relative(edit.path, start)}:", "green")
        terminal.write([f"{'':12}{plain(line)}".rstrip() for line in edit.added.splitlines()])
    if not proposal.edits:
        terminal.say("Unchanged", "there was nothing to add", "green")
    is_offered = extras["tune"] is None and proposal.has_projects
    tunes = extras["tune"] or (is_offered and ask is not None and ask(_TUNE))
    code = tune(proposal.root) if tunes else 0
    terminal.say("Next", "tiercel init" if dry_run and proposal.edits else "tiercel test", "bold")
    if proposal.has_projects and not tunes:
        terminal.say(
            "Then", "tiercel tune   # finds which test files can run side by side, and be reused apart", "bold"
        )
    for advice in proposal.advice:
        terminal.say("Then", advice, "bold")
    for flag, name in offers:
        terminal.say("Optional", f"tiercel init {flag}   # writes {name}")
    return code


def _show_findings(terminal: Terminal, proposal: Proposal) -> None:
    for label, text in proposal.findings:
        terminal.say(label, text, "yellow" if label == "Warning" else "cyan")
    proposal.findings.clear()
