"""What tox installs in its default test environment."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tiercel.probe import oldest
from tiercel.table.packages import section, toml
from tiercel.table.reading import lines, parse_ini, read_ini, text_of

_LISTS = ("extras", "dependency_groups")
_KEYS = ("deps", "set_env", "install_command", *_LISTS)
_ENVIRONMENTS = ("test", "tests")
_VARIABLE = re.compile(r"\{env:(\w+)(?::([^{}]*))?\}")
_CONDITION = re.compile(r"([\w{}!,. -]+):\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^]]+)\](\w+)\}")
_ROOT = re.compile(r"\{(?:toxinidir|tox_root)\}(?:/|\{/\})?")
_ENTRY = re.compile(r"(?:\{[^{}]*\}|[^\s,{}])+")
_PYTHON = re.compile(r"(?:py3\.?|3\.)(\d+)")
_FACTORS = {"py", "py3", "test", "tests", "pytest", f"py3{sys.version_info.minor}", f"3.{sys.version_info.minor}"}


def test_environment(folder: Path) -> tuple[str, dict[str, list[str]]]:
    """The file that declares it, and the lines of its `deps`, `set_env`, `install_command`, `extras` and groups.

    Paths start at `folder`. Other substitutions, such as `{env:NAME}`, are left as they are written.
    """
    table = toml(folder / "pyproject.toml", "tool", "tox")
    texts = {name: text_of(folder / name) for name in ("tox.ini", "setup.cfg")}
    for name, text in (*texts.items(), ("pyproject.toml", str(table.get("legacy_tox_ini", "")))):
        if "[testenv" in text and (found := _from_ini(parse_ini(text))):
            return name, found
    for name, core in (("tox.toml", toml(folder / "tox.toml")), ("pyproject.toml", table)):
        own = next(filter(None, (section(core, "env", env) for env in _ENVIRONMENTS)), {})
        if settings := section(core, "env_run_base") | own:
            return name, {key: [_ROOT.sub("", line) for line in _from_toml(settings.get(key))] for key in _KEYS}
    return "", {key: [] for key in _KEYS}


def variables(assignments: list[str]) -> dict[str, str]:
    """From the lines of `set_env`."""
    return {name.strip(): value.strip() for name, _, value in (line.partition("=") for line in assignments)}


def substituted(text: str, own: Mapping[str, str]) -> str:
    """With each `{env:NAME:default}` filled in, from `own` variables or else this process's."""

    def value(found: re.Match[str]) -> str:
        if found[1] in own:
            return substituted(own[found[1]], {name: one for name, one in own.items() if name != found[1]})
        return os.environ.get(found[1], found[2] or "")

    for _ in range(text.count("{env:")):  # a default may be a substitution itself
        text = _VARIABLE.sub(value, text)
    return text


def pythons(folder: Path) -> list[str]:
    """The versions of CPython in tox's list of environments, as far as tests can run on them."""
    tables = [read_ini(folder / "tox.ini").get("tox", {}), read_ini(folder / "setup.cfg").get("tox:tox", {})]
    cores = [*tables, toml(folder / "tox.toml"), toml(folder / "pyproject.toml", "tool", "tox")]
    listed = next((core[key] for core in cores for key in ("envlist", "env_list") if key in core), "")
    names = (name for entry in _ENTRY.findall(" ".join(lines(listed))) for name in _expanded(entry))
    versions = {(3, int(found[1])) for name in names for one in name.split("-") if (found := _PYTHON.fullmatch(one))}
    return [oldest.spelt(version) for version in sorted(versions) if version >= oldest.PYTHON]


def _from_ini(sections: dict[str, dict[str, str]]) -> dict[str, list[str]]:
    own = [one for one in (*(f"testenv:{env}" for env in _ENVIRONMENTS), "testenv") if one in sections]
    if not own:
        return {}
    found = {}
    for key in _KEYS:
        places = ((one, name) for one in own for name in (key, key.replace("_", "")) if name in sections[one])
        home, spelling = next(places, ("", ""))
        found[key] = list(_entries(sections, home, spelling, frozenset()))
    for key in _LISTS:
        found[key] = [name for line in found[key] if "{" not in line for name in re.split(r"[\s,]+", line.strip(", "))]
    if server := variables(lines(sections.get("tox", {}).get("indexserver"))).get("default"):
        found["deps"].insert(0, f"--index-url {server}")
    return found


def _entries(sections: dict[str, dict[str, str]], name: str, key: str, seen: frozenset[str]) -> Iterator[str]:
    for line in lines(sections.get(name, {}).get(key, "").replace("\\\n", " ")):
        if conditional := _CONDITION.fullmatch(line):
            if not _applies(conditional[1]):
                continue
            line = conditional[2]
        line = _ROOT.sub("", line)
        if not (reference := _REFERENCE.fullmatch(line)):
            yield _REFERENCE.sub(lambda found: sections.get(found[1], {}).get(found[2], found[0]), line)
        elif line not in seen:
            yield from _entries(sections, reference[1], reference[2], seen | {line})


def _from_toml(value: Any) -> list[str]:
    """As the lines that an INI file would have."""
    if isinstance(value, list):
        return [line for one in value for line in _from_toml(one)]
    if not isinstance(value, dict):
        return lines(value)
    if "replace" not in value:
        return [f"{name}={line}" for name, one in value.items() for line in _from_toml(one)]
    return [f"{{env:{value.get('name')}:{value.get('default', '')}}}"] if value["replace"] == "env" else []


def _expanded(text: str) -> list[str]:
    """`py{38,39}` stands for `py38` and `py39`, and so does `py3{8-9}`."""
    if not (braces := re.search(r"\{([^{}]*)\}", text)):
        return [text]
    choices = []
    for choice in map(str.strip, braces[1].split(",")):
        span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice)
        choices += [str(number) for number in range(int(span[1]), int(span[2]) + 1)] if span else [choice]
    return [one for choice in choices for one in _expanded(text[: braces.start()] + choice + text[braces.end() :])]


def _applies(condition: str) -> bool:
    """Whether tox would use a line for this Python, with no other factor."""
    return any(
        all((factor.removeprefix("!") in _FACTORS) != factor.startswith("!") for factor in one.strip().split("-"))
        for choices in _expanded(condition)
        for one in choices.split(",")
    )
