"""Which routes give the ids that other routes take, as far as the document tells."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import Any

from msgspec import Struct

from tiercel.agent import log
from tiercel.sweep import names
from tiercel.sweep.routes import Route
from tiercel.sweep.verdicts import Stuck

_ORDER = ("get", "head", "options", "trace", "put", "patch", "post", "delete")


class Source(Struct, frozen=True):
    """A route that creates a resource, or a list that shows one."""

    route: Route
    is_certain: bool = False
    """Whether the document leaves no doubt that this is where the id comes from."""
    link: Any = None
    """The runtime expression of an OpenAPI link."""


class Relations:
    def __init__(self, routes: list[Route]) -> None:
        self._routes = [route for route in routes if route.may_be_used]
        self._at = {(route.method, route.shape): route for route in self._routes}
        self._collections = [route for route in self._routes if route.method in ("post", "get") and route.noun]
        self._posts = {route.shape for route in routes if route.method == "post"}
        self._links: dict[str, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))
        for route in self._routes:
            with log.suppress(Stuck):  # a broken schema is for its own route's cases to report
                for target, name, expression in route.links() if route.method in ("post", "put", "get") else ():
                    self._links[target][name].append(Source(route, route.method == "post", expression))
        self._called = cache(lambda noun: [other for other in self._collections if names.same_noun(noun, other.noun)])
        self.of_parameter, self.of_field = cache(self._of_parameter), cache(self._of_field)

    def ordered(self, routes: list[Route]) -> list[Route]:
        """The routes in the order to check them: create (parents first), read, update, act, delete (children first)."""
        needs = {route: set(self._needed(route)) for route in routes}
        creators = {other for needed in needs.values() for other in needed if other.writes}
        depths: dict[Route, int] = {}

        def depth(route: Route) -> int:
            if route not in depths:
                depths[route] = 0  # for a cycle
                depths[route] = max((depth(other) + 1 for other in needs[route]), default=0)
            return depths[route]

        def place(route: Route) -> tuple[int, int]:
            if route in creators:
                return -1, depth(route)
            return _ORDER.index(route.method), -depth(route) if route.method == "delete" else 0

        return sorted(routes, key=place)

    def filler(self, route: Route) -> Route | None:
        """The write that gives this route something to show or remove, as `POST /notes` does for `GET /notes`."""
        if route.method not in ("get", "head", "delete"):
            return None
        if post := self._at.get(("post", route.shape)):
            return None if route.own_parameter else post
        own = self.of_parameter(route, route.own_parameter) if route.own_parameter else []
        if route.path_names and not any(source.is_certain for source in own):
            return self._at.get(("put", route.shape))
        return None

    def deleter(self, creator: Route) -> Route | None:
        deleters = (route for route in self._routes if route.method == "delete")
        return next((route for route in deleters if self.creator(route) is creator), None)

    def creator(self, route: Route) -> Route | None:
        """What makes the resource that this route names."""
        sources = self.of_parameter(route, route.own_parameter) if route.own_parameter else []
        return self.filler(route) or next((source.route for source in sources if source.route.writes), None)

    def reader(self, path: str) -> Route | None:
        return self._at.get(("get", names.shape(path)))

    def linked(self, route: Route) -> dict[str, list[Source]]:
        """The OpenAPI links that lead to a route, by the name of the parameter or body's field that each fills."""
        return self._links.get(route.operation_id, {}) | self._links.get(route.name, {})

    def _of_parameter(self, route: Route, name: str) -> list[Source]:
        """The sources of a value for a parameter of the path, the best first."""
        collection = names.shape(route.path.partition(f"{{{name}}}")[0])
        last = names.segments(collection.rpartition("/")[2])
        shapes = [collection, *(f"{collection}/{verb}" for verb in names.VERBS)]
        found = [Source(post, True) for shape in shapes if (post := self._at.get(("post", shape)))]
        named = [] if self._posts.intersection(shapes) else self._named(route, [*names.nouns(name)[:1], *last])
        found += [Source(item, _is_below(item, collection)) for item in named if item.writes]
        if not (found or collection in self._posts):  # the client chooses the id
            own = (self._at.get((method, f"{collection}/{{}}")) for method in ("post", "put"))
            found += [Source(item) for item in own if item]
        # What the sweep did not create, it may read and add to, but not change.
        if not route.writes or (route.method == "post" and self.reader(route.path) and not route.own_parameter):
            lists = [self.reader(collection), *(item for item in named if not item.writes)]
            found += [Source(item) for item in lists if item]
        links = self.linked(route).get(name, [])
        certain = [link for link in links if link.is_certain]
        doubtful = [link for link in links if not link.is_certain and (link.route.writes or not route.writes)]
        return [source for source in (*certain, *found, *doubtful) if source.route is not route]

    def _of_field(self, route: Route, name: str) -> list[Source]:
        """The sources of a value for a field of the body, or a parameter of the query."""
        nouns = names.nouns(name) or ([route.noun] if route.method != "post" else [])
        found = [*self.linked(route).get(name, []), *map(Source, self._named(route, nouns))]
        return [] if any(source.route is route for source in found) and route.writes else found

    def _named(self, route: Route, nouns: list[str]) -> list[Route]:
        """The collections for the first noun that has any: creators before lists, and the nearest first."""
        for noun in nouns:
            if found := self._called(noun):
                return sorted(found, key=lambda other: (not other.writes, -_nearness(other, route), len(other.shape)))
        return []

    def _needed(self, route: Route) -> Iterator[Route]:
        for name in route.path_names:
            yield from (source.route for source in self.of_parameter(route, name)[:1])
        with log.suppress(Stuck, TypeError):  # a broken schema is for its own route's cases to report
            for name in route.field_names:
                yield from (source.route for source in self.of_field(route, name)[:1])
        if filler := self.filler(route):
            yield filler


def _nearness(first: Route, second: Route) -> int:
    pairs = zip(first.shape.split("/"), second.shape.split("/"), strict=False)
    return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])


def _is_below(creator: Route, collection: str) -> bool:
    """As `/posts/{}/comments` and `/comment` are for `/comments`, and `/orders` is not for `/archive/orders`."""
    own = names.segments(creator.path)
    return all(any(names.same_noun(word, other) for other in own) for word in names.segments(collection))
