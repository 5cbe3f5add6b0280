"""What tox installs and runs in each of its environments."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from tiercel.agent import oldest
from tiercel.config.reading import lines, parse_ini, read_section, section, text_of

_LISTS = ("extras", "dependency_groups")
_KEYS = (
    "deps", "set_env", "install_command", "commands_pre", "commands", "change_dir", "skip_install", "use_develop",
    "package", "runner", "no_default_groups", *_LISTS,
)  # fmt: skip
_ENVIRONMENTS = ("test", "tests")
_VARIABLE = re.compile(r"\{env:(\w+)(?::([^{}]*))?\}")
_CONDITION = re.compile(r"([\w{}!,. -]+):(?:\s+(.*))?")
_REFERENCE = re.compile(r"\{\[([^]]+)\](\w+)\}")
_ROOT = re.compile(r"\{(?:toxinidir|tox_root)\}(?:/|\{/\})?")
_ENTRY = re.compile(r"(?:\{[^{}]*\}|[^\s,{}])+")
PYTHON = re.compile(r"(?:py3\.?|3\.)(\d+)")
"""A factor that names a version of CPython."""
_FACTORS = frozenset(
    {"py", "py3", "test", "tests", "pytest", *(f"{of}{sys.version_info.minor}" for of in ("py3", "3."))}
)

Settings = dict[str, list[str]]
"""The lines of each key. References to other sections are filled in, and no other substitution."""


class Tox:
    """The tox configuration of a folder. It is read here, since `tox config` would run a toxfile.py and install."""

    def __init__(self, folder: Path) -> None:
        self.file = ""
        """Its name; empty if there is none."""
        self._core: dict[str, Any] = {}
        self._sections: dict[str, dict[str, str]] = {}
        manifest = folder / "pyproject.toml"
        table = read_section(manifest, "tool", "tox") if "tox" in text_of(manifest) else {}
        texts = {name: text_of(folder / name) for name in ("tox.ini", "setup.cfg")}
        for name, text in (*texts.items(), ("pyproject.toml", str(table.get("legacy_tox_ini", "")))):
            if re.search(r"^\s*\[(testenv|tox\]|tox:tox)", text, re.MULTILINE):
                self.file, self._sections = name, parse_ini(text)
                self._core = self._sections.get("tox") or self._sections.get("tox:tox", {})
                return
        for name, core in (("tox.toml", read_section(folder / "tox.toml")), ("pyproject.toml", table)):
            if core:
                self.file, self._core = name, core
                return

    @property
    def listed(self) -> list[str]:
        """The environments that plain `tox` runs."""
        listed = self._core.get("env_list", self._core.get("envlist"))
        text = " ".join(line for line in lines(listed) if not line.startswith(";"))
        return [name for entry in _ENTRY.findall(text) for name in _expanded(entry)]

    @property
    def builds_nothing(self) -> bool:
        return any(str(self._core.get(key)).lower() == "true" for key in ("skipsdist", "no_package"))

    @cached_property
    def declared(self) -> dict[str, dict[str, Any]]:
        """The environments that have a section, each with its own keys."""
        if not self._sections:
            return {name: section(self._core, "env", name) for name in section(self._core, "env")}
        headings = (heading for heading in self._sections if heading.startswith("testenv:"))
        return {
            name: self._sections[heading]
            for heading in headings
            for entry in _ENTRY.findall(heading.removeprefix("testenv:"))
            for name in _expanded(entry)
        }

    @property
    def base(self) -> dict[str, Any]:
        return self._sections.get("testenv") or section(self._core, "env_run_base")

    def settings(self, name: str, factors: Collection[str] | None = None) -> Settings:
        """Those of an environment. Conditions are met by the parts of its name, unless `factors` are given."""
        factors = factors or {*name.split("-"), sys.platform}
        homes, found = (self.declared.get(name, {}), self.base), {}
        for key in _KEYS:
            values = (home[spelt] for home in homes for spelt in (key, key.replace("_", "")) if spelt in home)
            value = next(values, "")
            if self._sections:
                # A line that goes on in the next is joined to it only once conditions have been applied.
                text = "\n".join([*self._entries(value, factors, frozenset()), ""])
                found[key] = lines(text.replace("\\\n", ""))
            elif key.startswith("commands") and isinstance(value, list):
                found[key] = [shlex.join(self._from_toml(command)) for command in self._spliced(value)]
            else:
                found[key] = self._from_toml(value)
        for key in _LISTS:
            found[key] = [word for line in found[key] if "{" not in line for word in re.findall(r"[^\s,]+", line)]
        if server := variables(lines(self._core.get("indexserver")), Path()).get("default"):
            found["deps"].insert(0, f"--index-url {server}")
        return found

    def _entries(self, value: str, factors: Collection[str], seen: frozenset[str]) -> Iterator[str]:
        def referred(found: re.Match[str]) -> str:
            return self._sections.get(found[1], {}).get(found[2].lower(), found[0])

        for line in lines(value):
            if conditional := _CONDITION.fullmatch(line):
                if not (conditional[2] and _applies(conditional[1], factors)):
                    continue
                line = conditional[2]
            if not (reference := _REFERENCE.fullmatch(line)):
                yield _REFERENCE.sub(lambda found: " ".join(lines(referred(found))), line)
            elif line not in seen:
                yield from self._entries(referred(reference), factors, seen | {line})

    def _spliced(self, commands: list[Any]) -> list[Any]:
        """In place of a reference, the commands that it stands for."""
        return [inner for item in commands for inner in (self._referred(item) if isinstance(item, dict) else [item])]

    def _referred(self, reference: dict[str, Any]) -> Any:
        keys = reference.get("of") or ["env", reference.get("env"), reference.get("key")]
        *tables, key = map(str, keys[2:] if keys[:2] == ["tool", "tox"] else keys)
        value = section(self._core, *tables).get(key, [])
        return [] if "'ref'" in str(value) else value  # which might lead back here

    def _from_toml(self, value: Any) -> list[str]:
        """As the lines that an INI file would have."""
        if isinstance(value, list):
            return [line for item in value for line in self._from_toml(item)]
        if not isinstance(value, dict):
            return lines(str(value))
        if "replace" not in value:
            return [f"{name}={line}" for name, item in value.items() for line in self._from_toml(item)]
        if value["replace"] in ("posargs", "ref"):
            return self._from_toml(self._referred(value) if value["replace"] == "ref" else value.get("default", []))
        default = f":{value['default']}" if "default" in value else ""
        return [f"{{env:{value.get('name')}{default}}}"] if value["replace"] == "env" else []


def test_environment(folder: Path) -> tuple[str, Settings]:
    """The file that declares tox's usual environment for tests, and its settings. Paths start at `folder`."""
    tox = Tox(folder)
    found = tox.settings(next(iter(_for_tests(tox.declared, tox.base)), ""), _FACTORS)
    return tox.file, {key: [_rooted(line, folder) for line in entries] for key, entries in found.items()}


