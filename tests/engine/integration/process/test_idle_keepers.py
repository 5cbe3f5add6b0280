"""A keeper serves one batch after another, and no batch can tell."""

import json

NOTE = """
import tempfile
seen = {
    "keeper": int(open(f"/proc/{os.getppid()}/stat").read().rpartition(")")[2].split()[1]),
    "left": os.listdir(tempfile.gettempdir()),
    "marked": "MARK" in os.environ or hasattr(pytest, "marked"),
    "own": os.environ.get("OWN"),
}
Path(__file__).with_suffix(".json").write_text(json.dumps(seen))
"""
LITTER = """
import atexit, os, pytest, tempfile

os.environ["MARK"] = pytest.marked = "1"
os.chmod(tempfile.mkdtemp(), 0o700)
atexit.register(lambda: tempfile.mkstemp())
"""


def test_a_later_batch_gets_the_keeper_and_nothing_else_of_an_earlier_one(workspace):
    workspace.table('[tool.tiercel.projects."shop:integration"]\nparallel = true\nenv.set.OWN = "1"')
    workspace.table('[tool.tiercel.projects."shop:audit"]\nparallel = true')
    workspace.write("tests/shop/audit/conftest.py", LITTER)
    files = {
        level: workspace.add_test(f"shop:{level}", f"import json\nfrom pathlib import Path\n{NOTE}\ncheckout()")
        for level in ("unit", "contract", "integration")
    }
    workspace.add_test("shop:audit", "assert pytest.marked")
    workspace.add_test("shop:contract", "os.write(2, b'the last words'); os._exit(3)")

    run = workspace.tiercel("test")

    unit, contract, integration = (json.loads(file.with_suffix(".json").read_text()) for file in files.values())
    assert list(run.statuses.values()) == ["passed", "passed", "error", "passed"]
    assert unit == contract == {"keeper": unit["keeper"], "left": [], "marked": False, "own": None}
    assert integration["keeper"] != unit["keeper"] and integration["own"] == "1"
    logs = [path.name for path in (run.folder / "logs").iterdir() if "the last words" in path.read_text()]
    assert logs == ["batch-003.log"]
