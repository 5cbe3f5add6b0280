"""Stored arcs that follow an edit are those that the edited program leaves, or the test runs again."""

import random
import sys
from itertools import pairwise

import pytest

from tiercel.agent.outline import compare
from tiercel.agent.tracer.packing import pack, unpack
from tiercel.cache.explanations import Stale
from tiercel.cache.line_map import LineMap

BODIES = (
    ["return x + {n}"],
    ["if x > {n}:", "    return 1", "return 2"],
    ["total = 0", "for i in range(x):", "    total += i * {n}", "return total"],
    ["try:", "    return {n} // x", "except ZeroDivisionError:", "    return -1"],
    ["def inner(y):", "    return y + x + {n}", "return inner(1) if x else 0"],
    ["return sum(", "    i + {n}", "    for i in range(x)", ")"],
    ["return (lambda: x * {n})()"],
)


def program(chance):
    """Each function is a list of lines."""
    return [[f"def f{at}(x):", *(f"    {line}".format(n=at) for line in chance.choice(BODIES))] for at in range(6)]


def text(functions):
    in_a_class = [f"    {line}" for function in functions[4:] for line in function]
    return "\n".join([*(line for function in functions[:4] for line in function), "class A:", *in_a_class, ""]).encode()


def run(source, calls):
    """The results, and the arcs as coverage.py's tracer notes them."""
    arcs, names = set(), {}

    def entered(frame, event, argument):
        lines = [-frame.f_code.co_firstlineno]

        def step(frame, event, argument):
            if event == "line":
                lines.append(frame.f_lineno)
            elif event == "return":
                arcs.update(pairwise([*lines, lines[0]]))
            return step

        return step if frame.f_code.co_filename == "subject" else None

    code, before = compile(source, "subject", "exec"), sys.gettrace()
    sys.settrace(entered)
    try:
        exec(code, names)
        results = [(names | vars(names["A"]))[f"f{at}"](x) for at, x in calls]
    finally:
        sys.settrace(before)
    return results, arcs


@pytest.mark.parametrize("seed", range(4))
def test_followed_arcs_are_the_true_ones_and_only_edits_of_what_ran_are_stale(seed):
    chance = random.Random(seed)
    for _ in range(60):
        old = program(chance)
        new, edited = [list(function) for function in old], chance.sample(range(6), chance.randrange(3))
        for at in edited:
            new[at][1:] = [f"    {line}".format(n=at + 7) for line in chance.choice(BODIES)]
        for function in chance.choices(new, k=chance.randrange(4)):
            function.insert(chance.randrange(len(function) + 1), chance.choice(["", "# note"]))
        calls = [(at, chance.randrange(4)) for at in chance.sample(range(6), 2)]
        results, arcs = run(text(old), calls)
        line_map = LineMap(compare(text(old), text(new)), "subject")
        line_map.check(())

        try:
            followed = set(unpack(line_map.follow(pack(arcs))))
        except Stale:
            assert set(edited) & {at for at, _ in calls}
        else:
            assert (results, followed) == run(text(new), calls)


def test_line_0_of_an_empty_module_is_no_entry():
    moved = {"whole": "", "lines": [(0, 0)], "same": [{"first": 1, "new_first": 2, "lines": {0}}], "changed": []}

    followed = LineMap(moved, "empty").follow(pack({(-1, 0), (0, -1)}))

    assert set(unpack(followed)) == {(-2, 0), (0, -2)}


def test_a_new_warning_from_the_compiler_bears_on_all_who_import():
    assert "warning" in compare(b"def f(x):\n    return x\n", b"def f(x):\n    return x is 1\n")["whole"]
