"""Reads the settings files of other tools. Their own tools complain of malformed ones, so here those are empty."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tiercel.agent import log
from tiercel.config.pytest_files import pytest_settings
from tiercel.config.reading import lines, read_ini, read_section, text_of, words


def coverage_threshold(folder: Path, arguments: Iterable[str]) -> str | None:
    """coverage.py's `fail_under`, or pytest-cov's, which may be among the projects' `arguments`."""
    options = " ".join([*arguments, *words((pytest_settings(folder) or {}).get("addopts"))])
    if given := re.search(r"--cov-fail-under[= ]([\d.]+)", options):
        return given[1]
    declared = [
        read_ini(folder / ".coveragerc").get("report", {}),
        *(read_ini(folder / name).get("coverage:report", {}) for name in ("setup.cfg", "tox.ini")),
        read_section(folder / "pyproject.toml", "tool", "coverage", "report"),
    ]
    return next((str(report["fail_under"]) for report in declared if report.get("fail_under")), None)


def setup_arguments(folder: Path) -> dict[str, Any]:
    """What setup.cfg declares, and those arguments of `setup()` in setup.py that can be read without running it."""
    declared = read_ini(folder / "setup.cfg")
    found: dict[str, Any] = {**declared.get("metadata", {}), **declared.get("options", {})}
    found["extras_require"] = declared.get("options.extras_require", {})
    module = parse_module(folder / "setup.py")
    names = constants(module)
    for node in ast.walk(module):
        match node:
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup")):
                found |= {key: value for key, value in _keywords(node, names).items() if value is not None}
    return found


def parse_module(path: Path) -> ast.Module:
    with log.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text_of(path))
    return ast.Module([], [])


def constants(module: ast.Module) -> dict[str, Any]:
    """The values of the names that a module sets at its top."""
    names: dict[str, Any] = {}
    for statement in module.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names[name] = value_of(value, names)
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=key))]):
                if isinstance(names.get(name), dict):
                    names[name][key] = value_of(statement.value, names)
    return names


def _spread(element: ast.expr, names: dict[str, Any]) -> list[Any]:
    if not isinstance(element, ast.Starred):
        return [value_of(element, names)]
    return values if isinstance(values := value_of(element.value, names), list) else [None]


def _keywords(call: ast.Call, names: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for keyword in call.keywords:
        value = value_of(keyword.value, names)
        found |= {keyword.arg: value} if keyword.arg else value if isinstance(value, dict) else {}
    return found


def value_of(node: ast.expr, names: dict[str, Any]) -> Any:
    """None where only running it would tell."""
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return names.get(node.id)
        case ast.List() | ast.Tuple():
            return [value for element in node.elts for value in _spread(element, names)]
        case ast.Attribute(attr="posargs"):  # of a nox session, which has none unless the user gives some
            return []
        case ast.BoolOp(op=ast.Or()):
            return next(filter(None, (value_of(operand, names) for operand in node.values)), None)
        case ast.JoinedStr():
            parts = [
                value_of(part.value if isinstance(part, ast.FormattedValue) else part, names) for part in node.values
            ]
            return None if None in parts else "".join(map(str, parts))
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {key.value: value_of(value, names) for key, value in pairs if isinstance(key, ast.Constant)}
        case ast.Call(func=ast.Name(id="dict")):
            return _keywords(node, names)
        case ast.BinOp(op=ast.Add()):
            return [*lines(value_of(node.left, names)), *lines(value_of(node.right, names))] or None
    return None
