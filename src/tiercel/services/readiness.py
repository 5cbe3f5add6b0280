"""Whether a service answers at its address. No proxy is asked, and no redirect followed."""

from __future__ import annotations

import socket
from urllib.parse import SplitResult, urlsplit

_TIMEOUT = 2.0


def port_of(parts: SplitResult) -> int:
    return parts.port or (443 if parts.scheme == "https" else 80)


def why_closed(url: str) -> str | None:
    """None if something accepts a connection there."""
    parts = urlsplit(url)
    try:
        with socket.create_connection((parts.hostname, port_of(parts)), _TIMEOUT) as connection:
            # A client can be given the very port that it asks for, and so meet itself.
            return "Connection refused" if connection.getsockname() == connection.getpeername() else None
    except OSError as error:
        return error.strerror or str(error)


def why_unready(url: str) -> str | None:
    """None if it answers a GET without an error, or for `tcp://` accepts a connection."""
    parts = urlsplit(url)
    if parts.scheme == "tcp":
        return why_closed(url)
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
    connection = kind(parts.hostname or "", parts.port, timeout=_TIMEOUT)
    try:
        connection.request("GET", parts._replace(scheme="", netloc="", fragment="").geturl() or "/")
        status = connection.getresponse().status
    except (OSError, HTTPException, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    finally:
        connection.close()
    return None if status < 400 else f"it answered {status}"
