"""The checks of one route.

A refusal proves something only if the route accepts a request that lacks the fault, so such checks ask for that too.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from itertools import chain, takewhile
from typing import Any

import requests
import schemathesis
from msgspec import structs
from schemathesis.errors import FailureGroup

from tiercel.sweep.client import TOO_MANY, WRONG, Caller, Client, Request, check_rate_limit
from tiercel.sweep.resources import Call, Resources
from tiercel.sweep.responses import denies
from tiercel.sweep.routes import Route
from tiercel.sweep.verdicts import Check, Finding, Untried

Answer = tuple[Call, requests.Response]
_STALE = (404, 409, 410)
_UNDELETED = (*_STALE, 400, 422, 423)
_NO_TOKEN = (400, 401, 403, 419, 422)
_UNREAD = (401, 403, 404, 405, 415)
"""Statuses that a server gives before it looks at any input."""
_CONFORMANCE = ("content_type_conformance", "response_headers_conformance", "response_schema_conformance")


class RouteChecks:
    def __init__(self, client: Client, resources: Resources, route: Route) -> None:
        self._client, self._resources, self._route = client, resources, route
        self._answered: list[Answer] = []
        self._unsent: Iterator[Answer] | None = None

    def __iter__(self) -> Iterator[Check]:
        """The checks that apply. Refusals come first, since an accepted request may use up what it names."""
        route, login = self._route, self._client.sweep.login
        # With no token and no header, whatever the login gives is a cookie.
        by_cookie = route.by_cookie or bool(login and not (login.token or login.headers))
        due = {
            "auth": route.protected and self._auth,
            "malformed": route.takes_input and self._malformed,
            "csrf": route.protected and route.writes and by_cookie and self._csrf,
            "contract": self._contract,
            "rate-limit": route.limit is not None and self._rate_limit,
        }
        return (Check(route.name, name, make) for name, make in due.items() if make)

    def _first(self, *, anew: bool = False) -> Call:
        route = self._route
        if route.method == "delete":
            return self._resources.for_deleting(route, anew=anew)
        return self._resources.call(route, route.samples[0], anew=anew)

    def _request(self, call: Call) -> Request:
        return (self._route.logs_in and self._client.login_request()) or call.request

    def _calls(self) -> Iterator[Call]:
        """Valid requests: first with real ids, then with those of the schema's examples and made-up ones."""
        route, resources = self._route, self._resources
        yield (first := self._first())
        if route.logs_in:
            return
        if route.method == "delete":
            yield from resources.leftovers(route)
        else:
            yield from (resources.call(route, case) for case in route.samples[1:])
        if route.method in ("post", "put", "patch"):
            unused = Call(route, first.case, anew=True)
            yield from takewhile(lambda _: not self._is_settled(), resources.ordinary(route, unused))
        # A small number may well be the id of something that the sweep did not create, such as its own account.
        spared = route.guesses if first.subject and route.writes else []
        yield from (
            Call(route, case, has_doubt=True) for case in route.samples if not any(case is guess for guess in spared)
        )

    def _is_settled(self) -> bool:
        """Whether another valid request would show nothing new."""
        return any(self._route.accepts(response) or denies(response) for _, response in self._answered)

    def _send_each(self) -> Iterator[Answer]:
        sent: list[Request] = []
        may_renew = True
        for call in self._calls():
            if (request := self._request(call)) in sent and not (call.subject and self._route.method == "delete"):
                continue
            sent.append(request)
            response = self._resources.send(call, request)
            may_be_stale = response.status_code in (_UNDELETED if self._route.method == "delete" else _STALE)
            if may_renew and may_be_stale and call.resources and not self._is_settled():
                # Another route may have renamed, closed or removed what it names.
                may_renew, call = False, self._renewed(call)
                response = self._resources.send(call)
            yield call, response

    def _renewed(self, call: Call) -> Call:
        if self._route.method == "delete":
            return self._first(anew=True)
        return self._resources.call(self._route, call.case, anew=True)

    def _answers(self) -> Iterator[Answer]:
        """The answers to the valid requests. Each is sent once, whichever check asks first."""
        yield from [*self._answered]
        unsent, self._unsent = self._unsent or self._send_each(), None  # after a failure, the next check starts again
        for answer in unsent:
            self._answered.append(answer)
            self._unsent = unsent
            yield answer
            self._unsent = None
        self._unsent = unsent

    def _shown(self, response: requests.Response) -> str:
        return self._client.shown(response, is_login=self._route.logs_in)

    def _require_acceptance(self, so: str = "") -> None:
        for _, response in self._answers():
            if self._route.accepts(response):
                return
            if response.status_code >= 500:
                raise Untried(f"it answers a valid request with {response.status_code}{so}; see its `contract` case")
        self._require_found()
        call, response = self._answered[0]
        raise call.why_refused(response, so)

    def _require_found(self) -> None:
        """Fails if the service has lost what it has just created, even if it knows an example."""
        real = [(call, response) for call, response in self._answered if call.subject and not call.has_doubt]
        if not any(self._route.accepts(response) for _, response in real):
            for call, response in real:
                if call.subject and response.status_code in (404, 410):
                    made = call.subject
                    problem = f"It answers {response.status_code} for what {made.origin.route.name} has just created."
                    raise Finding(problem, f"{self._client.shown(made.response)}\n{self._shown(response)}")

    def _as_stranger(self, call: Call, caller: Caller) -> requests.Response:
        response = self._client.send(self._request(call), caller)
        if call.resources and response.status_code == 404:  # it may look the resource up before its guard
            call = self._renewed(call)
            response = self._client.send(call.request, caller)
        if self._route.accepts(response):
            self._resources.note(call, response)
        return response

    def _auth(self) -> None:
        route = self._route
        for who, caller in self._client.strangers().items():
            others = (self._resources.call(route, case) for case in route.samples[1:])
            for call in chain([self._first()], others):
                response = self._as_stranger(call, caller)
                if response.status_code not in (400, 404, 422):  # another request may get as far as the guard
                    break
            if not denies(response):
                raise Finding(f"A caller with {who} got {response.status_code}, not 401 or 403.", self._shown(response))

    def _csrf(self) -> None:
        client, call = self._client, self._first()
        user = client.user(anew=True)
        if not user.cookies:
            raise Untried("it takes a cookie, and the sweep's `login` gets none")
        browser = Caller(cookies=user.cookies)
        forgeries = {"no": browser}
        if user.csrf:
            forgeries["a wrong"] = structs.replace(browser, csrf=dict.fromkeys(user.csrf, WRONG))
        refusals = set()
        for which, caller in forgeries.items():
            response = self._as_stranger(call, caller)
            refusals.add(status := response.status_code)
            if status not in _NO_TOKEN:
                problem = f"A write with the session's cookie and {which} CSRF token got {status}, not 403."
                raise Finding(problem, self._shown(response))
        if all(response.status_code in refusals for _, response in self._answers()):
            if (status := self._answered[0][1].status_code) in (400, 422):
                self._require_acceptance(", with or without a CSRF token")
            raise Untried(f"it answers {status} with or without a CSRF token; check `login.csrf` and the user's rights")

    def _malformed(self) -> None:
        valid = self._first()
        if self._goes_unread(valid):
            self._require_acceptance(", so it may have read no input")
            # If what it named was gone, that alone may have been refused.
            if valid.resources and any(call.anew for call, _ in self._answered):
                self._goes_unread(self._first())

    def _goes_unread(self, valid: Call) -> bool:
        """Sends malformed input, which must be refused. Whether any refusal may have had another cause."""
        sure, statuses = list(self._route.malformed(valid.case)), []
        for how, request in [*sure, *(("", request) for request in self._route.odd(valid.case))]:
            response = self._client.as_user(request, protected=self._route.protected)
            if self._route.accepts(response) and request["url"] == valid.request["url"]:
                self._resources.note(valid, response)
            statuses.append(status := response.status_code)
            if status >= 500 or (how and status < 400):
                what = f"Malformed input ({how or 'drawn against its schema'})"
                raise Finding(f"{what} got {status}, not a 4xx.", self._shown(response))
        if not statuses:
            raise Untried("its schema rules out no input")
        return any(status in _UNREAD for status in statuses[: len(sure) or None])

    def _contract(self) -> None:
        self._route.check_responses()
        schemathesis.checks.load_all_checks()
        for call, response in self._answers():
            status, shown = response.status_code, self._shown(response)
            if status >= 500:
                raise Finding(f"A valid request got {status}.", shown)
            # Few schemas list each way in which a made-up id or name can be refused. That excuses no absent route.
            is_absent = status == 405 or (status == 404 and not self._route.takes_input)
            if is_absent and not self._route.documents(status):
                raise Finding(f"The schema has this route, but the service answers {status}.", shown)
            names = (*_CONFORMANCE, "status_code_conformance") if status < 400 else _CONFORMANCE
            try:
                call.case.validate_response(response, checks=[getattr(schemathesis.checks, name) for name in names])
            except FailureGroup as group:
                failure: Any = group.exceptions[0]
                reason = failure.message.strip().partition("\n")[0]
                detail = "" if self._route.logs_in else f"{failure.message}\n\n{shown}"
                raise Finding(f"{failure.title}{'' if self._route.logs_in else f': {reason}'}", detail) from None
        self._require_found()
        self._require_acceptance()

    def _rate_limit(self) -> None:
        request, protected = self._request(self._first()), self._route.protected
        if self._client.sweep.login:
            self._client.user()  # now, or the login could be counted

        def burst() -> Generator[bool, None, None]:
            while True:
                yield self._client.as_user(request, protected=protected, may_be_limited=True).status_code == TOO_MANY

        check_rate_limit(self._client, self._route.limit, burst)
