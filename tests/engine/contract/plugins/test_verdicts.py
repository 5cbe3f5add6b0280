"""Plugins that change a test's outcome, or fail a session in which every test passed."""

import json

import pytest

from support.plugins.contract import each_of
from support.plugins.scenarios import Plugin, Scenario

PAY = """
    from shop import checkout

    def test_pay():
        assert checkout() == "paid"
"""


def snapshots(**values):
    """A file in syrupy's format."""
    entries = (f"# name: {test}\n  {value!r}\n# ---\n" for test, value in values.items())
    return "# serializer version: 1\n" + "".join(entries)


SYRUPY = Plugin(
    name="syrupy",
    divisible=False,
    controller=True,
    files={
        "test_pay.py": """
            from shop import checkout

            def test_pay(snapshot):
                assert checkout() == snapshot
        """,
        "test_discount.py": """
            from shop import discount

            def test_member(snapshot):
                assert discount(True) == snapshot
        """,
        "__snapshots__/test_pay.ambr": snapshots(test_pay="paid"),
        "__snapshots__/test_discount.ambr": snapshots(test_member=10),
    },
    passing=Scenario(passed=2, prints="2 snapshots passed"),
    failing={
        "deleted-test": Scenario(
            files={"__snapshots__/test_discount.ambr": snapshots(test_guest=0, test_member=10)},
            passed=2,
            prints="1 snapshot unused",
        ),
        "deleted-file": Scenario(
            files={"__snapshots__/test_refund.ambr": snapshots(test_refund="refunded")},
            passed=2,
            prints="1 snapshot unused",
        ),
    },
)

# It finds each call in the source, by the bytecode of the calling frame.
INLINE_SNAPSHOT = Plugin(
    name="inline-snapshot",
    divisible=False,
    files={
        "test_pay.py": """
            from inline_snapshot import snapshot
            from shop import checkout

            def test_pay():
                assert [checkout(), 1] == snapshot(["paid", 1])
        """,
        "test_discount.py": """
            from inline_snapshot import snapshot
            from shop import discount

            def test_discount():
                for member in (True, False):
                    assert discount(member) <= snapshot(10)
        """,
    },
    passing=Scenario(passed=2),
    failing={
        # The comparison holds; only the plugin objects, and only where it is active.
        "no-value": Scenario(
            files={
                "test_pay.py": """
                    from inline_snapshot import snapshot
                    from shop import checkout

                    def test_pay():
                        assert checkout() == snapshot()
                """
            },
            passed=1,
            failed={"test_pay": "your snapshot is missing"},
        )
    },
)

COV = Plugin(
    name="pytest-cov",
    gate="fail_under",
    controller=True,
    settings="addopts = --cov=shop --cov-branch --cov-fail-under=100",
    files={
        "test_member.py": """
            from shop import checkout, discount

            def test_member():
                assert (discount(True), checkout()) == (10, "paid")
        """,
        "test_guest.py": """
            from shop import discount

            def test_guest():
                assert discount(False) == 0
        """,
    },
    passing=Scenario(passed=2, prints="Total coverage: 100.00%"),
    failing={
        "uncovered": Scenario(
            files={
                "test_guest.py": """
                    import pytest
                    from shop import discount

                    @pytest.mark.no_cover
                    def test_guest():
                        assert discount(False) == 0
                """
            },
            passed=2,
            prints="Required test coverage of 100% not reached",
        )
    },
)


def saved_benchmarks(seconds):
    """An earlier run to compare with, in which each benchmark took this long."""
    names = ("min", "max", "mean", "stddev", "median", "iqr", "q1", "q3", "ld15iqr", "hd15iqr", "total", "ops")
    stats = dict.fromkeys(names, seconds) | {"rounds": 1, "iterations": 1, "outliers": "0;0"}
    tests = (("test_pay", "tests/unit/test_pay.py"), ("test_discount", "tests/unit/test_discount.py"))
    benchmarks = [
        {"name": name, "fullname": f"{file}::{name}", "group": None, "params": None, "param": None, "stats": stats}
        for name, file in tests
    ]
    return json.dumps({"machine_info": {}, "commit_info": {}, "benchmarks": benchmarks})


