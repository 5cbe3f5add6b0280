"""How a code object that the tracer changed leads back to its original.

Once `disguise` is in place, the attributes of such code are the original's. What the interpreter really runs is
called raw here.
"""

from __future__ import annotations

from types import CodeType

from ..opcodes import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .offsets import OffsetMap

WOVEN_FIELDS = (
    *("co_code", "co_consts", "co_names", "co_linetable", "co_stacksize"),
    *(("co_exceptiontable",) if VERSION == (3, 11) else ()),
)
RAW: dict[str, Any] = dict(vars(CodeType))
"""The descriptors of `CodeType`, from before the disguise."""
raw_code, raw_constants, raw_replace = RAW["co_code"].__get__, RAW["co_consts"].__get__, RAW["replace"]


class Constants(tuple[object, ...]):
    """The raw constants of changed code. Their type marks it as changed, and makes `marshal` refuse it."""

    original: CodeType
    own: tuple[object, ...]
    """The original's constants, but with the nested code that really runs."""
    offsets: OffsetMap | None = None
    """None for code that has no probes yet."""
    woven: dict[str, Any]
    """The other raw fields that are not the original's."""
    _salt: int | None = None
    _replace = staticmethod(raw_replace)  # a finalizer may hash code when this module has no globals any more

    def __hash__(self) -> int:
        """Gives the code its original's hash, which is the exclusive or of those of its fields.

        The compiler hashes every code object, so `CodeType.__hash__` itself is better left in C.
        """
        if self._salt is None:
            bare = self._replace(self.original, co_consts=())
            self._salt = hash(bare) ^ hash(self._replace(bare, **self.woven))
        return hash(self.own) ^ self._salt


def offsets_of(code: CodeType) -> OffsetMap | None:
    constants = raw_constants(code)
    return constants.offsets if type(constants) is Constants else None


def has_probes(code: CodeType) -> bool:
    constants = raw_constants(code)
    return type(constants) is Constants and constants.offsets is not None


def plain(code: CodeType, **changes: Any) -> CodeType:
    """A copy of what `code` shows. The code nested in it keeps its probes."""
    copy: CodeType = raw_replace(code, **{name: getattr(code, name) for name in WOVEN_FIELDS} | changes)
    return copy


def without_probes(value: Any) -> Any:
    """`value` with each changed code object in it changed back, however deep it lies."""
    if type(value) is CodeType:
        return plain(value, co_consts=without_probes(value.co_consts))
    if type(value) in (tuple, list, set, frozenset):
        return type(value)(map(without_probes, value))
    if type(value) is dict:
        return {without_probes(key): without_probes(item) for key, item in value.items()}
    return value
