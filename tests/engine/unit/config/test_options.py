"""Each option declares what it affects, and its values are checked in one place."""

from typing import Annotated

import pytest
from msgspec import Struct

from tiercel.config.options import EFFECTS, Options, check_combination, check_values, effects_of
from tiercel.errors import TiercelError


def test_an_option_that_declares_no_effects_is_an_error():
    class Extended(Struct):
        grep: Annotated[str, EFFECTS["grep"]]
        shuffle: bool

    with pytest.raises(TypeError, match="shuffle must say what it affects"):
        effects_of(Extended)


def test_an_option_that_keys_the_cache_cannot_change_on_resuming():
    assert {effects.resume for effects in EFFECTS.values() if effects.cache == "key"} == {"fixed"}


def test_given_leaves_out_defaults_and_options_with_other_effects():
    options = Options(grep="cart", retries=0, capture=False, fresh=True)

    assert options.given(misses="delegate") == ["grep", "capture"]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (Options(fresh=True, retries=2), None),
        (Options(capture=False), "--no-capture is for watching tests run"),
        (Options(release=True), "a release runs everything"),
    ],
)
def test_an_option_that_turns_the_cache_off_says_why(options, why):
    assert options.why_uncached == why


@pytest.mark.parametrize(
    "wrong",
    [
        {"retries": -1},
        {"batch_timeout": 0},
        {"batch_timeout": float("nan")},
        {"batch_timeout": float("inf")},
        {"shard": (3, 2)},
        {"shard": (1, 1001)},
        {"junit": ""},
    ],
    ids=str,
)
def test_a_value_out_of_range_is_refused(wrong):
    with pytest.raises(TiercelError, match=f"^{next(iter(wrong))} "):
        check_values(Options(**wrong), spell=str)


@pytest.mark.parametrize("wrong", [{"failed": True}, {"coverage_diff": ""}, {"coverage_report": ("lcov",)}], ids=str)
def test_a_shard_refuses_what_needs_the_whole_run(wrong):
    with pytest.raises(TiercelError, match=next(iter(wrong))):
        check_combination(Options(shard=(1, 2), **wrong), spell=str)
