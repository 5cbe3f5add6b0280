"""Puts a probe on every edge of a code object on which coverage.py's tracer would record an arc.

A probe is a `NOP` and two stores, and calls nothing, so no tracer, profiler or recursion limit meets it:

    log[arc] = ...
    switchboard[offset of the NOP] = JUMP_FORWARD

The probes for the edges into an instruction lie just before it, on its line, so a debugger sees the same
line events. Handlers get an entrance that logs where the exception came from, and one more handler
around the whole code does so for exceptions that leave it.
"""

from __future__ import annotations

from ..flow import ENTRY, NO_HANDLER, UNCLEAR, Flow
from ..opcodes import END_ASYNC_FOR, RAISE_VARARGS, RERAISE, RETURNS, SETUPS, VERSION, find, mask, op
from .arc_log import NOTE, key_of
from .assembler import CONSTANTS, EXTRA_STACK, NAMES, NOWHERE, Layout, encode, exception_table, snippets
from .offsets import pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable
    from types import CodeType
    from typing import Any

    from ..packing import Arc

    Recipe = tuple[dict[str, Any], tuple[Any, ...], bytes]

_BLOCKS = VERSION == (3, 10)
_MAX_BLOCKS = 20
_JUMP, _LOAD_CONST, _NOP = op("JUMP_FORWARD"), op("LOAD_CONST"), op("NOP")
# A handler's entrance learns nothing of an exception that is raised again, so those are probed like returns.
_EXIT_MASK = mask({*RETURNS, RERAISE, RAISE_VARARGS})


class Unweavable(Exception):
    """The code is beyond what probes can measure."""


def weave(code: CodeType) -> Recipe:
    """Arguments for `code.replace`, the constants to append after the log and the switchboard, and packed offsets."""
    return _Weaver(code).recipe()


