"""The indexes that pip would use: from its configuration files, its variables, and options among requirements."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tiercel.config.reading import text_of
from tiercel.environments.indexes.declared import (
    USERINFO,
    Declaration,
    Index,
    config_home,
    is_true,
    parse_index,
    system_config_folders,
)
from tiercel.errors import TiercelError

_OPTION = re.compile(
    r"""(?:^|\s)(?:(?P<none>--no-index)(?!\S)
    |(?:(?P<short>-[if])=?\s*|(?P<long>--(?:index-url|pypi-url|extra-index-url|find-links|trusted-host|default-index|index))[=\s]\s*)
    (?P<value>"[^"]*"|'[^']*'|\S+))""",
    re.VERBOSE,
)
_ALIASES = {
    "-i": "index-url", "-f": "find-links", "pypi-url": "index-url",
    "default-index": "index-url", "index": "extra-index-url",  # uv's spellings
}  # fmt: skip
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_FILE_NAME = "pip.ini" if sys.platform == "win32" else "pip.conf"
_NETWORK = {"cert": "SSL_CERT_FILE", "client-cert": "SSL_CLIENT_CERT", "proxy": "ALL_PROXY"}

Option = tuple[str, str, Path]
"""A long name without its dashes, a value, and the folder at which a path in the value starts."""


class Configuration:
    """The settings of `pip install`. Each has its value from one place, and lists are not joined, as in pip."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._settings: dict[str, tuple[str, str]] = {}
        """For each name, its value and where that is from."""
        self._system = _system_files()
        files = {str(path): _read(path) for path in _in_order(self._system) if path.is_file()}
        for heading in ("global", "install"):
            written = {
                name: (value, path) for path, sections in files.items() for name, value in sections.get(heading, ())
            }
            self._settings |= {name: found for name, found in written.items() if found[0]}
        self._settings |= {name: (value, "") for name, value in _from_variables(os.environ).items()}

    def of_variables(self) -> Declaration:
        return self._declared([""], "pip's variables")

    def of_files(self, *, system: bool) -> Declaration:
        """From the system's files, or from the user's."""
        naming = (path for name, (_, path) in self._settings.items() if path and is_setting(name))
        paths = [path for path in dict.fromkeys(naming) if (Path(path) in self._system) == system]
        return self._declared(paths, " and ".join(paths))

    def network_variables(self) -> dict[str, str]:
        """How pip reaches its indexes, as the variables that uv reads."""
        found = {ours: self._settings[name][0] for name, ours in _NETWORK.items() if name in self._settings}
        if self._settings.get("keyring-provider", [""])[0] in ("subprocess", "import"):
            found["UV_KEYRING_PROVIDER"] = "subprocess"
        return {name: os.path.expanduser(value) for name, value in found.items() if name not in os.environ}

    def _declared(self, places: list[str], origin: str) -> Declaration:
        own = {name: value for name, (value, place) in self._settings.items() if place in places}
        return from_options(_listed(own, self._folder), origin)


def from_variables(variables: Mapping[str, str], folder: Path, origin: str) -> Declaration:
    return from_options(_listed(_from_variables(variables), folder), origin)


def is_setting(key: str) -> bool:
    """Whether a setting of this name, however it is spelt, bears on indexes."""
    return _name(key) in ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host")


def has_option(line: str) -> bool:
    """Whether a line among requirements names an index."""
    return bool(_OPTION.search(line))


def without_options(arguments: Sequence[str]) -> list[str]:
    """The arguments of `pip install` that do not bear on indexes."""
    return shlex.split(_OPTION.sub("", shlex.join(arguments)))


def options(line: str, folder: Path, origin: str, *beside: Path) -> Iterator[Option]:
    """Those of a line that bear on indexes. pip looks for a `--find-links` path `beside` its file first."""
    for found in _OPTION.finditer(line):
        name = found["short"] or (found["long"] or found["none"]).removeprefix("--")
        name, value = _ALIASES.get(name, name), expanded((found["value"] or "true").strip("\"'"), origin)
        homes = (home for home in beside if name == "find-links" and os.path.exists(home / value))
        yield name, value, next(homes, folder)


def from_options(given: Iterable[Option], origin: str) -> Declaration:
    values: dict[str, list[tuple[str, Path]]] = {}
    for name, value, folder in given:
        values.setdefault(name, []).append((value, folder))

    def indexes(name: str) -> tuple[Index, ...]:
        return tuple(parse_index(value, folder) for value, folder in values.get(name, ()))

    defaults = {index.address: index for index in indexes("index-url")}
    if len(defaults) > 1:
        shown = " and ".join(index.shown for index in defaults.values())
        raise TiercelError(
            f"There is more than one --index-url in {origin}: {shown}. "
            "Keep one, and name the others with --extra-index-url."
        )
    return Declaration(
        "pip",
        origin,
        first=indexes("extra-index-url"),
        default=next(iter(defaults.values()), None),
        links=indexes("find-links"),
        no_index=any(is_true(value) for value, _ in values.get("no-index", ())),
        insecure_hosts=tuple(value for value, _ in values.get("trusted-host", ())),
    )


def expanded(value: str, origin: str) -> str:
    """Credentials that are not set are left out: the index may not need them, or uv may have its own."""
    value = USERINFO.sub(lambda found: "" if _unset(found[0]) else found[0], value)
    if "{" in _VARIABLE.sub("", value):
        raise TiercelError(f"An index in {origin} cannot be followed: it has a substitution that only its tool knows.")
    if names := _unset(value):
        raise TiercelError(f"An index in {origin} cannot be followed: the variable {names[0]} is not set.")
    return _VARIABLE.sub(lambda found: os.environ[found[1]], value)


def _unset(text: str) -> list[str]:
    return [name for name in _VARIABLE.findall(text) if not os.environ.get(name)]


def _listed(settings: Mapping[str, str], folder: Path) -> Iterator[Option]:
    for name, value in settings.items():
        yield from ((name, word, folder) for word in ([value] if name == "index-url" else value.split()))


def _from_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {_name(name[4:]): value for name, value in variables.items() if name.startswith("PIP_") and value}


def _name(key: str) -> str:
    name = key.lower().replace("_", "-").removeprefix("--")
    return "index-url" if name == "pypi-url" else name


def _system_files() -> list[Path]:
    if sys.platform == "darwin":
        return [Path("/Library/Application Support/pip/pip.conf")]
    files = [folder / "pip" / _FILE_NAME for folder in system_config_folders()]
    return files if sys.platform == "win32" else [*files, Path("/etc/pip.conf")]


def _in_order(system: list[Path]) -> list[Path]:
    """Each overrides those before it."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    home, own = Path(os.path.expanduser("~")), config_home() / "pip"
    if sys.platform == "darwin":
        own = support if (support := home / "Library/Application Support/pip").is_dir() else home / ".config/pip"
    user = [] if os.path.exists(named) else [home / ("pip" if sys.platform == "win32" else ".pip"), own]
    site = Path(os.environ.get("VIRTUAL_ENV") or sys.prefix)
    return [*system, *(folder / _FILE_NAME for folder in (*user, site)), *([Path(named)] if named else [])]


def _read(path: Path) -> dict[str, list[tuple[str, str]]]:
    import configparser

    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text_of(path))
    except configparser.Error:  # whose words would quote the line, and so a password
        raise TiercelError(
            f"{path} is not valid, so its indexes cannot be followed. `pip config list` says why."
        ) from None
    return {heading: [(_name(key), value) for key, value in parser.items(heading)] for heading in parser.sections()}
