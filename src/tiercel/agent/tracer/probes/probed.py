"""Makes the probed version of a code object, sharing the work between the processes of a run."""

from __future__ import annotations

from _imp import source_hash
from marshal import dumps
from os import sep
from types import CodeType

from ...log import suppress
from ..base import Damaged, read_file, write_file
from ..opcodes import VERSION
from .arc_log import ArcLog, log_of
from .assembler import CONSTANTS
from .offsets import OffsetMap
from .originals import RAW, WOVEN_FIELDS, Constants, has_probes, raw_code, raw_constants, raw_replace
from .swap import Switchboard
from .weave import weave

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..scope import Scope
    from .weave import Recipe

# Below this many bytes of bytecode, weaving is quicker than writing a file.
_WORTH_SHARING = 600
_SHAPE = [RAW[name].__get__ for name in ("co_firstlineno", *WOVEN_FIELDS) if name != "co_consts"]


class ProbedCode:
    """The probed version of each code object. `scratch` is the folder through which processes share the work."""

    def __init__(self, scope: Scope, scratch: str) -> None:
        self._scope = scope
        self._scratch = scratch
        self._known: dict[int, tuple[CodeType, CodeType]] = {}

    def of(self, code: CodeType, name: str) -> CodeType:
        """`code` with probes in it and in all the code nested in it, logging for the file `name`."""
        if id(code) not in self._known:
            family: list[CodeType] = []
            _gather(code, family)
            steps = zip(family, self._recipes(family), strict=True)
            self._known[id(code)] = code, self._build(steps, log_of(name), code.co_filename)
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
        if sum(map(len, map(raw_code, family))) < _WORTH_SHARING:
            return list(map(weave, family))
        # All that a recipe depends on. Version 2 of the format does not depend on reference counts.
        shapes = [list(map(read, family)) for read in _SHAPE], list(map(len, map(raw_constants, family)))
        digest = source_hash(VERSION[1], dumps(shapes, 2)).hex()
        path = f"{self._scratch}{sep}probes-{digest}"
        try:
            recipes: list[Recipe] = read_file(path)[1]
        except Damaged:
            recipes = list(map(weave, family))
            with suppress(OSError):  # then the next process weaves its own
                write_file(path, "recipes", recipes)
        return recipes

    def _build(self, steps: Iterator[tuple[CodeType, Recipe]], log: ArcLog, file: str) -> CodeType:
        """Probes the next code of a family. `log` is that of the code around it, which was compiled as `file`."""
        code, (fields, added, offsets) = next(steps)
        if code.co_filename != file:  # A test put it together from parts.
            file, log = code.co_filename, log_of(self._scope.resolve(code.co_filename))
        own = raw_constants(code)
        if CodeType in map(type, own):
            own = tuple([
                self._build(steps, log, file) if type(constant) is CodeType and not has_probes(constant) else constant
                for constant in own
            ])  # fmt: skip
        switchboard = Switchboard()
        constants = Constants((*own, log, switchboard, *added))
        constants.original = raw_replace(code) if VERSION == (3, 10) else code  # There `code` may be overwritten.
        constants.own, constants.offsets, constants.woven = own, OffsetMap(offsets), fields
        probed: CodeType = raw_replace(code, co_consts=constants, **fields)
        switchboard.connect(probed)
        # Of a recipe's own constants, only the probes' offsets are numbers.
        switchboard.offsets = [value for value in constants[len(own) + len(CONSTANTS) :] if type(value) is int]
        log.switchboards.append(switchboard)
        return probed


def _gather(code: CodeType, family: list[CodeType]) -> None:
    """Lists `code`, and all in it that has no probes, as code whose raw fields are the original ones."""
    if type(constants := raw_constants(code)) is Constants:  # It waits for its first run.
        code, constants = constants.original, constants.own
    family.append(code)
    for constant in constants:
        if type(constant) is CodeType and not has_probes(constant):
            _gather(constant, family)
