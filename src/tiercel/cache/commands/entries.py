"""What is stored of a task: its passes in the cache, and in the workspace a record of what it left there."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Access = Literal["read", "stat", "probe", "list", "cached", "left"]
"""How a path was used.

What is "cached" lies in a tool's cache, and counts only while it is there. What is "left" may be a product that the
task left in such a cache, and must be that very file.
"""
Inputs = dict[Access, dict[str, str]]
"""For each kind of access, the state of each path. Paths in the workspace are relative to it."""


class Output(Struct, frozen=True, array_like=True, gc=False):
    """A file or a symbolic link that a task made."""

    digest: str
    """Empty for a link."""
    size: int = 0
    mode: int = 0
    link: str = ""

    @property
    def content(self) -> tuple[str, str]:
        return self.digest, self.link


class Entry(Struct, frozen=True):
    """One pass."""

    key: dict[str, str]
    """What the configuration and the host contribute, by the words that `why` uses for each."""
    salt: str
    variables: dict[str, bytes]
    """A salted digest of each value."""
    inputs: Inputs
    shared: str
    """The address of its inputs outside the workspace, which many tasks have in common."""
    declared: dict[str, str]
    """The state of each file that its `inputs` name."""
    outputs: dict[str, Output]
    folders: dict[str, int]
    """The mode of each that it made among its outputs."""
    log: str
    attachment: bytes
    """Whatever else its kind of task has to give back, such as a delegate's cases."""
    host: str = ""
    """Set if it asked the kernel about this host."""
    root: str = ""
    """Set if an output names the workspace's own path, or if it rests on a tool's cache there."""
    foreign: list[str] | None = None
    """The files among its outputs that it did not make, if it would have noticed one more."""
    neighbours: list[str] = []
    """Other tasks' outputs that it does not need, but came upon in a listing and could have taken for its inputs."""


class Index(Struct):
    entries: list[Entry] = []
    """The latest first."""
    unstored: str = ""
    """Why its last pass is not among them."""


class Record(Struct):
    """What a task has left in this workspace."""

    files: dict[str, Output] = {}
    """Those that are wholly its work, and so may be replaced or removed while they are unchanged."""
    folders: dict[str, int] = {}
    users_files: list[str] = []
    """The files among its outputs that it uses, and was seen not to make."""
    wanted_folders: list[str] = []
    """The outputs that its command fails without, since it writes into them and does not make them."""
    others: list[str] | None = None
    """While it runs, and so after a killed run: what lay among its outputs as it began."""
    kept_in: str = ""
    """Where its last run set aside what may be the user's."""
    has_failed: bool = False
    """Whether its last run did not pass. No earlier pass counts then, even in a cache that cannot be written."""
    hindrance: str = ""
    """Why its commands had to start again, unobserved."""
    hindered_runs: int = 0
    """How many runs in a row went unobserved for that."""


class Fed(Struct):
    """What the caches of a task's tools may rest on."""

    caches: set[str] = set()
    """Those in which it has written."""
    inputs: Inputs = {}
    """Those of all its runs since the caches were empty, as its last run left them."""
    trusted_until: float = 0.0
    """A tool that goes by times may miss an edit that is dated earlier."""
