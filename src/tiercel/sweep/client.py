"""The sweep's only way to its service: no proxy, no redirect, and no connection to anything else."""

from __future__ import annotations

import json
import os
import re
import socket
import sys
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import requests
from msgspec import Struct

from tiercel.agent import log
from tiercel.agent.masking import Mask
from tiercel.config.schema import Sweep
from tiercel.services.readiness import port_of
from tiercel.services.settings import fill, placeholders
from tiercel.sweep.responses import Output, denies, exchange, wants_login
from tiercel.sweep.verdicts import Finding, Stuck, Untried

Request = dict[str, Any]
"""The arguments of `requests.request`."""
TOO_MANY = 429
WRONG = "made-up-by-the-sweep"


def fence(origin: str) -> None:
    """From here on this process reaches only that host and port, whatever a library makes of a schema or an answer."""
    parts = urlsplit(origin)
    addresses = {found[4][:2] for found in socket.getaddrinfo(parts.hostname, port_of(parts), type=socket.SOCK_STREAM)}

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        looks_away = event == "socket.getaddrinfo" and arguments[0] != parts.hostname
        if looks_away or (event == "socket.connect" and tuple(arguments[1][:2]) not in addresses):
            raise PermissionError(f"The sweep goes nowhere but to {origin}.")

    sys.addaudithook(hook)


class Session(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self.trust_env = False

    def get_redirect_target(self, resp: requests.Response) -> None:
        return None


class Caller(Struct):
    """The credentials that a request is sent with. A stranger has none."""

    headers: dict[str, str] = {}
    cookies: dict[str, str] = {}
    token: str | None = None
    csrf: dict[str, str] = {}
    """The header that proves a write to be the user's own."""

    def forged(self) -> Caller:
        """The same kinds of credentials, made up."""
        headers = {name: " ".join([*value.split()[:-1][:1], WRONG]) for name, value in self.headers.items()}
        cookies = {name: cookie if cookie in self.csrf.values() else WRONG for name, cookie in self.cookies.items()}
        return Caller(headers, cookies, self.token and WRONG, self.csrf)


class Client:
    def __init__(self, origin: str, sweep: Sweep, output: Output) -> None:
        self.output = output
        self._logged: WeakKeyDictionary[requests.Response, str] = WeakKeyDictionary()
        self.origin = origin
        self.sweep = sweep
        self._user: Caller | None = None
        self._has_logged_in = False
        self._may_be_out = False
        """Whether a request was accepted since the login, which may have ended its session."""
        self._credentials: set[str] = set()

    def masked(self, text: str) -> str:
        """The text without what the login sent or received, which a server may repeat."""
        return Mask(self._credentials)(text)

    def shown(self, response: requests.Response, *, is_login: bool = False) -> str:
        """The exchange, unless it holds credentials; and for a 5xx, what the service wrote."""
        return "\n".join(filter(None, ["" if is_login else exchange(response), self._logged.get(response)]))

    def request(self, route: str) -> Request:
        method, _, path = route.partition(" ")
        return {"method": method, "url": self.origin + path}

    def send(self, request: Request, caller: Caller, *, may_be_limited: bool = False) -> requests.Response:
        response = self._send(request, caller, is_in_burst=may_be_limited)
        if response.status_code == TOO_MANY and not may_be_limited:
            if not self.sweep.reset:
                raise Stuck("A rate limit got in the way. Give the sweep a `reset` request.", self.shown(response))
            log.debug("a rate limit got in the way, so the sweep resets it and sends again")
            self.reset()
            if (response := self._send(request, caller)).status_code == TOO_MANY:
                raise Stuck(f"{self.sweep.reset} did not clear the rate limit.", self.shown(response))
        return response

    def as_user(self, request: Request, *, protected: bool, may_be_limited: bool = False) -> requests.Response:
        """Sends a request as the user, and logs in again if the session has ended."""
        caller = self.user() if protected or self.sweep.login else Caller()
        response = self.send(request, caller, may_be_limited=may_be_limited)
        if protected and (wants_login(response) or (response.status_code == 403 and self._may_be_out)):
            response = self.send(request, self.user(anew=True), may_be_limited=may_be_limited)
            if response.status_code == 401:
                raise Stuck("It refused the credentials of the sweep's `login`.", self.shown(response))
        self._may_be_out |= response.ok
        return response

    def user(self, *, anew: bool = False) -> Caller:
        if self.sweep.login is None:
            raise Untried("it is protected, and the sweep has no `login`")
        if self._user is None or anew:
            self._user = self._log_in()
        return self._user

    def strangers(self) -> dict[str, Caller]:
        """The callers that a protected route must refuse, by a description of their credentials."""
        forged = {"made-up credentials": self.user().forged()} if self.sweep.login else {}
        return {"no credentials": Caller(), **forged}

    def login_request(self) -> Request | None:
        login = self.sweep.login
        if not (login and login.request):
            return None
        return self.request(login.request) | {"json": self._filled(login.json), "data": self._filled(login.form)}

    def reset(self) -> None:
        if self.sweep.reset:
            caller = self._user or Caller(self._filled(self.sweep.login.headers) if self.sweep.login else {})
            response = self._send(self.request(self.sweep.reset), caller)
            if denies(response) and self.sweep.login:
                self._user = self._log_in(may_be_limited=True)
                response = self._send(self.request(self.sweep.reset), self._user)
            if response.status_code >= 300:
                raise Stuck(f"The sweep's reset, {self.sweep.reset}, failed.", self.shown(response))

    def _log_in(self, *, may_be_limited: bool = False) -> Caller:
        login = self.sweep.login
        assert login
        caller = Caller(self._filled(login.headers))
        log.debug("logging in")
        self._may_be_out = False
        if (request := self.login_request()) is None:
            return caller
        response = self.send(request, caller, may_be_limited=may_be_limited)
        if response.status_code >= 400:
            hint = " If a swept route has changed that account, `skip` it." if self._has_logged_in else ""
            problem = f"The sweep's login, {login.request}, was answered with {response.status_code}.{hint}"
            raise Stuck(problem, self.shown(response, is_login=True))
        self._has_logged_in = True
        caller.cookies = {cookie.name: cookie.value or "" for cookie in response.cookies}
        self._credentials.update(caller.cookies.values())
        if login.token:
            caller.token = _field(response, login.token, "token")
            caller.headers["Authorization"] = f"Bearer {caller.token}"
        if login.csrf:
            caller.csrf = {login.csrf_header: caller.cookies.get(login.csrf) or _field(response, login.csrf, "csrf")}
        self._credentials.update([caller.token or "", *caller.csrf.values()])
        if not (caller.headers or caller.cookies):
            raise Stuck(f"The sweep's login, {login.request}, set no cookie. Name its token's field in `login.token`.")
        return caller

    def _filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._filled(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._filled, value))
        if not isinstance(value, str):
            return value
        for name in placeholders(value):
            if name not in os.environ:
                raise Stuck(f"The sweep's login needs the variable {name}, which is not set.")
            self._credentials.add(os.environ[name])
        return fill(value, os.environ)

    def _send(self, request: Request, caller: Caller, *, is_in_burst: bool = False) -> requests.Response:
        headers = {**request.get("headers", {}), **caller.headers, **caller.csrf}
        cookies = {**(request.get("cookies") or {}), **caller.cookies}
        told: Request = request | {"headers": headers | {"Connection": "close"}, "cookies": cookies}
        mark = self.output.mark()
        try:
            # No connection is used twice: a server may hang up without saying so, and the next request would be blamed.
            with Session() as session:
                response = session.request(**told, timeout=self.sweep.timeout)
        except requests.Timeout:
            raise Finding(f"It gave no answer in {self.sweep.timeout:g} s.", self.output.since(mark)) from None
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
            sent = f"> {request['method']} {urlsplit(request['url']).path}"
            raise Finding("The connection failed.", f"{sent}\n{error}\n{self.output.since(mark)}") from None
        if response.status_code >= 500 and not is_in_burst:  # a wait would outlast a rate limit's window
            self._logged[response] = self.output.since(mark)
        return response