class _Weaver:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.flow = flow = Flow(code)
        self.layout = Layout(flow)
        self.base = len(code.co_consts)
        self.constants: list[Any] = [None] * len(CONSTANTS)
        self.snippets = snippets(self.base, len(code.co_names))
        self.probes: list[tuple[int, int, Hashable]] = []
        """For each probe its chunk, the constant that is to hold its offset, and where it may skip to."""
        self.blind = flow.blind_forks()
        self.ways: dict[tuple[int, int], Hashable] = {}
        """What must be done on each edge: an arc to log, or the bytes of a lasting probe."""
        self.entrances: dict[int, dict[Hashable, None]] = {}
        self.thrown_at: dict[int, int] = {}
        """The `END_ASYNC_FOR` that handles a `throw` at each `await` of an `async for`'s own line."""
        self.copies: set[int] = set()
        """The chunks that `_emit_loop_end_for_throw` made."""
        # Only another assembler than Python's own writes these.
        if UNCLEAR in flow.depths.values():
            raise Unweavable(f"a handler of {code.co_name} has several stack depths")
        if _BLOCKS and self.blind:
            raise Unweavable(f"a branch of {code.co_name} has no line")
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
        shared = {"jump": _JUMP, "note": NOTE, **self._raise_tables()}
        self.constants[: len(CONSTANTS)] = map(shared.get, CONSTANTS)
        fields = {
            "co_code": bytes(body),
            "co_linetable": layout.line_table(code),
            "co_stacksize": code.co_stacksize + EXTRA_STACK,
        }
        if _BLOCKS:
            fields["co_names"] = (*code.co_names, *NAMES)
        else:
            fields["co_exceptiontable"] = self._exception_table()
        return fields, tuple(self.constants[2:]), pack(layout)

    def _plan(self) -> None:
        flow = self.flow
        for edge in flow.edges():
            if arc := flow.arc(*edge):
                self.ways[edge] = arc
            elif flow.landing(edge[1]) is None:
                line = flow.outside if edge[0] == ENTRY else flow.lines[edge[0]]
                self.ways[edge] = self._constant(f"{line} ") + self.snippets["note"]
        for fork in self.blind:
            for target in (flow.after(fork), flow.jumps[fork]):
                end = self._constant(str(flow.landing(target) or ""))
                self.ways[fork, target] = self.snippets["recall"] + end + self.snippets["log_recalled"]
        for (_, target), way in self.ways.items():
            self.entrances.setdefault(target, {})[way] = None
        for handler in flow.depths:
            if self._is_logged(handler):
                self.entrances.setdefault(handler, {})["raise"] = None
        for unit in () if _BLOCKS else flow.suspensions:
            handler = flow.handlers[unit]
            if not self._is_logged(handler) and flow.lines[handler] == flow.lines[unit]:
                self.thrown_at[unit] = handler

    def _is_logged(self, handler: int) -> bool:
        """The end of an `async for` is no step of its own. Any other exception is logged further out."""
        return handler == NO_HANDLER or self.flow.ops[handler] != END_ASYNC_FOR

    def _emit_body(self) -> None:
        flow, layout = self.flow, self.layout
        size, ops = len(flow.ops), flow.ops
        jumps = {flow.start(unit): unit for unit in flow.jumps}
        exits = {flow.start(unit): unit for unit in find(ops, _EXIT_MASK)}
        cuts = {0, flow.first, size, *flow.line_starts, *flow.jumps.values(), *flow.depths, *jumps, *exits}
        cuts.update([unit + 1 for unit in (*flow.jumps, *flow.suspensions)], map(flow.start, flow.suspensions))
        cuts.update(map(flow.after, self.thrown_at.values()))
        if flow.depths:
            handlers = flow.handlers
            cuts.update([unit for unit in range(1, size) if handlers[unit] != handlers[unit - 1]])
        ordered = sorted(cuts)
        for start, end in zip(ordered, ordered[1:], strict=False):  # noqa: RUF007
            if _BLOCKS and start == flow.first:
                layout.jump(op("SETUP_FINALLY"), (NO_HANDLER, "raise"), NOWHERE)
            if start in self.thrown_at.values():
                self._emit_loop_end_for_throw(start)
            if start in self.entrances:
                self._emit_entrances(start)
            layout.label(start)
            if start in exits:
                self._emit_exit(exits[start], start)
            if start in jumps:
                layout.copy_jump(start, jumps[start] + 1, self._jump_label(jumps[start]))
            else:
                layout.copy(start, end)

    def _jump_label(self, unit: int) -> Hashable:
        target = self.flow.jumps[unit]
        if self.flow.ops[unit] in SETUPS:
            return self._handler_label(target)
        return self._edge_label(unit, target)

    def _edge_label(self, source: int, target: int) -> Hashable:
        way = self.ways.get((source, target))
        return target if way is None else (target, way)

    def _handler_label(self, handler: int) -> Hashable:
        return (handler, "raise") if self._is_logged(handler) else handler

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

    def _emit_loop_end_for_throw(self, unit: int) -> None:
        """A second `END_ASYNC_FOR`, since an exception that it passes on no longer shows how it came."""
        self.layout.label((unit, "throw"))
        self.copies.add(len(self.layout.chunks))
        self.layout.add(encode(END_ASYNC_FOR), unit)
        self.layout.jump(_JUMP, self._edge_label(unit, self.flow.after(unit)), unit)

    def _emit_exit(self, unit: int, start: int) -> None:
        flow = self.flow
        returns = flow.ops[unit] in RETURNS
        if arc := flow.arc(unit, NO_HANDLER) if returns else flow.raise_arc(unit):
            self._emit_probe(arc, start, ("exit", start))
            self.layout.label(("exit", start))
        if returns and _BLOCKS:
            self.layout.add(encode(op("POP_BLOCK")), start)

    def _emit_probe(self, arc: Arc, origin: int, onward: Hashable) -> None:
        snippets = self.snippets
        log = snippets["to_log"] + self._constant(key_of(arc)) + snippets["store"]
        self.probes.append((len(self.layout.chunks), len(self.constants), onward))
        switch = snippets["to_switchboard"] + self._constant(None) + snippets["store"]
        self.layout.add(bytes((_NOP, 0)) + log + switch, origin)

    def _emit_raise_log(self, handler: int, origin: int) -> None:
        layout, snippets = self.layout, self.snippets
        if _BLOCKS:
            layout.add(snippets["lift_traceback"], origin)
            layout.jump(op("POP_JUMP_IF_FALSE"), (handler, "no traceback"), origin)
            layout.add(snippets["log_raise"], origin)
            layout.label((handler, "no traceback"))
            layout.add(snippets["lower_traceback"], origin)
            return
        layout.add(snippets["log_raise"], origin)
        if self.blind:
            layout.add(self._constant("") + snippets["note"], origin)
        if handler != NO_HANDLER and not self.flow.depths[handler] & 1:
            layout.add(snippets["drop_offset"], origin)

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

    def _raise_tables(self) -> dict[str, Any]:
        """For each offset of the new code, the number of the arc that an exception takes from there."""
        flow, layout = self.flow, self.layout
        numbers: dict[Arc | None, int] = {None: 0}
        index: list[int] = []
        previous, number = (NOWHERE, False), 0
        for position, (chunk, origin) in enumerate(zip(layout.chunks, layout.origins, strict=True)):
            thrown = position in self.copies
            if (origin, thrown) != previous and origin != NOWHERE:
                previous, handler = (origin, thrown), flow.handlers[origin]
                arc = flow.raise_arc(origin if self._is_logged(handler) else handler, thrown)
                number = numbers.setdefault(arc, len(numbers))
            index += [number] * (len(chunk) if _BLOCKS else len(chunk) >> 1)
        return {
            "raise_index": bytes(index) if len(numbers) <= 256 else tuple(index),
            "raise_keys": tuple(key_of(arc) if arc else "" for arc in numbers),
            "raise_lines": tuple(arc[0] if arc else 0 for arc in numbers) if _BLOCKS else None,
            "size": len(index),
        }

    def _exception_table(self) -> bytes:
        flow, layout = self.flow, self.layout
        entries: list[list[int]] = []
        previous = None
        for index, origin in enumerate(layout.origins):
            if origin < flow.first:
                continue
            handler, end = flow.handlers[origin], layout.offsets[index + 1] >> 1
            label = (handler, "throw") if origin in self.thrown_at else self._handler_label(handler)
            if label == previous:
                entries[-1][1] = end
                continue
            previous = label
            depth = flow.depths.get(handler, 0) | self._is_logged(handler)
            entries.append([layout.offsets[index] >> 1, end, layout.unit(label), depth])
        return exception_table(entries)
