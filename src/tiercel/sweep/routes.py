"""One route of an OpenAPI document, and requests for it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

import hypothesis
import requests
import schemathesis
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core.control import SkipTest

from tiercel.services.settings import fill
from tiercel.sweep import names
from tiercel.sweep.answers import wants_login
from tiercel.sweep.client import Client, Request
from tiercel.sweep.shapes import Schema, Shapes
from tiercel.sweep.verdicts import Stuck

Case: TypeAlias = "schemathesis.Case[Any]"
_SAMPLES = 5
_PLACES = {"path": "path_parameters", "query": "query"}
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")


class Route:
    def __init__(self, api: Any, document: Schema, client: Client, method: str, path: str) -> None:
        self.name = f"{method.upper()} {path}"
        self.writes = method in ("post", "put", "patch", "delete")
        self._api, self.method, self.path = api, method, path
        self.shapes = shapes = Shapes(document)
        item = shapes.resolved(document["paths"][path])
        definition = item[method]
        base = _base_path(document, definition.get("servers") or item.get("servers") or document.get("servers"))
        self._base = client.origin + base
        self.address = f"{method.upper()} {base}{path}"
        """As the table's `login` and `reset` name a request."""
        self.limit = definition.get("x-rate-limit", item.get("x-rate-limit"))
        self._responses = definition.get("responses", {})
        listed = map(shapes.resolved, (*item.get("parameters", ()), *definition.get("parameters", ())))
        self._parameters = list({(one.get("in"), one.get("name")): one for one in listed}.values())
        content = shapes.resolved(definition.get("requestBody")).get("content", {})
        self._bodies = {kind: one.get("schema", {}) for kind, one in content.items()}
        if body := next((one for one in self._parameters if one["in"] == "body"), None):  # Swagger 2
            kinds = definition.get("consumes") or document.get("consumes") or ["application/json"]
            self._bodies = dict.fromkeys(kinds, body["schema"])
        elif fields := {one["name"]: one for one in self._parameters if one["in"] == "formData"}:
            required = [name for name, one in fields.items() if one.get("required")]
            self._bodies = {key: {"properties": fields, "required": required} for key in _FORMS}
        self.takes_input = bool(self._bodies or self._parameters)
        self.operation_id = definition.get("operationId", "")
        self.shape = names.shape(path)
        self.path_names: list[str] = names.PARAMETER.findall(path)
        self.query_names = {one["name"] for one in self._parameters if one["in"] == "query"}
        self.own_parameter = self.path_names[-1] if "{}" in self.shape.rpartition("/")[2] else ""
        """The one that ends its path, and so names the resource itself."""
        nouns = [word for word in names.segments(path) if word not in names.VERBS]
        self.noun = "" if self.own_parameter else "".join(nouns[-1:])
        """What it is the collection of."""

        ways = definition.get("security", document.get("security", []))
        known = document.get("components", {}).get("securitySchemes") or document.get("securityDefinitions", {})
        sweep = client.sweep
        self.logs_in = bool(sweep.login and sweep.login.request == self.address)
        is_unlisted = sweep.public is not None and self.name not in sweep.public and not self.logs_in
        self.protected = is_unlisted or (bool(ways) and all(ways))  # an empty way in makes credentials optional
        is_skipped = not {self.name, f"{self.name}::contract"}.isdisjoint(sweep.skip)
        self.may_be_used = not (is_skipped or self.logs_in or self.address == sweep.reset)
        """Whether the checks of other routes may call it."""
        self.by_cookie = any(shapes.resolved(known.get(name)).get("in") == "cookie" for way in ways for name in way)

    def documents(self, status: int) -> bool:
        """By its number or its class. `default` says nothing of which statuses to expect."""
        return any(key.upper() in (str(status), f"{status // 100}XX") for key in self._responses)

    def accepts(self, response: requests.Response) -> bool:
        """A redirect may come from anything in front of the route, unless the schema names it."""
        status, is_sent_away = response.status_code, self.protected and wants_login(response)
        return status < 300 or (status < 400 and self.documents(status) and not is_sent_away)

    def links(self) -> Iterator[tuple[str, str, Any]]:
        """From its successes: the target's id or name, a parameter or field there, and the expression for it."""
        for status, node in self._responses.items():
            response = self.shapes.resolved(node) if status.startswith(("2", "3")) else {}
            for link in map(self.shapes.resolved, (response.get("links") or response.get("x-links") or {}).values()):
                *_, path, method = ["", *unquote(link.get("operationRef", "")).split("/")]
                target = link.get("operationId") or f"{method.upper()} {path.replace('~1', '/').replace('~0', '~')}"
                fields = link["requestBody"] if isinstance(link.get("requestBody"), dict) else {}
                for name, expression in ((link.get("parameters") or {}) | fields).items():
                    yield target, name.removeprefix("path.").removeprefix("query."), expression

    def parameter(self, name: str) -> Schema:
        return next((self._plain(one) for one in self._parameters if one["name"] == name), {})

    def body_schema(self, case: Case) -> Schema:
        return self.shapes.plain(self._bodies.get(case.media_type))

    @property
    def field_names(self) -> list[str]:
        """The required ones at the top of its body."""
        return [name for schema in self._bodies.values() for name in self.shapes.plain(schema).get("required", ())]

    def check_responses(self) -> None:
        """schemathesis lets any body pass for a schema with a `$ref` that leads nowhere."""
        self.shapes.follow_all(self._responses)

    def request(self, case: Case) -> Request:
        return case.as_transport_kwargs(base_url=self._base)

    @cached_property
    def examples(self) -> list[Case]:
        return [case for one in self._operation.get_strategies_from_examples() for case in _draw(one, 1)][:_SAMPLES]

    @cached_property
    def samples(self) -> list[Case]:
        """Valid requests, the likeliest to be accepted first. They are the same in every run."""
        if not (self.examples or self._drawn):
            raise Stuck("No request could be made from its schema. Give it an example.")
        return [*self.examples, *self.guesses, *self._drawn]

    @cached_property
    def guesses(self) -> list[Case]:
        """With 1 for each number in the path, since the least that a schema allows is seldom the id of anything."""
        whole = {one["name"] for one in self._parameters if self._plain(one).get("type") == "integer"}
        ones = dict.fromkeys(whole.intersection(self.path_names), 1)
        return [
            self.changed(one, path_parameters=(one.path_parameters or {}) | ones) for one in self._drawn[:1] if ones
        ]

    @cached_property
    def _drawn(self) -> list[Case]:
        return _draw(self._operation.as_strategy(), _SAMPLES if self.takes_input else 1)

    def malformed(self, valid: Case) -> Iterator[tuple[str, Request]]:
        """What must be refused. Each differs from `valid` in one place."""
        for one in (one for one in self._parameters if one["in"] in _PLACES):
            name, place = one["name"], _PLACES[one["in"]]
            given = dict(getattr(valid, place) or {})
            for how, value in self.shapes.wrong_values(self._plain(one), as_text=True):
                yield f'"{name}" {how}', self.request(self.changed(valid, **{place: given | {name: value}}))
            if one.get("required") and place == "query" and name in given:
                del given[name]
                yield f'"{name}" is missing', self.request(self.changed(valid, query=given))
        for kind, schema in self._bodies.items():
            if kind.partition(";")[0].endswith("json"):
                bare = {key: one for key, one in self.request(valid).items() if key not in ("json", "data", "files")}
                bare["headers"] = {**bare["headers"], "Content-Type": kind}
                yield "the body is not JSON", bare | {"data": b'{"cut": ['}
                body = next((one.body for one in [valid, *self.samples] if isinstance(one.body, dict)), None)
                for how, value in self.shapes.wrong_bodies(schema, body):
                    yield how, bare | {"data": json.dumps(value).encode()}
            elif kind in _FORMS and (
                form := next((one for one in [valid, *self.samples] if one.media_type == kind), None)
            ):
                for how, value in self.shapes.wrong_fields(schema, form.body, as_text=True):
                    yield how, self.request(self.changed(form, path_parameters=valid.path_parameters, body=value))

    def odd(self, valid: Case) -> Iterator[Request]:
        """What breaks the schema in ways that a lenient server may read past. It must only not crash."""
        for case in _draw(self._operation.as_strategy(GenerationMode.NEGATIVE), _SAMPLES):
            parts = case.meta.components if case.meta else {}
            is_path_valid = not any(place == "path" and part.mode.is_negative for place, part in parts.items())
            if not isinstance(case.body, bytes):
                yield self.request(self.changed(case, path_parameters=valid.path_parameters) if is_path_valid else case)

    @cached_property
    def _operation(self) -> Any:
        return self._api[self.path][self.method]

    def _plain(self, parameter: Schema) -> Schema:
        return self.shapes.plain(parameter.get("schema", parameter))

    def changed(self, case: Case, **changes: Any) -> Case:
        parts = ("path_parameters", "headers", "cookies", "query", "body", "media_type")
        changed: Case = self._operation.Case(**{part: getattr(case, part) for part in parts} | changes)
        return changed


def _base_path(document: Schema, servers: list[Schema] | None) -> str:
    """Of the document's own address only the path counts. The host is always the service."""
    server = servers[0] if servers else {}
    defaults = {name: str(one.get("default", "")) for name, one in server.get("variables", {}).items()}
    stated = document.get("basePath") or fill(server.get("url", ""), defaults)
    return f"/{urlsplit(stated).path.strip('./')}".rstrip("/")


def _draw(strategy: Any, count: int) -> list[Case]:
    drawn: list[Case] = []

    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def take(case: Case) -> None:
        drawn.append(case)

    with suppress(Unsatisfiable, SkipTest):
        take()
    return drawn
