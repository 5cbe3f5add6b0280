"""Reads from the code of a hook or a fixture whether it may come to something else with only some of the tests."""

from __future__ import annotations

import dis
import inspect
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from types import CodeType, FunctionType
from typing import Any

import pytest

from ..compat.pytest_frames import is_pytest
from ..observer.look import content_of, is_users
from ..observer.seen import AGENT

SEE_ALL_RESULTS = ("pytest_sessionfinish", "pytest_terminal_summary", "pytest_runtestloop")
SEE_ALL_TESTS = ("pytest_collection_modifyitems", "pytest_collection_finish")
_JUDGING = frozenset({"exitstatus", "testsfailed", "shouldfail", "exit", "_exit", "fail"})
_ORDERING = frozenset({"sort", "sorted", "reverse", "insert", "len", "enumerate", "clear"})
"""With these, what a hook does with one test may depend on the others."""
_SETS_THE_VERDICT = re.compile(rb"\.(exitstatus|testsfailed)\s*[|+]?=[^=]")
_TURNS_OFF = re.compile(r"(^|[-_])(no|disable|ignore|skip|allow)([-_]|$)")
_RAISE = dis.opmap["RAISE_VARARGS"]


def matters(name: str, hook: Any, workspace: str) -> bool:
    """Whether a hook of the workspace, or a helper that it calls, may come to something else with fewer tests."""
    functions, codes = [hook], list[CodeType]()
    for function in functions:
        codes += (own := list(_nested(function.__code__)))
        for helper in (function.__globals__.get(name) for code in own for name in code.co_names):
            if type(helper) is FunctionType and helper not in functions and is_users(file_of(helper), workspace):
                functions.append(helper)
    names = {name for code in codes for name in code.co_names}
    judges = not names.isdisjoint(_JUDGING) or any(_RAISE in code.co_code[::2] for code in codes)
    return name in SEE_ALL_RESULTS or judges or (name in SEE_ALL_TESTS and not names.isdisjoint(_ORDERING))


def judges_at_teardown(fixture: object) -> bool:
    """Whether the code after its `yield`, or that of its finalizers, may fail the tests that used it."""
    if (code := getattr(inspect.unwrap(fixture) if callable(fixture) else None, "__code__", None)) is None:
        return False
    steps = list(dropwhile(lambda step: step.opname != "YIELD_VALUE", dis.get_instructions(code)))
    if "addfinalizer" in code.co_names:
        steps += (step for inner in list(_nested(code))[1:] for step in dis.get_instructions(inner))
    names = {step.argval for step in steps if step.opcode in dis.hasname}
    asserts = any(name == "fail" or name.startswith("assert") for name in names)
    return asserts or any(step.opcode == _RAISE and step.arg for step in steps)


def is_switched_on(name: str, hook: Any, config: pytest.Config) -> bool:
    """Whether an installed plugin sets the verdict or chooses tests, and its hook reads no option that is off."""
    words = {word for code in _nested(hook.__code__) for word in (*code.co_names, *code.co_consts) if type(word) is str}
    options = {word.lstrip("-").replace("-", "_") for word in words}.intersection(vars(config.option))
    is_on = any(_TURNS_OFF.search(option) or setting(config, option) for option in options)
    if name in SEE_ALL_TESTS:
        return is_on and "pytest_deselected" in words
    if name != "pytest_sessionfinish" and words.isdisjoint({"exitstatus", "testsfailed"}):
        return False
    return (is_on or not options) and bool(_SETS_THE_VERDICT.search(content_of(file_of(hook))))


def hooks_of(config: pytest.Config, names: Iterable[str]) -> Iterator[Any]:
    """The functions of plugins for these hooks, without those of pytest, pytest-xdist and the agent."""
    for name in names:
        for hook in getattr(config.hook, name).get_hookimpls():
            module = getattr(hook.function, "__module__", None) or ""
            if hasattr(hook.function, "__code__") and not (is_pytest(module) or module.startswith((AGENT, "xdist."))):
                yield hook.function


def setting(config: pytest.Config, name: str) -> Any:
    """An option, or else the entry of that name in pytest's settings file."""
    if (value := getattr(config.option, name, None)) is not None:
        return value
    try:
        return config.getini(name)
    except ValueError:
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant)


def file_of(function: Any) -> str:
    return str(function.__code__.co_filename)
