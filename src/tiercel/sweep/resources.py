"""The resources that the sweep has created, and requests that name them.

Each is made when a check first needs it, so a case that is selected alone is as good as one in a whole sweep.
"""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

import requests
from schemathesis import Response
from schemathesis.errors import InvalidSchema
from schemathesis.generation.stateful.state_machine import StepOutput
from schemathesis.specs.openapi import expressions

from tiercel.agent import log
from tiercel.sweep import ids, names
from tiercel.sweep.client import Client, Request
from tiercel.sweep.relations import Relations, Source
from tiercel.sweep.responses import denies
from tiercel.sweep.routes import Case, Route
from tiercel.sweep.schemas import Schema
from tiercel.sweep.verdicts import Finding, Stuck, Untried

_MOST_CRASHES = 2
_MOST_PROBES = 4
_GIVE = "give that parameter an OpenAPI link, or an example that exists"


@dataclass(eq=False)
class Resource:
    origin: Call
    response: requests.Response
    body: Any
    """What the service shows of it."""
    uses: set[Resource]
    """Those that cannot be deleted before it."""
    keys: dict[str, ids.Id | None] = field(default_factory=dict)
    is_deleted: bool = False
    resists: bool = False
    """Whether a request to delete it was refused."""


@dataclass(eq=False)
class Call:
    """A valid request, and what it names."""

    route: Route
    case: Case
    resources: dict[Route, Resource] = field(default_factory=dict)
    """By the route that gave each, with their own parents."""
    offered: dict[Route, Resource] = field(default_factory=dict)
    """Those that it takes if it needs one from that route."""
    anew: bool = False
    """Whether any other that it needs is created for it."""
    subject: Resource | None = None
    """The one that it reads, changes or deletes."""
    has_doubt: bool = False
    """Whether an id in it may name nothing."""
    lacks: list[Finding | Untried] = field(default_factory=list)
    """Why it has no real value for an id."""

    @property
    def request(self) -> Request:
        return self.route.request(self.case)

    def why_refused(self, response: requests.Response, so: str = "") -> Finding | Untried:
        """The verdict on a route that accepted no request, with advice that fits its answer."""
        status = response.status_code
        failed = next((lack for lack in self.lacks if isinstance(lack, Finding)), None)
        if denies(response):
            advice = "give the sweep a `login` that has the right to it"
        elif status < 400:
            advice = "list that redirect in its schema if it is meant"
        elif self.lacks and (failed or status == 404 or not self.route.field_names):
            return failed or self.lacks[0]
        elif status == 404 and self.resources:
            source = [*self.resources][-1].name
            advice = (
                f"the id from {source} may be the wrong one: give it an example that exists, or an OpenAPI link"
                if self.has_doubt
                else f"it has nothing yet for what {source} has just created: give it an example for which it has"
            )
        elif not self.route.takes_input or status == 405:
            advice = "fix the route, or `skip` it"
        else:
            advice = (
                "make its example one that the service takes" if self.route.examples else "give its schema an example"
            )
        return Untried(f"it accepted none of the sweep's requests ({status}){so}; {advice}")


