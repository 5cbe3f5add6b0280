"""The test files of each project, and the tests that nothing collects, by pytest's rules for names."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from tiercel.agent.names import DOTTED
from tiercel.audit.findings import Finding
from tiercel.audit.ignored import Ignored
from tiercel.config.model import Project, Workspace
from tiercel.config.moved import moved_levels
from tiercel.config.pytest_files import NORECURSEDIRS, PYTHON_FILES, matches, pytest_settings
from tiercel.coverage.gates.reading import own_area, source_text
from tiercel.tree import outermost, relative, walk, within

_DEFAULTS: dict[str, Sequence[str]] = {"python_files": PYTHON_FILES, "norecursedirs": NORECURSEDIRS}
_TEST = re.compile(r"^(?:async +)?def (test_\w+)|^class (Test[A-Z]\w*)[^\n]*\n(?:[ \t][^\n]*\n|\n)*? +def test", re.M)
_EXCLUDE = 'or list it in "exclude".'


class Layout:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._settings = cache(self._read_settings)
        self._ignored = Ignored(workspace.root)
        self._sources = own_area(workspace, workspace.domains)
        self.tests: dict[str, list[Path]] = {}
        """By project."""
        self._passed_over: dict[Path, str] = {}
        self._in_projects: set[Path] = set()
        for project in workspace.projects.values():
            self._survey(project)

    def uncollected(self, *, strays: bool) -> Iterator[Finding]:
        """`strays` are the test files in no project, which a run finds too."""
        root = self._workspace.root
        for path in self._strays() if strays else ():
            mend = f'Move it into <domain>/<level>/, name it in a project\'s "paths", {_EXCLUDE}'
            yield Finding("uncollected", relative(path, root), 0, f"is a test file, but belongs to no project. {mend}")
        suspects = {path: found for path in self._passed_over if (found := _TEST.search(source_text(path)))}
        others = self._in_projects if suspects else ()
        imported = Counter(word for path in others for word in _imported_words(path))
        for path, found in sorted(suspects.items()):
            # Tests that others import or inherit run there.
            if imported[path.stem] == (path.stem in _imported_words(path)):
                line = found.string.count("\n", 0, found.start()) + 1
                said = f"defines {found[1] or found[2]}, but {self._passed_over[path]}. Rename it, {_EXCLUDE}"
                yield Finding("uncollected", relative(path, root), line, said)

    def _survey(self, project: Project) -> None:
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
                barred = [one for one in folders if any(fnmatch(one, rule) for rule in settings["norecursedirs"])]
                if path == top or (self._is_test(path) and not barred):
                    tests.append(path)
                elif self._is_test(path):
                    if settings["norecursedirs"] is NORECURSEDIRS:
                        self._passed_over[path] = f'pytest does not enter a folder named "{barred[0]}"'
                elif path.name != "conftest.py" and not self._is_source(path):
                    self._passed_over[path] = "its name does not match pytest's python_files"

    def _strays(self) -> Iterator[Path]:
        workspace = self._workspace
        projects = workspace.projects.values()
        if any(project.implicit for project in projects):
            return
        claimed = {*workspace.exclude, *(path for project in projects for path in project.paths)}
        claimed |= {workspace.root / one.delegate.cwd for one in projects if one.delegate} - {workspace.root}
        folders = {workspace.tests, *(domain.tests for domain in workspace.domains.values())}
        folders.update(moved_levels(workspace, workspace.domains))
        skip = set(map(str, claimed))
        for top in outermost([*filter(None, folders), *workspace.sources]):
            for path in () if within(top, claimed) else _python_files(top, skip):
                collected = self._is_test(path) and path not in self._ignored
                # Among the sources, a module that is only named like a test is code.
                if collected and (not self._is_source(path) or _TEST.search(source_text(path))):
                    yield path

    def _is_source(self, path: Path) -> bool:
        return relative(path, self._workspace.root) in self._sources

    def _is_test(self, path: Path) -> bool:
        patterns = (*self._settings(path.parent)["python_files"], *DOTTED)
        return matches(path, patterns) and path.name not in ("conftest.py", "__init__.py")

    def _read_settings(self, folder: Path) -> dict[str, Sequence[str]]:
        """From the nearest file at or above `folder` that has settings for pytest."""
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
