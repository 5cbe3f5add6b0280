"""Finds the id of a resource in the exchange that created or listed it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import requests
from msgspec import Struct

from tiercel.sweep import names
from tiercel.sweep.schemas import Schema

_DEEPEST = 3
_JUST_MADE = ("new", "created", "inserted")
_MAY_BE_KEYS = ("key", "code", "number", "name", "username")


class Id(Struct, frozen=True):
    value: int | str
    is_certain: bool = True
    """False for a field that may be no key at all."""


def received(response: requests.Response) -> Any:
    with suppress(ValueError):
        return response.json()
    return None


def sent(response: requests.Response) -> Any:
    body = response.request.body
    if isinstance(body, str) and "urlencoded" in response.request.headers.get("Content-Type", ""):
        return dict(parse_qsl(body))
    with suppress(ValueError, TypeError):
        return json.loads(body)  # type: ignore[arg-type]
    return None


def entries(body: Any) -> list[Any]:
    """The entries of a list, which may be a page in an envelope."""
    lists = [body, *(value for _, _, fields in _objects(body, "") for value in fields.values())]
    return next((found for found in lists if isinstance(found, list) and found and isinstance(found[0], dict)), [])


def candidates(name: str, schema: Schema, noun: str, answer: Any, request: Any, location: str) -> list[Id]:
    """What may be the value for the parameter or field `name`, the likeliest first. `noun` names the resource."""
    if schema.get("format") in ("uri", "url"):
        urls = (fields.get(key) for _, _, fields in _objects(answer, noun) for key in ("url", "href", "self"))
        return [Id(url) for url in (location, *urls) if url and isinstance(url, str)]
    found = [
        *(Id(unquote(last)) for last in _located(location, noun)),
        *_in_fields(answer, name, noun),
        *([Id(answer, not isinstance(answer, str))] if isinstance(answer, (int, str)) else []),
        *_in_fields(request, name, noun),
    ]
    unique: dict[str, Id] = {}
    for option in sorted(found, key=lambda option: not option.is_certain):
        if (value := fitted(option.value, schema)) is not None:
            unique.setdefault(str(value), Id(value, option.is_certain))
    return [*unique.values()]


def fitted(value: Any, schema: Schema) -> int | str | None:
    """A value as the type that the schema asks for; None if it cannot be that."""
    if type(value) not in (int, str) or value == "":
        return None
    text, kind = str(value), schema.get("type")
    if kind in ("integer", "number"):
        return int(text) if re.fullmatch(r"-?\d{1,30}", text) else None
    if schema.get("format", "").startswith("uuid") and not re.fullmatch(r"[0-9a-fA-F-]{32,36}", text):
        return None
    return text if kind == "string" else value


def _located(location: str, noun: str) -> list[str]:
    """The end of a `Location` that names one of the collection, and not a page or a queue."""
    parts = urlsplit(location).path.strip("/").split("/")
    return parts[-1:] if len(parts) > 1 and names.same_noun(parts[-2], noun) else []


def _in_fields(body: Any, name: str, noun: str) -> Iterator[Id]:
    wanted = names.words(name)
    ranked: list[tuple[tuple[int, bool, int, int], Id]] = []
    if names.is_key(name):
        wanted[-1] = wanted[-1].removesuffix("s")
    for depth, is_named, fields in _objects(body, noun):
        for field, value in fields.items():
            said = names.words(field)
            if not said or isinstance(value, (dict, list)):
                continue
            is_own = len(said) == 1 or names.same_noun("".join(said[:-1]), noun)
            if names.folded(field) == "".join(wanted) or (is_own and [said[-1]] == wanted[-1:]):
                # Any object has an `id`, so an inner one's is no better than the outer one's other keys.
                ranked.append(((said[-1] == "id", not is_named, depth, -1), Id(value)))
            elif is_own and said[-1] in names.KEYS:
                is_certain = (names.is_key(name) and wanted[-1] != "slug") or names.same_noun(name, noun)
                ranked.append(((1, not is_named, depth, names.KEYS.index(said[-1])), Id(value, is_certain)))
            elif (is_own and said[-1] in _MAY_BE_KEYS) or (said[-1] == "id" and said[0] in _JUST_MADE):
                ranked.append(((2, not is_named, depth, 0), Id(value, False)))
    return (found for _, found in sorted(ranked, key=lambda pair: pair[0]))


def _objects(node: Any, noun: str, key: str = "", depth: int = 0) -> Iterator[tuple[int, bool, dict[str, Any]]]:
    """The body and what it wraps, each with its depth and whether it is under the resource's name."""
    if isinstance(node, list) and len(node) == 1:
        node = node[0]
    if isinstance(node, dict) and depth <= _DEEPEST:
        yield depth, names.same_noun(key, noun), node
        # Inside a resource, objects are other resources, such as its owner.
        is_resource = any(names.folded(field) in names.KEYS for field in node)
        for field, value in node.items():
            if not is_resource or field in ("data", "result", "attributes") or names.same_noun(field, noun):
                yield from _objects(value, noun, field, depth + 1)
