"""Turns the maps in this folder into a module, which it writes to the path that it is given."""

import sys
from pathlib import Path

lines = ['"""Generated from maps/. Edit the maps, not this."""', "", "MAPS = {"]
for path in sorted(Path(__file__).parent.glob("*.txt")):
    rows = path.read_text().splitlines()
    if len({len(row) for row in rows}) != 1 or set("".join(rows)) - set(".#"):
        sys.exit(f"{path.name} must be a rectangle of . and #")
    lines.append(f"    {path.stem!r}: {rows!r},")
Path(sys.argv[1]).write_text("\n".join([*lines, "}", ""]))
