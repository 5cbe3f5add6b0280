"""`tiercel-manifest.json`: what an artifact holds. Nothing in it depends on the time, the folder or the history."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import msgspec

from tiercel import versioned
from tiercel.config import artifact, outputs
from tiercel.config.schema import ApiDocs
from tiercel.errors import TiercelError

FORMAT = artifact.MANIFEST_FORMAT
MANIFEST = outputs.ARTIFACT_MANIFEST


class Bundled(msgspec.Struct, frozen=True):
    id: str
    label: str
    bundled: bool
    caveats: tuple[str, ...]
    sources_digest: str | None = None
    """Of the artifact's share of the measured sources, if the report spoke for them."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: Annotated[int, msgspec.Meta(ge=FORMAT)]
    generator: str
    deploy: str
    product: str | None = None
    pins: tuple[str, ...] = ()
    api_docs: ApiDocs | None = None
    reports: list[Bundled]
    files: dict[str, str]

    def encode(self) -> bytes:
        """A name that is not UTF-8 is kept in escapes, which only the standard library's encoder writes."""
        return json.dumps(msgspec.to_builtins(self), indent=1).encode() + b"\n"


def decode(content: bytes, where: str) -> Manifest:
    try:
        raw = versioned.parse(content, FORMAT, f"{MANIFEST} in {where}")
        return msgspec.structs.replace(msgspec.convert(raw | {"files": {}}, Manifest), files=dict(raw["files"]))
    except (msgspec.ValidationError, ValueError, KeyError, TypeError):
        raise TiercelError(f"{MANIFEST} in {where} is damaged. Restore it, or remove the artifact.") from None


def read(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    return decode(path.read_bytes(), str(folder)) if path.is_file() else None
