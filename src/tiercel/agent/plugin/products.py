"""The `product` marker, and `tiercel_products.require` for a module whose imports need a product."""

from __future__ import annotations

import sys
from types import ModuleType

import pytest

MODULE = "tiercel_products"


def register(config: pytest.Config, products: dict[str, str]) -> None:
    """`products` says of each why it is not active; nothing, if it is."""
    plugin = _Products(products)
    if products:  # otherwise a marker of this name is the suite's own
        config.addinivalue_line("markers", "product(name, ...): skipped unless these products are active")
        config.pluginmanager.register(plugin)
    sys.modules[MODULE] = module = ModuleType(MODULE)
    module.__dict__["require"] = plugin.require


class _Products:
    def __init__(self, reasons: dict[str, str]) -> None:
        self._reasons = reasons

    def require(self, *names: str) -> None:
        """Skips the calling module, test or fixture unless each of these products is active."""
        __tracebackhide__ = True
        self._check(names)
        for reason in filter(None, map(self._reasons.get, names)):
            pytest.skip(reason, allow_module_level=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        for marker in list(item.iter_markers("product")):
            names = (*marker.args, *marker.kwargs.values())
            self._check(names)
            for reason in filter(None, map(self._reasons.get, names)):
                item.add_marker(pytest.mark.skip(reason=reason))

    def _check(self, names: tuple[object, ...]) -> None:
        __tracebackhide__ = True
        for name in names or ("",):
            if not isinstance(name, str) or name not in self._reasons:
                known = ", ".join(self._reasons) or "none"
                pytest.fail(f'"{name}" is not a product in Tiercel\'s table. Products: {known}.', pytrace=False)
