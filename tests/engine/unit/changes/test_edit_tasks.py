"""The benchmark's edits and the campaign's judge must themselves be able to fail."""

import json
from collections import Counter

from tasks.benchmark.edits import Edits, spots
from tasks.edits.copies import Seen
from tasks.edits.judge import Judge

CODE = b'def one(a):\n    """Text."""\n    if a:\n        a()\n\n\ndef two():\n    return 2\n\n\ndef flat(): pass\n'


def test_edits_add_up_and_their_coverage_is_mapped_back(tmp_path):
    (tmp_path / "a.py").write_bytes(CODE)
    edits, report = Edits(tmp_path), tmp_path / "report.json"
    for spot in spots("a.py", CODE):
        edits.make(spot)
    lines = (tmp_path / "a.py").read_text().splitlines()
    assert [number for number, line in enumerate(lines, 1) if "bit_length" in line] == [3, 9]
    entry = {"executed_lines": [1, 3, 4, 8], "missing_lines": [5, 9, 10], "executed_branches": [[4, -1]]}
    report.write_text(json.dumps({"files": {"a.py": entry | {"missing_branches": [[4, 5]]}}}))

    assert edits.map_back(report) == ["a.py:9: added, and not executed"]
    assert list(json.loads(report.read_text())["files"]["a.py"].values()) == [[1, 3, 7], [4, 8], [[3, -1]], [[3, 4]]]
    edits.undo()
    assert (tmp_path / "a.py").read_bytes() == CODE


def seen(ran=True, outcome="passed", lcov=b"", hung=False):
    facts = {"exit code": int(outcome != "passed"), "a.py:4": ran}
    return Seen(facts, Counter([("test_a", outcome)]), {"lcov.info": lcov}, {}, hung=hung)


def test_only_a_fresh_run_that_agrees_excuses_a_difference():
    judge, files = Judge(reruns=2), {"a.py": CODE}

    assert judge.differences(seen(), seen(), None, files) == []
    assert judge.differences(seen(ran=False), seen(), seen, files) == ["a.py:4: False, but True when fresh"]
    assert judge.differences(seen(lcov=b"x"), seen(), None, files) == ["lcov.info differs"]
    assert judge.differences(seen(), seen(outcome="failed", hung=True), None, files)
    assert len(judge.differences(seen(), seen(outcome="failed"), lambda: seen(outcome="failed"), files)) == 3
    assert not judge.chance

    assert judge.differences(seen(ran=False), seen(), iter([seen(), seen(ran=False)]).__next__, files) == []
    assert judge.differences(seen(ran=False), seen(), None, files) == []
