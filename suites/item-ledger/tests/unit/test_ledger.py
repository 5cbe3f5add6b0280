import json
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from item_ledger.ledger import Ledger, Transfer

# The JavaScript token is held to the same cases, so the two cannot drift apart.
CASES = json.loads((Path(__file__).parents[2] / "contracts" / "cases.json").read_bytes())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_transfer(case):
    with closing(sqlite3.connect(":memory:")) as db:
        ledger = Ledger(db)
        ledger.mint("seller", "gem", case["minted"])

        with pytest.raises(ValueError, match=case["refusal"]) if case["refusal"] else nullcontext():
            ledger.settle(Transfer("seller", "buyer", "gem", case["sent"]))

        assert ledger.holdings("seller").get("gem", 0) == case["left"]
        assert ledger.holdings("buyer").get("gem", 0) == case["minted"] - case["left"]
