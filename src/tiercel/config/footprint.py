"""Which footprint a command runs under."""

from __future__ import annotations

import os

from tiercel.config.footprints import DEFAULT, Footprint
from tiercel.config.model import Workspace
from tiercel.errors import TiercelError, did_you_mean


def choose_footprint(workspace: Workspace, asked: str | None) -> Footprint:
    name = asked or os.environ.get("TIERCEL_FOOTPRINT") or workspace.table.footprint or DEFAULT
    if name not in workspace.footprints:
        hint = did_you_mean(name, workspace.footprints) + f" Footprints: {', '.join(workspace.footprints)}."
        raise TiercelError(
            f'{"--footprint" if asked else "TIERCEL_FOOTPRINT"} is "{name}", which is not a footprint.{hint}'
        )
    return workspace.footprints[name]
