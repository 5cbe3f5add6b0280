"""What the tests of pytest's sessions share."""

import json
import subprocess
import sys

from support.workspace import environment

TWO_WORKERS = "[tool.tiercel.footprints.safe]\nworkers = 2"
LOG = "def log(text):\n    with open('log', 'a') as file:\n        print(text, file=file)\n"
"""Source of a function that notes an event in the workspace's file `log`."""


def plain(workspace, *arguments):
    """Plain pytest's exit code."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:schemathesis", *arguments]
    return subprocess.run(command, cwd=workspace.root, env=environment(PYTHONPATH="src"), timeout=120).returncode


def logged(workspace):
    """The events so far, which are then forgotten."""
    lines = workspace.read("log").splitlines()
    (workspace.root / "log").unlink()
    return lines


def sessions(run, batch=1):
    """The files of each result, by their last names, with a star where that was reused."""
    pieces = json.loads((run.folder / f"results/batch-{batch:03}.json").read_text())["pieces"]
    return sorted(
        "+".join(name.rpartition("/")[2] for name in piece.get("files") or [piece["name"]])
        + "*" * piece.get("cached", 0)
        for piece in pieces
        if not piece["name"].startswith("(")
    )
