"""What a build refuses, before any test, so that nothing withheld ships and nothing that ships needs it."""

from __future__ import annotations

from collections.abc import Collection

from tiercel.config.absence import why_absent
from tiercel.config.model import Workspace
from tiercel.errors import TiercelError
from tiercel.release.dependencies import Dependencies
from tiercel.release.renames import refuse_misplaced
from tiercel.release.withheld import Withheld
from tiercel.tree import relative


def refuse_leaks(workspace: Workspace, deploy: str, tracked: Collection[str]) -> None:
    table = workspace.table
    if (product := table.deploys[deploy].product) and (pins := table.products[product].pins):
        from tiercel.environments.indexes.mirrors import check_lockable

        check_lockable(workspace.root, pins)  # or `uv lock` could ask the public index for a private name
    if not (withheld := Withheld(workspace, [deploy])):
        return
    refuse_misplaced(workspace, withheld, tracked, f"Building {deploy}")
    for text in table.deploys[deploy].ships or ():
        top = f"{relative(workspace.root / text, workspace.root)}/"
        if not why_absent(table, text) and not any(f"{name}/".startswith(top) for name in tracked):
            raise TiercelError(
                f'pyproject.toml: deploys.{deploy}.ships names "{text}", where git tracks nothing that an artifact '
                "can hold. Add the files, or take it out of the list."
            )
    dependencies = Dependencies(workspace, withheld, tracked)
    dependencies.refuse_imported(deploy)
    dependencies.refuse_unbuildable(deploy)
