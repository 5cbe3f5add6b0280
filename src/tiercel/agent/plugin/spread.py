"""Sets up the plugin in each worker of pytest-xdist, so that they all write to the session's record.

It is loaded with `-p`, since the workers are given pytest's arguments but not its plugin objects.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from ..children import dump_stacks, read_config
from ..record import VARIABLE
from .main import SessionPlugin

if TYPE_CHECKING:
    from ..protocol import ChildConfig


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """The first hook that a plugin gets, so it comes before any conftest.py reads the worker's variables."""
    if name := os.environ.get("PYTEST_XDIST_WORKER"):
        inbox = os.environ[VARIABLE]
        config = read_config(inbox)
        os.environ.update(_variables_by_worker(config)[name])
        dump_stacks(config)
        plugin = SessionPlugin(inbox, config["run"], config["pytest"], name)
        pluginmanager.register(plugin)
        pluginmanager.register(_Worker(plugin))


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_setupnodes(specs: list[Any]) -> None:
    """Gives each worker a name that no other batch has. Plugins name a database after it."""
    for spec, name in zip(specs, _variables_by_worker(read_config(os.environ[VARIABLE])), strict=True):
        spec.id = name


def _variables_by_worker(config: ChildConfig) -> dict[str, dict[str, str]]:
    return {f"gw{variables['TIERCEL_WORKER']}": variables for variables in config["pytest"]["workers"]}


class _Worker:
    """Begins and ends the worker's part of the record."""

    def __init__(self, plugin: SessionPlugin) -> None:
        self._plugin = plugin

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._plugin.begin({"kind": "run", "name": "", "files": []}, session.config, 0.0, "")
        yield

    def pytest_unconfigure(self) -> None:
        self._plugin.end(self._plugin.changed_status)
