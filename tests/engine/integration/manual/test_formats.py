"""What users store has the version that docs/formats.md gives, and one from a newer Tiercel is refused as that."""

import json
import re
import shutil

import pytest

from support.workspace import REPOSITORY, Workspace

TABLE = """
needs = ["idle"]

[tool.tiercel.tasks.idle]
command = ["true"]

[tool.tiercel.gates]
baseline = "baseline.json"

[tool.tiercel.deploys.store]
clients = ["portal"]

[tool.tiercel.clients.portal.docs]
coverage = [{ id = "all", suite = "all" }]

[tool.tiercel.benchmarks.idle]
command = ["true"]
warmups = 0
samples = 1
"""
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def used(shop_root):
    """A workspace in which each command that stores something has run, and a shard last."""
    workspace = Workspace(shop_root).as_shop()
    workspace.table(TABLE)
    workspace.write(".gitignore", "/coverage\n/dist\n/public\n/shard\n/baseline.json\n__pycache__\n")
    workspace.add_test("shop:unit", "checkout()")
    workspace.git("init", "--quiet")
    workspace.commit()
    for command in ("baseline accept", "build store", "client portal", "bench", "test --shard 1/1", "merge shard"):
        done = workspace.tiercel(*command.split())
        assert done.exit_code == 0
        if "--shard" in command:
            shutil.copytree(done.folder, workspace.root / "shard")
    assert workspace.tiercel("test", "--shard", "1/1").exit_code == 0
    return workspace


def test_each_stored_file_has_the_version_that_the_page_gives(used):
    rows = re.findall(r"^\| .*?`(\S+\.json)` \| (\d+) \|", (REPOSITORY / "docs/formats.md").read_text(), re.MULTILINE)

    assert len(rows) >= 10
    for pattern, version in rows:
        files = list(used.root.glob(f"**/{re.sub(r'<[a-z]+>', '*', pattern)}"))
        assert {json.loads(file.read_bytes())["format"] for file in files} == {int(version)}, pattern


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        (".tiercel/runs/*/manifest.json", "test --resume"),
        ("shard/manifest.json", "merge shard"),
        ("shard/shard.json", "merge shard"),
        (".tiercel/runs/*/tasks.json", "test --resume"),
        (".tiercel/durations.json", "test --shard 1/2"),
        ("baseline.json", "test"),
        ("baseline.json", "baseline accept"),
        ("coverage/all/report.json", "coverage gaps"),
        ("coverage/all/report.json", "build store"),
        ("coverage/all/report.json", "client portal"),
        (".tiercel/bench/idle.json", "bench"),
    ],
)
def test_a_newer_file_is_refused_for_its_version_whatever_its_fields_and_is_kept(used, pattern, command):
    path = max(used.root.glob(pattern))
    before, newer = path.read_bytes(), b'{"format": 99, "generator": "tiercel", "renamed": []}'
    path.write_bytes(newer)
    try:
        done = used.tiercel(*command.split())

        assert done.exit_code in (1, 2) and "newer Tiercel" in done.text
        assert path.read_bytes() == newer
    finally:
        path.write_bytes(before)
