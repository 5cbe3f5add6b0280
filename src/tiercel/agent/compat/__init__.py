"""Every private API of pytest, coverage.py and CPython that Tiercel uses, each checked before it is relied on.

A module here that uses private names of pytest, its plugins or coverage.py lists them in `PRIVATE_NAMES`:

- "package.module" for a module
- "package.module:name" for a name that has one meaning in the whole library
- "package.module:Class.name" for an attribute whose name other objects have too

The tests rename each in turn in a copy of the library, and check that no verdict or number changes.
"""

from __future__ import annotations

import sys

from .. import log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def find(module: str, name: str = "") -> Any:
    """Imports a private module and returns it, or its `name`. Logs what is missing, and then returns None."""
    with log.suppress(ImportError, AttributeError):
        __import__(module)
        return getattr(sys.modules[module], name) if name else sys.modules[module]
    return None


def has(owner: object, *names: str) -> bool:
    """Whether `owner` has all these private attributes. Logs those that it lacks.

    Ask before you replace an attribute, too: assigning to a name that the library no longer reads raises nothing.
    """
    missing = [name for name in names if not hasattr(owner, name)]
    if missing:
        log.debug("%s has no %s", getattr(owner, "__name__", type(owner).__name__), ", ".join(missing))
    return not missing
