"""The instructions that are woven in, and the constants that they use.

None of them may fail, even in a frame at the recursion limit. So they call nothing, and every key of the
log is a string, the one kind that a dictionary compares without asking for a level of recursion.
"""

from __future__ import annotations

from ..opcodes import VERSION, op
from .layout import encode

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
        DUP_TOP LOAD_ATTR:tb_lasti size BINARY_MODULO raise_index ROT_TWO BINARY_SUBSCR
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

NAMES = ("tb_lasti", "tb_lineno") if VERSION == (3, 10) else ()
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
