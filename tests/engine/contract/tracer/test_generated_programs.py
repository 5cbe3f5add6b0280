"""Seeded programs must behave, and be counted, as under coverage.py.

TIERCEL_TEST_SEEDS=1000:3000 runs a longer campaign.
"""

import os

import pytest

from support.tracer.programs import program

FIRST, END = map(int, os.environ.get("TIERCEL_TEST_SEEDS", "0:40").split(":"))
BATCHES = [range(start, min(start + 100, END)) for start in range(FIRST, END, 100)]
WATCH = """
        import chance, sys, types, zlib
        compiled = set()
        def learn(code):
            compiled.add(code)
            for constant in code.co_consts:
                if isinstance(constant, types.CodeType):
                    learn(constant)
        def trace(frame, event, argument):
            code = frame.f_code
            if "program_" not in code.co_filename:
                return None
            if event == "call":
                if code.co_name == "<module>":
                    learn(compile(open(code.co_filename).read(), code.co_filename, "exec"))
                chance.story.append([code in compiled, zlib.crc32(code.co_code), code.co_stacksize])
            raised_at = event == "exception" and argument[2] and argument[2].tb_lasti
            chance.story.append([code.co_name, event, frame.f_lineno, frame.f_lasti, raised_at])
            return trace
        sys.settrace(trace)"""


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


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.10", "3.11"])
@pytest.mark.parametrize("seeds", [batch[::10] for batch in BATCHES], ids=str)
def test_a_trace_function_sees_the_original_code_and_offsets(lab_on, version, seeds):
    lab = lab_on(version)
    watched = WATCH + scenario(lab, seeds)

    story = lab.run("native", watched)["story"]

    assert len(story) > len(seeds)
    assert story == lab.run("coverage", watched)["story"]
