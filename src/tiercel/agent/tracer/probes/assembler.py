"""Assembles bytecode: the snippets that probes are made of, and a body of old and new instructions with its tables."""

from __future__ import annotations

from itertools import accumulate, count

from ..opcodes import ABSOLUTE, BACKWARD, EXTENDED_ARG, VERSION, find, mask, op

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable, Iterable
    from types import CodeType

    from ..flow import Flow

NOWHERE = -1
"""The origin of instructions that belong to no line and no handler."""

_CACHES = {op("STORE_SUBSCR"): 1, op("BINARY_SUBSCR"): 4, op("BINARY_OP"): 1} if VERSION == (3, 11) else {}
_ENTRY_MASK = mask(range(128, 256))
_NO_COLUMNS, _LONG_FORM, _NO_LOCATION = 0xE8, 0xF0, 0xF8


def encode(opcode: int, argument: int = 0) -> bytes:
    """One instruction, with its prefixes and inline cache."""
    prefix = encode(EXTENDED_ARG, argument >> 8) if argument > 255 else b""
    return prefix + bytes((opcode, argument & 255)) + b"\0\0" * _CACHES.get(opcode, 0)


class Layout:
    """A row of chunks. Each takes its line and its handler from one original instruction, its origin."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.chunks: list[bytes] = []
        self.origins: list[int] = []
        self.ends: dict[int, int] = {}
        """For each chunk that holds original instructions, in order, the unit after the last of them."""
        self._jumps: dict[int, tuple[int, Hashable]] = {}
        self._labels: dict[Hashable, int] = {}
        self.offsets: list[int] = []
        """After `assemble`, the byte at which each chunk starts, and then the end."""

    def label(self, label: Hashable) -> None:
        self._labels[label] = len(self.chunks)

    def add(self, chunk: bytes, origin: int) -> None:
        self.chunks.append(chunk)
        self.origins.append(origin)

    def copy(self, start: int, end: int) -> None:
        self.ends[len(self.chunks)] = end
        self.add(self._flow.code[2 * start : 2 * end], start)

    def copy_jump(self, start: int, end: int, label: Hashable) -> None:
        """The original jump that lies here, with a new target."""
        self.ends[len(self.chunks)] = end
        self.jump(self._flow.ops[end - 1], label, start)

    def jump(self, opcode: int, label: Hashable, origin: int) -> None:
        self._jumps[len(self.chunks)] = opcode, label
        self.chunks.append(b"\0\0")
        self.origins.append(origin)

    def unit(self, label: Hashable) -> int:
        return self.offsets[self._labels[label]] >> 1

    def assemble(self) -> bytearray:
        """Resolves the jumps. One that needs a prefix moves the others, so this repeats until none grows."""
        chunks, grown = self.chunks, True
        while grown:
            grown = False
            self.offsets = offsets = list(accumulate(map(len, chunks), initial=0))
            for index, (opcode, label) in self._jumps.items():
                distance = offsets[self._labels[label]] - (0 if opcode in ABSOLUTE else offsets[index + 1])
                jump = encode(opcode, (-distance if opcode in BACKWARD else distance) >> 1)
                grown = grown or len(jump) != len(chunks[index])
                chunks[index] = jump
        return bytearray().join(chunks)

    def line_table(self, code: CodeType) -> bytes:
        if VERSION == (3, 10):
            return self._line_deltas(code)
        try:
            return self._locations(code.co_linetable, [span[0] >> 1 for span in code.co_lines()])
        except KeyError:  # The compiler starts an entry at each instruction. Other assemblers join entries.
            return self._locations(_entry_for_each_unit(code), range(len(self._flow.ops)))

    def _line_deltas(self, code: CodeType) -> bytes:
        """Python 3.10's table: pairs of a length in bytes and a signed step in lines, -128 for no line."""
        table, current = bytearray(), code.co_firstlineno
        for chunk, origin in zip(self.chunks, self.origins, strict=True):
            line = None if origin == NOWHERE else self._flow.lines[origin]
            step = rest = -128
            if line is not None:
                step, rest, current = line - current, 0, line
                while abs(step) > 127:
                    stride = 127 if step > 0 else -127
                    table += bytes((0, stride & 255))
                    step -= stride
            for length in range(len(chunk), 0, -254):
                table += bytes((min(length, 254), step & 255))
                step = rest
        return bytes(table)

    def _locations(self, old: bytes, starts: Iterable[int]) -> bytes:
        """Python 3.11's table, spliced from the `old` entries, which begin at `starts`, so that every column is kept.

        An entry's first byte holds its form and its length, of up to eight units. Lines are relative, so
        only the first chunk of an origin may repeat its entry's step.
        """
        positions = [*find(old, _ENTRY_MASK), len(old)]
        entries = dict(zip(starts, count()))
        entries[len(self._flow.ops)] = len(positions) - 1
        table, previous = bytearray(), NOWHERE
        for index, (chunk, origin) in enumerate(zip(self.chunks, self.origins, strict=True)):
            if origin == NOWHERE:
                entry = bytes((_NO_LOCATION,))
            else:
                number = entries[origin]
                entry = old[positions[number] : positions[number + 1]]
                if origin == previous:
                    entry = _without_step(entry)
            previous = origin
            if index in self.ends and index not in self._jumps:
                table += entry
                table += old[positions[number + 1] : positions[entries[self.ends[index]]]]
                continue
            for length in range(len(chunk) >> 1, 0, -8):
                table.append(entry[0] & 0xF8 | (7 if length > 7 else length - 1))
                table += entry[1:]
                if entry[0] < _NO_LOCATION:
                    entry = b"\xe8\0"
        return bytes(table)


