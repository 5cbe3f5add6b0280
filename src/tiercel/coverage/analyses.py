"""Which files count, and under which key the facts of each are found. Only those that the store lacks are analysed."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from tiercel.agent.analyst.values import Answer, Facts, Settings
from tiercel.coverage import keys
from tiercel.coverage.analysts import Analysts
from tiercel.coverage.child import Child
from tiercel.coverage.reporter import Reporter
from tiercel.coverage.rules import Rules, Surveying
from tiercel.coverage.sources import Owner, Source, Tree
from tiercel.coverage.stored import Stored, encode
from tiercel.files import digest

_JOB_BYTES = 60_000  # of source: enough to outweigh a call, little enough to share among the cores


class Unparsed(NamedTuple):
    problem: str


class Analysis(NamedTuple):
    facts: str = ""  # a key, unless there is a problem
    problem: str = ""
    stale: bool = False  # the file no longer had the content that it was admitted with


class Analyses:
    def __init__(self, tree: Tree, analysts: Analysts, reporter: Reporter, stored: Stored) -> None:
        self._tree = tree
        self._analysts = analysts
        self._reporter = reporter
        self._stored = stored
        self.rules: dict[Owner, Rules] = {}
        self.admitted: dict[str, Source] = {}
        self.contents: dict[str, str] = {}
        self.found: dict[str, Analysis] = {}
        self._rules_first = False

    def begin(self, sources: dict[str, Source], environ: Mapping[str, str], *, rules_first: bool) -> None:
        """`rules_first` is for a run whose tests wait for the rules."""
        self._rules_first = rules_first
        self.contents = {path: digest(path) for path in sources}
        owned = _by_owner(sources)
        for owner in sorted(self._tree.sources):
            surveying = Surveying(owner, self._tree.workspace, environ, self._stored)
            if rules := surveying.recall():
                self._admit(owner, rules, owned[owner])
            else:
                self._reporter.start()
                self._analysts.submit(owner.python, partial(self._survey, owner, surveying, owned[owner]))

    def settings(self) -> Settings | None:
        """Those that shape the reports as a whole, once they are known."""
        if self._tree.leader is None:
            return Settings()
        rules = self.rules.get(self._tree.leader)
        return rules.settings if rules else None

    def prepare_reporter(self) -> None:
        """Called in the background, so that the templates are ready by the last test."""
        if settings := self.settings():
            self._reporter.configure(settings)

    def add_late(self, path: str, source: Source, plugin: str | None, arcs: dict[str, bytes]) -> None:
        """For what only the data can show to be code: a plugin's file, or a script without a suffix."""
        self.admitted.setdefault(path, source)
        self.contents.setdefault(path, digest(path))
        if plugin:
            self._analysts.submit(source.owner.python, partial(self._analyse_by_plugin, path, plugin, arcs))
        elif not self._recall(path):
            self.analyse([path])

    def add_unreported(self, sources: dict[str, Source]) -> None:
        """For files that are only counted."""
        new = {path: source for path, source in sources.items() if path not in self.found}
        self.contents |= {path: digest(path) for path in new}
        for owner, owned in _by_owner(new).items():
            self._admit(owner, self.rules[owner], owned)

    def analyse(self, paths: Iterable[str]) -> None:
        for owner, sources in _by_owner({path: self.admitted[path] for path in paths}).items():
            self._reporter.start()
            # Ahead of the other roots, while this interpreter's analyst is alive and in this root. With plugins that
            # is so in any case, since every rerun would pay for starting the analysts twice.
            first = not (self._rules_first and self.rules[owner].survey.basis)
            for job in _in_jobs(sources):
                self._analysts.submit(owner.python, partial(self._analyse, owner, job), first=first)

    def _survey(self, owner: Owner, surveying: Surveying, sources: dict[str, Source], analyst: Child) -> None:
        self._admit(owner, surveying.ask(analyst, self._tree.sources[owner]), sources)

    def _admit(self, owner: Owner, rules: Rules, sources: dict[str, Source]) -> None:
        self.rules[owner] = rules
        admitted = {path: source for path, source in sources.items() if rules.admits(path)}
        self.admitted.update(admitted)
        self.analyse([path for path in admitted if not self._recall(path)])

    def _key(self, path: str, basis: str) -> str:
        """Empty if the file's facts must not be stored."""
        return basis and keys.of(basis, self.admitted[path].name, self.contents[path])

    def _recall(self, path: str) -> bool:
        if key := self._key(path, self.rules[self.admitted[path].owner].survey.basis):
            if self._stored.has(Facts, key):
                self.found[path] = Analysis(key)
            elif unparsed := self._stored.get(Unparsed, key):
                self.found[path] = Analysis(problem=unparsed.problem)
        return path in self.found

    def _analyse(self, owner: Owner, paths: list[str], analyst: Child) -> None:
        basis, answers = analyst.call("analyse_all", owner.layers, paths)
        self._learn([(path, self._key(path, basis), answer) for path, answer in zip(paths, answers, strict=True)])

    def _analyse_by_plugin(self, path: str, plugin: str, arcs: dict[str, bytes], analyst: Child) -> None:
        self._learn([(path, "", analyst.call("analyse", self.admitted[path].owner.layers, path, plugin, arcs))])

    def _learn(self, answers: list[tuple[str, str, Answer]]) -> None:
        """Each answer comes after the file's path and the key to store it under, if any."""
        learned = []
        for path, key, (content, facts, problem, certain) in answers:
            if content != self.contents[path]:
                self.found[path] = Analysis(stale=True)
            elif facts is None:
                self.found[path] = Analysis(problem=problem.replace(path, self.admitted[path].name))
                if key and certain:
                    self._stored.put(Unparsed, key, encode(Unparsed(self.found[path].problem)))
            else:
                self.found[path] = Analysis(key or hashlib.sha256(facts).hexdigest())
                learned.append((self.found[path].facts, facts, bool(key)))
        self._reporter.call("learn", learned)
        self.prepare_reporter()


def _by_owner(sources: dict[str, Source]) -> defaultdict[Owner, dict[str, Source]]:
    owned: defaultdict[Owner, dict[str, Source]] = defaultdict(dict)
    for path, source in sources.items():
        owned[source.owner][path] = source
    return owned


def _in_jobs(sources: dict[str, Source]) -> Iterator[list[str]]:
    """Groups the files, the smallest first."""
    job: list[str] = []
    size = 0
    for path in sorted(sources, key=lambda path: sources[path].size):
        job.append(path)
        size += sources[path].size
        if size >= _JOB_BYTES:
            yield job
            job, size = [], 0
    if job:
        yield job
