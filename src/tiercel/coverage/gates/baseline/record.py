"""The baseline's file."""

from __future__ import annotations

import json
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tiercel import versioned
from tiercel.config.checks import owners
from tiercel.config.model import Workspace
from tiercel.coverage.gates.reading import NOUNS, total
from tiercel.errors import TiercelError
from tiercel.ratio import Ratio

FORMAT = 1
ObjectId = Annotated[str, Meta(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})\Z")]
_MEND = "Restore it from git, or make a new one with `tiercel baseline accept`."


class File(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    statements: Ratio
    branches: Ratio
    lines: str
    """A digest of every line's state."""
    excluded: tuple[str, ...] = ()
    """The code that exclusions take out of the count."""


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    format: Annotated[int, Meta(ge=1)]
    generator: Literal["tiercel"]
    commit: ObjectId
    domains: Annotated[tuple[str, ...], Meta(min_length=1)] | None
    """None for all, those that are added later too."""
    statements: Ratio
    branches: Ratio
    scope: Literal["all", "loaded"]
    sources: tuple[str, ...]
    exclusions: dict[str, tuple[str, ...]]
    """For each root, the patterns by which its settings excuse lines and branches."""
    omitted: dict[str, ObjectId]
    files: dict[str, File]

    def floor(self, noun: str) -> Fraction:
        ratio: Ratio = getattr(self, noun)
        return Fraction(ratio.covered * 100, ratio.total or 1)

    def selection(self, workspace: Workspace) -> list[str]:
        return list(self.domains or owners(workspace))

    def of_files(self, keeps: Callable[[str], bool]) -> Record:
        """As if only these files had been measured."""
        files = {name: file for name, file in self.files.items() if keeps(name)}
        totals = {noun: total(getattr(file, noun) for file in files.values()) for noun in NOUNS}
        return msgspec.structs.replace(self, files=files, **totals)

    def encoded(self) -> bytes:
        """A line for each file, so that a new record's diff can be read."""
        parts = []
        for key, value in msgspec.to_builtins(self).items():
            if value and key in ("exclusions", "omitted", "files"):
                rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value[name])}" for name in sorted(value))
                parts.append(f' "{key}": {{\n{rows}\n }}')
            else:
                parts.append(f' "{key}": {json.dumps(value)}')
        return ("{\n" + ",\n".join(parts) + "\n}\n").encode()


def decode(content: bytes, name: str) -> Record:
    try:
        return msgspec.convert(versioned.parse(content, FORMAT, f"The baseline {name}"), Record)
    except ValueError as error:
        raise TiercelError(f"The baseline {name} is malformed: {error}. {_MEND}") from None


def read(workspace: Workspace) -> Record:
    """As it stands. `load` is for a record that is to be believed."""
    name = str(workspace.table.gates.baseline)
    try:
        record = decode((workspace.root / name).read_bytes(), name)
    except FileNotFoundError:
        raise TiercelError(
            f"The baseline {name}, which gates.baseline names, does not exist. "
            "Commit your work, run `tiercel baseline accept`, and commit that file."
        ) from None
    except OSError as error:
        raise TiercelError(f"The baseline {name} cannot be read: {error.strerror}.") from None
    if gone := [domain for domain in record.domains or () if domain not in owners(workspace)]:
        raise TiercelError(
            f'The baseline {name} is of the domain "{gone[0]}", which the table no longer has. '
            "Make a new one with `tiercel baseline accept SELECTOR`."
        )
    return record


def load(workspace: Workspace) -> Record:
    record = read(workspace)
    for noun in NOUNS:
        ratios: list[Ratio] = [getattr(file, noun) for file in record.files.values()]
        if total(ratios) != getattr(record, noun) or not all(0 <= one.covered <= one.total for one in ratios):
            name = workspace.table.gates.baseline
            raise TiercelError(f"The baseline {name} is malformed: its {noun} are not the sum of its files'. {_MEND}")
    return record
