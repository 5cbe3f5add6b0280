import sqlite3
from contextlib import closing

import pytest
from item_ledger.ledger import Ledger, Transfer


def test_a_refused_settlement_leaves_nothing_on_disk(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        ledger = Ledger(db)
        ledger.mint("seller", "gem", 1)
        with pytest.raises(ValueError, match="buyer has too little coin"):
            ledger.settle(Transfer("seller", "buyer", "gem", 1), Transfer("buyer", "seller", "coin", 9))
        ledger.mint("buyer", "coin", 2)

    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        assert Ledger(db).holdings("seller") == {"gem": 1}
        assert Ledger(db).holdings("buyer") == {"coin": 2}
