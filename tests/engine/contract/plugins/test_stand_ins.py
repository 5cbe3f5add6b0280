"""Plugins that replace a part of a test's surroundings, which Tiercel's observer also watches."""

from support.plugins.contract import each_of
from support.plugins.scenarios import Plugin, Scenario

# The settings are read at import, so the variables must be set before a conftest.py or a test file is loaded.
ENV = Plugin(
    name="pytest-env",
    settings="""
        env =
            SHOP_STAGE=test
            SHOP_DATABASE=db-{SHOP_STAGE}
            D:SHOP_STAGE=production
    """,
    files={
        "src/shop/settings.py": """
            import os

            STAGE = os.environ.get("SHOP_STAGE", "production")
            DATABASE = os.environ.get("SHOP_DATABASE")
        """,
        "tests/conftest.py": "import shop.settings\n",
        "test_settings.py": """
            from shop.settings import DATABASE, STAGE

            def test_settings():
                assert (STAGE, DATABASE) == ("test", "db-test")
        """,
        "test_child.py": """
            import subprocess, sys

            def test_child():
                code = "from shop.settings import STAGE; print(STAGE)"
                assert subprocess.check_output([sys.executable, "-c", code], text=True) == "test\\n"
        """,
    },
    passing=Scenario(passed=2),
    failing={
        # It passes wherever the variables come too late.
        "not-production": Scenario(
            files={
                "test_child.py": """
                    from shop.settings import STAGE

                    def test_default():
                        assert STAGE == "production"
                """
            },
            passed=1,
            failed={"test_default": "'test' == 'production'"},
        )
    },
)

SOCKET = Plugin(
    name="pytest-socket",
    settings="addopts = --disable-socket",
    files={
        "test_allowed.py": """
            import socket
            import pytest

            @pytest.mark.enable_socket
            def test_own_server():
                with socket.create_server(("127.0.0.1", 0)) as server:
                    socket.create_connection(server.getsockname()).close()
        """,
        "test_blocked.py": """
            import socket
            import pytest
            from pytest_socket import SocketBlockedError

            def test_blocked():
                with pytest.raises(SocketBlockedError):
                    socket.socket()
        """,
    },
    passing=Scenario(passed=2),
    failing={
        "opens-one": Scenario(
            files={
                "test_blocked.py": """
                    import socket

                    def test_opens():
                        socket.socket().close()
                """
            },
            passed=1,
            failed={"test_opens": "SocketBlockedError"},
        )
    },
)

MOCK = Plugin(
    name="pytest-mock",
    files={
        "tests/conftest.py": """
            import pytest

            @pytest.fixture(scope="session", autouse=True)
            def gateway(session_mocker):
                return session_mocker.patch("shop.checkout", autospec=True, return_value="simulated")
        """,
        "test_files.py": """
            import os

            def test_files_and_variables(mocker):
                mocker.patch("builtins.open", mocker.mock_open(read_data="tea"))
                mocker.patch.dict(os.environ, clear=True)
                stat = mocker.patch("os.stat")
                assert open("stock.txt").read() == "tea" and os.path.exists("stock.txt")
                stat.assert_called_once_with("stock.txt")
        """,
        "test_pay.py": """
            import shop
            from shop import checkout

            def test_imported_before_the_patch():
                assert (checkout(), shop.checkout()) == ("paid", "simulated")
        """,
    },
    passing=Scenario(passed=2),
    failing={
        "other-arguments": Scenario(
            files={
                "test_files.py": """
                    import shop

                    def test_spy(mocker):
                        spy = mocker.spy(shop, "discount")
                        shop.discount(False)
                        spy.assert_called_once_with(True)
                """
            },
            passed=1,
            failed={"test_spy": "pytest introspection follows"},
        )
    },
)

