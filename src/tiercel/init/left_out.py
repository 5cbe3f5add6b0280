"""The test files that the repository's own command does not run. A run would fail for them unless they are excluded."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from tiercel.config.domains import levels_in
from tiercel.config.model import LEVELS
from tiercel.config.paths import tests_folder
from tiercel.config.pytest_files import NORECURSEDIRS
from tiercel.init.layout import TestLayout
from tiercel.tree import Subtrees, folders_up_to, outermost

_TEST = re.compile(r"^\s*(async +)?def test|^class \w+\(.*Test|>>>", re.MULTILINE)


class LeftOut:
    """Learns of each package's tests, and of the paths that projects take."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[Path, bool] = {}
        """Each that is named like a test file, and whether it seems to hold a test."""
        self._testpaths: list[Path] = []
        self._claimed: list[Path] = []

    def add_tests(self, plain: TestLayout) -> None:
        """`plain` is for pytest with no arguments, which is what a run asks for unclaimed tests."""
        self._testpaths += plain.testpaths
        for path in (*plain.named, *plain.files, *plain.tree.named(plain.patterns, NORECURSEDIRS)):
            self._files[path] = bool(_TEST.search(plain.tree.text(path)))

    def add_claimed(self, paths: Iterable[Path]) -> None:
        self._claimed += paths

    def places(self, sources: Collection[Path]) -> list[Path]:
        """Where tests are left out."""
        return self._widened([path for path, has_tests in self._files.items() if has_tests], sources)

    def exclusions(self, sources: Collection[Path], roots: Collection[Path]) -> list[Path]:
        """Those of the files that a run would come upon, and the levels' folders that would become projects."""
        folders = [folder for folder in map(tests_folder, {self._root, *roots}) if folder]
        searched = Subtrees([*folders, *sources, *self._testpaths])
        files = [
            path
            for path in self._files
            if path in searched or not set(LEVELS).isdisjoint(path.relative_to(self._root).parts)
        ]
        top = tests_folder(self._root)
        homes = [*filter(None, map(tests_folder, roots)), *(top.iterdir() if top else ())]
        levels = [home / level for home in homes for level in levels_in(home)]
        taken = Subtrees(self._claimed)
        return outermost({*self._widened(files, sources), *(level for level in levels if not taken.overlaps(level))})

    def _widened(self, files: Iterable[Path], sources: Collection[Path]) -> list[Path]:
        """For each unclaimed file, the outermost folder of tests around it that holds nothing else of use."""
        claimed, code = Subtrees(self._claimed), Subtrees(sources)
        found = set()
        unclaimed = [file for file in files if file not in claimed]
        counts = Counter(file.parent for file in unclaimed)
        for file in unclaimed:
            above = folders_up_to(file.parent, self._root)[:-1]
            free = [folder for folder in above if not claimed.overlaps(folder) and not code.tops_in(folder)]
            # Among the sources, a folder with another name and few tests is code, and may get tests that should run.
            free = [folder for folder in free if folder not in code or "test" in folder.name or counts[folder] > 2]
            found.add(free[-1] if free else file)
        return outermost(found)
