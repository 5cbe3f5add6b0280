"""coverage.py's `fail_under` and pytest-cov's `--cov-fail-under`, each judged on the files that it was set for."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from msgspec import structs

from tiercel.config.model import Domain
from tiercel.coverage.gates.floors import FloorGates
from tiercel.coverage.gates.gate import Gate
from tiercel.coverage.gates.reading import Area, CovSettings, Reading, measured_area, own_area
from tiercel.coverage.gates.scope import Scope
from tiercel.coverage.gates.thresholds import Demand, Threshold, Thresholds
from tiercel.coverage.rules import Rules
from tiercel.evidence.results import Asked
from tiercel.tree import above, relative, walk, within
from tiercel.words import plural, some

_MODULE_FILE = re.compile(r"[^.#~!$@%^&*()+=,]+\.pyw?")
"""The names that coverage.py counts among the files that never ran."""


class FailUnder:
    def __init__(
        self, reading: Reading, scope: Scope, settings: CovSettings, tests: Collection[Path], withheld: Collection[Path]
    ) -> None:
        """`tests` are the tests that lie among the sources."""
        self._reading = reading
        self._workspace = workspace = reading.workspace
        self._scope = scope
        self._settings = settings
        self._tests = tests
        self._withheld = Area(workspace.root, withheld)
        self._names = sorted(reading.files)
        self._thresholds = Thresholds(workspace, settings.workspace_options, self._names)
        self._files: defaultdict[Threshold, set[str]] = defaultdict(set)
        self._unreported: dict[str, str] = {}
        """The files that count and are in no report, each with the domain whose settings it is analysed by."""
        self._reach: dict[str, Area] = {}
        """By project that ran, what it measured beside the sources."""
        self._listed = cache(lambda source, anywhere: list(self._importable(source, anywhere)))

    def gate(self, asked: Mapping[str, Asked]) -> Gate | None:
        """`asked` are pytest's options, for each project that ran."""
        demands = self._demands(asked)
        for name, demand in demands:
            self._add(self._workspace.domains[name], self._settings.rules[name], demand)
        if not self._files:
            return None
        reading = self._reading
        if self._unreported and not self._scope.why_not():
            reading = Reading(self._workspace, self._settings.with_files(self._unreported))
        gates = [self._judge(threshold, reading) for threshold in sorted(self._files)]
        if gates[0].passed is None:
            return gates[0]
        if unknown := list(dict.fromkeys(name for _, demand in demands for name in demand.unknown)):
            named = some(unknown)
            return Gate("fail_under", False, f"`source` or --cov names {named}, which is no folder or module here")
        shown = [gate for gate in gates if not gate.passed] or gates
        notes = tuple(dict.fromkeys(note for gate in shown for note in gate.notes))
        return Gate("fail_under", shown[0].passed, "; and ".join(dict.fromkeys(gate.text for gate in shown)), notes)

    def _demands(self, asked: Mapping[str, Asked]) -> list[tuple[str, Demand]]:
        """Each after its domain. It also notes each project's reach."""
        workspace, rules = self._workspace, self._settings.rules
        ran: defaultdict[str, dict[str, Asked]] = defaultdict(dict)
        for id, options in asked.items():
            ran[workspace.projects[id].domain][id] = options
        for id in (id for name in ran.keys() - rules.keys() for id in ran[name]):
            self._reach[id] = Area(workspace.root, [workspace.root])
        found = []
        for name, own in rules.items():
            domain = workspace.domains[name]
            for id, options in (ran[name] or {"": Asked()}).items():
                if demand := self._thresholds.of(domain, own, options):
                    self._reach[id] = Area(workspace.root, demand.reach)
                    found += [] if self._is_left_to_others(domain, own, demand) else [(name, demand)]
        return list(dict.fromkeys(found))

    def _is_left_to_others(self, domain: Domain, rules: Rules, demand: Demand) -> bool:
        """Whether it has no sources, and the domains that have some inherit its threshold or set their own."""
        workspace = self._workspace
        if domain.sources or demand.by_option or not workspace.sources:
            return False
        others = workspace.measured([domain.name]) or workspace.measured(workspace.domains)
        return rules.is_shared(demand.threshold.folder, [one.root for one in others])

    def _add(self, domain: Domain, rules: Rules, demand: Demand) -> None:
        threshold, own = demand.threshold, measured_area(self._workspace, [domain.name])
        names = [*own.among(self._names), *self._linked]
        if not domain.sources:
            names = [name for name in names if rules.admits(self._real(name))]
        inside = Area(self._workspace.root, threshold.sources)
        chosen = [name for name in names if (name in inside if threshold.sources else rules.includes(self._real(name)))]
        if set(chosen).difference(self._linked):
            self._files[threshold].update(chosen)
        elif names or not domain.sources or not self._names:
            # It inherits a threshold whose files lie elsewhere, and is held to it alone.
            self._files[threshold._replace(folder=str(domain.root), sources=())].update(names)
            return
        else:
            return
        whole = self._ran_all_under(threshold.folder)
        root = relative(domain.root, self._workspace.root)
        for name in self._candidates(rules, demand):
            # Under another domain's root, it is for that one's settings to say whether a file counts, and how.
            home = next((top or "." for top in above(name) if (top or ".") in self._roots or top == root), root)
            is_others = name not in own if name in self._all_sources else home != root
            if not is_others and rules.admits(self._real(name)) and self._could_run(name, whole=whole):
                self._files[threshold].add(name)
                self._unreported.setdefault(name, domain.name)

    def _candidates(self, rules: Rules, demand: Demand) -> list[str]:
        """What pytest-cov would count and the report lacks: the tests, and other files outside the sources."""
        named = demand.threshold.sources
        found = set(Area(self._workspace.root, demand.reach).among(self._loaded))
        if not named:
            found = {name for name in found if rules.includes(self._real(name))}
        if self._workspace.table.coverage.scope != "loaded":  # else the report may lack a source too
            named = tuple(self._thresholds.beyond_sources(named, self._tests))
        found.update(name for source in named for name in self._listed(source, rules.survey.namespace_packages))
        return sorted(name for name in found - self._accounted if name not in self._withheld)

    def _could_run(self, name: str, *, whole: bool) -> bool:
        """Whether the tests that would run this file ran, and measured it.

        Unless the `whole` suite of the threshold ran, a file that it shares may be for the other tests.
        """
        holders = [id for top in (name, *above(name)) for id in self._projects_at.get(top, ())]
        seen = [id in self._reach and name in self._reach[id] for id in holders]
        if not seen:
            return whole or name in self._all_sources
        return any(seen) if whole else all(seen)

    def _ran_all_under(self, folder: str) -> bool:
        idle = (one.root for one in self._workspace.domains.values() if one.name not in self._scope.domains)
        return not self._withheld.tops and not any(within(root, [Path(folder)]) for root in idle)

    def _judge(self, threshold: Threshold, reading: Reading) -> Gate:
        files = {name: reading.files[name] for name in sorted(self._files[threshold]) if name in reading.files}
        floors = FloorGates(self._workspace, self._scope, reading)
        gate = floors.fail_under(threshold.percent, threshold.with_branches, files)
        if gate.passed is None:
            return gate
        text, more = gate.text, [name for name in files if name in self._unreported]
        if len(files) - len(more) < len(self._names):
            tops = threshold.sources or [threshold.folder]
            text = f"in {some([relative(top, self._workspace.root) for top in tops])}, {text}"
        if more:
            text += f", counting {plural(len(more), 'file')} outside the report as pytest-cov does"
        return structs.replace(gate, text=text)

    def _importable(self, source: Path, anywhere: bool) -> Iterator[str]:
        """The files that coverage.py counts even if none ran.

        It looks in packages only, unless `include_namespace_packages` has it look `anywhere`.
        """
        root, found = self._workspace.root, [source] if source.is_file() else []
        for here, below, names in walk(source, set(map(str, self._workspace.outputs))):
            if anywhere or here == str(source) or "__init__.py" in names:
                found += (Path(here, name) for name in names if _MODULE_FILE.fullmatch(name))
            else:
                below.clear()
        for path in found:
            if not (name := relative(path.resolve(), root)).startswith("../"):
                yield name

    @cached_property
    def _projects_at(self) -> dict[str, list[str]]:
        """By each file or folder that holds a project's tests."""
        found: dict[str, list[str]] = {}
        for project in self._workspace.projects.values():
            for top in Area(self._workspace.root, project.paths).tops:
                found.setdefault("" if top == "." else top, []).append(project.id)
        return found

    @cached_property
    def _roots(self) -> set[str]:
        """Of the domains that have sources."""
        return {relative(one.root, self._workspace.root) for one in self._workspace.domains.values() if one.sources}

    @cached_property
    def _loaded(self) -> list[str]:
        return sorted(name for name in self._settings.loaded() if name.endswith((".py", ".pyw")))

    @cached_property
    def _accounted(self) -> set[str]:
        return {*self._names, *self._reading.measured.omitted}

    @cached_property
    def _all_sources(self) -> Area:
        return own_area(self._workspace, self._workspace.domains)

    @cached_property
    def _linked(self) -> list[str]:
        """The files that a link brings in from elsewhere. They count for every threshold."""
        return [name for name in self._names if name not in self._all_sources]

    def _real(self, name: str) -> str:
        return os.path.join(self._root, os.path.normpath(name))

    @cached_property
    def _root(self) -> str:
        return os.path.realpath(self._workspace.root)
