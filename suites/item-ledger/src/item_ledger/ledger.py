"""Balances in SQLite. Only minting changes how much of an item exists."""

import sqlite3
from typing import NamedTuple


class Transfer(NamedTuple):
    sender: str
    receiver: str
    item: str
    amount: int


class Ledger:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("CREATE TABLE IF NOT EXISTS entries (owner, item, amount)")

    def holdings(self, owner: str) -> dict[str, int]:
        query = "SELECT item, sum(amount) AS n FROM entries WHERE owner = ? GROUP BY item HAVING n > 0"
        return dict(self._db.execute(query, (owner,)))

    def mint(self, owner: str, item: str, amount: int) -> None:
        with self._db:
            self._enter(owner, item, _positive(amount))

    def settle(self, *transfers: Transfer) -> None:
        """Make all of the transfers, or none."""
        with self._db:
            for sender, receiver, item, amount in transfers:
                if self.holdings(sender).get(item, 0) < _positive(amount):
                    raise ValueError(f"{sender} has too little {item}")
                self._enter(sender, item, -amount)
                self._enter(receiver, item, amount)

    def _enter(self, owner: str, item: str, amount: int) -> None:
        self._db.execute("INSERT INTO entries VALUES (?, ?, ?)", (owner, item, amount))


def _positive(amount: int) -> int:
    if amount <= 0:
        raise ValueError("an amount must be positive")
    return amount
