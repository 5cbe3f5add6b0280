"""Each file that the release at 8c837bf stored is read whole by the command that uses it."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest

from support import released
from support.workspace import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures/8c837bf"
COVERAGE = {"statements": {"covered": 7, "total": 8}, "branches": {"covered": 3, "total": 4}}
OUTCOMES = {
    "test_small": "passed",
    "test_large": "passed",
    "test_refund": "passed",
    "test_browser": "skipped",
    "pays": "passed",
}


def stored(name):
    return json.loads((FIXTURES / name).read_bytes())


def restore(workspace, name, to=None):
    source, target = FIXTURES / name, workspace.root / (to or name)
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copytree(source, target) if source.is_dir() else shutil.copy(source, target)


def restore_runs(workspace, name):
    """A merge demands the Python that ran the tests. These sources have the same statements on every version."""
    for path in restore(workspace, name, "downloads").glob("**/manifest.json"):
        unsealed = seal if (seal := path.with_name("shard.json")).exists() else path
        unsealed.write_text(unsealed.read_text().replace('"3.11"', '"{}.{}"'.format(*sys.version_info)))


def restore_report(workspace):
    restore(workspace, "coverage")
    workspace.write("coverage/all/index.html", "<html></html>")


@pytest.fixture
def shop(workspace):
    """The checkout in which the files were written."""
    released.check_out(workspace)
    restore(workspace, "baseline.json")
    released.commit(workspace)
    assert workspace.git("rev-parse", "HEAD").strip() == stored("coverage/all/report.json")["commit"]
    return workspace


@pytest.mark.parametrize("runs", ["shards", "jobs", "merged"])
def test_run_folders_merge_with_every_case_and_the_same_coverage(shop, runs):
    restore_runs(shop, runs)

    merge = shop.tiercel("merge", "downloads", "--expect", "all")

    assert merge.exit_code == 0 and merge.outcomes == OUTCOMES
    assert shop.report()["files"] == {"src/shop/__init__.py": COVERAGE}
    assert (shop.coverage()["missing_lines"], shop.coverage()["missing_branches"]) == ([6], [[4, 6]])


def test_a_missing_shard_is_named(shop):
    restore_runs(shop, "shards/1")

    merge = shop.tiercel("merge", "downloads")

    assert merge.exit_code == 1 and "Shard 2/2 is missing" in merge.text


def test_a_missing_job_is_named(shop):
    restore_runs(shop, "jobs/unit")

    merge = shop.tiercel("merge", "downloads", "--expect", "all")

    assert merge.exit_code == 1 and 'No run holds all of shop:e2e, shop:contract, which "all" selects.' in merge.text


def test_a_run_on_another_python_is_refused(shop):
    manifest = restore(shop, "jobs/unit", "downloads") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"3.11"', '"3.9"'))

    assert shop.tiercel("merge", "downloads").is_refusal("ran shop:unit on Python 3.9")


def test_a_failed_run_merges_with_its_failure(shop):
    restore_runs(shop, "failed-run")

    merge = shop.tiercel("merge", "downloads")

    (failure,) = ElementTree.parse(merge.folder / "junit.xml").iter("failure")
    assert merge.exit_code == 1 and "'refunded' == 'denied'" in failure.get("message")


def test_a_run_resumes_with_its_selection_and_options(shop):
    restore(shop, "failed-run", f".tiercel/runs/{stored('failed-run/manifest.json')['run']}")

    run = shop.tiercel("test", "--resume")

    assert run.exit_code == 0 and run.outcomes == {"test_refund": "passed", "test_browser": "skipped"}
    options = stored("failed-run/manifest.json")["options"] | {"footprint": "safe", "resume": True}
    assert {name: run.manifest["options"][name] for name in options} == options


def test_the_last_failures_run_again(shop):
    restore(shop, "failed-run", f".tiercel/runs/{stored('failed-run/manifest.json')['run']}")
    restore(shop, "failed", ".tiercel/failed")

    assert shop.tiercel("test", "--failed", "--no-coverage").outcomes == {"test_refund": "passed"}


def test_durations_balance_shards(shop):
    """Without them, the delegate is taken for the longest, and goes first."""
    restore(shop, "durations.json", ".tiercel/durations.json")
    longest = max(stored("durations.json")["milliseconds"].items(), key=lambda entry: max(entry[1].values()))[0]

    listed = shop.tiercel("test", "--shard", "1/4", "--list", "--json").json["projects"]

    assert [project["id"] for project in listed] == [longest] != ["shop:contract"]


def test_the_baseline_verifies_and_its_evidence_is_replaced(shop):
    restore(shop, "coverage/baseline-evidence.json")

    assert shop.tiercel("baseline", "verify").exit_code == 0

    evidence = json.loads(shop.read("coverage/baseline-evidence.json"))
    assert evidence == stored("coverage/baseline-evidence.json") | {"action": "verify"}


def test_a_report_gives_its_gaps(shop):
    restore_report(shop)

    (gap,) = shop.tiercel("coverage", "gaps", "--json").json["gaps"]

    assert (gap["function"], gap["lines"], gap["branches"]) == ("price", [6], [[4, 6]])


def test_an_artifact_is_rebuilt_from_a_report_with_the_same_manifest(shop):
    restore_report(shop)
    restore(shop, "dist")

    assert shop.tiercel("build", "store").exit_code == 0

    built = json.loads(shop.read("dist/store/tiercel-manifest.json"))
    assert built | {"files": None} == stored("dist/store/tiercel-manifest.json") | {"files": None}


def test_cleaning_an_artifact_removes_the_files_that_its_manifest_lists(shop):
    restore(shop, "dist")
    for name in stored("dist/store/tiercel-manifest.json")["files"]:
        shop.write(f"dist/store/{name}")
    shop.write("dodo.py", "from tiercel.doit import *")

    assert shop.run("doit", "clean", "build").exit_code == 0

    assert not (shop.root / "dist/store").exists()


def test_a_site_is_rebuilt_from_a_report_with_the_same_manifest(shop):
    restore_report(shop)
    restore(shop, "public")
    shop.write("public/portal/docs/stale.html")

    assert shop.tiercel("client", "portal").exit_code == 0

    assert json.loads(shop.read("public/portal/docs/manifest.json")) == stored("public/portal/docs/manifest.json")
    assert not (shop.root / "public/portal/docs/stale.html").exists()


def test_a_benchmark_record_is_replaced_by_one_with_the_same_fields(shop):
    restore(shop, "bench.json", ".tiercel/bench/idle.json")

    assert shop.tiercel("bench").exit_code == 0

    record = json.loads(shop.read(".tiercel/bench/idle.json"))
    assert record.keys() == stored("bench.json").keys() and record != stored("bench.json")
