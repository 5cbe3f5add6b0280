"""Puts a probe on every edge of a code object on which coverage.py's tracer would record an arc.

A probe is a `NOP` and two stores, and calls nothing, so no tracer, profiler or recursion limit meets it:

    log[arc] = ...
    switchboard[offset of the NOP] = JUMP_FORWARD

The probes for the edges into an instruction lie just before it, on its line, so a debugger sees the same
line events. Handlers get an entrance that logs where the exception came from, and one more handler
around the whole code does so for exceptions that leave it.
"""

from __future__ import annotations

from marshal import dumps

from ..arcs import pack
from ..flow import ENTRY, Flow
from ..handlers import NO_HANDLER, to_table
from ..opcodes import END_ASYNC_FOR, RAISE_VARARGS, RERAISE, RETURNS, SETUPS, VERSION, find, mask, op
from .layout import NOWHERE, Layout, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable
    from types import CodeType
    from typing import Any

    from ..arcs import Arc

    Recipe = tuple[dict[str, Any], tuple[Any, ...]]

_BLOCKS = VERSION == (3, 10)
_MAX_BLOCKS = 20
_JUMP, _LOAD_CONST, _NOP = op("JUMP_FORWARD"), op("LOAD_CONST"), op("NOP")
_STORE = encode(op("STORE_SUBSCR"))
# A handler's entrance learns nothing of an exception that is raised again, so those are probed like returns.
_EXIT_MASK = mask({*RETURNS, RERAISE, RAISE_VARARGS})
_EXTRA_STACK = 10 if _BLOCKS else 6
# The constants behind the original ones. The first two are the process's own, and not part of a recipe.
_LOG, _SWITCHBOARD, _JUMP_OPCODE, _RAISE_TABLE, _NOTE = range(5)


class Unweavable(Exception):
    """The code is beyond what probes can measure."""


def weave(code: CodeType) -> Recipe:
    """Arguments for `code.replace`, and the constants to append after the log and the switchboard."""
    return _Weaver(code).recipe()


def _code(text: str) -> bytes:
    """Assembles instructions such as "SWAP:2 POP_TOP"."""
    words = (word.partition(":") for word in text.split())
    return b"".join(encode(op(name), int(argument or 0)) for name, _, argument in words)


if _BLOCKS:
    _ROTATE, _UNBURY = _code("ROT_THREE"), _code("ROT_THREE ROT_THREE DUP_TOP")
    _DUP, _TWO, _KEY = _code("DUP_TOP"), _code("ROT_TWO"), _code("BUILD_TUPLE:3 DUP_TOP")
else:
    _COPY, _PAIR, _DROP_LASTI = _code("COPY:2"), _code("BUILD_TUPLE:2"), _code("SWAP:2 POP_TOP")


