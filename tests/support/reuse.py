"""What a run reused, and what `tiercel why` says of the next."""

import json
import os
from pathlib import PurePosixPath

COLLECTION = "(collection)"


def _short(name):
    return PurePosixPath(name).stem.removeprefix("test_")


def pieces(run):
    batches = (json.loads(path.read_text()) for path in sorted(run.folder.glob("results/*.json")))
    return {
        _short(piece["name"]): piece for batch in batches for piece in batch["pieces"] if piece["name"] != COLLECTION
    }


def ran(run):
    return {name for name, piece in pieces(run).items() if not piece.get("cached")}


def failed(run):
    return {name for name, piece in pieces(run).items() if piece["status"] != "passed"}


def reasons(workspace, *arguments, **options):
    """Why each test file would run."""
    projects = workspace.tiercel("why", "--json", *arguments, **options).json["projects"]
    return {
        _short(piece["name"]): piece["unstored"] or piece["reason"]
        for project in projects
        for piece in project["pieces"]
        if not piece["reused"] and piece["name"] != COLLECTION
    }


def edit(workspace, name, old, new):
    text = workspace.read(name)
    assert old in text
    (workspace.root / name).write_text(text.replace(old, new))


def edit_unnoticed(workspace, name, old, new):
    """Keeps the file's size and time, so that Python would trust its old bytecode."""
    before = (path := workspace.root / name).stat()
    edit(workspace, name, old, new)
    assert path.stat().st_size == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def measured(workspace):
    return json.loads(workspace.read("coverage/coverage-final.json"))["files"], workspace.read("coverage/lcov.info")
