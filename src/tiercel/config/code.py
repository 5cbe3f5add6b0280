"""What a workspace's tests are known to depend on, without running them."""

from __future__ import annotations

import os
from pathlib import Path

from tiercel.config.model import Workspace

SETTINGS = frozenset(
    {
        "pyproject.toml",
        "uv.lock",
        "conftest.py",
        "pytest.ini",
        "pytest.toml",
        "setup.cfg",
        "tox.ini",
        ".coveragerc",
        ".coveragerc.toml",
    }
)
"""The names of files that count in any folder."""


def code_folders(workspace: Workspace) -> set[Path]:
    """The workspace itself is among them only where it is a source or holds a project's tests."""
    root, projects = workspace.root, workspace.projects.values()
    used = {project.delegate.cwd for project in projects if project.delegate}
    used |= {text for project in projects for text in project.env.pythonpath or ()}
    code = {Path(os.path.normpath(root / text)) for text in used} - {root}
    code |= {*workspace.sources, *(path for project in projects for path in project.paths)}
    return code | set(filter(None, [workspace.tests, *(domain.tests for domain in workspace.domains.values())]))
