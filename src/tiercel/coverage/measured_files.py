"""Which files a run measures and reports on, and which of those among the sources are tests or outputs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import structs

from tiercel.config.model import Workspace
from tiercel.config.pytest_files import has_test_name, singles_out
from tiercel.coverage.gates.scope import PathSet, Scope, own_sources
from tiercel.coverage.measured import Measured
from tiercel.coverage.rules import Rules
from tiercel.coverage.settings import CoverageSettings
from tiercel.coverage.sources import Inventory, Owner, Source
from tiercel.environments import interpreters
from tiercel.environments.pool import Environment
from tiercel.evidence.results import Asked, BatchResult, Problem
from tiercel.graph.plan import Plan
from tiercel.tree import Subtrees, outermost, relative, walk
from tiercel.words import some


def has_coverage(plan: Plan) -> bool:
    """Whether a run of the plan owes a coverage report.

    Delegates measure nothing, but whole domains with Python sources owe a report however they are tested.
    """
    projects = [batch.project for batch in plan.batches if batch.project.counts and not batch.project.skipped]
    if any(project.runs_pytest for project in projects):
        return True
    folders = (project.folder for project in projects if project.folder)
    return any(map(os.path.isdir, folders)) and plan.whole and bool(plan.workspace.measured(plan.domains))


def inventories(
    plan: Plan, settings: CoverageSettings, environments: Mapping[str, Environment], unmeasured: tuple[Path, ...]
) -> dict[str, Inventory]:
    """What to analyse, by domain: the measured ones, then those with only settings, whose `fail_under` holds too."""
    workspace, layers = plan.workspace, settings.layers
    ran = [(workspace.projects[id], environment.python) for id, environment in environments.items()]
    ran = [(project, python) for project, python in ran if not project.advisory]
    if any(project.cell for project, _ in ran):  # only the newest Python can parse all that any of them ran
        versions = {python: interpreters.version(python) for python in {python for _, python in ran}}
        ran.sort(key=lambda pair: versions[pair[1]], reverse=True)
    pythons = {project.domain: python for project, python in reversed(ran)}
    default = ran[0][1] if ran else Path(sys.executable)

    measured = workspace.measured(plan.domains)
    others = [workspace.domains[name] for name in layers if not workspace.domains[name].sources]
    by_layers = {layers.get(domain.name): pythons.get(domain.name, default) for domain in measured}
    pythons |= {domain.name: by_layers[layers[domain.name]] for domain in others if layers[domain.name] in by_layers}
    others = [domain for domain in others if not measured or workspace.measured([domain.name])]
    # Domains with the same settings share their plugins, so one project's path serves them all.
    paths = {layers.get(project.domain): project.env.pythonpath for project, _ in ran if project.env.pythonpath}
    return {
        domain.name: Inventory(
            pythons.get(domain.name, default),
            domain.root,
            domain.sources,
            unmeasured,
            layers.get(domain.name, ()),
            tuple(str(workspace.root / folder) for folder in paths.get(layers.get(domain.name), ())),
        )
        for domain in (*measured, *others)
    }


def with_also_measured(
    settings: CoverageSettings,
    workspace: Workspace,
    inventories: Mapping[str, Inventory],
    unmeasured: Collection[Path],
    survey: Callable[[Collection[Owner]], Mapping[Owner, Rules]],
) -> CoverageSettings:
    """Adds what each domain must measure besides the sources, because its threshold counts it.

    The tests need that before they start. A domain that `settings` already has an answer for keeps it.
    """
    also = dict(settings.also_measured)
    domains = {id: workspace.projects[id].domain for id in settings.options if id in workspace.projects}
    if not (domains := {id: domain for id, domain in domains.items() if domain not in also}):
        return settings
    from tiercel.coverage.gates.fail_under import Requirements

    rules = survey({inventories[domain].owner for domain in domains.values() if domain in inventories})
    thresholds = Requirements(workspace, settings.workspace_options)
    for id, domain in domains.items():
        reach: Collection[Path] = [workspace.root]  # where its settings are not read: another's may count its tests
        if own := domain in inventories and rules.get(inventories[domain].owner):
            demand = thresholds.of(workspace.domains[domain], own, settings.options[id])
            reach = thresholds.beyond_sources(demand.reach, unmeasured) if demand else ()
        also[domain] = tuple(outermost([*also.get(domain, ()), *reach]))
    return structs.replace(settings, also_measured=also)


def test_modules(workspace: Workspace, batches: Iterable[BatchResult]) -> set[Path]:
    """The files that pytest collected, except the sources that hold their own tests or only have a test's name."""
    sources, found = own_sources(workspace, workspace.domains), set()
    for batch in batches:
        for piece in batch.pieces:
            empty = set(piece.empty)
            found |= {
                workspace.root / file
                for file in piece.modules
                if file not in sources
                or has_test_name(file)
                or (file not in empty and singles_out(batch.asked.python_files, workspace.root / file))
            }
    return found


