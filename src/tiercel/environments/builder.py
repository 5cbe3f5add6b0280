"""Builds a local package with uv, observed, and records that."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tiercel import snapshot
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.environments import uv, wheel
from tiercel.environments.builds.build import ALL, EXTENSIONS, UNSTEADY, Build, Input, Local
from tiercel.environments.builds.leftovers import Leftovers, Maker
from tiercel.environments.builds.observed import Observed
from tiercel.environments.builds.reading import Reading
from tiercel.environments.builds.result import Result
from tiercel.environments.builds.states import WORKING_MARKS
from tiercel.environments.builds.unobserved import Traces, Unobserved, survey
from tiercel.environments.constraints import local_build_requirements
from tiercel.environments.indexes.client import Client
from tiercel.environments.inputs import Inputs
from tiercel.tree import Subtrees, above

_MOST_RESULTS = 50
_OF_COMPILERS = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".rs")


class Builder:
    """Builds for one environment, whose interpreter is `python`."""

    def __init__(self, workspace: Workspace, inputs: Inputs, client: Client, python: Path) -> None:
        self._workspace, self._inputs, self._client, self._python = workspace, inputs, client, python
        self._records = inputs.builds

    def build(self, local: Local, run: Callable[[list[str]], Result]) -> Result:
        """`run` has uv build the package whatever its cache holds. It is given further options for uv."""
        last, is_stale = self._inputs.last_build(local, self._python)
        leftovers = Leftovers(self._workspace)
        self._clean(local, last, leftovers)
        package = self._inputs.package(self._inputs.folder(local))
        if local.way != "editable" and package.uses_setuptools:
            wheel.forget_manifests(package.folder)
        # uv would take these from its cache, where no build is seen to read their sources.
        tools = local_build_requirements(package, self._inputs.package)
        digests = {path: snapshot.digest(path) for path in self._survey(tools.values())}
        options = [uv.refreshing(name) for name in tools]
        reading = self._observe(local, lambda: run(options), last, leftovers)
        inputs = [*reading.inputs(), *self._of_tools(tools.values(), digests)]
        own = Subtrees(map(Path, self._records.states.own))
        build = Build(
            local=local,
            interpreter=self._inputs.interpreter(self._python),
            settings=self._inputs.build_settings(local),
            results=[*(last.results[-_MOST_RESULTS:] if last and not is_stale else ()), reading.result.digest],
            inputs=[input for input in inputs if input.aspect == "variable" or input.path not in own],
            products=[Input("content", path) for path in reading.products],
            scripts=reading.scripts,
        )
        for input in (*build.inputs, *build.products):
            if input.state != UNSTEADY:
                self._records.states.note(input, build)
        log.debug("the build of %s has %d inputs and %d products", local.folder, len(build.inputs), len(build.products))
        self._records.add(build)
        return reading.result

    @contextmanager
    def noting(self, packages: Iterable[Local]) -> Iterator[None]:
        """For an install in which uv may build these by itself. What that leaves would mislead the next build."""
        known = Leftovers(self._workspace)
        traces = {local: Traces(self._inputs.folder(local), known.untouched(local.folder)) for local in packages}
        try:
            yield
        finally:
            leftovers = Leftovers(self._workspace)
            for local, found in traces.items():
                if self._inputs.last_build(local, self._python)[1]:
                    leftovers.add([*found.of_compilers(), *found.of_setuptools()], self._maker(local))

    def _observe(self, local: Local, run: Callable[[], Result], last: Build | None, leftovers: Leftovers) -> Reading:
        """A build that fails leaves files too."""
        workspace, package = self._workspace, self._inputs.package(self._inputs.folder(local))
        kept, result = leftovers.untouched(local.folder), Result()
        began_ns, before, traces = time.time_ns(), survey(workspace, package.folder), Traces(package.folder, kept)
        reading: Reading
        with self._client.observed() as reports:
            try:
                result = run()
            finally:
                if reason := next((report["incomplete"] for report in reports if report["incomplete"]), None):
                    log.debug("the build of %s was not observed: %s", local.folder, reason)
                    created = traces.of_compilers()
                    reading = Unobserved(workspace, local, package, result, before, began_ns, last, created)
                else:
                    states = self._records.states
                    reading = seen = Observed(
                        workspace, local, package, result, reports, last, kept, states, self._python
                    )
                    created = seen.created if reports else traces.of_compilers()  # it was interrupted
                leftovers.add([*created, *traces.of_setuptools()], self._maker(local))
        return reading

    def _maker(self, local: Local) -> Maker:
        return Maker(local.folder, local.way, self._inputs.interpreter(self._python))

    def _survey(self, folders: Iterable[Path]) -> list[str]:
        return [path for folder in folders for path in survey(self._workspace, folder)]

    def _of_tools(self, folders: Iterable[Path], before: dict[str, str]) -> Iterator[Input]:
        """All of a local build requirement counts. `before` has the digests from before the build."""
        for path in self._survey(folders):
            if os.path.isdir(path):
                yield Input("listing", path, (ALL,))
            else:
                is_steady = path not in before or before[path] == snapshot.digest(path)
                yield Input("content", path, state="" if is_steady else UNSTEADY)

    def _clean(self, local: Local, last: Build | None, leftovers: Leftovers) -> None:
        """Removes what earlier builds left, so that this one does what it would in a fresh clone."""
        changed = [input for input, _ in self._records.changes(last)] if last else []
        for module in (Path(input.path) for input in changed if input.path.endswith(".py")):
            for bytecode in module.parent.glob(f"__pycache__/{glob.escape(module.stem)}.*.pyc"):
                bytecode.unlink(missing_ok=True)
        left = leftovers.untouched(local.folder)
        paths = {path for path, maker in left.items() if not self._serves_another(path, maker, local)}
        is_set_alike = last and last.settings == self._inputs.build_settings(local)
        leftovers.remove(paths - _incremental(paths, changed, self._inputs.folder(local)) if is_set_alike else paths)

    def _serves_another(self, path: str, maker: Maker, local: Local) -> bool:
        """Whether a build for another interpreter or way made it, and either still holds or may be under test."""
        other = self._records.last(Local(local.name, local.folder, maker.way), maker.interpreter)
        if other is None or maker == self._maker(local):
            return False
        if maker.way == "editable" and (local.way != "editable" or path.endswith(EXTENSIONS)):
            return True
        return other.settings == self._inputs.build_settings(local) and not self._records.changes(other)


def _incremental(paths: Collection[str], changed: Collection[Input], package: Path) -> set[str]:
    """What cargo, CMake or ninja may keep in its own folder: all, if only sources were edited and it can see that."""
    folders = {folder for path in paths for folder in above(path, os.sep)} - {
        "",
        *map(str, (package, *package.parents)),
    }
    marked = {folder for folder in folders if any(os.path.exists(f"{folder}/{mark}") for mark in WORKING_MARKS)}
    kept = {path for path in paths if not marked.isdisjoint(above(path, os.sep))}
    if not (kept and changed and all(each.path.endswith(_OF_COMPILERS) and each.state for each in changed)):
        return set()
    with log.suppress(OSError):
        newest = max(os.lstat(path).st_mtime for path in kept) + 1  # some tools compare whole seconds
        return kept if all(os.stat(input.path).st_mtime > newest for input in changed) else set()
    return set()
