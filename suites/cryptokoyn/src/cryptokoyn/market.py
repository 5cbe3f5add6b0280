"""A sale moves the item, the price and the fee together, or not at all."""

from item_ledger.ledger import Ledger, Transfer

KOYN = "koyn"
TREASURY = "treasury"
FEE_PERCENT = 2


def fee(price: int) -> int:
    """Rounded down, so that small sales are free."""
    return price * FEE_PERCENT // 100


def sell(ledger: Ledger, item: str, *, seller: str, buyer: str, price: int) -> None:
    transfers = [Transfer(seller, buyer, item, 1), Transfer(buyer, seller, KOYN, price)]
    if due := fee(price):
        transfers.append(Transfer(seller, TREASURY, KOYN, due))
    ledger.settle(*transfers)
