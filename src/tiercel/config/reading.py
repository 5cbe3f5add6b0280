"""Reads TOML files, and turns a table into its structs with a message for the first bad key."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
import tomllib

from tiercel.config.schema.base import Section
from tiercel.errors import TiercelError, did_you_mean

S = TypeVar("S", bound=Section)
_TOML_WORDS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}


class TableError(TiercelError):
    """A bad key. `load` puts the file's name in front."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key} {problem}")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise TiercelError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TiercelError(f"{path} is not valid TOML: {error}") from None
    except OSError as error:
        raise TiercelError(f"{path} cannot be read: {error.strerror}.") from None


def has_bom(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(3) == b"\xef\xbb\xbf"
    return False


def text_of(path: Path) -> str:
    """Of another tool's file, which need not exist."""
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def read_ini(path: Path) -> dict[str, dict[str, str]]:
    return parse_ini(text_of(path))


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    """Of another tool's file. That tool complains of a malformed one, so here it is empty."""
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def lines(value: object) -> list[str]:
    """The entries of a list, or of a text that has one on each line, less comments."""
    entries = value.splitlines() if isinstance(value, str) else value if isinstance(value, list | tuple) else ()
    bare = (f" {entry}".partition(" #")[0].strip() for entry in entries if isinstance(entry, str))
    return [entry for entry in bare if entry]


def words(value: object) -> list[str]:
    with suppress(ValueError):
        return shlex.split(value) if isinstance(value, str) else lines(value)
    return []


def subkey(key: str, name: str) -> str:
    """The dotted key of `name` inside `key`, as TOML would spell it."""
    part = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else f'"{name}"'
    return f"{key}.{part}" if key else part


def convert(raw: object, section: type[S], key: str = "") -> S:
    fields = _fields(section)
    values = {}
    for name, value in _expect(raw, dict[str, Any], key or "tool.tiercel").items():
        if name not in fields:
            hint = did_you_mean(name, fields) or f" The keys here are: {', '.join(fields)}."
            raise TableError(subkey(key, name), f"is not a known key.{hint}")
        values[fields[name].name] = _value(value, fields[name].type, subkey(key, name))
    for name, field in fields.items():
        if field.required and field.name not in values:
            raise TableError(key, f'needs the key "{name}".')
    return section(**values)


@cache
def _fields(section: type[Section]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(section)}


def _is_section(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def _value(raw: object, kind: Any, key: str) -> object:
    """msgspec checks the leaves. Tables are walked here, since its messages leave out their names."""
    origin, args = get_origin(kind), get_args(kind)
    if _is_section(kind):
        return convert(raw, kind, key)
    if origin in (Union, UnionType) and args[1:] == (NoneType,):
        return _value(raw, args[0], key)
    if origin is dict:
        entries = _expect(raw, dict[str, Any], key)
        return {name: _value(value, args[1], subkey(key, name)) for name, value in entries.items()}
    if origin is tuple:
        items = _expect(raw, list, key)
        return tuple(_value(item, args[0], f"{key}[{index}]") for index, item in enumerate(items))
    if any(isinstance(one, str) and "\0" in one for one in (raw if isinstance(raw, list) else [raw])):
        raise TableError(key, "holds a NUL character.")
    return _expect(raw, kind, key)


def _expect(raw: object, kind: Any, key: str) -> Any:
    try:
        return msgspec.convert(raw, kind)
    except msgspec.ValidationError:
        shown = msgspec.json.encode(raw).decode()[:80]
        raise TableError(key, f"must be {_wanted(kind)}, not {shown}.") from None


def _wanted(kind: Any) -> str:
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
    if meta.pattern:
        return f" that matches {meta.pattern}"
    if meta.ge is not None and meta.le is not None:
        return f" from {meta.ge:,.0f} to {meta.le:,.0f}"
    limits = (("of at least", meta.ge), ("above", meta.gt), ("and up to", meta.le))
    return "".join(f" {word} {limit:,.0f}" for word, limit in limits if limit is not None)
