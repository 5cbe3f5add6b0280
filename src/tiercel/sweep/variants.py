"""Bodies that a service is likely to take for a new resource: ordinary values, none of them used before."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

from tiercel.sweep import names
from tiercel.sweep.shapes import Schema, Shapes

_MOST_FIELDS = 8


def renewed(shapes: Shapes, node: Any, value: Any, serial: int, name: str = "") -> Any:
    """`value` with each text and id in it made from `serial`, where the schema allows that."""
    schema = shapes.plain(node)
    if "enum" in schema or "const" in schema:
        return value
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        return {key: renewed(shapes, fields.get(key), one, serial, key) for key, one in value.items()}
    if isinstance(value, list):
        return [renewed(shapes, schema.get("items"), one, serial + place, name) for place, one in enumerate(value)]
    if isinstance(value, str):
        return next((text for text in _texts(schema, name, value, serial) if _allows(schema, text)), value)
    if type(value) in (int, float) and (not value or names.is_key(name)):
        # With another resource's id, 1 is the best guess. It is replaced if the sweep can make one.
        number = 1000 + serial if names.folded(name) in names.KEYS else value or 1
        return number if schema.get("minimum", number) <= number <= schema.get("maximum", number) else value
    return value


def each_field_renewed(shapes: Shapes, node: Any, body: Any, serial: int) -> Iterator[Any]:
    """For an example of which one field must be unique, and the others must stay as they are."""
    if isinstance(body, dict):
        changed = [(key, one) for key, one in renewed(shapes, node, body, serial).items() if one != body[key]]
        yield from (body | {key: one} for key, one in changed[:_MOST_FIELDS])


def _texts(schema: Schema, name: str, value: str, serial: int) -> list[str]:
    kind = schema.get("format", "")
    if "email" in kind or "email" in names.words(name) or re.fullmatch(r"\w+@\w+\.\w+", value):
        return [f"sweep{serial}@example.com"]
    if kind.startswith("uuid"):
        return [str(UUID(int=serial, version=4))]
    if kind not in ("", "password", "slug"):
        return []
    letters = "".join(chr(ord("a") + int(digit)) for digit in str(serial))
    plain = (f"sweep{serial}", f"sweep{letters}", f"SWEEP{letters.upper()}", str(serial))
    least, most = schema.get("minLength", 0), schema.get("maxLength", 0)
    return [text.rjust(least, text[0])[-most:] for text in plain]


def _allows(schema: Schema, text: str) -> bool:
    with suppress(re.error):  # a pattern in ECMAScript's own syntax
        return bool(re.search(schema.get("pattern", ""), text))
    return False
