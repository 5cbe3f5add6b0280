"""Plugins that decide which tests run, in what order and in which process."""

import pytest

from support.plugins.contract import each_of
from support.plugins.scenarios import Plugin, Scenario

LEDGER = {"src/shop/ledger.py": "entries = []\n"}

ORDER = Plugin(
    name="pytest-order",
    divisible=False,
    controller=True,
    together=True,
    files={
        **LEDGER,
        "test_deliver.py": """
            import pytest
            from shop.ledger import entries

            @pytest.mark.order(after="test_pay.py::test_pay")
            def test_deliver():
                assert entries == ["opened", "paid"]
                entries.clear()
        """,
        "test_pay.py": """
            import pytest
            from shop.ledger import entries

            @pytest.mark.order(2)
            def test_pay():
                assert entries == ["opened"]
                entries.append("paid")
        """,
        "test_start.py": """
            import pytest
            from shop.ledger import entries

            @pytest.mark.order(1)
            def test_open():
                entries.append("opened")
        """,
    },
    passing=Scenario(passed=3),
    failing={
        # The audit passes alone, and in the order of the files.
        "left-open": Scenario(
            files={
                "test_deliver.py": None,
                "test_audit.py": """
                    import pytest
                    from shop.ledger import entries

                    @pytest.mark.order("last")
                    def test_audit():
                        assert entries == []
                """,
            },
            passed=2,
            failed={"test_audit": "['opened', 'paid'] == []"},
        )
    },
)

DEPENDENCY = Plugin(
    name="pytest-dependency",
    divisible=False,
    controller=True,
    together=True,
    files={
        "test_account.py": """
            import pytest

            @pytest.mark.dependency(name="account", scope="session")
            def test_account():
                pass

            @pytest.mark.dependency()
            @pytest.mark.xfail(reason="no vouchers yet")
            def test_voucher():
                raise NotImplementedError
        """,
        "test_pay.py": """
            import pytest
            from shop import checkout

            @pytest.mark.dependency(name="pay", depends=["account"], scope="session")
            def test_pay():
                assert checkout() == "paid"

            @pytest.mark.dependency(depends=["tests/unit/test_account.py::test_voucher"], scope="session")
            def test_redeem():
                raise NotImplementedError
        """,
        "test_refund.py": """
            from pytest_dependency import depends

            def test_refund(request):
                depends(request, ["pay"], scope="session")
        """,
    },
    passing=Scenario(passed=3, skipped=2),
    failing={
        "dependent-fails": Scenario(
            files={"src/shop/__init__.py": "def checkout():\n    return 'declined'\n"},
            passed=1,
            skipped=3,
            failed={"test_pay": "'declined' == 'paid'"},
        )
    },
)

RANDOMLY = Plugin(
    name="pytest-randomly",
    settings="addopts = --randomly-seed=7",
    files={
        "test_prices.py": """
            import random
            import pytest

            @pytest.mark.parametrize("price", random.sample(range(1000), 2))
            def test_price(price, record_property):
                record_property("drawn", random.random())
        """,
        "test_raffle.py": """
            import random
            import pytest

            @pytest.fixture
            def ticket():
                return random.random()

            def test_raffle(ticket, record_property):
                record_property("drawn", (ticket, random.random()))
        """,
    },
    passing=Scenario(passed=3, prints="Using --randomly-seed=7"),
    failing={
        # These pass in the order in which they are written.
        "shuffled": Scenario(
            files={
                "test_stock.py": """
                    stock = []

                    def test_fill():
                        stock.append("tea")

                    def test_sell():
                        assert stock == ["tea"]
                """
            },
            passed=4,
            failed={"test_sell": "[] == ['tea']"},
        )
    },
)

REPEAT = Plugin(
    name="pytest-repeat",
    settings="addopts = --count=2 --repeat-scope=session",
    files={
        "test_pay.py": """
            from shop import checkout

            def test_pay():
                assert checkout() == "paid"
        """,
        "test_visits.py": """
            import pytest

            @pytest.mark.repeat(3)
            def test_visit():
                pass
        """,
    },
    passing=Scenario(passed=5),
    failing={
        "second-round": Scenario(
            files={
                "test_voucher.py": """
                    def test_voucher(__pytest_repeat_step_number):
                        assert __pytest_repeat_step_number == 0, "the voucher is spent"
                """
            },
            passed=6,
            failed={"test_voucher[2-2]": "the voucher is spent"},
        )
    },
)

XDIST_CONFTEST = """
    import pytest

    def pytest_configure(config):
        if not hasattr(config, "workerinput"):
            config.currency = "EUR"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(node):
        node.workerinput["currency"] = node.config.currency

    @pytest.fixture(scope="session")
    def currency(pytestconfig, worker_id):
        return pytestconfig.currency if worker_id == "master" else pytestconfig.workerinput["currency"]
"""
XDIST = Plugin(
    name="pytest-xdist",
    divisible=False,
    controller=True,
    settings="addopts = -n 2 --dist loadgroup",
    together=True,
    files={
        **LEDGER,
        "tests/conftest.py": XDIST_CONFTEST,
        "test_currency.py": """
            def test_currency(currency):
                assert currency == "EUR"
        """,
        "test_open.py": """
            import pytest
            from shop.ledger import entries

            @pytest.mark.xdist_group("ledger")
            def test_open():
                entries.append("opened")
        """,
        "test_pay.py": """
            import pytest
            from shop.ledger import entries

            @pytest.mark.xdist_group("ledger")
            def test_pay():
                assert entries == ["opened"]
        """,
    },
    passing=Scenario(passed=3, prints="2 workers"),
    failing={
        "controller-objects": Scenario(
            files={
                "test_open.py": None,
                "test_pay.py": "def test_pay():\n    pass\n",
                "tests/conftest.py": XDIST_CONFTEST
                + """
    def pytest_sessionfinish(session):
        if not hasattr(session.config, "workerinput") and session.testscollected > 1:
            print("more tests than the budget allows")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
""",
            },
            passed=2,
            prints="more tests than the budget allows",
        )
    },
)

# The groups are cut from the whole collection: the first of two is all of the first file, and none of the second.
SPLIT = Plugin(
    name="pytest-split",
    divisible=False,
    settings="addopts = --splits=2 --group=1",
    files={
        "test_discount.py": """
            from shop import discount

            def test_member():
                assert discount(True) == 10

            def test_guest():
                assert discount(False) == 0
        """,
        "test_refund.py": """
            def test_full_refund():
                raise NotImplementedError

            def test_partial_refund():
                raise NotImplementedError
        """,
    },
    passing=Scenario(passed=2, prints="2 deselected"),
    failing={
        "last-of-group": Scenario(
            files={
                "src/shop/__init__.py": "def discount(member):\n    return 10\n",
                "test_refund.py": "def test_full_refund():\n    pass\n\ndef test_partial_refund():\n    pass\n",
            },
            passed=1,
            failed={"test_guest": "10 == 0"},
        )
    },
)


@each_of(ORDER, DEPENDENCY, RANDOMLY, REPEAT, XDIST, SPLIT)
def test_tiercel_equals_pytest(contract):
    contract.check()


@pytest.mark.recent
@pytest.mark.parametrize("plugin", [DEPENDENCY], ids=[DEPENDENCY.name])
def test_a_failing_test_is_not_skipped_for_want_of_its_dependency(contract):
    contract.check(["dependent-fails"], ["safe"], ["by-file"])
