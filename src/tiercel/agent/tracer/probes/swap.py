"""Makes a code object that is about to run give way to its probed version. All that touches memory is here.

An audit hook sees every code object on its way to `exec` or into a function, whatever loaded it, but it
cannot hand back another. So the object is changed in place, through the layout of CPython 3.10 or 3.11.
"""

from __future__ import annotations

import ctypes
import sys
from _thread import RLock, get_ident
from ctypes import c_int, c_ubyte, c_ulong, c_void_p, py_object, pythonapi
from types import TracebackType

from ..opcodes import EXTENDED_ARG, VERSION, op
from .assembler import encode
from .originals import RAW, Constants, raw_code, raw_constants, raw_replace
from .weave import Unweavable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

lock = RLock()
"""To be held from the look at a code object until `redirect` is done with it."""

_NOP = op("NOP")
_WORD = ctypes.sizeof(c_void_p)
_HEADER = object.__basicsize__
_CODE_SIZE = type((lambda: None).__code__).__basicsize__
_keep = ctypes.PYFUNCTYPE(None, py_object)(("Py_IncRef", pythonapi))
_interpreter = ctypes.PYFUNCTYPE(c_void_p)(("PyInterpreterState_Get", pythonapi))
_evaluator = ctypes.PYFUNCTYPE(c_void_p, c_void_p)(("_PyInterpreterState_GetEvalFrameFunc", pythonapi))
_DEFAULT_EVALUATOR = ctypes.cast(pythonapi._PyEval_EvalFrameDefault, c_void_p).value


def _fields(*names: str, start: int, width: int = _WORD) -> dict[str, int]:
    return {name: start + index * width for index, name in enumerate(names)}


