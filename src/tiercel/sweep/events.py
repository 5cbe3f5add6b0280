"""Socket.IO events: the file that describes them, a connection to send them on, and their checks."""

from __future__ import annotations

import json
import os
import queue
import re
import traceback
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import jsonschema_rs
import msgspec
import socketio

from tiercel import versioned
from tiercel.sweep.client import Caller, Client, Session, check_rate_limit
from tiercel.sweep.routes import parse_document
from tiercel.sweep.schemas import Schema, Schemas, check_references
from tiercel.sweep.verdicts import Check, Finding, Stuck, Untried

CLOSED: Any = object()
SILENT: Any = object()


class Message(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    name: str
    payload: Any = None


class Event(Message, rename="kebab", forbid_unknown_fields=True):
    protected: bool = True
    schema: Schema | None = None
    ack: Schema | None = None
    rate_limit: Any = None


class Events(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    events: Annotated[list[Event], msgspec.Meta(min_length=1)]
    format: Literal[1] = 1
    path: str = "/socket.io"
    namespace: str = "/"
    join: Message | None = None
    leave: Message | None = None


def load_events(path: Path) -> Events:
    document = parse_document(path.read_bytes(), path.name)
    try:
        described = msgspec.convert(versioned.parse(json.dumps(document).encode(), 1, path.name), Events)
    except versioned.NewerFormat as error:
        raise Stuck(str(error)) from None
    except ValueError as error:
        raise Stuck(f"{path.name} does not describe events: {error}.") from None
    check_references(document)
    names = [event.name for event in described.events]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise Stuck(f'{path.name} describes "{twice}" twice.')
    return described


class TurnedAway(Stuck):
    """The server answered, and refused the connection."""


class _Socket(socketio.Client):  # type: ignore[misc]
    def disconnect(self) -> None:
        self.eio.disconnect(abort=True)


class Connection:
    def __init__(self, client: Client, described: Events, room: str) -> None:
        self._client = client
        self._described = described
        self._room = room
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._socket = _Socket(
            reconnection=False,
            handle_sigint=False,
            request_timeout=client.sweep.timeout,
            http_session=Session(),
            websocket_extra_options={"redirect_limit": 0},
        )
        self._socket.on("disconnect", lambda *_: self._answers.put(CLOSED), described.namespace)

    def open(self, caller: Caller) -> None:
        cookies = "; ".join(f"{name}={value}" for name, value in caller.cookies.items())
        try:
            self._socket.connect(
                self._client.origin,
                headers=caller.headers | ({"Cookie": cookies} if cookies else {}),
                auth={"token": caller.token} if caller.token else None,
                transports=["polling" if self._client.sweep.transport == "http" else "websocket"],
                namespaces=[self._described.namespace],
                socketio_path=self._described.path,
                wait_timeout=self._client.sweep.timeout,
            )
        except socketio.exceptions.ConnectionError as error:
            # Only the chain of causes tells how a WebSocket's handshake was answered.
            denied = re.search(r"status (code )?40[13]\b", "".join(traceback.format_exception(error)))
            kind = TurnedAway if self._socket.failed_namespaces or denied else Stuck
            raise kind(f"No Socket.IO connection could be made at {self._described.path}: {error}.") from None

    def call(self, name: str, payload: Any) -> Any:
        """Sends an event, and returns its acknowledgement, CLOSED or SILENT."""
        payload = json.loads(json.dumps(payload).replace("{room}", self._room))
        try:
            self._socket.emit(name, payload, self._described.namespace, callback=self._acknowledged)
            return self._answers.get(timeout=self._client.sweep.timeout)
        except socketio.exceptions.BadNamespaceError:
            return CLOSED
        except queue.Empty:
            return SILENT

    def close(self) -> None:
        """Does not wait for a long poll, which the server may hold until its next ping."""
        self._socket.disconnect()

    def _acknowledged(self, *values: Any) -> None:
        self._answers.put(list(values) if len(values) > 1 else next(iter(values), None))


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
        caller = stranger or (client.user(anew=True) if self._event.protected or client.sweep.login else Caller())
        connection = Connection(client, self._described, f"sweep-{os.urandom(6).hex()}")
        connection.open(caller)
        try:
            if join and join.name != self._event.name:
                answer = self._call(connection, join.name, join.payload)
                if stranger is None and not _accepts(answer):
                    raise Stuck(*self._explained(f'The sweep could not enter a room: "{join.name}"', answer))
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

    def _explained(self, problem: str, answer: Any) -> tuple[str, str]:
        """A finding's message, which ends in what became of the event, and its detail."""
        return f"{problem} {_told(answer)}.", self._logged if _has_crashed(answer) else ""

    def _send(self, payload: Any, stranger: Caller | None = None) -> Any:
        """Sends the event on a connection of its own, since a refusal may end it."""
        with self._in_room(stranger) as connection:
            return self._call(connection, self._event.name, payload)

    @cached_property
    def _answer(self) -> Any:
        """The answer to the valid payload, which is sent once, whichever check asks first."""
        return self._send(self._event.payload)

    def _auth(self) -> None:
        if self._client.sweep.login:
            with self._in_room():  # so that a wrong path or namespace cannot pass for a guard
                pass
        for who, caller in self._client.strangers().items():
            try:
                if not _refuses(answer := self._send(self._event.payload, caller)):
                    raise Finding(*self._explained(f"A caller with {who} was not refused: the event", answer))
            except TurnedAway:
                if not self._client.sweep.login:
                    raise Untried("with no `login`, a guard cannot be told from a wrong path or namespace") from None

    def _malformed(self) -> None:
        event = self._event
        schema = event.schema or _like(event.payload)
        if not (wrong := list(Schemas(schema).wrong_bodies(schema, event.payload, "the payload"))):
            raise Untried("its schema rules out no input")
        for how, payload in wrong:
            if not _refuses(answer := self._send(payload)):
                raise Finding(*self._explained(f"Malformed input ({how}) was not refused: the event", answer))
            self._client.reset()  # or a limit would do the refusing
        if _refuses(self._answer):
            raise Untried("it refuses the valid payload too")

    def _contract(self) -> None:
        if not _accepts(answer := self._answer):
            raise Finding(*self._explained("With a valid payload the event", answer))
        for error in jsonschema_rs.iter_errors(self._event.ack or {}, answer):
            raise Finding(f"Its acknowledgement violates its schema: {error.message}", str(error))

    def _rate_limit(self) -> None:
        check_rate_limit(self._client, self._event.rate_limit, self._burst)

    def _burst(self) -> Generator[bool, None, None]:
        with self._in_room() as connection, suppress(GeneratorExit):  # so that it leaves the room
            while (answer := self._call(connection, self._event.name, self._event.payload)) is not SILENT:
                yield _refuses(answer)
            raise Stuck(*self._explained("Before any limit was reached, the event", answer))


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
    """A schema for an event that has none. It gives only the type of the payload."""
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean"}
    return {"type": kinds.get(type(payload), "number")}
