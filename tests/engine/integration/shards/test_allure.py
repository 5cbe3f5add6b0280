import json
import shutil
import subprocess
from collections import Counter

import pytest

from support.extras import needs
from support.shards.checkouts import HERE


def results(checkout):
    return [json.loads(path.read_text()) for path in checkout.root.glob("allure-results/*-result.json")]


def tagged(found, tag):
    return sum({"name": "tag", "value": tag} in result["labels"] for result in found)


@pytest.mark.slow
def test_each_case_is_there_once_and_nothing_stale_stays(made, here):
    assert here.tiercel("merge", "runs", "--allure", *HERE).exit_code == 0

    found = results(here)
    assert sorted(result["name"] for result in found) == sorted(name for _, name, _ in made.cases)
    assert len({result["historyId"] for result in found}) == len(found)
    assert Counter(result["status"] for result in found) == {"passed": 9, "skipped": 1}
    assert "allure-results" not in here.git("status", "--porcelain")

    here.tiercel("test", "contract", "--allure", "--no-coverage", *HERE)
    assert [result["name"] for result in results(here)] == ["mints", "mints"]

    assert here.tiercel("test", "none", "--allure").exit_code == 0
    assert results(here) == []


def test_a_folder_of_the_users_is_not_replaced(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.write("allure-results/mine-result.json", "{}")

    assert workspace.tiercel("test", "--allure").is_refusal("allure-results is in the way", "--allure-dir")
    assert workspace.contents("allure-results") == {"mine-result.json": b"{}"}


@pytest.mark.slow
def test_shards_share_a_folder(made, here):
    for share in ("1/1", "1/2", "2/2", "1/2"):
        here.tiercel("test", "--shard", share, "--allure-dir", "allure-results", *HERE)

    assert len(results(here)) == len(made.cases)


@pytest.mark.slow
def test_allure_builds_a_report_that_counts_each_case_once(here):
    needs("the npm package allure", shutil.which("allure"))
    here.add_file("shop:e2e", "def test_shouts():\n    print('<b>loud</b>')\n    assert 1 == 2\n", "test_loud.py")
    here.tiercel("test", "unit", *HERE)
    run = here.tiercel("test", "--allure", "--json", *HERE)

    subprocess.run(["allure", "generate", "allure-results", "--output", "report"], cwd=here.root, check=True)

    statistic = json.loads(here.read("report/widgets/statistic.json"))
    counts = {name: run.json["cases"][name] for name in ("total", "passed", "failed", "skipped")}
    assert {name: statistic[name] for name in counts} == counts == {"total": 11, "passed": 9, "failed": 1, "skipped": 1}
    assert not statistic.get("retries")
    assert tagged(results(here), "reused") == run.json["cases"]["cached"] == 5
    assert any(b"<b>loud</b>" in content for content in here.contents("report/data/attachments").values())
