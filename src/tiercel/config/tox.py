"""What tox installs and runs in its default test environment."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tiercel.agent import oldest
from tiercel.config.reading import lines, parse_ini, read_ini, read_section, section, text_of

_LISTS = ("extras", "dependency_groups")
_KEYS = ("deps", "set_env", "install_command", "commands", *_LISTS)
_ENVIRONMENTS = ("test", "tests")
_VARIABLE = re.compile(r"\{env:(\w+)(?::([^{}]*))?\}")
_CONDITION = re.compile(r"([\w{}!,. -]+):\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^]]+)\](\w+)\}")
_ROOT = re.compile(r"\{(?:toxinidir|tox_root)\}(?:/|\{/\})?")
_ENTRY = re.compile(r"(?:\{[^{}]*\}|[^\s,{}])+")
_PYTHON = re.compile(r"(?:py3\.?|3\.)(\d+)")
_FACTORS = {"py", "py3", "test", "tests", "pytest", f"py3{sys.version_info.minor}", f"3.{sys.version_info.minor}"}


def test_environment(folder: Path) -> tuple[str, dict[str, list[str]]]:
    """The file that declares it, and the lines of its `deps`, `set_env`, commands, `extras` and groups.

    Paths start at `folder`. Other substitutions, such as `{env:NAME}`, are left as they are written.
    """
    table = read_section(manifest, "tool", "tox") if "tox" in text_of(manifest := folder / "pyproject.toml") else {}
    texts = {name: text_of(folder / name) for name in ("tox.ini", "setup.cfg")}
    for name, text in (*texts.items(), ("pyproject.toml", str(table.get("legacy_tox_ini", "")))):
        if "[testenv" in text and (found := _from_ini(parse_ini(text), folder)):
            return name, found
    for name, core in (("tox.toml", read_section(folder / "tox.toml")), ("pyproject.toml", table)):
        own = section(core, "env", *_for_tests(section(core, "env"), section(core, "env_run_base"))[:1] or [""])
        if settings := section(core, "env_run_base") | own:
            commands = settings.get("commands")
            if isinstance(commands, list):
                settings["commands"] = [shlex.join(_from_toml(command)) for command in commands]
            return name, {key: [_rooted(line, folder) for line in _from_toml(settings.get(key))] for key in _KEYS}
    return "", {key: [] for key in _KEYS}


def variables(assignments: list[str], folder: Path) -> dict[str, str]:
    """The variables that the lines of `set_env` set, and those of the files that they name."""
    files = (re.match(r"file\s*[|=](.+)", line) for line in assignments)
    loaded = [line for found in files if found for line in lines(text_of(folder / found[1].strip()))]
    pairs = (line.partition("=") for line in (*loaded, *assignments))
    return {name.strip(): value.strip() for name, _, value in pairs}


def substituted(text: str, own: Mapping[str, str]) -> str:
    """The text with each `{env:NAME:default}` filled in, from `own` variables or else this process's.

    One that has neither a value nor a default becomes `${NAME}`, as a requirements file would have it.
    """

    def value(found: re.Match[str]) -> str:
        if found[1] in own:
            return substituted(own[found[1]], {name: text for name, text in own.items() if name != found[1]})
        return os.environ.get(found[1], f"${{{found[1]}}}" if found[2] is None else found[2])

    for _ in range(text.count("{env:")):  # a default may be a substitution itself
        text = _VARIABLE.sub(value, text)
    return text


def pythons(folder: Path) -> list[str]:
    """The versions of CPython in tox's list of environments, as far as tests can run on them."""
    tables = [read_ini(folder / "tox.ini").get("tox", {}), read_ini(folder / "setup.cfg").get("tox:tox", {})]
    cores = [*tables, read_section(folder / "tox.toml"), read_section(folder / "pyproject.toml", "tool", "tox")]
    listed = next((core[key] for core in cores for key in ("envlist", "env_list") if key in core), "")
    names = (name for entry in _ENTRY.findall(" ".join(lines(listed))) for name in _expanded(entry))
    versions = {(3, int(found[1])) for name in names for part in name.split("-") if (found := _PYTHON.fullmatch(part))}
    return [oldest.spelt(version) for version in sorted(versions) if version >= oldest.PYTHON]


