"""Names in the table. They become folder names and selectors, so their characters are few."""

from __future__ import annotations

import re
from collections.abc import Collection

from tiercel.config.reading import TableError, subkey
from tiercel.errors import did_you_mean

_NAME = re.compile(r"\w[\w-]{0,79}")


def is_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def check_name(name: str, key: str) -> None:
    if not is_name(name):
        raise TableError(key, f'has the name "{name}". A name is up to 80 letters, digits, "_" and "-".')


def check_variables(names: Collection[str], key: str) -> None:
    for name in names:
        if not name or "=" in name or "\0" in name:
            raise TableError(subkey(key, name), "cannot be the name of a variable.")


def check_known(name: str, known: Collection[str], key: str, kind: str) -> None:
    if name not in known:
        hint = did_you_mean(name, known) or (f" Known: {', '.join(known)}." if known else "")
        raise TableError(key, f'names "{name}", which is not {kind}.{hint}')
