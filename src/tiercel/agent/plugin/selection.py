"""Where a session starts collecting: the project's own paths, whatever else `addopts` names."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection
from fnmatch import fnmatch
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest


def starts(config: pytest.Config, settings: dict[str, Any]) -> list[str]:
    own: list[str] = settings["paths"] or config.args
    if settings["paths"] and (typed := _paths_among(config, settings["added"])):
        inside = [one for one in typed if any(_below(_path(config, one), _path(config, top)) for top in own)]
        return inside + [top for top in own if any(_below(_path(config, top), Path(one)) for one in typed)]
    return [one for one in own if not _ignored(config, Path(one))] if settings["discovered"] else own


def leading_to(config: pytest.Config, arguments: list[str], route: Collection[str]) -> list[str]:
    """Those that can hold one file, which is given with its folders."""
    return arguments if config.getoption("pyargs") else [one for one in arguments if str(_path(config, one)) in route]


def usual_starts(config: pytest.Config, settings: dict[str, Any]) -> list[str]:
    """Where `pytest` with no arguments would start."""
    given = {*settings["paths"], *config._parser.parse_known_args(settings["added"]).file_or_dir}
    if named := [str(_path(config, one)) for one in config.option.file_or_dir if one not in given]:
        return named
    patterns = (os.path.join(glob.escape(str(config.rootpath)), one) for one in config.getini("testpaths"))
    found = [os.path.normpath(path) for pattern in patterns for path in glob.glob(pattern, recursive=True)]
    return found or [str(config.invocation_params.dir)]


def _paths_among(config: pytest.Config, arguments: list[str]) -> list[str]:
    named = config._parser.parse_known_args(arguments).file_or_dir if arguments else []
    return [os.path.normpath(config.invocation_params.dir / one) for one in named]


def _path(config: pytest.Config, argument: str) -> Path:
    return Path(os.path.normpath(config.invocation_params.dir / argument.partition("::")[0]))


def _below(path: Path, top: Path) -> bool:
    return path == top or top in path.parents


def _ignored(config: pytest.Config, path: Path) -> bool:
    """pytest applies `--ignore` and `collect_ignore` to no path that it is handed, nor to those above one."""
    above = [folder for folder in (path, *path.parents) if config.invocation_params.dir in folder.parents]
    # The hook reads these two lists only for a folder that pytest has entered.
    conftests = [vars(one) for one in config.pluginmanager.get_plugins() if isinstance(one, ModuleType)]
    patterns = [
        os.path.normpath(os.path.join(os.path.dirname(module["__file__"]), one))
        for module in conftests
        for one in (*module.get("collect_ignore", ()), *module.get("collect_ignore_glob", ()))
    ]
    return any(
        config.hook.pytest_ignore_collect(collection_path=folder, config=config)
        or any(fnmatch(str(folder), pattern) for pattern in patterns)
        for folder in above
    )
