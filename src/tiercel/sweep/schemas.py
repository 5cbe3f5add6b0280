"""Makes values from JSON Schemas: wrong ones, which a service must refuse, and fresh ones for new resources."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from tiercel.agent import log
from tiercel.sweep import names
from tiercel.sweep.verdicts import Stuck

Schema = dict[str, Any]
_DEEPEST = 8
_LONGEST = 10_000
_MOST_FIELDS = 8


def check_references(node: Any) -> None:
    if target := next((ref for ref in _references(node) if not ref.startswith("#")), None):
        raise Stuck(f'It refers to "{target}", outside itself. The sweep fetches nothing else: serve it bundled.')


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(target := node.get("$ref"), str):
        yield target
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(child)


class Schemas:
    """The schemas of one document, against which their `$ref`s are resolved."""

    def __init__(self, document: Schema) -> None:
        self._document = document

    def resolved(self, node: Any) -> Schema:
        for _ in range(_DEEPEST):
            if not (isinstance(node, dict) and "$ref" in node):
                break
            node = self._at(node["$ref"])
        return node if isinstance(node, dict) else {}

    def follow_all(self, node: Any) -> None:
        """Raises `Stuck` unless each `$ref` that can be reached from here leads somewhere."""
        waiting, seen = set(_references(node)), set()
        while waiting:
            seen.add(target := waiting.pop())
            waiting |= set(_references(self._at(target))) - seen if target.startswith("#/") else set()

    def _at(self, target: str) -> Any:
        node: Any = self._document
        try:
            for part in unquote(target).split("/")[1:]:
                node = node[int(part)] if isinstance(node, list) else node[part.replace("~1", "/").replace("~0", "~")]
        except (LookupError, ValueError, TypeError):
            raise Stuck(f'The schema refers to "{target}", which it does not have.') from None
        return node

    def plain(self, node: Any, depth: int = 0) -> Schema:
        """A schema with `allOf` merged and "or null" left out. A choice between several schemas is dropped."""
        schema = dict(self.resolved(node)) if depth < _DEEPEST else {}
        choices = [self.resolved(choice) for key in ("anyOf", "oneOf") for choice in schema.pop(key, ())]
        choices = [choice for choice in choices if choice.get("type") != "null"]
        for inner in [*schema.pop("allOf", ()), *(choices if len(choices) == 1 else ())]:
            part = self.plain(inner, depth + 1)
            properties = part.get("properties", {}) | schema.get("properties", {})
            required = [*part.get("required", ()), *schema.get("required", ())]
            schema = part | schema | {"properties": properties, "required": required}
        if isinstance(kinds := schema.get("type"), list):
            kinds = [kind for kind in kinds if kind != "null"]
            schema["type"] = kinds[0] if len(kinds) == 1 else None
        return schema

    def wrong_values(self, node: Any, *, as_text: bool = False) -> Iterator[tuple[str, Any]]:
        """Values that the schema rules out, each after its fault. `as_text` is for a URL, which has only strings."""
        schema = self.plain(node)
        kind = schema.get("type")
        if kind in ("integer", "number", "boolean"):
            yield "is text", "not-a-number"
        if kind and not as_text:
            yield ("is text", "text") if kind == "object" else ("is an object", {"unexpected": ["object"]})
        if "enum" in schema and kind in ("string", None):
            yield "is none of its choices", "none-of-the-choices"
        for key, step in (("minimum", -1), ("exclusiveMinimum", -1), ("maximum", 1), ("exclusiveMaximum", 1)):
            bound = schema.get(key)  # in OpenAPI 3.0 an exclusive one is only true or false
            if isinstance(bound, (int, float)) and not isinstance(bound, bool) and abs(bound) < 1e15:
                yield f"is past its {key}", int(bound) + step
        if 0 < schema.get("maxLength", 0) < _LONGEST:
            yield "is too long", "x" * (schema["maxLength"] + 1)
        if schema.get("minLength") and not as_text:
            yield "is empty", ""

    def wrong_bodies(self, node: Any, valid: Any, name: str = "the body", depth: int = 0) -> Iterator[tuple[str, Any]]:
        """Bodies that the schema rules out. Each differs from `valid` in one place."""
        schema = self.plain(node)
        yield from ((f"{name} {how}", value) for how, value in self.wrong_values(schema))
        if depth <= 2:
            yield from self.wrong_fields(schema, valid, depth=depth)

    def wrong_fields(
        self, node: Any, valid: Any, *, as_text: bool = False, depth: int = 0
    ) -> Iterator[tuple[str, Any]]:
        """Copies of `valid` with one field wrong or missing. `as_text` is for a form, which is flat."""
        schema = self.plain(node)
        for key, inner in schema.get("properties", {}).items() if isinstance(valid, dict) else ():
            if self.plain(inner).get("readOnly"):
                continue
            if key in schema.get("required", ()):
                yield f'"{key}" is missing', {other: kept for other, kept in valid.items() if other != key}
            flat = ((f'"{key}" {how}', value) for how, value in self.wrong_values(inner, as_text=True))
            for how, value in flat if as_text else self.wrong_bodies(inner, valid.get(key), f'"{key}"', depth + 1):
                yield how, valid | {key: value}

    def renewed(self, node: Any, value: Any, serial: int, name: str = "") -> Any:
        """`value` with each text and id in it made from `serial`, where the schema allows that."""
        schema = self.plain(node)
        if "enum" in schema or "const" in schema:
            return value
        if isinstance(value, dict):
            fields = schema.get("properties", {})
            return {key: self.renewed(fields.get(key), item, serial, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.renewed(schema.get("items"), item, serial + place, name) for place, item in enumerate(value)]
        if isinstance(value, str):
            return next((text for text in _texts(schema, name, value, serial) if _allows(schema, text)), value)
        if type(value) in (int, float) and (not value or names.is_key(name)):
            # With another resource's id, 1 is the best guess. It is replaced if the sweep can make one.
            number = 1000 + serial if names.folded(name) in names.KEYS else value or 1
            return number if schema.get("minimum", number) <= number <= schema.get("maximum", number) else value
        return value

    def each_field_renewed(self, node: Any, body: Any, serial: int) -> Iterator[Any]:
        """Copies of an example with one field renewed, for when that must be unique and the others must stay."""
        if isinstance(body, dict):
            changed = [(key, new) for key, new in self.renewed(node, body, serial).items() if new != body[key]]
            yield from (body | {key: new} for key, new in changed[:_MOST_FIELDS])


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
    with log.suppress(re.error):  # a pattern in ECMAScript's own syntax
        return bool(re.search(schema.get("pattern", ""), text))
    return False
