"""Edits of a pyproject.toml that keep its comments, its layout and its line ends; and the lock that follows them."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from tiercel.config import pins
from tiercel.config.packages import canonical
from tiercel.config.reading import section
from tiercel.environments import uv
from tiercel.errors import TiercelError
from tiercel.release.declarations import optional_lists, requirement_name


def with_pins(content: bytes, product: str, wanted: Sequence[str]) -> bytes:
    """Adds pins in place of other versions: to the dependencies, or else to a group with the product's name."""

    def change(document: Any) -> None:
        if "project" in document and "dependencies" not in document["project"].get("dynamic", ()):
            listed = document["project"].setdefault("dependencies", [])
        else:
            listed = document.setdefault("dependency-groups", {}).setdefault(product, [])
        for pin in [pin for pin in wanted if not pins.is_declared(pin, listed)]:
            places = [at for at, line in enumerate(listed) if _gives_way(line, pin, wanted)]
            if places:
                listed[places[0]] = _with_extras(pin, [listed[at] for at in places])
            else:
                listed.append(pin)
            for at in reversed(places[1:]):
                del listed[at]

    return _edited(content, change)


def _gives_way(line: object, pin: str, wanted: Sequence[str]) -> bool:
    """Whether a pin replaces this line. A pin for one platform leaves the lines for others alone."""
    old, new = pins.parse_requirement(line), pins.parse_requirement(pin)
    same = old and new and canonical(old.name) == canonical(new.name) and new.marker in (None, old.marker)
    return bool(same) and line not in wanted


def _with_extras(pin: str, replaced: list[str]) -> str:
    new = pins.parse_requirement(pin)
    extras = {extra for old in map(pins.parse_requirement, replaced) if old for extra in old.extras}
    if new is None or extras <= new.extras:
        return pin
    new.extras |= extras
    return str(new)


def without_packages(content: bytes, names: Collection[str]) -> bytes:
    """Removes these packages wherever the file requires them, or says where they come from."""

    def change(document: Any) -> None:
        of_poetry = section(document, "tool", "poetry")
        required = section(document, "project").get("dependencies", [])
        for listed in (required, *optional_lists(document), *section(of_poetry, "extras").values()):
            for at in reversed([at for at, line in enumerate(listed) if requirement_name(line) in names]):
                del listed[at]
        for table in (
            section(document, "tool", "uv", "sources"),
            section(of_poetry, "dependencies"),
            section(of_poetry, "dev-dependencies"),
            *(section(of_poetry, "group", group, "dependencies") for group in section(of_poetry, "group")),
        ):
            for name in [name for name in table if canonical(name) in names]:
                del table[name]

    return _edited(content, change)


def _edited(content: bytes, change: Callable[[Any], None]) -> bytes:
    import tomlkit

    text = content.decode("utf-8-sig")
    crlf = "\r\n" in text and text.count("\r\n") == text.count("\n")
    document = tomlkit.parse(text.replace("\r\n", "\n") if crlf else text)
    change(document)
    edited = tomlkit.dumps(document).replace("\n", "\r\n" if crlf else "\n").encode()
    return codecs.BOM_UTF8 + edited if content.startswith(codecs.BOM_UTF8) else edited


def relock(folder: Path, name: str, outcome: str) -> None:
    """Runs `uv lock`, which keeps every version that the changes allow. `outcome` ends the error."""
    done = uv.run(["lock", "--no-python-downloads", "--no-progress"], folder)
    if done.returncode:
        lines = done.stderr.splitlines()[-25:]
        said = "".join(f"  {line}\n" for line in lines if line.strip() and not line.startswith("Using "))
        raise TiercelError(f"{name} cannot be brought up to date. uv says:\n{said}{outcome}")
