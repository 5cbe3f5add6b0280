"""Code that matters though it did not run, or ran where no tracer can see.

Coverage data says which functions ran. But a test can also look at a function's code or at a frame's line.
"""

from __future__ import annotations

from sys import _getframe, is_finalizing, stdlib_module_names

from .. import audit
from ..compat.pytest_frames import PACKAGE as PYTEST
from .look import is_installed
from .real_os import os
from .seen import AGENT, Seen, asker, module_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

# What a function shows of itself whatever its body is. An edit that changes one counts as an edit of its module.
_OF_THE_SIGNATURE = frozenset(
    f"co_{name}"
    for name in ("argcount", "posonlyargcount", "kwonlyargcount", "flags", "name", "qualname", "filename", "freevars")
)
_OF_THE_PLACE = frozenset({"co_firstlineno", "co_lines", "co_positions", "co_linetable", "co_lnotab"})
_STANDARD_READERS = ("dis", "getclosurevars", "getinnerframes")
_IN_PYTEST = f"{PYTEST}."
_HOOKS = (
    "sys.settrace",
    "sys.setprofile",
    "sys.addaudithook",
    "_thread.start_new_thread",
    "sys.monitoring.register_callback",
)


def watch(seen: Seen) -> None:
    def note(code: CodeType, *aspects: str) -> None:
        if code.co_filename.startswith(seen.workspace) and not is_installed(code.co_filename):
            seen.inspected.update((os.fsdecode(code.co_filename), code.co_firstlineno, aspect) for aspect in aspects)

    def looked_at(owner: Any, name: str, frame: FrameType, module: str) -> None:
        if name == "f_code":
            note(owner.f_code, "place")
        elif name == "tb_frame":
            note(owner.tb_frame.f_code, "place")
        elif name in ("__code__", "gi_code", "cr_code", "ag_code"):
            reader, top = frame.f_code, module.partition(".")[0]
            known = top == PYTEST or top in stdlib_module_names
            if not known or module in _STANDARD_READERS or reader.co_name in _STANDARD_READERS:
                # With no attribute named there, the code object is passed on, and all of its body may be read.
                wanted = {used for used in reader.co_names if used.startswith("co_")} or {""}
                if not wanted <= _OF_THE_SIGNATURE:
                    placed = known or not _OF_THE_PLACE.isdisjoint(wanted)
                    note(getattr(owner, name), "body", *(("place",) if placed else ()))

    guarded = seen.guarded(looked_at)

    is_ending = is_finalizing  # by then this module may have no globals

    def attribute_read(event: str, arguments: tuple[Any, ...]) -> None:
        if is_ending():
            return
        frame = _getframe(1).f_back
        module = module_of(frame)
        # pytest asks every test for its code several times, and never for the body.
        if (
            frame
            and not (arguments[1] == "__code__" and module.startswith(_IN_PYTEST))
            and not seen.is_measuring(module)
        ):
            guarded(arguments[0], arguments[1], frame, module)

    def hooked(event: str, arguments: tuple[Any, ...]) -> None:
        frame, _ = asker()
        module = module_of(frame)
        usual = module in ("threading", "doctest") or module.startswith((AGENT, PYTEST, "execnet"))
        # coverage.py's tracer sets itself again from C, in whatever frame is starting.
        again = seen.stock and event == "sys.settrace" and frame and "settrace" not in frame.f_code.co_names
        if not (usual or again or seen.is_measuring(module)):
            seen.note("untraced", event)

    audit.listen(("object.__getattr__",), attribute_read)
    seen.listen(_HOOKS, hooked)
