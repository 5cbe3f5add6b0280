"""The name of a selection's report folder. Different selections never share one."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Sequence

from tiercel.config.model import LEVELS, Project, Workspace

PARTIAL = ".partial"
"""Ends the key of a report for which only part of the selected tests ran."""
_LONGEST = 100


def report_key(workspace: Workspace, domains: Sequence[str] | None, chosen: Collection[str]) -> str:
    """The folder's name. `domains` is None where the selection spans every domain; `chosen` holds its projects' ids."""
    if tests := {id for id in chosen if workspace.projects[id].counts}:  # the others add nothing to a report
        real = set(workspace.code_domains)
        named = set(real if domains is None else (domains := [name for name in domains if name in real]))
        chosen = tests
    else:
        named = set(workspace.domains if domains is None else domains)
    possible = [project for project in workspace.projects.values() if project.domain in named]
    possible = [project for project in possible if not (tests and project.advisory)]
    key = "all" if domains is None else "-".join(domains)
    is_unique = (
        domains is None or len(domains) == 1 or (len(key) <= _LONGEST and _readings(key, workspace.domains) == 1)
    )
    if len(chosen) < len(possible):
        suffix, exact = _suffix(possible, chosen)
        key, is_unique = f"{key}.{suffix}", is_unique and exact
    if is_unique and len(key.encode()) <= _LONGEST:
        return key
    digest = hashlib.sha256(repr((domains, sorted(chosen))).encode()).hexdigest()[:10]
    return f"{key.encode()[: _LONGEST - 11].decode(errors='ignore')}~{digest}"


def _suffix(possible: list[Project], chosen: Collection[str]) -> tuple[str, bool]:
    """The chosen levels and areas, and whether they describe the choice exactly."""
    parts: list[str] = []
    exact = True
    for level in LEVELS:
        same = [project for project in possible if project.level == level]
        taken = list(dict.fromkeys(project.part for project in same if project.id in chosen))
        if taken and all(project.id in chosen for project in same):
            parts.append(level)
        elif taken:
            parts += [part.replace(":", ".") for part in taken]
            exact &= level not in taken and all((project.part in taken) == (project.id in chosen) for project in same)
    suffix = "+".join(parts) or "none"
    return suffix, exact and not suffix.endswith(PARTIAL)


def _readings(key: str, names: Iterable[str]) -> int:
    """In how many ways `key` joins names in their order: `a-b` may be one domain or two."""
    ways = {0: 1}
    for name in names:
        for start, count in list(ways.items()):
            if f"{key}-".startswith(f"{name}-", start):
                ways[start + len(name) + 1] = ways.get(start + len(name) + 1, 0) + count
    return ways[len(key) + 1]