class _Weaver:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.flow = flow = Flow(code)
        self.layout = Layout(flow)
        self.base = len(code.co_consts)
        self.constants: list[Any] = [None, None, _JUMP, b"", None]
        self.load = [encode(_LOAD_CONST, self.base + index) for index in range(len(self.constants))]
        self.probes: list[tuple[int, int, Hashable]] = []
        """For each probe its chunk, the constant that is to hold its offset, and where it may skip to."""
        self.blind = flow.blind_forks()
        self.ways: dict[tuple[int, int], Hashable] = {}
        """What must be done on each edge: an arc to log, or the bytes of a lasting probe."""
        self.entrances: dict[int, dict[Hashable, None]] = {}
        self._plan()

    def recipe(self) -> Recipe:
        flow, layout, code = self.flow, self.layout, self.code
        if _BLOCKS and max(flow.depths.values(), default=0) >= _MAX_BLOCKS:
            raise Unweavable(f"{code.co_name} nests as many blocks as Python allows")
        self._emit_body()
        self._emit_tail()
        body = layout.assemble()
        for chunk, constant, label in self.probes:
            self.constants[constant] = offset = layout.offsets[chunk]
            skip = layout.unit(label) - (offset >> 1) - 1
            body[offset + 1] = skip if skip < 256 else (len(layout.chunks[chunk]) >> 1) - 1
        self.constants[_RAISE_TABLE] = self._raise_table()
        fields = {
            "co_code": bytes(body),
            "co_linetable": layout.line_table(code),
            "co_stacksize": code.co_stacksize + _EXTRA_STACK,
        }
        if _BLOCKS:
            fields["co_names"] = (*code.co_names, "tb_lineno", "tb_lasti")
        else:
            fields["co_exceptiontable"] = self._exception_table()
        return fields, tuple(self.constants[_JUMP_OPCODE:])

    def _plan(self) -> None:
        flow = self.flow
        for edge in flow.edges():
            if arc := flow.arc(*edge):
                self.ways[edge] = arc
            elif flow.landing(edge[1]) is None:
                self.ways[edge] = self._note(flow.lines[edge[0]])
        for fork in self.blind:
            for target in (flow.after(fork), flow.jumps[fork]):
                self.ways[fork, target] = self._log_from_note(flow.landing(target))
        for (_, target), way in self.ways.items():
            self.entrances.setdefault(target, {})[way] = None
        for handler in flow.depths:
            if self._is_logged(handler):
                self.entrances.setdefault(handler, {})["raise"] = None

    def _is_logged(self, handler: int) -> bool:
        """The end of an `async for` is no step of its own. Any other exception is logged further out."""
        return self.flow.ops[handler] != END_ASYNC_FOR

    def _emit_body(self) -> None:
        flow, layout = self.flow, self.layout
        size, ops = len(flow.ops), flow.ops
        jumps = {flow.start(unit): unit for unit in flow.jumps}
        exits = {flow.start(unit): unit for unit in find(ops, _EXIT_MASK)}
        cuts = {0, flow.first, size, *flow.line_starts, *flow.jumps.values(), *flow.depths, *jumps, *exits}
        cuts.update(
            [unit + 1 for unit in (*flow.jumps, *flow.suspensions)], map(flow.start, flow.suspensions)
        )
        if flow.depths:
            handlers = flow.handlers
            cuts.update([unit for unit in range(1, size) if handlers[unit] != handlers[unit - 1]])
        ordered = sorted(cuts)
        for start, end in zip(ordered, ordered[1:], strict=False):  # noqa: RUF007
            if _BLOCKS and start == flow.first:
                layout.jump(op("SETUP_FINALLY"), (NO_HANDLER, "raise"), NOWHERE)
            if start in self.entrances:
                self._emit_entrances(start)
            layout.label(start)
            if start in exits:
                self._emit_exit(exits[start], start)
            if start in jumps:
                unit = jumps[start]
                layout.jump(ops[unit], self._jump_label(unit), start)
            else:
                layout.copy(start, end)

    def _jump_label(self, unit: int) -> Hashable:
        target = self.flow.jumps[unit]
        if self.flow.ops[unit] in SETUPS:
            return self._handler_label(target)
        way = self.ways.get((unit, target))
        return target if way is None else (target, way)

    def _handler_label(self, handler: int) -> Hashable:
        return (handler, "raise") if handler == NO_HANDLER or self._is_logged(handler) else handler

    def _emit_entrances(self, target: int) -> None:
        flow, layout = self.flow, self.layout
        ways = list(self.entrances[target])
        source = ENTRY if target == flow.first else flow.before(target)
        if (source, target) in self.ways and (source == ENTRY or flow.falls(source)):
            ways.remove(self.ways[source, target])
            ways.insert(0, self.ways[source, target])
        elif flow.falls(source):
            layout.jump(_JUMP, target, target)
        for way in ways:
            layout.label((target, way))
            if isinstance(way, tuple):
                self._emit_probe(way, target, target)
            elif isinstance(way, bytes):
                layout.add(way, target)
            else:
                self._emit_raise_log(target, target)
            if way is not ways[-1]:
                layout.jump(_JUMP, target, target)

    def _emit_exit(self, unit: int, start: int) -> None:
        flow = self.flow
        returns = flow.ops[unit] in RETURNS
        if arc := flow.arc(unit, NO_HANDLER) if returns else flow.raise_arc(unit):
            self._emit_probe(arc, start, ("exit", start))
            self.layout.label(("exit", start))
        if returns and _BLOCKS:
            self.layout.add(encode(op("POP_BLOCK")), start)

    def _emit_probe(self, arc: Arc, origin: int, onward: Hashable) -> None:
        load, index = self.load, len(self.constants)
        self.constants += (pack(*arc), None)
        self.probes.append((len(self.layout.chunks), index + 1, onward))
        log = load[_JUMP_OPCODE] + load[_LOG] + encode(_LOAD_CONST, self.base + index) + _STORE
        switch = load[_JUMP_OPCODE] + load[_SWITCHBOARD] + encode(_LOAD_CONST, self.base + index + 1) + _STORE
        self.layout.add(bytes((_NOP, 0)) + log + switch, origin)

    def _emit_raise_log(self, handler: int, origin: int) -> None:
        """Logs `(offset, table)`. On 3.10 the offset is the traceback's, and comes with its line."""
        layout, load = self.layout, self.load
        if not _BLOCKS:
            log = _COPY + load[_LOG] + _COPY + load[_RAISE_TABLE] + _PAIR + _STORE
            wants_offset = handler == NO_HANDLER or self.flow.depths[handler] & 1
            note = self._note(None) if self.blind else b""
            layout.add(log + note + (b"" if wants_offset else _DROP_LASTI), origin)
            return
        line, offset = (_DUP + encode(op("LOAD_ATTR"), len(self.code.co_names) + index) for index in (0, 1))
        layout.add(_UNBURY, origin)
        layout.jump(op("POP_JUMP_IF_FALSE"), (handler, "no traceback"), origin)
        key = line + _TWO + offset + _ROTATE + _ROTATE + load[_RAISE_TABLE] + _KEY
        layout.add(key + load[_LOG] + _TWO + _STORE, origin)
        layout.label((handler, "no traceback"))
        layout.add(_ROTATE, origin)

    def _emit_tail(self) -> None:
        layout = self.layout
        layout.label((NO_HANDLER, "raise"))
        self._emit_raise_log(NO_HANDLER, NOWHERE)
        layout.add(encode(RERAISE, 1), NOWHERE)
        if not _BLOCKS:  # Where `swap` brings in a frame that started on the original code.
            layout.add(encode(op("POP_TOP")), NOWHERE)
            layout.jump(op("JUMP_BACKWARD_NO_INTERRUPT"), 0, NOWHERE)

    def _constant(self, value: object) -> bytes:
        self.constants.append(value)
        return encode(_LOAD_CONST, self.base + len(self.constants) - 1)

    def _note(self, line: int | None) -> bytes:
        """`log[None] = line`, on the way to a fork that has no line of its own."""
        return self._constant(line) + self.load[_LOG] + self.load[_NOTE] + _STORE

    def _log_from_note(self, end: int | None) -> bytes:
        """`log[log[None], end] = None`."""
        log, note = self.load[_LOG], self.load[_NOTE]
        return note + log + log + note + encode(op("BINARY_SUBSCR")) + self._constant(end) + _PAIR + _STORE

    def _raise_table(self) -> bytes:
        """The arc of an exception from each stretch of the new code, for `log.arcs` to look up."""
        flow, layout = self.flow, self.layout
        starts: list[int] = []
        arcs: list[Arc | None] = []
        previous = NOWHERE
        for offset, origin in zip(layout.offsets, layout.origins, strict=False):
            if origin != previous:
                previous = origin
                if origin != NOWHERE and flow.handlers[origin] != NO_HANDLER:
                    origin = origin if self._is_logged(flow.handlers[origin]) else flow.handlers[origin]
                arc = None if origin == NOWHERE else flow.raise_arc(origin)
                if not arcs or arc != arcs[-1]:
                    starts.append(offset if _BLOCKS else offset >> 1)
                    arcs.append(arc)
        return dumps((starts, arcs), 2)

    def _exception_table(self) -> bytes:
        flow, layout = self.flow, self.layout
        entries: list[list[int]] = []
        previous = None
        for index, origin in enumerate(layout.origins):
            if origin < flow.first:
                continue
            handler, end = flow.handlers[origin], layout.offsets[index + 1] >> 1
            if handler == previous:
                entries[-1][1] = end
                continue
            previous, label = handler, self._handler_label(handler)
            depth = flow.depths.get(handler, 0) | (label != handler)
            entries.append([layout.offsets[index] >> 1, end, layout.unit(label), depth])
        return to_table(entries)
