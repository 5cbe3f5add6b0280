"""Notes which statements a test reaches, in any of its processes. Only the marked sources of a copy import it.

It also runs inside the agent's hooks, so after its import it raises no audit event and calls nothing that is patched.
"""

import os
import posix
from fcntl import F_DUPFD_CLOEXEC, fcntl

TEST, LOG = "MUTATIONS_TEST", "MUTATIONS_LOG"
_OUT_OF_THE_WAY = 500
# The observer watches `os.environ`. A process that it runs in serves one test, so the variables at its start will do.
_variables = (
    {os.fsdecode(name): os.fsdecode(value) for name, value in posix.environ.items()}
    if __name__.startswith("_tiercel_agent.")
    else os.environ
)
_seen: set[tuple[str, str]] = set()
_log = None
if __name__.endswith("._reach") and LOG in _variables:
    with open(_variables[LOG], "ab") as _file:
        _log = fcntl(_file, F_DUPFD_CLOEXEC, _OUT_OF_THE_WAY)


def note(statement: str) -> None:
    if _log and (test := _variables.get(TEST)) and (test, statement) not in _seen:
        _seen.add((test, statement))
        posix.write(_log, f"{statement}\t{test}\n".encode())