if VERSION == (3, 10):
    _STACK_SIZE = _HEADER + 16
    _CODE = _fields(
        *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars", "cell2arg"),
        *("co_filename", "co_name", "co_linetable", "zombie_frame"),
        start=-(-(_HEADER + 28) // _WORD) * _WORD,
    )
else:
    _STACK_SIZE = _HEADER + 4 * _WORD + 20
    _CODE = _fields("co_consts", start=_HEADER + _WORD)
_FRAME_OBJECT = _fields("back", "frame", start=_HEADER)
_FRAME = _fields("function", "globals", "builtins", "locals", "code", "object", "previous", "last", start=0)
_TRACEBACK_LASTI = _HEADER + 2 * _WORD
_TYPE_FLAGS = _HEADER + 19 * _WORD
_IMMUTABLE_TYPE = 1 << 8


class Switchboard(ctypes._Pointer):  # type: ignore[type-arg]
    """The bytes that the interpreter runs for one code object, for its probes to write to."""

    _type_ = c_ubyte
    __iter__ = None  # A pointer has no end, and code that walks all objects would read on until it crashed.
    probed: CodeType
    offsets: list[int]
    """Of each probe's first byte."""

    def connect(self, probed: CodeType) -> None:
        # Copies made by `replace` share this object, so the memory that it points to must stay.
        self.probed = probed
        c_void_p.from_buffer(self).value = _instructions(probed)

    def switch_on(self) -> None:
        """Has the probes that switched themselves off log once more."""
        for offset in self.offsets:
            self[offset] = _NOP


def layout_is_known() -> bool:
    """Checks the offsets above against live objects, by reading alone."""
    frame = sys._getframe()
    code = ctypes.cast.__code__  # Not this code, which is disguised while Tiercel measures itself.
    known = c_int.from_address(id(code) + _STACK_SIZE).value == code.co_stacksize and all(
        _word(id(code) + offset).value == id(getattr(code, name))
        for name, offset in _CODE.items()
        if name.startswith("co_")
    )
    traceback = TracebackType(None, frame, 1234, 1)
    known = known and c_int.from_address(id(traceback) + _TRACEBACK_LASTI).value == traceback.tb_lasti
    known = known and c_ulong.from_address(id(TracebackType) + _TYPE_FLAGS).value == TracebackType.__flags__
    if known and VERSION == (3, 11):
        return bool(_word(_frame_data(frame) + _FRAME["code"]).value == id(frame.f_code))
    return known


def set_descriptor(kind: type, name: str, descriptor: object) -> None:
    """Sets an attribute of a built-in type, or deletes it if `descriptor` is None."""
    flags = c_ulong.from_address(id(kind) + _TYPE_FLAGS)
    flags.value &= ~_IMMUTABLE_TYPE
    try:
        delattr(kind, name) if descriptor is None else setattr(kind, name, descriptor)
    finally:
        flags.value |= _IMMUTABLE_TYPE


def set_lasti(traceback: TracebackType, offset: int) -> None:
    c_int.from_address(id(traceback) + _TRACEBACK_LASTI).value = offset


def has_other_evaluator() -> bool:
    """Whether a debugger or a compiler has put in its own frame evaluator (PEP 523)."""
    return bool(_evaluator(_interpreter()) != _DEFAULT_EVALUATOR)


def redirect(code: CodeType, probed: CodeType, runs_next: bool) -> None:
    """Has `code` run as `probed`: in the frame that starts next, or else in the function that gets it."""
    if VERSION == (3, 10):
        _overwrite(code, probed)
    else:
        _Detour.add(code, probed, runs_next)


def _overwrite(code: CodeType, probed: CodeType) -> None:
    """On 3.10 the instructions are an object of their own, so `code` can simply take the probed code's parts."""
    if _word(id(code) + _CODE["zombie_frame"]).value:  # A frame of the old size, kept for the next run.
        raise Unweavable("its code ran before measuring began")
    _point(id(code) + _CODE["co_consts"], raw_constants(probed))  # First, as they disguise the rest.
    _set_stack_size(code, probed)
    for name in ("co_names", "co_linetable", "co_code"):
        _point(id(code) + _CODE[name], RAW[name].__get__(probed))


class _Detour:
    """On 3.11 the instructions lie inside the code object, and cannot grow.

    So its first ones become a call to `arrive`, which puts them back and moves the calling frame over to
    the probed code. The interpreter reloads its place from the frame whenever a Python function returns.
    """

    _open: dict[int, _Detour] = {}  # noqa: RUF012

    def __init__(self, code: CodeType, probed: CodeType) -> None:
        self.code, self.probed, self.original = code, probed, raw_replace(code)
        self.constants = code.co_consts
        self.expected = 0
        self.tracers: dict[int, Any] = {}
        call = encode(op("PUSH_NULL")) + encode(op("LOAD_CONST"), len(self.constants)) + encode(op("CALL"))
        if len(code.co_code) < len(call):
            raise Unweavable("its code is too short")
        self.replaced = ctypes.string_at(_instructions(code), len(call))
        # A plain function, since the call of a bound method would not be inlined.
        constants = Constants((*self.constants, lambda: self.arrive(sys._getframe())))
        constants.original, constants.own, constants.woven = self.original, self.constants, {}
        _point(id(code) + _CODE["co_consts"], constants)
        _set_stack_size(code, probed)
        ctypes.memmove(_instructions(code), call, len(call))

    @classmethod
    def add(cls, code: CodeType, probed: CodeType, runs_next: bool) -> None:
        if has_other_evaluator():  # Then no call is inlined.
            raise Unweavable("another tool evaluates frames")
        if id(code) not in cls._open:
            cls._open[id(code)] = cls(code, probed)
        detour = cls._open[id(code)]
        detour.expected += 1
        if runs_next and sys.gettrace():  # A debugger must not step into `arrive`.
            detour.tracers[get_ident()] = sys.gettrace()
            sys.settrace(None)

    def arrive(self, callee: FrameType) -> None:
        code, probed = self.code, self.probed
        with lock:
            self.expected -= 1
            if not self.expected:
                ctypes.memmove(_instructions(code), self.replaced, len(self.replaced))
                _set_stack_size(code, self.original)
                _word(id(code) + _CODE["co_consts"]).value = id(self.constants)
                del self._open[id(code)]
        frame = _word(_frame_data(callee) + _FRAME["previous"]).value
        function: Any = py_object.from_address(frame + _FRAME["function"]).value
        function.__code__ = probed
        # The probed code ends in a landing pad: it drops this call's result and jumps to the start.
        instructions = raw_code(probed)
        pad = len(instructions) - 4
        while instructions[pad] == EXTENDED_ARG:
            pad -= 2
        address, place = id(probed), _instructions(probed) + pad - 2
        frame_code, last = _word(frame + _FRAME["code"]), _word(frame + _FRAME["last"])
        _keep(probed)
        # No call lies between the two stores, so no signal handler or thread sees the frame half moved.
        frame_code.value, last.value = address, place
        if tracer := self.tracers.pop(get_ident(), None):
            sys.settrace(tracer)


def _instructions(code: CodeType) -> int:
    return id(raw_code(code)) + bytes.__basicsize__ - 1 if VERSION == (3, 10) else id(code) + _CODE_SIZE


def _set_stack_size(code: CodeType, model: CodeType) -> None:
    c_int.from_address(id(code) + _STACK_SIZE).value = RAW["co_stacksize"].__get__(model)


def _frame_data(frame: FrameType) -> int:
    return int(_word(id(frame) + _FRAME_OBJECT["frame"]).value)


def _word(address: int) -> Any:
    return c_void_p.from_address(address)


def _point(address: int, value: object) -> None:
    """Stores an owned reference. The one that it replaces is never released, as a frame may still use it."""
    _keep(value)
    _word(address).value = id(value)
