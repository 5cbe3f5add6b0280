"""A run folder as one file: a line with the size and the SHA-256 of a gzipped tar archive, then that archive."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from tiercel import files
from tiercel.errors import EvidenceError

FORMAT = 1
MOST_BYTES = 16 << 30
MOST_FILES = 1_000_000
_HEADER = re.compile(rb"\ntiercel-parcel (\d+) (\d+) ([0-9a-f]{64})\n")
_NOISE = 1 << 16
"""How much an image's Python may print as it starts, before the parcel."""


def archive(folder: Path, paths: Iterable[Path], target: IO[bytes]) -> None:
    """Only plain files go in."""
    with tarfile.open(fileobj=target, mode="w:gz", compresslevel=3, dereference=True) as tar:
        for path in sorted(paths):
            if path.is_file() and not path.is_symlink():
                tar.add(path, path.relative_to(folder).as_posix())


def pack(folder: Path, names: Iterable[str], parcel: Path) -> None:
    with tempfile.TemporaryFile(dir=parcel.parent) as body, files.replacing(parcel) as target:
        archive(folder, (folder / name for name in names), body)
        size = body.tell()
        body.seek(0)
        target.write(f"\ntiercel-parcel {FORMAT} {size} {hashlib.file_digest(body, 'sha256').hexdigest()}\n".encode())
        body.seek(0)
        shutil.copyfileobj(body, target)


def unpack(parcel: Path, folder: Path) -> None:
    """Makes `folder`, whole or not at all. An `EvidenceError` completes "Its results ..."."""
    with parcel.open("rb") as file:
        if not (header := _HEADER.search(file.read(_NOISE))):
            raise EvidenceError("are not in a form that Tiercel sends")
        if int(header[1]) != FORMAT:
            raise EvidenceError(f"have format {int(header[1])}, not {FORMAT}: the image has another version of Tiercel")
        if (arrived := parcel.stat().st_size - header.end()) != int(header[2]):
            raise EvidenceError(f"did not arrive whole: {arrived:,} bytes came, of {int(header[2]):,}")
        file.seek(header.end())
        if hashlib.file_digest(file, "sha256").hexdigest() != header[3].decode():
            raise EvidenceError("were damaged on the way: the checksum differs")
        file.seek(header.end())
        folder.mkdir(parents=True)
        try:
            _extract(file, folder)
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, tarfile.TarError | zlib.error | EOFError | OSError | ValueError):
                raise EvidenceError(f"cannot be unpacked: {error}") from None
            raise


def _extract(file: IO[bytes], folder: Path) -> None:
    """Makes no link and takes over no mode or owner, so a name alone decides where a file goes."""
    total = 0
    with tarfile.open(fileobj=file, mode="r|gz") as tar:
        for count, member in enumerate(tar, 1):
            path = Path(os.path.normpath(folder / member.name))
            if not member.isfile() or folder not in path.parents or not (content := tar.extractfile(member)):
                raise EvidenceError(f"hold {member.name!r}, which is not a plain file inside the run's folder")
            total += member.size
            if total > MOST_BYTES or count > MOST_FILES:
                raise EvidenceError(f"are over the limit of {MOST_BYTES >> 30} GiB or {MOST_FILES:,} files")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as target:
                shutil.copyfileobj(content, target)
