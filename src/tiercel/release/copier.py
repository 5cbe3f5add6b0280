"""Fills a staged folder, and keeps the digest of each file."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from tiercel import files
from tiercel.errors import TiercelError

_CHUNK = 1 << 20
_BINARY = getattr(os, "O_BINARY", 0)


class Copier:
    """Copies files into a folder. Links stay links, so that nothing is read or written through one."""

    def __init__(self, top: Path, last: Path | None) -> None:
        """`last` is the folder that this one will replace. With it, no file here may be changed in place."""
        self.top = top
        self._last = str(last.parent.resolve() / last.name) if last and last.is_dir() else ""
        self._real: dict[tuple[str, str], bool] = {}
        self.digests: dict[str, str] = {}
        self.links: set[str] = set()
        self._made = {""}

    def copy_tree(
        self, root: Path, names: Iterable[str], made: Mapping[str, Path], *, keep_dangling: bool = False
    ) -> dict[str, str]:
        """Returns the names that were left out, each with the reason. A deleted file is not one of them.

        `made` has more names, each with the tree to take it from.
        """
        left_out = {}
        for name, origin in (dict.fromkeys(names, str(root)) | {name: str(made[name]) for name in made}).items():
            try:
                found = os.lstat(source := f"{origin}/{name}")
            except (FileNotFoundError, NotADirectoryError):
                continue
            if not _is_real(origin, name.rpartition("/")[0], self._real):
                left_out[name] = "the way to it is now a link"
            elif stat.S_ISREG(found.st_mode):
                self._copy(source, name, found.st_size, 0o755 if found.st_mode & stat.S_IXUSR else 0o644)
            elif stat.S_ISLNK(found.st_mode):
                os.symlink(os.readlink(source), link := self._place(name))
                self.digests[name] = digest_of(link)
                self.links.add(name)
            else:
                left_out[name] = "it is a submodule that is not checked out, or no longer a file"
        top = self.top.resolve()
        # All are judged before any is removed: one may lead out through another.
        lacking = (name for name in self.links if os.path.exists(root / name) and not os.path.exists(top / name))
        links = dict.fromkeys(() if keep_dangling else lacking, "it is a link to something that the artifact lacks")
        links |= {name: "it is a link that leads out of the tree" for name in self.links if _leads_out(top, name)}
        for name in links:
            self.remove(name)
        return left_out | links

    def put(self, name: str, content: bytes, *, executable: bool = False) -> None:
        """Writes a file in place of whatever has that name."""
        if name in self.digests:
            self.remove(name)
        self._write(name, [content], 0o755 if executable else 0o644)

    def remove(self, name: str) -> None:
        os.unlink(self.top / name)
        del self.digests[name]
        self.links.discard(name)

    def holds(self, name: str) -> bool:
        """Whether that file's content is here."""
        return name in self.digests and (name not in self.links or (self.top / name).is_file())

    def _copy(self, source: str, name: str, size: int, mode: int) -> None:
        with open(source, "rb", buffering=0) as file:
            self._write(name, [file.readall()] if size <= _CHUNK else iter(partial(file.read, _CHUNK), b""), mode)

    def _write(self, name: str, chunks: Iterable[bytes], mode: int) -> None:
        digest, target = hashlib.sha256(), self._place(name)
        if isinstance(chunks, list) and self._kept(name, chunks[0], mode):
            digest.update(chunks[0])
        else:
            try:
                # A descriptor, not a file object: for a small file that costs as much as the copying.
                writing = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, mode)
                try:
                    for chunk in chunks:
                        digest.update(chunk)
                        while chunk:
                            chunk = chunk[os.write(writing, chunk) :]
                finally:
                    os.close(writing)
            except OSError as error:
                raise OSError(error.errno, error.strerror, f"the artifact's copy of {name}") from None
        self.digests[name] = digest.hexdigest()

    def _kept(self, name: str, content: bytes, mode: int) -> bool:
        """Takes over the last artifact's file if it is the same: freeing its blocks would cost more than all else."""
        if not self._last or not _is_real(self._last, name.rpartition("/")[0], self._real):
            return False
        old, new = f"{self._last}/{name}", f"{self.top}/{name}"
        try:
            found = os.lstat(old)
            if (found.st_mode, found.st_size, found.st_nlink) != (stat.S_IFREG | mode, len(content), 1):
                return False
            os.link(old, new)
        except OSError:
            return False
        with open(new, "rb", buffering=0) as file:
            if file.readall() == content:
                return True
        os.unlink(new)
        return False

    def _place(self, name: str) -> str:
        self._make(name.rpartition("/")[0])
        return f"{self.top}/{name}"

    def _make(self, folder: str) -> None:
        if folder not in self._made:
            if folder in self.digests:
                raise TiercelError(f"The artifact needs a folder {folder}/, but the tree has a file or a link there.")
            os.mkdir(self._place(folder))
            self._made.add(folder)


def digest_of(path: Path | str) -> str:
    """A file's SHA-256; for a link, that of its text."""
    return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest() if os.path.islink(path) else files.digest(path)


def _is_real(top: str, folder: str, known: dict[tuple[str, str], bool]) -> bool:
    """Whether the way to `folder` passes no link."""
    if (top, folder) not in known:
        above = not folder or _is_real(top, folder.rpartition("/")[0], known)
        known[top, folder] = above and not os.path.islink(os.path.join(top, folder) if folder else top)
    return known[top, folder]


def _leads_out(top: Path, name: str) -> bool:
    """Whether a link leaves the tree, even to come back by the tree's own name, which a copy would not have."""
    way = os.path.normpath(os.path.join(os.path.dirname(name), os.readlink(top / name)))
    return (
        os.path.isabs(way) or way.split(os.sep)[0] == ".." or not Path(os.path.realpath(top / name)).is_relative_to(top)
    )
