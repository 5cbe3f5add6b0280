"""The validator of a pytest session's record, given records that are written here."""

import json
import random
import shutil
import zlib
from pathlib import Path

import pytest

from tiercel.agent.record import RECORD
from tiercel.evidence.allowance import Allowance
from tiercel.evidence.ledger import Expectation, Ledger, Stop

RUN, FILE = "this-run", "tests/test_it.py"
A, B = f"{FILE}::test_a", f"{FILE}::test_b"
DATA = b"arcs"
RELEASED = Path(__file__).parents[3] / "fixtures/8c837bf"


def begin(worker="", **changed):
    event = {"event": "begin", "run": RUN, "piece": FILE, "worker": worker, "pid": pid_of(worker), "workers": 0}
    return event | {"warm_up": 0.1, "unforked": None, "asked": {}} | changed


def collected(ids, worker="", **changed):
    event = {"event": "collected", "worker": worker, "ids": ids, "files": {FILE: True}, "fruitful": [FILE]}
    return event | {"deselected": 0, "ignored": False, "filtered": False, "unclaimed": []} | changed


def start(id, worker=""):
    return {"event": "start", "id": id, "worker": worker}


def case(id, outcome="passed", event="case"):
    return {"event": event, "id": id, "outcome": outcome}


def end(worker="", **changed):
    event = {"event": "end", "worker": worker, "exit": 0, "stopped": False, "halted": False, "quit": False}
    times = {"collection": 0.1, "tests": 0.1, "first_setup": 0.0}
    return event | times | {"copies": [], "assertions": 1, "warnings": []} | changed


def process(pid):
    return {"event": "process", "name": f"{pid}-a", "pid": pid, "command": "python"}


def data(pid, **changed):
    event = {"event": "data", "name": f"{pid}-a", "run": RUN, "file": f"{pid}-a-b.data"}
    return event | {"checksum": zlib.crc32(DATA), "doubt": None} | changed


def pid_of(worker):
    return 200 + int(worker[2:]) if worker else 100


def session(*middle, **ending):
    """A measured session of one process that collects test_a and test_b."""
    return [process(100), begin(), collected([A, B]), *middle, end(**ending), data(100)]


def lines_of(events):
    return [json.dumps(event).encode() + b"\n" for event in events]


def ledger_for(folder, **changed):
    expected = {"run": RUN, "piece": FILE, "owns": lambda file: True, "files": [FILE], "strict_children": True}
    return Ledger(Expectation(run_folder=folder, **expected | changed), Allowance())


def save_data(folder, events):
    for event in events:
        if event["event"] == "data":
            (folder / event["file"]).write_bytes(DATA)


def judge_lines(folder, lines, code=0, stop=None, **expected):
    (folder / RECORD).write_bytes(b"".join(lines))
    ledger = ledger_for(folder, **expected)
    ledger.read(folder)
    return ledger.close(folder, code, stop)


@pytest.fixture
def judge(tmp_path):
    def judge(events, code=0, stop=None, **expected):
        save_data(tmp_path, events)
        return judge_lines(tmp_path, lines_of(events), code, stop, **expected)

    return judge


def problems(result):
    return " ".join(problem.message for problem in result.problems)


def outcomes(result):
    return {case.id: case.outcome for case in result.cases}


BOTH = (case(A), case(B))


def test_a_whole_record_passes_with_its_cases_and_its_data(judge):
    result = judge(session(start(A), case(A), start(B), case(B, "skipped")))

    assert (result.status, outcomes(result)) == ("passed", {A: "passed", B: "skipped"})
    assert [file.path for file in result.data] == ["100-a-b.data"]


def test_a_failed_case_fails_the_session_whatever_the_exit_code(judge):
    assert judge(session(case(A, "failed"), case(B)), code=0).status == "failed"


