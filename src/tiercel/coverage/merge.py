"""Unites the coverage data of a run and writes the reports, doing all that it can while the tests run.

Analysts in the tests' interpreters do whatever needs coverage.py. They start only for work that the cache lacks.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tiercel.agent.analyst.values import WHOLE, Facts, Settings
from tiercel.coverage.analyses import Analyses, Analysis, by_owner
from tiercel.coverage.analysts import STOPPED, Analysts
from tiercel.coverage.formats import data
from tiercel.coverage.keys import Values
from tiercel.coverage.measured import Exclusions, FileCounts, Measured
from tiercel.coverage.report import total
from tiercel.coverage.rules import Rules, SettingsReader
from tiercel.coverage.sources import Inventory, Owner, Source, Tree, source_at
from tiercel.coverage.union import Keep, Union
from tiercel.coverage.writer import Entry, LostFacts, Tally, Writer
from tiercel.errors import EvidenceError
from tiercel.evidence.arcs import SUFFIX
from tiercel.snapshot import Snapshot
from tiercel.store import Store
from tiercel.tree import relative

__all__ = ["Keep", "Merge"]

Result = TypeVar("Result")


class Merge:
    """Call `start` before any test runs, `add` as pytest sessions end, `finish` once, and `close` in any case."""

    def __init__(
        self,
        workspace: Path,
        inventories: Sequence[Inventory],
        *,
        loaded_only: bool,
        scratch: Path,
        log: Path,
        cores: int,
        environ: Mapping[str, str],
        store: Store | None = None,
    ) -> None:
        self._tree = tree = Tree(workspace, inventories)
        self._loaded_only = loaded_only
        self._log = log
        self._cores = max(1, cores)
        self._closed = False
        self._name = cache(partial(relative, root=tree.workspace))
        self._values = Values(store)
        self._analysts = Analysts(environ, log)
        self._union = Union(tree.workspace, self._analysts)
        self._settings = SettingsReader(tree.workspace, environ, self._analysts, self._values)
        self._rules = self._settings.rules
        self._analyses = Analyses(self._analysts, self._values, scratch)

    def start(self, *, rules_first: bool = False) -> None:
        """Notes the sources, and begins to analyse them. Give `rules_first` if the tests will wait for `surveyed`."""
        if self._closed:
            raise EvidenceError(STOPPED)
        try:
            self._log.parent.mkdir(parents=True, exist_ok=True)
            self._log.touch()
        except OSError as error:
            raise EvidenceError(f"Cannot write {error.filename}: {error.strerror}.") from None
        # Not left to the background: a test could change a file before that had looked.
        self._snapshot = Snapshot(Path(self._tree.workspace))
        self._at_start = self._tree.scan()
        self._snapshot.include(self._at_start)
        owned = by_owner(self._at_start)

        def analyse(owner: Owner, rules: Rules) -> None:
            # A root's files go ahead of other roots' settings, while its analyst is alive, unless the tests wait for
            # those. With plugins they always do, since every rerun would pay for starting the analysts twice.
            self._analyses.add(owned[owner], rules, first=not (rules_first and rules.survey.basis))

        for owner, sources in sorted(self._tree.sources.items()):
            self._settings.request(owner, sources, partial(analyse, owner))
        if self._tree.leader:
            self._settings.request_relative_files(self._tree.leader.python)

    def surveyed(self, owners: Collection[Owner]) -> Mapping[Owner, Rules]:
        """Waits for the rules of these roots. If some are missing then, `finish` will tell why."""
        return self._settings.wait_for(owners)

    def add(self, python: Path, data_files: Sequence[Path], keep: Keep | None = None, label: str | None = None) -> None:
        """Takes portable arcs, and data files that `python` wrote. Any thread may call it, and it waits for nothing.

        `keep` gets the arcs of just these files, on any thread, before `finish` returns. With a `label` they are
        also counted apart, in `Measured.labelled`.
        """
        try:
            if any(path.suffix != SUFFIX for path in data_files):
                self._analysts.submit(python, lambda _: data.preload())  # while the analyst starts
            self._union.add(python, data_files, keep, label or WHOLE)
        except EvidenceError as error:
            self._analysts.fail(error)

    def finish(self, out: Path, test_files: Collection[Path] = (), *, counts_more: bool = False) -> Measured:
        """Writes the reports into the empty folder `out`, leaving `test_files` out of them.

        With `counts_more` the analysts are kept for `with_files`.
        """
        try:
            return self._finish(os.path.abspath(out), set(map(os.path.realpath, test_files)), counts_more)
        except EvidenceError:
            if self._closed:
                raise EvidenceError(STOPPED) from None
            raise

    def rules(self, inventory: Inventory) -> Rules:
        """The settings of a domain, after `finish`."""
        return self._rules[inventory.owner]

    def found(self) -> dict[str, Source]:
        """The Python files among the sources as the run began, by path, whether or not they count."""
        return self._at_start

    def loaded(self) -> list[str]:
        """After `finish`: the names of all measured files that ran, in the report or not."""
        return list(map(self._name, self._union.loaded()))

    def with_files(self, measured: Measured, owners: Mapping[str, Owner]) -> Measured:
        """Adds the counts and lines of these files to what `finish` gave. They get into no report and no total.

        A file that cannot be parsed is left out, as by pytest-cov. If one was written during the run, none of its
        lines counts as run.
        """
        analyses = self._analyses
        names = {os.path.normpath(os.path.join(self._tree.workspace, name)): name for name in sorted(owners)}
        sources = {path: source for path, name in names.items() if (source := source_at(path, name, owners[name]))}
        for owner, owned in by_owner({path: sources[path] for path in sources.keys() - analyses.found}).items():
            analyses.add(owned, self._rules[owner])
        arcs = {path: {WHOLE: b"" if self._change(path) else self._union.packed(path)[WHOLE]} for path in sources}

        def count() -> dict[str, Tally]:
            keys = {path: analyses.found[path].facts for path in sources}
            entries = [Entry(sources[path].name, path, None, arcs[path], key) for path, key in keys.items() if key]
            return Writer(self._values, self._facts, Settings()).count(entries)

        more = self._once_analysed(arcs, count)
        return replace(
            measured,
            files=measured.files | {name: tally.counts[WHOLE] for name, tally in more.items()},
            lines=lambda name: more[name].lines() if name in more else measured.lines(name),
        )

    def close(self) -> None:
        """Ends the background processes. From another thread, it makes `finish` raise."""
        self._closed = True
        self._analysts.close()
        self._analyses.close()

    def _finish(self, out: str, tests: set[str], counts_more: bool) -> Measured:
        self._analysts.drain(self._cores)
        roots = [self._rules[owner] for owner in self._tree.sources]
        self._union.settle(list(dict.fromkeys(alias for rules in roots for alias in rules.aliases)))
        loaded = self._union.loaded()
        plugins = loaded | {path: plugin for rules in roots for path, plugin in rules.survey.plugin_files.items()}

        def counts(path: str) -> bool:
            return path not in tests and (path in loaded or not self._loaded_only)

        now = self._tree.scan()
        for path in sorted(filter(counts, now.keys() - self._at_start.keys())):
            if self._rules[now[path].owner].admits(path):
                raise _changed(now[path], "added")
        scripts = self._add_late({path: plugins[path] for path in filter(counts, plugins)}, now)
        sources = self._analyses.sources
        counted = sorted(filter(counts, sources), key=lambda path: sources[path].name)
        arcs = {path: self._union.packed(path) for path in counted}
        leader = self._tree.leader
        writer = Writer(self._values, self._facts, self._rules[leader].settings if leader else Settings())

        def write() -> tuple[dict[str, Tally], str]:
            if not counts_more:
                self._analysts.release()
            keys = {path: self._checked_facts(path, now, is_script=path in scripts) for path in counted}
            entries = [
                Entry(now[path].name, path, plugins.get(path), arcs[path], key) for path, key in keys.items() if key
            ]
            written = writer.write(out, entries)
            writer.write_data(out, entries, relative_files=self._settings.uses_relative_files)
            return written

        tallies, table = self._once_analysed(arcs, write)
        left_out = (self._at_start.keys() - sources.keys() - tests) | (set(counted) - scripts)
        names = {(self._at_start.get(path) or now[path]).name for path in left_out}
        return self._measured(tallies, table, omitted=tuple(sorted(names - tallies.keys())))

    def _once_analysed(self, arcs: Mapping[str, dict[str, bytes]], action: Callable[[], Result]) -> Result:
        """Waits for the analysis of the files in `arcs`, and calls `action`; again if the cache has lost facts."""
        analyses = self._analyses
        while True:
            self._analysts.drain(self._cores)
            for path in [path for path in arcs if analyses.found[path] == Analysis()]:
                analyses.analyse_with_arcs(path, analyses.sources[path], None, arcs[path])
            self._analysts.drain(self._cores)
            try:
                return action()
            except LostFacts as lost:
                analyses.analyse(lost.paths)

    def _facts(self, key: str) -> Facts | None:
        if self._closed:  # so that drawing a large report stops soon
            raise EvidenceError(STOPPED)
        return self._analyses.facts(key)

    def _add_late(self, plugins: dict[str, str | None], now: dict[str, Source]) -> set[str]:
        """Adds the files that only the data shows to be code. Returns those that may be Python scripts."""
        scripts = set()
        for path, plugin in plugins.items():
            is_script = not plugin and not os.path.splitext(path)[1] and path not in self._at_start
            source = self._tree.find(path) if plugin or is_script else None
            if source and (rules := self._rules[source.owner]).admits(path):
                now[path] = source
                if is_script:
                    scripts.add(path)
                    self._analyses.add({path: source}, rules)
                else:
                    self._analyses.analyse_with_arcs(path, source, plugin, self._union.packed(path))
        return scripts

    def _change(self, path: str) -> str | None:
        """How a file has changed since the start, if it has."""
        change = self._snapshot.change(path)
        if change == "edited" and path not in self._at_start and os.stat(path).st_mtime_ns < self._snapshot.started_ns:
            return None  # of a file that it does not hold, the snapshot cannot tell an edit from a `chmod`
        return None if change == "touched" else change

    def _checked_facts(self, path: str, now: dict[str, Source], *, is_script: bool) -> str:
        """The key of a file's facts, or raises. Empty for a file that cannot be analysed and may be left out."""
        source, analysis = self._analyses.sources[path], self._analyses.found[path]
        if change := (self._change(path) if path in now else "removed") or (analysis.is_stale and "edited"):
            raise _changed(source, change)
        if source.name.encode(errors="replace").decode() != source.name:
            raise EvidenceError(
                f"The reports cannot name {source.name!a}, since that is not UTF-8. "
                "Rename it, or list it under `omit` in coverage.py's settings."
            )
        if analysis.problem and not is_script:
            if not self._rules[source.owner].survey.ignores_errors:
                raise EvidenceError(
                    f"Cannot analyse {source.name} for coverage: {analysis.problem}. "
                    "Mend it, or list it under `omit` in coverage.py's settings."
                )
            with self._log.open("a", encoding="utf-8", errors="backslashreplace") as log:
                log.write(f"Left out {source.name}, as ignore_errors allows: {analysis.problem}\n")
        return analysis.facts

    def _measured(self, tallies: dict[str, Tally], table: str, omitted: tuple[str, ...]) -> Measured:
        def counts(label: str) -> dict[str, FileCounts]:
            return {name: tally.counts[label] for name, tally in tallies.items()}

        files = counts(WHOLE)
        owners = [owner for owner, sources in self._tree.sources.items() if sources]
        exclusions: dict[str, Exclusions] = {}
        for owner in owners:
            exclusions.setdefault(self._name(owner.root), self._rules[owner].exclusions())
        return Measured(
            files=files,
            labelled={label: counts(label) for label in self._union.labels},
            statements=total(file.statements for file in files.values()),
            branches=total(file.branches for file in files.values()),
            text=table,
            lines=lambda name: tallies[name].lines(),
            omitted=omitted,
            exclusions=exclusions,
            named_files=tuple({self._name(named): None for owner in owners for _, named in owner.layers if named}),
        )


def _changed(source: Source, how: str) -> EvidenceError:
    return EvidenceError(
        f"{source.name} was {how} while the tests ran, so its coverage cannot be trusted. Run them again; "
        "if they change it themselves, list it under `omit` in coverage.py's settings."
    )
