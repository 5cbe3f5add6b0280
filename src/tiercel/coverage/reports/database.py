"""The .coverage file."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing

from coverage import CoverageData, CoverageException

from tiercel.agent.analyst.values import WHOLE
from tiercel.agent.tracer.packing import unpack
from tiercel.coverage.layout import Entry
from tiercel.coverage.output import cannot_write


def build(path: str, entries: Iterable[Entry]) -> bytes:
    """Each file's arcs and plugin, with a number for its name, which depends on where the workspace lies."""
    try:
        data = CoverageData(path)
        data.add_arcs({})
        data.close()
        # coverage.py's own `add_arcs` opens the file and commits for every source.
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            context = database.execute("INSERT INTO context (context) VALUES ('')").lastrowid
            for file, entry in enumerate(entries, 1):
                database.execute("INSERT INTO file (id, path) VALUES (?, ?)", [file, f"{file}/"])
                database.executemany(
                    f"INSERT INTO arc (file_id, context_id, fromno, tono) VALUES ({file}, {context}, ?, ?)",
                    unpack(entry.arcs[WHOLE]),
                )
                if entry.plugin:
                    database.execute("INSERT INTO tracer (file_id, tracer) VALUES (?, ?)", [file, entry.plugin])
    except (sqlite3.Error, CoverageException) as error:
        raise cannot_write(path, error) from None
    with open(path, "rb") as built:
        content = built.read()
    os.remove(path)
    return content
