import sqlite3
from contextlib import closing

import pytest
from cryptokoyn.market import KOYN, TREASURY, sell
from item_ledger.ledger import Ledger


@pytest.mark.parametrize(("price", "earned", "treasury"), [(100, 98, {KOYN: 2}), (10, 10, {})])
def test_a_sale_pays_the_seller_and_the_treasury(tmp_path, price, earned, treasury):
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        ledger = Ledger(db)
        ledger.mint("seller", "gem", 1)
        ledger.mint("buyer", KOYN, price)

        sell(ledger, "gem", seller="seller", buyer="buyer", price=price)

        assert ledger.holdings("buyer") == {"gem": 1}
        assert ledger.holdings("seller") == {KOYN: earned}
        assert ledger.holdings(TREASURY) == treasury
