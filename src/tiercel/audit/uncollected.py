"""Finds each project's test files by pytest's rules for names, and the tests that pytest would never collect."""

from __future__ import annotations

import ast
import os
import re
import shlex
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from tiercel.agent import log
from tiercel.agent.plugin import DOTTED_TEST_FILES
from tiercel.audit import Finding
from tiercel.config.domains import moved_levels
from tiercel.config.model import Project, Workspace
from tiercel.config.pytest_files import NORECURSEDIRS, PYTHON_FILES, UNITTEST_FILES, matches, pytest_settings
from tiercel.coverage.gates.scope import own_sources
from tiercel.coverage.report import source_text
from tiercel.tree import outermost, relative, walk, within

_DEFAULTS: dict[str, Sequence[str]] = {"python_files": PYTHON_FILES, "norecursedirs": NORECURSEDIRS}
_TEST = re.compile(r"^(?:async +)?def (test_\w+)|^class (Test[A-Z]\w*)[^\n]*\n(?:[ \t][^\n]*\n|\n)*? +def test", re.M)
_PATHS, _GLOBS = "collect_ignore", "collect_ignore_glob"
_EXCLUDE = 'or list it in "exclude".'


class Layout:
    """The Python files of every project, sorted into those that pytest collects and those that it passes over."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._settings = cache(self._read_settings)
        self._ignored = _CollectIgnore(workspace.root)
        self._sources = own_sources(workspace, workspace.domains)
        self.tests: dict[str, list[Path]] = {}
        """The test files of each project."""
        self._passed_over: dict[Path, str] = {}
        """Each with the reason."""
        self._in_projects: set[Path] = set()
        for project in workspace.projects.values():
            self._sort_files(project)

    def uncollected(self, *, unclaimed: bool) -> Iterator[Finding]:
        """The tests that never run. `unclaimed` adds the test files that are in no project, which a run finds too."""
        root = self._workspace.root
        for path in self._unclaimed() if unclaimed else ():
            fix = f'Move it into <domain>/<level>/, name it in a project\'s "paths", {_EXCLUDE}'
            yield Finding("uncollected", relative(path, root), 0, f"is a test file, but belongs to no project. {fix}")
        suspects = {path: found for path in self._passed_over if (found := _TEST.search(source_text(path)))}
        others = self._in_projects if suspects else ()
        imported = Counter(word for path in others for word in _imported_words(path))
        for path, found in sorted(suspects.items()):
            # Tests that another file imports or inherits run there.
            own_imports = 1 if path.stem in _imported_words(path) else 0
            if imported[path.stem] == own_imports:
                line = found.string.count("\n", 0, found.start()) + 1
                message = f"defines {found[1] or found[2]}, but {self._passed_over[path]}. Rename it, {_EXCLUDE}"
                yield Finding("uncollected", relative(path, root), line, message)

    def _sort_files(self, project: Project) -> None:
        workspace = self._workspace
        tests = self.tests.setdefault(project.id, [])
        skip = {*map(str, project.ignore), str(workspace.coverage_dir), str(workspace.dist_dir)}
        tops = project.paths
        if project.implicit and tops == (workspace.root,):
            tops = (workspace.tests,) if workspace.tests else ()
        for top in tops:
            settings = self._settings(top if top.is_dir() else top.parent)
            for path in _python_files(top, skip):
                self._in_projects.add(path)
                if path != top and path in self._ignored:
                    continue
                folders = path.parts[len(top.parts) : -1]
                barred = [name for name in folders if any(fnmatch(name, rule) for rule in settings["norecursedirs"])]
                is_test = self._is_test(path) if project.runner == "pytest" else matches(path, [UNITTEST_FILES])
                if path == top or (is_test and not barred):
                    tests.append(path)
                elif is_test:
                    if settings["norecursedirs"] is NORECURSEDIRS:
                        self._passed_over[path] = f'pytest does not enter a folder named "{barred[0]}"'
                elif path.name != "conftest.py" and not self._is_source(path):
                    self._passed_over[path] = "its name does not match pytest's python_files"

    def _unclaimed(self) -> Iterator[Path]:
        """The test files that belong to no project."""
        workspace = self._workspace
        projects = workspace.projects.values()
        if any(project.implicit for project in projects):
            return
        claimed = {*workspace.exclude, *(path for project in projects for path in project.paths)}
        claimed |= {project.folder for project in projects if project.folder} - {workspace.root}
        folders = {*workspace.test_folders, *moved_levels(workspace, workspace.domains)}
        skip = set(map(str, claimed))
        for top in outermost([*folders, *workspace.sources]):
            for path in () if within(top, claimed) else _python_files(top, skip):
                collected = self._is_test(path) and path not in self._ignored
                # Among the sources, a module that is only named like a test is code.
                if collected and (not self._is_source(path) or _TEST.search(source_text(path))):
                    yield path

    def _is_source(self, path: Path) -> bool:
        return relative(path, self._workspace.root) in self._sources

    def _is_test(self, path: Path) -> bool:
        patterns = (*self._settings(path.parent)["python_files"], *DOTTED_TEST_FILES)
        return matches(path, patterns) and path.name not in ("conftest.py", "__init__.py")

    def _read_settings(self, folder: Path) -> dict[str, Sequence[str]]:
        """pytest's settings for a folder, from the nearest file at or above it that has any."""
        if (found := pytest_settings(folder)) is None:
            return self._settings(folder.parent) if self._workspace.root in folder.parents else _DEFAULTS
        values = {key: found.get(key, default) for key, default in _DEFAULTS.items()}
        return {key: shlex.split(value) if isinstance(value, str) else value for key, value in values.items()}


