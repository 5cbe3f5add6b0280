"""Plugins that write a report of the whole session."""

import html
import json
import re

from support.plugins.contract import each_of
from support.plugins.scenarios import Plugin, Scenario

FILES = {
    "test_pay.py": """
        from shop import checkout

        def test_pay():
            assert checkout() == "paid"
    """,
    "test_discount.py": """
        import pytest
        from shop import discount

        def test_member():
            assert discount(True) == 10

        @pytest.mark.skip(reason="no vouchers yet")
        def test_voucher():
            pass
    """,
}
DECLINED = """
    from shop import checkout

    def test_pay():
        assert checkout() == "declined"
"""


def reporting(name, options, read_report):
    """The same project for each plugin. Its report is read as a sorted list of names and outcomes."""
    others = [("test_member", "passed"), ("test_voucher", "skipped")]
    return Plugin(
        name=name,
        divisible=False,
        settings=f"addopts = {options}",
        read_report=lambda out: sorted(read_report(out)),
        files=FILES,
        passing=Scenario(passed=2, skipped=1, report=sorted([*others, ("test_pay", "passed")])),
        failing={
            "declined": Scenario(
                files={"test_pay.py": DECLINED},
                passed=1,
                skipped=1,
                failed={"test_pay": "'paid' == 'declined'"},
                report=sorted([*others, ("test_pay", "failed")]),
            )
        },
    )


def read_html(out):
    (blob,) = re.findall(r'data-jsonblob="([^"]*)"', (out / "report.html").read_text())
    for test, rows in json.loads(html.unescape(blob))["tests"].items():
        for row in rows:
            yield test.rpartition("::")[2], row["result"].lower()


def read_json(out):
    for test in json.loads((out / "report.json").read_text())["tests"]:
        yield test["nodeid"].rpartition("::")[2], test["outcome"]


def read_allure(out):
    for path in out.glob("allure/*-result.json"):
        test = json.loads(path.read_text())
        yield test["name"], test["status"]


HTML = reporting("pytest-html", "--html=out/report.html --self-contained-html", read_html)
JSON_REPORT = reporting("pytest-json-report", "--json-report --json-report-file=out/report.json", read_json)
ALLURE = reporting("allure-pytest", "--alluredir=out/allure --clean-alluredir", read_allure)


@each_of(HTML, JSON_REPORT, ALLURE)
def test_tiercel_equals_pytest(contract):
    contract.check()