def variables(assignments: list[str], folder: Path) -> dict[str, str]:
    """The variables that the lines of `set_env` set, and those of the files that they name."""
    files = (re.match(r"file\s*[|=](.+)", line) for line in assignments)
    loaded = [line for found in files if found for line in lines(text_of(folder / found[1].strip()))]
    pairs = (line.partition("=") for line in (*loaded, *assignments))
    return {name.strip(): value.strip() for name, _, value in pairs}


def substituted(text: str, own: Mapping[str, str], inherited: Mapping[str, str] = os.environ) -> str:
    """The text with each `{env:NAME:default}` filled in, from `own` variables or else `inherited` ones.

    One that has neither a value nor a default becomes `${NAME}`, as a requirements file would have it.
    """

    def value(found: re.Match[str]) -> str:
        if found[1] in own:
            return substituted(own[found[1]], {name: text for name, text in own.items() if name != found[1]}, inherited)
        return inherited.get(found[1], f"${{{found[1]}}}" if found[2] is None else found[2])

    for _ in range(text.count("{env:")):  # a default may be a substitution itself
        text = _VARIABLE.sub(value, text)
    return text


def pythons(folder: Path) -> list[str]:
    """The versions of CPython in tox's list of environments, as far as tests can run on them."""
    factors = (factor for name in Tox(folder).listed for factor in name.split("-"))
    versions = {(3, int(found[1])) for factor in factors if (found := PYTHON.fullmatch(factor))}
    return [oldest.spelt(version) for version in sorted(versions) if version >= oldest.PYTHON]


def _for_tests(environments: dict[str, Any], base: dict[str, Any]) -> list[str]:
    """Those that are named for tests or for this Python; else, if the base runs no pytest, the first that does."""
    found = [
        *(name for name in _ENVIRONMENTS if name in environments),
        *(name for name in environments if _applies(name, _FACTORS)),
    ]
    if found or "pytest" in str(base.get("commands")):
        return found
    return [name for name in environments if "pytest" in str(section(environments, name).get("commands"))][:1]


def _rooted(line: str, folder: Path) -> str:
    """Takes `{toxinidir}` out of a line. In a URL it becomes the whole path."""
    return _ROOT.sub("", re.sub(rf"file:/*{_ROOT.pattern}", lambda _: f"{folder.as_uri()}/", line))


def _expanded(text: str) -> list[str]:
    """`py{38,39}` stands for `py38` and `py39`, and so does `py3{8-9}`."""
    if not (braces := re.search(r"\{([^{}]*)\}", text)):
        return [text]
    choices = []
    for choice in map(str.strip, braces[1].split(",")):
        span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice)
        choices += [str(number) for number in range(int(span[1]), int(span[2]) + 1)] if span else [choice]
    return [name for choice in choices for name in _expanded(text[: braces.start()] + choice + text[braces.end() :])]


def _applies(condition: str, factors: Collection[str]) -> bool:
    """Whether tox would use a line in an environment with these factors."""
    return any(
        all((factor.removeprefix("!") in factors) != factor.startswith("!") for factor in choice.strip().split("-"))
        for choices in _expanded(condition)
        for choice in choices.split(",")
    )
