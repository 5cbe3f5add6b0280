"""Finds the files that Tiercel wrote, wherever they lie, that may give away withheld code or file names."""

from __future__ import annotations

import json
import mmap
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path

from tiercel.config.model import Workspace
from tiercel.config.outputs import ALLURE_RESULT
from tiercel.release import signatures
from tiercel.release.deploys import Withheld
from tiercel.release.manifest import MANIFEST
from tiercel.release.signatures import Content
from tiercel.tree import above, relative, within

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Outputs:
    """Decides which of Tiercel's outputs may ship. Where anything is withheld, they must name only what ships.

    An output may be older than a rename, so the paths in `owns` cannot tell what it gives away.
    """

    def __init__(
        self, workspace: Workspace, withheld: Withheld, names: Collection[str], made: Mapping[str, Path] = {}
    ) -> None:
        """`names` are the files that could ship, and those that are withheld. `made` are more, each with its tree."""
        self.withheld = withheld
        self._workspace = workspace
        self._root = workspace.root
        self._names = [*names, *made]
        self._made = made
        self._tests = workspace.test_folders
        clients = workspace.config.clients.values()
        self._bundles = {report.home for client in clients for report in client.docs.coverage}
        self._is_output = cache(self._is_output_folder)

    def may_leak(self, name: str) -> bool:
        """Whether a file may give something away, judged by its folder or by its content."""
        return bool(self.folder_of(name)) or self.content_may_leak(name)

    def folder_of(self, name: str) -> str | None:
        """The folder that holds this file and stays behind whole, if any does."""
        return next(filter(self._is_output, above(name)), None) if self.withheld else None

    def content_may_leak(self, name: str) -> bool:
        path = self._root / name
        if not self.withheld or name.endswith(".py") or not os.path.isfile(path) or not os.path.getsize(path):
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            try:
                return self._judge(name, content)
            except _MALFORMED:
                return not self._is_sample(name)

    def is_withheld_file(self, name: str) -> bool:
        """Whether a path is withheld or, since it may have moved, has a name that only a withheld file has."""
        known = self.withheld.owner(name) or name in self._hidden or posixpath.basename(name) in self._hidden_bases
        return bool(known) and name not in self._shipped

    def may_name(self, project: str) -> bool:
        """Whether a project or a domain may be named. One that is not configured has the name of its tests' folder."""
        workspace, name = self._workspace, project.partition(":")[0]
        if name in workspace.config.domains or project.partition("@")[0] in workspace.config.projects:
            return True
        domain = workspace.domains.get(name)
        folder = relative(domain.tests, self._root) if domain and domain.tests else "."
        return domain is not None and (folder not in self.withheld or f"{folder}/" in self.withheld.owners)

    def _judge(self, name: str, content: Content) -> bool:
        if signatures.BASELINE(content):
            return not self._is_public_baseline(content)
        if signatures.ARTIFACT(content):
            return self._is_of_this_workspace(content)
        if any(signature(content) for signature in signatures.QUOTING):
            return True
        if signatures.DURATIONS(content):
            return not all(
                self.may_name(project) and all(file == project or file in self._shipped for file in files)
                for project, files in json.loads(content[:])["milliseconds"].items()
            )
        if read := next((read for signature, read in signatures.LISTING if signature(content)), None):
            unknown = set(signatures.neighbours(content)) - self._page_names
            return self._lists_withheld(name, read(content)) or (bool(unknown) and not self._is_sample(name))
        if ALLURE_RESULT.fullmatch(posixpath.basename(name)):
            return not self._is_sample(name)
        return any(map(self.is_withheld_file, signatures.table_rows(content)))

    def _is_output_folder(self, folder: str) -> bool:
        """Whether a folder is left out. dist/ is, unless `ships` decides: a wheel there may be built of anything."""
        is_built = self._root / folder == self._workspace.dist_dir and not self.withheld.lists_what_ships
        if is_built or folder in self._bundles or posixpath.basename(folder) == self._workspace.state.name:
            return True
        markers: list[tuple[str, Callable[[Content], bool]]] = [*signatures.MARKERS]
        markers.append((MANIFEST, lambda content: signatures.ARTIFACT(content) and self._is_of_this_workspace(content)))
        paths = ((self._root / folder / name, is_marker) for name, is_marker in markers if folder)
        return any(os.path.isfile(path) and is_marker(path.read_bytes()) for path, is_marker in paths)

    def _is_of_this_workspace(self, manifest: Content) -> bool:
        """Whether an artifact was built here. Another workspace's may be here as a dependency."""
        config = self._workspace.config
        try:
            found = json.loads(manifest[:])
            is_named = found["deploy"] in config.deploys or found.get("product") in config.products
            return is_named or any(self.withheld.owner(name) for name in found["files"])
        except _MALFORMED:
            return True

    def _is_public_baseline(self, content: Content) -> bool:
        record = json.loads(content[:])
        return (
            all(name in self._shipped for name in (*record["files"], *record["omitted"]))
            and all(top in self._shipped or top in self._folders for top in (*record["sources"], *record["exclusions"]))
            and all(map(self.may_name, record["domains"] or ()))
            and all(self._still_has(name, file.get("excluded", ())) for name, file in record["files"].items())
        )

    def _still_has(self, name: str, code: Collection[str]) -> bool:
        """Whether a file still has these lines. Code that has left it may have gone to a withheld file."""
        path = self._made.get(name, self._root) / name
        source = visible(path.read_bytes()) if code and os.path.isfile(path) else b""
        return all(visible(line.encode(errors="ignore")) in source for line in code)

    def _lists_withheld(self, report: str, listed: Iterable[str]) -> bool:
        """Whether a report names a withheld file, or a Python file that does not ship.

        Another tool's report has its paths from the folder in which that tool ran.
        """
        names = {relative(self._root / text, self._root) for text in listed}
        lacking = [
            name for name in names if not any(posixpath.join(top, name) in self._shipped for top in above(report))
        ]
        is_of_this_tree = len(lacking) < len(names) or not self._is_sample(report)
        presumed = is_of_this_tree and any(name.endswith(".py") for name in lacking)
        return presumed or any(map(self.is_withheld_file, lacking))

    def _is_sample(self, name: str) -> bool:
        """Whether a report is among the tests. It may be their data, and name files that were never here."""
        return within(self._root / name, self._tests)

    @cached_property
    def _hidden(self) -> set[str]:
        return {name for name in self._names if name in self.withheld}

    @cached_property
    def _shipped(self) -> set[str]:
        return {name for name in self._names if name not in self._hidden and not self.folder_of(name)}

    @cached_property
    def _folders(self) -> set[str]:
        return {folder or "." for name in self._shipped for folder in above(name)}

    @cached_property
    def _page_names(self) -> set[str]:
        return {posixpath.basename(name).replace(".", "_") for name in self._shipped}

    @cached_property
    def _hidden_bases(self) -> set[str]:
        return set(map(posixpath.basename, self._hidden)) - set(map(posixpath.basename, self._shipped))


def visible(text: bytes) -> bytes:
    """The visible ASCII of a text, by which code compares alike whatever its encoding and its layout."""
    return re.sub(rb"[^!-~]+", b"", text)
