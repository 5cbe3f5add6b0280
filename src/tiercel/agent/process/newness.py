"""Makes a fork behave as a new process would: in its fork hooks, its random generators and its garbage collector."""

from __future__ import annotations

import gc
import os
import random
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

from ..children import Measurement
from ..compat.pytest_frames import is_pytest
from ..observer.real_os import os as untouched
from ..observer.real_os import put_back, stand_in
from ..observer.seen import module_of

_SEES_EVERY_OBJECT = ("collect", "get_objects", "get_referrers", "get_freeze_count", "freeze")


class Freezer:
    """Keeps the collector off the objects that a fork inherits, or it would copy all their memory.

    They are given back as soon as the code under test asks the collector for anything. pytest's own search for garbage
    gets them if one of them has a `__del__`, whose warning would be an error.
    """

    def __init__(self) -> None:
        self._freeze, self._get_objects = gc.freeze, gc.get_objects
        self._is_frozen = self._has_user_frozen = self._has_finalizers = False
        for name in _SEES_EVERY_OBJECT:
            stand_in(name, self._thaw, gc)

    def freeze(self, *, is_for_tests: bool = True) -> None:
        """Unless it `is_for_tests`, all the objects are pytest's own."""
        if not self._has_user_frozen:
            kinds = set(map(type, self._get_objects())) if is_for_tests else ()
            finalizers = (vars(base).get("__del__") for kind in kinds for base in kind.__mro__)
            self._has_finalizers |= any(type(finalizer) is FunctionType for finalizer in finalizers)
            self._freeze()
            self._is_frozen = True

    def _thaw(self, function: str, *_: object) -> None:
        may_fail = self._has_finalizers and any(action == "error" for action, *_ in warnings.filters)
        if self._is_frozen and (may_fail or not is_pytest(module_of(sys._getframe(1).f_back))):
            gc.unfreeze()
            self._is_frozen = False
        self._has_user_frozen |= function == "freeze"


def _replace(undo: ExitStack, owner: object, name: str, replacement: object) -> None:
    """Sets an attribute until `undo` is closed."""
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    undo.callback(put_back, owner, name, original, replacement)


def is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


class Forker:
    """Create it before the user's code runs. It must see which hooks and generators that code makes."""

    def __init__(self, freezer: Freezer, undo: ExitStack) -> None:
        self._freezer = freezer
        self._generators = _Generators(undo)
        register = os.register_at_fork

        def register_at_fork(**hooks: Callable[[], object]) -> None:
            if not is_standard(module_of(sys._getframe().f_back)):
                hooks = {when: _unless_own_fork(hook) if callable(hook) else hook for when, hook in hooks.items()}
            register(**hooks)

        _replace(undo, os, "register_at_fork", register_at_fork)

    def fork(self, *, freezes: bool) -> int:
        seeded_state = self._generators.seeded_state()
        if freezes:
            self._freezer.freeze()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            Measurement.own_fork = True
            pid = untouched.fork()
            if pid == 0:
                self._generators.renew(seeded_state)
            Measurement.own_fork = False
        return pid


def _unless_own_fork(hook: Callable[[], object]) -> Callable[[], object]:
    return lambda: Measurement.own_fork or hook()


class _Generators:
    """A generator that was given a seed repeats in a new process. One that took its seed from the system does not."""

    def __init__(self, undo: ExitStack) -> None:
        self._shared: random.Random = random.random.__self__  # type: ignore[attr-defined]
        self._unseeded = unseeded = WeakValueDictionary({id(self._shared): self._shared})
        unseeded_states: set[int] = set()
        real_seed, real_getstate, real_setstate = random.Random.seed, random.Random.getstate, random.Random.setstate

        def note(generator: random.Random, is_unseeded: bool) -> None:
            if is_unseeded:
                unseeded[id(generator)] = generator
            else:
                unseeded.pop(id(generator), None)

        def seed(generator: random.Random, /, a: Any = None, version: int = 2) -> None:
            real_seed(generator, a, version)
            note(generator, a is None)

        def getstate(generator: random.Random) -> tuple[Any, ...]:
            state = real_getstate(generator)
            if id(generator) in unseeded:
                unseeded_states.add(hash(state))
            return state

        def setstate(generator: random.Random, state: tuple[Any, ...]) -> None:
            real_setstate(generator, state)
            note(generator, hash(real_getstate(generator)) in unseeded_states)

        self._seed, self._setstate = seed, setstate
        for method in (seed, getstate, setstate):
            _replace(undo, random.Random, method.__name__, method)
            _replace(undo, random, method.__name__, getattr(self._shared, method.__name__))

    def seeded_state(self) -> tuple[Any, ...] | None:
        """That of the `random` module, which Python itself would seed anew in the fork."""
        return None if id(self._shared) in self._unseeded else self._shared.getstate()

    def renew(self, seeded_state: tuple[Any, ...] | None) -> None:
        for generator in list(self._unseeded.values()):
            self._seed(generator)
        if seeded_state:
            self._setstate(self._shared, seeded_state)
        legacy = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
        if legacy is not None and getattr(getattr(legacy, "_bit_generator", None), "_seed_seq", None) is not None:
            legacy.seed()
