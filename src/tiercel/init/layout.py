"""Where a package keeps its tests, by its own pytest settings."""

from __future__ import annotations

import glob
import re
from collections.abc import Collection
from fnmatch import fnmatch
from itertools import pairwise
from pathlib import Path
from typing import Any

from tiercel.config.model import LEVELS
from tiercel.config.paths import tests_folder
from tiercel.config.pytest_files import NORECURSEDIRS, PYTHON_FILES, matches
from tiercel.config.reading import lines, text_of, words
from tiercel.init.settings import tox_coverage_options
from tiercel.tree import outermost, relative, walk, within

_FOLDERS = ("tests", "test", "testing")
# Options that are known neither to add files to what pytest collects, nor to take any away.
_HARMLESS = re.compile(
    r"-[a-zA-Z].*|--(cov|no-cov|strict|tb|color|durations|import-mode|showlocals|verbose|quiet|capture|junit|maxfail"
    r"|numprocesses|dist|timeout|asyncio|log-|benchmark-|disable-|no-header|failed-first|ff|html|reruns).*"
)


class TestLayout:
    """A package's test files, and the folders and markers by which they fall into levels."""

    def __init__(self, folder: Path, settings: dict[str, Any], others: Collection[Path] = ()) -> None:
        """`others` are folders below `folder` that belong to other packages."""
        self._folder = folder
        self._others = others
        self._options = words(settings.get("addopts"))
        patterns = words(settings.get("python_files")) or PYTHON_FILES
        closed = words(settings.get("norecursedirs")) or NORECURSEDIRS
        named = [
            match
            for pattern in words(settings.get("testpaths"))
            for match in sorted(glob.glob(pattern, root_dir=folder, recursive=True))
        ]
        starts = [folder / match for match in named]
        self._starts = [start for start in starts if start != folder and not within(start, others)]
        self.files: list[Path] = []
        """Those that are named like tests, wherever pytest starts."""
        conftests = []
        self._has_doctest_files = False
        for here, below, names in walk(folder, set(map(str, others))):
            below[:] = [name for name in below if not matches(Path(here, name), closed)]
            self.files += [
                Path(here, name) for name in names if name.endswith(".py") and matches(Path(here, name), patterns)
            ]
            conftests += [text_of(Path(here, name)) for name in names if name == "conftest.py"]
            self._has_doctest_files |= any(
                fnmatch(name, "test*.txt") and ">>>" in text_of(Path(here, name)) for name in names
            )
        self._conftests = "\n".join(conftests)
        self._markers = lines(settings.get("markers"))

    @property
    def exist(self) -> bool:
        return bool(self.files or self._starts or any(option.startswith("--doctest") for option in self._options))

    @property
    def arguments(self) -> list[str]:
        """For a project's `pytest-args`."""
        return tox_coverage_options(self._folder)

    @property
    def marked_levels(self) -> list[str]:
        """The levels that are registered as markers. A test with one has to be in a project of that level."""
        registered = [*self._markers, *re.findall(r"""["']markers["'],\s*f?["'](\w+)""", self._conftests)]
        names = {re.split(r"[:(\s]", line)[0] for line in registered}
        return [level for level in LEVELS if level in names]

    def _is_plain(self) -> bool:
        """Whether pytest collects just `files`, so that the configuration may name their folders."""
        values = {after for before, after in pairwise(self._options) if before.startswith("--cov")}
        paths = [
            word for word in self._options if word[:1] != "-" and word not in values and (self._folder / word).exists()
        ]
        options = [word for word in self._options if word.startswith("-") and not _HARMLESS.fullmatch(word)]
        hooks = re.search(r"collect_ignore|pytest_(ignore_collect|collect_file|collect_directory)", self._conftests)
        return not (paths or options or hooks or self._has_doctest_files)

    def paths(self, root: Path) -> list[str]:
        """For a project's `paths`. The package's own folder leaves the choice to pytest."""
        homes = outermost({self._home(file) for file in self.files})
        if self._others:  # the whole folder would hold their tests too
            return [relative(path, root) for path in outermost(self._starts) or homes]
        usual = tests_folder(self._folder)
        few_folders = 0 < len(homes) <= 3 and all(home.is_dir() for home in homes) and usual in (None, *homes)
        exact = few_folders and self._is_plain() and self._reaches(homes)
        return [relative(path, root) for path in (homes if exact else [self._folder])]

    def _reaches(self, paths: Collection[Path]) -> bool:
        return not self._starts or all(within(path, self._starts) for path in paths)

    def _home(self, file: Path) -> Path:
        """The outermost folder of tests that holds it, or else the file itself."""
        above = [folder for folder in file.parents if self._folder in folder.parents and folder.name in _FOLDERS]
        return above[-1] if above else file

    def in_levels(self, *, of_domains: bool) -> list[Path]:
        """The folders `tests/<level>/` or `tests/<domain>/<level>/`, if they hold every test."""
        top = tests_folder(self._folder)
        found = (
            [path for level in LEVELS for path in top.glob(f"*/{level}/" if of_domains else f"{level}/")] if top else []
        )
        whole = self.files and all(within(file, found) for file in self.files)
        collects_sources = any(option.startswith(("--doctest", "--pyargs")) for option in self._options)
        return sorted(found) if whole and self._reaches(self.files) and not collects_sources else []
