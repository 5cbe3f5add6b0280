"""What the configuration says of a deploy: its reports, its product, and the paths that it withholds."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tiercel.config.absence import owned
from tiercel.config.model import Project, Workspace
from tiercel.config.schema import Report
from tiercel.errors import TiercelError, did_you_mean
from tiercel.tree import relative

_ALWAYS_SHIPPED = ("pyproject.toml", "uv.lock")


def check_declared(name: str, known: Iterable[str], kind: str) -> None:
    if name not in (names := list(known)):
        declare = f"Declare one as [tool.tiercel.{kind}s.<name>]."
        listed = f"{kind.capitalize()}s: {', '.join(names)}." if names else declare
        raise TiercelError(f'"{name}" is not a {kind}.{did_you_mean(name, names)} {listed}')


def deploys(workspace: Workspace, words: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip() for word in words for name in word.split(",") if name.strip()))
    for name in names or [""]:
        check_declared(name, workspace.config.deploys, "deploy")
    return names


def reports_of(workspace: Workspace, deploy: str) -> list[Report]:
    config = workspace.config
    named = (report for client in config.deploys[deploy].clients for report in config.clients[client].docs.coverage)
    return list({report.id: report for report in named}.values())


def suites_of(workspace: Workspace, deploy: str) -> list[str]:
    return [report.suite for report in reports_of(workspace, deploy) if report.suite]


def products_of(workspace: Workspace, names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (workspace.config.deploys[name].product for name in names))))


def places_of(project: Project, root: Path) -> tuple[Path, ...]:
    """Where a project's tests are, or the folder in which a check runs."""
    return (Path(os.path.normpath(root / project.check.cwd)),) if project.check else project.places


def is_in(name: str, folder: str) -> bool:
    """Whether a relative path is this folder, or lies below it."""
    return f"{name}/".startswith(f"{folder}/")


class _Rule(NamedTuple):
    """One deploy's paths, each as a prefix."""

    denied: tuple[str, ...]
    allowed: tuple[str, ...]


class Withheld:
    """What none of these deploys ships: other products' paths, and whatever `ships` does not list.

    `name in withheld` asks about a file, or about all of a folder. With no deploy, nothing is withheld.
    """

    def __init__(self, workspace: Workspace, deploys: Iterable[str]) -> None:
        root, config = workspace.root, workspace.config
        chosen = [config.deploys[name] for name in deploys]
        tops = {relative(top, root): name for name, product in config.products.items() for top in owned(root, product)}
        self._rules = []
        for deploy in chosen:
            listed = (".",) if deploy.ships is None else (*deploy.ships, *_ALWAYS_SHIPPED)
            denied = tuple(_prefix(top) for top, owner in tops.items() if owner != deploy.product)
            self._rules.append(_Rule(denied, tuple(_prefix(relative(root / text, root)) for text in listed)))
        shipped = {deploy.product for deploy in chosen} if chosen else set(config.products)
        self.owners = {_prefix(top): owner for top, owner in tops.items() if owner not in shipped}
        """For each path of a withheld product, with a slash at its end, that product."""
        self._anything = not self.ships_all_of(".")
        self.lists_what_ships = bool(chosen) and all(deploy.ships is not None for deploy in chosen)

    def __bool__(self) -> bool:
        return self._anything

    def __contains__(self, name: str) -> bool:
        prefix = _prefix(name)
        return self._anything and all(
            prefix.startswith(denied) or not (prefix.startswith(allowed) or _any_below(prefix, allowed))
            for denied, allowed in self._rules
        )

    def ships_all_of(self, folder: str) -> bool:
        prefix = _prefix(folder)
        return not self._rules or any(
            prefix.startswith(allowed) and not prefix.startswith(denied) and not _any_below(prefix, denied)
            for denied, allowed in self._rules
        )

    def lists_apart(self, name: str, other: str) -> bool:
        """Whether an entry of `ships` holds `name` and not `other`."""
        entries = (entry for rule in self._rules for entry in rule.allowed)
        return any(_prefix(name).startswith(entry) and not _prefix(other).startswith(entry) for entry in entries)

    def owner(self, name: str) -> str | None:
        """The withheld product that owns this path."""
        prefix = _prefix(name)
        return next((owner for top, owner in self.owners.items() if prefix.startswith(top)), None)

    def inside(self, folder: str) -> str | None:
        """A withheld product that has files in this folder."""
        prefix = _prefix(folder)
        return next((owner for top, owner in self.owners.items() if top.startswith(prefix)), None)


def _prefix(name: str) -> str:
    """What the names of a path, and of all below it, start with once they end in a slash."""
    name = posixpath.normpath(name)
    return "" if name == "." else f"{name}/"


def _any_below(prefix: str, others: tuple[str, ...]) -> bool:
    return any(other.startswith(prefix) for other in others)
