"""Learns from Linux what a tree of processes reads, probes, lists, writes, runs and connects to.

A seccomp filter holds each system call that names a path or an address. A listener notes it, and lets it go on.
The result is an `Accesses` (see `protocol.py`). The keeper starts an `Observation`; all others use `wrapped`.
"""

from __future__ import annotations

import os
import sys


def wrapped(command: list[str], report: os.PathLike[str]) -> list[str]:
    """A command line that runs `command` observed, with the same streams and exit code, and writes `report`.

    Where it cannot be observed, it runs as usual, and the report is absent or `incomplete`. If observing hinders it,
    it is run again unobserved, so the report is never `hindered`. Give it no pipe as its standard input.
    """
    if sys.platform != "linux":
        return command
    boot = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "boot.py")
    return [sys.executable, "-I", "-S", boot, "syscalls.wrapper", os.path.abspath(report), *command]
