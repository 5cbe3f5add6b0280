"""The answers that the cache gives, and the reasons in them that `tiercel why` shows."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from tiercel.cache.entries import SessionOutcome
from tiercel.config.model import Project
from tiercel.config.options import Options
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import PieceResult

_CHOOSE_BY_HISTORY = ("--lf", "--last-failed", "--sw", "--stepwise", "--testmon")


class Hit(Struct):
    """A stored pass that still holds, with its coverage on today's lines."""

    outcome: SessionOutcome
    arcs: Arcs


class Miss(Struct):
    """The session has to run."""

    reason: str | None
    """Why no stored pass holds."""
    unstored: str = ""
    """Why its last run was not stored, if it was not."""
    seconds: float = 0.0
    """What its last run took."""


class Stale(Exception):
    """An entry no longer holds. The message says what changed."""


class Uncacheable(Exception):
    """A pass cannot be stored. The message says why."""


def why_disabled(project: Project, options: Options, pytest_arguments: Iterable[str]) -> str | None:
    """Why a project's tests are neither reused nor stored, if so."""
    if project.requires:
        return f"{project.id} requires a service, whose state cannot be seen"
    if not project.cache:
        return f"{project.id} is not cached; cache = true in the table would change that"
    if reason := options.why_uncached:
        return reason
    for argument in pytest_arguments:
        if argument.startswith(_CHOOSE_BY_HISTORY):
            return f"{argument} chooses by an earlier run"
    return None


def why_evicted(result: PieceResult) -> str | None:
    """Why this result casts doubt on the session's earlier passes, if it does."""
    if result.status != "passed":
        return "it failed" if result.status == "failed" else f"it ended as {result.status}"
    if any(case.flaky for case in result.cases):
        return "a test passed only on a retry"
    if result.stopped or any(case.outcome == "unreached" for case in result.cases):
        return "it stopped early"
    return None


def path_change(name: str, before: str, now: str) -> str:
    """Says how a file or folder changed, from its two states. An empty state means that it is absent."""
    if not (before.startswith("listed") and now.startswith("listed")):
        return f"{name} {'appeared' if not before else 'changed' if now else 'is gone'}"
    line, appeared = _first_difference(before.splitlines(), now.splitlines())
    entry, _, details = line.partition(" (")
    if details and all(f"\n{entry} (" in listing for listing in (before, now)):
        verb = "changed"
    else:
        verb = "appeared" if appeared else "is gone"
    return f"{name}/{entry} {verb}".removeprefix("./")


def packages_change(before: str, now: str) -> str:
    """Names a package in which two states of an environment differ."""
    line, _ = _first_difference(before.splitlines(), now.splitlines())
    return f"the environment's packages changed ({line.removesuffix('.dist-info')})"


def import_change(folder: str, before: dict[str, str], now: dict[str, str]) -> str:
    """Says which import would find something else in a folder, from what each module's name finds there."""
    module = min(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
    old, new = (found[module].split(", ") if module in found else [] for found in (before, now))
    file, appeared = _first_difference(old, new)
    return f"{folder}/{file} {'appeared' if appeared else 'is gone'}, and the piece imports {module}".removeprefix("./")


def _first_difference(before: Iterable[str], now: Iterable[str]) -> tuple[str, bool]:
    """An item that only one of two lists has, and whether that is the second."""
    old, new = set(before), set(now)
    return min(new - old or old - new, default=""), bool(new - old)
