from cyberia.world import distance


def test_a_walk_goes_around_walls():
    assert distance([".#.", "..."], (0, 0), (2, 0)) == 4


def test_a_walled_off_cell_has_no_distance():
    assert distance([".#.", ".#."], (0, 0), (2, 0)) is None
