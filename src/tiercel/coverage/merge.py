"""Unites the pieces' coverage data and writes the reports, doing all that it can while the tests run.

Whatever needs coverage.py is done in other processes: analysts in the tests' interpreters, and one reporter in
Tiercel's. Each starts only for work that the store does not hold.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from tiercel.agent.analyst.values import WHOLE, Settings
from tiercel.coverage import union
from tiercel.coverage.analyses import Analyses
from tiercel.coverage.analysts import Analysts
from tiercel.coverage.child import STOPPED, Child
from tiercel.coverage.layout import Summary
from tiercel.coverage.measured import Exclusions, FileCounts, Lines, Measured
from tiercel.coverage.reporter import Reporter
from tiercel.coverage.rules import Rules
from tiercel.coverage.sources import Inventory, Owner, Source, Tree, source_at
from tiercel.coverage.stored import Stored, decode
from tiercel.coverage.writing import Writer
from tiercel.errors import EvidenceError
from tiercel.evidence.arcs import SUFFIX, Arcs
from tiercel.files import digest
from tiercel.ratio import Ratio
from tiercel.store import Store
from tiercel.tree import relative

__all__ = ["FileCounts", "Inventory", "Measured", "Merge"]

Keep = Callable[[Arcs], None]


class Merge:
    """Call `start` before any test runs, `add` as pieces end, `finish` once, and `close` in any case."""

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
        self._environ = environ
        self._closed = False
        self._name = cache(partial(relative, root=tree.workspace))
        self._union = union.Union(tree.workspace)
        self._analysts = Analysts(environ, log)
        self._reporter = Reporter(tree.workspace, scratch, log, store)
        self._analyses = Analyses(tree, self._analysts, self._reporter, Stored(store))
        self._writer = Writer(tree.workspace, self._reporter, Stored(store), self._cores)

    def start(self, *, rules_first: bool = False) -> None:
        """Give `rules_first` if the tests will wait for `surveyed`."""
        if self._closed:
            raise EvidenceError(STOPPED)
        self._started = time.time_ns()
        try:
            self._log.parent.mkdir(parents=True, exist_ok=True)
            self._log.touch()
        except OSError as error:
            raise EvidenceError(f"Cannot write {error.filename}: {error.strerror}.") from None
        # Not left to the background: a test could change a file before that had looked.
        self._at_start = self._tree.scan()
        self._analyses.begin(self._at_start, self._environ, rules_first=rules_first)

    def surveyed(self, owners: Collection[Owner]) -> Mapping[Owner, Rules]:
        """Waits for their rules. If some are lacking then, `finish` will tell why."""
        rules = self._analyses.rules
        self._analysts.wait_for(lambda: all(owner in rules for owner in owners))
        return rules

    def add(self, python: Path, data_files: Sequence[Path], keep: Keep | None = None, label: str | None = None) -> None:
        """Takes portable arcs, and data files that `python` wrote. Any thread may call it, and it waits for nothing.

        `keep` gets the arcs of just these files, on any thread, before `finish` returns. With a `label` they are
        also counted apart, in `Measured.labelled`.
        """
        raw = [os.path.abspath(path) for path in data_files if path.suffix != SUFFIX]
        take = partial(self._take, keep, label)
        try:
            portable = [union.read(path) for path in data_files if path.suffix == SUFFIX]
            if raw:
                self._reporter.start()
                self._analysts.submit(python, partial(self._read, raw, portable, take))
            else:
                take(portable)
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
        """After `finish`."""
        return self._analyses.rules[inventory.owner]

    def found(self) -> dict[str, Source]:
        """The Python files among the sources as the run began, by path, whether or not they count."""
        return self._at_start

    def loaded(self) -> list[str]:
        """After `finish`: the names of all measured files that ran, in the report or not."""
        return list(map(self._name, self._union.loaded()))

    def with_files(self, measured: Measured, owners: Mapping[str, Owner]) -> Measured:
        """What `finish` gave, with the counts and lines of these files too. They get into no report and no total.

        One that cannot be parsed is left out, as by pytest-cov. Of one that was written during the run, no line counts
        as run.
        """
        analyses, top = self._analyses, self._tree.workspace
        paths = {os.path.normpath(os.path.join(top, name)): name for name in sorted(owners)}
        sources = {path: source for path, name in paths.items() if (source := source_at(path, name, owners[name]))}
        analyses.add_unreported(sources)
        arcs = {path: b"" if self._is_edited(one) else self._union.packed(path)[WHOLE] for path, one in sources.items()}
        while True:
            self._analysts.drain(1)
            entries = [
                self._writer.entry(path, source, None, {WHOLE: arcs[path]}, facts, Settings())
                for path, source in sources.items()
                if (facts := analyses.found[path].facts)
            ]
            if isinstance(counted := self._writer.count(entries), Summary):
                break
            analyses.analyse(counted)
        more = counted.files
        return replace(
            measured,
            files=measured.files | {name: tally.counts[WHOLE] for name, tally in more.items()},
            lines=lambda name: decode(more[name].lines, Lines) if name in more else measured.lines(name),
        )

    def close(self) -> None:
        """Ends the background processes. From another thread, it makes `finish` raise."""
        self._closed = True
        self._analysts.close()
        self._reporter.close()

    def _read(self, raw: list[str], portable: list[Arcs], take: Callable[[list[Arcs]], None], analyst: Child) -> None:
        files, plugins = (
            {self._name(path): value for path, value in part.items()} for part in analyst.call("read", raw)
        )
        take([Arcs(files, plugins), *portable])
        self._analyses.prepare_reporter()

    def _take(self, keep: Keep | None, label: str | None, parts: list[Arcs]) -> None:
        self._union.add(arcs := union.joined(parts), label)
        if keep:
            keep(arcs)

    def _finish(self, out: str, tests: set[str], counts_more: bool) -> Measured:
        self._analysts.drain(self._cores)
        analyses = self._analyses
        rules = [analyses.rules[owner] for owner in self._tree.sources]
        self._union.settle()
        aliases = list(dict.fromkeys(alias for each in rules for alias in each.settings.aliases))
        if aliases and (copies := self._union.possible_copies()):
            self._union.move(self._reporter.call("alias", aliases, copies))
        loaded = self._union.loaded()
        plugins = loaded | {path: plugin for each in rules for path, plugin in each.survey.plugin_files.items()}

        def matters(path: str) -> bool:
            return path not in tests and (path in loaded or not self._loaded_only)

        now = self._tree.scan()
        for path in sorted(filter(matters, now.keys() - self._at_start.keys())):
            if analyses.rules[now[path].owner].admits(path):
                raise _changed(now[path], "added")
        scripts = self._add_late({path: plugins[path] for path in filter(matters, plugins)}, now)
        settings = analyses.settings() or Settings()
        private = bool(self._tree.leader and analyses.rules[self._tree.leader].survey.private)
        while True:
            self._analysts.drain(self._cores)
            if not counts_more:
                self._analysts.release()
            counted = sorted(filter(matters, analyses.admitted), key=lambda path: analyses.admitted[path].name)
            entries = [
                self._writer.entry(path, now[path], plugins.get(path), self._union.packed(path), facts, settings)
                for path in counted
                if (facts := self._check(path, now, path in scripts))
            ]
            written = self._writer.write(out, entries, settings, private=private)
            if isinstance(written, Summary):
                break
            analyses.analyse(written)
        left_out = (self._at_start.keys() - analyses.admitted.keys() - tests) | (set(counted) - scripts)
        names = {(self._at_start.get(path) or now[path]).name for path in left_out}
        return self._measured(written, tuple(sorted(names - written.files.keys())))

    def _add_late(self, plugins: dict[str, str | None], now: dict[str, Source]) -> set[str]:
        """Adds the files that only the data shows to be code. Gives those that may be Python scripts."""
        scripts = set()
        for path, plugin in plugins.items():
            is_script = not plugin and not os.path.splitext(path)[1] and path not in self._at_start
            source = self._tree.find(path) if plugin or is_script else None
            if source and self._analyses.rules[source.owner].admits(path):
                if self._is_edited(source):
                    raise _changed(source, "edited")
                now[path] = source
                self._analyses.add_late(path, source, plugin, self._union.packed(path))
                scripts.update([path] * is_script)
        return scripts

    def _is_edited(self, source: Source) -> bool:
        return self._started < source.modified <= time.time_ns()

    def _check(self, path: str, now: dict[str, Source], is_script: bool) -> str:
        """The key of the file's facts. Empty for one that cannot be analysed, and may be left out."""
        analyses = self._analyses
        source, analysis = analyses.admitted[path], analyses.found[path]
        if path not in now:
            raise _changed(source, "removed")
        # The time shows an edit that was undone; the content, one that kept the time.
        if now[path] != source or analysis.stale or digest(path) != analyses.contents[path]:
            raise _changed(source, "edited")
        if source.name.encode(errors="replace").decode() != source.name:
            raise EvidenceError(
                f"The reports cannot name {source.name!a}, since that is not UTF-8. "
                "Rename it, or list it under `omit` in coverage.py's settings."
            )
        if analysis.problem and not is_script:
            if not analyses.rules[source.owner].survey.ignores_errors:
                raise EvidenceError(
                    f"Cannot analyse {source.name} for coverage: {analysis.problem}. "
                    "Mend it, or list it under `omit` in coverage.py's settings."
                )
            with self._log.open("a", encoding="utf-8", errors="backslashreplace") as log:
                log.write(f"Left out {source.name}, as ignore_errors allows: {analysis.problem}\n")
        return analysis.facts

    def _measured(self, summary: Summary, omitted: tuple[str, ...]) -> Measured:
        def counts(label: str) -> dict[str, FileCounts]:
            return {name: tally.counts[label] for name, tally in summary.files.items()}

        files = counts(WHOLE)
        rules = {owner: self._analyses.rules[owner] for owner, sources in self._tree.sources.items() if sources}
        exclusions: dict[str, Exclusions] = {}
        for owner, each in rules.items():
            exclusions.setdefault(self._name(owner.root), each.exclusions())
        return Measured(
            files=files,
            labelled={label: counts(label) for label in self._union.labels},
            statements=sum((each.statements for each in files.values()), Ratio()),
            branches=sum((each.branches for each in files.values()), Ratio()),
            text=summary.text,
            lines=lambda name: decode(summary.files[name].lines, Lines),
            omitted=omitted,
            exclusions=exclusions,
            named_files=tuple({self._name(named): None for owner in rules for _, named in owner.layers if named}),
        )


def _changed(source: Source, how: str) -> EvidenceError:
    return EvidenceError(
        f"{source.name} was {how} while the tests ran, so its coverage cannot be trusted. Run them again; "
        "if they change it themselves, list it under `omit` in coverage.py's settings."
    )
