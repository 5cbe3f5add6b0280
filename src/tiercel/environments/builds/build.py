"""What is kept of one build of a package from a folder."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Way = Literal["editable", "copy", "wheel", "metadata"]
"""How a package is installed. Of a "metadata" one only the dependencies are, which its backend has to name."""
Aspect = Literal[
    "content",
    "signature",
    "kind",
    "listing",
    "tables",
    "version",
    "statements",
    "tags",
    "commit",
    "tracked",
    "variable",
]
"""What counts of an input. `states.py` has a function for each."""

MODULES, DATA, ALL = "modules", "data", "all"
"""Which entries of a listing count. A suffix such as ".c" can stand beside these."""
EXTENSIONS = (".so", ".pyd", ".dylib", ".dll")
PYTHON = (".py", ".pyi")
UNSTEADY = "unsteady"
"""The state of an input that changed as the build ran. Nothing ever has it."""


class Local(Struct, frozen=True):
    """A package that comes from a folder, which is given relative to the workspace."""

    name: str
    folder: str
    way: Way


class Input(Struct, array_like=True, gc=False):
    aspect: Aspect
    path: str
    detail: tuple[str, ...] | None = None
    """What the aspect needs to know, such as the entries of a listing that count."""
    state: str = ""
    """Empty for what is absent."""
    witness: str = ""
    """Is quick to look at, and proves the state unchanged while it is unchanged itself. Empty if there is none."""


class Build(Struct):
    local: Local
    interpreter: str
    settings: str
    """Stands for what Tiercel and uv gave the backend."""
    results: list[str]
    """Digests of what was installed. There are several if the same inputs were built to different bytes."""
    inputs: list[Input]
    products: list[Input]
    """The files that it wrote among the sources."""
    scripts: list[str]
    """The workspace's own code that it ran."""
