"""Footprints: the built-in ones, those that the configuration changes or adds, and which one a command uses."""

from __future__ import annotations

import os
import re
from fractions import Fraction

from msgspec import structs

from tiercel.config import schema
from tiercel.config.model import Footprint, Share, Workspace
from tiercel.config.validation import ConfigError, check_name, subkey
from tiercel.errors import TiercelError, did_you_mean

DEFAULT, AUTO = "safe", "auto"
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(%|[A-Z]+)")
_BYTES = {"B": 1} | {
    f"{prefix}{infix}B": base ** (power + 1)
    for power, prefix in enumerate("KMGT")
    for infix, base in (("I", 1024), ("", 1000))
}


def _percent(amount: int | str) -> Share:
    return Share(Fraction(amount) / 100)


_WORKER_MEMORY = Share(Fraction(256 << 20), relative=False)
"""What `auto` allows for a worker, unless `tiercel tune` has measured more."""
_BUILT_IN = (
    Footprint("safe", 1, 1, _percent(30), _percent(5), _percent(50), 10),
    Footprint("balanced", 1, 2, _percent(50), _percent(3), _percent(75), 5),
    Footprint(AUTO, None, None, _percent(50), _percent(3), _percent(75), 5, _WORKER_MEMORY),
    Footprint("ci"),
)


def choose_footprint(workspace: Workspace, asked: str | None) -> Footprint:
    """The footprint that a command runs under. `asked` is its --footprint."""
    name = asked or os.environ.get("TIERCEL_FOOTPRINT") or workspace.config.footprint or DEFAULT
    if name not in workspace.footprints:
        hint = did_you_mean(name, workspace.footprints) + f" Footprints: {', '.join(workspace.footprints)}."
        raise TiercelError(
            f'{"--footprint" if asked else "TIERCEL_FOOTPRINT"} is "{name}", which is not a footprint.{hint}'
        )
    return workspace.footprints[name]


def footprints(config: schema.Config) -> dict[str, Footprint]:
    """All of them, by name. A new one starts from the built-in default."""
    built_in = {footprint.name: footprint for footprint in _BUILT_IN}
    found = dict(built_in)
    for name, section in config.footprints.items():
        key = subkey("footprints", name)
        check_name(name, key)
        changes = {field: value for field, value in structs.asdict(section).items() if value is not None}
        for field in changes.keys() & {"memory", "worker_memory", "reserve", "threads"}:
            changes[field] = _share(changes[field], f"{key}.{field.replace('_', '-')}", sizes=field != "threads")
        found[name] = structs.replace(built_in.get(name, built_in[DEFAULT]), name=name, **changes)
    return found


def size_in_bytes(text: str) -> int:
    """The bytes in a size such as "512MiB"; 0 if the text is not one."""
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
    raise ConfigError(key, f'must be a share such as "30%", {fixed}, or "none", not "{value}".')