def _entry_for_each_unit(code: CodeType) -> bytes:
    """Python 3.11's table of the same locations, with no entry that is longer than one unit."""
    table, current, locations = bytearray(), code.co_firstlineno, iter(code.co_positions())
    for _ in range(len(code.co_code) >> 1):
        line, end_line, *columns = next(locations, (None, None))
        if line is None:
            table.append(_NO_LOCATION)
            continue
        table.append(_LONG_FORM)
        step, current = abs(line - current) << 1 | (line < current), line
        for number in (step, (end_line or line) - line, *(0 if column is None else column + 1 for column in columns)):
            while number > 63:
                table.append(number & 63 | 64)
                number >>= 6
            table.append(number)
    return bytes(table)


def _without_step(entry: bytes) -> bytes:
    """The same location, for an entry that follows one of its own line."""
    head = entry[0]
    if head < 0xD8 or head >= _NO_LOCATION:
        return entry
    if head < _NO_COLUMNS:  # The step is part of the form.
        return bytes((0xD0 | head & 7,)) + entry[1:]
    end = 1
    while entry[end] & 64:
        end += 1
    return bytes((head, 0)) + entry[end + 1 :]


def exception_table(entries: list[list[int]]) -> bytes:
    """Encodes `[start, end, handler, depth]` entries."""
    table = bytearray()
    for start, end, handler, depth in entries:
        first = len(table)
        for number in (start, end - start, handler, depth):
            if number > 63:
                shifts = range((number.bit_length() - 1) // 6 * 6, 0, -6)
                table.extend([number >> shift & 63 | 64 for shift in shifts])
            table.append(number & 63)
        table[first] |= 128
    return bytes(table)


# The snippets may not fail, even in a frame at the recursion limit. So they call nothing, and every key of the
# log is a string, the one kind that a dictionary compares without asking for a level of recursion.

# What follows a code object's own constants. The first two belong to a process, the others to a recipe.
CONSTANTS = ("log", "switchboard", "jump", "note", "raise_index", "raise_keys", "raise_lines", "size")
EXTRA_STACK = 10 if VERSION == (3, 10) else 7

_LOAD_CONST = op("LOAD_CONST")
_TEXTS = {
    "to_log": "jump log",
    "to_switchboard": "jump switchboard",
    "store": "STORE_SUBSCR",
    # `log["note"] = the constant before`, and `log[log["note"] + the constant between] = ...`.
    "note": "log note STORE_SUBSCR",
    "recall": "jump log log note BINARY_SUBSCR",
}
if VERSION == (3, 10):
    # A handler starts with a traceback, a value and a type on the stack. After a bare `raise` the
    # traceback may be another frame's; then its line does not fit its offset, and key 0 is logged.
    _TEXTS["lift_traceback"] = "ROT_THREE ROT_THREE DUP_TOP"
    _TEXTS["log_raise"] = """
        DUP_TOP LOAD_ATTR:tb_raw_lasti size BINARY_MODULO raise_index ROT_TWO BINARY_SUBSCR
        ROT_TWO DUP_TOP ROT_THREE LOAD_ATTR:tb_lineno
        ROT_TWO DUP_TOP ROT_THREE raise_lines ROT_TWO BINARY_SUBSCR BINARY_SUBTRACT UNARY_NOT BINARY_MULTIPLY
        raise_keys ROT_TWO BINARY_SUBSCR DUP_TOP log ROT_TWO STORE_SUBSCR
    """
    _TEXTS["lower_traceback"] = "ROT_THREE"
else:
    # A handler starts with the offset that raised and the exception on the stack.
    _TEXTS["log_raise"] = "jump log raise_keys raise_index COPY:6 BINARY_SUBSCR BINARY_SUBSCR STORE_SUBSCR"
    _TEXTS["drop_offset"] = "SWAP:2 POP_TOP"
    _TEXTS["log_recalled"] = "BINARY_OP:0 STORE_SUBSCR"

RAW_LASTI = "tb_raw_lasti"
"""On 3.10, the name under which a traceback still tells its offset in the probed code."""
NAMES = (RAW_LASTI, "tb_lineno") if VERSION == (3, 10) else ()
"""What follows a code object's own names."""

_assembled: dict[tuple[int, int], Snippets] = {}


class Snippets(dict[str, bytes]):
    """The texts above as bytecode, for code with this many constants and names of its own."""

    def __init__(self, constants: int, names: int) -> None:
        self._constants, self._names = constants, names

    def __missing__(self, name: str) -> bytes:
        return self.setdefault(name, b"".join(map(self._assemble, _TEXTS[name].split())))

    def _assemble(self, word: str) -> bytes:
        if word in CONSTANTS:
            return encode(_LOAD_CONST, self._constants + CONSTANTS.index(word))
        opcode, _, argument = word.partition(":")
        return encode(op(opcode), self._names + NAMES.index(argument) if argument in NAMES else int(argument or 0))


def snippets(constants: int, names: int) -> Snippets:
    key = constants, names if NAMES else 0
    return _assembled.get(key) or _assembled.setdefault(key, Snippets(*key))