FREEZER = Plugin(
    name="pytest-freezer",
    files={
        "src/shop/hours.py": """
            from datetime import datetime

            def is_open():
                return 9 <= datetime.now().hour < 17
        """,
        "test_hours.py": """
            from shop.hours import is_open

            def test_closing_time(freezer):
                freezer.move_to("2001-02-03 16:59")
                assert is_open()
                freezer.tick(60)
                assert not is_open()
        """,
        "test_clock.py": """
            import time
            import pytest

            @pytest.mark.freeze_time("1970-01-02")
            def test_frozen():
                assert time.time() == 86400

            def test_thawed():
                assert time.time() > 10**9
        """,
    },
    passing=Scenario(passed=3),
    failing={
        "at-night": Scenario(
            files={
                "test_hours.py": """
                    import pytest
                    from shop import hours

                    @pytest.mark.freeze_time("2099-02-03 03:00")
                    def test_open():
                        assert hours.is_open(), f"shut in {hours.datetime.now():%Y}"
                """
            },
            passed=2,
            failed={"test_open": "shut in 2099"},
        )
    },
)

PYFAKEFS = Plugin(
    name="pyfakefs",
    files={
        "test_receipts.py": """
            import os
            from pathlib import Path

            def test_receipt(fs):
                fs.create_dir("receipts")
                Path("receipts/1.txt").write_text("paid")
                assert os.listdir("receipts") == ["1.txt"]

            def test_nothing_reached_the_disk():
                assert Path("pytest.ini").exists() and not Path("receipts").exists()
        """,
        # This fake is still in place when the last test is reported.
        "test_stock.py": """
            from pathlib import Path

            def test_stock(fs_session):
                fs_session.create_file("stock.txt", contents="tea")
                assert Path("stock.txt").read_text() == "tea"
        """,
    },
    passing=Scenario(passed=3),
    failing={
        "real-file": Scenario(
            files={
                "test_stock.py": """
                    def test_settings(fs_session):
                        open("pytest.ini").close()
                """
            },
            passed=2,
            failed={"test_settings": "No such file or directory"},
        )
    },
)

REQUESTS_MOCK = Plugin(
    name="requests-mock",
    settings="requests_mock_case_sensitive = true",
    files={
        "src/shop/rates.py": """
            import requests

            session = requests.Session()

            def rate(currency):
                return session.get(f"mock://bank/{currency}").json()
        """,
        "test_rates.py": """
            from shop.rates import rate

            def test_rate(requests_mock):
                requests_mock.get("mock://bank/EUR", json=2)
                assert rate("EUR") == 2
        """,
        "test_history.py": """
            from shop.rates import rate

            def test_history(requests_mock):
                requests_mock.get("mock://bank/GBP", [{"json": 1}, {"json": 3}])
                assert (rate("GBP"), rate("GBP")) == (1, 3)
                assert [request.path for request in requests_mock.request_history] == ["/GBP", "/GBP"]
        """,
    },
    passing=Scenario(passed=2),
    failing={
        "other-case": Scenario(
            files={
                "test_rates.py": """
                    from shop.rates import rate

                    def test_rate(requests_mock):
                        requests_mock.get("mock://bank/EUR", json=2)
                        rate("eur")
                """
            },
            passed=1,
            failed={"test_rate": "No mock address"},
        )
    },
)

# One server, in a thread, serves the whole session.
HTTPSERVER = Plugin(
    name="pytest-httpserver",
    divisible=False,
    files={
        "src/shop/client.py": """
            from http.client import HTTPConnection

            def get(server, path):
                connection = HTTPConnection(server.host, server.port, timeout=30)
                connection.request("GET", path)
                return connection.getresponse().read()
        """,
        "test_rates.py": """
            from shop.client import get

            def test_rate(httpserver):
                httpserver.expect_oneshot_request("/rate").respond_with_data("2")
                assert get(httpserver, "/rate") == b"2"
        """,
        "test_stock.py": """
            from shop.client import get

            def test_stock(httpserver):
                httpserver.expect_request("/stock").respond_with_data("tea")
                assert get(httpserver, "/stock") == b"tea"
                assert len(httpserver.log) == 1
        """,
    },
    passing=Scenario(passed=2),
    failing={
        "unexpected-request": Scenario(
            files={
                "test_stock.py": """
                    from shop.client import get

                    def test_stock(httpserver):
                        get(httpserver, "/rate")
                        httpserver.check_assertions()
                """
            },
            passed=1,
            failed={"test_stock": "No handler found"},
        )
    },
)


@each_of(ENV, SOCKET, MOCK, FREEZER, PYFAKEFS, REQUESTS_MOCK, HTTPSERVER)
def test_tiercel_equals_pytest(contract):
    contract.check()
