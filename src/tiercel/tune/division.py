"""How a project's tests are divided among processes: the part of its configuration that tuning decides."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

from tiercel.config.model import Project
from tiercel.tasks.ties import merged


class Tie(Struct, frozen=True):
    """Files that have to share a session. One file by itself is to share it with no other."""

    files: frozenset[str]
    cause: str = ""
    """Empty for one that the configuration had already."""


class Division(Struct, frozen=True):
    """With the defaults, each file has a process of its own, and they run side by side."""

    parallel: bool = True
    isolation: Literal["file", "project"] = "file"
    ties: tuple[Tie, ...] = ()
    split: dict[str, tuple[str, ...]] = {}
    start_first: tuple[str, ...] = ()
    max_groups: int | Literal["none"] = "none"
    cause: str = ""
    """Why it is not parallel, or not divided by file."""

    @classmethod
    def finest(cls, project: Project) -> Division:
        """The project's own groups stay, since they may rest on more than a trial shows."""
        return cls(ties=tuple(Tie(frozenset(group)) for group in project.together))

    @classmethod
    def one_session(cls, cause: str = "", *, spread: bool = False) -> Division:
        return cls(spread, "project", cause=cause)

    @property
    def groups(self) -> list[set[str]]:
        return merged(set(tie.files) for tie in self.ties)

    def group_of(self, file: str) -> frozenset[str]:
        return frozenset(next((group for group in self.groups if file in group), [file]))

    def tied(self, files: Iterable[str], cause: str) -> Division:
        tie = Tie(frozenset(files), cause)
        if any(tie.files <= group for group in self.groups):
            return self
        return structs.replace(self.unsplit(tie.files), ties=(*self.ties, tie))

    def unsplit(self, files: frozenset[str]) -> Division:
        return structs.replace(self, split={file: self.split[file] for file in self.split if file not in files})

    def applied_to(self, project: Project) -> Project:
        return structs.replace(
            project,
            parallel=self.parallel,
            isolation=self.isolation,
            together=tuple(tuple(sorted(tie.files)) for tie in self.ties),
            split=self.split,
            start_first=self.start_first,
            max_groups=self.max_groups,
        )
