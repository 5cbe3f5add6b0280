"""`mirror = true`: each test file is named after one source file of its domain."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from tiercel.audit.findings import Finding
from tiercel.config import paths
from tiercel.config.model import Project, Workspace
from tiercel.coverage.gates.reading import measured_area
from tiercel.tree import above, relative

_NAME = re.compile(r"(?P<stem>.+)\.(?P<level>unit|int)\.test\.py|test_(?P<prefixed>.+)\.py|(?P<suffixed>.+)_test\.py")
_LEVELS = {"unit": "unit", "int": "integration"}
_EXCEPT = "or list it in audit.exceptions."


def mirrors(workspace: Workspace, tests: Mapping[str, list[Path]], sources: Sequence[str]) -> Iterator[Finding]:
    """`tests` holds each project's test files. `sources` are workspace-relative, and sorted."""
    table, root = workspace.table.audit, workspace.root
    excepted: dict[str, list[str]] = defaultdict(list)
    for pattern in table.exceptions:
        for top in paths.expand(root, [pattern], "audit.exceptions"):
            excepted["" if top == root else relative(top, root)].append(pattern)

    @cache
    def modules(domain: str) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for source in map(root.joinpath, measured_area(workspace, [domain]).among(sources)):
            found[_word(_module(source).name)].append(source)
        return found

    def patterns(name: str) -> list[str]:
        return [pattern for top in (name, *above(name)) for pattern in excepted.get(top, ())]

    files = {path: workspace.projects[id] for id, own in tests.items() for path in own}
    excuses = {path: patterns(relative(path, root)) for path in files}
    taken: dict[tuple[str, Path], Path] = {}
    needed = set()
    # The excepted last, so that of two that mirror one source it is the excepted that is the duplicate.
    for path in sorted(files, key=lambda path: (bool(excuses[path]), path)):
        if (project := files[path]).level not in table.mirror_levels:
            continue
        found = _mirrored(workspace, project, path, modules(project.domain))
        if isinstance(found, Path) and (first := taken.setdefault((project.level, found), path)) != path:
            found = f"mirrors {relative(found, root)}, as {relative(first, root)} does. Join them, {_EXCEPT}"
        if isinstance(found, str):
            needed.update(excuses[path])
            if not excuses[path]:
                yield Finding("mirror", relative(path, root), 0, found)
    for pattern in (one for one in table.exceptions if one not in needed):
        yield Finding("mirror", "pyproject.toml", 0, f'has "{pattern}" in audit.exceptions, which no test file needs.')


def _mirrored(workspace: Workspace, project: Project, test: Path, modules: Mapping[str, list[Path]]) -> Path | str:
    """The source, or why there is none."""
    name = _NAME.fullmatch(test.name)
    if name is None:
        return f"is not named x.unit.test.py, x.int.test.py or test_x.py, so mirrors no source. Rename it, {_EXCEPT}"
    if name["level"] and _LEVELS[name["level"]] != project.level:
        return f"is named for the level {_LEVELS[name['level']]}, but is in {project.id}. Rename or move it."
    stem = name["stem"] or name["prefixed"] or name["suffixed"]
    home = next(top for top in project.paths if test.parts[: len(top.parts)] == top.parts)
    folders = [_word(part) for part in test.parts[len(home.parts) : -1] if part not in ("tests", "test")]
    named = modules.get(_word(stem), [])
    fitting = [one for one in named if _ends_with(_module(one).parent, folders) or _ends_with(_module(one), folders)]
    if not fitting:
        near = f" The nearest is {relative(named[0], workspace.root)}." if named else ""
        wanted = "/".join([*folders, f"{stem}.py"])
        return f"is stale: {project.domain} has no source {wanted}.{near} Rename or move it, {_EXCEPT}"
    if len(fitting) == 1:
        return fitting[0]
    # Of several, the one beside the test, else the one that lies the least deep.
    nearness = {one: (-len(set(one.parents) & set(test.parents)), len(_module(one).parts)) for one in fitting}
    nearest = min(nearness.values())
    best = [one for one in fitting if nearness[one] == nearest]
    if len(best) > 1:
        either = " or ".join(relative(one, workspace.root) for one in best[:3])
        return f"could mirror {either}. Put it in a folder named like its source's, {_EXCEPT}"
    return best[0]


def _module(source: Path) -> Path:
    return source.parent if source.stem == "__init__" else source.with_suffix("")


def _word(name: str) -> str:
    """`test_util.py` mirrors `_util.py`, and `object-layer/` is `object_layer/`."""
    return name.replace("-", "_").strip("_")


def _ends_with(folder: Path, words: list[str]) -> bool:
    return not words or list(map(_word, folder.parts[-len(words) :])) == words
