"""The map: rows of text, in which # is a wall."""

from collections import deque
from collections.abc import Sequence

Cell = tuple[int, int]


def distance(rows: Sequence[str], start: Cell, goal: Cell) -> int | None:
    """The steps in the shortest walk between two (x, y) cells, or None if there is no way."""
    unvisited = {(x, y) for y, row in enumerate(rows) for x, tile in enumerate(row) if tile != "#"}
    frontier = deque([(start, 0)])
    while frontier:
        (x, y), steps = frontier.popleft()
        if (x, y) == goal:
            return steps
        for cell in unvisited & {(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)}:
            unvisited.remove(cell)
            frontier.append((cell, steps + 1))
    return None