def _field(response: requests.Response, path: str, key: str) -> str:
    try:
        value = response.json()
        for name in path.split("."):
            value = value[name]
    except (ValueError, LookupError, TypeError):
        raise Stuck(f'The answer to the login has no "{path}", which `login.{key}` names.') from None
    return str(value)


def check_rate_limit(client: Client, stated: Any, burst: Callable[[], Generator[bool, None, None]]) -> None:
    """Checks that a declared limit is enforced. Each step of `burst` sends once, and yields whether it was refused."""
    limit, reset = _declared_limit(stated), client.sweep.reset
    for attempt in range(2):  # the first may lie across the end of a window
        client.reset()
        with closing(burst()) as refusals:
            accepted = next((sent for sent, refused in enumerate(islice(refusals, limit + 1)) if refused), None)
        if accepted == 0 and reset:
            raise Stuck(f"It refused the first request after {reset}, which should have cleared its limit.")
        if accepted == 0 and not attempt:
            raise Untried("it refused the first request, as another limit may have; give the sweep a `reset`")
        if accepted is not None:
            return client.reset()
    raise Finding(f"Its limit is {limit}, but request {limit + 1} was not refused for that.")


def _declared_limit(stated: Any) -> int:
    """The number of requests in 5, "5/minute" or {"limit": 5}."""
    number = stated.get("limit") if isinstance(stated, dict) else stated
    if (found := re.match(r"[1-9]\d{0,3}(?![\d.]|,\d)", str(number))) is None:
        raise Stuck(f"Its rate limit, {json.dumps(stated)}, does not give a number of requests from 1 to 9,999.")
    return int(found[0])
