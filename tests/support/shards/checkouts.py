"""A small monorepo with every kind of project, and copies of it that stand for other machines."""

import json
import shutil
import sys
from xml.etree import ElementTree

from support.workspace import Workspace

HERE = ("--env", "current")
DELEGATE = """\
import sys
open(sys.argv[1], "w").write(
    '<testsuite name="ledger"><testcase classname="c" name="mints"/><testcase classname="c" name="mints"/></testsuite>'
)
"""


def monorepo(root):
    """Each unit file covers a line that no other does, so coverage shows any file that was lost."""
    workspace = Workspace(root).as_shop()
    branches = "".join(f"    if number == {number}:\n        return {number}\n" for number in range(6))
    workspace.write("src/shop/prices.py", f"def price(number):\n{branches}    return None\n")
    for number in range(5):
        test = f"from shop.prices import price\n\ndef test_price_{number}():\n    assert price({number}) == {number}\n"
        workspace.add_file("shop:unit", test, f"test_price_{number}.py")
    workspace.add_test("shop:e2e", "assert checkout() == 'paid'", "pytest.skip('no browser')")
    workspace.write("ledger/run.py", DELEGATE)
    workspace.write("docs/guide.md", "A guide.\n")
    workspace.table(f"""
        [tool.pytest.ini_options]
        addopts = "-p no:schemathesis"  # it is installed here, and would need one session for all the files

        [tool.tiercel.projects."shop:contract".delegate]
        cwd = "ledger"
        command = [{json.dumps(sys.executable)}, "run.py", "{{junit}}"]

        [tool.tiercel.checks.lint]
        command = [{json.dumps(sys.executable)}, "-c", "pass"]

        [tool.tiercel.gates]
        statements = 70

        [tool.tiercel.gates.levels.unit]
        statements = 60
    """)
    workspace.commit()
    return workspace


def copy(workspace, to, *left_out):
    shutil.copytree(workspace.root, to, ignore=shutil.ignore_patterns(".tiercel", "coverage", "__pycache__", *left_out))
    return Workspace(to)


def cases(run):
    """In the order of junit.xml."""
    found = ElementTree.parse(run.folder / "junit.xml").iter("testcase")
    return [(case.get("classname"), case.get("name"), [child.tag for child in case]) for case in found]


def verdict(run):
    """The JSON line, less what differs from run to run."""
    line = run.json
    batches = [(batch["project"], batch["status"], batch["exit_code"]) for batch in line["batches"]]
    return line | {"run": None, "duration_ms": None, "batches": batches, "cases": line["cases"] | {"cached": None}}


def messages(run):
    assert run.exit_code == 1
    return [failure["message"] for failure in run.json["failures"] if failure["suite"] is None]
