"""Markers as the table reads them: which project a test belongs to, and whether its level is the project's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest
from _pytest.mark.expression import Expression  # what -m uses; the user's own -m has to apply as well

if TYPE_CHECKING:
    from .cases import Cases


class Sharing:
    def __init__(self, config: pytest.Config, settings: dict[str, Any]) -> None:
        self._own = _compile(settings["markers"]) if settings["markers"] else None
        self._others = [
            (other["id"], _compile(other["markers"]), frozenset(other["paths"]), frozenset(other["ignore"]))
            for other in settings["shared"]
        ]
        registered = {line.split(":")[0].split("(")[0].strip() for line in config.getini("markers")}
        self._wrong_levels = registered.intersection(settings["other_levels"])
        self.unclaimed: list[str] = []
        """Says, for each test in a shared file that belongs to no project or to several, which it is."""

    def own(self, items: list[pytest.Item], cases: Cases) -> list[pytest.Item]:
        if self._own is not None:
            items = [item for item in items if self._claims(self._own, item, cases)]
        for item in items if self._wrong_levels else ():
            if wrong := self._wrong_levels.intersection(mark.name for mark in item.iter_markers()):
                cases.condemn(item, f'It is marked "{min(wrong)}", but its project is of another level.')
        return items

    def _claims(self, own: Expression, item: pytest.Item, cases: Cases) -> bool:
        def has(name: str, /, **wanted: object) -> bool:
            return any(wanted.items() <= mark.kwargs.items() for mark in item.iter_markers(name))

        route = {str(path) for path in (item.path, *item.path.parents)}
        sharers = [(id, markers) for id, markers, paths, ignore in self._others if paths & route and not ignore & route]
        rivals = [id for id, markers in sharers if markers.evaluate(has)]
        mine = own.evaluate(has)
        if mine and rivals:
            self.unclaimed.append(f"{cases.id_of(item)} matches the markers of {rivals[0]} too")
        elif sharers and not mine and not rivals:
            self.unclaimed.append(f"{cases.id_of(item)} matches the markers of no project that shares its file")
        return mine


def _compile(markers: str) -> Expression:
    try:
        return Expression.compile(markers)
    except Exception as error:
        raise pytest.UsageError(f'markers = "{markers}" in the table is not a valid expression: {error}') from None