class Resources:
    def __init__(self, client: Client, relations: Relations) -> None:
        self._client, self._relations = client, relations
        self._known: dict[Route, list[Resource]] = {}
        """The first of each route is the one to use."""
        self._refused: dict[tuple[Route, frozenset[Resource]], Finding | Untried] = {}
        self._making: set[Route] = set()
        self._serials = itertools.count(1, 10)

    def call(self, route: Route, case: Case, *, anew: bool = False, within: Call | None = None) -> Call:
        """`case` with real ids: of new resources if `anew`, and of those that `within` names before any other."""
        call = Call(route, case, offered=within.offered | within.resources if within else {}, anew=anew)
        path = self._path(call)
        query = dict(case.query or {})
        query |= {name: None for name in self._relations.linked(route) if name in route.query_names - query.keys()}
        query = {name: self._referring(call, name, route.parameter(name), value) for name, value in query.items()}
        body = self._referring(call, "", route.body_schema(case), case.body)
        if isinstance(body, dict) and call.subject:  # an update leaves the key as it is
            body |= {name: key.value for name, key in call.subject.keys.items() if key and name in body}
        call.case = route.changed(case, path_parameters=path, query=query, body=body)
        if filler := self._relations.filler(route):
            call.case = self._filled(call, filler)
        return call

    def for_deleting(self, route: Route, *, anew: bool = False) -> Call:
        """A request to delete a resource that no other needs. Its dependants are deleted first, or it is new."""
        call = self.call(route, route.samples[0], anew=anew)
        if call.subject and not self._free(call.subject) and not anew:
            return self.for_deleting(route, anew=True)
        return call

    def leftovers(self, route: Route) -> Iterator[Call]:
        """A request for each resource that this route can still delete."""
        creator = self._relations.creator(route)
        for resource in [*self._known.get(creator, ())] if creator else ():
            if not (resource.is_deleted or resource.resists) and (call := self._deletion(route, resource)):
                yield call

    def send(self, call: Call, request: Request | None = None) -> requests.Response:
        """Sends a call as the user, and notes the outcome. `request` replaces the call's own."""
        response = self._client.as_user(request or call.request, protected=call.route.protected)
        self.note(call, response)
        return response

    def note(self, call: Call, response: requests.Response) -> Resource | None:
        """Takes account of what an answer has created or deleted."""
        route, is_accepted, uses = call.route, call.route.accepts(response), set(call.resources.values())
        if route.method == "delete" and call.subject:
            call.subject.is_deleted |= is_accepted
            call.subject.resists = not is_accepted and not denies(response)
        elif is_accepted and route.writes and route.method != "post" and call.subject:
            call.subject.uses |= uses - {call.subject}
        elif is_accepted and route.method in ("post", "put"):
            self._known.setdefault(route, []).append(made := Resource(call, response, ids.received(response), uses))
            return made
        return None

    def ordinary(self, route: Route, within: Call | None = None) -> Iterator[Call]:
        """Requests to try in turn until one is accepted. What was drawn is odd, and an example may be taken."""
        first, serial = route.samples[0], next(self._serials)
        schemas, schema = route.schemas, route.body_schema(first)

        def new(serial: int) -> Case:
            path, name = dict(first.path_parameters or {}), route.own_parameter
            if name in path:
                path[name] = schemas.renewed(route.parameter(name), path[name], serial, "id")
            return route.changed(first, path_parameters=path, body=schemas.renewed(schema, first.body, serial))

        bodies = schemas.each_field_renewed(schema, first.body, serial + 5) if route.examples else ()
        fields = [route.changed(first, body=body) for body in bodies]
        examples = [] if self._known.get(route) else route.examples
        # The last is for a service that still holds what an earlier sweep left.
        last = new(secrets.randbelow(10**6))
        for case in [*examples, new(serial), *fields, *route.samples, last]:
            within = self.call(route, case, anew=bool(within and within.anew), within=within)
            yield within

    def _path(self, call: Call) -> dict[str, Any]:
        route, values = call.route, dict(call.case.path_parameters or {})
        made_up = set(route.path_names)
        for name in route.path_names:
            sources = self._relations.of_parameter(route, name)
            if found := self._find(call, sources, name, route.parameter(name), values):
                source, resource, key = found
                shared = _shared(resource.origin, route)
                values |= shared | {name: quote(str(key.value), safe="")}
                made_up -= {name, *shared}
                if name == route.own_parameter:
                    was_created = resource.response.status_code == 201
                    is_there = resource.response.status_code != 202 and (source.is_certain or was_created)
                    call.subject, call.has_doubt = resource, call.has_doubt or not (is_there and key.is_certain)
                elif not (source.is_certain and key.is_certain):
                    call.has_doubt = True
            elif not sources:
                call.lacks.append(Untried(f'no route that the sweep may use gives a value for "{name}"; {_GIVE}'))
        call.has_doubt |= bool(made_up)
        return values

    def _filled(self, call: Call, filler: Route) -> Case:
        """Has something put where the call reads."""
        if filler in self._making or (call.subject and call.subject.origin.route is filler):
            return call.case
        if (resource := self._resource(call, filler)) is None:
            return call.case
        if not call.route.own_parameter and call.route.path_names:
            call.subject = resource
            call.has_doubt |= resource.response.status_code == 202
        return call.route.changed(
            call.case, path_parameters=(call.case.path_parameters or {}) | _shared(resource.origin, call.route)
        )

    def _referring(self, call: Call, name: str, node: Any, value: Any) -> Any:
        """`value`, with a real id wherever a field's name refers to a resource."""
        schema = call.route.schemas.plain(node)
        if isinstance(value, dict):
            fields = schema.get("properties", {})
            return {key: self._referring(call, key, fields.get(key), item) for key, item in value.items()}
        if value == [] and call.route.writes:  # many services want one, though their schema does not say so
            items = call.route.schemas.plain(schema.get("items"))
            blank = {"integer": 0, "string": ""}.get(items.get("type", ""))
            return [] if (real := self._referring(call, name, items, blank)) in (blank, None) else [real]
        if isinstance(value, list):
            filled = [self._referring(call, name, schema.get("items"), item) for item in value]
            return filled[:1] if filled != value and not isinstance(value[0], dict) else filled
        is_linked = name in self._relations.linked(call.route)
        if not name or "enum" in schema or not (is_linked or type(value) in (int, str)):
            return value
        if call.route.writes and names.folded(name) in names.KEYS and call.route.method != "delete":
            return value  # its own
        sources = self._relations.of_field(call.route, name)
        if not (is_linked or names.is_key(name) or isinstance(value, int) or schema.get("format")):
            sources = []  # free text
        if found := self._find(call, sources, name, schema):
            call.has_doubt |= not found[2].is_certain
            return found[2].value
        call.has_doubt |= names.is_key(name) or bool(sources)
        return value

    def _find(
        self, call: Call, sources: list[Source], name: str, schema: Schema, beside: dict[str, Any] | None = None
    ) -> tuple[Source, Resource, ids.Id] | None:
        """A real id for `name`, and where it is from. For a path's parameter, `beside` holds the other ones."""
        before = len(call.lacks)
        for source in sources:
            if source.route is call.route or (resource := self._resource(call, source.route)) is None:
                continue
            if source.link is not None:
                key = _linked(resource, source.link)
            elif beside is None:
                key = next(iter(self._candidates(resource, name, schema)), None)
            else:
                if name not in resource.keys:
                    resource.keys[name] = self._probed(resource, call.route, name, beside)
                key = resource.keys[name]
            if key:
                del call.lacks[before:]
                return source, resource, key
            call.lacks.append(Untried(f'the answer to {source.route.name} has no value for "{name}"; {_GIVE}'))
        return None

    def _candidates(self, resource: Resource, name: str, schema: Schema) -> list[ids.Id]:
        origin, response = resource.origin, resource.response
        if own := origin.route.own_parameter:
            chosen = ids.fitted(unquote(str((origin.case.path_parameters or {})[own])), schema)
            return [] if chosen is None else [ids.Id(chosen)]
        noun, request, location = origin.route.noun, ids.sent(response), response.headers.get("Location", "")
        found = ids.candidates(name, schema, noun, resource.body, request, location)
        if not any(key.is_certain for key in found) and origin.route.writes and (entry := self._listed(resource)):
            found = ids.candidates(name, schema, noun, entry, request, location)
        return found

    def _listed(self, resource: Resource) -> Any:
        """Its entry in its list, for a service that answers a creation with no id."""
        route, given = resource.origin.route, ids.sent(resource.response)
        if not (isinstance(given, dict) and given and (reader := self._relations.reader(route.path))):
            return None
        case = reader.changed(reader.samples[0], path_parameters=_shared(resource.origin, reader))
        for entry in reversed(ids.entries(ids.received(self.send(Call(reader, case))))):
            if (shown := given.keys() & entry.keys()) and all(entry[key] == given[key] for key in shown):
                return entry
        return None

    def _probed(self, resource: Resource, route: Route, name: str, beside: dict[str, Any]) -> ids.Id | None:
        """Where several fields could be the key, the one by which the service finds the resource."""
        found = self._candidates(resource, name, route.parameter(name))
        reader = self._relations.reader(route.path.partition(f"{{{name}}}")[0] + "{id}")
        if reader and sum(option.is_certain for option in found) != 1 and len(found) > 1:
            known = beside | _shared(resource.origin, route)
            parents = dict(zip(reader.path_names[:-1], map(known.get, route.path_names), strict=False))
            for key in found[:_MOST_PROBES]:
                path = parents | {reader.path_names[-1]: quote(str(key.value), safe="")}
                response = self.send(Call(reader, reader.changed(reader.samples[0], path_parameters=path)))
                if response.status_code not in (400, 404, 422):
                    return key
        return next(iter(found), None)

    def _resource(self, call: Call, source: Route) -> Resource | None:
        """A resource from `source` with the same parents as the call's others. It is added to the call."""
        if source not in call.resources:
            usable = (made for made in self._known.get(source, ()) if not made.is_deleted and _belongs(made, call))
            old = next(usable, None)
            is_due = source not in call.offered and (call.anew or not old)
            if (resource := call.offered.get(source) or (self._make(source, call) if is_due else None) or old) is None:
                return None
            call.resources |= resource.origin.resources | {source: resource}
        return call.resources[source]

    def _make(self, route: Route, asking: Call) -> Resource | None:
        if route in self._making:
            return None
        attempt = route, frozenset((asking.offered | asking.resources).values())
        if attempt not in self._refused:
            self._making.add(route)
            try:
                resource = self._create(route, asking) if route.writes else self._borrow(route, asking)
                others = (made for made in self._known.get(route, ()) if made is not resource)
                self._known[route] = [resource, *others]
                return resource
            except (Finding, Untried, InvalidSchema) as why:
                log.debug("%s gave no resource (%s)", route.name, type(why).__name__)
                self._refused[attempt] = _blaming(route, why)
            finally:
                self._making.remove(route)
        asking.lacks.append(self._refused[attempt])
        return None

    def _create(self, route: Route, asking: Call) -> Resource:
        refusals: list[tuple[Call, requests.Response]] = []
        for call in self.ordinary(route, asking):
            if any(call.request == earlier.request for earlier, _ in refusals):
                continue
            response = self._client.as_user(call.request, protected=route.protected)
            if resource := self.note(call, response):
                return resource
            refusals.append((call, response))
            crashes = [answer for _, answer in refusals if answer.status_code >= 500]
            if denies(response) or len(crashes) == _MOST_CRASHES:
                break
        if crashes:
            raise Finding(f"It answered {crashes[0].status_code}.", self._client.shown(crashes[0]))
        call, response = refusals[0]
        raise call.why_refused(response)

    def _borrow(self, route: Route, asking: Call) -> Resource:
        call = self.call(route, route.samples[0], within=asking)
        response = self.send(call)
        if response.status_code >= 500:
            raise Finding(f"It answered {response.status_code}.", self._client.shown(response))
        body = ids.received(response)
        if not (route.accepts(response) and (shown := ids.entries(body) or (isinstance(body, dict) and [body]))):
            raise Untried(f"it listed nothing ({response.status_code}); put something there before the sweep")
        return Resource(call, response, shown[0], set())

    def _free(self, resource: Resource, above: frozenset[Resource] = frozenset()) -> bool:
        """Deletes the resources that depend on this one. Returns False if any stays."""
        above |= {resource}
        users = [
            other for made in self._known.values() for other in made if resource in other.uses and other not in above
        ]
        for user in users:
            route = self._relations.deleter(user.origin.route)
            if route and not (user.is_deleted or user.resists) and (call := self._deletion(route, user, above)):
                with suppress(Finding):  # its own route's case will tell; the text may hold a credential
                    self.send(call)
            if not user.is_deleted:
                return False
        return True

    def _deletion(self, route: Route, resource: Resource, above: frozenset[Resource] = frozenset()) -> Call | None:
        within = Call(route, route.samples[0], resource.origin.resources | {resource.origin.route: resource})
        call = self.call(route, route.samples[0], within=within)
        return call if call.subject is resource and self._free(resource, above) else None


