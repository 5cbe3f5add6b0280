"""JSON Schemas of the table and of the result, made from the structs that read the one and write the other."""

from __future__ import annotations

from typing import Any

import msgspec

from tiercel.config.schema import Table
from tiercel.output.document import Document

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_NULL = {"type": "null"}


def table_schema() -> dict[str, Any]:
    """For the value of `tool.tiercel`."""
    schema = _closed(Table, "[tool.tiercel]")
    for section in schema["$defs"].values():
        section["properties"] = {name: _as_toml(key) for name, key in section["properties"].items()}
    return schema


def result_schema() -> dict[str, Any]:
    schema = _closed(Document, "The result of tiercel test")
    counts = schema["$defs"]["Counts"]
    counts["required"] = list(counts["properties"])
    return schema


def _closed(struct: type, title: str) -> dict[str, Any]:
    schema = {"$schema": _DIALECT, "title": title, **msgspec.json.schema(struct)}
    for section in schema["$defs"].values():
        section["additionalProperties"] = False
    return schema


def _as_toml(key: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null: in a struct it stands for a key that is left out."""
    if "default" in key and (key["default"] is None or isinstance(key["default"], dict)):
        del key["default"]
    if _NULL in key.get("anyOf", ()):
        key["anyOf"].remove(_NULL)
        if len(key["anyOf"]) == 1:
            key |= key.pop("anyOf")[0]
    return key
