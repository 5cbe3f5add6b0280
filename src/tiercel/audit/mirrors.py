"""The rule `mirror = true`, which checks that each test file is named after one source file of its domain."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from tiercel.audit import Finding
from tiercel.config import paths
from tiercel.config.model import Project, Workspace
from tiercel.coverage.gates.scope import measured_sources
from tiercel.tree import above, relative

_NAME = re.compile(r"(?P<stem>.+)\.(?P<level>unit|int)\.test\.py|test_(?P<prefixed>.+)\.py|(?P<suffixed>.+)_test\.py")
_LEVELS = {"unit": "unit", "int": "integration"}
_EXCEPT = "or list it in audit.exceptions."


def mirrors(workspace: Workspace, tests: Mapping[str, list[Path]], sources: Sequence[str]) -> Iterator[Finding]:
    """The test files that mirror no source. `tests` are by project; `sources` are workspace-relative, and sorted."""
    settings, root = workspace.config.audit, workspace.root
    excepted: dict[str, list[str]] = defaultdict(list)
    for pattern in settings.exceptions:
        for top in paths.expand(root, [pattern], "audit.exceptions", workspace.absence.generated):
            excepted["" if top == root else relative(top, root)].append(pattern)

    @cache
    def modules(domain: str) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for source in map(root.joinpath, measured_sources(workspace, [domain]).among(sources)):
            found[_normalised(_module(source).name)].append(source)
        return found

    def exceptions_for(name: str) -> list[str]:
        return [pattern for top in (name, *above(name)) for pattern in excepted.get(top, ())]

    files = {path: workspace.projects[id] for id, own in tests.items() for path in own}
    exceptions = {path: exceptions_for(relative(path, root)) for path in files}
    taken: dict[tuple[str, Path], Path] = {}
    needed = set()
    # Exceptions come last: if two files mirror one source, the excepted one is then the duplicate.
    for path in sorted(files, key=lambda path: (bool(exceptions[path]), path)):
        if (project := files[path]).level not in settings.mirror_levels:
            continue
        found = _mirrored_source(workspace, project, path, modules(project.domain))
        if isinstance(found, Path) and (first := taken.setdefault((project.level, found), path)) != path:
            found = f"mirrors {relative(found, root)}, as {relative(first, root)} does. Join them, {_EXCEPT}"
        if isinstance(found, str):
            needed.update(exceptions[path])
            if not exceptions[path]:
                yield Finding("mirror", relative(path, root), 0, found)
    for unused in (pattern for pattern in settings.exceptions if pattern not in needed):
        yield Finding("mirror", "pyproject.toml", 0, f'has "{unused}" in audit.exceptions, which no test file needs.')


def _mirrored_source(
    workspace: Workspace, project: Project, test: Path, modules: Mapping[str, list[Path]]
) -> Path | str:
    """The source that a test file mirrors, or a message that says why there is none."""
    name = _NAME.fullmatch(test.name)
    if name is None:
        return f"is not named x.unit.test.py, x.int.test.py or test_x.py, so mirrors no source. Rename it, {_EXCEPT}"
    if name["level"] and _LEVELS[name["level"]] != project.level:
        return f"is named for the level {_LEVELS[name['level']]}, but is in {project.id}. Rename or move it."
    stem = name["stem"] or name["prefixed"] or name["suffixed"]
    home = next(top for top in project.paths if test.parts[: len(top.parts)] == top.parts)
    folders = [_normalised(part) for part in test.parts[len(home.parts) : -1] if part not in ("tests", "test")]
    named = modules.get(_normalised(stem), [])
    fitting = [
        source
        for source in named
        if _ends_with(_module(source).parent, folders) or _ends_with(_module(source), folders)
    ]
    if not fitting:
        near = f" The nearest is {relative(named[0], workspace.root)}." if named else ""
        wanted = "/".join([*folders, f"{stem}.py"])
        return f"is stale: {project.domain} has no source {wanted}.{near} Rename or move it, {_EXCEPT}"
    if len(fitting) == 1:
        return fitting[0]
    # Of several, prefer the source beside the test, and then the least deep.
    nearness = {
        source: (-len(set(source.parents) & set(test.parents)), len(_module(source).parts)) for source in fitting
    }
    nearest = min(nearness.values())
    best = [source for source in fitting if nearness[source] == nearest]
    if len(best) > 1:
        either = " or ".join(relative(source, workspace.root) for source in best[:3])
        return f"could mirror {either}. Put it in a folder named like its source's, {_EXCEPT}"
    return best[0]


def _module(source: Path) -> Path:
    return source.parent if source.stem == "__init__" else source.with_suffix("")


def _normalised(name: str) -> str:
    """A name as it is compared: `test_util.py` mirrors `_util.py`, and `object-layer/` is `object_layer/`."""
    return name.replace("-", "_").strip("_")


def _ends_with(folder: Path, words: list[str]) -> bool:
    return not words or list(map(_normalised, folder.parts[-len(words) :])) == words
