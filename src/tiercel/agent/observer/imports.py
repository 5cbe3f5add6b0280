"""Where modules were sought, and the code that was loaded by other ways than the import system's."""

from __future__ import annotations

import sys

from ..compat import cpython
from .look import SITES, is_installed
from .native import ENTRANCES, watch_entrance
from .real_os import os
from .seen import Seen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_ARCHIVES = (".zip", ".egg", ".whl", ".pyz")


def watch(seen: Seen) -> None:
    imports = _Imports(seen)
    imports.note_the_start()
    seen.listen(("exec",), imports.executed)
    cpython.wrap_module_search(imports.watching)


class _Imports:
    def __init__(self, seen: Seen) -> None:
        self._seen = seen
        self._folders: dict[str, set[str] | None] = {}

    def watching(self, search: Callable[..., Any]) -> Callable[..., Any]:
        sought = self._seen.guarded(self._sought)

        def watched_search(name: str, path: Any, target: object = None) -> Any:
            sought((name,), path)
            spec = search(name, path, target)
            if name in ENTRANCES and spec and spec.loader:
                self._watch_after_loading(spec.loader, name)
            return spec

        return watched_search

    def note_the_start(self) -> None:
        seen = self._seen
        self._sought([name for name in (*sys.modules, "sitecustomize", "usercustomize") if "." not in name], sys.path)
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            # An editable install's finder names the checkout. It is read with the `.pth` files.
            if isinstance(file, str) and "_editable_" not in name and (path := seen.place(file)):
                seen.add("read", path)
        for folder in sys.path:
            if folder.endswith(SITES):
                seen.paths["site", os.fsdecode(folder)] = ""
        for name in ENTRANCES & sys.modules.keys():
            watch_entrance(seen, name, sys.modules[name])

    def _sought(self, names: Iterable[str], path: Iterable[object]) -> None:
        tails = [os.fsdecode(name).rpartition(".")[2] for name in names]
        for entry in path:
            if isinstance(entry, str):
                key = os.fsdecode(entry)
                key = key if key[:1] == "/" else os.path.abspath(key)
                if key not in self._folders:
                    folder = self._seen.place(key)
                    # What an installed package holds follows from its version, and from the files that were loaded.
                    inner = folder is None or is_installed(folder)
                    if folder and folder.endswith(_ARCHIVES):
                        self._seen.add("kind", folder)  # one that is there is also read
                    self._folders[key] = None if inner else self._seen.imports.setdefault(folder or "", set())
                if (sought := self._folders[key]) is not None:
                    sought.update(tails)

    def executed(self, event: str, arguments: tuple[Any, ...]) -> None:
        file = getattr(arguments[0], "co_filename", "<")
        if file.startswith("/") and (path := self._seen.place(file)):
            self._seen.add("load", path)

    def _watch_after_loading(self, loader: Any, name: str) -> None:
        load = loader.exec_module

        def exec_module(module: Any) -> None:
            del loader.exec_module
            load(module)
            watch_entrance(self._seen, name, module)

        loader.exec_module = exec_module
