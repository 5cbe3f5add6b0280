"""Which domains and projects own a path. Paths here are text, relative to the workspace, for speed."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from pathlib import Path

from msgspec import Struct

from tiercel import git
from tiercel.changes.tool_files import is_tool_path
from tiercel.config.model import Workspace
from tiercel.tree import above, relative


class Ownership(Struct, frozen=True):
    domains: tuple[str, ...] = ()
    """Those whose sources, tests, `root` or delegate hold it, the innermost first."""
    projects: tuple[str, ...] = ()
    """Those whose tests hold it."""
    kind: str = ""
    """What the innermost claim on it is: "sources", "tests" or "root"."""

    @property
    def domain(self) -> str | None:
        return self.domains[0] if self.domains else None


class Owners:
    """Tells who owns a path, and whether it is an output."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.claims: dict[str, list[tuple[str, str]]] = defaultdict(list)
        """By path, each domain that has it as its "sources", "tests" or "root"."""
        self._tests: dict[str, list[str]] = defaultdict(list)
        self._ignored: dict[str, set[str]] = defaultdict(set)
        for domain in workspace.domains.values():
            for path in domain.sources:
                self._claim(path, "sources", domain.name)
        for project in workspace.projects.values():
            for path in project.paths:
                self._tests[self.name(path)].append(project.id)
                self._claim(path, "tests", project.domain)
            for path in project.ignore:
                self._ignored[self.name(path)].add(project.id)
            if project.folder and self.name(project.folder):
                self._claim(project.folder, "root", project.domain)
        for domain in workspace.domains.values():
            if domain.tests and domain.tests != workspace.tests:
                self._claim(domain.tests, "tests", domain.name)
            if domain.root != workspace.root:
                self._claim(domain.root, "root", domain.name)
        self.above_claims = {top for name in self.claims for top in above(name)}
        """Folders with a claim somewhere below them."""
        self.find_outputs()
        self._folder = cache(self._find)

    def name(self, path: Path) -> str:
        """An absolute path as this class takes it. The workspace's own name is empty."""
        name = relative(path, self.workspace.root)
        return "" if name == "." else name

    def find_outputs(self) -> None:
        """Looks for Tiercel's outputs. Call it again after anything that may have written some."""
        written = self.workspace.written
        runs, builds = written.of_runs(), written.of_builds()
        taken = self.above_claims | self.claims.keys()
        self._of_runs, self._of_builds = (set(map(self.name, paths)) - taken for paths in (runs, builds))
        self._holders = set(map(self.name, written.only_ours([*runs, *builds])))
        self._tracked: set[str] | None = None

    def of(self, name: str) -> Ownership:
        if name.startswith("../"):
            return Ownership()
        return self._folder(name if name in self.claims or name in self._ignored else name.rpartition("/")[0])

    def is_output(self, name: str) -> bool:
        """Whether Tiercel or another tool wrote it. What is tracked in an artifact or a site is the user's."""
        if is_tool_path(name):
            return True
        tops = [name, *above(name)]
        if not self._of_builds.isdisjoint(tops):
            return not self._is_committed_build(name)
        return not self._of_runs.isdisjoint(tops) or (name in self._holders and (self.workspace.root / name).is_dir())

    def output_paths(self) -> set[str]:
        return {str(self.workspace.root / name) for name in self._of_runs | self._of_builds}

    def may_be_a_fixture(self, name: str) -> bool:
        """Whether it may be a sample that tests keep of what a tool writes, such as an `.egg-info` folder."""
        return is_tool_path(name) and self.of(name).kind == "tests" and "__pycache__" not in name

    def _is_committed_build(self, name: str) -> bool:
        if self._tracked is None:
            self._tracked = set(git.files(self.workspace.root, "--cached", "--", *self._of_builds) or ())
        return name in self._tracked

    def _claim(self, path: Path, kind: str, domain: str) -> None:
        self.claims[self.name(path)].append((kind, domain))

    def _find(self, name: str) -> Ownership:
        tops = [name, *above(name)]
        claims = [claim for top in tops for claim in self.claims.get(top, ())]
        ignoring = {id for top in tops for id in self._ignored.get(top, ())}
        projects = tuple(id for top in tops for id in self._tests.get(top, ()) if id not in ignoring)
        return Ownership(tuple(dict.fromkeys(domain for _, domain in claims)), projects, claims[0][0] if claims else "")
