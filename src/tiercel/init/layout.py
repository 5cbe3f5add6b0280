"""Where a package keeps its tests, and which of them a command runs."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from functools import cache, cached_property
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from tiercel.agent import log
from tiercel.agent.plugin.expression import Expression
from tiercel.config.model import LEVELS
from tiercel.config.paths import tests_folder
from tiercel.config.pytest_files import NORECURSEDIRS, PYTHON_FILES, UNITTEST_FILES, matches, pytest_settings
from tiercel.config.reading import lines, text_of, words
from tiercel.init.own_command.model import OwnCommand
from tiercel.tree import folders_up_to, outermost, relative, walk, within

_FOLDERS = ("tests", "test", "testing")
# Options that are known neither to add files to what pytest collects, nor to take any away.
_HARMLESS = re.compile(
    r"-[a-zA-Z].*|--(cov|no-cov|strict|tb|color|durations|import-mode|showlocals|verbose|quiet|capture|junit|maxfail"
    r"|numprocesses|dist|timeout|asyncio|log-|benchmark-|disable-|no-header|failed-first|ff|html|reruns).*"
)
_TEST_CASE = re.compile(r"(?ms)^class \w+\([^)]*Test.*^ +(async )?def test")
_RELATIVE_IMPORT = re.compile(r"(?m)^from \.(\w+) import")
_MOST_MARKERS = 10


class PackageFiles:
    """The Python files of a package. `others` are the folders below it that belong to other packages."""

    def __init__(self, folder: Path, root: Path, others: Collection[Path]) -> None:
        self.folder, self.root, self.others = folder, root, others
        found = [Path(here, name) for here, _, names in walk(folder, set(map(str, others))) for name in names]
        self.python = [path for path in found if path.suffix == ".py"]
        self.doctests = [path for path in found if fnmatch(path.name, "test*.txt") and ">>>" in text_of(path)]
        self.text = cache(text_of)
        self.named = cache(self._named)
        self.settings = cache(self._settings)

    def _named(self, patterns: tuple[str, ...], closed: tuple[str, ...] = ()) -> list[Path]:
        """Those that match `patterns`, outside the folders that match `closed`."""
        found = (path for path in self.python if matches(path, patterns))
        return [
            path
            for path in found
            if not any(matches(at, closed) for at in folders_up_to(path.parent, self.folder)[:-1])
        ]

    def _settings(self, near: Path) -> tuple[Path, dict[str, Any]]:
        """The pytest settings that hold in a folder, and where they are."""
        found = ((folder, pytest_settings(folder)) for folder in folders_up_to(near, self.root))
        return next(((folder, settings) for folder, settings in found if settings is not None), (near, {}))

    @property
    def is_closed(self) -> bool:
        """Whether the workspace's own `norecursedirs` keeps pytest out of it."""
        closed = words(self.settings(self.root)[1].get("norecursedirs"))
        return any(matches(folder, closed) for folder in folders_up_to(self.folder, self.root)[:-1])

    @cached_property
    def conftests(self) -> str:
        return "\n".join(self.text(path) for path in self.python if path.name == "conftest.py")

    @property
    def uses_pytest(self) -> bool:
        imports = (re.search(r"^(import|from) pytest\b", self.text(path), re.M) for path in self.named(PYTHON_FILES))
        return bool(self.settings(self.folder)[1] or self.conftests or any(imports))


