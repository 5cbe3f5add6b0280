"""Tiercel's own extras. They are installed by their libraries' names: on an index, `tiercel` may be anyone's."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from importlib.util import find_spec

from tiercel.errors import TiercelError


def libraries(extra: str) -> list[str]:
    """The requirements of an extra."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    return [
        str(requirement).partition(";")[0]
        for requirement in map(Requirement, requires("tiercel") or ())
        if requirement.marker and requirement.marker.evaluate({"extra": extra})
    ]


def require(extra: str, modules: Iterable[str], purpose: str) -> None:
    """Refuses to go on if the modules that an extra provides cannot be imported."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise TiercelError(
            f"{purpose} needs the extra `{extra}` ({', '.join(missing)} cannot be imported). "
            f"Install its libraries beside Tiercel: pip install {shlex.join(libraries(extra))}"
        )
