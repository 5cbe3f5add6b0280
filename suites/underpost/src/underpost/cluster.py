"""Which replicas serve each application, kept in SQLite."""

import sqlite3


class Cluster:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("CREATE TABLE IF NOT EXISTS replicas (port PRIMARY KEY, app, picks DEFAULT 0)")

    def join(self, app: str, port: int) -> None:
        with self._db:
            self._db.execute("REPLACE INTO replicas (port, app) VALUES (?, ?)", (port, app))

    def leave(self, port: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM replicas WHERE port = ?", (port,))

    def pick(self, app: str) -> int | None:
        """The port of the application's least used replica, if it has any."""
        query = "SELECT port FROM replicas WHERE app = ? ORDER BY picks, port"
        row = self._db.execute(query, (app,)).fetchone()
        if row is None:
            return None
        with self._db:
            self._db.execute("UPDATE replicas SET picks = picks + 1 WHERE port = ?", row)
        return int(row[0])
