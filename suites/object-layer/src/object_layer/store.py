"""Layers in SQLite, checked against their id when they are read."""

import json
import sqlite3

from object_layer.layer import Layer


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("CREATE TABLE IF NOT EXISTS layers (id PRIMARY KEY, content)")

    def put(self, layer: Layer) -> str:
        with self._db:
            self._db.execute("REPLACE INTO layers VALUES (?, ?)", (layer.id, layer.encode()))
        return layer.id

    def get(self, layer_id: str) -> Layer:
        row = self._db.execute("SELECT content FROM layers WHERE id = ?", (layer_id,)).fetchone()
        if row is None:
            raise KeyError(layer_id)
        layer = Layer(**json.loads(row[0]))
        if layer.id != layer_id:
            raise ValueError(f"layer {layer_id} was altered")
        return layer
