"""What a run measures."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from tiercel.config.cells import counts
from tiercel.config.model import Workspace
from tiercel.config.pytest_files import has_test_name, singles_out
from tiercel.coverage.gates.reading import Area, own_area
from tiercel.coverage.gates.scope import Scope
from tiercel.coverage.measured import Measured
from tiercel.coverage.rules import Rules
from tiercel.coverage.sources import Inventory, Owner, Source
from tiercel.environments import interpreters
from tiercel.evidence.results import Asked, BatchResult, Problem
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.process.context import Context
from tiercel.tree import outermost, relative, walk, within
from tiercel.words import some


def has_coverage(plan: Plan) -> bool:
    """Delegates measure nothing. But whole domains with Python sources owe a report, however they are tested."""
    runs = [batch.project for batch in plan.batches if counts(batch.project) and not batch.project.skipped]
    if any(not project.delegate for project in runs):
        return True
    present = any(one.delegate and (plan.workspace.root / one.delegate.cwd).is_dir() for one in runs)
    return present and plan.whole and bool(plan.workspace.measured(plan.domains))


def inventories(plan: Plan, context: Context) -> dict[str, Inventory]:
    """By domain: the measured ones, and then those that only have settings, whose `fail_under` holds too."""
    workspace = plan.workspace
    ran = [(workspace.projects[id], environment.python) for id, environment in context.environments.items()]
    ran = [(project, python) for project, python in ran if not project.advisory]
    if any(project.cell for project, _ in ran):  # only the newest can parse all that any of them ran
        ran.sort(key=lambda one: interpreters.version(one[1]), reverse=True)
    pythons = {project.domain: python for project, python in reversed(ran)}
    usual = ran[0][1] if ran else Path(sys.executable)
    measured = workspace.measured(plan.domains)
    others = [workspace.domains[name] for name in context.cov_layers if not workspace.domains[name].sources]
    known = {context.cov_layers.get(domain.name): pythons.get(domain.name, usual) for domain in measured}
    pythons |= {one.name: known[layers] for one in others if (layers := context.cov_layers[one.name]) in known}
    return {
        one.name: Inventory(
            pythons.get(one.name, usual),
            one.root,
            one.sources,
            context.unmeasured,
            context.cov_layers.get(one.name, ()),
        )
        for one in (*measured, *(one for one in others if not measured or workspace.measured([one.name])))
    }


def widen(
    context: Context, known: Mapping[str, Inventory], surveyed: Callable[[Collection[Owner]], Mapping[Owner, Rules]]
) -> None:
    """Before any test, notes what each domain measures beside the sources because its threshold counts it."""
    workspace, also = context.workspace, context.reuse.also_measured
    due = {id: workspace.projects[id].domain for id in context.cov_options if id in workspace.projects}
    if not (due := {id: domain for id, domain in due.items() if domain not in also}):
        return
    from tiercel.coverage.gates.thresholds import Thresholds

    rules = surveyed({known[domain].owner for domain in due.values() if domain in known})
    thresholds = Thresholds(workspace, context.workspace_options)
    for id, domain in due.items():
        reach: Collection[Path] = [workspace.root]  # where its settings are not read: another's may count its tests
        if own := domain in known and rules.get(known[domain].owner):
            demand = thresholds.of(workspace.domains[domain], own, context.cov_options[id])
            reach = thresholds.beyond_sources(demand.reach, context.unmeasured) if demand else ()
        also[domain] = tuple(outermost([*also.get(domain, ()), *reach]))


def test_modules(workspace: Workspace, batches: Iterable[BatchResult]) -> set[Path]:
    """The files that pytest collected, less the sources that hold their own tests or only have a test's name."""
    sources, found = own_area(workspace, workspace.domains), set()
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
    result: Result, measured: Measured, found: Mapping[str, Source], tests: Collection[Path], rules: Mapping[str, Rules]
) -> list[Problem]:
    """A problem for the domains that have Python files, of which the report has not one.

    That is no fault where settings that other files are reported under leave a whole domain out, or where only
    loaded files count and a domain's own tests did not all run. A report without any file always is one.
    """
    workspace, names = result.plan.workspace, sorted(measured.files)
    real = {relative(path, workspace.root): os.path.realpath(path) for path in tests}
    paths = {source.name: path for path, source in found.items() if source.name not in real}
    # Sources that were guessed, or a whole root, may well be nothing but tests. Those that the table names may not.
    homes = {workspace.root, *(domain.root for domain in workspace.domains.values())}
    guessed = any(project.implicit for project in workspace.projects.values())
    code = Area(workspace.root, () if guessed else set(workspace.sources) - homes)
    paths |= {name: path for name, path in real.items() if name in code}
    existing, omitted = sorted(paths), set(measured.omitted)
    tested = {workspace.projects[batch.project].domain for batch in result.batches if batch.asked != Asked()}
    whole = tested.intersection(Scope(result.plan, {batch.project for batch in result.batches if batch.whole}).whole)
    problems = []
    for domain in workspace.measured(result.plan.domains):
        area, own = own_area(workspace, [domain.name]), rules[domain.name]
        if area.among(names) or not (files := area.among(existing)):
            continue
        if not any(own.admits(paths[name]) for name in files):
            folders = {own.omitter(paths[name]) for name in files}
            if Area(Path(os.path.realpath(workspace.root)), folders).among(names):
                continue
            where = some(sorted(f"{relative(folder, os.path.realpath(workspace.root))}/" for folder in folders))
            why = f"`omit` or `include` in the coverage.py settings of {where} leaves them all out"
        elif workspace.table.coverage.scope == "loaded" and not omitted.issuperset(files):
            if names and domain.name not in whole:
                continue
            why = 'no test loaded one, and the table has scope = "loaded"'
        else:
            why = "each is a test, is omitted, or cannot be parsed"
        problems.append(Problem(f"No file of {domain.name}'s sources ({some(area.tops)}) is in the report: {why}."))
    return problems


def not_sources(workspace: Workspace) -> tuple[Path, ...]:
    """The projects' tests and Tiercel's outputs, where they lie among the sources."""
    sources = set(workspace.sources)
    holders = {parent for source in sources for parent in (source, *source.parents)}
    folders = {workspace.tests, *(domain.tests for domain in workspace.domains.values())}
    found = {workspace.state, *workspace.written.of_builds(), *filter(None, folders)}
    for path in {path for project in workspace.projects.values() for path in project.paths}:
        below = [source for source in sources if source.is_relative_to(path)] if path in holders else []
        for top in [path] if within(path, sources) else below:
            found.update(_tests_beside_code(top))
    return tuple(outermost([path for path in found if within(path, sources) and path not in holders]))


def _tests_beside_code(top: Path) -> Iterator[Path]:
    """A project's path may hold code too, so only what is plainly a test is left out of the count."""
    for here, below, names in walk(top):
        tests = [name for name in names if has_test_name(name)]
        if os.path.basename(here) == "tests" or (os.path.basename(here) == "test" and tests):
            below.clear()
            yield Path(here)
        yield from (Path(here, name) for name in (*tests, "conftest.py") if name in names)
