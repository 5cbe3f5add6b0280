"""The state of the files that pieces depend on, each looked at once."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, partial
from importlib.machinery import all_suffixes

from tiercel.agent.observer.look import entries, is_installed, look, signature
from tiercel.cache.digests import Digests
from tiercel.cache.placeholders import Placeholders


class World:
    def __init__(self, root: str, digests: Digests, outputs: Collection[str]) -> None:
        self.root = root + os.sep
        self.outputs = outputs
        self.content = cache(digests.of)
        """A file's signature and digest."""
        self.real = cache(self._real)
        self._modules = cache(self._read_modules)
        self._module = cache(self._read_module)
        self._states: dict[str, _States] = {}

    def name(self, path: str) -> str:
        return path.removeprefix(self.root) if path + os.sep != self.root else "."

    def is_own(self, path: str) -> bool:
        """Whether it is a file of the workspace, and not of an environment there."""
        return path.startswith(self.root) and not is_installed(path)

    def states(self, how: str) -> _States:
        """By path."""
        if how not in self._states:
            self._states[how] = _States(partial(self._state, how))
        return self._states[how]

    def _state(self, how: str, path: str) -> str:
        if how in ("read", "code"):
            return self.content(path)[1]
        if how == "load":  # coverage goes by a file's real name
            return self.content(path)[1] + (
                f" {real}" if self.is_own(path) and (real := self.real(path)) != path else ""
            )
        return look(how, path, self.outputs)

    def site(self, folder: str, places: Placeholders) -> str:
        """An environment's packages, and what its editable installs point at."""
        if (state := self._states.setdefault("site", _States(str)).get(folder)) is None:
            pointers = [
                one.path for one in entries(folder, ()) or () if one.name.endswith(".pth") or "_editable_" in one.name
            ]
            texts = (places.hide(_read(path)) for path in sorted(pointers))
            digest = hashlib.sha256(b"".join(texts)).hexdigest()[:16]
            state = self._states["site"][folder] = f"{look('packages', folder, ())}\nits .pth files {digest}"
        return state

    def modules(self, folder: str, names: Iterable[str]) -> dict[str, str]:
        """What an import of each of these names would find in a folder, where it would find anything."""
        return {name: self._module(folder, name) for name in self._modules(folder).keys() & names}

    def _read_module(self, folder: str, name: str) -> str:
        found = self._modules(folder)[name]
        if name in found:
            found = [*found, *(f"{name}/{one}" for one in self._modules(f"{folder}/{name}").get("__init__", ()))]
        return ", ".join(found)

    def _read_modules(self, folder: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        for entry in sorted(entries(folder, self.outputs) or (), key=lambda one: one.name):
            stem, dot, _ = entry.name.partition(".")
            if entry.name.endswith((*all_suffixes(), ".so")) if dot else entry.is_dir():
                found[stem].append(entry.name)
        return dict(found)

    def _real(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.realpath(path) if not name or os.path.islink(path) else os.path.join(self.real(folder), name)

    def changed_since(self, path: str, moment: int) -> bool:
        """By the inode's change time, which no program can set."""
        mark = signature(path)
        return " " in mark and int(mark.rpartition(" ")[2]) >= moment


class _States(dict[str, str]):
    def __init__(self, find: Callable[[str], str]) -> None:
        self._find = find

    def __missing__(self, path: str) -> str:
        state = self[path] = self._find(path)
        return state


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
