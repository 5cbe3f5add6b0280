"""Deploys by name: the reports that their clients list, and the folders that they must not hold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tiercel.config.model import Workspace
from tiercel.config.schema import Report
from tiercel.errors import TiercelError, did_you_mean


def check_declared(name: str, known: Iterable[str], kind: str) -> None:
    if name not in (names := list(known)):
        declare = f"Declare one as [tool.tiercel.{kind}s.<name>]."
        listed = f"{kind.capitalize()}s: {', '.join(names)}." if names else declare
        raise TiercelError(f'"{name}" is not a {kind}.{did_you_mean(name, names)} {listed}')


def deploys(workspace: Workspace, words: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip() for word in words for name in word.split(",") if name.strip()))
    for name in names or [""]:
        check_declared(name, workspace.table.deploys, "deploy")
    return names


def reports_of(workspace: Workspace, deploy: str) -> list[Report]:
    table = workspace.table
    named = (report for client in table.deploys[deploy].clients for report in table.clients[client].docs.coverage)
    return list({report.id: report for report in named}.values())


def products_of(workspace: Workspace, names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (workspace.table.deploys[name].product for name in names))))