BENCHMARK = Plugin(
    name="pytest-benchmark",
    divisible=False,
    controller=True,
    settings="""
        addopts = --benchmark-json=out/times.json --benchmark-compare=saved.json --benchmark-compare-fail=min:50%
    """,
    read_report=lambda out: sorted(one["name"] for one in json.loads((out / "times.json").read_text())["benchmarks"]),
    files={
        "saved.json": saved_benchmarks(1000.0),
        "tests/conftest.py": """
            def pytest_benchmark_generate_machine_info():
                return {}  # asking the processor takes a second
        """,
        "test_pay.py": """
            from shop import checkout

            def test_pay(benchmark):
                assert benchmark.pedantic(checkout, rounds=3) == "paid"
        """,
        "test_discount.py": """
            from shop import discount

            def test_discount(benchmark):
                assert benchmark.pedantic(discount, [True], rounds=3) == 10
        """,
    },
    passing=Scenario(passed=2, report=["test_discount", "test_pay"]),
    failing={
        "regressed": Scenario(
            files={"saved.json": saved_benchmarks(1e-12)},
            passed=2,
            prints="Performance has regressed",
            report=["test_discount", "test_pay"],
        )
    },
)

TIMEOUT = Plugin(
    name="pytest-timeout",
    settings="timeout = 100",
    files={
        "test_pay.py": PAY,
        "test_alarm.py": """
            import signal

            def test_the_alarm_is_set():
                assert 0 < signal.getitimer(signal.ITIMER_REAL)[0] <= 100
        """,
    },
    passing=Scenario(passed=2),
    failing={
        "hangs": Scenario(
            files={
                "test_alarm.py": """
                    import time
                    import pytest

                    @pytest.mark.timeout(0.2, func_only=True)
                    def test_hangs():
                        time.sleep(20)

                    def test_the_session_goes_on():
                        pass
                """
            },
            passed=2,
            failed={"test_hangs": "Timeout (>0.2s)"},
        )
    },
)

CHECK = Plugin(
    name="pytest-check",
    files={
        "test_pay.py": """
            from shop import checkout

            def test_pay(check):
                check.equal(checkout(), "paid")
        """,
        "test_discount.py": """
            import pytest
            from pytest_check import check
            from shop import discount

            @pytest.mark.xfail(reason="guests get none yet", strict=True)
            def test_guest():
                check.greater(discount(False), 0)

            def test_member():
                with check:
                    assert discount(True) == 10
        """,
    },
    passing=Scenario(passed=2, skipped=1),
    failing={
        "two-checks": Scenario(
            files={
                "test_pay.py": """
                    from shop import checkout

                    def test_pay(check):
                        check.equal(checkout(), "declined")
                        with check:
                            assert checkout() == "refunded"
                """
            },
            passed=1,
            skipped=1,
            failed={"test_pay": "Failed Checks: 2"},
        )
    },
)


def retrying(name, decorator, settings=""):
    """The same project for each plugin that retries. The decorator gives a test two attempts."""

    def gateway(attempts_needed):
        return f"""
            import pytest

            attempts = []

            {decorator}
            def test_gateway():
                attempts.append(1)
                assert len(attempts) >= {attempts_needed}, f"attempt {{len(attempts)}} was refused"
        """

    return Plugin(
        name=name,
        settings=settings,
        controller=True,
        divisible=name != "pytest-rerunfailures",  # it starts a thread where pytest-xdist is loaded
        files={"test_pay.py": PAY, "test_gateway.py": gateway(2)},
        passing=Scenario(passed=2, flaky={"test_gateway": "attempt 1 was refused"}),
        failing={
            "never-passes": Scenario(
                files={"test_gateway.py": gateway(3)}, passed=1, failed={"test_gateway": "attempt 2 was refused"}
            )
        },
    )


RERUNFAILURES = retrying("pytest-rerunfailures", "", settings="addopts = --reruns=1 --only-rerun=refused")
FLAKY = retrying("flaky", "@pytest.mark.flaky(max_runs=2)")
RETRY = retrying("pytest-retry", "@pytest.mark.flaky(retries=1)")


@each_of(SYRUPY, INLINE_SNAPSHOT, COV, BENCHMARK, TIMEOUT, CHECK, RERUNFAILURES, FLAKY, RETRY)
def test_tiercel_equals_pytest(contract):
    contract.check()


@pytest.mark.recent
@pytest.mark.parametrize("plugin", [SYRUPY], ids=[SYRUPY.name])
def test_an_unused_snapshot_fails_the_run_where_work_is_spread(contract):
    contract.check(["deleted-test"], ["ci"], ["by-file"])
