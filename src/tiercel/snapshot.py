"""The state of the code as a run starts: fresh bytecode, and digests that `--resume` can compare."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tiercel import files, git
from tiercel.agent.observer.bytecode import drop_if_stale
from tiercel.changes.litter import lies_in_litter
from tiercel.config.model import Workspace
from tiercel.tree import relative, walk, within

_HASHED = 1 << 20


def _outputs(workspace: Workspace) -> set[str]:
    return set(map(str, workspace.outputs))


def drop_stale_bytecode(workspace: Workspace) -> None:
    """That of the workspace. The observer sees to modules from elsewhere, as each is imported."""
    prefixes = [
        one for one in (os.environ.get("PYTHONPYCACHEPREFIX"), workspace.bytecode_dir) if one and os.path.isdir(one)
    ]
    for here, _, _ in walk(workspace.root, _outputs(workspace)):
        _drop_stale(here, os.path.join(here, "__pycache__"))
        for prefix in prefixes:
            _drop_stale(here, os.path.join(prefix, os.path.splitdrive(here)[1].lstrip(os.sep)))


def _drop_stale(sources: str, cache: str) -> None:
    with suppress(OSError):
        for entry in os.scandir(cache):
            # name.cpython-311.pyc, or name.cpython-311-pytest-9.0.0.pyc
            stem = entry.name.rpartition(".cpython-")[0] or entry.name.partition(".")[0]
            drop_if_stale(os.path.join(sources, f"{stem}.py"), entry.path)


def snapshot(workspace: Workspace, *, code_only: bool = False, asks_git: bool = True) -> dict[str, str]:
    """A digest of each file that git does not ignore. For a large file, its size and times stand in."""
    root, of_runs, of_builds = workspace.root, workspace.written.of_runs(), workspace.written.of_builds()
    outputs = set(map(str, (*of_runs, *of_builds)))
    built = tuple(f"{relative(path, root)}/" for path in of_builds)
    tagged = git.files(root, "-t", "--cached", "--others", "--exclude-standard") if asks_git and not code_only else None
    # What is tracked in an artifact or a site is the user's.
    names = [line[2:] for line in tagged or () if not (line[0] == "?" and line.startswith(built, 2))]
    everything = not names and not code_only
    # git lists neither ignored code nor what is inside a submodule.
    for here, _, listed in walk(root, outputs):
        folder = f"{relative(here, root)}/".removeprefix("./")
        names += [folder + name for name in listed if everything or name.endswith(".py")]
    skipped = tuple(f"{relative(output, root)}/" for output in of_runs)
    found, top = {}, os.path.join(root, "")
    for name in set(names):
        with suppress(OSError):
            info = os.stat(path := top + name)
            if stat.S_ISREG(info.st_mode) and not f"{name}/".startswith(skipped) and not lies_in_litter(name):
                large = info.st_size > _HASHED and not name.endswith(".py")
                found[name] = f"{info.st_size} {info.st_ctime_ns}" if large else files.digest(path)[:32]
    return {name.encode(errors="backslashreplace").decode(): digest for name, digest in found.items()}


def changed(workspace: Workspace, before: dict[str, str], written: set[str]) -> list[str]:
    """Files that differ now. A new one counts if it is code or lies among sources or tests; else it is output."""
    now = snapshot(workspace)
    code = {*workspace.sources, *(path for project in workspace.projects.values() for path in project.paths)}
    code -= {workspace.root}
    added = [name for name in now.keys() - before.keys() if name.endswith(".py") or within(workspace.root / name, code)]
    differing = [*added, *(name for name, digest in before.items() if now.get(name) != digest)]
    return sorted(name for name in differing if str(workspace.root / Path(name)) not in written)


def sources_digest(workspace: Workspace, state: dict[str, str], domains: Iterable[str]) -> str:
    """One digest of the Python files that a report on these domains measures."""
    tops = [relative(path, workspace.root) for domain in workspace.measured(domains) for path in domain.sources]
    prefixes = tuple("" if top == "." else f"{top}/" for top in tops)
    lines = (
        f"{name}\0{state[name]}\n" for name in sorted(state) if name.endswith(".py") and f"{name}/".startswith(prefixes)
    )
    return hashlib.sha256("".join(lines).encode()).hexdigest()
