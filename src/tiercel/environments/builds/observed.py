"""Turns what the kernel saw of a build into its inputs and its products."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from importlib.util import source_from_cache
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel import git
from tiercel.agent import log
from tiercel.agent.observer.look import is_installed, signature
from tiercel.changes.tool_files import is_tool_path
from tiercel.config.model import Workspace
from tiercel.config.packages import Package
from tiercel.config.reading import section, text_of
from tiercel.environments.builds.build import EXTENSIONS, PYTHON, UNSTEADY, Build, Input, Local
from tiercel.environments.builds.reading import Reading
from tiercel.environments.builds.result import Result
from tiercel.environments.builds.states import WORKING_FOLDERS, WORKING_MARKS, States, states_version
from tiercel.snapshot import same_except_links
from tiercel.tree import above, repository, within

if TYPE_CHECKING:
    from tiercel.agent.protocol import Accesses

_OF_THE_HOST = ("/proc/", "/sys/", "/dev/", "/run/", "/etc/")
_OF_BACKENDS = (".pdm-build", ".eggs", "node_modules")
_OF_INSTALLERS = ("pyvenv.cfg", "interpreter-v4", "archive-v0")
"""Each marks a virtualenv or uv's cache."""
_OF_THE_USER = ("uv.toml", "netrc", "gitconfig", "/git/config", "credentials.toml")
_LOADED = re.compile(r"/site-packages/(\w+)(?:/.*)?\.(?:py|pyc|so)$")
_COMPARES_TIMES = re.compile(r"""mtime|newer\w*\(|["'](?:make|ninja)\b""")


