"""Writes a plan into the configuration. All else in the file stays as it is."""

from __future__ import annotations

import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array, InlineTable

from tiercel.config.model import Project
from tiercel.errors import TiercelError
from tiercel.init.edits import Edit
from tiercel.output.terminal import plain
from tiercel.tune.division import Division

Table = MutableMapping[str, Any]
_BOM = "\ufeff"
_WIDTH = 100
_CRAMPED = re.compile(r"(?m)^([^#\[\s].*\n|\].*\n)(?=\[tool\.[^\n=]*\]\s*$)")
"""A heading with no blank line above it."""
_NOTE = re.compile(r"tiercel tune|true if its files do not depend")
"""In a comment that is Tiercel's own."""


class TableEditor:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._before = path.read_bytes().decode()
        self._document = tomlkit.parse(self._before.removeprefix(_BOM))

    def set_division(self, project: Project, division: Division, *, groups_by_itself: bool) -> None:
        """`groups_by_itself` if a run would put files in groups without `max-groups`."""
        is_default = division.parallel and project.level in ("unit", "contract")
        keys, is_divided = ("projects", project.name), division.isolation == "file"
        if not is_default or "parallel" in self._get(keys):
            self._set(keys, "parallel", division.parallel, division.cause)
        self._set(keys, "isolation", None if is_divided == division.parallel else division.isolation)
        is_limited = is_divided and (groups_by_itself or division.max_groups != "none")
        self._set(keys, "max-groups", division.max_groups if is_limited else None)
        self._set(keys, "start-first", _array(division.start_first) if division.start_first else None)
        for group in division.groups:
            if causes := [tie.cause for tie in division.ties if tie.cause and tie.files <= group]:
                self._add_group(keys, sorted(group), causes[0] + (", and more" if len(causes) > 1 else ""))
        ids = tuple(f"{file}::{start}" for file, starts in division.split.items() for start in starts)
        self._set(keys, "split-at", _array(ids) if ids else None)

    def set_order(self, project: Project, order: int, cause: str) -> None:
        self._set(("projects", project.name), "group-order", order, cause)

    def set_footprint(self, name: str | None, *, worker_memory: int, in_turn: str) -> None:
        """Chooses the footprint of that name, and gives `auto` its limits. A `batches` of the user's stays."""
        if name:
            self._set((), "footprint", name)
        keys = ("footprints", "auto")
        if worker_memory:
            self._set(keys, "worker-memory", f"{worker_memory >> 20}MiB")
        if in_turn:
            self._set(keys, "batches", 1, in_turn)
        elif "batches" in (own := self._get(keys)) and _NOTE.search(own["batches"].trivia.comment):
            self._set(keys, "batches", None)

    def edit(self) -> Edit:
        text = self._document.as_string()
        if not _CRAMPED.search(self._before):
            text = _CRAMPED.sub(r"\1\n", text)
        if self._before.count("\r\n") * 2 > self._before.count("\n"):
            text = re.sub(r"(?<!\r)\n", "\r\n", text)
        if tomlkit.parse(text).unwrap() != self._document.unwrap():
            raise TiercelError(f"The plan cannot be added to {self._path}. Give each project's table a heading there.")
        return Edit(self._path, ((_BOM if self._before.startswith(_BOM) else "") + text).encode(), "")

    def _get(self, keys: tuple[str, ...]) -> Table:
        """An empty one if it is absent."""
        table: Table = self._document
        for name in ("tool", "tiercel", *keys):
            table = table.get(name, {})
        return table

    def _table(self, keys: tuple[str, ...]) -> Table:
        """No heading can follow inside a table that is inline, or made of dotted keys."""
        table: Any = self._document["tool"]
        path, is_headed = ["tool"], True
        for name in ("tiercel", *keys):
            path.append(f"[\"']?{re.escape(name)}")
            if name in table:
                heading = r"(?m)^\s*\[\s*" + r"[\"']?\s*\.\s*".join(path)
                is_headed = bool(re.search(heading, self._document.as_string()))
            else:
                table[name] = tomlkit.table() if is_headed else tomlkit.inline_table()
            table = table[name]
        found: Table = table
        return found

    def _set(self, keys: tuple[str, ...], key: str, value: object, comment: str = "") -> None:
        """None removes it."""
        if value is None:
            if key in self._get(keys):
                del self._table(keys)[key]
            return
        table = self._table(keys)
        table[key] = item = tomlkit.item(value)
        if not isinstance(table, InlineTable) and (not item.trivia.comment or _NOTE.search(item.trivia.comment)):
            item.trivia.comment_ws, item.trivia.comment = (
                (" ", f"# tiercel tune: {plain(comment)}") if comment else ("", "")
            )

    def _add_group(self, keys: tuple[str, ...], files: list[str], cause: str) -> None:
        if "together" not in self._get(keys):
            self._set(keys, "together", tomlkit.array())
        groups: Array = self._table(keys)["together"]
        group = tomlkit.item(files)
        if len(group.as_string()) > _WIDTH:
            group = tomlkit.array(
                f"[\n{''.join(f'        {tomlkit.item(file).as_string()},{chr(10)}' for file in files)}    ]"
            )
        groups.multiline(True)
        groups.add_line(comment=plain(cause))
        groups.add_line(group)


def _array(values: tuple[str, ...]) -> Array:
    array = tomlkit.item(list(values))
    return array.multiline(len(array.as_string()) > _WIDTH - 20)
