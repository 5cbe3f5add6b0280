"""Seeded programs must behave, and be counted, as under coverage.py.

TIERCEL_TEST_SEEDS=1000:3000 runs a longer campaign.
"""

import os

import pytest

from support.tracer.programs import program

FIRST, END = map(int, os.environ.get("TIERCEL_TEST_SEEDS", "0:40").split(":"))
BATCHES = [range(start, min(start + 100, END)) for start in range(FIRST, END, 100)]


def scenario(lab, seeds):
    for seed in seeds:
        lab.write(f"src/program_{seed}.py", program(seed, lab.version))
    return f"""
        import chance
        for seed in {seeds}:
            chance.begin(seed)
            try:
                __import__(f"program_{{seed}}")
            except SyntaxError:
                raise
            except BaseException as error:
                chance.tell(error)
        story = chance.story
    """


@pytest.mark.parametrize("seeds", BATCHES, ids=str)
def test_native_agrees_with_coverage(lab, seeds):
    files = lab.agree(scenario(lab, seeds))["files"].values()

    assert sum(len(file.get("executed_branches", ())) for file in files) > len(seeds)
    assert sum(len(file.get("missing_branches", ())) for file in files) > len(seeds)


def test_the_default_core_as_a_driver_agrees_with_coverage(lab):
    lab.agree(scenario(lab, range(4)), "sysmon" if lab.version >= (3, 14) else "ctrace")
