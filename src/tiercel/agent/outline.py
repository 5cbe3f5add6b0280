"""Compares two versions of a source by their bytecode, in the interpreter that runs them.

Code whose instructions are the same, on lines that correspond one to one, does the same and gives the same arcs
on the corresponding lines. So each function is either that, or changed. `tiercel.cache.line_map` uses this.
"""

from __future__ import annotations

import marshal
import sys
import warnings
from binascii import a2b_base64
from collections.abc import Iterator
from opcode import opmap
from types import CodeType
from typing import TypedDict

from . import channel

_FUNCTION, _VARARGS, _VARKEYWORDS = 0x2, 0x4, 0x8
_RESUME = opmap.get("RESUME")


class Request(TypedDict):
    """Two versions of a source, in base64."""

    old: str
    new: str


class SameCode(TypedDict):
    """A module, class or function whose instructions are the same. All other lines are those of the old version."""

    first: int
    new_first: int
    lines: set[int]


class ChangedFunction(TypedDict):
    name: str
    lines: set[int]
    firsts: set[int]
    """The first lines of it, of the functions around it and of the code inside it."""


class Comparison(TypedDict):
    whole: str
    """What happened, if it bears on all that load the file."""
    lines: list[tuple[int, int]]
    """Each old line of the code that is the same, with its new line."""
    same: list[SameCode]
    changed: list[ChangedFunction]


class _Differs(Exception):
    pass


def main(arguments: list[str]) -> int:
    return channel.serve(_answer)


def _answer(request: Request) -> Comparison:
    return compare(a2b_base64(request["old"]), a2b_base64(request["new"]))


def compare(old: bytes, new: bytes) -> Comparison:
    try:
        (old_code, old_warnings), (new_code, new_warnings) = _compile(old), _compile(new)
    except (SyntaxError, ValueError, RecursionError):
        return whole_change("does not compile")
    if new_warnings - old_warnings:
        return whole_change("has a new warning from the compiler")
    matcher = _Matcher()
    try:
        matcher.match(old_code, new_code, ())
    except (_Differs, RecursionError):
        return whole_change("changed in what runs on import")
    return {"whole": "", "lines": list(matcher.lines.items()), "same": matcher.same, "changed": matcher.changed}


def whole_change(what_happened: str) -> Comparison:
    return {"whole": what_happened, "lines": [], "same": [], "changed": []}


def _compile(source: bytes) -> tuple[CodeType, set[str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return compile(source, "", "exec", dont_inherit=True), {str(warning.message) for warning in caught}


class _Matcher:
    """Pairs the lines of two versions, function by function."""

    def __init__(self) -> None:
        self.lines: dict[int, int] = {}
        self.same: list[SameCode] = []
        self.changed: list[ChangedFunction] = []
        self._old_lines: dict[int, int] = {}

    def match(self, old: CodeType, new: CodeType, outer: tuple[int, ...]) -> None:
        """Matches a module or a function, with its classes, lambdas and the like, and then the functions in those."""
        own: list[tuple[CodeType, CodeType]] = []
        functions: list[tuple[CodeType, CodeType]] = []
        pairs = set(_line_pairs(old, new, own, functions))
        lines, old_lines = dict(pairs), {after: before for before, after in pairs}
        if not len(lines) == len(old_lines) == len(pairs):
            raise _Differs
        for before, after in pairs:
            if self.lines.get(before, after) != after or self._old_lines.get(after, before) != before:
                raise _Differs
        self.lines |= lines
        self._old_lines |= old_lines
        for old_code, new_code in own:
            first, new_first = old_code.co_firstlineno, new_code.co_firstlineno
            self.same.append({"first": first, "new_first": new_first, "lines": _traced_lines(old_code)})
        for old_code, new_code in functions:
            try:
                self.match(old_code, new_code, (*outer, old_code.co_firstlineno))
            except _Differs:
                name = getattr(old_code, "co_qualname", old_code.co_name)
                firsts = {*outer, *(code.co_firstlineno for code in _nested(old_code))}
                self.changed.append({"name": name, "lines": _traced_lines(old_code), "firsts": firsts})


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
    for old_child, new_child in zip(children, _children(new), strict=True):
        if not _is_function(old_child):
            yield from _line_pairs(old_child, new_child, own, functions)
        elif _signature(old_child) != _signature(new_child):
            raise _Differs
        else:
            functions.append((old_child, new_child))


def _instructions(code: CodeType) -> tuple[object, list[int | None]]:
    """All that decides what it does, except the code inside it; and the line of each instruction."""
    table = getattr(code, "co_exceptiontable", b"")
    names = (code.co_names, code.co_varnames, code.co_cellvars, table)
    if "__firstlineno__" not in code.co_names or code.co_flags & _FUNCTION:
        return (code.co_code, list(map(_constant, code.co_consts)), names), _lines(code)
    # From Python 3.13 a class holds its own line as a constant, which moves the others and changes an instruction.
    from dis import get_instructions

    steps, lines, children = list(get_instructions(code)), _lines(code), _children(code)
    stored = next((at for at, step in enumerate(steps) if step.argval == "__firstlineno__"), 0)
    kept = [step for at, step in enumerate(steps) if at != stored - 1 and step.opname != "EXTENDED_ARG"]
    values = [children.index(step.argval) if type(step.argval) is CodeType else repr(step.argval) for step in kept]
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
    """No tracer follows `__annotate__`, so it counts as part of the code around it."""
    return bool(code.co_flags & _FUNCTION) and code.co_name.isidentifier() and code.co_name != "__annotate__"


def _children(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if type(constant) is CodeType]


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