class Observed(Reading):
    def __init__(
        self,
        workspace: Workspace,
        local: Local,
        package: Package,
        result: Result,
        reports: Sequence[Accesses],
        last: Build | None,
        kept: Collection[str],
        states: States,
        python: Path,
    ) -> None:
        """`kept` is what earlier builds had created, and was still there."""
        super().__init__(workspace, local, package, result)
        self._last, self._kept, self._states = last, kept, states
        self._python_home = os.path.join(python.resolve().parents[1], "")
        tops = {str(repository(workspace.root)), str(repository(package.folder))}
        self._tops = tuple(os.path.join(top, "") for top in sorted(tops, key=len, reverse=True))
        self._is_foreign = cache(self._find_foreign)
        self._uses_git = False
        self._tools = set(re.findall(r"\w+", repr(section(package.declared, "build-system").get("requires")).lower()))
        self._imported: set[str] = set()
        self._outside: set[str] = set()
        self._written_outside: set[str] = set()
        self._seen: dict[str, dict[str, str]] = defaultdict(dict)
        """For each way of using a path of the checkout, its state at the first such use."""
        self._written: dict[str, str] = {}
        """The state of each path before the first attempt to change it."""
        for report in reports:
            for use in report["paths"]:
                self._sort(*use)
        self._find_products()
        read = (path for path, state in self._seen["read"].items() if " " in state and path.endswith(".py"))
        self.scripts = sorted(path for path in read if path not in self._made and self._is_script(path))

    def _sort(self, how: str, path: str, real: str, state: str) -> None:
        is_read = how in ("read", "run")
        if is_installed(path):
            if is_read and state and (loaded := _LOADED.search(path)):
                self._tools.add(loaded[1].lower())
            return
        if "/.git/" in path or path.endswith("/.git"):
            self._uses_git |= is_read and path.endswith("/HEAD") and bool(state)
            return
        path = self._plain(path, real)
        if path.endswith(".pyc") and "/__pycache__/" in path:
            with log.suppress(ValueError):
                if is_read and self._is_ours(source := source_from_cache(path)):
                    self._imported.add(source)
                    self._seen["read"].setdefault(source, self._seen["stat"].get(source) or signature(source))
        elif not self._is_ours(path):
            if how == "write":
                self._written_outside.add(path)
            elif is_read and " " in state:
                self._outside.add(path)
        elif how == "write":
            self._written.setdefault(path, state)
        elif path not in self._written:
            self._seen["read" if is_read else how].setdefault(path, state)

    def _plain(self, path: str, real: str) -> str:
        """The path without `..`. What leads into the checkout from outside, such as a temporary link, is followed."""
        plain = os.path.normpath(path)
        is_same = plain == path or os.path.realpath(plain) == real
        return plain if is_same and (self._is_ours(plain) or not self._is_ours(real)) else real

    def _is_ours(self, path: str) -> bool:
        top = next((top for top in self._tops if f"{path}/".startswith(top)), None)
        return bool(top) and not is_tool_path(path[len(top or "") :]) and not self._is_foreign(os.path.dirname(path))

    def _find_foreign(self, folder: str, marks: tuple[str, ...] = (*_OF_INSTALLERS, "conda-meta")) -> bool:
        """Whether a folder is in an environment, in uv's cache, in a backend's or in an output of Tiercel's."""
        if folder == os.sep or f"{folder}/" in self._tops or folder == self.folder:
            return False
        is_known = folder in self._states.own or os.path.basename(folder) in _OF_BACKENDS
        is_marked = is_known or any(os.path.exists(f"{folder}/{mark}") for mark in marks)
        return is_marked or self._is_foreign(os.path.dirname(folder), marks)

    def _find_products(self) -> None:
        # An attempt may have failed, and a new link to a file does not change it.
        changed = [
            path
            for path, before in self._written.items()
            if os.path.lexists(path) and not (before and same_except_links(signature(path), before))
        ]
        find = cache(self._working_folder)
        self.working_folders = set(filter(None, map(find, {os.path.dirname(path) for path in changed})))
        half_made = {path for path in (*changed, *self._kept) if find(os.path.dirname(path))}
        self.products = sorted(path for path in changed if os.path.isfile(path) and path not in half_made)
        # A file that it only moved holds what was there before.
        gone = {tuple(before.split()[:3]) for path, before in self._written.items() if not os.path.lexists(path)}
        moved = {path for path in changed if " " in (now := signature(path)) and tuple(now.split()[:3]) in gone}
        overwritten = {path for path in changed if path not in self._seen["read"]}
        self.created = [
            path
            for path in changed
            if path in self._kept
            or (path not in moved and (not self._written[path] or (path in overwritten and path.endswith(EXTENSIONS))))
        ]
        """The files and folders that are wholly a build's work."""
        self._made = {*self.created, *overwritten, *(path for path in half_made if not os.path.isdir(path))}
        self._new = {path for path, before in self._written.items() if not before}

    def _working_folder(self, folder: str) -> str | None:
        for top in reversed([folder, *above(folder, os.sep)]):
            if self._is_ours(top) and not within(self.folder, [Path(top)]):
                is_named = os.path.basename(top) in WORKING_FOLDERS and not os.path.exists(f"{top}/__init__.py")
                if is_named or any(os.path.exists(f"{top}/{mark}") for mark in WORKING_MARKS):
                    return top
        return None

    def _is_script(self, path: str) -> bool:
        if path in self._imported or path == f"{self.folder}/setup.py":
            return True
        if os.path.dirname(path) != self.folder or self.is_copied or self.gives_only_version(path):
            return False
        return not self._uses_git or os.path.basename(path) in self.settings + text_of(self.package.folder / "setup.py")

    def _is_read_by_git(self, path: str) -> bool:
        """To tell whether the tree is dirty, git reads the files whose times it doubts. No report says who read."""
        name = os.path.basename(path)
        if not self._uses_git or name in self.code or path in self.scripts or self.is_shipped(path):
            return False
        if path.endswith(".py"):
            return not (self.is_transformed(path) or states_version(text_of(Path(path)), self.result.version))
        return name.lower().startswith("readme")

    def inputs(self) -> list[Input]:
        found: dict[str, Input] = {}
        for path, state in self._seen["read"].items():
            if " " in state and self._may_count(path) and not self._is_read_by_git(path):
                found[path] = self._steady(self.of_file(path, self._tools, is_run=path in self.scripts), state)
        suffixes = self._suffixes(found)
        for path in self._compared_by_time():
            found.setdefault(path, self._steady(self.of_file(path, self._tools), self._seen["stat"][path]))
        for how in ("read", "stat", "probe"):
            for path, state in self._seen[how].items():
                if path not in found and self._may_count(path) and self._counts_by_kind(path, state):
                    is_steady = bool(state) == os.path.exists(path) or path in self._written
                    found[path] = Input("kind", path, state="" if is_steady else UNSTEADY)
        listings = (self._listing(path, names, suffixes[path]) for path, names in self._seen["list"].items())
        return [
            *found.values(),
            *filter(None, listings),
            *(Input("kind", path) for path in sorted(self.working_folders) if self._is_run_from(path)),
            *(Input("signature", path) for path in sorted(self._outside) if self.is_custom and self._is_tool(path)),
            *self.of_git_and_variables(uses_git=self._uses_git),
        ]

    def _may_count(self, path: str) -> bool:
        is_made = path in self._made or path in self._new or not self._new.isdisjoint(above(path, os.sep))
        return not (is_made or self.is_only_in_sdist(path))

    def _counts_by_kind(self, path: str, state: str) -> bool:
        """What it found in a listing counts as far as that does."""
        folder, name = os.path.split(path)
        if name == "__init__.py":
            return not (self.is_test(path) or self.is_in_package(os.path.dirname(folder))) or self.is_copied
        if name in (*WORKING_FOLDERS, "dist") or (self.is_test(folder) and not self.is_copied):
            return False
        return not state or folder not in self._seen["list"]

    def _suffixes(self, read: dict[str, Input]) -> dict[str, set[str]]:
        """By folder, those of the files that it used whole, there or below."""
        found = defaultdict(set)
        for path, input in read.items():
            if input.aspect == "content" and path not in self.scripts and (suffix := os.path.splitext(path)[1]):
                for folder in above(path, os.sep):
                    if within(folder, [self.package.folder]) or not within(self.folder, [Path(folder)]):
                        found[folder].add(suffix)
        return found

    def _compared_by_time(self) -> Iterator[str]:
        """The files that it may have left unread because what it makes from them was newer, as `make` does.

        Backends also look at every file only to learn its kind. So this needs a sign of such comparing.
        """
        looked_at = {path for path, state in self._seen["stat"].items() if " " in state}
        earlier = {input.path for input in self._last.inputs if input.aspect == "content"} if self._last else set()
        if self._has_leftovers(looked_at) or _COMPARES_TIMES.search(self.script_code):
            for path in sorted(looked_at):
                is_source = path.endswith(PYTHON) and not self.is_copied and path not in earlier
                if self._may_count(path) and not (is_source or self.is_test(path)):
                    yield path

    def _has_leftovers(self, looked_at: set[str]) -> bool:
        """Whether it looked at a file that an earlier build may have made, and neither used it nor made it again."""
        if not self._new.issuperset(self.working_folders):
            return True
        unused = looked_at - self._written.keys() - self._seen["read"].keys()
        if not unused.isdisjoint(self._kept):
            return True
        if self.scripts or self.is_copied:
            return bool(unused - self._tracked)
        return bool(git.ignored(self.package.folder, (os.path.relpath(path, self.folder) for path in unused)))

    @cached_property
    def _tracked(self) -> set[str]:
        return {top + name for top in self._tops for name in git.files(Path(top)) or ()}

    def _steady(self, input: Input, seen: str) -> Input:
        """What is stored is the state now, so that must be the one that the build saw. setuptools links its sources."""
        now = signature(input.path)
        if not (now == seen or input.path in self._written or (self.is_copied and same_except_links(now, seen))):
            input.state = UNSTEADY
        return input

    def _listing(self, folder: str, names: str, suffixes: set[str]) -> Input | None:
        is_ours = self._may_count(folder) and os.path.isdir(folder) and not self._is_foreign(folder)
        if not (is_ours and (input := self.of_listing(folder, suffixes))):
            return None
        for name in set(os.listdir(folder)).symmetric_difference(filter(None, names.split("/"))):
            path = os.path.join(folder, name)
            is_folder = os.path.isdir(path) or not (os.path.lexists(path) or "." in name)
            if path not in self._written and self._states.counts(path, is_folder, input.detail or ()):
                input.state = UNSTEADY
        return input

    def _is_run_from(self, folder: str) -> bool:
        """Whether an editable install may point into this working folder."""
        return not self.is_copied and not os.path.exists(f"{folder}/.rustc_info.json")

    def _is_tool(self, path: str) -> bool:
        """Whether a file that is no source lasts, as a compiler or a header does, and is no setting of the user's."""
        if path in self._written_outside or path.startswith((*_OF_THE_HOST, f"{self._python_home}lib/python")):
            return False
        if path.endswith(_OF_THE_USER) or any(
            is_tool_path(path[len(top) :]) for top in self._tops if path.startswith(top)
        ):
            return False
        return os.path.isfile(path) and not self._is_foreign(os.path.dirname(path), _OF_INSTALLERS)
