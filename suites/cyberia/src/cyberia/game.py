"""The rules. The object layer says what an item is, and the ledger says whose."""

import sqlite3
from collections.abc import Mapping, Sequence

from item_ledger.ledger import Ledger
from object_layer.layer import Layer
from object_layer.store import Store

from cyberia.world import Cell, distance

START = (0, 0)


class Game:
    def __init__(self, db: sqlite3.Connection, rows: Sequence[str], loot: Mapping[Cell, Layer]) -> None:
        self._rows = rows
        self._store = Store(db)
        self._ledger = Ledger(db)
        self._loot = {cell: self._store.put(layer) for cell, layer in loot.items()}
        self._positions: dict[str, Cell] = {}

    def walk(self, player: str, goal: Cell) -> int:
        """Move the player, who takes what lies at the goal, and return the steps taken."""
        steps = distance(self._rows, self._positions.get(player, START), goal)
        if steps is None:
            raise ValueError(f"no way to {goal}")
        self._positions[player] = goal
        if goal in self._loot:
            self._ledger.mint(player, self._loot.pop(goal), 1)
        return steps

    def power(self, player: str) -> int:
        total = 0
        for item, count in self._ledger.holdings(player).items():
            try:
                total += self._store.get(item).power * count
            except KeyError:
                continue  # The ledger also holds things that are not of this game, such as coins.
        return total
