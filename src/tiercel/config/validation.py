"""Turns the configuration's TOML into its structs, and validates names. Each error names the bad key."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from tiercel.config.schema import Section
from tiercel.errors import TiercelError, did_you_mean

S = TypeVar("S", bound=Section)
_NAME = re.compile(r"\w[\w-]{0,79}")
_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)
_TOML_WORDS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}


class ConfigError(TiercelError):
    """A bad key. `load` puts the file's name in front."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key} {problem}")


def is_name(name: str) -> bool:
    """Names become folder names and selectors, so they may have only a few kinds of character."""
    return _NAME.fullmatch(name) is not None


def check_name(name: str, key: str) -> None:
    if not is_name(name):
        raise ConfigError(key, f'has the name "{name}". A name is up to 80 letters, digits, "_" and "-".')


def check_variables(names: Collection[str], key: str) -> None:
    for name in names:
        if not name or "=" in name or "\0" in name:
            raise ConfigError(subkey(key, name), "cannot be the name of a variable.")


def check_known(name: str, known: Collection[str], key: str, kind: str) -> None:
    if name not in known:
        hint = did_you_mean(name, known) or (f" Known: {', '.join(known)}." if known else "")
        raise ConfigError(key, f'names "{name}", which is not {kind}.{hint}')


def dependency_order(needs: Mapping[str, Iterable[str]], key: str, advice: str = "") -> list[str]:
    """The names, each after those that it needs. A cycle is an error, at `key` with a name in place of its `{}`."""
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise ConfigError(key.format(cycle[0]), f"forms a cycle: {' -> '.join(cycle)}. {advice}".strip()) from None


def subkey(key: str, name: str) -> str:
    """The dotted key of `name` inside `key`, as TOML would spell it."""
    part = name if _BARE_KEY.fullmatch(name) else f'"{name}"'
    return f"{key}.{part}" if key else part


def convert(raw: object, section: type[S], key: str = "") -> S:
    """The struct for a table as TOML gives it. `key` is where the table is."""
    fields = _fields(section)
    values = {}
    for name, value in _expect(raw, dict, key or "tool.tiercel").items():
        if name not in fields:
            hint = did_you_mean(name, fields) or f" The keys here are: {', '.join(fields)}."
            raise ConfigError(subkey(key, name), f"is not a known key.{hint}")
        values[fields[name].name] = _value(value, fields[name].type, subkey(key, name))
    for name, field in fields.items():
        if field.name not in values and field.required:
            raise ConfigError(key, f'needs the key "{name}".')
    return section(**values)


@cache
def _fields(section: type[Section]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(section)}


def _value(raw: object, kind: Any, key: str) -> object:
    """msgspec checks the leaves. Tables are walked here, because its messages leave out their names."""
    if isinstance(kind, type) and issubclass(kind, Section):
        return convert(raw, kind, key)
    if kind is str and isinstance(raw, str) and "\0" not in raw:  # most values
        return raw
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType) and args[1:] == (NoneType,):
        return _value(raw, args[0], key)
    if origin is dict:
        entries = _expect(raw, dict, key)
        return {name: _value(value, args[1], subkey(key, name)) for name, value in entries.items()}
    if origin is tuple:
        items = _expect(raw, list, key)
        return tuple(_value(item, args[0], f"{key}[{index}]") for index, item in enumerate(items))
    if any(isinstance(text, str) and "\0" in text for text in (raw if isinstance(raw, list) else [raw])):
        raise ConfigError(key, "holds a NUL character.")
    return _expect(raw, kind, key)


def _expect(raw: object, kind: Any, key: str) -> Any:
    try:
        return msgspec.convert(raw, kind)
    except msgspec.ValidationError:
        shown = msgspec.json.encode(raw).decode()[:80]
        raise ConfigError(key, f"must be {_wanted(kind)}, not {shown}.") from None


def _wanted(kind: Any) -> str:
    """A type, in the words of a message."""
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(_wanted(arg) for arg in args if arg is not NoneType)
    if origin is Literal:
        return " or ".join(msgspec.json.encode(choice).decode() for choice in args)
    if origin is Annotated:
        return _wanted(args[0]) + _bounds(args[1])
    if origin is tuple:
        return "a list of strings" if args[0] is str else "a list"
    return _TOML_WORDS.get(kind, "a table")


def _bounds(meta: msgspec.Meta) -> str:
    if meta.min_length:
        return " that is not empty"
    if meta.ge is not None and meta.le is not None:
        return f" from {meta.ge:,.0f} to {meta.le:,.0f}"
    limits = (("of at least", meta.ge), ("above", meta.gt), ("and up to", meta.le))
    return "".join(f" {word} {limit:,.0f}" for word, limit in limits if limit is not None)
