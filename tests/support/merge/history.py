"""A workspace that is merged again and again through one cache, with data given as portable arcs."""

import itertools
import re
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass

from msgspec.structs import replace

from support.merge.project import Project
from tiercel.agent.tracer.packing import pack
from tiercel.coverage.formats import html
from tiercel.evidence import arcs
from tiercel.store import Store


@dataclass
class Outcome:
    measured: object
    folder: object
    processes: list
    drawn: list

    @property
    def whole(self):
        """All that a merge gives, byte for byte but for the times."""
        files = {
            path.relative_to(self.folder).as_posix(): re.sub(
                rb'created at \d{4}-[-\d :+]+|"timestamp": "\d{4}-[^"]*"', b"", path.read_bytes()
            )
            for path in self.folder.rglob("*")
            if path.is_file()
        }
        return files, replace(self.measured, lines=list(map(self.measured.lines, self.measured.files)))

    @property
    def database_names(self):
        with closing(sqlite3.connect(self.folder / ".coverage")) as database:
            return [name for (name,) in database.execute("SELECT path FROM file")]


class History(Project):
    def __init__(self, folder, monkeypatch, **options):
        folder.mkdir(exist_ok=True)
        super().__init__(folder, **options)
        self.store = self.folder / "store"
        self._numbers = itertools.count()
        self._monkeypatch = monkeypatch

    def portable(self, found):
        path = self.folder / f"{next(self._numbers)}{arcs.SUFFIX}"
        path.write_bytes(arcs.encode(found))
        return path

    def session(self, files):
        return self.portable(arcs.Arcs({name: [pack(seen)] for name, seen in files.items()}))

    def again(self, *data, stored=True, reads=True, **options):
        """Each of `data` is a file, or a file and what else `add` takes."""
        out = self.folder / f"out{next(self._numbers)}"
        out.mkdir()
        processes, drawn, popen, draw = [], [], subprocess.Popen, html.draw

        def note(command, **options):
            processes.append(command[-1])
            return popen(command, **options)

        with self._monkeypatch.context() as patch:
            patch.setattr(subprocess, "Popen", note)
            patch.setattr(html, "draw", lambda file, *more: drawn.append(file.name) or draw(file, *more))
            with self.merge(store=Store(self.store, reads=reads) if stored else None, **options) as merge:
                for given in data:
                    path, extras = given if isinstance(given, tuple) else (given, {})
                    merge.add(self.python, [path], **extras)
                return Outcome(merge.finish(out), out, sorted(set(processes)), drawn)

    def values(self):
        return sorted(self.store.glob("*/[0-9a-f]*"))
