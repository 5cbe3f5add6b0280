"""A task's outputs in the workspace: clearing them for a run, finding what it made, and restoring them.

Only a file that is wholly the task's work, and unchanged since, is ever replaced or removed.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from tiercel.agent import log
from tiercel.agent.observer.look import signature
from tiercel.cache.commands.entries import Entry, Output, Record
from tiercel.cache.commands.states import PathStates
from tiercel.config.model import CommandTask
from tiercel.store import Store
from tiercel.tree import above, relative, within

_CHUNK = 8 << 20
"""A file is stored in parts of this many bytes, so that its size does not decide the runner's memory."""


class OutputError(Exception):
    """The task fails, with this message."""


class Outputs:
    def __init__(self, root: Path, task: CommandTask, record: Record, states: Callable[[], PathStates]) -> None:
        self._root = root
        self._task = task
        self._record = record
        self._states = states
        self._before: dict[str, str] = {}

    def are_those_of(self, entry: Entry) -> bool:
        output = self._states().output
        return (
            self._record.files == entry.outputs
            and all(output(name) == made for name, made in entry.outputs.items())
            and all(map(os.path.lexists, (*self._task.outputs, *(self._root / name for name in entry.folders))))
        )

    def obstacle(self, entry: Entry) -> str | None:
        """Why the task has to run, since a restore would overwrite a file that is not its own. Raises for an edit."""
        output, owned = self._states().output, self._record.files
        self._refuse_links_out([*entry.outputs, *entry.folders, *owned])
        for name in (*owned, *entry.outputs):
            allowed = (each.content for each in (owned.get(name), entry.outputs.get(name)) if each)
            if (found := output(name)) and found.content not in allowed:
                if name not in owned:
                    return f"{name} is in the way of its stored output"
                raise OutputError(
                    f"{name} was edited since the task {self._task.name} made it, and the cache would overwrite that. "
                    f"Move the edit to its source, or run `tiercel run {self._task.name} --fresh`."
                )
        return None

    def restore(self, entry: Entry, store: Store, scratch: Path) -> str | None:
        """Puts an entry's outputs in place, all or none. If that cannot be done, returns why the task has to run."""
        if obstacle := self.obstacle(entry):
            return obstacle
        now = {name: self._states().output(name) for name in (*self._record.files, *entry.outputs)}
        due = {name: made for name, made in entry.outputs.items() if now[name] != made}
        for name in due:
            if not _fetch(store, entry.outputs[name], scratch / "new" / name):
                return f"the cache no longer holds {name}"
        outdated = [name for name, found in now.items() if found and (name in due or name not in entry.outputs)]
        placed = []
        try:
            self._move(outdated, self._root, scratch / "old")
            self._remove_folders()
            for folder in (*self._task.folders, *(self._root / name for name in entry.folders)):
                folder.mkdir(parents=True, exist_ok=True)
            for name in due:
                self._move([name], scratch / "new", self._root)
                placed.append(name)
        except OSError as error:
            self._move(placed, self._root, scratch / "new")
            self._put_back(outdated, scratch / "old")
            raise OutputError(f"The outputs of {self._task.name} cannot be restored: {error}.") from None
        self._record.files, self._record.folders = entry.outputs, entry.folders
        return None if all(map(os.path.lexists, self._task.outputs)) else "one of its outputs is gone"

    def edited(self) -> list[str]:
        """The files that differ from what the task made. What came during a killed run may be its work, or not."""
        record = self._record
        self._refuse_links_out(record.files)
        if record.others is not None:
            others = set(record.others)
            left = {name: state for name, state in self._scan() if name not in others}
            record.files = {name: Output("") for name in left if left[name] != "folder"} | record.files
            record.folders = sorted({*record.folders, *(name for name in left if left[name] == "folder")})
        now = ((name, self._states().output(name)) for name in record.files)
        return [name for name, found in now if found and found.content != record.files[name].content]

    def set_aside(self, scratch: Path) -> None:
        """Moves what the task made last time to `scratch`, so that it starts as in a fresh checkout."""
        self._move([name for name in self._record.files if os.path.lexists(self._root / name)], self._root, scratch)
        self._remove_folders()
        for folder in self._task.folders:
            folder.mkdir(parents=True, exist_ok=True)
        self._before = dict(self._scan())
        self._record.others = list(self._before)
        self._make_wanted_folders()

    def _make_wanted_folders(self) -> None:
        for name in self._record.wanted_folders:
            if self._root / name in self._task.outputs and not os.path.lexists(self._root / name):
                (self._root / name).mkdir(parents=True)

    def start_over(self) -> None:
        """Removes what has appeared since `set_aside`."""
        for name, state in sorted(self._scan(), reverse=True):
            if name not in self._before:
                (shutil.rmtree if state == "folder" else os.unlink)(self._root / name)
        self._make_wanted_folders()

    def foreign(self, made: Collection[str] = ()) -> list[str]:
        """The files among the outputs that are not the task's, nor in `made`."""
        files = (name for name, state in self._scan() if state != "folder")
        return sorted(name for name in files if name not in self._record.files and name not in made)

    def collect(self, is_overwritten: Callable[[str], bool]) -> list[str]:
        """After a run, notes in the record what it made. Returns the files that were there before, and that it changed.

        Such a file becomes its own only if it `is_overwritten`, that is, replaced without having been read.
        """
        changed = {name: state for name, state in self._scan() if self._before.get(name) != state}
        files = [name for name, state in changed.items() if state != "folder"]
        own = [name for name in files if name not in self._before or is_overwritten(str(self._root / name))]
        outputs = ((name, self._states().output(name)) for name in own)
        self._record.files = {name: found for name, found in outputs if found and any(found.content)}
        self._record.folders = sorted(name for name, state in changed.items() if state == "folder")
        self._record.others = None
        return [name for name in files if name not in self._record.files]

    def undo(self, earlier: Record, scratch: Path) -> None:
        """After a failure, puts back what was set aside and not made again."""
        back = self._put_back(earlier.files, scratch)
        self._record.files |= {name: earlier.files[name] for name in back}
        self._record.folders = sorted({*self._record.folders, *earlier.folders})

    def check(self) -> None:
        for path in self._task.outputs:
            if not os.path.lexists(path):
                name = relative(path, self._root)
                raise OutputError(f"The task {self._task.name} passed, but did not make its output {name}.")
        self._refuse_links_out(())

    def store(self, store: Store) -> bool:
        """Returns whether any of them names the workspace's own path."""
        root = os.fsencode(self._root)
        names_root = False
        for name, made in self._record.files.items():
            if made.link:
                names_root |= root in os.fsencode(made.link)
                continue
            with (self._root / name).open("rb") as file:
                end = b""
                for number, part in enumerate(iter(lambda: file.read(_CHUNK), b"")):
                    names_root |= root in part or root in end + part[: len(root)]
                    end = part[-len(root) :]
                    if not store.has(*(key := ("output", made.digest, str(number)))):
                        store.put(*key, value=part)
        return names_root

    def _scan(self) -> Iterator[tuple[str, str]]:
        """The name and the signature of all that is among the outputs. It follows no link."""
        waiting = list(map(str, self._task.outputs))
        while waiting:
            path = waiting.pop()
            if os.path.islink(path):
                yield relative(path, self._root), f"link {os.lstat(path).st_ctime_ns}"
            elif state := signature(path):
                yield relative(path, self._root), state
                if state == "folder":
                    waiting += (entry.path for entry in os.scandir(path) if entry.name != "__pycache__")

    def _refuse_links_out(self, names: Iterable[str]) -> None:
        parents = {os.path.dirname(name) for name in names}
        for path in (*self._task.outputs, *(self._root / parent for parent in parents)):
            place = path.parent if path in self._task.outputs and not path.is_dir() else path
            if not within(real := os.path.realpath(place), [self._root]):
                raise OutputError(
                    f"The output {relative(path, self._root)} of the task {self._task.name} leads out of the "
                    f"workspace, to {real}."
                )

    def _remove_folders(self) -> None:
        """Those that it made, once they are empty. Bytecode goes too, since Python could take it for the new files'."""
        parents = {os.path.dirname(name) for name in self._record.files if name.endswith(".py")}
        for name in sorted({*self._record.folders, *parents}, reverse=True):
            shutil.rmtree(self._root / name / "__pycache__", ignore_errors=True)
            if name in self._record.folders:
                with log.suppress(OSError):
                    (self._root / name).rmdir()

    def _put_back(self, names: Iterable[str], scratch: Path) -> list[str]:
        back = []
        for name in names:
            is_free = not any(os.path.isfile(self._root / folder) for folder in above(name))
            if is_free and os.path.lexists(scratch / name) and not os.path.lexists(self._root / name):
                self._move([name], scratch, self._root)
                back.append(name)
        return back

    @staticmethod
    def _move(names: Iterable[str], source: Path, target: Path) -> None:
        for name in names:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source / name, target / name)


def _fetch(store: Store, made: Output, target: Path) -> bool:
    target.parent.mkdir(parents=True, exist_ok=True)
    if made.link:
        target.symlink_to(made.link)
        return True
    digest = hashlib.sha256()
    with target.open("wb") as file:
        for number in range(-(-made.size // _CHUNK)):
            digest.update(part := store.get("output", made.digest, str(number)) or b"")
            file.write(part)
    target.chmod(made.mode & 0o777)
    return digest.hexdigest() == made.digest
