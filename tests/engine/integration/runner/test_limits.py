"""Past each limit the refusal is one clear message, reached with little memory and CPU time."""

import json
import resource

import pytest

from support.workspace import wait_until
from tiercel.config.model import MAX_PROJECTS
from tiercel.config.options import MOST_SHARDS, Options
from tiercel.evidence.allowance import MAX_CASES
from tiercel.evidence.junit import MAX_BYTES
from tiercel.evidence.results import BatchResult
from tiercel.graph import events
from tiercel.graph.load import load
from tiercel.graph.plan import plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import RunFolder
from tiercel.output.recorder import Recorder

QUICK = 3


def capped(workspace, *arguments, seconds=QUICK, mebibytes=200):
    """The caps hold for each process of the run. One that passes them ends in a signal or a MemoryError."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20, mebibytes << 20))

    return workspace.tiercel("test", "--no-coverage", "--env", "current", *arguments, preexec_fn=cap)


def delegate(name, script):
    return f'[tool.tiercel.projects."{name}".delegate]\ncwd = "."\ncommand = {json.dumps(["sh", "-c", script])}\n'


@pytest.mark.slow
def test_too_many_projects(workspace):
    for number in range(MAX_PROJECTS + 1):
        (workspace.root / f"tests/d{number}/unit").mkdir(parents=True)
        (workspace.root / f"tests/d{number}/unit/test_it.py").touch()

    assert capped(workspace).is_refusal("5,001", "the limit is 5,000")


@pytest.mark.slow
def test_too_many_cells(workspace):
    workspace.table("".join(f"[tool.tiercel.env.variants.v{number}]\n" for number in range(1_000)))
    for number in range(1_000):
        workspace.write(f"tests/d{number}/unit/test_it.py")

    assert capped(workspace).is_refusal("cells", "the limit is 5,000")


@pytest.mark.slow
def test_too_many_shards(workspace):
    workspace.add_test("shop:unit", "pass")

    assert capped(workspace, "--shard", f"1/{MOST_SHARDS + 1}").is_refusal("up to 1000")


@pytest.mark.slow
def test_too_long_a_name(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.table(f"[tool.tiercel.footprints.{'x' * 81}]")

    assert capped(workspace).is_refusal("80")


@pytest.mark.slow
def test_too_much_junit_from_a_delegate(workspace):
    workspace.table(delegate("shop:unit", f"truncate -s {MAX_BYTES + 1} {{junit}}"))
    run = capped(workspace)
    assert run.statuses == {"shop:unit": "error"} and "over the limit of 64 MiB" in run.stdout


@pytest.mark.slow
def test_too_many_cases_from_a_delegate(workspace):
    cases = f"yes '<testcase/>' | head -n {MAX_CASES + 1}"
    workspace.table(delegate("shop:e2e", f"(echo '<testsuite>'; {cases}; echo '</testsuite>') > {{junit}}"))
    assert capped(workspace, "e2e").is_refusal("over 1,000,000 tests")


@pytest.mark.slow
def test_too_many_collected_tests(workspace):
    workspace.write("conftest.py", f"def pytest_collection_modifyitems(items):\n    items *= {MAX_CASES + 1}")
    workspace.add_test("shop:e2e", "time.sleep(600)")

    run = capped(workspace, seconds=20, mebibytes=500)

    assert run.is_refusal("over 1,000,000 tests", "Select fewer")


def test_the_manifest_of_many_projects_is_not_written_for_each_but_catches_up(workspace, monkeypatch):
    workspace.table("".join(delegate(f"shop:unit:p{number}", "true") for number in range(200)))
    planned, folder = plan(load(workspace.root)), RunFolder.create(workspace.root / ".tiercel")
    results = [BatchResult(batch.project.id, 1) for batch in planned.batches]
    recorder = Recorder(folder, Result(planned, Options(), folder.path, results), "safe")
    recorder.save()
    writes, write = [], folder.write_manifest
    monkeypatch.setattr(folder, "write_manifest", lambda manifest: writes.append(write(manifest)))

    for batch, result in zip(planned.batches, results, strict=True):
        result.status = "passed"
        recorder(events.BatchFinished(batch, result))

    manifest = folder.path / "manifest.json"
    wait_until(lambda: {row["status"] for row in json.loads(manifest.read_text())["batches"]} == {"passed"})
    folder.close()
    assert len(writes) < 100
