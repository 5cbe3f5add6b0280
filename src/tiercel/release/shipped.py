"""The part of a workspace that a deploy ships: the tests and checks that it owes, and the gates that can judge it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import structs

from tiercel.config import paths
from tiercel.config.model import Domain, Project, Workspace
from tiercel.config.paths import is_absent
from tiercel.config.schema import Gates
from tiercel.config.validation import subkey
from tiercel.coverage.gates.baseline.record import Baseline, load
from tiercel.coverage.gates.inputs import METRICS
from tiercel.coverage.gates.scope import measured_sources
from tiercel.errors import TiercelError
from tiercel.graph.plan import Batch, Plan
from tiercel.release.deploys import Withheld, places_of
from tiercel.tree import above, relative, within


class Shipped:
    """What one deploy ships, as a plan that can be run and gated."""

    def __init__(self, workspace: Workspace, deploy: str, tracked: Collection[str]) -> None:
        self.deploy = deploy
        self._workspace = workspace
        self._root = root = workspace.root
        self._withheld = withheld = Withheld(workspace, [deploy])
        self._owned = {root / top for top in withheld.owners}
        names = (name for name in tracked if name in withheld) if withheld else ()
        tops = {next(top for top in reversed([name, *above(name)]) if top in withheld) for name in names}
        self.left_out = tuple(sorted(root / top for top in tops))
        """The outermost files and folders that do not ship."""
        sources = {name: tuple(filter(self._ships, domain.sources)) for name, domain in workspace.domains.items()}
        own: dict[str, list[Project]] = {name: [] for name in workspace.domains}
        for project in workspace.projects.values():
            own[project.domain].append(project)
        owed = {project.id: project for name in own for project in self._owed(name, own[name], sources)}
        projects = {id: owed[id] for id in workspace.projects if id in owed}
        kept = {name for name in sources if sources[name]} | {project.domain for project in projects.values()}
        domains = {
            name: _narrowed(domain, sources[name], kept) for name, domain in workspace.domains.items() if name in kept
        }
        part = structs.replace(workspace, domains=domains, projects=projects)
        part = structs.replace(part, config=structs.replace(workspace.config, gates=self._gates(part)))
        self.plan = plan_of(part, projects.values(), f"{deploy}.shipped", f"what {deploy} ships", domains)
        """Its workspace has only what ships, so that the gates see it as a whole one."""
        self.baseline: Baseline | None = None
        """The accepted counts of the files that ship."""
        self.baseline_tests: list[Project] = []
        """The projects whose tests gave those counts."""
        if workspace.config.gates.baseline and part.sources:
            record = load(workspace)
            recorded = set(record.selection(workspace))
            self.baseline = self._share_of(record, part)
            self.baseline_tests = [
                project for project in workspace.projects.values() if project.domain in recorded and project.counts
            ]

    def refuse_skipped(self) -> None:
        """A project may have cells for other platforms, but one cell must run. What is absent does not ship."""
        projects = [project for project in self.plan.workspace.projects.values() if not project.advisory]
        running = {project.name for project in projects if not why_skipped(project)}
        for project in projects:
            if project.name not in running and self._is_present(project):
                raise TiercelError(
                    f"{self.deploy} ships what {project.id} tests, and that would be skipped: {why_skipped(project)}. "
                    "Publish where it can run, or test it there and publish with --no-coverage."
                )

    def gate_names(self) -> list[str]:
        """The configured gates that will judge it."""
        gates = self.plan.workspace.config.gates
        names = [noun for noun in METRICS if getattr(gates, noun) is not None]
        names += [subkey(kind, name) for kind in ("levels", "domains", "paths") for name in getattr(gates, kind)]
        return names + [
            name for name, on in (("baseline", self.baseline), ("forbid-pragmas", gates.forbid_pragmas)) if on
        ]

    def _ships(self, path: Path) -> bool:
        return relative(path, self._root) not in self._withheld

    def _is_present(self, project: Project) -> bool:
        return not all(map(is_absent, places_of(project, self._root)))

    def _owed(self, domain: str, projects: list[Project], sources: dict[str, tuple[Path, ...]]) -> list[Project]:
        """Tests speak for the code that they test, so they are owed even where `ships` leaves them behind."""
        common = [project for whole in projects if (project := self._without_products(whole))]
        if sources[domain]:
            return common if any(project.counts for project in common) else list(filter(self._is_present, projects))
        measured = self._workspace.measured([domain])
        if any(sources[used.name] for used in measured):
            return common
        # These may test anything.
        unplaced = (project for project in common if project.check or not (measured or project.folder))
        return [*unplaced, *(project for project in common if any(map(self._ships, places_of(project, self._root))))]

    def _without_products(self, project: Project) -> Project | None:
        """The project without the paths that a withheld product owns; None if it owns them all."""
        places = places_of(project, self._root)
        kept = tuple(place for place in places if not within(place, self._owned))
        if places and not kept:
            return None
        if not project.runs_pytest:
            return project
        inside = sorted(top for top in self._owned if within(top, kept) and not within(top, project.ignore))
        return structs.replace(project, paths=kept, ignore=(*project.ignore, *inside))

    def _gates(self, part: Workspace) -> Gates:
        """The gates that have something to judge in what ships. The baseline is judged apart."""
        whole, gates = self._workspace, self._workspace.config.gates
        if whole.sources and not part.sources:
            return Gates()
        levels = [{project.level for project in each.projects.values() if project.counts} for each in (whole, part)]
        gone = (name for name in gates.domains if name not in part.domains or not part.measured([name]))
        unshipped = {name for name in gone if name not in part.domains or whole.measured([name])}
        return structs.replace(
            gates,
            baseline=None,
            levels={level: least for level, least in gates.levels.items() if level not in levels[0] - levels[1]},
            domains={name: least for name, least in gates.domains.items() if name not in unshipped},
            paths={pattern: least for pattern, least in gates.paths.items() if not self._is_withheld(pattern)},
        )

    def _is_withheld(self, pattern: str) -> bool:
        """Whether all the sources that a glob names are left out."""
        every, found = self._workspace.sources, [self._root / name for name in paths.find_glob(self._root, pattern)]
        named = [path for path in found if within(path, every)] + [top for top in every if within(top, found)]
        return bool(named) and not any(map(self._ships, named))

    def _share_of(self, record: Baseline, part: Workspace) -> Baseline | None:
        whole = self._workspace
        before = record.selection(whole)
        if not (domains := [name for name in before if name in part.domains and part.measured([name])]):
            return None
        recorded, judged = measured_sources(whole, before), measured_sources(part, domains)

        def ships(name: str) -> bool:
            return name not in self._withheld and (name in judged or name not in recorded)

        sources = tuple(filter(ships, record.sources))
        return structs.replace(record.of_files(ships), domains=tuple(domains), sources=sources)


def why_skipped(project: Project) -> str | None:
    return project.absent.why if project.absent else project.skipped


def _narrowed(domain: Domain, sources: tuple[Path, ...], kept: Collection[str]) -> Domain:
    """The domain with only these sources. One that has lost them all must not come to stand for those that it uses."""
    uses = () if domain.sources and not sources else tuple(name for name in domain.uses if name in kept)
    return structs.replace(domain, sources=sources, uses=uses)


def plan_of(
    workspace: Workspace, projects: Iterable[Project], key: str, title: str, domains: Iterable[str] = ()
) -> Plan:
    """A plan of exactly these projects, as they are given, which no selector can say."""
    chosen = {project.id: project for project in projects}
    workspace = structs.replace(workspace, projects=workspace.projects | chosen)
    ids = tuple(id for id in workspace.projects if id in chosen)
    batches = tuple(Batch(number, chosen[id]) for number, id in enumerate(ids, 1))
    named = {*domains, *(project.domain for project in chosen.values())}
    ordered = tuple(name for name in workspace.domains if name in named)
    return Plan(workspace, ids, workspace.root, batches, ordered, key, whole=True, stated=True, title=title)


def not_run(projects: Iterable[Project], ran: Plan) -> Iterator[Project]:
    """The Python tests of these projects that a plan left out."""
    done = {batch.project.id: batch.project for batch in ran.batches}
    for project in (project for project in projects if project.runs_pytest and not project.skipped):
        if (part := done.get(project.id)) is None:
            yield project
        elif rest := {*project.paths, *part.ignore} - {*part.paths, *project.ignore}:
            yield structs.replace(project, paths=tuple(sorted(filter(os.path.exists, rest))))
