"""Where a build cannot be observed, whatever it could have read counts."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tiercel import git, snapshot
from tiercel.agent.observer.look import signature
from tiercel.changes.tool_files import is_tool_file
from tiercel.config.model import Workspace
from tiercel.config.packages import Package
from tiercel.config.reading import section, text_of
from tiercel.environments.builds.build import EXTENSIONS, PYTHON, UNSTEADY, Build, Input, Local
from tiercel.environments.builds.reading import Reading
from tiercel.environments.builds.result import Result
from tiercel.environments.builds.states import ANY_TOOL, WORKING_FOLDERS
from tiercel.snapshot import same_except_links
from tiercel.tree import above, walk, within

_SCRIPTS = ("setup.py", "hatch_build.py", "pdm_build.py")
_LEAVES_FOLDER = re.compile(r"""(?<!\.)\.\.[/"']|\.parent\W+parent|\.parents\b|pardir|dirname\(.*dirname\(""")
_USES_GIT = re.compile(r"(?<![a-z.])(git|scm|vcs|pbr|versioneer|versioningit|dynamic.versioning)(?![a-z])")


def survey(workspace: Workspace, folder: Path) -> dict[str, str]:
    """The signatures of the files and folders that a package could be built from."""
    skipped = {*map(str, workspace.outputs), *(str(folder / name) for name in WORKING_FOLDERS)}
    found: dict[str, str] = {}
    for here, folders, names in walk(folder, skipped):
        folders[:] = [name for name in folders if not is_tool_file(name)]
        archives = (".whl", ".tar.gz", ".gitignore") if here == str(folder / "dist") else ()
        paths = (os.path.join(here, name) for name in names if not (is_tool_file(name) or name.endswith(archives)))
        found |= {path: signature(path) for path in (here, *paths) if path not in skipped}
    return found


class Unobserved(Reading):
    def __init__(
        self,
        workspace: Workspace,
        local: Local,
        package: Package,
        result: Result,
        before: dict[str, str],
        last: Build | None,
    ) -> None:
        """`before` is the `survey` from just before the build."""
        super().__init__(workspace, local, package, result)
        self._before, self._now = before, survey(workspace, package.folder)
        earlier = {product.path for product in last.products} if last else set()
        # An edit as it ran cannot be told from its own writing. So that is an input too, unless it is a binary.
        self._touched = {path for path, now in self._now.items() if not same_except_links(now, before.get(path, ""))}
        self.products = sorted(path for path in self._now if path in self._touched | earlier and os.path.isfile(path))
        self.created = [path for path in self.products if path in (last.created if last else ())]
        self._earlier = {input.path: input.state for input in (*last.inputs, *last.products)} if last else {}
        in_tree = section(package.declared, "build-system").get("backend-path", ())
        homes = {os.path.normpath(package.folder / name) for name in in_tree}
        self.scripts = [
            path
            for path in self._now
            if path.endswith(".py") and (os.path.dirname(path) in homes or self._is_named_script(path))
        ]

    def _is_named_script(self, path: str) -> bool:
        name = os.path.relpath(path, self.folder)
        return name in _SCRIPTS or (name in self.settings and not self.gives_only_version(path))

    def inputs(self) -> list[Input]:
        paths = {**self._now, **self._outside()}
        files = [self._of(path) for path, state in paths.items() if " " in state and self._may_count(path)]
        found = [input for input in files if input]
        suffixes = defaultdict(set)
        for input in found:
            if input.aspect == "content" and input.path not in self.scripts:
                for folder in above(input.path, os.sep):
                    suffixes[folder].add(os.path.splitext(input.path)[1])
            if input.path in self._touched and snapshot.digest(input.path) != self._earlier.get(input.path):
                is_version_file = input.path not in self._before and self._has_version(input.path)
                input.state = "" if is_version_file else UNSTEADY
        folders = (path for path, state in paths.items() if state == "folder" and path != f"{self.folder}/dist")
        found += filter(None, (self.of_listing(folder, suffixes[folder] - {""}) for folder in folders))
        found += (Input("kind", f"{self.folder}/{name}") for name in ("setup.cfg", "hatch.toml", *_SCRIPTS))
        uses_git = self.package.dynamic_version and _USES_GIT.search(self.code)
        return [*found, *self.of_git_and_variables(uses_git=bool(uses_git))]

    def _outside(self) -> dict[str, str]:
        """The rest of the workspace, if its scripts or settings seem to lead there."""
        leads_out = _LEAVES_FOLDER.search(self.code.replace(repr(section(self.package.declared, "tool", "uv")), ""))
        return survey(self.workspace, self.workspace.root) if leads_out or self._has_crates_outside else {}

    @cached_property
    def _has_crates_outside(self) -> bool:
        native = (path for path in self._now if os.path.basename(path) in ("Cargo.toml", "CMakeLists.txt"))
        return any("../" in text_of(Path(path)) for path in native)

    def _may_count(self, path: str) -> bool:
        if self.is_shipped(path) or self._is_mentioned(path):
            return path not in self.products or not path.endswith(EXTENSIONS)
        if self.is_test(path) or (path.endswith(EXTENSIONS) and not self.is_copied):
            return False
        return path not in self._ignored or self.workspace.producer_of(path) is not None

    def _of(self, path: str) -> Input | None:
        is_ours = within(path, [self.package.folder])
        if self.is_copied or path in self.scripts:
            return self.of_file(path, [ANY_TOOL], is_run=path in self.scripts)
        if not path.endswith(PYTHON):
            is_plausible = self.is_custom or os.path.dirname(path) == self.folder or self._is_mentioned(path)
            return self.of_file(path, [ANY_TOOL]) if is_plausible or self.is_shipped(path) else None
        if self.is_shipped(path) or self.is_transformed(path) or self._may_be_run(path):
            return Input("content", path)
        is_plausible = self._is_mentioned(path) or (
            is_ours and self.package.dynamic_version and self._has_version(path)
        )
        return self.of_module(path) if is_plausible else None

    def _has_version(self, path: str) -> bool:
        text = text_of(Path(path))
        return self.result.version in text or "__version__" in text

    def _may_be_run(self, path: str) -> bool:
        """Whether a script imports it or its package, or names it for something else than the version."""
        if self._is_mentioned(path, self.script_code) and not self.gives_only_version(path):
            return True
        names = os.path.relpath(path, self.folder).removesuffix(".py").split(os.sep)
        computes_version = self.package.dynamic_version and not self.scripts and not self._is_version_stated
        return not self._imports.isdisjoint(names) or (computes_version and self._has_version(path))

    @cached_property
    def _is_version_stated(self) -> bool:
        modules = (path for path in self._now if path.endswith(".py"))
        return bool(_USES_GIT.search(self.code)) or any(map(self.gives_only_version, modules))

    def _is_mentioned(self, path: str, text: str | None = None) -> bool:
        return os.path.basename(path) in (self.code if text is None else text)

    @cached_property
    def _imports(self) -> set[str]:
        return set(re.findall(r"""\b(?:import|from|import_module\(|__import__\()\s*["']?(\w+)""", self.script_code))

    @cached_property
    def _ignored(self) -> set[str]:
        return set(self._list_ignored())

    def _list_ignored(self) -> Iterator[str]:
        root = self.workspace.root
        paths = {os.path.relpath(path, root): path for path in {**self._now, **self._outside()}}
        return (paths[name] for name in git.ignored(root, (name for name in paths if not name.startswith(".."))))
