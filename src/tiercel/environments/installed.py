"""What a virtualenv holds, by the records that its installer left."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tiercel.config.packages import canonical
from tiercel.tree import relative


class Local(msgspec.Struct, frozen=True):
    """A package that was installed from a folder."""

    name: str
    folder: str
    editable: bool


def site_of(prefix: Path) -> Path:
    return next(path for pattern in ("lib/*", "Lib") for path in prefix.glob(f"{pattern}/site-packages"))


def from_folders(prefix: Path, root: Path) -> Iterator[Local]:
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    for name, origin in _origins(prefix):
        if "dir_info" in origin:
            folder = relative(url2pathname(urlsplit(origin["url"]).path), root)
            yield Local(name, folder, origin["dir_info"].get("editable", False))


def from_index(prefix: Path) -> set[str]:
    return {canonical(name) for name, origin in _origins(prefix) if not origin}


def _origins(prefix: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for folder in sorted(site_of(prefix).glob("*.dist-info")):
        record = folder / "direct_url.json"
        yield folder.name.partition("-")[0], msgspec.json.decode(record.read_bytes()) if record.is_file() else {}
