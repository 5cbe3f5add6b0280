"""Builds a local package with uv, observed, and records that."""

from __future__ import annotations

import os
import shutil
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
            self._clean(last)
        package = self._inputs.package(self._inputs.folder(local))
        if local.way != "editable" and package.uses_setuptools:
            wheel.forget_manifests(package.folder)
        result, reading = self._observe(local, run, last)
        # What it no longer makes could still be imported. If it only found that up to date, it now makes it again.
        left = _created_files(last).difference(reading.created) if last and local.way == "editable" else set()
        if last and self._remove(left, last.products):
            just_made = [Input("content", path, state=snapshot.digest(path)) for path in reading.products]
            self._remove(set(reading.created) - reading.working_folders, just_made)
            result, reading = self._observe(local, run, last)
        build = Build(
            local=local,
            interpreter=self._inputs.interpreter(self._python),
            settings=self._inputs.build_settings(local),
            results=[*(last.results[-_MOST_RESULTS:] if last and not is_stale else ()), result.digest],
            inputs=reading.inputs(),
            products=[Input("content", path) for path in reading.products],
            created=reading.created,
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
        before = survey(workspace, package.folder)
        with self._client.observed() as reports:
            result = run()
        if reason := next((report["incomplete"] for report in reports if report["incomplete"]), None):
            log.debug("the build of %s was not observed: %s", local.folder, reason)
            return result, Unobserved(workspace, local, package, result, before, last)
        return result, Observed(workspace, local, package, result, reports, last, self._records.states, self._python)

    def _clean(self, last: Build) -> None:
        """Removes what the last build left, where a tool that goes by times would take that for up to date."""
        changed = [input.path for input, _ in self._records.changes(last) if input.aspect in ("content", "signature")]
        for path in changed:
            for bytecode in Path(path).parent.glob("__pycache__/*.pyc") if path.endswith(".py") else ():
                if bytecode.name.partition(".")[0] == Path(path).stem:
                    bytecode.unlink(missing_ok=True)
        newest = max(map(_modified, last.created), default=0)
        if any(_modified(path) <= newest + 1 for path in changed):  # some tools compare whole seconds
            marks = (
                Path(path).glob(f"{depth}{mark}")
                for path in last.created
                for mark in WORKING_MARKS
                for depth in ("", "*/")
            )
            folders = sorted({str(mark.parent) for found in marks for mark in found})
            self._remove([*_created_files(last), *folders], last.products)

    def _remove(self, paths: Iterable[str], products: Iterable[Input]) -> bool:
        """Removes these things that a build made, unless the user has edited them or given them to git."""
        made = {product.path: product.state for product in products}
        removed = False
        for path in filter(os.path.lexists, paths):
            folder, name = os.path.split(path)
            is_untouched = snapshot.digest(path) == made[path] if path in made else os.path.isdir(path)
            if is_untouched and not (git.files(Path(folder), "--", name) or self._holds_outputs(path)):
                log.debug("removing %s, which an earlier build made", path)
                os.unlink(path) if path in made else shutil.rmtree(path, ignore_errors=True)
                removed = True
        return removed

    def _holds_outputs(self, path: str) -> bool:
        outputs = (output for task in self._workspace.tasks.values() for output in task.outputs)
        return any(output.is_relative_to(path) for output in outputs) or bool(self._workspace.producer_of(path))


def _created_files(build: Build) -> set[str]:
    return {product.path for product in build.products}.intersection(build.created)


def _modified(path: str) -> float:
    with log.suppress(OSError):
        return os.stat(path).st_mtime
    return 0
