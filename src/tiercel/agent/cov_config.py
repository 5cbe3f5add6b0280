"""A root's coverage.py settings: which files hold them, and what it inherits from the folders above it.

coverage.py reads and checks every value. It cannot say which options a file sets, so their names are read here.
"""

from __future__ import annotations

import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from coverage import Coverage

Layers = tuple[tuple[str, str], ...]
"""Where coverage.py's settings are: each folder from a root up to the workspace, with the file named for it or ""."""

_OWN_FILES = (".coveragerc", ".coveragerc.toml")
FILES = (*_OWN_FILES, "setup.cfg", "tox.ini", "pyproject.toml")
"""Where coverage.py looks for its settings, in order."""

# Several ways to say one thing. A file that uses one of them inherits none of the others.
_TOGETHER = (
    ("run:omit", "report:omit"),
    ("report:exclude_lines", "report:exclude_also"),
    ("report:partial_branches", "report:partial_also", "report:partial_branches_always"),
    ("run:source", "run:source_pkgs", "run:source_dirs", "run:include"),
)
_TRACING_OPTION = rb"""(?<![\w-])(concurrency|core|dynamic_context|plugins|timid)["' \t]*[=:]"""
"""Finds the key, in INI or TOML, of a setting that can change how code is measured."""


def named_by_variable() -> str | None:
    return os.environ.get("COVERAGE_RCFILE") or None


def alone(root: str) -> Layers:
    """The layers of a root that inherits nothing, as coverage.py would read it."""
    named = named_by_variable()
    return ((root, os.path.join(root, named) if named else ""),)


def candidates(layers: Layers) -> list[str]:
    """The files that may be read."""
    return [os.path.join(folder, name) for folder, named in layers for name in ([named] if named else FILES)]


def may_affect_tracing(layers: Layers) -> bool:
    """False only if no setting can change how code is measured. It spares the import of coverage.py."""
    if any(named for _, named in layers) or any(map(os.environ.get, ("COVERAGE_CORE", "COVERAGE_FORCE_CONFIG"))):
        return True
    for path in candidates(layers):
        try:
            with open(path, "rb") as file:
                text = file.read().lower()
        except (FileNotFoundError, IsADirectoryError):
            continue
        except OSError:
            return True
        if (path.endswith(_OWN_FILES) or b"coverage" in text) and re.search(_TRACING_OPTION, text):
            return True
    return False


def apply(coverage: Coverage, layers: Layers) -> dict[str, str]:
    """Sets the options of a `Coverage` that has read no file, each from the first layer that has it.

    Returns the folder that each came from, by its name, such as "run:omit".
    """
    root = layers[0][0]
    origins = {"run:core": root} if os.environ.get("COVERAGE_CORE") else {}
    forced = os.environ.get("COVERAGE_FORCE_CONFIG")
    if forced and os.path.isfile(path := os.path.join(root, forced)):
        layers = ((root, path), *layers)
    for folder, named in layers:
        options, plugin_options = _read_layer(folder, named)
        options = {name: value for name, value in options.items() if name not in origins}
        origins |= dict.fromkeys(options, folder)
        for name, value in (options | plugin_options if "run:plugins" in options else options).items():
            coverage.set_option(name, value)
    return origins


def load_plugins(coverage: Coverage, origins: dict[str, str]) -> None:
    """Has coverage.py import its plugins, which may lie beside the file that names them."""
    folder = origins.get("run:plugins")
    sys.path += [folder] if folder else []
    try:
        coverage.get_exclude_list()  # plugins can change that list, so it loads them first
    finally:
        if folder:
            del sys.path[-1 - sys.path[::-1].index(folder)]


def known_options(coverage: Coverage, *names: str) -> dict[str, Any]:
    """The values of those options that this release of coverage.py has."""
    from coverage.exceptions import ConfigError

    values = {}
    for name in names:
        try:
            values[name] = coverage.get_option(name)
        except ConfigError:
            continue
    return values


def _read_layer(folder: str, named: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that a folder's file sets: coverage.py's own, and those of the plugins that it names."""
    import warnings

    from coverage import Coverage

    for path in candidates(((folder, named),)):
        is_own = bool(named) or path.endswith(_OWN_FILES)
        names = _option_names(path, is_own)
        if names is None and named:
            raise ValueError(f"{named} cannot be read as a file of settings")
        if names is None or not (names or is_own):
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about options that it does not know
            found = Coverage(data_file=None, config_file=path)
        names += [name for group in _TOGETHER if known_options(found, *set(group) & set(names)) for name in group]
        options = known_options(found, *names)
        if options or is_own:
            sections = tuple(f"{plugin}:" for plugin in options.get("run:plugins", ()))
            plugin_options = {name: options.pop(name) for name in list(options) if name.startswith(sections)}
            return options, plugin_options
    return {}, {}


def _option_names(path: str, is_own: bool) -> list[str] | None:
    """Each "section:key" of coverage.py's in a file, or None if there is no such file.

    In a file of its own, a section needs no prefix.
    """
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError:
        return None
    prefix, keys = ("tool.coverage.", _toml_keys) if path.endswith(".toml") else ("coverage:", _ini_keys)
    try:
        names = [name for name in keys(content.decode("utf-8-sig")) if is_own or name.startswith(prefix)]
    except Exception as error:  # each parser has errors of its own
        raise ValueError(f"Couldn't read config file {path}: {error}") from None
    names = [name.removeprefix(prefix) for name in names]
    return ["paths" if name.startswith("paths:") else name for name in names]


def _ini_keys(text: str) -> Iterator[str]:
    from configparser import RawConfigParser

    parser = RawConfigParser()
    parser.read_string(text, "the file")
    return (f"{section}:{key}" for section in parser.sections() for key in parser.options(section))


def _toml_keys(text: str) -> Iterator[str]:
    def within(table: dict[str, Any], section: tuple[str, ...]) -> Iterator[str]:
        for key, value in table.items():
            yield f"{'.'.join(section)}:{key}"
            if isinstance(value, dict):
                yield from within(value, (*section, key))

    parser = __import__("tomllib" if sys.version_info >= (3, 11) else "tomli")  # as coverage.py and pytest choose
    return within(parser.loads(text), ())
