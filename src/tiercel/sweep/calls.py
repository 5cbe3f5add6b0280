"""A request with real ids in it, and the resources that those name."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import requests

from tiercel.sweep import ids
from tiercel.sweep.answers import denies
from tiercel.sweep.client import Request
from tiercel.sweep.routes import Case, Route
from tiercel.sweep.verdicts import Finding, Untried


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
        """For a route that accepted no request. The advice fits the answer."""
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
