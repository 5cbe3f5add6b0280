"""A service turns an authenticated request into a reply, and counts its replies."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from underpost import tokens

Body = dict[str, Any]
Reply = tuple[int, Body]
Route = Callable[[str, Body], Body]


@dataclass
class Service:
    """A route gets the user and the body, and refuses by raising ValueError."""

    secret: bytes
    routes: Mapping[str, Route]
    replies: Counter[int] = field(default_factory=Counter)

    def __call__(self, path: str, token: str, body: Body) -> Reply:
        if path == "/metrics":
            return HTTPStatus.OK, {str(status): count for status, count in self.replies.items()}
        status, answer = self._dispatch(path, token, body)
        self.replies[int(status)] += 1
        return status, answer

    def _dispatch(self, path: str, token: str, body: Body) -> Reply:
        user = tokens.verify(self.secret, token)
        if user is None:
            return HTTPStatus.UNAUTHORIZED, {"error": "bad token"}
        if path not in self.routes:
            return HTTPStatus.NOT_FOUND, {"error": f"no route {path}"}
        try:
            return HTTPStatus.OK, self.routes[path](user, body)
        except ValueError as refusal:
            return HTTPStatus.BAD_REQUEST, {"error": str(refusal)}
