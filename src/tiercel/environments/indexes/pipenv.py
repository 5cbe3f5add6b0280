"""The indexes that Pipenv would use: the first source of a Pipfile, and another for each package that names one."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from tiercel.agent import log
from tiercel.config.packages import canonical
from tiercel.config.reading import read_toml, text_of
from tiercel.environments.indexes.declared import Declaration, Route, parse_index
from tiercel.environments.indexes.pip import expanded
from tiercel.errors import TiercelError


def from_folder(folder: Path, origin: str) -> Declaration:
    origin, pipfile = f"Pipenv's sources in {origin}Pipfile", read_toml(folder / "Pipfile")
    try:
        sources = list(pipfile.get("source", ()))
        urls = [expanded(re.sub(r"\$(\w+)", r"${\1}", source["url"]), origin) for source in sources]
        indexes = [parse_index(url, folder, source.get("name", "")) for url, source in zip(urls, sources, strict=True)]
    except (KeyError, TypeError, AttributeError):
        raise TiercelError(f"{origin} cannot be followed. Each [[source]] needs a url.") from None
    others = {index.name: index for index in indexes[1:]}
    tables = list(pipfile.values())
    with log.suppress(ValueError):  # it is refused when it is installed
        tables += json.loads(text_of(folder / "Pipfile.lock")).values() if others else ()
    entries = (pair for table in tables if isinstance(table, dict) for pair in table.items())
    named = {
        canonical(name): entry.get("index") for name, entry in entries if isinstance(entry, dict) and "index" in entry
    }
    # Older Pipfiles have the public index under a former address.
    default = next((index for index in indexes[:1] if not index.host.endswith(".python.org")), None)
    mirror = os.environ.get("PIPENV_PYPI_MIRROR")
    return Declaration(
        "Pipenv",
        origin,
        default=parse_index(mirror, folder) if mirror and (not default or default.name == "pypi") else default,
        explicit=tuple(others.values()),
        routes=tuple(Route(name, others[source]) for name, source in named.items() if source in others),
        is_aside=True,
        insecure_hosts=tuple(
            index.host for index, source in zip(indexes, sources, strict=True) if source.get("verify_ssl") is False
        ),
    )
