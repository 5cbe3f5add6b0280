"""What an install left of a package."""

from __future__ import annotations

import csv
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from tiercel.config.packages import canonical
from tiercel.config.reading import text_of

_OF_THE_INSTALLER = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json")
_OF_RESOLVING = ("Name:", "Version:", "Requires-", "Provides-Extra:")


class Result(Struct, frozen=True):
    version: str = ""
    description: str = ""
    requirements: tuple[str, ...] = ()
    """The lines of its metadata that decide what else is installed."""
    files: dict[str, str] = {}
    """Their digests, by name. That of the metadata leaves out the description."""
    is_pure: bool = True
    """Whether its wheel is for any platform."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(sorted(self.files.items())).encode()).hexdigest()[:32]


def installed(prefix: Path, python: Path, name: str | None = None) -> Result:
    """The named package below an installer's prefix, or the only one. `python` is what its scripts start with."""
    infos = (info for sites in ("lib*/*", "Lib") for info in prefix.glob(f"{sites}/site-packages/*.dist-info"))
    info = next(info for info in infos if name in (None, canonical(info.name.partition("-")[0])))
    contents = ((file, (info.parent / file).read_bytes()) for file in _recorded(info))
    start = os.fsencode(python)
    return _result((file, data.replace(start, b"") if file.startswith("..") else data) for file, data in contents)


def packed(wheel: Path) -> Result:
    from zipfile import ZipFile

    with ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if not name.endswith(("/", ".dist-info/RECORD")))
        return _result((name, archive.read(name)) for name in names)


def _result(contents: Iterable[tuple[str, bytes]]) -> Result:
    files, head, description, is_pure = {}, "", "", True
    for name, content in contents:
        if is_metadata := name.count("/") == 1 and name.endswith(".dist-info/METADATA"):
            head, _, description = content.decode(errors="replace").replace("\r\n", "\n").partition("\n\n")
        if name.count("/") == 1 and name.endswith(".dist-info/WHEEL"):
            is_pure = all(line.rstrip().endswith(b"-any") for line in content.splitlines() if line.startswith(b"Tag:"))
        files[name] = hashlib.sha256(head.encode() if is_metadata else content).hexdigest()
    lines = head.splitlines()
    version = next((line.partition(":")[2].strip() for line in lines if line.startswith("Version:")), "")
    return Result(version, description, tuple(line for line in lines if line.startswith(_OF_RESOLVING)), files, is_pure)


def forget_time(info: Path) -> None:
    """Removes uv's note of when the sources were changed, so that the same build is installed to the same bytes."""
    (info / "uv_cache.json").unlink(missing_ok=True)
    lines = (info / "RECORD").read_bytes().splitlines(keepends=True)
    (info / "RECORD").unlink()  # it may be a link into uv's cache
    (info / "RECORD").write_bytes(b"".join(line for line in lines if b".dist-info/uv_cache.json," not in line))


def _recorded(info: Path) -> Iterator[str]:
    for file, *_ in filter(None, csv.reader(text_of(info / "RECORD").splitlines())):
        folder, _, name = file.rpartition("/")
        is_note = folder == info.name and name in _OF_THE_INSTALLER
        if not (is_note or folder.endswith("__pycache__")) and (info.parent / file).is_file():
            yield file
