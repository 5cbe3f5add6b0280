"""Keeps the services' secrets out of all that a run stores or shows.

A process that has a secret is told its name in `TIERCEL_SECRETS`, and the agent then masks the record (see
`agent/record.py`). The runner masks what such a process prints, and a delegate's JUnit XML.
"""

from __future__ import annotations

import codecs
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.agent import log
from tiercel.agent.record import SECRETS, write_all
from tiercel.config.model import Workspace
from tiercel.errors import TiercelError

if TYPE_CHECKING:
    from tiercel.agent.masking import Mask

_MAY_BE_A_WORD = len("postgres")
_SECONDS_TO_DRAIN = 5.0
_UNMASKED_ATTRIBUTES = ("file", "status", "type", "time", "line", "failures", "errors")

_known: set[str] = set()
"""Every secret that any child was given. A database may log a query that holds another service's."""


def secret_names(workspace: Workspace) -> list[str]:
    return sorted({name for service in workspace.config.services.values() for name in service.secrets})


def with_secrets_named(environ: dict[str, str], workspace: Workspace) -> dict[str, str]:
    """Adds TIERCEL_SECRETS for any process that has a secret, whether or not it needs that service."""
    names = [name for name in secret_names(workspace) if environ.get(name)]
    return environ | {SECRETS: " ".join(names)} if names else environ


def refuse_typed_secrets(workspace: Workspace, arguments: Sequence[str]) -> None:
    """A run keeps its arguments, to be resumed, and shows them in each command that reruns a test."""
    for name in secret_names(workspace):
        value = os.environ.get(name, "")
        if len(value) > _MAY_BE_A_WORD and any(value in argument for argument in arguments):
            raise TiercelError(f"An argument holds the secret {name}, and would be stored. Read it from the variable.")


def remember(secrets: Iterable[str]) -> None:
    """From now on these are masked in the output of every child that has a secret, and in the debug log."""
    _known.update(secrets)
    log.hide(_known.copy())


def mask_for(environ: Mapping[str, str]) -> Mask:
    """Masks the secrets of the process that has these variables."""
    return _mask(frozenset(_values(environ)))


def _values(environ: Mapping[str, str]) -> list[str]:
    return [environ[name] for name in environ.get(SECRETS, "").split()]


@lru_cache(maxsize=4)
def _mask(secrets: frozenset[str]) -> Mask:
    from tiercel.agent.masking import Mask

    return Mask(secrets)


class MaskedOutput:
    """Pipes for a child's output, which the runner masks before any of it reaches a file or the terminal."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        remember(_values(environ))
        self._inlets: list[int] = []
        self._threads: list[threading.Thread] = []

    def pipe_to(self, descriptor: int) -> int:
        """A descriptor for the child to write to in place of this one."""
        source, inlet = os.pipe()
        thread = threading.Thread(target=_copy_masked, args=(source, os.dup(descriptor)), daemon=True)
        thread.start()
        self._inlets.append(inlet)
        self._threads.append(thread)
        return inlet

    def close_inlets(self) -> None:
        """Call it once the child has started, with its own copies."""
        while self._inlets:
            os.close(self._inlets.pop())

    def drain(self) -> None:
        """Waits for the last output, once the child's tree is gone."""
        for thread in self._threads:
            thread.join(_SECONDS_TO_DRAIN)


def _copy_masked(source: int, target: int) -> None:
    from tiercel.agent.masking import Stream

    stream, decoder = Stream(_mask(frozenset(_known))), codecs.getincrementaldecoder("utf-8")("surrogateescape")
    last = False
    while not last:
        last = not (chunk := os.read(source, 1 << 16))
        stream.mask = _mask(frozenset(_known))
        text = stream.feed(decoder.decode(chunk, last), last=last)
        with log.suppress(OSError):  # a full disk must not leave the child blocked on its pipe
            write_all(target, text.encode(errors="surrogateescape"))
    os.close(source)
    os.close(target)


def copy_junit(source: Path, target: Path, environ: Mapping[str, str]) -> None:
    """Copies a delegate's JUnit XML, or its folder of such files, without the delegate's secrets."""
    if source.is_dir():
        for report in sorted(source.rglob("*.xml")):
            _copy_report(report, target / report.relative_to(source), mask_for(environ))
    elif source.is_file():
        _copy_report(source, target, mask_for(environ))


def _copy_report(report: Path, copy: Path, mask: Mask) -> None:
    """It is masked after parsing, so that its encoding and escapes hide nothing."""
    from xml.etree.ElementTree import ParseError, parse

    from tiercel.evidence.junit import MAX_BYTES

    copy.parent.mkdir(parents=True, exist_ok=True)
    if (size := report.stat().st_size) > MAX_BYTES or not size:
        with copy.open("wb") as hollow:  # it is refused by its size alone
            hollow.truncate(size)
        return
    try:
        tree = parse(report)
    except (ParseError, ValueError, LookupError):
        # Nothing of it can be masked for sure, and masking must not make it valid.
        copy.write_text("not well-formed\n")
        return
    for element in tree.iter():
        element.text, element.tail = mask.within((element.text, element.tail))
        for name, value in element.items():
            if name not in _UNMASKED_ATTRIBUTES:
                element.set(name, mask(value))
    tree.write(copy, encoding="utf-8")