def test_exit_code_1_fails_the_session_though_every_case_passed(judge):
    assert judge(session(*BOTH, exit=1), code=1).status == "failed"


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (session(case(A)), f"1 collected tests gave no result, the first being {B}"),
        (session(*BOTH, case(B)), "reported twice"),
        (session(*BOTH, case(f"{FILE}::test_c")), "reported, but not collected"),
        (session(*BOTH, begin()), "started twice"),
        (session(*BOTH, end()), "out of order"),
        (session(*BOTH, end("gw1")), "out of order"),
        (session(*BOTH, {"event": "crash", "worker": "gw1", "code": 0}), "gw1 did not finish"),
        (session(*BOTH, copies=["shop from elsewhere"]), "imported shop from elsewhere"),
        (session(*BOTH, exit=1), "exited with code 0 after pytest had ended with 1"),
        (session(*BOTH, {"event": "refused", "usage": True, "message": "no such flag"}), "no such flag"),
        (session(*BOTH, {"event": "novel"}), "damaged"),
        (session(*BOTH, case(A, "fine")), "damaged"),
        (session(*BOTH, {"event": "unsaved", "name": "7-a", "reason": "disk full"}), "disk full"),
        (session(*BOTH, process(7)), "ended without handing in its data"),
        (session(*BOTH, process(7), data(7, run="other")), "is from the run other"),
        (session(*BOTH, process(7), data(7, checksum=1)), "is damaged"),
        (session(*BOTH, process(7), data(7, doubt="it set a tracer")), "measured in part"),
        (session(*BOTH, {"event": "unreached", "command": "python -S", "reason": ""}), "was not measured"),
        (session(*BOTH)[:-1], "ran tests, but left no coverage data"),
        ([begin(run="other"), collected([]), end()], "in the run other"),
        ([begin(piece="other.py"), collected([]), end()], "is that of other.py"),
        ([begin(workers=2), begin("gw0"), collected([], "gw0"), end("gw0"), end()], "1 of its 2 workers started"),
        ([begin(), collected([A]), collected([B]), case(A), end()], "collected different tests"),
        ([begin(), collected([A, A]), case(A), end()], "collected 2 times"),
        ([begin(), collected(["other.py::t"]), case("other.py::t"), end()], "other.py is outside the project"),
        ([begin(), collected([], files={}), end()], "did not collect it"),
        ([begin(), collected([], unclaimed=["it is nobody's"]), end()], "it is nobody's"),
        ([begin(), end()], "collected nothing, and gave no reason"),
        ([collected([]), end()], "has no beginning"),
        ([], "exited with code 0 outside any test"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_record_that_falls_short_is_an_error_that_says_how(judge, events, words):
    result = judge(events)

    assert (result.status, result.data) == ("error", [])
    assert words in problems(result)


def test_a_child_without_data_is_only_noted_unless_children_are_strict(judge):
    result = judge(session(*BOTH, process(7)), strict_children=False)

    assert (result.status, len(result.lost)) == ("passed", 1)


@pytest.mark.parametrize(("code", "status"), [(0, "error"), (-9, "killed"), (-11, "signaled")])
def test_a_process_that_dies_blames_the_running_test(judge, code, status):
    result = judge([begin(), collected([A, B]), start(A)], code)

    assert (result.status, outcomes(result)) == (status, {A: "error", B: "unreached"})


def test_a_halted_session_is_pending_rather_than_passed(judge):
    assert judge(session(case(A), halted=True)).status == "pending"


def test_a_file_that_cannot_be_collected_fails_the_session(judge):
    events = [process(100), begin(), case(FILE, "error", "uncollected"), end(exit=2), data(100)]

    assert judge(events, code=2).status == "failed"


def test_a_stop_that_comes_after_a_whole_session_does_not_count(judge):
    assert judge(session(*BOTH), stop=Stop("timeout", "Time ran out")).status == "passed"


def test_a_process_that_had_to_be_killed_after_its_tests_does_not_pass(judge):
    result = judge(session(*BOTH), code=-9, stop=Stop("timeout", "It was still there"))

    assert (result.status, problems(result)) == ("timeout", "It was still there after its tests.")


def test_a_timeout_blames_the_test_that_was_running_though_it_then_passes(tmp_path):
    ledger, lines = ledger_for(tmp_path), lines_of([begin(), collected([A, B]), start(A), case(A), start(B)])
    (tmp_path / RECORD).write_bytes(b"".join(lines[:3]))
    ledger.read(tmp_path)
    ledger.freeze()
    (tmp_path / RECORD).write_bytes(b"".join(lines))
    ledger.read(tmp_path)

    result = ledger.close(tmp_path, -2, Stop("timeout", "Time ran out"))

    assert (result.status, outcomes(result)) == ("timeout", {A: "error", B: "unreached"})


def test_a_record_that_is_read_while_it_grows_gives_each_case_once(tmp_path):
    events = session(*BOTH)
    save_data(tmp_path, events)
    ledger, told, content = ledger_for(tmp_path), [], b"".join(lines_of(events))
    for size in [*range(0, len(content), 7), len(content)]:
        (tmp_path / RECORD).write_bytes(content[:size])
        told += [case.id for case in ledger.read(tmp_path)]

    assert (told, ledger.close(tmp_path, 0, None).status) == ([A, B], "passed")


@pytest.mark.parametrize("name", ["piece-0000", "piece-0001", "piece-0002"])
def test_a_record_that_the_release_wrote_is_accepted(tmp_path, name):
    shutil.copy(RELEASED / "jobs/unit/blobs/batch-001" / name / RECORD, tmp_path)
    lines = (tmp_path / RECORD).read_bytes().splitlines(keepends=True)
    (began,) = (event for event in map(json.loads, lines) if event["event"] == "begin")

    result = judge_lines(tmp_path, lines, run=began["run"], piece=began["piece"], files=(), measured=False)

    assert result.status == "passed"


# Random sessions, each harmed in every way that one line can be


def random_session(chance):
    """The events of a session that passes: in one process or spread over workers, and perhaps with a child."""
    ids = [f"{FILE}::test_{number}" for number in range(chance.randint(1, 4))]
    workers = [f"gw{number}" for number in range(chance.choice([0, 2]))]
    shares = {worker: [] for worker in workers or [""]}
    for id in ids:
        worker = chance.choice(list(shares))
        shares[worker] += [start(id, worker), case(id, chance.choice(["passed", "skipped", "xfailed"]))]
    processes = [
        [process(pid_of(worker)), begin(worker), collected(ids, worker), *tests, end(worker), data(pid_of(worker))]
        for worker, tests in shares.items()
    ]
    if chance.random() < 0.5:
        processes.append([process(7), data(7)])
    events = []
    while processes := [rest for rest in processes if rest]:
        events.append(chance.choice(processes).pop(0))
    return [process(100), begin(workers=len(workers)), *events, end(), data(100)] if workers else events


def is_evidence(event, events):
    """`start` only says whom to blame for a crash, and of the workers' equal collections any one is enough."""
    is_spread = any(other.get("workers") for other in events)
    return event["event"] != "start" and not (event["event"] == "collected" and is_spread)


def missing(events, chance):
    for at, event in enumerate(events):
        if is_evidence(event, events):
            yield lines_of(events[:at] + events[at + 1 :])


def doubled(events, chance):
    """A retried test starts again, and a plugin may have pytest collect again."""
    for at, event in enumerate(events):
        if event["event"] not in ("start", "collected"):
            place = chance.randint(at + 1, len(events))
            yield lines_of([*events[:place], event, *events[place:]])


def foreign(events, chance):
    other = f"{FILE}::test_other"
    strangers = [begin(run="other"), begin("gw9"), collected([other]), case(other), end("gw9"), process(9), data(9)]
    for stranger in strangers:
        place = chance.randint(0, len(events))
        yield lines_of([*events[:place], stranger, *events[place:]])
    for at, event in enumerate(events):
        if "run" in event:
            yield lines_of([*events[:at], event | {"run": "other"}, *events[at + 1 :]])


def reordered(events, chance):
    """Moves a line past one that has to come first. The lines of different processes may come in any order."""
    places = {kind: [at for at, event in enumerate(events) if event["event"] == kind] for kind in ("collected", "end")}
    for at, event in enumerate(events):
        rest = events[:at] + events[at + 1 :]
        if event["event"] == "case":
            yield lines_of([*rest[: (first := places["collected"][0])], event, *rest[first:]])
            yield lines_of([*rest[: (last := places["end"][-1])], event, *rest[last:]])
        elif event["event"] in ("collected", "end", "data"):
            yield lines_of([event, *rest])
        if event["event"] in ("begin", "collected", "process"):
            yield lines_of([*rest, event])


def cut(events, chance):
    lines = lines_of(events)
    for at, line in enumerate(lines):
        stump = line[: chance.randint(1, len(line) - 2)]
        yield [*lines[:at], stump]
        yield [*lines[:at], stump, *lines[at + 1 :]]
        yield [*lines[:at], stump + b"\n", *lines[at + 1 :]]
        yield [*lines, stump]
        yield lines[:at]


HARMS = [missing, doubled, foreign, reordered, cut]


@pytest.mark.parametrize("harm", HARMS)
def test_no_harmed_record_passes(tmp_path, harm):
    for seed in range(12):
        (folder := tmp_path / str(seed)).mkdir()
        events = random_session(chance := random.Random(seed))
        save_data(folder, events)
        assert judge_lines(folder, lines_of(events)).status == "passed", seed

        for lines in harm(events, chance):
            assert judge_lines(folder, lines).status != "passed", b"".join(lines).decode()


def test_no_shuffle_of_lines_with_losses_and_copies_hides_a_failure(tmp_path):
    """The exit code is 0, as if a plugin had reset it, so that only the record shows the failure."""
    for seed in range(12):
        (folder := tmp_path / str(seed)).mkdir()
        events = random_session(chance := random.Random(seed))
        chance.choice([event for event in events if event["event"] == "case"])["outcome"] = "failed"
        save_data(folder, events)
        for _ in range(20):
            lines = lines_of(events)
            for _ in range(chance.randint(0, 3)):
                line = lines.pop(chance.randrange(len(lines)))
                for _ in range(chance.randint(0, 2)):
                    lines.insert(chance.randint(0, len(lines)), line)

            assert judge_lines(folder, lines).status != "passed", b"".join(lines).decode()
