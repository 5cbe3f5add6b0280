"""What is stored of a task: its passes in the cache, and in the workspace a record of what it left there."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Access = Literal["read", "stat", "probe", "list", "cached"]
"""How a path was used. What is "cached" lies in a tool's cache, and counts only while it is there."""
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
    folders: list[str]
    """Those that it made among its outputs, the outermost first."""
    log: str
    attachment: bytes
    """Whatever else its kind of task has to give back, such as a delegate's cases."""
    host: str = ""
    """Set if it asked the kernel about this host."""
    root: str = ""
    """Set if an output names the workspace's own path."""
    foreign: list[str] | None = None
    """The files among its outputs that it did not make, if it would have noticed one more."""


class Index(Struct):
    entries: list[Entry] = []
    """The latest first."""
    unstored: str = ""
    """Why its last pass is not among them."""


class Record(Struct):
    """What a task has left in this workspace."""

    files: dict[str, Output] = {}
    """Those that are wholly its work, and so may be replaced or removed while they are unchanged."""
    folders: list[str] = []
    wanted_folders: list[str] = []
    """The outputs that its command fails without, since it writes into them and does not make them."""
    others: list[str] | None = None
    """While it runs, and so after a killed run: what lay among its outputs as it began."""
    has_failed: bool = False
    """Whether its last run did not pass. No earlier pass counts then, even in a cache that cannot be written."""
    hindrance: str = ""
    """Why its commands had to start again, unobserved."""
    hindered_runs: int = 0
    """How many runs in a row went unobserved for that."""
    tool_caches: set[str] = set()
    """The folders in the workspace in which its tools keep results."""
    fed: dict[str, tuple[int, int, str]] = {}
    """For each file that those results may come from: its size, its time in whole seconds, and its digest."""
