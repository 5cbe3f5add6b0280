"""Reads the settings files of other tools. Their own tools complain of malformed ones, so here those are empty."""

from __future__ import annotations

import ast
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from tiercel.config import tox
from tiercel.config.pytest_files import pytest_settings
from tiercel.config.reading import lines, read_ini, read_section, text_of, words

_POSARGS = re.compile(r"\{posargs:?((?:[^{}]|\{[^{}]*\})*)\}")
_INSTALLED = re.compile(r"\{env_?site_?packages_?dir\}/")
_OF_PYTEST_COV = {name: name for name in ("--cov", "--cov-config", "--cov-fail-under", "--cov-branch")}
_OF_COVERAGE = {
    "--source": "--cov", "--rcfile": "--cov-config", "--fail-under": "--cov-fail-under", "--branch": "--cov-branch",
}  # fmt: skip


def tox_coverage_options(folder: Path) -> list[str]:
    """What tox's test commands say of the threshold and its files, as pytest-cov's options."""
    environment = tox.test_environment(folder)[1]
    own, found = tox.variables(environment["set_env"], folder), []
    for command in environment["commands"]:
        command = _POSARGS.sub(r"\1", tox.substituted(command, own).replace("{/}", "/"))
        given = words(_INSTALLED.sub("", command).replace("{toxinidir}", ".").replace("{tox_root}", "."))
        is_coverage = any(pair in (("coverage", "run"), ("coverage", "report")) for pair in pairwise(given))
        for word, following in pairwise([*given, "-"]):
            name, equals, value = word.partition("=")
            option = (_OF_COVERAGE if is_coverage else _OF_PYTEST_COV).get(name)
            value = value if equals else "" if following.startswith("-") else following
            if option == "--cov-branch":
                found.append(option)
            elif option and value and "{" not in value and (option != "--cov-config" or (folder / value).is_file()):
                found += (f"{option}={part}" for part in (value.split(",") if name == "--source" else [value]))
    return list(dict.fromkeys(found))


def coverage_threshold(folder: Path) -> str | None:
    """coverage.py's `fail_under`, or pytest-cov's."""
    options = " ".join([*tox_coverage_options(folder), *words((pytest_settings(folder) or {}).get("addopts"))])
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
    try:
        module = ast.parse(text_of(folder / "setup.py"))
    except (SyntaxError, ValueError):
        return found
    names: dict[str, Any] = {}
    for statement in module.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names[name] = _value(value, names)
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=key))]):
                if isinstance(names.get(name), dict):
                    names[name][key] = _value(statement.value, names)
    for node in ast.walk(module):
        match node:
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup")):
                found |= {key: value for key, value in _keywords(node, names).items() if value is not None}
    return found


def _keywords(call: ast.Call, names: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for keyword in call.keywords:
        value = _value(keyword.value, names)
        found |= {keyword.arg: value} if keyword.arg else value if isinstance(value, dict) else {}
    return found


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    """None where only running it would tell."""
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return names.get(node.id)
        case ast.List() | ast.Tuple():
            return [_value(element, names) for element in node.elts]
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {key.value: _value(value, names) for key, value in pairs if isinstance(key, ast.Constant)}
        case ast.Call(func=ast.Name(id="dict")):
            return _keywords(node, names)
        case ast.BinOp(op=ast.Add()):
            return [*lines(_value(node.left, names)), *lines(_value(node.right, names))] or None
    return None
