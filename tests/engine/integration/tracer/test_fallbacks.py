"""What the tracer and the observer do when private parts of coverage.py or of CPython are not as they expect."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tiercel.agent.observer import files, seen

WITHOUT_PRIVATE_NAMES = """
    import os, runpy
    runpy.run_path(os.environ["BOOT"])["load"]()
    from _tiercel_agent.compat import coverage_tracing
    coverage_tracing.has = lambda *_: False
"""
OBSERVE = """
import json, os, runpy, sys
runpy.run_path(os.environ["BOOT"])["load"]()
from _tiercel_agent import observer
exec(sys.argv[1])
print(json.dumps(observer.start({"workspace": "/w", "temp": "/t", "own": "/o", "outputs": []}).notes))
"""


def test_the_public_api_alone_gives_the_same_numbers_in_threads_and_forks(lab):
    lab.write("early.py", WITHOUT_PRIVATE_NAMES)
    lab.write("outside.py", "x = 1")
    lab.write("src/m.py", "".join(f"def f{n}(x):\n    if x:\n        return 1\n    return 2\n" for n in range(3)))

    measured = lab.agree(
        """
        import m, os, outside, threading
        m.f0(1)
        save()
        thread = threading.Thread(target=m.f1, args=[0])
        thread.start()
        thread.join()
        if not os.fork():
            m.f2(1)
            save()
            os._exit(0)
        os.wait()
        """,
        "sysmon" if lab.version >= (3, 14) else "ctrace",
    )

    assert {name: numbers["missing_lines"] for name, numbers in measured["files"].items()} == {"m.py": [4, 7, 12]}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["BranchArcResolver", "resolve", "compute_multiline_map"])
def test_python_3_14_takes_sysmon_if_the_merge_could_not_resolve_branches(lab_on, name):
    lab = lab_on("3.14")
    installed = Path(lab.execute("-c", "import coverage; print(coverage.__path__[0])").strip())
    copy = shutil.copytree(installed, lab.folder / "elsewhere/coverage")
    assert lab.choose("auto")[0] == "native"

    for path in (copy / "bytecode.py", copy / "sysmon.py"):
        path.write_text(path.read_text().replace(name, f"{name}2"))

    assert lab.choose("auto")[0] == "sysmon"


@pytest.mark.parametrize(
    ("change", "is_off"),
    [
        ("", False),
        ("os.environ = dict(os.environ)", True),
        (
            "from importlib.machinery import SourceFileLoader as S; S.get_code = lambda *a, get=S.get_code: get(*a)",
            True,
        ),
    ],
    ids=["unchanged", "environ", "loader"],
)
def test_the_observer_is_off_if_it_could_miss_a_read(home_lab, change, is_off):
    assert ("off" in json.loads(home_lab.execute("-c", OBSERVE, change))) is is_off


def test_the_one_module_of_the_agent_that_the_observer_knows_by_name_exists():
    assert find_spec("tiercel.agent." + files.XDIST_PLUGIN.removeprefix(seen.AGENT))
