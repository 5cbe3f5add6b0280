"""Builds a local package with uv, observed, and records that."""

from __future__ import annotations

import glob
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from tiercel import git, snapshot
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.environments import wheel
from tiercel.environments.builds.build import UNSTEADY, Build, Input, Local
from tiercel.environments.builds.observed import Observed
from tiercel.environments.builds.reading import Reading
from tiercel.environments.builds.result import Result
from tiercel.environments.builds.states import WORKING_MARKS
from tiercel.environments.builds.unobserved import Unobserved, survey
from tiercel.environments.indexes.client import Client
from tiercel.environments.inputs import Inputs

_MOST_RESULTS = 50


class Builder:
    """Builds for one environment, whose interpreter is `python`."""

    def __init__(self, workspace: Workspace, inputs: Inputs, client: Client, python: Path) -> None:
        self._workspace, self._inputs, self._client, self._python = workspace, inputs, client, python
        self._records = inputs.builds

    def build(self, local: Local, run: Callable[[], Result]) -> Result:
        """`run` has uv build the package whatever its cache holds. It may be called twice."""
        last, is_stale = self._inputs.last_build(local, self._python)
        if last:
            last.created = self._untouched(last)
            self._clean(last)
        package = self._inputs.package(self._inputs.folder(local))
        if local.way != "editable" and package.uses_setuptools:
            wheel.forget_manifests(package.folder)
        began = time.time()
        result, reading = self._observe(local, run, last)
        # What it no longer makes could still be imported. If it only found that up to date, it now makes it again.
        if last and local.way == "editable" and self._remove(set(last.created).difference(reading.created)):
            self._remove(reading.created)
            result, reading = self._observe(local, run, last)
        build = Build(
            local=local,
            interpreter=self._inputs.interpreter(self._python),
            settings=self._inputs.build_settings(local),
            results=[*(last.results[-_MOST_RESULTS:] if last and not is_stale else ()), result.digest],
            inputs=reading.inputs(),
            products=[Input("content", path) for path in reading.products],
            created=reading.created,
            working_folders=sorted(reading.working_folders),
            times=(began, time.time()),
            scripts=reading.scripts,
        )
        for input in (*build.inputs, *build.products):
            if input.state != UNSTEADY:
                self._records.states.note(input, build)
        log.debug("the build of %s has %d inputs and %d products", local.folder, len(build.inputs), len(build.products))
        self._records.add(build)
        return result

    def _observe(self, local: Local, run: Callable[[], Result], last: Build | None) -> tuple[Result, Reading]:
        workspace, package = self._workspace, self._inputs.package(self._inputs.folder(local))
        began_ns, before = time.time_ns(), survey(workspace, package.folder)
        with self._client.observed() as reports:
            result = run()
        if reason := next((report["incomplete"] for report in reports if report["incomplete"]), None):
            log.debug("the build of %s was not observed: %s", local.folder, reason)
            return result, Unobserved(workspace, local, package, result, before, began_ns, last)
        return result, Observed(workspace, local, package, result, reports, last, self._records.states, self._python)

    def _untouched(self, build: Build) -> list[str]:
        """The files that it created. One that was edited since is the user's."""
        made = {product.path: product.state for product in build.products}
        return [path for path in build.created if snapshot.digest(path) == made[path]]

    def _clean(self, last: Build) -> None:
        """Removes what the last build left, where a tool that goes by times would take that for up to date."""
        changed = [Path(input.path) for input, _ in self._records.changes(last) if input.aspect == "content"]
        for module in (path for path in changed if path.suffix == ".py"):
            for bytecode in module.parent.glob(f"__pycache__/{glob.escape(module.stem)}.*.pyc"):
                bytecode.unlink(missing_ok=True)
        began, ended = last.times
        times = [path.stat().st_mtime for path in changed if path.exists()]
        if any(modified <= ended + 1 for modified in times):  # some tools compare whole seconds
            self._remove(last.created)
        if any(modified <= began for modified in times):  # cargo and ninja notice an edit as they run
            patterns = [f"{depth}{mark}" for mark in WORKING_MARKS for depth in ("", "*/")]
            marks = (mark for top in last.working_folders for pattern in patterns for mark in Path(top).glob(pattern))
            self._remove(sorted({str(mark.parent) for mark in marks}))

    def _remove(self, paths: Iterable[str]) -> bool:
        """Removes these files and folders of a build's, unless git or a task has any of that."""
        removed = False
        for path in filter(os.path.lexists, paths):
            folder, name = os.path.split(path)
            if not (git.files(Path(folder), "--", name) or self._holds_outputs(path)):
                log.debug("removing %s, which an earlier build made", path)
                shutil.rmtree(path, ignore_errors=True) if os.path.isdir(path) else os.unlink(path)
                removed = True
        return removed

    def _holds_outputs(self, path: str) -> bool:
        outputs = (output for task in self._workspace.tasks.values() for output in task.outputs)
        return any(output.is_relative_to(path) for output in outputs) or bool(self._workspace.producer_of(path))
