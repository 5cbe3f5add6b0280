"""The tables of services and of the route sweep."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from tiercel.config.schema.base import Command, Section, Strings

Seconds = Annotated[float, Meta(gt=0, le=1e5)]


class Service(Section, frozen=True):
    ready: Annotated[int, Meta(ge=1, le=65535)] | str | Command
    """A port, `host:port`, a URL, or a command."""
    command: Command | None = None
    """None for one that something else has started."""
    setup: tuple[Command, ...] = ()
    reset: Command | None = None
    env: dict[str, str] = field(default_factory=dict)
    secrets: Strings = ()
    requires: Strings = ()
    timeout: Seconds = 60
    cwd: str | None = None
    path: Strings = ()
    user: str | None = None
    domain: str | None = None
    url: str | None = None


class Login(Section, frozen=True):
    request: str | None = None
    json: dict[str, Any] | None = None
    form: dict[str, str] | None = None
    token: str | None = None
    """The field of the answer that holds a bearer token."""
    headers: dict[str, str] = field(default_factory=dict)
    csrf: str | None = None
    """The cookie, or the field of the answer, that holds the CSRF token."""
    csrf_header: str = "X-CSRF-Token"


class Sweep(Section, frozen=True):
    service: str
    schema: str = "/openapi.json"
    skip: Strings = ()
    public: Strings | None = None
    login: Login | None = None
    events: str | None = None
    transport: Literal["socket", "http"] | None = None
    reset: str | None = None
    timeout: Seconds = 10
