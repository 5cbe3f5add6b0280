"""Answers the runner's requests, which `values` describes."""

from __future__ import annotations

import gc
import hashlib
import os
import select
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .. import log
from ..channel import Channel
from ..tracer.choice import too_old
from ..tracer.data import Damaged, Reader
from ..tracer.scope import copies
from .values import Analyse, Answer, ReadData, ReadSettings, Refusal, Request

if TYPE_CHECKING:
    from .root import Root

_SECONDS_BETWEEN_CHECKS = 0.25


def serve() -> int:
    gc.set_threshold(500_000)  # syntax trees hold no cycles, and searching them for some is a tenth of the work
    warnings.simplefilter("ignore")  # the tests have shown the sources' warnings; here they must not be errors
    channel: Channel[Request, dict[str, object]] = Channel.over_standard_streams()
    server = _Server()
    for request in channel:
        with _ending_if_orphaned(channel.fileno()):
            reply = server.reply(request)
        channel.send({"reply": reply})
    return 0


class _Server:
    def __init__(self) -> None:
        self._root: Root | None = None
        self._reader = Reader()
        self._checked_copies: set[str] = set()

    def reply(self, request: Request) -> dict[str, object]:
        try:
            return {"value": self._answer(request)}
        except Refusal as refusal:
            return {"error": str(refusal), "is_usage": refusal.is_usage}
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            return {"error": f"The coverage merge failed: {where}{error.strerror or error}."}
        except (Exception, SystemExit) as error:  # a plugin may raise anything
            import traceback

            traceback.print_exc()
            return {"error": f"The coverage merge failed: {error!r}. Its log has the traceback."}

    def _answer(self, request: Request) -> object:
        if request["kind"] == "data":
            return self._read_data(request)
        _check_coverage()
        if request["kind"] == "analyse":
            root = self._enter(request)
            return [_analyse(root, path, request) for path in request["paths"]]
        if request["kind"] == "settings":
            survey = self._enter(request).survey(request["sources"])
            return survey, os.path.realpath(sys.modules["coverage"].__path__[0])
        from .root import uses_relative_files

        return uses_relative_files(request["folder"])

    def _read_data(self, request: ReadData) -> tuple[dict[str, list[bytes]], dict[str, str]]:
        self._reader.moved = request["moved"]
        try:
            for path in request["paths"]:
                self._reader.add(path)
        except Damaged as error:
            raise Refusal(f"Coverage data cannot be trusted: {error}") from None
        ran, plugins = self._reader.hand_over()
        sources = {copy: copies()[copy] for copy in ran.keys() & copies().keys()}  # those installed from a wheel
        for copy, source in sources.items():
            if copy not in self._checked_copies and _state(copy)[0] != _state(source)[0]:
                raise Refusal(f"{source} was edited after its wheel was built. Run the tests again.")
            self._checked_copies.add(copy)
            ran.setdefault(source, []).extend(ran.pop(copy))
        return ran, {sources.get(name, name): plugin for name, plugin in plugins.items()}

    def _enter(self, request: ReadSettings | Analyse) -> Root:
        from .root import Root

        layers = tuple((folder, named) for folder, named in request["layers"])  # JSON made them lists
        if self._root is None or self._root.layers != layers:
            if self._root:
                self._root.leave()
            self._root = Root(layers, request["pythonpath"])
        return self._root


def _analyse(root: Root, path: str, request: Analyse) -> Answer:
    from coverage.exceptions import NotPython

    from .analysis import analyse

    before = _state(path)
    given = request["arcs"]
    arcs = {label: {(start, end) for start, end in ran} for label, ran in given.items()} if given else None
    try:
        answer = Answer(before[0], "" if arcs else root.basis, analyse(root, path, request["plugin"], arcs))
    except Exception as error:
        log.debug("cannot analyse %s: %r", path, error)
        is_in_the_source = isinstance(error, (NotPython, SyntaxError, UnicodeError))
        answer = Answer(before[0], root.basis if is_in_the_source else "", problem=str(error) or repr(error))
    return answer if _state(path) == before else Answer("changed while it was read", "")


def _state(path: str) -> tuple[str, int]:
    """The digest of a file and the time of its last change; empty if it cannot be read."""
    with log.suppress(OSError), open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest(), os.fstat(file.fileno()).st_ctime_ns
    return "", 0


def _check_coverage() -> None:
    version = None
    with log.suppress(ImportError):
        from coverage import version_info

        version = version_info[:2]
    if problem := too_old(version):
        raise Refusal(problem, is_usage=True)


@contextmanager
def _ending_if_orphaned(requests: int) -> Iterator[None]:
    """Ends this process if the runner dies during a long request."""

    def check(*_: object) -> None:
        # The runner is silent while it waits for a reply, so a readable pipe is a closed one.
        if select.select([requests], [], [], 0)[0]:
            os._exit(1)

    if sys.platform == "win32":
        yield
        return
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_CHECKS, _SECONDS_BETWEEN_CHECKS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
