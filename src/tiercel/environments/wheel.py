"""`install = "wheel"`: which of the checkout's files an installed wheel holds copies of."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path

from tiercel import agent, files
from tiercel.agent.tracer.scope import CONSUMER


def forget_manifests(package: Path) -> None:
    """setuptools ships whatever an earlier build listed. In an unpacked sdist that list is the package's own."""
    if not (package / "PKG-INFO").exists():
        for pattern in ("*.egg-info/SOURCES.txt", "*/*.egg-info/SOURCES.txt"):
            for manifest in package.glob(pattern):
                manifest.unlink()


def map_to_checkout(wheel: Path, site: Path, checkout: Mapping[Path, str], sources: Iterable[Path]) -> None:
    """Puts the agent's `consumer` beside an installed wheel. `checkout` has the digests from before the build."""
    origins = _origins(wheel, site, checkout)
    hidden, source_folders = set(map(str, sources)), {}
    for name, origin in origins.items():
        shared = _shared_end(origin, name)
        if name.suffix == ".py" and name.parts[0] not in ("tests", "test"):
            if shared == len(name.parts):
                hidden.add(os.path.realpath((origin, *origin.parents)[shared - 1]))
            if shared > 1:
                source_folders[os.path.realpath(site / name.parent)] = str(origin.parent)
    copies = {os.path.realpath(site / name): os.path.realpath(origin) for name, origin in origins.items()}
    code = Path(agent.__path__[0], "process", "consumer.py").read_text(encoding="utf-8")
    code += f"\n\nCOPIES = {copies!a}\nstart({sorted(hidden)!a}, {source_folders!a})\n"
    (site / f"{CONSUMER}.py").write_text(code, encoding="utf-8")
    (site / f"{CONSUMER}.pth").write_text(f"import {CONSUMER}\n", encoding="ascii")


def _origins(wheel: Path, site: Path, checkout: Mapping[Path, str]) -> dict[Path, Path]:
    """The checkout's file for each name in the wheel.

    A file that the build made or altered has none: its lines are not a source's.
    """
    from zipfile import ZipFile

    alike = defaultdict(list)
    for path, digest in checkout.items():
        alike[path.name, digest].append(path)
    with ZipFile(wheel) as archive:
        names = [Path(name) for name in archive.namelist() if ".dist-info/" not in name]
    return {
        name: max(candidates, key=lambda path: (_shared_end(path, name), -len(path.parts)))
        for name in names
        if (candidates := alike.get((name.name, files.digest(site / name))))
    }


def _shared_end(first: Path, second: Path) -> int:
    """How many of their last parts two paths share."""
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
