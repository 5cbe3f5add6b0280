"""The checks of one Socket.IO event."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import jsonschema_rs

from tiercel.sweep.client import Caller, Client
from tiercel.sweep.connection import CLOSED, SILENT, Connection, TurnedAway
from tiercel.sweep.described import Event, Events
from tiercel.sweep.limits import bites
from tiercel.sweep.shapes import Schema, Shapes
from tiercel.sweep.verdicts import Check, Finding, Stuck, Untried


class EventChecks:
    def __init__(self, client: Client, described: Events, event: Event) -> None:
        self._client = client
        self._described = described
        self._event = event
        self._logged = ""
        """What the service wrote when a handler last crashed."""

    def __iter__(self) -> Iterator[Check]:
        event = self._event
        due = {
            "auth": event.protected and self._auth,
            "malformed": (event.schema or event.payload is not None) and self._malformed,
            "contract": self._contract,
            "rate-limit": event.rate_limit is not None and self._rate_limit,
        }
        return (Check(f"EVENT {event.name}", name, make) for name, make in due.items() if make)

    @contextmanager
    def _in_room(self, stranger: Caller | None = None) -> Iterator[Connection]:
        """A new connection in a new room, so that no real user hears what is sent."""
        client, join, leave = self._client, self._described.join, self._described.leave
        caller = stranger or (client.user(afresh=True) if self._event.protected or client.sweep.login else Caller())
        connection = Connection(client, self._described, f"sweep-{os.urandom(6).hex()}")
        connection.open(caller)
        try:
            if join and join.name != self._event.name:
                answer = self._call(connection, join.name, join.payload)
                if stranger is None and not _accepts(answer):
                    raise Stuck(
                        f'The sweep could not enter a room: "{join.name}" {_told(answer)}.', self._detail(answer)
                    )
            yield connection
            if leave and leave.name != self._event.name:
                connection.call(leave.name, leave.payload)
        finally:
            connection.close()

    def _call(self, connection: Connection, name: str, payload: Any) -> Any:
        mark = self._client.output.mark()
        if _has_crashed(answer := connection.call(name, payload)):
            self._logged = self._client.output.since(mark)
        return answer

    def _detail(self, answer: Any) -> str:
        return self._logged if _has_crashed(answer) else ""

    def _send(self, payload: Any, stranger: Caller | None = None) -> Any:
        """On a connection of its own, since a refusal may end it."""
        with self._in_room(stranger) as connection:
            return self._call(connection, self._event.name, payload)

    @cached_property
    def _answer(self) -> Any:
        """To the valid payload. It is sent once, whichever check asks first."""
        return self._send(self._event.payload)

    def _auth(self) -> None:
        if self._client.sweep.login:
            with self._in_room():  # so that a wrong path or namespace cannot pass for a guard
                pass
        for who, caller in self._client.strangers().items():
            try:
                if not _refuses(answer := self._send(self._event.payload, caller)):
                    raise Finding(
                        f"A caller with {who} was not refused: the event {_told(answer)}.", self._detail(answer)
                    )
            except TurnedAway:
                if not self._client.sweep.login:
                    raise Untried("with no `login`, a guard cannot be told from a wrong path or namespace") from None

    def _malformed(self) -> None:
        event = self._event
        schema = event.schema or _like(event.payload)
        if not (wrong := list(Shapes(schema).wrong_bodies(schema, event.payload, "the payload"))):
            raise Untried("its schema rules out no input")
        for how, payload in wrong:
            if not _refuses(answer := self._send(payload)):
                raise Finding(
                    f"Malformed input ({how}) was not refused: the event {_told(answer)}.", self._detail(answer)
                )
            self._client.reset()  # or a limit would do the refusing
        if _refuses(self._answer):
            raise Untried("it refuses the valid payload too")

    def _contract(self) -> None:
        if not _accepts(answer := self._answer):
            raise Finding(f"With a valid payload the event {_told(answer)}.", self._detail(answer))
        for error in jsonschema_rs.iter_errors(self._event.ack or {}, answer):
            raise Finding(f"Its acknowledgement violates its schema: {error.message}", str(error))

    def _rate_limit(self) -> None:
        bites(self._client, self._event.rate_limit, self._burst)

    def _burst(self) -> Generator[bool, None, None]:
        with self._in_room() as connection, suppress(GeneratorExit):  # so that it leaves the room
            while (answer := self._call(connection, self._event.name, self._event.payload)) is not SILENT:
                yield _refuses(answer)
            raise Stuck(f"Before any limit was reached, the event {_told(answer)}.", self._detail(answer))


def _accepts(answer: Any) -> bool:
    return not (_has_crashed(answer) or _refuses(answer))


def _has_crashed(answer: Any) -> bool:
    return answer is SILENT or _status(answer) >= 500


def _refuses(answer: Any) -> bool:
    if isinstance(answer, dict):
        says_no = answer.get("error") or answer.get("ok") is False or answer.get("success") is False
        return _status(answer) < 500 and bool(says_no or answer.get("status") == "error" or _status(answer) >= 400)
    return answer is CLOSED or answer is False


def _status(answer: Any) -> int:
    status = answer.get("status") if isinstance(answer, dict) else None
    return status if isinstance(status, int) else 0


def _told(answer: Any) -> str:
    if answer is SILENT:
        return "was not acknowledged, as when its handler raises"
    return "ended the connection" if answer is CLOSED else f"was acknowledged with {json.dumps(answer, default=repr)}"


def _like(payload: Any) -> Schema:
    """For an event with no schema: only that its payload is of this kind."""
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean"}
    return {"type": kinds.get(type(payload), "number")}
