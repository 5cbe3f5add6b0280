"""The lines that a change added or rewrote.

git compares plain copies in a folder of their own. There no setting, attribute or odd name can bear on its answer,
lines are numbered as Python numbers them, and a file that was moved without `git add` is still a rename.
"""

from __future__ import annotations

import codecs
import io
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from tiercel import git
from tiercel.changes.history import answer, changed_paths, empty_tree, locate
from tiercel.errors import TiercelError

_DIFF = (
    "-c", f"core.attributesFile={os.devnull}", "diff", "--no-index", "--text", "--unified=0", "--inter-hunk-context=0",
    "--find-renames", "-l0", "--diff-algorithm=myers", "--indent-heuristic", "--no-prefix", "--no-color",
    "--no-ext-diff", "--no-textconv", "old", "new",
)  # fmt: skip
_MARK = re.compile(rb"^diff --git \w+/\d+ \w+/(\d+)$|^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class Edit(Struct):
    """How the lines of one file changed."""

    lines: set[int] = set()
    """Those that are new or rewritten."""
    cuts: set[int] = set()
    """Those after which lines were only removed; 0 for the top."""


def edits(root: Path, since: str, wanted: Callable[[str], bool]) -> dict[str, Edit]:
    """How each wanted file that is there now differs from the commit `since`, those in submodules too.

    Names are as `changed_paths` gives them. Line endings and a BOM are no change.
    """
    changed = changed_paths(root, since)
    found: dict[str, Edit] = {}
    for name in changed:
        if (root / name / ".git").exists() and not (root / name).is_symlink():
            found |= _in_submodule(root, since, name, wanted)
    names = list(filter(wanted, changed))
    if not names:
        return found
    with tempfile.TemporaryDirectory(prefix="tiercel-diff-") as folder:
        old, new = Path(folder, "old"), Path(folder, "new")
        old.mkdir()
        new.mkdir()
        for number, (name, before) in enumerate(zip(names, _contents(root, since, names), strict=True)):
            if before is not None:
                (old / str(number)).write_bytes(_plain(before))
            if (root / name).is_file():
                (new / str(number)).write_bytes(_plain((root / name).read_bytes()))
                found[name] = Edit()
        marks = _MARK.findall(_compare(Path(folder)))
    edit = Edit()
    for file_number, start, count in marks:
        if file_number:
            edit = found.get(names[int(file_number)], Edit())
        elif count == b"0":
            edit.cuts.add(int(start))
        else:
            edit.lines.update(range(int(start), int(start) + int(count or 1)))
    return found


def _in_submodule(root: Path, since: str, name: str, wanted: Callable[[str], bool]) -> dict[str, Edit]:
    """A submodule's edits since the commit that it was at. If it is new, or lacks that commit, every line is new."""
    inner = root / name
    pinned = (git.ask(root, "rev-parse", "--verify", "--quiet", f"{since}:./{name}") or "").strip()
    if not pinned or git.ask(inner, "cat-file", "-e", pinned) is None:
        pinned = empty_tree(inner)
    found = edits(inner, pinned, lambda path: wanted(f"{name}/{path}"))
    return {f"{name}/{path}": edit for path, edit in found.items()}


def _plain(content: bytes) -> bytes:
    return b"".join(line + b"\n" for line in content.removeprefix(codecs.BOM_UTF8).splitlines())


def _contents(root: Path, since: str, names: list[str]) -> list[bytes | None]:
    """What each file held in that commit."""
    top, prefix = locate(root)
    blobs = {}
    for entry in answer(top, "ls-tree", "-r", "-z", since).split(b"\0"):
        if entry.startswith(b"100"):
            facts, _, path = entry.partition(b"\t")
            blobs[os.path.normpath(os.fsdecode(path))] = facts.split()[2]
    ids = [blobs.get(os.path.normpath(prefix + name)) for name in names]
    stream = io.BytesIO(answer(top, "cat-file", "--batch", feed=b"".join(id + b"\n" for id in ids if id)))
    found: list[bytes | None] = []
    for name, id in zip(names, ids, strict=True):
        size = stream.readline().split()[-1] if id else None
        if size == b"missing":
            raise TiercelError(f"git does not have {name} as it was in {since[:12]}. Run: git fetch --refetch")
        found.append(None if size is None else stream.read(int(size) + 1)[:-1])
    return found


def _compare(folder: Path) -> bytes:
    bare = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    bare |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    done = git.run(folder, *_DIFF, environ=bare | {"GIT_CEILING_DIRECTORIES": str(folder.resolve().parent)})
    if done.returncode != bool(done.stdout):
        raise TiercelError(f"git cannot compare the changed files: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
