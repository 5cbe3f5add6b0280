"""The private parts of coverage.py that the tracers use. Each has a public way to fall back on, or is a nicety.

Nothing here imports coverage.py unasked, because that takes longer than a small test file does.
"""

from __future__ import annotations

import os
from importlib.machinery import PathFinder

from .. import log
from . import find, has

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    Resolve = Callable[[int, int], tuple[int, int] | None]

PRIVATE_NAMES = (
    "coverage.bytecode",
    "coverage.bytecode:BranchArcResolver",
    "coverage.bytecode:BranchArcResolver.resolve",
    "coverage.bytecode:ByteToLine",
    "coverage.collector:Collector.pid",
    "coverage.collector:_collectors",
    "coverage.collector:file_mapper",
    "coverage.collector:flush_data",
    "coverage.collector:use_data",
    "coverage.control:_collector",
    "coverage.control:_inorout",
    "coverage.control:_plugins",
    "coverage.control:_warn",
    "coverage.inorout:check_include_omit_etc",
    "coverage.plugin_support:_coverage_plugin_name",
    "coverage.plugin_support:context_switchers",
    "coverage.plugin_support:file_tracers",
    "coverage.sysmon",
    "coverage.sysmon:compute_multiline_map",
    "coverage.version",
)

REPLAYED_RELEASE = (7, 18)
"""The release whose sysmon core the native tracer follows on Python 3.14. Its numbers change between releases."""


def installed_release() -> tuple[int, ...] | None:
    """The first two numbers of coverage.py's version, or None if its source does not show them."""
    with log.suppress(ValueError):
        return tuple(map(int, _source("version").partition(b"\nversion_info = (")[2].split(b",")[:2]))
    return None


def can_resolve_branches() -> bool:
    """Whether `line_map`, `multiline_map` and `branch_resolver` will work when the data is read."""
    if installed_release() != REPLAYED_RELEASE:
        return False
    resolver = _source("bytecode").partition(b"\nclass BranchArcResolver:")[2]
    return b"def resolve(" in resolver and b"\ndef compute_multiline_map(" in _source("sysmon")


def line_map(code: CodeType) -> Any:
    """The line of each byte offset. In 7.18.0 that is a plain dictionary."""
    if byte_to_line := find("coverage.bytecode", "ByteToLine"):
        return byte_to_line(code)
    return {offset: line for start, end, line in code.co_lines() if line is not None for offset in range(start, end, 2)}


def multiline_map(path: str) -> Any:
    """The first line of the statement that each line belongs to."""
    return find("coverage.sysmon", "compute_multiline_map")(path)


def branch_resolver(code: CodeType, lines: Any, statements: Any) -> Resolve:
    """A function from the two offsets of a branch event to its arc, or None."""
    resolve: Resolve = find("coverage.bytecode", "BranchArcResolver")(code, lines, statements).resolve
    return resolve


def _source(module: str) -> bytes:
    spec = PathFinder.find_spec("coverage")
    if spec and spec.origin:
        with log.suppress(OSError), open(os.path.join(os.path.dirname(spec.origin), f"{module}.py"), "rb") as file:
            return file.read()
    return b""


def tracing_plugins(coverage: Any) -> list[str]:
    """The plugins that need a trace function. If that cannot be told, all of them."""
    if has(coverage, "_plugins") and has(coverage._plugins, "file_tracers", "context_switchers"):
        plugins = (*coverage._plugins.file_tracers, *coverage._plugins.context_switchers)
        return [getattr(plugin, "_coverage_plugin_name", type(plugin).__name__) for plugin in plugins]
    return list(coverage.get_option("run:plugins"))


def divert_warnings(coverage: Any, note: Callable[[str], None]) -> None:
    """Gives `note` the warnings from the start on. Otherwise they are Python warnings, as under `coverage run`."""
    if has(coverage, "_warn"):
        coverage._warn = lambda message, *_, **__: note(message)


def trace_only(coverage: Any, is_measured: Callable[[str], bool]) -> None:
    """Spares a started `Coverage` the tracing of other files."""
    if has(coverage, "_inorout") and has(coverage._inorout, "check_include_omit_etc"):
        coverage._inorout.check_include_omit_etc = lambda path, _: None if is_measured(path) else "outside"


def flush_to(coverage: Any, data: object) -> Callable[[], object] | None:
    """A function that moves what a started `Coverage` saw into `data`, past SQLite. None if there is none."""
    if not (has(coverage, "_collector") and has(collector := coverage._collector, "use_data", "flush_data")):
        return None
    collector.use_data(data, None)
    if has(collector, "file_mapper"):
        collector.file_mapper = str  # the names are real paths already
    flush: Callable[[], object] = collector.flush_data
    return flush


def adopt_after_fork(coverage: Any) -> None:
    """Has a nested coverage.py resume this one in a forked child, as it does in the parent."""
    if has(coverage, "_collector") and has(coverage._collector, "pid"):
        coverage._collector.pid = os.getpid()


def hide_from_nested(coverage: Any) -> bool:
    """Keeps a nested coverage.py from pausing this one, which can then not be stopped. False if it cannot."""
    if not (has(coverage, "_collector") and has(coverage._collector, "_collectors")):
        return False
    coverage._collector._collectors.remove(coverage._collector)
    return True
