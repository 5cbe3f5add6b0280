"""Loads a workspace and validates the keys of its configuration that hold selectors, which `config` cannot do."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from tiercel.agent import log
from tiercel.config import load as configuration
from tiercel.config import paths
from tiercel.config.model import Workspace
from tiercel.config.validation import ConfigError
from tiercel.errors import TiercelError
from tiercel.graph.selectors import select


def load(start: Path | str = ".") -> Workspace:
    """The workspace that holds the folder `start`. Raises `TiercelError` if its configuration is bad."""
    if fault := log.invalid_setting():
        raise TiercelError(fault)
    workspace = configuration.load(start)
    with configuration.naming_file(workspace.root, start):
        _check_suites(workspace)
        _check_impact(workspace)
    return workspace


def _check_suites(workspace: Workspace) -> None:
    for name, client in workspace.config.clients.items():
        for index, report in enumerate(client.docs.coverage):
            if report.suite is not None:
                _check_selectors(workspace, [report.suite], f"clients.{name}.docs.coverage[{index}].suite")


def _check_impact(workspace: Workspace) -> None:
    for index, rule in enumerate(workspace.config.impact):
        for pattern in rule.paths:
            _check_pattern(workspace, pattern, f"impact[{index}].paths")
        _check_selectors(workspace, rule.selects, f"impact[{index}].selects")


def _check_selectors(workspace: Workspace, selectors: Sequence[str], key: str) -> None:
    try:
        select(workspace, selectors, workspace.root)
    except TiercelError as error:
        raise ConfigError(f"{key}:", str(error)) from None


def _check_pattern(workspace: Workspace, pattern: str, key: str) -> None:
    """A glob may match nothing today, and `../` reaches the rest of the repository."""
    if not pattern.strip() or os.path.isabs(pattern) or pattern.startswith("!") or "\\" in pattern:
        raise ConfigError(key, f'has "{pattern}". Write a path or a glob from the workspace, with "/" and no "!".')
    if not glob.has_magic(pattern) and not pattern.startswith("../"):
        paths.existing(workspace.root, pattern, key, workspace.absence.generated)
