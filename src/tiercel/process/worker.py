"""TEMPORARY: use `process.keeper.Keeper`, with typed jobs and a `SessionConfig`. Then delete this module."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tiercel.process import keeper
from tiercel.process.keeper import Keeper

SHORT_TEMP = ""


def private_temp(workspace: Path) -> TemporaryDirectory[str]:
    keeper.SHORT_TEMP = SHORT_TEMP or keeper.SHORT_TEMP
    return keeper.private_temp(workspace)


class Worker(Keeper):
    ready: Any

    def __init__(
        self, context: Any, python: Path, spec: dict[str, Any], cwd: Path, environ: Mapping[str, str], log: Path
    ) -> None:
        session: Any = None
        if "pytest" in spec:
            session = spec | {"tracer": spec["collector"], "startup_folder": spec["through_path"]}
        nice, grace = context.budget.nice, spec.get("grace", 0)
        super().__init__(context.folder, cwd, environ, log, nice=nice, python=python, session=session, grace=grace)

    def submit(self, job: Any) -> None:
        typed: Any = {"kind": "command", "user": None, "file": None, "preload": [], **job}
        typed["kind"] = typed["kind"].replace("strays", "unclaimed")
        super().submit(typed)

    def rest(self) -> Any:
        return super().rest()

    def wake(self, session: Any, output: Path) -> None:
        super().wake(session, output)
