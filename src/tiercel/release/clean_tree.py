"""Makes a deploy's outputs in a copy of what it ships, so that nothing withheld can go into them.

The copy lies outside the repository, and has no ignored file, no tool's cache and no history. A task could still find
its way back, by an absolute path or an editable install, so each one is observed as well.
"""

from __future__ import annotations

import glob
import json
import os
import posixpath
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from importlib.metadata import distributions
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from msgspec import structs

from tiercel import files
from tiercel.agent import log
from tiercel.agent.observer.look import is_installed
from tiercel.cache.commands.observed import Observed, Use
from tiercel.cache.commands.outputs import OutputError
from tiercel.config.model import CommandTask, Workspace
from tiercel.config.options import Options
from tiercel.config.paths import glob_matcher
from tiercel.errors import BuildStopped, TiercelError
from tiercel.graph.load import load
from tiercel.release.artifact import Artifact
from tiercel.release.deploys import Withheld
from tiercel.release.making import Making
from tiercel.release.moves import refuse_misplaced
from tiercel.release.needs import Needs
from tiercel.tree import above, is_virtualenv, relative, within

_NODE_MODULES = "node_modules"
_NODE_TOOLS = (".bin", ".pnpm")
"""The hidden entries of node_modules that are installed. The others are tools' caches."""


