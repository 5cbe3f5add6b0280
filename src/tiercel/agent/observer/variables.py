"""The environment variables that are read. Only their names are noted: the runner knows their values."""

from __future__ import annotations

from _thread import get_ident
from sys import _getframe

from .. import cov_config
from ..compat import cpython
from .real_os import os
from .seen import AGENT, Seen, module_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

VOLATILE = (
    "_", "OLDPWD", "SHLVL", "HOSTNAME", "WINDOWID", "*_SESSION_ID", "TMUX*", "STY", "GPG_TTY", "VSCODE_*",
    "SSH_AGENT_PID", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "XDG_SESSION_*",
    "DBUS_SESSION_BUS_ADDRESS", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "GIT_AUTHOR_DATE",
    "NOX_CURRENT_SESSION", "TIERCEL_*", "PYTEST_XDIST_*", "JOB_COMPLETION_INDEX",
    "GITHUB_ACTION*", "GITHUB_ACTOR*", "GITHUB_BASE_REF", "GITHUB_ENV", "GITHUB_EVENT_*", "GITHUB_HEAD_REF",
    "GITHUB_JOB", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_REF", "GITHUB_REF_*", "GITHUB_RUN_*", "GITHUB_SHA",
    "GITHUB_STATE", "GITHUB_STEP_SUMMARY", "GITHUB_TRIGGERING_ACTOR", "GITHUB_WORKFLOW*", "RUNNER_*", "ACTIONS_*",
    "CI_*", "GITLAB_USER_*", "BUILDKITE_*", "CIRCLE_*",
)  # fmt: skip
"""These differ between shells and between CI jobs. They count if asked for by name, but not in a walk over all.

Settings libraries find theirs by a walk, so no pattern here may match an application's own, like `GITHUB_CLIENT_ID`.
"""
_STARTS = tuple(pattern[:-1] for pattern in VOLATILE if pattern[-1] == "*")
_ENDS = tuple(pattern[1:] for pattern in VOLATILE if pattern[0] == "*")
_CACHE_OPCODE = 0


def is_volatile(name: str) -> bool:
    return name in VOLATILE or name.startswith(_STARTS) or name.endswith(_ENDS)


def watch(seen: Seen) -> None:
    noted: set[object] = set()
    walks: dict[int, object] = {}
    """For each thread, the instruction that began its last walk, which asks for each name in turn."""

    @seen.guarded
    def read(key: Any) -> None:
        name, frame = os.fsdecode(key), _reader()
        in_a_walk = is_volatile(name) and walks.get(get_ident()) == _step(frame)
        if not in_a_walk and not _is_for_tiercel(frame):
            seen.variables.add(name)
            noted.add(key)

    @seen.guarded
    def walked() -> None:
        seen.note("walked", "")
        walks[get_ident()] = _step(_reader())

    plain = dict  # a `__del__` may read a variable when this module has no globals any more

    class Data(dict):  # type: ignore[type-arg]
        """What `os.environ` and `os.environb` keep their items in."""

        def __getitem__(self, key: Any) -> Any:
            if key not in noted:
                read(key)
            return plain.__getitem__(self, key)

        def __delitem__(self, key: Any) -> None:
            read(key)
            plain.__delitem__(self, key)

        def __iter__(self) -> Any:
            walked()
            # `os.environ` counts on getting all the names at once, while another thread may be setting one.
            return [*plain.keys(self)].__iter__()

        def __len__(self) -> int:
            walked()
            return plain.__len__(self)

        def items(self) -> Any:
            walked()
            return plain.items(self)

        def __reduce__(self) -> tuple[Any, ...]:
            return plain, ([*self.items()],)

    cpython.replace_environ_storage(Data)


def _reader() -> FrameType:
    frame = _getframe(3)  # past the listener and its guard
    while frame.f_back and module_of(frame) in (__name__, *cpython.ENVIRON):
        frame = frame.f_back
    return frame


def _step(frame: FrameType) -> object:
    at, code = frame.f_lasti, frame.f_code.co_code
    while at > 0 and code[at] == _CACHE_OPCODE:  # in a specialized loop, Python 3.12 points past the instruction
        at -= 2
    return module_of(frame), frame.f_lineno, at


def _is_for_tiercel(frame: FrameType) -> bool:
    """Whether the agent reads it for its own ends. The variables that configure coverage.py count as the tests'."""
    name = module_of(frame)
    return name.startswith(AGENT) and name != cov_config.__name__