def _belongs(resource: Resource, call: Call) -> bool:
    chosen, parents = call.offered | call.resources, resource.origin.resources
    return all(chosen.get(route, parent) is parent and not parent.is_deleted for route, parent in parents.items())


def _shared(origin: Call, route: Route) -> dict[str, Any]:
    """The values in a call's path, under another route's names, as far as the two paths are the same."""
    values = origin.case.path_parameters or {}
    shared: dict[str, Any] = {}
    for theirs, ours in zip(origin.route.path.split("/"), route.path.split("/"), strict=False):
        if names.shape(theirs) != names.shape(ours):
            break
        pairs = zip(names.PARAMETER.findall(ours), names.PARAMETER.findall(theirs), strict=True)
        shared |= {name: values[other] for name, other in pairs if other in values}
    return shared


def _linked(resource: Resource, expression: Any) -> ids.Id | None:
    output = StepOutput(Response.from_requests(resource.response, verify=True), resource.origin.case)
    with suppress(ValueError):  # the answer is no JSON, or the link no expression
        if isinstance(value := expressions.evaluate(expression, output), (int, str)):
            return ids.Id(value)
    return None


def _blaming(route: Route, why: Exception) -> Finding | Untried:
    if isinstance(why, Untried):
        return Untried(f"it needs {route.name}: {why}")
    return Stuck(f"It needs {route.name}, which failed. {why}", why.detail if isinstance(why, Finding) else "")
