import pytest
from cryptokoyn.market import fee


@pytest.mark.parametrize(("price", "due"), [(49, 0), (50, 1), (199, 3)])
def test_the_fee_is_two_percent_rounded_down(price, due):
    assert fee(price) == due
