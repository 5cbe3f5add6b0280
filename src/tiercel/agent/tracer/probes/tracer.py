"""Catches the code of measured files on its way into the interpreter, and has its probed version run."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from functools import partial
from types import CodeType, FunctionType

from ...compat import cpython
from ..base import Tracer, write_file
from . import disguise, swap
from .arc_log import logs
from .originals import has_probes
from .probed import ProbedCode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..scope import Scope


class ProbeTracer(Tracer):
    """The tracer of Python 3.10 and 3.11."""

    def __init__(self, scope: Scope, scratch: str) -> None:
        self._scope = scope
        self._probed = ProbedCode(scope, scratch)
        self._doubt: str | None = None
        self._sizes: dict[str, int] | None = None
        """Of the logs, when the pause began. Probes cannot be held, so what they log meanwhile is dropped."""
        self._may_be_rebuilt = False
        """Whether measured code was read. From then on a plain copy of it may lie in the code of any file."""
        disguise.install(self._on_read)
        self._probe_loaded_functions()
        # The last is raised when a function's `__code__` is set.
        watched, intercept = {"exec", "function.__new__", "object.__setattr__"}, self._intercept

        def on_audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in watched and arguments and type(arguments[-1]) is CodeType:
                intercept(arguments[-1], event == "exec")

        if hasattr(os, "register_at_fork"):
            release = swap.lock.release
            os.register_at_fork(before=swap.lock.acquire, after_in_parent=release, after_in_child=release)
        # Finalizers still run when the interpreter has emptied the modules that the hook uses.
        atexit.register(watched.clear)
        sys.addaudithook(on_audit)

    def save(self, path: str) -> None:
        seen = {name: list(log)[: self._kept(name)] for name, log in logs.copy().items() if name}
        write_file(path, "probes", (seen, {}))

    def pause(self) -> None:
        self._sizes = {name: len(log) for name, log in logs.copy().items()}

    def resume(self) -> None:
        for name, log in logs.copy().items():
            log.forget(self._kept(name))
        self._sizes = None

    def _kept(self, name: str) -> int:
        """How many of a log's keys count. A new log has one, its note."""
        return sys.maxsize if self._sizes is None else self._sizes.get(name, 1)

    def doubt(self) -> str | None:
        return self._doubt

    def _on_read(self) -> None:
        self._may_be_rebuilt = True
        if swap.has_other_evaluator():  # It can run what it makes of the bytecode, and no audit hook sees that.
            self._doubt = "a tool that evaluates frames read measured bytecode; the ctrace driver can measure it"

    def _intercept(self, code: CodeType, runs_next: bool) -> None:
        name = self._scope.names.get(code.co_filename)
        if name is None:
            module_file = cpython.file_being_imported(sys._getframe(1).f_back) if runs_next else None
            name = self._scope.resolve(code.co_filename, module_file)
        if name or (self._may_be_rebuilt and self._probed.holds_measured_code(code)):
            with swap.lock:
                if not has_probes(code):
                    self._probe(code, name, lambda probed: swap.redirect(code, probed, runs_next))

    def _probe(self, code: CodeType, name: str, install: Callable[[CodeType], object]) -> None:
        """A failure here must not become the test's, so the code runs unmeasured and the data is in doubt."""
        try:
            install(self._probed.of(code, name))
        except Exception as error:
            self._doubt = (
                f"the native driver could not measure {name or code.co_filename} ({error}); the ctrace driver can"
            )

    def _probe_loaded_functions(self) -> None:
        """A tracer would see later calls into measured modules that were imported before it started."""
        resolve = self._scope.resolve
        namespaces = [vars(module) for module in list(sys.modules.values()) if type(module) is type(sys)]
        files = [namespace.get("__file__") for namespace in namespaces]
        if not any(resolve(file) for file in files if isinstance(file, str)):
            return
        for function in gc.get_objects():
            if type(function) is not FunctionType or has_probes(code := function.__code__):
                continue
            if name := resolve(code.co_filename, function.__globals__.get("__file__")):
                self._probe(code, name, partial(setattr, function, "__code__"))
