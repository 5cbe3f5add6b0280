"""The workspace in which a released Tiercel wrote the files in tests/fixtures/.

To record those of another release:

    PYTHONPATH=tests python -m support.released PATH/TO/bin/tiercel tests/fixtures/COMMIT
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from support.workspace import Workspace, environment

# The recorded digests and commit ids depend on every byte of these. Add a file set for a new release; edit none.
FILES = {
    ".gitignore": "/.tiercel/\n/coverage/\n/dist/\n/public/\n/downloads/\n__pycache__/\n",
    "pyproject.toml": """\
[tool.tiercel.env]
pythonpath = ["src"]

[tool.tiercel.domains.shop]
sources = ["src/shop"]

[tool.tiercel.projects."shop:contract".delegate]
cwd = "."
command = ["sh", "-c", "echo '<testsuite><testcase name=\\"pays\\"/></testsuite>' > {junit}"]

[tool.tiercel.gates]
baseline = "baseline.json"

[tool.tiercel.deploys.store]
clients = ["portal"]

[tool.tiercel.clients.portal.docs]
coverage = [{ id = "all", suite = "all" }]

[tool.tiercel.benchmarks.idle]
command = ["true"]
warmups = 0
samples = 2
""",
    "src/shop/__init__.py": """\
def price(size):
    if size == "small":
        return 1
    if size == "large":
        return 3
    return 2


def refund():
    return "refunded"


def audit():  # pragma: no cover (run by hand)
    return "audited"
""",
    "tests/shop/unit/test_small.py": "import shop\n\n\ndef test_small():\n    assert shop.price('small') == 1\n",
    "tests/shop/unit/test_large.py": "import shop\n\n\ndef test_large():\n    assert shop.price('large') == 3\n",
    "tests/shop/e2e/test_refund.py": """\
import os

import pytest

import shop


def test_refund():
    assert shop.refund() == os.environ.get("REFUND", "refunded")


def test_browser():
    pytest.skip("no browser")
""",
}
_RECORDED_IN = Path("/tmp/shop")
_DATE = "2026-01-01T00:00:00Z"


def commit(workspace):
    """Commits everything, with the same id on every machine."""
    dated = environment(GIT_AUTHOR_DATE=_DATE, GIT_COMMITTER_DATE=_DATE)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["add", "--all"], ["commit", "--quiet", "--message", "Work"]):
        subprocess.run([*git, *arguments], cwd=workspace.root, env=dated, check=True)


def check_out(workspace):
    """Makes the first commit. The second adds baseline.json."""
    for name, text in FILES.items():
        workspace.write(name, text)
    workspace.git("init", "--quiet", "--object-format=sha1")
    commit(workspace)


def record(tiercel, into):
    _RECORDED_IN.mkdir()
    workspace = Workspace(_RECORDED_IN)

    def run(line, exit_code=0, **env):
        done = workspace.run(tiercel, *line.split(), env=env)
        assert done.exit_code == exit_code
        return done.folder

    def keep(source, name=None):
        # Observations name the recording machine's files, and no command reads them from a run folder.
        left_out = shutil.ignore_patterns("lock", "*.seen")
        source, target = workspace.root / source, into / (name or source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copytree(source, target, ignore=left_out) if source.is_dir() else shutil.copy(source, target)

    check_out(workspace)
    run("baseline accept")
    keep("baseline.json")
    keep("coverage/baseline-evidence.json")
    commit(workspace)
    slow = dict.fromkeys((name for name in FILES if "/unit/" in name), 9000)  # so that each shard gets one
    milliseconds = {"shop:unit": slow, "shop:e2e": {"shop:e2e": 1}, "shop:contract": {"shop:contract": 1}}
    workspace.write(".tiercel/durations.json", json.dumps({"format": 1, "milliseconds": milliseconds}))
    for index in (1, 2):
        keep(run(f"test --shard {index}/2 --fresh"), f"shards/{index}")
    keep(run(f"merge {into / 'shards'}"), "merged")
    keep(".tiercel/durations.json", "durations.json")
    keep(run("test unit --fresh"), "jobs/unit")
    keep(run("test e2e,contract --fresh"), "jobs/rest")
    keep(run("test e2e --grep=test_refund --fresh --no-coverage", 1, REFUND="denied"), "failed-run")
    keep(".tiercel/failed", "failed")
    run("test")
    keep("coverage/all/report.json")
    keep("coverage/coverage-final.json")
    run("build store")
    keep("dist/store/tiercel-manifest.json")
    run("client portal")
    keep("public/portal/docs/manifest.json")
    run("bench")
    timed = json.loads(workspace.read(".tiercel/bench/idle.json"))
    timed["host"] |= {"release": "6.0.0", "processor": "a processor"}
    (into / "bench.json").write_text(json.dumps(timed, indent=2) + "\n")
    shutil.rmtree(_RECORDED_IN)


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]).resolve())
