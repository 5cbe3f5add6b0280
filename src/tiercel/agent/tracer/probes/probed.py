"""Makes the probed version of a code object, sharing the work between the processes of a run."""

from __future__ import annotations

from _imp import source_hash
from marshal import dumps
from os import sep
from types import CodeType

from ...log import suppress
from ..base import Damaged, read_file, write_file
from ..opcodes import VERSION
from .arc_log import log_of
from .assembler import CONSTANTS
from .offsets import OffsetMap
from .originals import WOVEN_FIELDS, Constants, has_probes, raw_constants, raw_replace
from .swap import Switchboard
from .weave import weave

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..scope import Scope
    from .weave import Recipe

# Below this many bytes of bytecode, weaving is quicker than writing a file.
_WORTH_SHARING = 600


class ProbedCode:
    """The probed version of each code object. `scratch` is the folder through which processes share the work."""

    def __init__(self, scope: Scope, scratch: str) -> None:
        self._scope = scope
        self._scratch = scratch
        self._known: dict[int, tuple[CodeType, CodeType]] = {}

    def of(self, code: CodeType, name: str) -> CodeType:
        """`code` with probes in it and in all the code nested in it, logging for the file `name`."""
        if id(code) not in self._known:
            recipes = iter(self._recipes(list(_family(code))))
            self._known[id(code)] = code, self._build(code, recipes, name)
        return self._known[id(code)][1]

    def holds_measured_code(self, code: CodeType) -> bool:
        """Whether code of a measured file is nested in it, and has no probes."""
        for nested in raw_constants(code):
            if type(nested) is not CodeType:
                continue
            if nested.co_filename != code.co_filename and self._scope.resolve(nested.co_filename):
                if not has_probes(nested):
                    return True
            elif self.holds_measured_code(nested):
                return True
        return False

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

    def _build(self, code: CodeType, recipes: Iterator[Recipe], name: str) -> CodeType:
        fields, added, offsets = next(recipes)
        own = code.co_consts
        if CodeType in map(type, own):
            own = tuple(
                [
                    self._build(constant, recipes, self._name_of(constant, code, name))
                    if _is_plain(constant)
                    else constant
                    for constant in own
                ]
            )
        log, switchboard = log_of(name), Switchboard()
        constants = Constants((*own, log, switchboard, *added))
        constants.original = raw_replace(code) if VERSION == (3, 10) else code  # There `code` may be overwritten.
        constants.own, constants.offsets, constants.woven = own, OffsetMap(offsets), fields
        probed: CodeType = raw_replace(code, co_consts=constants, **fields)
        switchboard.connect(probed)
        # Of a recipe's own constants, only the probes' offsets are numbers.
        switchboard.offsets = [value for value in constants[len(own) + len(CONSTANTS) :] if type(value) is int]
        log.switchboards.append(switchboard)
        return probed

    def _name_of(self, nested: CodeType, outer: CodeType, name: str) -> str:
        """Code that a test put together can come from several files."""
        return name if nested.co_filename == outer.co_filename else self._scope.resolve(nested.co_filename)


def _is_plain(constant: object) -> bool:
    return type(constant) is CodeType and not has_probes(constant)


def _family(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType and not has_probes(constant):
            yield from _family(constant)


def _shape(code: CodeType) -> tuple[object, ...]:
    """All that a recipe depends on."""
    fields = [getattr(code, name) for name in WOVEN_FIELDS if name != "co_consts"]
    return code.co_firstlineno, len(code.co_consts), *fields
