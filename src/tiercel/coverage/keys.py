"""The merge's values in the cache, and their keys. A key follows from content, never from a time."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from tiercel.agent import log
from tiercel.agent.cov_config import Layers, candidates
from tiercel.files import digest, own_code
from tiercel.store import Store

Value = TypeVar("Value")

_SITES = "lib/*/site-packages", "Lib/site-packages"


class Values:
    """Typed MessagePack in the cache, so that reading a value runs no code. Without a store it keeps nothing."""

    def __init__(self, store: Store | None) -> None:
        self._store = store

    def has(self, kind: type, key: str) -> bool:
        """A cheap guess: the value may still prove damaged."""
        return bool(self._store and self._store.reads and self._store.has("merge", kind.__name__, key))

    def get(self, kind: type[Value], key: str) -> Value | None:
        if self._store and (encoded := self._store.get("merge", kind.__name__, key)):
            with log.suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(encoded, type=kind)
        return None

    def put(self, key: str, value: object) -> None:
        if self._store:
            with log.suppress(UnicodeError):  # it holds a file name that is not UTF-8
                self._store.put("merge", type(value).__name__, key, value=msgspec.msgpack.encode(value))


def of(*parts: object) -> str:
    """The key of built-in values, and of tuples and lists of them."""
    return hashlib.sha256(ascii((own_code(), sys.hexversion, parts)).encode()).hexdigest()


def read(path: Path | str, most: int = -1) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read(most)
    except OSError:  # most of the files that are tried do not exist
        return None


def settings(
    layers: Layers, workspace: str, environ: Mapping[str, str], content: Callable[[str], bytes | None] = read
) -> str:
    """The key of all that coverage.py may read as it loads these settings."""
    paths = candidates(layers)
    if forced := environ.get("COVERAGE_FORCE_CONFIG"):
        paths.append(os.path.join(layers[0][0], forced))
    texts = list(map(content, paths))
    names = {name.decode() for text in filter(None, texts) for name in re.findall(rb"\$\{?(\w+)", text)}
    names.update(name for name in environ if name.startswith("COVERAGE_") and "_PROCESS_" not in name)
    values = {name: environ[name].replace(workspace, "\0") for name in sorted(names) if name in environ}
    digests = [text and hashlib.sha256(text).hexdigest() for text in texts]
    return of(digests, values, [path.replace(workspace, "") for path in paths])


def interpreter(python: Path, environ: Mapping[str, str]) -> tuple[str, str]:
    """The key of an interpreter with its coverage.py, and where that coverage.py should be. It starts no process."""
    prefix = os.path.dirname(os.path.dirname(python))
    found = next(filter(os.path.isfile, _version_files(prefix, environ)), "")
    release = re.findall(rb"(?m)^(?:version|implementation).*", read(os.path.join(prefix, "pyvenv.cfg")) or b"")
    build = hashlib.sha256(read(python, 1 << 16) or b"").hexdigest()  # an executable begins with its build id
    return of(release, build, digest(found)), os.path.realpath(os.path.dirname(found))


def _version_files(prefix: str, environ: Mapping[str, str]) -> Iterator[str]:
    for folder in filter(None, environ.get("PYTHONPATH", "").split(os.pathsep)):
        yield os.path.join(folder, "coverage", "version.py")
        yield os.path.join(folder, "coverage.py")
    for site in _SITES:
        for folder in sorted(glob.glob(site, root_dir=prefix or None)):
            yield os.path.join(prefix, folder, "coverage", "version.py")
