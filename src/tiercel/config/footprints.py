"""The built-in footprints, and those that the table changes or adds."""

from __future__ import annotations

import re
from fractions import Fraction

from msgspec import Struct, structs

from tiercel.config import schema
from tiercel.config.names import check_name
from tiercel.config.reading import TableError, subkey

DEFAULT = "safe"
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(%|[A-Z]+)")
_BYTES = {"B": 1} | {
    f"{prefix}{infix}B": base ** (power + 1)
    for power, prefix in enumerate("KMGT")
    for infix, base in (("I", 1024), ("", 1000))
}


class Share(Struct, frozen=True):
    """An amount: a part of what the host has, or a fixed one."""

    amount: Fraction
    relative: bool = True

    def of(self, whole: int) -> int:
        return int(self.amount * whole if self.relative else self.amount)


class Footprint(Struct, frozen=True):
    """None is "no limit", which for batches and workers means the cores."""

    name: str
    batches: int | None = None
    workers: int | None = None
    memory: Share | None = None
    reserve: Share | None = None
    threads: Share | None = None
    nice: int = 0


def _percent(amount: int | str) -> Share:
    return Share(Fraction(amount) / 100)


_BUILT_IN = (
    Footprint("safe", 1, 1, _percent(30), _percent(5), _percent(50), 10),
    Footprint("balanced", 1, 2, _percent(50), _percent(3), _percent(75), 5),
    Footprint("ci"),
)


def footprints(table: schema.Table) -> dict[str, Footprint]:
    """A new footprint starts from the built-in default."""
    built_in = {footprint.name: footprint for footprint in _BUILT_IN}
    found = dict(built_in)
    for name, section in table.footprints.items():
        key = subkey("footprints", name)
        check_name(name, key)
        changes = {field: value for field, value in structs.asdict(section).items() if value is not None}
        for field in changes.keys() & {"memory", "reserve", "threads"}:
            changes[field] = _share(changes[field], f"{key}.{field}", sizes=field != "threads")
        found[name] = structs.replace(built_in.get(name, built_in[DEFAULT]), name=name, **changes)
    return found


def size_in_bytes(text: str) -> int:
    """0 for what is not a size."""
    found = _AMOUNT.fullmatch(text.strip().upper())
    return int(Fraction(found[1]) * _BYTES.get(found[2], 0)) if found else 0


def _share(value: int | str, key: str, *, sizes: bool) -> Share | None:
    if isinstance(value, int):
        return Share(Fraction(value), relative=False)
    if value == "none":
        return None
    if (found := _AMOUNT.fullmatch(value.strip())) and found[2] == "%" and 0 < Fraction(found[1]) <= 100:
        return _percent(found[1])
    if sizes and (size := size_in_bytes(value)):
        return Share(Fraction(size), relative=False)
    fixed = 'a size such as "512MiB"' if sizes else "a whole number"
    raise TableError(key, f'must be a share such as "30%", {fixed}, or "none", not "{value}".')
