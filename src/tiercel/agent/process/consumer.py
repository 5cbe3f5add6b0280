"""Keeps a checkout from standing in for the wheel that was built from it.

A copy lies in each environment that holds such a wheel, and a `.pth` file starts it, so it also holds in children
and without coverage. It acts on the folders of `sys.path`, since pytest's own importer passes by `sys.meta_path`.
"""

from __future__ import annotations

import os
import sys
from importlib import machinery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

test_files: set[str] = set()
"""The real paths of the test modules that pytest collects. Tiercel's plugin adds them."""
_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


def start(hidden: list[str], checkouts: dict[str, str]) -> None:
    """`hidden` are the checkout's sources. `checkouts` gives the checkout's folder for each installed folder."""
    tops = tuple(path + os.sep for path in hidden)
    above = {os.path.dirname(path) for path in hidden}

    class Checkout(machinery.FileFinder):
        def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
            spec = super().find_spec(fullname, target)
            if spec is None or _is_test(spec):
                return spec
            place = os.path.realpath(spec.origin or next(iter(spec.submodule_search_locations or ())))
            return None if (place + os.sep).startswith(tops) else spec

    class Installed(machinery.FileFinder):
        """Tests that lie inside the package are the checkout's, whether or not the wheel has them too."""

        def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
            checkout = machinery.FileFinder(checkouts[os.path.realpath(self.path)], *_LOADERS)
            spec = checkout.find_spec(fullname, target) if _is_named_as_test(fullname) else None
            return spec if spec and _is_test(spec) else super().find_spec(fullname, target)

    def hook(entry: str) -> machinery.FileFinder:
        folder = os.path.realpath(entry)
        if folder in checkouts:
            return Installed(entry, *_LOADERS)
        inside = (folder + os.sep).startswith(tops) and "site-packages" not in folder and not _among_tests(folder, tops)
        if (inside or folder in above) and os.path.isdir(folder):
            return Checkout(entry, *_LOADERS)
        raise ImportError("another hook's folder")

    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.clear()


def _is_test(spec: machinery.ModuleSpec) -> bool:
    """A `tests.py` is a Django app's tests if pytest collects it, and otherwise code, as in Jinja."""
    if not (spec.origin or "").endswith(f"{os.sep}tests.py"):
        return _is_named_as_test(spec.name)
    return os.path.realpath(spec.origin or "") in test_files


def _is_named_as_test(name: str) -> bool:
    last = name.rpartition(".")[2]
    return last in ("tests", "conftest") or last.startswith("test_") or last.endswith("_test")


def _among_tests(folder: str, tops: tuple[str, ...]) -> bool:
    return any("tests" in folder[len(top) :].split(os.sep) for top in tops if folder.startswith(top))
