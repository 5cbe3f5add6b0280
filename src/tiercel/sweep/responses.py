"""What a response means to the sweep, and what is shown of it: the exchange, and what the service logged."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

import requests

from tiercel.agent.record import clip

Mark = dict[str, int]
"""How long each service's log was."""
_PATIENCE = 2.0
_QUIET = 0.25
_MOST_BYTES = 10_000
_STACK = re.compile(r'^\W*(File ".+", line \d|at \S.*:\d|goroutine \d)|Traceback \(most recent', re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def wants_login(response: requests.Response) -> bool:
    """Whether it is a 401 or a redirect to a login page. One that adds a slash or HTTPS to `/logins` is not."""
    place = response.headers.get("Location", "").partition("?")[0]
    is_elsewhere = urlsplit(place).path.strip("/") != urlsplit(response.url).path.strip("/")
    to_login = is_elsewhere and re.search("(?i)log[-_]?in|sign[-_]?in", place)
    return response.status_code == 401 or (response.status_code in (302, 303, 307) and bool(to_login))


def denies(response: requests.Response) -> bool:
    return response.status_code == 403 or wants_login(response)


def exchange(response: requests.Response) -> str:
    """The request and the response as text, without the headers, which hold the credentials."""
    sent = response.request
    body = sent.body.decode(errors="replace") if isinstance(sent.body, bytes) else str(sent.body or "")
    away = f" to {response.headers['Location']}" if "Location" in response.headers else ""
    # What a login gives back is a credential too.
    answer = "" if response.cookies else clip(response.text, 2_000)
    lines = [f"> {sent.method} {sent.path_url}", clip(body, 2_000), f"< {response.status_code}{away}", answer]
    return "\n".join(filter(None, lines))


class Output:
    """Reads what the services logged while one request was handled."""

    def __init__(self, logs: Mapping[str, str]) -> None:
        """The runner masks secrets before they reach these logs."""
        self._logs = logs

    def mark(self) -> Mark:
        return {name: os.path.getsize(log) for name, log in self._logs.items()}

    def since(self, mark: Mark) -> str:
        """What was logged since `mark`. It waits a little, since many servers answer first and log afterwards."""
        if not self._logs:
            return "The service is external: its traceback is in its own log."
        deadline = time.monotonic() + _PATIENCE
        before, text = None, self._read(mark)
        while time.monotonic() < deadline and not (text == before and _STACK.search(text)):
            time.sleep(_QUIET)
            before, text = text, self._read(mark)
        return text or "The service wrote nothing. Have it log errors to its standard error, unbuffered."

    def _read(self, mark: Mark) -> str:
        """The swept service's own comes last, since the end of a long text is what a summary shows."""
        parts = []
        for name, log in reversed([*self._logs.items()]):
            with open(log, "rb") as file:
                file.seek(max(mark[name], os.path.getsize(log) - _MOST_BYTES))
                if text := _COLOUR.sub("", file.read(_MOST_BYTES).decode(errors="replace")).strip():
                    parts.append(f"--- what the service {name} wrote meanwhile ---\n{text}")
        return "\n".join(parts)
