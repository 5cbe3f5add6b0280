"""The workspace as it is at one moment, in the terms in which entries describe it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path

from tiercel.cache.digests import Digests
from tiercel.cache.wide import Wide
from tiercel.cache.world import World
from tiercel.config.model import Workspace
from tiercel.store import Store

_OF_CODE = rb"\b(?:f_lineno|tb_lineno|co_firstlineno|co_lines|co_positions)\b"
_IN_A_SOURCE, _IN_A_TEST = re.compile(_OF_CODE), re.compile(_OF_CODE + rb"|lineno\b")


class Present:
    """What it has looked at once it does not look at again, so after anything that may write, take a new one."""

    def __init__(
        self,
        workspace: Workspace,
        store: Store,
        digests: Digests,
        outputs: Collection[str],
        selects: Callable[[str, str], bool],
        is_source: Callable[[str], bool],
    ) -> None:
        self.world = World(str(workspace.root), digests, outputs)
        self.wide = Wide(self.world, store, selects, str(workspace.coverage_dir))
        self.is_source = is_source
        self.lines_that_read_lines = cache(_lines_that_read_lines)


def _lines_that_read_lines(path: str, is_source: bool) -> set[int]:
    """No event shows that a line number is read, so it is enough that the code speaks of one."""
    try:
        text = Path(path).read_bytes()
    except OSError:
        return set()
    search = (_IN_A_SOURCE if is_source else _IN_A_TEST).search
    return {number for number, line in enumerate(text.splitlines(), 1) if search(line)} if search(text) else set()
