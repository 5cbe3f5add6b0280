"""The baseline's file: its content, and how it is read, checked and written."""

from __future__ import annotations

import json
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tiercel import versioned
from tiercel.config.model import Workspace
from tiercel.coverage.gates.inputs import METRICS
from tiercel.coverage.report import total
from tiercel.errors import TiercelError
from tiercel.ratio import Ratio

FORMAT = 1
ObjectId = Annotated[str, Meta(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})\Z")]
_FIX = "Restore it from git, or make a new one with `tiercel baseline accept`."


class BaselineFile(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    statements: Ratio
    branches: Ratio
    lines: str
    """A digest of every line's state."""
    excluded: tuple[str, ...] = ()
    """The code that exclusions take out of the count."""


class Baseline(Struct, frozen=True, forbid_unknown_fields=True):
    """The coverage that was accepted at one commit, and everything that was left out of it."""

    format: Annotated[int, Meta(ge=1)]
    generator: Literal["tiercel"]
    commit: ObjectId
    domains: Annotated[tuple[str, ...], Meta(min_length=1)] | None
    """None means all domains, including those that are added later."""
    statements: Ratio
    branches: Ratio
    scope: Literal["all", "loaded"]
    sources: tuple[str, ...]
    exclusions: dict[str, tuple[str, ...]]
    """For each root, the patterns in its settings that exclude lines and branches."""
    omitted: dict[str, ObjectId]
    files: dict[str, BaselineFile]

    def threshold(self, metric: str) -> Fraction:
        """The accepted percentage of statements or of branches."""
        ratio: Ratio = getattr(self, metric)
        return Fraction(ratio.covered * 100, ratio.total or 1)

    def selection(self, workspace: Workspace) -> list[str]:
        """The domains that it covers."""
        return list(self.domains or workspace.code_domains)

    def of_files(self, keeps: Callable[[str], bool]) -> Baseline:
        """The baseline as it would be if only these files had been measured."""
        files = {name: file for name, file in self.files.items() if keeps(name)}
        totals = {metric: total(getattr(file, metric) for file in files.values()) for metric in METRICS}
        return msgspec.structs.replace(self, files=files, **totals)

    def encoded(self) -> bytes:
        """The file's content. It is JSON with a line for each source file, so that its diffs can be read."""
        parts = []
        for key, value in msgspec.to_builtins(self).items():
            if value and key in ("exclusions", "omitted", "files"):
                rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value[name])}" for name in sorted(value))
                parts.append(f' "{key}": {{\n{rows}\n }}')
            else:
                parts.append(f' "{key}": {json.dumps(value)}')
        return ("{\n" + ",\n".join(parts) + "\n}\n").encode()


def decode(content: bytes, name: str) -> Baseline:
    try:
        return msgspec.convert(versioned.parse(content, FORMAT, f"The baseline {name}"), Baseline)
    except ValueError as error:
        raise TiercelError(f"The baseline {name} is malformed: {error}. {_FIX}") from None


def read(workspace: Workspace) -> Baseline:
    """Reads the baseline without checking its sums. A gate must use `load`."""
    name = str(workspace.config.gates.baseline)
    try:
        baseline = decode((workspace.root / name).read_bytes(), name)
    except FileNotFoundError:
        raise TiercelError(
            f"The baseline {name}, which gates.baseline names, does not exist. "
            "Commit your work, run `tiercel baseline accept`, and commit that file."
        ) from None
    except OSError as error:
        raise TiercelError(f"The baseline {name} cannot be read: {error.strerror}.") from None
    if gone := [domain for domain in baseline.domains or () if domain not in workspace.code_domains]:
        raise TiercelError(
            f'The baseline {name} is of the domain "{gone[0]}", which the table no longer has. '
            "Make a new one with `tiercel baseline accept SELECTOR`."
        )
    return baseline


def load(workspace: Workspace) -> Baseline:
    """Reads the baseline, and checks that its totals are the sums of its files."""
    baseline = read(workspace)
    for metric in METRICS:
        ratios: list[Ratio] = [getattr(file, metric) for file in baseline.files.values()]
        if total(ratios) != getattr(baseline, metric) or not all(0 <= ratio.covered <= ratio.total for ratio in ratios):
            name = workspace.config.gates.baseline
            raise TiercelError(f"The baseline {name} is malformed: its {metric} are not the sum of its files'. {_FIX}")
    return baseline