def _for_tests(environments: dict[str, Any], base: dict[str, Any]) -> list[str]:
    """Those that are named for tests or for this Python; else, if the base runs no pytest, the first that does."""
    found = [*(name for name in _ENVIRONMENTS if name in environments), *filter(_applies, environments)]
    if found or "pytest" in str(base.get("commands")):
        return found
    return [name for name in environments if "pytest" in str(section(environments, name).get("commands"))][:1]


def _rooted(line: str, folder: Path) -> str:
    """Takes `{toxinidir}` out of a line. In a URL it becomes the whole path."""
    return _ROOT.sub("", re.sub(rf"file:/*{_ROOT.pattern}", lambda _: f"{folder.as_uri()}/", line))


def _from_ini(sections: dict[str, dict[str, str]], folder: Path) -> dict[str, list[str]]:
    named = {
        heading.removeprefix("testenv:"): keys for heading, keys in sections.items() if heading.startswith("testenv:")
    }
    own = [f"testenv:{name}" for name in _for_tests(named, sections.get("testenv", {}))]
    own += ["testenv"] if "testenv" in sections else []
    if not own:
        return {}
    found = {}
    for key in _KEYS:
        places = ((home, name) for home in own for name in (key, key.replace("_", "")) if name in sections[home])
        home, spelling = next(places, ("", ""))
        found[key] = [_rooted(line, folder) for line in _entries(sections, home, spelling, frozenset())]
    for key in _LISTS:
        found[key] = [name for line in found[key] if "{" not in line for name in re.split(r"[\s,]+", line.strip(", "))]
    if server := variables(lines(sections.get("tox", {}).get("indexserver")), folder).get("default"):
        found["deps"].insert(0, f"--index-url {server}")
    return found


def _entries(sections: dict[str, dict[str, str]], name: str, key: str, seen: frozenset[str]) -> Iterator[str]:
    for line in lines(sections.get(name, {}).get(key, "").replace("\\\n", " ")):
        if conditional := _CONDITION.fullmatch(line):
            if not _applies(conditional[1]):
                continue
            line = conditional[2]
        if not (reference := _REFERENCE.fullmatch(line)):
            yield _REFERENCE.sub(lambda found: sections.get(found[1], {}).get(found[2], found[0]), line)
        elif line not in seen:
            yield from _entries(sections, reference[1], reference[2], seen | {line})


def _from_toml(value: Any) -> list[str]:
    """As the lines that an INI file would have."""
    if isinstance(value, list):
        return [line for item in value for line in _from_toml(item)]
    if not isinstance(value, dict):
        return lines(value)
    if "replace" not in value:
        return [f"{name}={line}" for name, item in value.items() for line in _from_toml(item)]
    if value["replace"] == "posargs":
        return _from_toml(value.get("default", []))
    default = f":{value['default']}" if "default" in value else ""
    return [f"{{env:{value.get('name')}{default}}}"] if value["replace"] == "env" else []


def _expanded(text: str) -> list[str]:
    """`py{38,39}` stands for `py38` and `py39`, and so does `py3{8-9}`."""
    if not (braces := re.search(r"\{([^{}]*)\}", text)):
        return [text]
    choices = []
    for choice in map(str.strip, braces[1].split(",")):
        span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice)
        choices += [str(number) for number in range(int(span[1]), int(span[2]) + 1)] if span else [choice]
    return [name for choice in choices for name in _expanded(text[: braces.start()] + choice + text[braces.end() :])]


def _applies(condition: str) -> bool:
    """Whether tox would use a line for this Python, with no other factor."""
    return any(
        all((factor.removeprefix("!") in _FACTORS) != factor.startswith("!") for factor in choice.strip().split("-"))
        for choices in _expanded(condition)
        for choice in choices.split(",")
    )