class CleanTree:
    def __init__(self, needs: Needs, tracked: Collection[str]) -> None:
        """Refuses `inputs` that may bring in a product which has moved."""
        self._needs = needs
        self._tracked = tracked
        self._workspace = workspace = needs.workspace
        self._inputs = [text for id in needs.tasks for text in workspace.tasks[id].inputs]
        self._has_virtualenv = cache(self._holds_virtualenv)
        self._node_name = cache(self._read_node_name)
        self._built_from_withheld = cache(self._find_built_from_withheld)
        deploy = workspace.config.deploys[needs.deploy]
        if deploy.ships and self._inputs:
            wider = structs.replace(deploy, ships=(*deploy.ships, *map(_fixed_part, self._inputs)))
            config = structs.replace(workspace.config, deploys={needs.deploy: wider})
            withheld = Withheld(structs.replace(workspace, config=config), [needs.deploy])
            refuse_misplaced(workspace, withheld, tracked, f"The inputs of the tasks of {needs.deploy}")

    def make(self, folder: Path, options: Options) -> Making:
        """Copies the tree into a folder, and runs the deploy's tasks there. The tests that they need have passed."""
        needs = self._needs
        self._top = top = folder.resolve() / self._workspace.root.name
        top.mkdir()
        self._copy = Artifact(needs, top, self._tracked, inputs=set(self._input_files()))
        self._copy.finish(with_reports=False)
        self._link_node_modules()
        making = Making(top, options, self._check)
        try:
            tree = self._load()
            making.passed.update(tree.projects)
            failed = making.run(tree, needs.tasks, f"what {needs.deploy} needs")
        except TiercelError as error:
            error.args = (f"{error}\n{self._advice}",)
            raise
        if failed:
            raise BuildStopped(
                f"The build stopped, since {failed} failed. The last artifact is as it was.\n{self._advice}"
            )
        return making

    @property
    def _advice(self) -> str:
        return (
            f"{self._needs.deploy} withholds files, so its tasks run in a copy of what it ships, without git. If one "
            "needs another file, and that is no withheld product's, name it in the task's `inputs`."
        )

    def _load(self) -> Workspace:
        tree = load(self._top)
        if lost := next((id for id in self._needs.tasks if id not in tree.tasks), None):
            name = self._workspace.tasks[lost].name
            why = tree.absence.tasks.get(name, "it is left out")
            raise TiercelError(f"{self._needs.deploy} needs the task {name}, which cannot run in its artifact: {why}.")
        # Only a task that may be cached is observed.
        return structs.replace(tree, tasks={id: structs.replace(task, cache=True) for id, task in tree.tasks.items()})

    def _input_files(self) -> Iterator[str]:
        """The tracked files that `inputs` match, and any other that they name exactly. A folder may hold anything."""
        root = self._workspace.root
        yield from filter(glob_matcher(self._inputs), self._tracked)
        named = (relative(root / text, root) for text in self._inputs if (root / text).is_file())
        yield from (name for name in named if not (name.startswith("../") or self._workspace.producer_of(root / name)))

    def _link_node_modules(self) -> None:
        """Node.js finds its tools in the tree, where git ignores them."""
        packages = (posixpath.dirname(name) for name in self._copy.copier.digests if name.endswith("package.json"))
        for name in {posixpath.join(folder, _NODE_MODULES) for folder in ("", *packages)}:
            installed, linked = self._workspace.root / name, self._top / name
            if installed.is_dir() and not (os.path.lexists(linked) or self._needs.runs(name)):
                linked.mkdir()
                for entry in installed.iterdir():
                    if entry.name in _NODE_TOOLS or not entry.name.startswith("."):
                        (linked / entry.name).symlink_to(entry)

    def _check(self, task: CommandTask, observed: Observed | None) -> None:
        deploy = self._needs.deploy
        if not (observed and observed.is_complete) and self._workspace.tasks[task.id].cache != "inputs":
            raise OutputError(
                f"The task {task.name} could not be observed, so nothing shows that it read no file which {deploy} "
                'withholds. cache = "inputs" would vouch for its list of inputs.'
            )
        if observed:
            read = set(observed.files_read())
            seen = (use for use in observed.uses() if use.state and use.how in ("stat", "list"))
            if path := next(filter(self._may_hold_withheld, sorted(read)), None) or self._first_withheld(seen):
                raise OutputError(
                    f"The task {task.name} reads {path}, outside its copy of what {deploy} ships, so its outputs may "
                    "hold what is withheld. Give it relative paths, and an `env` if it imports the workspace's code."
                )

    def _first_withheld(self, uses: Iterator[Use]) -> str | None:
        """Names give a product away too, and a tool whose cache is warm only asks for a file's size and time."""
        root, withheld = self._workspace.root, self._needs.withheld
        paths = (use.real for use in uses if (use.how == "list" or " " in use.state) and self._is_original(use.real))
        return next((path for path in paths if withheld.owner(relative(path, root))), None)

    def _may_hold_withheld(self, path: str) -> bool:
        """Whether a file that was read is the workspace's, and not known to be the same as the copy's."""
        name = relative(path, self._workspace.root)
        if within(path, [self._top]):
            return False
        if self._needs.withheld.owner(name):
            return True
        if is_installed(path):
            site = "".join(path.partition("-packages/")[:2])
            return path in self._built_from_withheld(site)
        if not self._is_original(path):
            return False
        if _is_node_package(name):  # one from a folder may be installed as a copy, and under any name
            packages = (self._node_name(folder) for folder in above(name) if _is_node_package(folder))
            return not self._withheld_node_names.isdisjoint(packages)
        if any(map(self._has_virtualenv, above(name))):
            return False
        if name in self._copy.copier.digests and name not in self._copy.filtered and not self._needs.distrusts(name):
            return False
        return not files.digest(path) or files.digest(path) != files.digest(self._top / name)

    @cached_property
    def _withheld_node_names(self) -> set[str]:
        """The names of the workspace's Node.js packages that hold something withheld."""
        folders = (posixpath.dirname(name) for name in self._tracked if posixpath.basename(name) == "package.json")
        return {
            self._node_name(folder) for folder in folders if not self._needs.withheld.ships_all_of(folder or ".")
        } - {""}

    def _read_node_name(self, folder: str) -> str:
        with log.suppress(OSError, ValueError, LookupError, TypeError):
            return str(json.loads((self._workspace.root / folder / "package.json").read_bytes())["name"])
        return ""

    def _is_original(self, path: str) -> bool:
        return within(path, [self._workspace.root]) and not within(path, [self._top])

    def _holds_virtualenv(self, folder: str) -> bool:
        path = self._workspace.root / folder
        return bool(folder) and path.is_dir() and is_virtualenv(os.listdir(path))

    def _find_built_from_withheld(self, site: str) -> set[str]:
        """The installed files of the packages that were built in the workspace, and may hold what is withheld."""
        root, found = self._workspace.root, set[str]()
        for package in distributions(path=[site]):
            with log.suppress(ValueError, LookupError, TypeError):
                origin = json.loads(package.read_text("direct_url.json") or "")
                url = urlsplit(origin["url"])
                source = os.path.realpath(url2pathname(url.path))
                if url.scheme != "file" or origin.get("dir_info", {}).get("editable") or not self._is_original(source):
                    continue
                name = relative(source, root)
                is_shipped_archive = name in self._copy.copier.digests
                if not (is_shipped_archive or (os.path.isdir(source) and self._needs.withheld.ships_all_of(name))):
                    found.update(os.path.realpath(os.path.join(site, file)) for file in package.files or ())
        return found


def _fixed_part(pattern: str) -> str:
    """The folder or file that holds all the matches of a glob."""
    return "/".join(takewhile(lambda part: not glob.has_magic(part), pattern.split("/"))) or "."


def _is_node_package(name: str) -> bool:
    inside = f"/{name}".partition(f"/{_NODE_MODULES}/")[2]
    return bool(inside) and (not inside.startswith(".") or inside.partition("/")[0] in _NODE_TOOLS)
