"""Loaded with `-p` where pytest-xdist spreads a piece, so that each of its workers writes to the piece's record.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from ..process.children import read_settings
from ..process.session import dump_stacks_on_signal
from ..record import VARIABLE
from .main import Piece


class Worker:
    def __init__(self, piece: Piece) -> None:
        self._piece = piece

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._piece.begin({"name": "", "kind": "run"}, session.config, 0.0, "")
        yield

    def pytest_unconfigure(self) -> None:
        self._piece.end(0)


def _by_name(settings: dict[str, Any]) -> dict[str, dict[str, str]]:
    return {f"gw{variables['TIERCEL_WORKER']}": variables for variables in settings["pytest"]["workers"]}


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_setupnodes(specs: list[Any]) -> None:
    """pytest-xdist counts from gw0 in every session. Plugins name a database by that, which batches would share."""
    for spec, name in zip(specs, _by_name(read_settings(os.environ[VARIABLE])), strict=True):
        spec.id = name


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """The first hook that a plugin gets, so before any conftest.py reads the worker's variables."""
    if name := os.environ.get("PYTEST_XDIST_WORKER"):
        inbox = os.environ[VARIABLE]
        settings = read_settings(inbox)
        os.environ.update(_by_name(settings)[name])
        dump_stacks_on_signal(settings)
        piece = Piece(inbox, settings["run"], settings["pytest"], name)
        pluginmanager.register(piece)
        pluginmanager.register(Worker(piece))
