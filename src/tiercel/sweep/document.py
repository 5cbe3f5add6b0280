"""Fetches a service's OpenAPI document, and finds its routes."""

from __future__ import annotations

import json
from typing import Any

import schemathesis
import yaml
from schemathesis.core.deserialization import deserialize_yaml

from tiercel.sweep.answers import denies
from tiercel.sweep.client import Caller, Client
from tiercel.sweep.routes import Route
from tiercel.sweep.shapes import Shapes, check_references
from tiercel.sweep.verdicts import Stuck

_METHODS = ("get", "head", "options", "trace", "post", "put", "patch", "delete")


def load_routes(client: Client) -> list[Route]:
    request = client.request(f"GET {client.sweep.schema}")
    response = client.send(request, Caller())
    if denies(response) and client.sweep.login:
        response = client.send(request, client.user())
    if response.status_code != 200:
        note = " The sweep follows no redirect." * response.is_redirect
        raise Stuck(f"The schema was answered with {response.status_code}.{note}", client.shown(response))
    document = parsed(response.content, "The schema")
    if not isinstance(document, dict) or not (kinds := {"openapi", "swagger"} & document.keys()):
        raise Stuck("The schema is no OpenAPI document.", client.shown(response))
    document |= {kind: str(document[kind]) for kind in kinds}  # YAML reads `swagger: 2.0` as a number
    check_references(document)
    config = schemathesis.Config()
    config.projects.default.generation.update(
        allow_x00=False, codec="ascii", with_security_parameters=False, allow_extra_parameters=False
    )
    api, shapes = schemathesis.openapi.from_dict(document, config=config), Shapes(document)
    paths = {path: shapes.resolved(item) for path, item in (document.get("paths") or {}).items() if path[:1] == "/"}
    found = [Route(api, document, client, one, path) for one in _METHODS for path in paths if one in paths[path]]
    if not found:
        raise Stuck("The schema describes no route.")
    return found


def parsed(data: bytes, what: str) -> Any:
    """YAML is read as OpenAPI asks: `no` and `on` are text, as are dates and every key."""
    try:
        return json.loads(data)
    except ValueError as error:
        try:
            return deserialize_yaml(data)
        except yaml.YAMLError as other:
            cause = error if data.lstrip()[:1] == b"{" else " ".join(str(other).split())
            raise Stuck(f"{what} is neither JSON nor YAML: {cause}.") from None
