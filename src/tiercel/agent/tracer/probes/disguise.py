"""Shows Python code the original of each code object that the tracer changed.

The objects stay the ones that run, so `function.__code__ is frame.f_code` holds. What is replaced are the
descriptors of their types. A copy made from what they show is plain code, and gets probes when it is about to run.
"""

from __future__ import annotations

import atexit
import marshal
from functools import wraps
from types import CodeType, FrameType, TracebackType

from ..opcodes import VERSION
from . import swap
from .assembler import RAW_LASTI
from .originals import RAW, WOVEN_FIELDS, Constants, offsets_of, plain, raw_constants, raw_replace, without_probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ATTRIBUTES = (*WOVEN_FIELDS, "co_lnotab", "_co_code_adaptive")
_METHODS = ("co_lines", "co_positions", "__sizeof__")
# A copy that differs in none of these has the same arcs in the same file, so it can keep its probes.
_PROBES_DEPEND_ON = frozenset({*WOVEN_FIELDS, "co_filename", "co_firstlineno"})
_F_LASTI, _TB_LASTI = vars(FrameType)["f_lasti"], vars(TracebackType)["tb_lasti"]


def install(on_read: Callable[[], None]) -> None:
    """`on_read` is called whenever the instructions of changed code are read, or copied without their probes."""
    if VERSION == (3, 10) and not hasattr(TracebackType, RAW_LASTI):
        swap.set_descriptor(TracebackType, RAW_LASTI, _TB_LASTI)
    descriptors: dict[type, dict[str, object]] = {
        CodeType: {
            **{name: _attribute(name, on_read) for name in _ATTRIBUTES if name in RAW},
            **{name: _method(name) for name in _METHODS if name in RAW},
            **{name: _comparison(name) for name in ("__eq__", "__ne__")},
            "replace": _replace(on_read),
        },
        FrameType: {"f_lasti": _property(_F_LASTI, _frame_lasti)},
        TracebackType: {"tb_lasti": _property(_TB_LASTI, _traceback_lasti), "__init__": _init_traceback},
    }
    for kind, replacements in descriptors.items():
        for name, descriptor in replacements.items():
            # Finalizers still run when the interpreter has emptied the modules that these use.
            atexit.register(swap.set_descriptor, kind, name, vars(kind).get(name))
            swap.set_descriptor(kind, name, descriptor)
    for name in ("dump", "dumps"):
        setattr(marshal, name, _Unprobing(getattr(marshal, name)))


def _property(raw: Any, read: Callable[[Any], object]) -> property:
    """Refuses a write in the same words as `raw`."""
    return property(read, raw.__set__, raw.__delete__)


def _attribute(name: str, on_read: Callable[[], None]) -> property:
    read_raw = RAW[name].__get__

    def read(code: CodeType) -> object:
        constants = raw_constants(code)
        if type(constants) is not Constants:
            return read_raw(code)
        if name == "co_code":
            on_read()
        return constants.own if name == "co_consts" else getattr(constants.original, name)

    return _property(RAW[name], read)


def _method(name: str) -> Callable[[CodeType], object]:
    raw = RAW[name]

    @wraps(raw)
    def call(code: CodeType, /) -> object:
        constants = raw_constants(code)
        return getattr(constants.original, name)() if type(constants) is Constants else raw(code)

    return call


def _comparison(name: str) -> Callable[[CodeType, object], object]:
    raw = RAW[name]

    @wraps(raw)
    def compare(code: CodeType, other: object, /) -> object:
        if type(other) is not CodeType or code is other or code.co_firstlineno != other.co_firstlineno:
            return raw(code, other)
        return raw(_comparable(code), _comparable(other))

    return compare


def _comparable(code: CodeType) -> CodeType:
    return plain(code) if type(raw_constants(code)) is Constants else code


def _replace(on_read: Callable[[], None]) -> Callable[..., object]:
    @wraps(raw_replace)
    def replace(code: CodeType, /, **changes: Any) -> object:
        constants = raw_constants(code)
        if type(constants) is not Constants or (constants.offsets and _PROBES_DEPEND_ON.isdisjoint(changes)):
            return raw_replace(code, **changes)
        on_read()
        return plain(code, **changes)

    return replace


def _frame_lasti(frame: FrameType) -> int:
    offset: int = _F_LASTI.__get__(frame)
    offsets = offsets_of(frame.f_code)
    return offsets.to_original(offset) if offsets else offset


def _traceback_lasti(traceback: TracebackType) -> int:
    offset: int = _TB_LASTI.__get__(traceback)
    offsets = offsets_of(traceback.tb_frame.f_code)
    return offsets.to_original(offset) if offsets else offset


def _init_traceback(traceback: TracebackType, /, *arguments: object, **keywords: object) -> None:
    """A traceback that is built by hand is given an original offset. The interpreter needs the raw one."""
    if offsets := offsets_of(traceback.tb_frame.f_code):
        swap.set_lasti(traceback, offsets.to_raw(_TB_LASTI.__get__(traceback)))


class _Unprobing:
    """`marshal` reads the raw fields and refuses changed code, so it is given the original.

    Like the built-in function that it replaces, it becomes no method in a class, and is pickled by name.
    """

    def __init__(self, write: Callable[..., Any]) -> None:
        self._write = write
        self.__name__ = self.__qualname__ = write.__name__
        self.__module__, self.__doc__ = write.__module__, write.__doc__

    def __call__(self, value: object, /, *arguments: Any) -> Any:
        try:
            return self._write(value, *arguments)
        except ValueError as error:
            try:
                value = without_probes(value)
            except RecursionError:  # It holds itself, or is too deep for `marshal` too.
                raise error from None
        return self._write(value, *arguments)

    def __reduce__(self) -> str:
        return self.__name__
