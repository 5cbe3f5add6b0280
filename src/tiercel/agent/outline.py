"""Compares two versions of a source by their bytecode, in the interpreter that runs them.

Code whose instructions are the same, on lines that correspond one to one, does the same and gives the same arcs
on the corresponding lines. So each function is either that, or changed. See `tiercel.cache.moves` for the result.
"""

from __future__ import annotations

import marshal
import sys
import warnings
from opcode import opmap
from types import CodeType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_FUNCTION, _VARARGS, _VARKEYWORDS = 0x2, 0x4, 0x8
_RESUME = opmap.get("RESUME")


class _Differs(Exception):
    pass


def main(arguments: list[str]) -> int:
    pairs = marshal.loads(sys.stdin.buffer.read())
    sys.stdout.buffer.write(marshal.dumps([compare(old, new) for old, new in pairs], 2))
    return 0


def compare(old: bytes, new: bytes) -> dict[str, Any]:
    try:
        (before, known), (after, warned) = _compile(old), _compile(new)
    except (SyntaxError, ValueError, RecursionError):
        return {"whole": "does not compile"}
    if warned - known:
        return {"whole": "has a new warning from the compiler"}
    comparison = _Comparison()
    try:
        comparison.unit(before, after, ())
    except (_Differs, RecursionError):
        return {"whole": "changed in what runs on import"}
    return {"lines": comparison.lines, "codes": comparison.codes, "changed": comparison.changed}


def _compile(source: bytes) -> tuple[CodeType, set[str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return compile(source, "", "exec", dont_inherit=True), {str(one.message) for one in caught}


class _Comparison:
    def __init__(self) -> None:
        self.lines: dict[int, int] = {}
        self.codes: list[dict[str, Any]] = []
        self.changed: list[dict[str, Any]] = []
        self._back: dict[int, int] = {}

    def unit(self, old: CodeType, new: CodeType, outer: tuple[int, ...]) -> None:
        """A module or a function, with its classes, lambdas and the like, and then the functions in those."""
        own: list[tuple[CodeType, CodeType]] = []
        functions: list[tuple[CodeType, CodeType]] = []
        pairs = set(_line_pairs(old, new, own, functions))
        lines, back = dict(pairs), {after: before for before, after in pairs}
        if not len(lines) == len(back) == len(pairs):
            raise _Differs
        if any(self.lines.get(one, other) != other or self._back.get(other, one) != one for one, other in pairs):
            raise _Differs
        self.lines |= lines
        self._back |= back
        self.codes += (
            {"first": one.co_firstlineno, "new_first": other.co_firstlineno, "lines": list(_traced_lines(one))}
            for one, other in own
        )
        for one, other in functions:
            try:
                self.unit(one, other, (*outer, one.co_firstlineno))
            except _Differs:
                inner = list(_nested(one))
                self.changed.append(
                    {
                        "name": getattr(one, "co_qualname", one.co_name),
                        "lines": list(_traced_lines(one)),
                        "firsts": [*outer, *(code.co_firstlineno for code in inner)],
                    }
                )


def _line_pairs(
    old: CodeType, new: CodeType, own: list[tuple[CodeType, CodeType]], functions: list[tuple[CodeType, CodeType]]
) -> Iterator[tuple[int, int]]:
    """Sorts the code in these two into what is their `own` and `functions`. Raises if the former differs."""
    (shape, lines), (new_shape, new_lines) = _instructions(old), _instructions(new)
    if shape != new_shape or _signature(old) != _signature(new):
        raise _Differs
    own.append((old, new))
    for before, after in set(zip(lines, new_lines, strict=True)):
        if (before is None) != (after is None):
            raise _Differs
        if before is not None and after is not None:
            yield before, after
    if len(children := _children(old)) != len(_children(new)):
        raise _Differs
    for one, other in zip(children, _children(new), strict=True):
        if not _is_function(one):
            yield from _line_pairs(one, other, own, functions)
        elif _signature(one) != _signature(other):
            raise _Differs
        else:
            functions.append((one, other))


def _instructions(code: CodeType) -> tuple[object, list[int | None]]:
    """All that decides what it does, but for the code inside it; and the line of each instruction."""
    table = getattr(code, "co_exceptiontable", b"")
    names = (code.co_names, code.co_varnames, code.co_cellvars, table)
    if "__firstlineno__" not in code.co_names or code.co_flags & _FUNCTION:
        return (code.co_code, [_constant(one) for one in code.co_consts], names), _lines(code)
    # From Python 3.13 a class holds its own line as a constant, which moves the others and changes an instruction.
    from dis import get_instructions

    steps, lines, children = list(get_instructions(code)), _lines(code), _children(code)
    stored = next((at for at, step in enumerate(steps) if step.argval == "__firstlineno__"), 0)
    kept = [step for at, step in enumerate(steps) if at != stored - 1 and step.opname != "EXTENDED_ARG"]
    values = [children.index(one.argval) if type(one.argval) is CodeType else repr(one.argval) for one in kept]
    return ([step.opname for step in kept], values, names), [lines[step.offset // 2] for step in kept]


def _constant(value: object) -> object:
    """Python's own comparison takes 1 for 1.0 and for True."""
    if type(value) is slice:  # a constant from Python 3.14
        return {"slice": _constant((value.start, value.stop, value.step))}
    if type(value) is tuple:
        return list(map(_constant, value))
    return None if type(value) is CodeType else marshal.dumps(value, 2)  # type: ignore[arg-type]


def _signature(code: CodeType) -> tuple[object, ...]:
    """What the function that is made from it shows without being called."""
    flags = code.co_flags
    count = code.co_argcount + code.co_kwonlyargcount + bool(flags & _VARARGS) + bool(flags & _VARKEYWORDS)
    first = code.co_consts[0] if code.co_consts and _is_function(code) else None
    has_docstring = flags & 0x4000000 if sys.version_info >= (3, 14) else isinstance(first, str)
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    # 0x40 says, up to Python 3.10, that there are no cells: a body's own business.
    return code.co_name, flags & ~0x40, counts, code.co_varnames[:count], code.co_freevars, has_docstring and first


def _is_function(code: CodeType) -> bool:
    """No collector follows `__annotate__`, so it counts as part of the code around it."""
    return bool(code.co_flags & _FUNCTION) and code.co_name.isidentifier() and code.co_name != "__annotate__"


def _children(code: CodeType) -> list[CodeType]:
    return [one for one in code.co_consts if type(one) is CodeType]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for child in _children(code):
        yield from _nested(child)


def _lines(code: CodeType) -> list[int | None]:
    lines: list[int | None] = []
    for start, end, line in code.co_lines():
        lines += [line] * ((end - start) // 2)
    return lines


def _traced_lines(code: CodeType) -> set[int]:
    """Those that a tracer can be told of. With none, the first, which whoever defines it runs."""
    start = code.co_code[::2].find(_RESUME) + 1 if _RESUME is not None else 0
    return {line for line in _lines(code)[start:] if line is not None} or {code.co_firstlineno}