def unreported(
    plan: Plan,
    batches: Collection[BatchResult],
    measured: Measured,
    found: Mapping[str, Source],
    tests: Collection[Path],
    rules: Mapping[str, Rules],
) -> list[Problem]:
    """A problem for each domain that has Python files, none of which is in the report.

    That is no fault if the settings that other files are reported under leave the whole domain out, or if only loaded
    files count and the domain's own tests did not all run. A report without any file is always a fault.
    """
    workspace, reported = plan.workspace, sorted(measured.files)
    test_files = {relative(path, workspace.root): path for path in tests}
    paths = {source.name: path for path, source in found.items() if source.name not in test_files}
    # Sources that were guessed, or a whole root, may well be nothing but tests. Those that are configured may not.
    roots = {workspace.root, *(domain.root for domain in workspace.domains.values())}
    are_guessed = any(project.implicit for project in workspace.projects.values())
    code = PathSet(workspace.root, () if are_guessed else set(workspace.sources) - roots)
    paths |= {name: os.path.realpath(path) for name, path in test_files.items() if name in code}
    existing, omitted = sorted(paths), set(measured.omitted)
    tested = {workspace.projects[batch.project].domain for batch in batches if batch.asked != Asked()}
    whole = tested.intersection(Scope(plan, {batch.project for batch in batches if batch.whole}).whole)
    problems = []
    for domain in workspace.measured(plan.domains):
        area, own = own_sources(workspace, [domain.name]), rules[domain.name]
        if area.among(reported) or not (files := area.among(existing)):
            continue
        if not any(own.admits(paths[name]) for name in files):
            folders = {own.omitter(paths[name]) for name in files}
            if PathSet(Path(os.path.realpath(workspace.root)), folders).among(reported):
                continue
            where = some(sorted(f"{relative(folder, os.path.realpath(workspace.root))}/" for folder in folders))
            why = f"`omit` or `include` in the coverage.py settings of {where} leaves them all out"
        elif workspace.config.coverage.scope == "loaded" and not omitted.issuperset(files):
            if reported and domain.name not in whole:
                continue
            why = 'no test loaded one, and the table has scope = "loaded"'
        else:
            why = "each is a test, is omitted, or cannot be parsed"
        problems.append(Problem(f"No file of {domain.name}'s sources ({some(area.tops)}) is in the report: {why}."))
    return problems


def not_sources(workspace: Workspace) -> tuple[Path, ...]:
    """The projects' tests and Tiercel's outputs, where they lie among the sources."""
    sources = Subtrees(workspace.sources)
    found = {workspace.state, *workspace.written.of_builds(), *workspace.test_folders}
    for path in {path for project in workspace.projects.values() for path in project.paths}:
        for top in [path] if path in sources else sources.tops_in(path):
            found.update(_tests_beside_code(top))
    return tuple(outermost([path for path in found if path in sources and not sources.tops_in(path)]))


def _tests_beside_code(top: Path) -> Iterator[Path]:
    """A project's path may hold code too, so only what is plainly a test is left out of the count."""
    for here, folders, names in walk(top):
        tests = [name for name in names if has_test_name(name)]
        if os.path.basename(here) == "tests" or (os.path.basename(here) == "test" and tests):
            folders.clear()
            yield Path(here)
        yield from (Path(here, name) for name in (*tests, "conftest.py") if name in names)
