"""The .coverage file."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from contextlib import closing

from coverage import CoverageData, CoverageException

from tiercel.coverage.reports.spool import cannot_write
from tiercel.probe.analyst.values import Arc


def write(path: str, files: Iterable[tuple[str, set[Arc], str | None]]) -> None:
    """Stores each file's name, arcs and plugin."""
    try:
        data = CoverageData(path)
        data.add_arcs({})
        data.close()
        # coverage.py's own `add_arcs` opens the file and commits for every source.
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            context = database.execute("INSERT INTO context (context) VALUES ('')").lastrowid
            for name, arcs, plugin in files:
                file = database.execute("INSERT INTO file (path) VALUES (?)", [name]).lastrowid
                database.executemany(
                    f"INSERT INTO arc (file_id, context_id, fromno, tono) VALUES ({file}, {context}, ?, ?)",
                    arcs,
                )
                if plugin:
                    database.execute("INSERT INTO tracer (file_id, tracer) VALUES (?, ?)", [file, plugin])
    except (sqlite3.Error, CoverageException) as error:
        raise cannot_write(path, error) from None
