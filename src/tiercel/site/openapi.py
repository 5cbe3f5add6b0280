"""Reads an OpenAPI document, narrows it to a client's tags, and makes the page that shows it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml
from markupsafe import Markup, escape
from msgspec import Struct

from tiercel.errors import TiercelError, did_you_mean
from tiercel.site import prose
from tiercel.site.model import Entry, Page, Part

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_MORE_METHODS = "additionalOperations"
_ROUTES = ("paths", "webhooks")
_OF_SWAGGER = ("definitions", "parameters", "responses")
_SCALARS = {
    "null": "null|Null|NULL|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)|0x[\da-fA-F]+",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "merge": "<<",
}
Json = dict[str, Any]
DOCUMENT, PAGE = "openapi.json", "openapi.html"


class _Loader(yaml.SafeLoader):
    """OpenAPI asks for YAML 1.2. PyYAML's 1.1 takes `no` and `on` for booleans, and `12:30` for a number."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{text})\Z")) for tag, text in _SCALARS.items()]
    }


def _parse(path: Path, origin: str) -> Json:
    try:
        text = path.read_text(encoding="utf-8-sig")
        loaded = json.loads(text) if text.lstrip().startswith("{") else yaml.load(text, _Loader)
        # YAML has numbers as keys, and Python writes an `Infinity` that is not JSON.
        document = json.loads(json.dumps(loaded, default=str), parse_constant=str)
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise TiercelError(f"{origin} is neither JSON nor YAML in UTF-8: {error}") from None
    if not isinstance(document, dict) or not {"openapi", "swagger"} & document.keys():
        raise TiercelError(f'{origin} is not an OpenAPI document: it has no "openapi" version.')
    return document


def _operations(document: Json) -> Iterator[tuple[str, Json, str, Json]]:
    """Each operation, as its path, the path's item, its method and itself."""
    for path, item in (pair for key in _ROUTES for pair in document.get(key, {}).items() if pair[0][:2] != "x-"):
        yield from ((path, item, method, item[method]) for method in item if method in _METHODS)
        yield from ((path, item, *pair) for pair in item.get(_MORE_METHODS, {}).items())


def _narrowed(document: Json, tags: Sequence[str]) -> Json:
    """The document with only the routes of these tags, and only the tags, schemas and logins that those use."""
    known = sorted({tag for *_, operation in _operations(document) for tag in operation.get("tags", ())})
    for tag in (tag for tag in tags if tag not in known):
        hint = did_you_mean(tag, known) or f" Tags: {', '.join(known) or 'none'}."
        raise TiercelError(f'pyproject.toml: openapi.tags names "{tag}", which no route has.{hint}')
    kept = set()
    for path, item, method, operation in list(_operations(document)):
        if set(tags).isdisjoint(operation.get("tags", ())):
            del (item if method in _METHODS else item[_MORE_METHODS])[method]
        else:
            kept.add(path)
            operation["tags"] = [tag for tag in operation["tags"] if tag in tags]
    for key in document.keys() & _ROUTES:
        document[key] = {path: item for path, item in document[key].items() if path in kept}
    if "tags" in document:
        document["tags"] = [tag for tag in document["tags"] if tag["name"] in tags]
    _drop_unused(document)
    return document


def _drop_unused(document: Json) -> None:
    sections = {f"#/components/{key}/": section for key, section in document.get("components", {}).items()}
    sections |= {f"#/{key}/": document[key] for key in _OF_SWAGGER if key in document}
    sections = {at: section for at, section in sections.items() if isinstance(section, dict)}
    unused = {
        at + name.replace("~", "~0").replace("/", "~1"): (section, name)
        for at, section in sections.items()
        for name in section
    }
    guards = (
        owner.get("security", ()) for owner in (document, *(operation for *_, operation in _operations(document)))
    )
    waiting = [document.get(key) for key in _ROUTES]
    waiting += [f"#/components/securitySchemes/{name}" for ways in guards for way in ways for name in way]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str) and node.startswith("#/"):  # under `$ref`, or in a discriminator's mapping
            whole = ("/".join(unquote(node).split("/")[:depth]) for depth in (3, 4))
            waiting += [section[name] for section, name in (unused.pop(at) for at in whole if at in unused)]
        if isinstance(node, dict) and "propertyName" in node:  # a discriminator, which may give bare names
            waiting += [f"#/components/schemas/{name}" for name in node.get("mapping", {}).values()]
        waiting += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    for section, name in unused.values():
        del section[name]


class Row(Struct, frozen=True):
    name: str
    note: str
    type: Markup
    text: Markup


def routes_part(path: Path, tags: Sequence[str], origin: str) -> Part:
    """The part of the site for the document at `path`. `origin` names that in errors."""
    document = _parse(path, origin)
    try:
        document = _narrowed(document, tags) if tags else document
        values = _View(document).values()
    except (AttributeError, TypeError, LookupError, ValueError, RecursionError) as error:
        raise TiercelError(
            f"{origin} is not a valid OpenAPI document ({error!r}). Check it with a validator."
        ) from None
    page = Page(PAGE, "HTTP API", "openapi", values | {"document": DOCUMENT})
    content = json.dumps(document, indent=1).encode() + b"\n"
    return Part(Entry("HTTP API", children=[Entry("Routes", PAGE)]), [page], {DOCUMENT: content})


