"""Tiercel reads the expressions of `-k` and `-m` as pytest does."""

import random

import pytest
from _pytest.mark.expression import Expression as PytestExpression

from tiercel.agent.plugin.expression import Expression

TOKENS = (
    *("and", "or", "not", "(", ")", "a", "b") * 4,
    *("nota", "or-b", "x[1]", "a::b/c.py", "None", "1", "é", "a&b", "=", ",", "'a'"),
    *("a(k=1)", "a (k=-1, j='x)')", 'b(k="y")', "b(k=None)", "a()", "a(1)", "a(k=v)"),
)


def _matches(seed, word, arguments):
    return random.Random(f"{seed} {word} {arguments}").random() < 0.5


def _ours(text, seed):
    try:
        return Expression(text).evaluate(lambda word, arguments: _matches(seed, word, arguments))
    except ValueError:
        return "invalid"


def _pytests(text, seed):
    try:
        return PytestExpression.compile(text).evaluate(lambda word, **arguments: _matches(seed, word, arguments))
    except SyntaxError:
        return "invalid"


@pytest.mark.recent
def test_random_expressions_mean_what_they_mean_to_pytest():
    rng = random.Random(17)
    texts = [rng.choice((" ", " ", "")).join(rng.choices(TOKENS, k=rng.randint(0, 6))) for _ in range(6000)]

    results = {text: (_ours(text, seed), _pytests(text, seed)) for seed, text in enumerate(texts)}

    assert {text: pair for text, pair in results.items() if pair[0] != pair[1]} == {}
    assert {pair[0] for pair in results.values()} == {True, False, "invalid"}
