"""What the names of paths, parameters and fields say about the resources that they mean."""

from __future__ import annotations

import re

from schemathesis.specs.openapi.stateful.dependencies.naming import to_plural

KEYS = ("id", "uuid", "guid", "pk", "slug")
"""Words for what identifies a resource, the likeliest first."""
VERBS = ("create", "new", "add")
"""As in `POST /orders/create`."""
PARAMETER = re.compile(r"\{([^{}]+)\}")


def words(name: str) -> list[str]:
    """The words of a name, alike for `order_id`, `order-id`, `orderId` and `OrderID`."""
    return [word.lower() for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def folded(name: str) -> str:
    return "".join(words(name))


def same_noun(first: str, second: str) -> bool:
    first, second = folded(first), folded(second)
    return bool(first) and (second in (first, to_plural(first)) or first == to_plural(second))


def is_key(name: str) -> bool:
    """Whether a name is that of an id, as `id`, `authorId` and `tag_ids` are."""
    return any(word.removesuffix("s") in KEYS for word in words(name)[-1:])


def nouns(name: str) -> list[str]:
    """What it may refer to: for `billing_address_id`, a billing address or else an address."""
    stem = words(name)[: -1 if is_key(name) else None]
    return ["".join(stem[start:]) for start in range(len(stem))]


def shape(path: str) -> str:
    """A path without its parameters' names and its trailing slash."""
    return PARAMETER.sub("{}", path).rstrip("/")


def segments(path: str) -> list[str]:
    """The segments of a path that are not parameters."""
    return [segment for segment in path.split("/") if segment and "{" not in segment]
