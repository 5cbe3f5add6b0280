"""Keys for what the merge stores. They follow from content, never from a time or from the checkout's path."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tiercel.agent.cov_config import Layers, candidates
from tiercel.files import digest, own_code

_SITES = "lib/*/site-packages", "Lib/site-packages"


def of(*parts: object) -> str:
    """The parts are built-in values and tuples of them, whose `repr` shows all of them."""
    return hashlib.sha256(ascii((_reporter(), parts)).encode()).hexdigest()


def settings(layers: Layers, workspace: str, environ: Mapping[str, str]) -> str:
    """Stands for all that coverage.py may read as it loads these settings."""
    forced = [os.path.join(layers[0][0], name) for name in [environ.get("COVERAGE_FORCE_CONFIG")] if name]
    paths = [*candidates(layers), *forced]
    texts = [_read(path) for path in paths]
    names = {name for text in texts for name in re.findall(r"\$\{?(\w+)", (text or b"").decode(errors="replace"))}
    names.update(name for name in environ if name.startswith("COVERAGE_") and "_PROCESS_" not in name)
    values = {name: environ[name].replace(workspace, "\0") for name in sorted(names) if name in environ}
    return of(
        [text and hashlib.sha256(text).hexdigest() for text in texts],
        values,
        [one.replace(workspace, "") for one in paths],
    )


def interpreter(python: Path, environ: Mapping[str, str]) -> tuple[str, str]:
    """Without starting it: what stands for it and its coverage.py, and where that coverage.py should be."""
    prefix = os.path.dirname(os.path.dirname(python))
    found = next(filter(os.path.isfile, _version_files(prefix, environ)), "")
    release = re.findall(rb"(?m)^(?:version|implementation).*", _read(os.path.join(prefix, "pyvenv.cfg")) or b"")
    build = hashlib.sha256(_read(python, 1 << 16) or b"").hexdigest()  # an executable begins with its build id
    return of(release, build, digest(found)), os.path.realpath(os.path.dirname(found))


def _version_files(prefix: str, environ: Mapping[str, str]) -> Iterator[str]:
    for folder in filter(None, environ.get("PYTHONPATH", "").split(os.pathsep)):
        yield os.path.join(folder, "coverage", "version.py")
        yield os.path.join(folder, "coverage.py")
    for site in _SITES:
        for folder in sorted(glob.glob(site, root_dir=prefix or None)):
            yield os.path.join(prefix, folder, "coverage", "version.py")


@cache
def _reporter() -> tuple[str, str, str]:
    """Tiercel's part in the reports, with its interpreter and its coverage.py."""
    coverage = find_spec("coverage")
    version = digest(Path(coverage.origin).with_name("version.py")) if coverage and coverage.origin else ""
    return own_code(), sys.version, version


def _read(path: Path | str, most: int = -1) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read(most)
    except OSError:
        return None
