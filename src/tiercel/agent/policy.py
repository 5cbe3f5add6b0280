"""A project's `skips` and `xfail` settings, for pytest's cases and a delegate's alike."""

from __future__ import annotations

from collections.abc import Sequence


def objection(outcome: str, reason: str, skips: str | Sequence[str], xfail: str) -> str | None:
    """Why the project counts this outcome as a failure, if it does."""
    if outcome == "skipped" and skips != "allow":
        if skips == "forbid":
            return f'It was skipped ({reason or "with no reason"}), but its project has skips = "forbid".'
        if not any(allowed in reason for allowed in skips):
            return f"It was skipped ({reason or 'with no reason'}), which is not among its project's skips."
    if outcome == "xpassed" and xfail == "strict":
        return 'It is marked xfail but passed, and its project has xfail = "strict". Remove the mark.'
    given = reason.removeprefix("[NOTRUN]").removeprefix("reason:").strip()
    if outcome == "xfailed" and xfail == "strict" and not given:
        return 'It is expected to fail with no reason given, and its project has xfail = "strict". Give one.'
    return None
