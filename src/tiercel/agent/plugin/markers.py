"""The markers that mean something to Tiercel: those that assign a test to a project, a level or a product."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

from .cases import Cases
from .expression import Expression

if TYPE_CHECKING:
    from ..protocol import PytestSettings

_PRODUCTS_MODULE = "tiercel_products"


class ProjectMarkers:
    """Applies a project's `markers`. It does not use `-m`, because the user's own `-m` has to apply as well."""

    def __init__(self, config: pytest.Config, settings: PytestSettings, cases: Cases) -> None:
        self._cases = cases
        self._own = _parse(settings["markers"]) if settings["markers"] else None
        self._others = [
            (other["id"], _parse(other["markers"] or ""), frozenset(other["paths"]), frozenset(other["ignore"]))
            for other in settings["shared"]
        ]
        registered = {line.split(":")[0].split("(")[0].strip() for line in config.getini("markers")}
        self._other_levels = registered.intersection(settings["other_levels"])
        self.unclaimed: list[str] = []
        """A message for each test in a shared file that belongs to no project, or to several."""

    def select(self, items: list[pytest.Item]) -> list[pytest.Item]:
        """Returns the project's own tests. One that is marked with another level will fail."""
        if self._own is not None:
            items = [item for item in items if self._is_own(self._own, item)]
        if self._other_levels:
            for item in items:
                if wrong := self._other_levels.intersection(mark.name for mark in item.iter_markers()):
                    why = f'It is marked "{min(wrong)}", but its project is of another level.'
                    self._cases.force_failure(item, why)
        return items

    def _is_own(self, own: Expression, item: pytest.Item) -> bool:
        def has_marker(name: str, arguments: dict[str, object]) -> bool:
            return any(arguments.items() <= mark.kwargs.items() for mark in item.iter_markers(name))

        above = {str(path) for path in (item.path, *item.path.parents)}
        sharers = [(id, markers) for id, markers, paths, ignore in self._others if paths & above and not ignore & above]
        rivals = [id for id, markers in sharers if markers.evaluate(has_marker)]
        is_own = own.evaluate(has_marker)
        if is_own and rivals:
            self.unclaimed.append(f"{self._cases.id_of(item)} matches the markers of {rivals[0]} too")
        elif sharers and not is_own and not rivals:
            self.unclaimed.append(f"{self._cases.id_of(item)} matches the markers of no project that shares its file")
        return is_own


def _parse(markers: str) -> Expression:
    try:
        return Expression(markers)
    except ValueError as error:
        raise pytest.UsageError(f'markers = "{markers}" in the table is not a valid expression: {error}') from None


def register_products(config: pytest.Config, products: dict[str, str]) -> None:
    """Adds the `product` marker, and `tiercel_products.require` for a module whose imports need a product.

    `products` gives the reason why each is not active, which is empty if it is.
    """
    plugin = _Products(products)
    if products:  # otherwise a marker of this name is the suite's own
        config.addinivalue_line("markers", "product(name, ...): skipped unless these products are active")
        config.pluginmanager.register(plugin)
    sys.modules[_PRODUCTS_MODULE] = module = ModuleType(_PRODUCTS_MODULE)
    module.__dict__["require"] = plugin.require


class _Products:
    def __init__(self, reasons: dict[str, str]) -> None:
        self._reasons = reasons

    def require(self, *names: str) -> None:
        """Skips the calling module, test or fixture unless each of these products is active."""
        __tracebackhide__ = True
        for reason in self._reasons_to_skip(names):
            pytest.skip(reason, allow_module_level=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        for marker in list(item.iter_markers("product")):
            for reason in self._reasons_to_skip((*marker.args, *marker.kwargs.values())):
                item.add_marker(pytest.mark.skip(reason=reason))

    def _reasons_to_skip(self, names: tuple[str, ...]) -> list[str]:
        __tracebackhide__ = True
        for name in names or ("",):
            if not isinstance(name, str) or name not in self._reasons:
                known = ", ".join(self._reasons) or "none"
                pytest.fail(f'"{name}" is not a product in Tiercel\'s table. Products: {known}.', pytrace=False)
        return [self._reasons[name] for name in names if self._reasons[name]]
