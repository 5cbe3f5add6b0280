"""Makes the probed version of a code object, sharing the work between the processes of a run."""

from __future__ import annotations

from _imp import source_hash
from marshal import dumps, loads
from operator import is_
from os import sep
from types import CodeType

from ...log import suppress
from ..base import Damaged, read_file, write_file
from ..opcodes import VERSION
from .arc_log import ArcLog, log_of
from .assembler import CONSTANTS
from .swap import Switchboard
from .weave import Unweavable, weave

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .weave import Recipe

# Below this many bytes of bytecode, weaving is quicker than writing a file.
_WORTH_SHARING = 600
_WOVEN_FIELDS = ("co_code", "co_consts", "co_names", "co_linetable", "co_exceptiontable", "co_stacksize")
_BYTECODE_FIELDS = ("co_code", "co_linetable", "co_exceptiontable", "co_stacksize")
_switchboards: dict[int, Switchboard] = {}
"""By the id of the probed code's line table, which a copy shares and has no reason to change."""


class ProbedCode:
    """The probed version of each code object. `scratch` is the folder through which processes share the work."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._known: dict[int, tuple[CodeType, CodeType]] = {}

    def of(self, code: CodeType, name: str) -> CodeType:
        """`code` with probes in it and in all the code nested in it, logging for the file `name`."""
        if id(code) not in self._known:
            # Code that was pickled by value has probes that lead nowhere.
            plain = _as_plain(code) if is_altered(code) else without_probes(code)
            recipes = iter(self._recipes(list(_family(plain))))
            self._known[id(code)] = code, _build(plain, recipes, log_of(name))
        return self._known[id(code)][1]

    def _recipes(self, family: list[CodeType]) -> list[Recipe]:
        if sum(len(code.co_code) for code in family) < _WORTH_SHARING:
            return list(map(weave, family))
        # Version 2 of the format does not depend on reference counts.
        digest = source_hash(VERSION[1], dumps(list(map(_shape, family)), 2)).hex()
        path = f"{self._scratch}{sep}probes-{digest}"
        try:
            recipes: list[Recipe] = read_file(path)[1]
        except Damaged:
            recipes = list(map(weave, family))
            with suppress(OSError):  # then the next process weaves its own
                write_file(path, "recipes", recipes)
        return recipes


def has_probes(code: CodeType) -> bool:
    return ArcLog in map(type, code.co_consts)


def without_probes(value: Any) -> Any:
    """`value` with each probed code object in it changed back."""
    if type(value) is CodeType:
        for constant in value.co_consts:
            if isinstance(constant, Switchboard | dict) and (original := getattr(constant, "marshalled_original", b"")):
                return value.replace(**_woven_fields(loads(original)))
    elif type(value) in (tuple, list, set, frozenset):
        return type(value)(map(without_probes, value))
    elif type(value) is dict:
        return {key: without_probes(item) for key, item in value.items()}
    return value


def _woven_fields(code: CodeType) -> dict[str, Any]:
    return {name: getattr(code, name) for name in _WOVEN_FIELDS if hasattr(code, name)}


def _family(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType and not has_probes(constant):
            yield from _family(constant)


def _shape(code: CodeType) -> tuple[object, ...]:
    """All that a recipe depends on."""
    fields = _woven_fields(code) | {"co_consts": len(code.co_consts)}
    return code.co_firstlineno, *fields.values()


def _build(code: CodeType, recipes: Iterator[Recipe], log: ArcLog) -> CodeType:
    fields, added = next(recipes)
    constants = [
        _build(constant, recipes, log) if type(constant) is CodeType and not has_probes(constant) else constant
        for constant in code.co_consts
    ]
    switchboard = Switchboard()
    probed = code.replace(co_consts=(*constants, log, switchboard, *added), **fields)
    # On 3.10 the outermost original is about to be overwritten.
    switchboard.connect(code.replace() if VERSION == (3, 10) else code, probed)
    # Of a recipe's own constants, only the probes' offsets are numbers.
    switchboard.offsets = [value for value in (log, switchboard, *added)[len(CONSTANTS) :] if type(value) is int]
    log.switchboards.append(switchboard)
    _switchboards[id(probed.co_linetable)] = switchboard
    return probed


def is_altered(code: CodeType) -> bool:
    """Whether the code under test made this from probed code with `code.replace`, and changed what probes count on.

    That is its constants, names, file or lines. Such a copy goes back to plain code, and gets probes of its own.
    """
    switchboard = _switchboards.get(id(code.co_linetable))
    if switchboard is None or switchboard.probed is code:
        return False
    probed, original = switchboard.probed, switchboard.original
    constants, names = len(original.co_consts), len(original.co_names)
    return not (
        (code.co_filename, code.co_firstlineno) == (probed.co_filename, probed.co_firstlineno)
        and code.co_code == probed.co_code
        and len(code.co_consts) >= len(probed.co_consts)
        and all(map(is_, code.co_consts[constants:], probed.co_consts[constants:]))
        and code.co_names[names : len(probed.co_names)] == probed.co_names[names:]
        and not any(is_altered(constant) for constant in code.co_consts if type(constant) is CodeType)
    )


def _as_plain(code: CodeType) -> CodeType:
    """What an altered copy would be if it had been made from the original."""
    switchboard = _switchboards[id(code.co_linetable)]
    original = switchboard.original
    if code.co_code != switchboard.probed.co_code:
        raise Unweavable(f"a test changed the bytecode of {code.co_name}")
    constants = code.co_consts[: len(original.co_consts)]
    return code.replace(
        co_consts=tuple(
            _as_plain(constant) if type(constant) is CodeType and is_altered(constant) else constant
            for constant in constants
        ),
        co_names=code.co_names[: len(original.co_names)],
        **{name: getattr(original, name) for name in _BYTECODE_FIELDS if hasattr(original, name)},
    )
