"""Imports that the warm parent can make once, in place of each test file.

No test may be able to tell. So a module is imported ahead only for the files that would import it before they
do anything else, and in the same order: the files' imports share a prefix, and that prefix is what is loaded.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Generator, Sequence
from functools import cache
from pathlib import Path

from tiercel.agent import log
from tiercel.agent.compat import pytest_frames
from tiercel.agent.protocol import Import as Import
from tiercel.changes.scan import imported_by
from tiercel.config.model import Project
from tiercel.tree import within

_FIRST_OTHER_LINE = re.compile(rb"^(?:def |class |async |@|if |try:|with |for |[\w.]+ ?[=(\[:])", re.MULTILINE)
_LAZY = re.compile(rb"^\S.*__getattr__|^\s+def __getattr__\((?!self)|sys\.modules", re.MULTILINE)
_ROOTS = ("src", "lib")
_HEAD_BYTES = 16_384
_FEWEST_FILES = 3
_LOADED = frozenset({"pytest", pytest_frames.PACKAGE, *sys.stdlib_module_names})


def preloads(
    project: Project, sources: Collection[Path], files: Sequence[str], conftests: Collection[str] = ()
) -> dict[str, list[Import]]:
    """For each file, a prefix of one chain of imports. Files with shorter ones have to run first.

    Each session loads `conftests`, also for files outside their folders.
    """
    found: dict[str, list[Import]] = {file: [] for file in files}
    if len(files) < _FEWEST_FILES:
        return found
    scanner = _Scanner(project, set(sources), [Path(conftest).parent for conftest in conftests])
    sharing = {file: scanner.imports(Path(file)) for file in files if file.endswith(".py")}
    depth = 0
    while votes := Counter(chain[depth] for chain in sharing.values() if len(chain) > depth):
        ((step, count),) = votes.most_common(1)
        if count < max(_FEWEST_FILES, len(files) * 2 / 3):
            break
        sharing = {file: chain for file, chain in sharing.items() if chain[depth : depth + 1] == [step]}
        for file in sharing:
            found[file].append(step)
        depth += 1
    log.debug("%s: its test files share %d imports, which are made before forking", project.id, depth)
    return found


class _Scanner:
    """Finds the modules that pytest would import for a test file before any other code of it runs."""

    def __init__(self, project: Project, sources: set[Path], hook_folders: list[Path]) -> None:
        self._hook_folders = hook_folders
        self._project = project
        self._paths = set(project.paths)
        self._sources = sources
        tops = (top for source in sources for top in (source, *(source.iterdir() if source.name in _ROOTS else ())))
        self._in_sources = {top.stem: top for top in tops if not (top.parent / "__init__.py").exists()}
        self._is_lazy = cache(lambda file: bool(_LAZY.search(file.read_bytes())))
        self._modules_in = cache(lambda folder: {name.partition(".")[0] for name in os.listdir(folder)})
        self._head = cache(_head)
        self._exists = cache(os.path.exists)
        self._find = cache(self._find_beside)
        self._before = cache(self._imported_before)

    def imports(self, file: Path) -> list[Import]:
        return list(dict.fromkeys(self._of_test(file)))

    def _of_test(self, file: Path) -> Generator[Import, None, None]:
        if any(folder < file for folder in self._hook_folders):
            return  # pytest loads that conftest.py first, and its hooks may prepare for the imports
        for path in [*self._before(file.parent), file]:
            if not (yield from self._of_module(path, file.parent, set())):
                return

    def _imported_before(self, near: Path) -> list[Path]:
        """pytest first imports the conftests below the project's own paths, then a file's packages."""
        above = [folder for folder in (*reversed(near.parents), near) if within(folder, [self._project.root])]
        conftests = [at / "conftest.py" for at in above if within(at, self._paths) and at not in self._paths]
        packages = [folder / "__init__.py" for folder in above]
        return list(filter(self._exists, [*conftests, *packages]))

    def _of_module(self, path: Path, near: Path, seen: set[Path]) -> Generator[Import, None, bool]:
        """Returns whether the module does nothing but import."""
        if path in seen:
            return True
        seen.add(path)
        imports, only_imports = self._head(path)
        for name, members in imports:
            parts = name.split(".")
            if parts[0] in _LOADED:
                continue
            if not parts[0]:
                return False
            top = self._find(parts[0], near)
            if top is None or within(top, self._sources):
                where = None if top is None else str(top)
                yield from ((".".join(parts[:count]), "", where) for count in range(1, len(parts) + 1))
                yield from ((name, member, where) for member in members if self._may_import(parts, member, top))
                continue
            # A helper of the tests, which pytest has to import itself. What it starts with counts as the file's.
            stems = [top.parent.joinpath(*parts[:count]) for count in range(1, len(parts) + 1)]
            for stem in (*stems, *(stems[-1] / member for member in members)):
                helper = next(filter(self._exists, (stem / "__init__.py", Path(f"{stem}.py"))), None)
                if helper and not (yield from self._of_module(helper, near, seen)):
                    return False
        return only_imports

    def _may_import(self, module: list[str], member: str, top: Path | None) -> bool:
        """Whether taking a name from a module may run code: that of a submodule, or of `__getattr__`."""
        if top is None and (top := self._in_sources.get(module[0])) is None:
            return True
        stem = top.parent.joinpath(*module)
        file = next(filter(self._exists, (stem / "__init__.py", Path(f"{stem}.py"))), None)
        if file is None or self._is_lazy(file):
            return True
        return file.stem == "__init__" and (member == "*" or member in self._modules_in(stem))

    def _find_beside(self, name: str, near: Path) -> Path | None:
        """pytest may put on the import path any folder above a test that is not itself a package."""
        folders = (folder for folder in (near, *near.parents) if within(folder, [self._project.root, *self._paths]))
        folders = (folder for folder in folders if not self._exists(folder / "__init__.py"))
        places = (place for folder in folders for place in (folder / name / "__init__.py", folder / f"{name}.py"))
        found = next(filter(self._exists, places), None)
        return found.parent if found and found.stem == "__init__" else found


def _head(path: Path) -> tuple[list[tuple[str, list[str]]], bool]:
    """What a file imports from which modules before anything else, and whether that is all it does."""
    try:
        with path.open("rb") as file:
            text = file.read(_HEAD_BYTES)
        docstring = re.match(rb'(?:\s|#.*)*+r?("""|\'\'\')(?s:.*?)\1', text)
        rest = _FIRST_OTHER_LINE.search(text, docstring.end() if docstring else 0)
        body = ast.parse(text[docstring.end() if docstring else 0 : rest.start() if rest else None]).body
    except (OSError, SyntaxError, ValueError) as error:
        log.debug("cannot read the imports of %s: %s", path, error)
        return [], False
    names: list[tuple[str, list[str]]] = []
    for node in body:
        if not (imported := imported_by(node)):
            return names, False
        names += imported
    return names, rest is None and len(text) < _HEAD_BYTES
