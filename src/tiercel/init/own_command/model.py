"""A command that runs tests, with what was installed and set before it."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct

Runner = Literal["pytest", "unittest", "django"]
UNKNOWN = "\u2047"
"""Stands in a word for a part that only running the command would tell."""


class Installed(Struct):
    """What is installed before a command."""

    requirements: list[tuple[Path, str]] = []
    """Lines of a requirements file, each after the folder at which its paths start."""
    packages: dict[Path, list[str]] = {}
    """The folders of local packages, with their extras."""
    groups: list[tuple[Path, str]] = []
    """Dependency groups, each after the folder that declares it."""
    unread: list[str] = []
    """What is installed too, but cannot be told from the files."""
    skips_package: bool = False
    """Whether the tool is told not to install the package in its folder."""

    def __bool__(self) -> bool:
        return bool(self.requirements or self.packages or self.groups)

    def add_package(self, folder: Path, extras: list[str]) -> None:
        self.packages[folder] = [*self.packages.get(folder, ()), *extras]


class OwnCommand(Struct, kw_only=True):
    """One run of pytest, unittest or Django's test runner."""

    origin: str
    """Where it was found, in words."""
    shown: str
    """The command itself."""
    folder: Path
    """Its working folder."""
    runner: Runner = "pytest"
    script: Path | None = None
    """What starts Django's runner."""
    paths: list[Path] = []
    """With none, the runner chooses."""
    ignored: list[Path] = []
    arguments: list[str] = []
    """pytest's options, less those that are Tiercel's to decide."""
    variables: dict[str, str] = {}
    pythonpath: list[Path] = []
    installed: Installed
    pythons: list[str] = []
    """The versions of Python that it is run on."""
    area: str = ""
    """A name for its tests, where it is run beside other commands."""
    is_written: bool = True
    """False for what one would type where no file has a command."""
    is_general: bool = False
    """Whether it is a tox environment for no particular Python, as those that only measure or check are."""
    is_special: bool = False
    """Whether it seems to be for a special occasion, such as a benchmark or the oldest dependencies."""
    reports_coverage: bool = False
    """Whether it, or a later step of its job, makes a report, and so is held to `fail_under`."""
    has_services: bool = False
    parts: list[OwnCommand] = []
    """Where it stands for several commands of one job, those."""
    dropped: list[str] = []
    """What belongs to it and cannot be carried over, in words."""