def _python_files(top: Path, skip: set[str]) -> Iterator[Path]:
    listed = [(str(top.parent), [top.name])] if top.is_file() else ((here, names) for here, _, names in walk(top, skip))
    for here, names in listed:
        paths = (os.path.join(here, name) for name in names if name.endswith(".py"))
        yield from (Path(path) for path in paths if path not in skip and os.path.isfile(path))


def _imported_words(path: Path) -> set[str]:
    statements = re.findall(r"^\s*(?:from|import) [^\n(]*(?:\([^)]*)?", source_text(path), re.M)
    return set(re.findall(r"\w+", " ".join(statements)))


class _CollectIgnore:
    """The paths that `conftest.py` files tell pytest to ignore, as far as that can be read without running them.

    A name that is added under a condition counts as ignored, and one that is computed is not seen.
    """

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._lists = cache(self._in_force)
        self._holds = cache(self._is_ignored)

    def __contains__(self, path: Path) -> bool:
        return self._holds(str(path))

    def _is_ignored(self, path: str) -> bool:
        if len(path) <= len(self._root):
            return False
        lists = self._lists(folder := os.path.dirname(path))
        named = path in lists.get(_PATHS, ()) or any(fnmatch(path, glob) for glob in lists.get(_GLOBS, ()))
        return named or self._holds(folder)

    def _in_force(self, folder: str) -> dict[str, set[str]]:
        """The two lists for a folder. As in pytest, the nearest `conftest.py` that has one hides those above it."""
        above = self._lists(os.path.dirname(folder)) if len(folder) > len(self._root) else {}
        own: dict[str, set[str]] = {}
        for name, texts in _additions(Path(folder, "conftest.py")):
            own.setdefault(name, set()).update(os.path.normpath(os.path.join(folder, text)) for text in texts)
        return above | own


def _additions(conftest: Path) -> Iterator[tuple[str, list[str]]]:
    """The literal strings that a `conftest.py` puts into each of the two lists."""
    nodes: Iterable[ast.AST] = ()
    with log.suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if conftest.exists() and _PATHS.encode() in (content := conftest.read_bytes()):
            nodes = ast.walk(ast.parse(content))
    for node in nodes:
        match node:
            case (
                ast.Assign([ast.Name(name)], value)
                | ast.AnnAssign(ast.Name(name), _, ast.expr() as value)
                | ast.AugAssign(ast.Name(name), ast.Add(), value)
                | ast.Call(ast.Attribute(ast.Name(name), "append" | "extend"), [value])
            ) if name in (_PATHS, _GLOBS):
                yield name, list(_strings(value))


def _strings(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            yield from (text for item in items for text in _strings(item))
        case ast.IfExp(_, body, orelse):
            yield from (*_strings(body), *_strings(orelse))