class TestLayout:
    """The tests of a package that a command runs, and the folders and markers by which they fall into levels."""

    def __init__(self, tree: PackageFiles, command: OwnCommand) -> None:
        self.tree, self.command = tree, command
        near = Path(os.path.commonpath(command.paths or [command.folder]))
        home, self._settings = tree.settings(near if near.is_dir() else near.parent)
        self._options = [*words(self._settings.get("addopts")), *command.arguments]
        patterns = words(self._settings.get("testpaths")) if home == command.folder else []
        named = (match for pattern in patterns for match in sorted(glob.glob(pattern, root_dir=home, recursive=True)))
        self.testpaths = [Path(os.path.normpath(home / match)) for match in named]
        self._starts = command.paths or (self.testpaths if command.runner == "pytest" else []) or [command.folder]

    def _values(self, option: str) -> list[str]:
        given = [after for before, after in pairwise(self._options) if before == option]
        return given + [word.removeprefix(f"{option}=") for word in self._options if word.startswith(f"{option}=")]

    @cached_property
    def named(self) -> list[Path]:
        """The files that are named like tests, wherever the command starts."""
        closed = words(self._settings.get("norecursedirs")) or NORECURSEDIRS
        return [*self.tree.named(self.patterns, tuple(closed)), *self._found_by_package]

    @property
    def patterns(self) -> tuple[str, ...]:
        own = [value.partition("=")[2] for value in self._values("-o") if value.startswith("python_files=")]
        usual = words(self._settings.get("python_files")) if self.command.runner == "pytest" else [UNITTEST_FILES]
        return tuple(words(" ".join(own)) or usual or PYTHON_FILES)

    @cached_property
    def _found_by_package(self) -> list[Path]:
        """unittest also takes the tests in a package's `__init__.py`, and those that it imports."""
        markers = self.tree.named(("__init__.py",)) if self.command.runner != "pytest" else []
        names = ((path, name) for path in markers for name in _RELATIVE_IMPORT.findall(self.tree.text(path)))
        imported = (path.with_name(f"{name}.py") for path, name in names if "test" in path.parent.name)
        others = (path for path in (*markers, *imported) if not matches(path, self.patterns))
        return [path for path in others if _TEST_CASE.search(self.tree.text(path))]

    @property
    def arguments(self) -> list[str]:
        """For a project's `pytest-args`."""
        more = [relative(path, self.tree.root) for path in self._found_by_package if path in self.files]
        patterns = ["-o", f"python_files={shlex.join(more)} {' '.join(self.patterns)}"] if more else []
        return [*self.command.arguments, *patterns]

    @cached_property
    def files(self) -> list[Path]:
        """Those that it runs."""
        folder = self.tree.folder
        if not any(within(start, [folder]) or within(folder, [start]) for start in self._starts):
            return []
        ignored = [Path(os.path.normpath(self.command.folder / value)) for value in self._values("--ignore")]
        found = [path for path in self.named if within(path, self._starts) and not within(path, ignored)]
        found += (path for path in self.tree.python if path in self._starts)
        if self.command.runner != "pytest":
            return [path for path in dict.fromkeys(found) if self._is_discovered(path)]
        if self.has_doctests:
            modules = (path for path in self.tree.python if within(path, self._starts) and not within(path, ignored))
            found += (path for path in modules if ">>>" in self.tree.text(path))
        return list(dict.fromkeys([*found, *(path for path in self.tree.doctests if within(path, self._starts))]))

    def _is_discovered(self, file: Path) -> bool:
        """Below where it starts, unittest enters only packages."""
        start = max((start for start in self._starts if within(file, [start])), key=lambda path: len(path.parts))
        between = folders_up_to(file.parent, start)[:-1] if file != start else ()
        return all((folder / "__init__.py").exists() for folder in between)

    @property
    def skips_threshold(self) -> bool:
        """Whether the repository has a command, which passes whatever the coverage is."""
        has_cov = any(
            option.partition("=")[0] in ("--cov", "--cov-fail-under") for option in words(self._settings.get("addopts"))
        )
        return self.command.is_written and not (self.command.reports_coverage or has_cov)

    @property
    def has_doctests(self) -> bool:
        return "--doctest-modules" in self._options

    @property
    def exist(self) -> bool:
        """A plugin, or a hook in a conftest.py, may collect files of any name."""
        has_hook = "pytest_collect_file" in self.tree.conftests or any(self._values("--doctest-glob"))
        own = [
            start for start in self._starts if within(start, [self.tree.folder]) and not within(start, self.tree.others)
        ]
        return bool(self.files or (own and (has_hook or any(start.is_file() for start in own))))

    @cached_property
    def marked_levels(self) -> list[str]:
        """The levels whose markers are in use. A test with one has to be in a project of that level."""
        conftests = self.tree.conftests
        added = re.findall(r"""["']markers["'],\s*f?["'](\w+)""", conftests)
        registered = {re.split(r"[:(\s]", line)[0] for line in (*lines(self._settings.get("markers")), *added)}
        return [level for level in LEVELS if level in registered and self._marked(level)]

    def _marked(self, level: str) -> list[Path]:
        """The files in which tests may have this marker."""
        marker = re.compile(rf"""mark\.{level}\b|add_marker\(["']{level}["']""")
        texts = {path: self.tree.text(path) for path in self.tree.python}
        direct = [path for path in self.files if marker.search(texts.get(path, ""))]
        tests = set(self.named)
        is_shared = "getattr(pytest.mark" in self.tree.conftests or any(
            marker.search(text) for path, text in texts.items() if path not in tests
        )
        return self.files if is_shared else direct

    def deselects(self, level: str) -> bool:
        """Whether the standing `-m` leaves out every test that is marked with this level."""
        text = next(reversed(self._values("-m")), "")
        others = sorted(set(re.findall(r"\w+", text)) - {"and", "or", "not", level})
        with log.suppress(ValueError):  # pytest says what is wrong with it
            if text.strip() and len(others) <= _MOST_MARKERS:
                expression = Expression(text)
                choices = product(*(((), (name,)) for name in others))
                return not any(_selects(expression, {level}.union(*choice)) for choice in choices)
        return False

    def _is_plain(self) -> bool:
        """Whether pytest collects just `files`, so that the configuration may name their folders."""
        values = {after for before, after in pairwise(self._options) if before.startswith("--cov")}
        others = [word for word in self._options if word[:1] != "-" and word not in values]
        paths = [word for word in others if os.path.exists(self.command.folder / word)]
        options = [word for word in self._options if word.startswith("-") and not _HARMLESS.fullmatch(word)]
        hooks = re.search(r"collect_ignore|pytest_(ignore_collect|collect_file|collect_directory)", self.tree.conftests)
        return not (paths or options or hooks or self.tree.doctests)

    @cached_property
    def paths(self) -> list[Path]:
        """For a project's `paths`. The working folder leaves the choice to pytest."""
        tree, cwd = self.tree, self.command.folder
        homes = outermost({self._home(file) for file in self.files})
        is_all = set(self.files) >= {path for path in self.named if within(path, self._starts)}
        own = {tree.folder if within(tree.folder, [start]) else start for start in self._starts}
        own = {path for path in own if within(path, [tree.folder]) and not within(path, tree.others)}
        if self.command.runner != "pytest" and not is_all:  # pytest would enter the folders that are no packages
            holes = {*tree.others, *self.named} - {*self.files}
            return [part for path in outermost(own) for part in self._around(path, holes)]
        is_bare = self._starts == [cwd] or not self.command.paths
        # Where the command names its own folder, `testpaths` do not apply; where the table does, they do.
        hides_tests = self.testpaths and not all(within(file, self.testpaths) for file in self.files)
        if is_bare and within(cwd, [tree.folder]) and not any(within(other, [cwd]) for other in tree.others):
            usual = tests_folder(cwd)
            few_folders = 0 < len(homes) <= 3 and all(home.is_dir() for home in homes) and usual in (None, *homes)
            exact = few_folders and self._is_plain() and all(within(home, self._starts) for home in homes)
            return homes if hides_tests or (exact and is_all and self.command.runner == "pytest") else [cwd]
        return [part for path in (homes if cwd in own else outermost(own)) for part in self._around(path, tree.others)]

    def _around(self, path: Path, holes: Collection[Path]) -> Iterator[Path]:
        """The path, or if it holds any of `holes`, those of its parts that have tests to run."""
        if not any(within(hole, [path]) for hole in holes):
            yield path
            return
        parts = {path / file.relative_to(path).parts[0] for file in self.files if path in file.parents}
        for part in sorted(parts):
            yield from self._around(part, holes)

    def _home(self, file: Path) -> Path:
        """The outermost folder of tests that holds it, or else the file itself."""
        above = [folder for folder in file.parents if self.tree.folder in folder.parents and folder.name in _FOLDERS]
        return above[-1] if above else file

    def in_levels(self, *, of_domains: bool) -> list[Path]:
        """The folders `tests/<level>/` or `tests/<domain>/<level>/`, if they can stand for the command."""
        top = tests_folder(self.tree.folder)
        pattern = "*/{}/" if of_domains else "{}/"
        found = [path for level in LEVELS for path in top.glob(pattern.format(level))] if top else []
        found = [folder for folder in found if any(within(file, [folder]) for file in self.files)]
        is_whole = all(within(file, found) for file in self.files) and all(within(at, self._starts) for at in found)
        if not (found and is_whole) or any(option.startswith(("--doctest", "--pyargs")) for option in self._options):
            return []
        for level in self.marked_levels:
            own = [folder for folder in found if folder.name == level]
            marked = self._marked(level)
            if self.deselects(level) or (marked != self.files and not all(within(file, own) for file in marked)):
                return []
        return sorted(found)


def _selects(expression: Expression, markers: set[str]) -> bool:
    return expression.evaluate(lambda name, _: name in markers)
