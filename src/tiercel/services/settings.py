"""A service's configuration as it applies to one run: its placeholders, secrets and address, and its sweep."""

from __future__ import annotations

import glob
import os
import re
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from tiercel.agent.masking import SHORTEST
from tiercel.config.schema import Service, Sweep
from tiercel.errors import TiercelError
from tiercel.process import secrets

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")


class Unavailable(TiercelError):
    """A service cannot be provided. The message continues the words "The service NAME"."""


class SweepJob(Struct, frozen=True):
    """What the runner tells the process that sweeps a service. It holds no secret: a login names its variables."""

    run: str
    piece: str
    inbox: str
    origin: str
    logs: dict[str, str]
    """Those of the service and of the ones behind it, by name."""
    sweep: Sweep
    events: str | None
    skips: str | tuple[str, ...]
    grep: str
    fail_fast: bool


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replaces each known `{name}`. Other braces stay as they are, and so does a shell's `${NAME}`."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def placeholders(text: str) -> list[str]:
    return _PLACEHOLDER.findall(text)


class Settings:
    def __init__(self, service: Service, run: str, folder: Path, inherited: Mapping[str, str], ports: set[int]) -> None:
        """`inherited` is the `env` of the services that it requires. `ports` are the run's, and gain its own."""
        self._service = service
        outer = {name: os.environ.get(name, "") for name in service.secrets}
        own = {"run": run, "dir": str(folder), "random": os.urandom(16).hex()}
        self._values = {**outer, **inherited, **own, "port": str(_free_port(ports)) if service.command else ""}
        self.env = dict(inherited)
        """For the tests, and for its own commands."""
        for name, text in service.env.items():
            self._values[name] = self.env[name] = fill(text, self._values)
        secrets.remember(self._values[name] for name in service.secrets)
        for name in service.secrets:
            if not self._values[name]:
                raise Unavailable(f"needs the secret {name}, which is not set. Set that environment variable.")
            if len(self._values[name]) < SHORTEST:
                raise Unavailable(f"has the secret {name}, which is too short to mask: it needs {SHORTEST} characters.")

    def command(self, words: Sequence[str]) -> list[str]:
        return [fill(word, self._values) for word in words]

    @property
    def address(self) -> str | None:
        """Where it answers, as a URL: `tcp://` if only a port is known. None if a command has to tell."""
        if isinstance(self._service.ready, tuple):
            return None
        text = fill(str(self._service.ready), self._values)
        url = text if "://" in text else f"tcp://{text}" if ":" in text else f"tcp://127.0.0.1:{text}"
        try:
            if urlsplit(url).hostname and (urlsplit(url).port or url.startswith("http")):
                return url
        except ValueError:
            pass
        raise Unavailable(f'has ready = "{self._service.ready}", which gives no valid host and port.')

    @property
    def origin(self) -> str:
        """Where the sweep finds it."""
        parts = urlsplit(fill(self._service.url, self._values) if self._service.url else self.address or "")
        return f"{parts.scheme.replace('tcp', 'http')}://{parts.netloc.rpartition('@')[2]}"


def search_path(root: Path, patterns: Sequence[str]) -> list[str]:
    """The folders that a service's `path` names, in order. Of one pattern's, the highest version comes first."""

    def version(folder: str) -> list[int]:
        return list(map(int, re.findall(r"\d+", folder)))

    found = (sorted(glob.glob(os.path.join(glob.escape(str(root)), text))) for text in patterns)
    return [folder for folders in found for folder in sorted(folders, key=version, reverse=True)]


def _free_port(given: set[int]) -> int:
    """A port that this run has not given out, since a service may be slow to take its own."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in given:
            given.add(port)
            return port
