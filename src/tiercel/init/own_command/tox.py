"""The commands of tox's environments."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from tiercel.config import tox
from tiercel.config.reading import words
from tiercel.environments.requirements import option
from tiercel.init.own_command import installers
from tiercel.init.own_command.arguments import SITE_PACKAGES
from tiercel.init.own_command.model import UNKNOWN, OwnCommand
from tiercel.init.own_command.shell import Shell

_OTHER_PYTHON = re.compile(r"pypy[\d.]*|py2\.?\d*|py3\.?\d+t|3\.\d+t|graalpy.*|jython")
_DATABASE = re.compile(r"postg.*|psycopg.*|pg|mysql.*|maria.*|oracle|mssql|redis|mongo.*|docker|selenium")
_POSARGS = re.compile(r"\{posargs(?::((?:[^{}]|\{[^{}]*\})*))?\}|(?<!\S)\[\](?!\S)")
_PLAIN = ("", "default", "test", "tests", "unit")
_CURRENT = sys.version_info.minor


def commands(folder: Path, shell_for: Callable[[str], Shell]) -> Iterator[OwnCommand]:
    """Those of each environment for the nearest Python. Of those that differ in versions, the newest is first."""
    config = tox.Tox(folder)
    if not config.file:
        return
    versions: dict[str, dict[int, str]] = {}
    """For each name without its Python, the full names by minor version."""
    for name in dict.fromkeys([*config.listed, *config.declared, "py"]):
        factors = name.split("-")
        if not any(map(_OTHER_PYTHON.fullmatch, factors)) and not name.startswith("."):
            minor = next((int(found[1]) for factor in factors if (found := tox.PYTHON.fullmatch(factor))), 0)
            rest = "-".join(factor for factor in factors if not re.fullmatch(rf"py3?|{tox.PYTHON.pattern}", factor))
            versions.setdefault(rest, {}).setdefault(minor, name)
    listed = set(config.listed)

    def distance(pair: tuple[int, str]) -> tuple[bool, bool, int]:
        minor, name = pair
        return name not in listed, 0 < minor < _CURRENT, abs(minor - _CURRENT) if minor else 100

    nearest = {rest: min(names.items(), key=distance) for rest, names in versions.items()}
    pythons = tox.pythons(folder)
    for rest in sorted(
        sorted(nearest, key=_by_version, reverse=True), key=lambda rest: (distance(nearest[rest]), rest not in _PLAIN)
    ):
        minor, name = nearest[rest]
        if not rest and minor != _CURRENT:
            name = f"py3{_CURRENT}" if "pytest" in str(config.base) or name not in config.declared else name
        for command in _of_environment(config, name, folder, shell_for):
            command.area = rest if name in listed and minor in (0, _CURRENT) else ""
            command.pythons = pythons
            command.is_general = not minor
            yield command
        if any(map(_DATABASE.fullmatch, name.split("-"))) and (sqlite := re.search(r"sqlite3?\b", str(config.base))):
            on_sqlite = "-".join(sqlite[0] if _DATABASE.fullmatch(factor) else factor for factor in name.split("-"))
            yield from _of_environment(config, on_sqlite, folder, shell_for)


def _by_version(name: str) -> list[tuple[str, int]]:
    return [(text, int(number or 0)) for text, number in re.findall(r"(\D*)(\d*)", name)]


def _of_environment(config: tox.Tox, name: str, folder: Path, shell_for: Callable[[str], Shell]) -> list[OwnCommand]:
    settings, shell = config.settings(name), shell_for(f"tox's {name}")
    places = {"toxinidir": str(folder), "tox_root": str(folder), "/": "/", ":": ":", "env_name": name, "envname": name}
    places |= dict.fromkeys(("envpython", "env_python", "basepython", "base_python"), "python")
    places |= dict.fromkeys(("envsitepackagesdir", "env_site_packages_dir"), SITE_PACKAGES)

    def placed(text: str) -> str:
        text = _POSARGS.sub(lambda found: found[1] or "", text)
        return re.sub(r"\{(?!env:)([\w/:]+)\}", lambda found: places.get(found[1], UNKNOWN), text).replace("\\#", "#")

    own = tox.variables([placed(line) for line in settings["set_env"] if "file" not in line[:4]], folder)

    def filled(text: str, unset: str = UNKNOWN) -> str:
        """Nothing of the variables that `init` itself has may reach the table."""
        return re.sub(r"\$\{\w+\}", unset, tox.substituted(placed(text), own, {}))

    def is_set(key: str, *values: str) -> bool:
        return "".join(settings[key]).lower() in (values or ("true",))

    shell.variables = {key: filled(f"{{env:{key}}}") for key in own}
    shell.has_services = any(map(_DATABASE.fullmatch, name.split("-")))
    installed = shell.installed
    for line in filter(None, (filled(line, "") for line in settings["deps"])):
        installers.add_requirement(installed, folder, line)
    installed.groups += ((folder, group) for group in settings["dependency_groups"])
    skips = is_set("skip_install") or is_set("package", "skip")
    installed.skips_package = skips or (config.builds_nothing and not is_set("use_develop"))
    if not installed.skips_package:
        installed.add_package(folder, settings["extras"])
    if is_set("runner", "uv-venv-lock-runner"):
        has_defaults = is_set("no_default_groups", "false") or not (installed.groups or is_set("no_default_groups"))
        extras = (f"--extra={extra}" for extra in settings["extras"])
        shell.run(["uv", "sync", *extras, *([] if has_defaults else ["--no-default-groups"])])
    # A folder of tox's own only keeps the tests from importing the checkout, which is what Tiercel installs.
    target = filled("".join(settings["change_dir"]))
    is_elsewhere = bool(target) and (
        target.removeprefix(f"{folder}/").startswith(".tox") or not shell.change_folder(target)
    )
    for line in (*settings["commands_pre"], *settings["commands"]):
        shell.run(words(filled(line, "").removeprefix("- ").removeprefix("-")))
    for command in shell.commands:
        named = ((home, *option(line)) for home, line in installed.requirements)
        files = (home / name for home, flag, name in named if flag == "-r" and "://" not in name)
        command.is_special |= not all(map(os.path.exists, files))  # it cannot work
        command.pythonpath = [] if is_elsewhere else command.pythonpath
        command.dropped += (
            f"the variables in {filled(line)[5:].strip()}" for line in settings["set_env"] if "file" in line[:4]
        )
    return shell.commands