class _View:
    def __init__(self, document: Json) -> None:
        self._document = document
        self._schemas: Json = document.get("components", {}).get("schemas") or document.get("definitions", {})
        self._anchors = {name: f"schema-{number}" for number, name in enumerate(self._schemas, 1)}

    def values(self) -> Json:
        groups: dict[str, list[Json]] = {}
        for path, item, method, operation in _operations(self._document):
            route = {"method": method, "path": path, "summary": operation.get("summary", ""), "text": _text(operation)}
            route |= {"deprecated": operation.get("deprecated"), "tables": self._tables(item, operation)}
            route["webhook"] = item is self._document.get("webhooks", {}).get(path)
            ways = operation.get("security", self._document.get("security")) or ()
            route["login"] = " or ".join(" and ".join(way) or "none" for way in ways)
            groups.setdefault(next(iter(operation.get("tags", ())), "Routes"), []).append(route)
        schemas = [
            (self._anchors[name], name, self._type(schema), _text(schema), self._fields(schema))
            for name, schema in self._schemas.items()
        ]
        info = self._document.get("info", {})
        tags = {tag["name"]: _text(tag) for tag in self._document.get("tags", ())}
        return {
            "tags": tags,
            "name": info.get("title", ""),
            "version": info.get("version"),
            "text": _text(info),
            "groups": groups,
            "schemas": schemas,
        }

    def _tables(self, item: Json, operation: Json) -> dict[str, list[Row]]:
        """The rows of an operation's tables, by their titles."""
        listed = map(self._followed, (*item.get("parameters", ()), *operation.get("parameters", ())))
        unique = {(given.get("name"), given.get("in")): given for given in listed}  # the operation's own win
        parameters, responses = [], []
        for parameter in unique.values():
            schema = parameter.get("schema", parameter)
            note = _note(schema, parameter.get("required"), parameter.get("in", ""))
            parameters.append(Row(parameter.get("name", ""), note, self._type(schema), _text(parameter)))
        body = self._followed(operation.get("requestBody", {}))
        content = body.get("content", {}).items()
        bodies = [Row(kind, "", self._type(media.get("schema")), _text(body)) for kind, media in content]
        for status, node in operation.get("responses", {}).items():
            if not status.startswith("x-"):
                response = self._followed(node)
                media = next(iter(response.get("content", {}).values()), response)
                responses.append(Row(status, "", self._type(media.get("schema")), _text(response)))
        return {"Parameters": parameters, "Body": bodies, "Responses": responses}

    def _fields(self, schema: object) -> list[Row]:
        if not isinstance(schema, dict):
            return []
        fields = schema.get("properties", {}).items()
        return [
            Row(name, _note(field, name in schema.get("required", ())), self._type(field), _text(field))
            for name, field in fields
        ]

    def _followed(self, node: Json) -> Json:
        if not str(node.get("$ref", "")).startswith("#/"):
            return node
        found: Any = self._document
        for step in unquote(node["$ref"]).split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        return self._followed(found)

    def _type(self, schema: object) -> Markup:
        if not isinstance(schema, dict):
            return Markup()
        if isinstance(schema.get("$ref"), str):
            name = unquote(schema["$ref"]).rpartition("/")[2]
            return (
                Markup('<a href="#{}">{}</a>').format(self._anchors[name], name)
                if name in self._anchors
                else escape(name)
            )
        for key, sign in (("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")):
            if key in schema:
                return escape(sign).join(map(self._type, schema[key]))
        if values := [schema["const"]] if "const" in schema else schema.get("enum"):
            return escape(" | ".join(json.dumps(part, ensure_ascii=False) for part in values))
        if "prefixItems" in schema:
            return Markup("tuple[{}]").format(Markup(", ").join(map(self._type, schema["prefixItems"])))
        if isinstance(inner := schema.get("additionalProperties"), dict) and "properties" not in schema:
            return Markup("map[{}]").format(self._type(inner))
        if "items" in schema:
            return Markup("list[{}]").format(self._type(schema["items"]))
        if "properties" in schema and not any(schema is part for part in self._schemas.values()):
            fields = (Markup("{}: {}").format(name, self._type(part)) for name, part in schema["properties"].items())
            return Markup("{{ {} }}").format(Markup(", ").join(fields))
        kind = schema.get("type", "any")
        form = f" ({schema['format']})" if "format" in schema else ""
        return escape((" | ".join(kind) if isinstance(kind, list) else kind) + form)


def _note(schema: object, required: object, place: str = "") -> str:
    words = [place, "required" if required else ""]
    if isinstance(schema, dict) and "default" in schema and not required:
        words.append(f"default {json.dumps(schema['default'], ensure_ascii=False)}")
    return ", ".join(filter(None, words))


def _text(node: object) -> Markup:
    return prose.render(str(node.get("description") or ""), below=3).html if isinstance(node, dict) else Markup()
