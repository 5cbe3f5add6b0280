"""Keeps tests to the loopback network, and secrets out of their ids."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from ..compat import pytest_internals
from ..record import mask
from .cases import Cases


class LoopbackOnly:
    """Under `network = "loopback"`, fails whatever test was running during a forbidden attempt."""

    def __init__(self, inbox: str) -> None:
        from .. import network  # it imports `socket`

        self._network = network
        self._inbox = inbox
        self._worker = os.environ.get("PYTEST_XDIST_WORKER", "")
        network.guard(inbox)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if not outcome.excinfo and (tried := self._network.attempts(self._inbox, self._worker)):
            report, why = outcome.get_result(), f"It tried to {', and to '.join(tried[:5])}, {self._network.RULE}."
            if report.failed:
                report.sections.append(("network", why))
            else:
                vars(report).pop("wasxfail", None)
                report.outcome, report.longrepr = "failed", why


class SecretIds:
    """Masks the secrets in the names of tests as they are collected, so that no report or cache holds one."""

    def __init__(self, cases: Cases) -> None:
        self._masked_ids = cases.masked_ids

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if mask is None or outcome.excinfo:
            return
        children = outcome.get_result().result
        nodes = [node for node in children if not isinstance(node, pytest.File) and "::" in node.nodeid]
        taken = Counter(node.name for node in nodes)
        for node in nodes:
            # A function's own name is in the source, and a secret such as "postgres" must not change it.
            fixed = node.name.partition("[")[0] if isinstance(node, (pytest.Function, pytest.Class)) else ""
            if (name := fixed + mask(node.name[len(fixed) :])) != node.name:
                taken[name] += 1
                name += f"-{taken[name]}" if taken[name] > 1 else ""
            if name != node.name or collector.nodeid in self._masked_ids:
                self._rename(node, name, collector)

    def _rename(self, node: pytest.Item | pytest.Collector, name: str, parent: pytest.Collector) -> None:
        nodeid = node.nodeid.removesuffix(node.name) + name
        if parent.nodeid in self._masked_ids:
            nodeid = self._masked_ids[parent.nodeid] + nodeid.removeprefix(parent.nodeid)
        node.name = name
        if pytest_internals.set_node_id(node, nodeid):
            return
        # pytest keeps the secret in its id. So the record gets the masked id, and pytest's cache gets no ids at all.
        if not self._masked_ids and (cache := getattr(node.config, "cache", None)):
            store = cache.set
            cache.set = lambda key, value: None if key.startswith("cache/") else store(key, value)
        self._masked_ids[node.nodeid] = nodeid
