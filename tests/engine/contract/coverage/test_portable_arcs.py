"""The arcs that a pytest session is cached with give the reports that its data files give, whatever measured it."""

import pytest

from support.merge.history import History
from support.merge.samples import SCRIPT, SOURCES
from tiercel.agent.tracer.packing import unpack

SIGN = "def sign(x):\n    if x < 0:\n        return -1\n    return 1\n"
# A fork makes the monitors settle what they saw, which the sessions then have in common.
SESSION = "import os, sign, outside\nif not os.fork(): os._exit(0)\nos.wait()\nsign.sign({})"
SLOW = [("3.10", "native"), ("3.12", "native"), ("3.13", "ctrace"), ("3.14", "sysmon")]


@pytest.mark.parametrize(
    ("version", "driver"),
    [
        *((version, "native") for version in ("3.11", "3.13")),
        pytest.param("3.14", "native", marks=pytest.mark.recent),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in SLOW),
    ],
)
def test_kept_arcs_are_one_session_s_and_give_the_same_reports(tmp_path, monkeypatch, virtualenv, version, driver):
    project = History(tmp_path, monkeypatch, python=virtualenv(version))
    project.write(SOURCES | {"src/sign.py": SIGN, "outside.py": "x = 1"})
    raw = [project.collect(script, driver) for script in (SESSION.format(1), SESSION.format(-1), SCRIPT)]
    kept = {}

    first = project.again(*((data, {"keep": lambda found, data=data: kept.update({data: found})}) for data in raw))

    def lines(data, name):
        return {line for packed in kept[data].files[name] for arc in unpack(packed) for line in arc if line > 0}

    assert [lines(data, "src/sign.py") for data in raw[:2]] == [{1, 2, 4}, {1, 2, 3}]
    assert lines(raw[0], "outside.py") == {1}
    assert "src/sign.py" not in kept[raw[2]].files
    portable = [project.portable(kept[data]) for data in reversed(raw)]
    assert project.again(*portable, stored=False).whole == first.whole
    unchanged = project.again(*portable)
    assert (unchanged.processes, unchanged.whole) == ([], first.whole)
