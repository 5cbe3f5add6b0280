"""Coverage data that no longer depends on the driver that measured it, nor on where the workspace lies."""

from __future__ import annotations

import msgspec

SUFFIX = ".arcs"
"""Of a data file that holds one `Arcs`, encoded."""


class Arcs(msgspec.Struct):
    """Files go by their real path, relative to the workspace."""

    files: dict[str, list[bytes]] = {}
    """Each file's arcs are the union of these sets, as `agent/tracer/packing.py` packs them."""
    plugins: dict[str, str] = {}
    """For a file that a coverage.py plugin measured, the plugin."""


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Arcs).decode
