"""The named scripts of a folder: those of make, just, hatch, PDM and poe, each as shell text."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any

from msgspec import Struct

from tiercel.config.packages import Package, hatch_environments
from tiercel.config.reading import lines, section, text_of
from tiercel.init.own_command.model import UNKNOWN

_MAKE_VARIABLE = re.compile(r"(export +)?([\w.]+)[ \t]*(\?=|::?=|\+=|=)[ \t]*(.*)")
_MAKE_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?!=)([^#;]*).*")
_MAKE_REFERENCE = re.compile(r"\$[({]([^(){}]*)[)}]")
_JUST_VARIABLE = re.compile(r"(export +)?([\w-]+) *:= *(.*)")
_JUST_RULE = re.compile(r"""@?([\w-]+)((?:"[^"]*"|'[^']*'|[^:])*):(?!=)(.*)""")
_ARGS = re.compile(r"\{args(?::([^{}]*))?\}")


class Recipe(Struct):
    """A named script."""

    steps: list[str] = []
    """Each runs in a shell of its own."""
    variables: dict[str, str] = {}
    before: list[str] = []
    """The names of those that run first."""


def of_make(folder: Path, given: dict[str, str]) -> dict[str, Recipe]:
    """`given` are the variables on make's command line."""
    text = next(filter(None, (text_of(folder / name) for name in ("GNUmakefile", "makefile", "Makefile"))), "")
    values, exported = {"MAKE": "make", "CURDIR": str(folder), "PWD": str(folder)}, []
    found: dict[str, Recipe] = {}
    of_targets: dict[str, dict[str, str]] = {}
    current: list[Recipe] = []
    for line in re.sub(r"\\\n\s*", " ", text).splitlines():
        if line.startswith("\t"):
            for recipe in current:
                recipe.steps.append(line.strip().lstrip("@+-"))
        elif assigned := _MAKE_VARIABLE.fullmatch(line.partition("#")[0].strip()):
            export, name, operator, value = assigned.groups()
            exported += [name] if export else []
            if operator != "?=" or name not in values:
                values[name] = f"{values.get(name, '')} {value}".strip() if operator == "+=" else value
        elif rule := _MAKE_RULE.fullmatch(line):
            current = [found.setdefault(name, Recipe()) for name in rule[1].split()]
            for name in rule[1].split():
                if own := _MAKE_VARIABLE.fullmatch(rule[2].strip()):
                    of_targets.setdefault(name, {})[own[2]] = own[4]
                    found[name].variables |= {own[2]: own[4]} if own[1] else {}
                else:
                    found[name].before += rule[2].split()

    def expanded(text: str, known: dict[str, str]) -> str:
        def value(found: re.Match[str]) -> str:
            if found[1] == "shell pwd":
                return str(folder)
            return UNKNOWN if " " in found[1] else known.get(found[1], "").replace("$$", "\0")

        text = text.replace("$$", "\0")
        for _ in range(10):  # a value may refer to others, or to itself
            text = _MAKE_REFERENCE.sub(value, text)
        return text.replace("\0", "$")

    shared = {name: values[name] for name in exported}
    for target, recipe in found.items():
        known = values | of_targets.get(target, {}) | given
        recipe.steps = [expanded(step, known) for step in recipe.steps]
        recipe.variables = {name: expanded(value, known) for name, value in (shared | recipe.variables).items()}
    return found


def of_just(folder: Path) -> dict[str, Recipe]:
    text = next(filter(None, (text_of(folder / name) for name in ("justfile", "Justfile", ".justfile"))), "")
    values: dict[str, str] = {}
    exported: dict[str, str] = {}
    found: dict[str, Recipe] = {}
    current, own = Recipe(), values
    for line in re.sub(r"\\\n\s*", " ", text).splitlines():
        if line[:1].isspace():
            parts = re.split(r"\{\{\s*(.*?)\s*\}\}", line.strip().lstrip("@-"))
            parts[1::2] = (own.get(name, UNKNOWN) for name in parts[1::2])
            current.steps.append("".join(parts))
        elif assigned := _JUST_VARIABLE.fullmatch(line):
            literal = re.fullmatch(r"""(["'])([^"']*)\1\s*""", assigned[3])
            values[assigned[2]] = literal[2] if literal else UNKNOWN
            exported |= {assigned[2]: values[assigned[2]]} if assigned[1] else {}
        elif rule := _JUST_RULE.fullmatch(line):
            found[rule[1]] = current = Recipe(variables=exported, before=re.findall(r"[\w-]+", rule[3]))
            parameters = re.findall(r"""([\w-]+)(?:=("[^"]*"|'[^']*'))?""", rule[2])
            own = values | {name: default[1:-1] for name, default in parameters}
    return found


def of_tasks(package: Package, tool: str) -> dict[str, Recipe]:
    """The scripts of `pdm`, or the tasks of `poe` or taskipy's `task`."""
    keys = {"pdm": ("pdm", "scripts"), "poe": ("poe", "tasks"), "task": ("taskipy", "tasks")}[tool]
    declared = section(package.declared, "tool", *keys)
    shared = section(declared, "_", "env") | section(package.declared, "tool", tool, "env")
    runner = "pdm run" if tool == "pdm" else tool

    def steps(task: Any, *, is_part: bool = False) -> list[str]:
        if isinstance(task, list):
            return [step for part in task for step in steps(part, is_part=True)]
        if isinstance(task, dict):
            parts = task.get("composite") or task.get("sequence") or lines(task.get("ref"))
            own = task.get("cmd") or task.get("shell") or ""
            return steps(parts or (shlex.join(map(str, own)) if isinstance(own, list) else own))
        text = _ARGS.sub(lambda found: found[1] or "", str(task))
        return [f"{runner} {text}" if is_part else text if "shell" in str(declared) else text.replace("\n", " ")]

    return {
        name: Recipe(steps(task), _texts(shared | section(declared, name, "env"))) for name, task in declared.items()
    }


def hatch_environment(package: Package, name: str) -> dict[str, Any]:
    """Its settings, with those that it inherits."""
    environments = hatch_environments(package)
    own = section(environments, name)
    if not own or name == "hatch-test" or own.get("detached"):
        return own
    base = section(environments, own.get("template", "default"))
    return base | own | {key: section(base, key) | section(own, key) for key in ("scripts", "env-vars")}


def of_hatch(package: Package, environment: str) -> dict[str, Recipe]:
    scripts = section(hatch_environment(package, environment), "scripts")

    def step(line: str) -> str:
        text = _with_hatch_fields(line, package).removeprefix("- ")
        return f"hatch run {environment}:{text}" if text.partition(" ")[0] in scripts else text

    return {name: Recipe([step(line) for line in lines(script)]) for name, script in scripts.items()}


def hatch_variables(package: Package, environment: str) -> dict[str, str]:
    declared = _texts(section(hatch_environment(package, environment), "env-vars"))
    return {name: _with_hatch_fields(value, package) for name, value in declared.items()}


def _with_hatch_fields(text: str, package: Package) -> str:
    text = _ARGS.sub(lambda found: found[1] or "", re.sub(r"\{root[:\w]*\}", lambda _: str(package.folder), text))
    return re.sub(
        r"(?<!\$)\{(?:env:\w+:([^{}]*)|[^{}]*)\}", lambda found: UNKNOWN if found[1] is None else found[1], text
    )


def _texts(table: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in table.items() if not isinstance(value, dict)}
