"""A task's outputs in the workspace: clearing them for a run, finding what it made, and restoring them.

Only a file that is wholly the task's work, and unchanged since, is ever replaced or removed.
"""

from __future__ import annotations

import copy
import filecmp
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel import git
from tiercel.agent import log
from tiercel.agent.observer.look import signature
from tiercel.cache.commands.entries import Entry, Output, Record
from tiercel.cache.commands.states import PathStates
from tiercel.config.model import CommandTask
from tiercel.store import Store
from tiercel.tree import above, real_path, relative, within

if TYPE_CHECKING:
    from tiercel.cache.commands.observed import Observed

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
        """The signature of all that lay among the outputs as the task began."""
        self._uncommitted: Collection[str] = ()
        self._leftovers: dict[str, bool] = {}
        """Those that are set aside, and whether the task had read each."""

    def are_those_of(self, entry: Entry) -> bool:
        states = self._states()
        output, others = states.output, {*entry.folders, *(states.name(str(path)) for path in self._task.outputs)}
        return (
            self._record.files == entry.outputs
            and all(output(name) == made for name, made in entry.outputs.items())
            and all(os.path.lexists(states.path(name)) for name in others - entry.outputs.keys())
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
            for name, mode in sorted(entry.folders.items(), reverse=True):
                (self._root / name).chmod(mode)
        except OSError as error:
            self._move(placed, self._root, scratch / "new")
            self._put_back(outdated, scratch / "old")
            raise OutputError(f"The outputs of {self._task.name} cannot be restored: {error}.") from None
        self._record.files, self._record.folders = entry.outputs, entry.folders
        return None if all(map(os.path.lexists, self._task.outputs)) else "one of its outputs is gone"

    def disown_tracked(self) -> None:
        """A file that git tracks is in a fresh checkout too, so from now on only the command itself may change it."""
        if not (files := self._record.files) or not (tracked := files.keys() & self._tracked):
            return
        edited = {name for name in tracked if self._is_edited(name)}
        self._uncommitted = edited and edited & git.tracked(self._root, self._task.outputs, "--modified")
        self._record.files = {name: made for name, made in files.items() if name not in tracked}

    def set_aside(self, spare: Path, kept: Path) -> None:
        """Moves what the task made last time to `spare`, so that it starts as in a fresh checkout.

        What may be the user's work goes to `kept` instead, which must outlast a killed run.
        """
        record, self._spare, self._kept = self._record, spare, kept
        self._refuse_links_out(record.files)
        if record.others is not None:  # what came during a killed run may be its work, or not
            others = {*record.others, *self._tracked}
            left = {name: state for name, state in self._scan() if name not in others}
            record.files = {name: Output("") for name in left if left[name] != "folder"} | record.files
            record.folders = {name: 0 for name in left if left[name] == "folder"} | record.folders
        self._earlier = copy.copy(record)
        for name in record.files:
            if os.path.lexists(self._root / name):
                self._move([name], self._root, kept if self._is_edited(name) else spare)
        if record.others is not None and record.kept_in:
            self._put_back(list(_files_in(self._root / record.kept_in)), self._root / record.kept_in)
        record.kept_in = relative(kept, self._root)
        for name in self._uncommitted:
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self._root / name, kept / name, follow_symlinks=False)
        self._remove_folders()
        for folder in self._task.folders:
            if not self._is_cargos(folder):
                folder.mkdir(parents=True, exist_ok=True)
        self._begin()

    def expected(self) -> list[str]:
        """The files that it made last time, and those that an earlier run without Tiercel may have made."""
        return [*self._earlier.files, *self._untracked()]

    def changed_in_place(self, observed: Observed) -> list[str]:
        """The files that were there before, and that it read and then changed."""
        read = (name for name in self._before if self._real(name) in observed.read_first)
        return [name for name in read if self._real(name) in observed.written and not self._is_as_before(name)]

    def set_leftovers_aside(self, observed: Observed, *, in_any_case: bool) -> bool:
        """Moves away the untracked files among its outputs, if it may have taken one for up to date, as make does.

        They are of a run without Tiercel, or else the user's. Returns whether it did.
        """
        names = [name for name in self._untracked() if os.path.lexists(self._root / name)]
        is_trusted = any(self._real(name) in observed.found and self._is_as_before(name) for name in names)
        if not (names and (is_trusted or in_any_case) and self._tracked.isdisjoint(self.changed_in_place(observed))):
            return False
        self.start_over(observed)
        self._leftovers |= {name: self._real(name) in observed.read_first for name in names}
        self._move(names, self._root, self._kept)
        self._begin()
        return True

    def put_users_files_back(self, observed: Observed, *, passed: bool) -> dict[str, bool]:
        """Those of the leftovers that it did not make again; after a failure, only those that it had read.

        Returns whether it had read each. With any, it has to start again.
        """
        due = (name for name, was_read in self._leftovers.items() if passed or was_read)
        if back := {name: self._leftovers[name] for name in due if not os.path.lexists(self._root / name)}:
            self.start_over(observed)
            self._record.users_files += self._put_back(back, self._kept)
            self._leftovers = {name: False for name in self._leftovers if name not in back and not passed}
            self._begin()
        return back

    def start_over(self, observed: Observed) -> None:
        """Removes what it was seen to make since it began."""
        for name, state in [] if observed.has_consumed_a_file() else sorted(self._scan(), reverse=True):
            if name in self._before:
                continue
            if state == "folder":
                with log.suppress(OSError):
                    (self._root / name).rmdir()
            elif self._real(name) in observed.written:
                (self._root / name).unlink()
        self._make_wanted_folders()

    def foreign(self, made: Collection[str] = ()) -> list[str]:
        """The files among the outputs that are not the task's, nor in `made`."""
        files = (name for name, state in self._scan() if state != "folder")
        return sorted(name for name in files if name not in self._record.files and name not in made)

    def collect(self, observed: Observed | None) -> list[str]:
        """After a run, notes in the record what it made. Returns the files that it changed, and are not its own.

        One that was there before becomes its own only if it was seen to replace that without reading it.
        """
        changed = {name: state for name, state in self._scan() if self._before.get(name) != state}
        files = [name for name, state in changed.items() if state != "folder"]
        own = [name for name in files if name not in self._before]
        if observed and observed.is_complete:  # someone else may have saved a file there meanwhile
            files = [name for name in files if self._real(name) in observed.written]
            own = [name for name in files if name not in self._before or self._real(name) not in observed.read_first]
            own = [] if observed.has_consumed_a_file() else own
        outputs = ((name, self._states().output(name)) for name in own)
        self._record.files = {name: found for name, found in outputs if found and any(found.content)}
        folders = sorted(name for name, state in changed.items() if state == "folder")
        self._record.folders = {name: stat.S_IMODE((self._root / name).stat().st_mode) for name in folders}
        self._record.others = None
        return [name for name in files if name not in self._record.files]

    def undo(self) -> None:
        """Puts back what was set aside and not made again."""
        earlier = self._earlier
        back = [name for place in (self._spare, self._kept) for name in self._put_back(earlier.files, place)]
        self._record.files |= {name: earlier.files[name] for name in back}
        self._record.folders = earlier.folders | self._record.folders

    def keep_removed(self, folder: Path) -> list[str]:
        """Moves there the earlier outputs that it did not make again, and returns them."""
        gone = (name for name in self._earlier.files if not os.path.lexists(self._root / name))
        self._move(names := [name for name in gone if os.path.lexists(self._spare / name)], self._spare, folder)
        return names

    def keep_edits(self) -> list[str]:
        """At the end. Returns the files of which `kept` has another version, and removes all else from there."""
        self._put_back(self._leftovers, self._kept)
        for name in list(_files_in(self._kept)):
            old, new = self._kept / name, self._root / name
            if old.is_file() and new.is_file() and filecmp.cmp(old, new, shallow=False):
                old.unlink()
        for folder, *_ in os.walk(self._kept, topdown=False):
            with log.suppress(OSError):
                os.rmdir(folder)
        return sorted(_files_in(self._kept))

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

    @cached_property
    def _tracked(self) -> set[str]:
        return git.tracked(self._root, self._task.outputs, "--recurse-submodules")

    def _begin(self) -> None:
        self._before = dict(self._scan())
        self._record.others = list(self._before)
        self._make_wanted_folders()

    def _make_wanted_folders(self) -> None:
        for name in self._record.wanted_folders:
            if self._root / name in self._task.outputs and not os.path.lexists(self._root / name):
                (self._root / name).mkdir(parents=True)

    def _untracked(self) -> list[str]:
        """The files that were there as it began, and of which it is not known whose they are."""
        files = (name for name, state in self._before.items() if state != "folder")
        return [name for name in files if name not in self._record.users_files and name not in self._tracked]

    def _is_cargos(self, folder: Path) -> bool:
        """cargo marks `target/` as a cache only if it makes that folder itself."""
        tops = (top for top in (folder, *folder.parents) if top.name == "target" and not top.exists())
        return any(top.with_name("Cargo.toml").exists() for top in tops)

    def _is_edited(self, name: str) -> bool:
        found = self._states().output(name)
        return found is not None and found.content != self._record.files[name].content

    def _is_as_before(self, name: str) -> bool:
        return signature(str(self._root / name)) == self._before[name]

    def _real(self, name: str) -> str:
        """The path by which the observer knows it."""
        folder, last = os.path.split(self._root / name)
        return os.path.join(real_path(folder, self._root), last)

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


def _files_in(folder: Path) -> Iterator[str]:
    return (relative(os.path.join(inner, name), folder) for inner, _, names in os.walk(folder) for name in names)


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
