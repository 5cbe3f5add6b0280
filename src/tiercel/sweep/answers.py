"""What an HTTP answer means to the sweep, and how it is shown."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

import requests

from tiercel.agent.record import clip


def wants_login(response: requests.Response) -> bool:
    """401, or a redirect to a login page: not one that only adds a slash or HTTPS to `/logins`."""
    place = response.headers.get("Location", "").partition("?")[0]
    is_elsewhere = urlsplit(place).path.strip("/") != urlsplit(response.url).path.strip("/")
    to_login = is_elsewhere and re.search("(?i)log[-_]?in|sign[-_]?in", place)
    return response.status_code == 401 or (response.status_code in (302, 303, 307) and bool(to_login))


def denies(response: requests.Response) -> bool:
    return response.status_code == 403 or wants_login(response)


def exchange(response: requests.Response) -> str:
    """Without headers, which hold the credentials."""
    sent = response.request
    body = sent.body.decode(errors="replace") if isinstance(sent.body, bytes) else str(sent.body or "")
    away = f" to {response.headers['Location']}" if "Location" in response.headers else ""
    # What a login gives back is a credential too.
    answer = "" if response.cookies else clip(response.text, 2_000)
    lines = [f"> {sent.method} {sent.path_url}", clip(body, 2_000), f"< {response.status_code}{away}", answer]
    return "\n".join(filter(None, lines))
