"""Whatever the tools declare, the order of the indexes keeps its promises."""

import random

import pytest

from tiercel.environments.indexes.declared import DEFAULT, Declaration, Index
from tiercel.environments.indexes.finding import Levels
from tiercel.environments.indexes.precedence import search
from tiercel.errors import TiercelError


def level(chance, name):
    def index(kind, tool):
        return Index(f"https://example.invalid/{name}/{tool}/{kind}")

    return [
        Declaration(
            tool,
            name,
            first=(index("extra", tool),) if chance.random() < 0.5 else (),
            default=index("default", tool) if chance.random() < 0.3 else None,
        )
        for tool in chance.sample(["pip", "uv", "PDM"], chance.randint(0, 2))
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_highest_default_comes_last_after_every_extra_index_of_the_project(seed):
    chance = random.Random(seed)
    for _ in range(200):
        project, user = ([level(chance, f"{side}{rank}") for rank in range(3)] for side in ("project", "user"))
        defaults = next(
            filter(None, ([declared.default for declared in level if declared.default] for level in project + user)), []
        )
        if len(defaults) > 1:
            with pytest.raises(TiercelError, match="disagree"):
                search(Levels(project, user), lambda: "https://public.invalid")
            continue

        *extras, last = search(Levels(project, user), lambda: "https://public.invalid").order

        own, users = (
            [extra for level in side for declared in level for extra in declared.first] for side in (project, user)
        )
        assert [last] == (defaults or [DEFAULT]) and extras[: len(own)] == own
        if "project" in last.url:
            users = [index for index in users if "/uv/" in index.url and "/uv/" in last.url]
        assert extras[len(own) :] == users
