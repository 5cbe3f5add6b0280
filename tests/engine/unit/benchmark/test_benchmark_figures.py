from itertools import count

import msgspec
import pytest

from tasks.benchmark import report, results, targets
from tasks.benchmark.bench import Python
from tasks.benchmark.commands import Timing
from tasks.benchmark.figures import FASTEST_PEER, Figures
from tasks.benchmark.results import Runner, Sample, Verdict
from tasks.benchmark.suites import SUITES

FOLDERS = count()


def sample(contender, seconds, suite="jinja2", **fields):
    python, timing = Python("python", "3.11.7"), Timing(0, seconds, cpu_seconds=50)
    fields = {"verdict": Verdict(), **fields}
    return Sample(str(next(FOLDERS)), suite, python, contender, timing, "host", "abc", **fields)


def verdict(samples, prefix):
    (target,) = (each for each in targets.judge(Figures(samples)) if each.name.startswith(prefix))
    return target.verdict


def test_the_median_is_of_verified_samples_of_one_driver():
    others = [
        sample("safe", 0.1, verdict=None),
        sample("safe", 0.1, verdict=Verdict(["a.py:1: missing"])),
        sample("safe", 0.1, driver="ctrace"),
    ]

    assert Figures([sample("safe", 1), sample("safe", 9), sample("safe", 2), *others]).seconds("safe", "jinja2") == 2


def test_the_fastest_peer_is_known_only_when_all_ran_and_is_one_that_was_right():
    both, wrong = [sample("peer", 8), sample("peer-n2", 6)], Verdict(["a test failed"])

    assert Figures(both).seconds(FASTEST_PEER, "jinja2") is None
    assert Figures([*both, sample("rstest", 5)]).seconds(FASTEST_PEER, "jinja2") == 5
    assert Figures([*both, sample("rstest", 5, verdict=wrong)]).seconds(FASTEST_PEER, "jinja2") == 6


def test_a_generated_suite_is_held_to_the_floor_but_is_not_in_the_mean():
    assert targets.speedup("tuned", {"a": 2}, 2, 1.1, {"generated": 1.2}).verdict == "met"
    assert targets.speedup("tuned", {"a": 9}, 2, 1.1, {"generated": 1.0}).verdict == "missed"


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        ({"a": 1.5, "b": 3}, "met"),
        ({"a": 1.3, "b": 3}, "missed"),  # the arithmetic mean would pass
        ({"a": 1.1, "b": 9}, "missed"),
        ({"a": 1.1, "b": None}, "missed"),
        ({"a": 1.3, "b": None}, "open: no figure for b"),
        ({"a": 9, "b": None}, "open: no figure for b"),
        ({"a": None}, "not measured"),
    ],
)
def test_a_speedup_needs_its_geometric_mean_its_floor_and_every_suite(ratios, expected):
    assert targets.speedup("safe", ratios, least_mean=2, floor=1.2).verdict == expected


@pytest.mark.parametrize(("seconds", "expected"), [(22, "met"), (24, "missed")])
def test_the_cost_without_coverage_is_judged_on_long_suites_alone(seconds, expected):
    short = [sample(name, time, suite) for suite in SUITES for name, time in (("plain", 3), ("no-coverage", 9))]
    samples = [each for each in short if each.suite != "sqlglot"]
    samples += [sample("plain", 20, "sqlglot"), sample("no-coverage", seconds, "sqlglot")]

    assert verdict(samples, "no-coverage") == expected


def test_the_runner_is_judged_against_the_whole_command():
    runner = Runner(cpu_seconds=1, peak_memory_bytes=150 * 2**20, supervision_cpu_seconds=0.5)
    samples = [sample("tuned", 5, suite, runner=runner) for suite in SUITES]

    assert verdict(samples, "supervision") == "met"
    assert verdict(samples, "the runner's peak memory") == "missed"


def test_results_add_up_and_a_verdict_replaces_its_sample(tmp_path):
    first, second = sample("safe", 1, verdict=None), sample("safe", 2)
    verified = msgspec.structs.replace(first, verdict=Verdict())
    for each in (first, second, verified):
        results.append(tmp_path / "results.jsonl", each)

    assert results.load(tmp_path / "results.jsonl") == [verified, second]


def test_the_report_gives_ratios_sample_counts_and_what_did_not_count():
    wrong = sample("safe", 1, verdict=Verdict(["a.py:3: missing"]))

    text = report.render([sample("peer", 9), sample("safe", 3), wrong])

    assert "| safe | 3.00 (1*) |" in text
    assert "| peer / safe | 3.00 | 3.00 (of 1) |" in text
    assert "a.py:3: missing" in text
