"""`tiercel package`: whether a product is active, and declaring its pins."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from tiercel import files
from tiercel.config.model import Workspace
from tiercel.config.products import with_products
from tiercel.errors import TiercelError, explained
from tiercel.graph.cancellation import Signals
from tiercel.output.terminal import Terminal
from tiercel.release.deploys import check_declared


def show(workspace: Workspace, name: str) -> None:
    check_declared(name, workspace.config.products, "product")
    terminal, product, reason = Terminal(sys.stdout), workspace.config.products[name], workspace.products[name]
    terminal.say("Product", name)
    terminal.say("Owns", ", ".join(product.owns) or "nothing")
    terminal.say("Pins", ", ".join(product.pins) or "none")
    terminal.say(*(("Inactive", reason, "yellow") if reason else ("Active", "its projects run", "green")))


def install(workspace: Workspace, name: str) -> None:
    """Declares a product's pins. pyproject.toml and the lock change together, or neither does."""
    from tiercel.environments.indexes.mirrors import check_lockable
    from tiercel.release import pinning

    check_declared(name, workspace.config.products, "product")
    terminal, signals, pins = Terminal(sys.stdout), Signals(), workspace.config.products[name].pins
    if absent := with_products(workspace, [name]).products[name]:
        raise TiercelError(f"Nothing was changed: {absent}.")
    check_lockable(workspace.root, pins)
    manifest, lock = (workspace.root / "pyproject.toml").resolve(), workspace.root / "uv.lock"
    with explained(), signals.handled():
        before = {
            path: (path.read_bytes(), path.stat().st_mode) for path in (manifest, lock.resolve()) if path.exists()
        }
        content, mode = before[manifest]
        edited = pinning.with_pins(content, name, pins) if workspace.products[name] else content
        try:
            with signals.raising():
                if edited != content:
                    _write(manifest, edited, mode)
                if lock.exists():
                    pinning.relock(workspace.root, "uv.lock", "pyproject.toml and uv.lock are as they were.")
        except BaseException:
            for path, (content, mode) in before.items():
                if path.read_bytes() != content:
                    _write(path, content, mode)
            raise
    if edited != content:
        terminal.say("Declared", f"{', '.join(pins)} in pyproject.toml")
    if lock.exists():
        terminal.say("Locked", "uv.lock is up to date")
    terminal.say("Active", name, "green")


def _write(path: Path, content: bytes, mode: int) -> None:
    with files.replacing(path) as file:
        os.chmod(file.name, mode)
        file.write(content)
