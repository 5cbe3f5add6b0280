"""`uv lock` knows only uv's settings, so it must not be left to find a package that another tool's index holds."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

from tiercel.config.packages import canonical, read_lock, read_package
from tiercel.config.pins import parsed
from tiercel.environments.indexes.client import Client, public_address
from tiercel.environments.indexes.declared import DEFAULT
from tiercel.environments.indexes.finding import Finder
from tiercel.environments.indexes.mirrors import newest, originals
from tiercel.environments.indexes.precedence import search
from tiercel.errors import TiercelError


def check_lockable(root: Path, requirements: Iterable[str]) -> None:
    """For requirements that are about to be added to the workspace's uv.lock."""
    if not (lock := root / "uv.lock").is_file():
        return
    locked = {pin.partition("==")[0] for pin in read_lock(lock).pins}
    if not (names := {canonical(one.name) for one in map(parsed, requirements) if one and not one.url} - locked):
        return
    finder = Finder(root, read_package)
    found = search(levels := finder.levels("."), public_address)
    client = Client(found, root, Path(sys.executable), finder.pip.network_variables())
    others = [one for one in found.known if one.address in found.unknown_to_uv]
    of_uv = [one for one in found.known if one not in others]
    if not any(one.tool == "uv" and one.default for level in (*levels.project, *levels.user) for one in level):
        of_uv.append(DEFAULT)
    for name, one in ((name, one) for name in sorted(names) for one in others):
        if (release := newest(client, name, one)) and not originals(client, release, of_uv):
            raise TiercelError(
                f"{name} is in the index {one.shown}, which uv's own settings do not name, so uv.lock could get "
                "another package of that name. Add the index to [[tool.uv.index]]."
            )
