"""The command line and the variables of a pod, whose copy of the workspace lies at another path."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping, Sequence

import msgspec

from tiercel.errors import TiercelError
from tiercel.graph.plan import Plan
from tiercel.graph.selectors import from_root
from tiercel.shards.durations import Durations

_DURATIONS = "TIERCEL_POD_DURATIONS"
_MOST_CARRIED = 120_000
"""Linux starts no process that has a variable of 128 KiB."""
_MOST_IN_ALL = 12_000_000
"""Every pod holds a copy, which each look at the Job reads again."""


def command(planned: Plan, options: Sequence[str], pytest_args: Sequence[str]) -> list[str]:
    selectors = from_root(planned.workspace, planned.selectors, planned.cwd)
    words = ["tiercel", "test", *selectors, *options, "--itc", *(["--", *pytest_args] if pytest_args else [])]
    for word in words:
        if word.encode(errors="replace").decode() != word:
            raise TiercelError(f"{word!a} is not UTF-8, so Kubernetes cannot carry it.")
    return words


def carrying(durations: Durations, pods: int) -> dict[str, str] | None:
    """The variables that bring the recorded durations to a pod; None if they do not fit."""
    text = base64.b64encode(zlib.compress(msgspec.json.encode(durations), 9)).decode()
    return {_DURATIONS: text} if len(text) <= min(_MOST_CARRIED, _MOST_IN_ALL // pods) else None


def carried(environ: Mapping[str, str]) -> bytes | None:
    return zlib.decompress(base64.b64decode(environ[_DURATIONS])) if _DURATIONS in environ else None
