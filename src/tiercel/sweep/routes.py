"""Fetches a service's OpenAPI document, and makes requests for each of its routes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

import hypothesis
import requests
import schemathesis
import yaml
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core.control import SkipTest
from schemathesis.core.deserialization import deserialize_yaml

from tiercel.agent import log
from tiercel.services.settings import fill
from tiercel.sweep import names
from tiercel.sweep.client import Caller, Client, Request
from tiercel.sweep.responses import denies, wants_login
from tiercel.sweep.schemas import Schema, Schemas, check_references
from tiercel.sweep.verdicts import Stuck

_METHODS = ("get", "head", "options", "trace", "post", "put", "patch", "delete")
Case: TypeAlias = "schemathesis.Case[Any]"
_SAMPLES = 5
_PLACES = {"path": "path_parameters", "query": "query"}
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")


def load_routes(client: Client) -> list[Route]:
    request = client.request(f"GET {client.sweep.schema}")
    response = client.send(request, Caller())
    if denies(response) and client.sweep.login:
        response = client.send(request, client.user())
    if response.status_code != 200:
        note = " The sweep follows no redirect." if response.is_redirect else ""
        raise Stuck(f"The schema was answered with {response.status_code}.{note}", client.shown(response))
    document = parse_document(response.content, "The schema")
    if not isinstance(document, dict) or not (kinds := {"openapi", "swagger"} & document.keys()):
        raise Stuck("The schema is no OpenAPI document.", client.shown(response))
    document |= {kind: str(document[kind]) for kind in kinds}  # YAML reads `swagger: 2.0` as a number
    check_references(document)
    config = schemathesis.Config()
    config.projects.default.generation.update(
        allow_x00=False, codec="ascii", with_security_parameters=False, allow_extra_parameters=False
    )
    api, schemas = schemathesis.openapi.from_dict(document, config=config), Schemas(document)
    paths = {path: schemas.resolved(item) for path, item in (document.get("paths") or {}).items() if path[:1] == "/"}
    found = [(method, path) for method in _METHODS for path in paths if method in paths[path]]
    if not found:
        raise Stuck("The schema describes no route.")
    return [Route(api, document, client, method, path) for method, path in found]


def parse_document(data: bytes, what: str) -> Any:
    """Parses JSON or YAML. YAML is read as OpenAPI asks: `no` and `on` are text, as are dates and every key."""
    try:
        return json.loads(data)
    except ValueError as error:
        try:
            return deserialize_yaml(data)
        except yaml.YAMLError as other:
            cause = error if data.lstrip()[:1] == b"{" else " ".join(str(other).split())
            raise Stuck(f"{what} is neither JSON nor YAML: {cause}.") from None


class Route:
    def __init__(self, api: Any, document: Schema, client: Client, method: str, path: str) -> None:
        self.name = f"{method.upper()} {path}"
        self.writes = method in ("post", "put", "patch", "delete")
        self._api, self.method, self.path = api, method, path
        self.schemas = schemas = Schemas(document)
        item = schemas.resolved(document["paths"][path])
        definition = item[method]
        base = _base_path(document, definition.get("servers") or item.get("servers") or document.get("servers"))
        self._base = client.origin + base
        self.address = f"{method.upper()} {base}{path}"
        """As the sweep's `login` and `reset` name a request."""
        self.limit = definition.get("x-rate-limit", item.get("x-rate-limit"))
        self._responses = definition.get("responses", {})
        listed = map(schemas.resolved, (*item.get("parameters", ()), *definition.get("parameters", ())))
        self._parameters = list({(entry.get("in"), entry.get("name")): entry for entry in listed}.values())
        content = schemas.resolved(definition.get("requestBody")).get("content", {})
        self._bodies = {kind: entry.get("schema", {}) for kind, entry in content.items()}
        if body := next((entry for entry in self._parameters if entry["in"] == "body"), None):  # Swagger 2
            kinds = definition.get("consumes") or document.get("consumes") or ["application/json"]
            self._bodies = dict.fromkeys(kinds, body["schema"])
        elif fields := {entry["name"]: entry for entry in self._parameters if entry["in"] == "formData"}:
            required = [name for name, entry in fields.items() if entry.get("required")]
            self._bodies = {key: {"properties": fields, "required": required} for key in _FORMS}
        self.takes_input = bool(self._bodies or self._parameters)
        self.operation_id = definition.get("operationId", "")
        self.shape = names.shape(path)
        self.path_names: list[str] = names.PARAMETER.findall(path)
        self.query_names = {entry["name"] for entry in self._parameters if entry["in"] == "query"}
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
        self.by_cookie = any(schemas.resolved(known.get(name)).get("in") == "cookie" for way in ways for name in way)

    def documents(self, status: int) -> bool:
        """Whether the schema lists a status, by its number or its class. `default` does not count."""
        return any(key.upper() in (str(status), f"{status // 100}XX") for key in self._responses)

    def accepts(self, response: requests.Response) -> bool:
        """Whether a response is a success. A redirect is one only if the schema lists it."""
        status, is_sent_away = response.status_code, self.protected and wants_login(response)
        return status < 300 or (status < 400 and self.documents(status) and not is_sent_away)

    def links(self) -> Iterator[tuple[str, str, Any]]:
        """The links in its successes: the target's id or name, a parameter or field there, and an expression."""
        for status, node in self._responses.items():
            response = self.schemas.resolved(node) if status.startswith(("2", "3")) else {}
            for link in map(self.schemas.resolved, (response.get("links") or response.get("x-links") or {}).values()):
                *_, path, method = ["", *unquote(link.get("operationRef", "")).split("/")]
                target = link.get("operationId") or f"{method.upper()} {path.replace('~1', '/').replace('~0', '~')}"
                fields = link["requestBody"] if isinstance(link.get("requestBody"), dict) else {}
                for name, expression in ((link.get("parameters") or {}) | fields).items():
                    yield target, name.removeprefix("path.").removeprefix("query."), expression

    def parameter(self, name: str) -> Schema:
        return next((self._plain(parameter) for parameter in self._parameters if parameter["name"] == name), {})

    def body_schema(self, case: Case) -> Schema:
        return self.schemas.plain(self._bodies.get(case.media_type))

    @property
    def field_names(self) -> list[str]:
        """The required fields at the top of its body."""
        return [name for schema in self._bodies.values() for name in self.schemas.plain(schema).get("required", ())]

    def check_responses(self) -> None:
        """Raises `Stuck` for a `$ref` that leads nowhere, for which schemathesis would let any body pass."""
        self.schemas.follow_all(self._responses)

    def request(self, case: Case) -> Request:
        return case.as_transport_kwargs(base_url=self._base)

    @cached_property
    def examples(self) -> list[Case]:
        strategies = self._operation.get_strategies_from_examples()
        return [case for strategy in strategies for case in _draw(strategy, 1)][:_SAMPLES]

    @cached_property
    def samples(self) -> list[Case]:
        """Valid requests, the likeliest to be accepted first. They are the same in every run."""
        if not (self.examples or self._drawn):
            raise Stuck("No request could be made from its schema. Give it an example.")
        return [*self.examples, *self.guesses, *self._drawn]

    @cached_property
    def guesses(self) -> list[Case]:
        """A request with 1 for each number in its path. The least that a schema allows is seldom a real id."""
        integers = {given["name"] for given in self._parameters if self._plain(given).get("type") == "integer"}
        ones = dict.fromkeys(integers.intersection(self.path_names), 1)
        first = self._drawn[:1]
        return [self.changed(case, path_parameters=(case.path_parameters or {}) | ones) for case in first if ones]

    @cached_property
    def _drawn(self) -> list[Case]:
        return _draw(self._operation.as_strategy(), _SAMPLES if self.takes_input else 1)

    def malformed(self, valid: Case) -> Iterator[tuple[str, Request]]:
        """Requests that must be refused, each after its fault. Each differs from `valid` in one place."""
        for item in (item for item in self._parameters if item["in"] in _PLACES):
            name, place = item["name"], _PLACES[item["in"]]
            given = dict(getattr(valid, place) or {})
            for how, value in self.schemas.wrong_values(self._plain(item), as_text=True):
                yield f'"{name}" {how}', self.request(self.changed(valid, **{place: given | {name: value}}))
            if item.get("required") and place == "query" and name in given:
                del given[name]
                yield f'"{name}" is missing', self.request(self.changed(valid, query=given))
        cases = [valid, *self.samples]
        for kind, schema in self._bodies.items():
            if kind.partition(";")[0].endswith("json"):
                bare = {key: item for key, item in self.request(valid).items() if key not in ("json", "data", "files")}
                bare["headers"] = {**bare["headers"], "Content-Type": kind}
                yield "the body is not JSON", bare | {"data": b'{"cut": ['}
                body = next((case.body for case in cases if isinstance(case.body, dict)), None)
                for how, value in self.schemas.wrong_bodies(schema, body):
                    yield how, bare | {"data": json.dumps(value).encode()}
            elif kind in _FORMS and (form := next((case for case in cases if case.media_type == kind), None)):
                for how, value in self.schemas.wrong_fields(schema, form.body, as_text=True):
                    yield how, self.request(self.changed(form, path_parameters=valid.path_parameters, body=value))

    def odd(self, valid: Case) -> Iterator[Request]:
        """Requests that break the schema in ways that a lenient server may accept. It must only not crash."""
        for case in _draw(self._operation.as_strategy(GenerationMode.NEGATIVE), _SAMPLES):
            parts = case.meta.components if case.meta else {}
            is_path_valid = not any(place == "path" and part.mode.is_negative for place, part in parts.items())
            if not isinstance(case.body, bytes):
                yield self.request(self.changed(case, path_parameters=valid.path_parameters) if is_path_valid else case)

    @cached_property
    def _operation(self) -> Any:
        return self._api[self.path][self.method]

    def _plain(self, parameter: Schema) -> Schema:
        return self.schemas.plain(parameter.get("schema", parameter))

    def changed(self, case: Case, **changes: Any) -> Case:
        parts = ("path_parameters", "headers", "cookies", "query", "body", "media_type")
        changed: Case = self._operation.Case(**{part: getattr(case, part) for part in parts} | changes)
        return changed


def _base_path(document: Schema, servers: list[Schema] | None) -> str:
    """Of the document's own address only the path counts. The host is always the service."""
    server = servers[0] if servers else {}
    defaults = {name: str(variable.get("default", "")) for name, variable in server.get("variables", {}).items()}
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

    with log.suppress(Unsatisfiable, SkipTest):
        take()
    return drawn
