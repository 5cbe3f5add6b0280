"""Copies of a twin that the code under test made with `code.replace`, and changed.

Its probes count on the twin's constants and names, and log for the twin's file and lines. So a copy that
differs in those is taken back to plain code with the same changes, and gets probes of its own.
"""

from __future__ import annotations

from operator import is_
from types import CodeType

from .weave import Unweavable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .swap import Switchboard

_UNTOUCHED = ("co_code", "co_linetable", "co_exceptiontable", "co_stacksize")
_twins: dict[int, Switchboard] = {}
"""By the id of the line table, which a copy shares and has no reason to change."""


def register(twin: Switchboard) -> None:
    _twins[id(twin.probed.co_linetable)] = twin


def is_altered(code: CodeType) -> bool:
    twin = _twins.get(id(code.co_linetable))
    if twin is None or twin.probed is code:
        return False
    probed, constants, names = twin.probed, len(twin.original.co_consts), len(twin.original.co_names)
    return not (
        (code.co_filename, code.co_firstlineno) == (probed.co_filename, probed.co_firstlineno)
        and code.co_code == probed.co_code
        and len(code.co_consts) >= len(probed.co_consts)
        and all(map(is_, code.co_consts[constants:], probed.co_consts[constants:]))
        and code.co_names[names : len(probed.co_names)] == probed.co_names[names:]
        and not any(is_altered(one) for one in code.co_consts if type(one) is CodeType)
    )


def as_plain(code: CodeType) -> CodeType:
    """What an altered copy would be if it had been made from the original."""
    twin = _twins[id(code.co_linetable)]
    original = twin.original
    if code.co_code != twin.probed.co_code:
        raise Unweavable(f"a test changed the bytecode of {code.co_name}")
    constants = code.co_consts[: len(original.co_consts)]
    return code.replace(
        co_consts=tuple(as_plain(one) if type(one) is CodeType and is_altered(one) else one for one in constants),
        co_names=code.co_names[: len(original.co_names)],
        **{name: getattr(original, name) for name in _UNTOUCHED if hasattr(original, name)},
    )
