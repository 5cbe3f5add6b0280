import pytest


def test_a_walk_starts_where_the_last_one_ended(game):
    assert [game.walk("player", (1, 1)), game.walk("player", (2, 1))] == [2, 1]


def test_loot_goes_to_whoever_comes_first(game):
    game.walk("first", (2, 0))
    game.walk("second", (2, 0))

    assert (game.power("first"), game.power("second")) == (3, 0)


def test_nobody_walks_into_a_wall(game):
    with pytest.raises(ValueError, match="no way"):
        game.walk("player", (1, 0))
