"""The cache as the tasks of a run call it."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tiercel.agent.observer.report import Report
from tiercel.agent.observer.seen import write_report
from tiercel.api import load
from tiercel.cache.cache import Cache
from tiercel.cache.entries import SessionOutcome
from tiercel.cache.explanations import Hit
from tiercel.config.footprints import choose_footprint
from tiercel.config.options import Options
from tiercel.environments.pool import Environment
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import Asked, PieceResult
from tiercel.graph.budget import Budget, Host
from tiercel.snapshot import Snapshot


class Run:
    """One run's use of the cache, for one project."""

    def __init__(self, workspace, project="shop:unit", targets=()):
        self.workspace, self.project = workspace, workspace.projects[project]
        self.cache = Cache(workspace, Options(), Budget.of(choose_footprint(workspace, None), Host()), tuple)
        self.sessions = self.cache.for_project(self.project, Environment(Path(sys.executable), None), targets)

    def passes(self, name, seconds=1.0, has_coverage=False):
        record, paths = self.workspace.root.parent / "seen", [("kind", str(self.workspace.root / "absent"), "")]
        report = Report(
            paths=paths, imports={}, variables=set(), inspected=set(), notes={}, only_collected=set(), days=set()
        )
        write_report(str(record), report)
        result = PieceResult(name, "passed", phases={"tests": seconds}, data=["file"] if has_coverage else [])
        return self.sessions.record(SessionOutcome(result, Asked()), [record], collects=False)

    def save(self, sound=True):
        self.sessions.finish(sound=sound)
        self.cache.save(Snapshot(self.workspace.root))

    def last_seconds(self):
        return self.cache.last_seconds(self.project)


@pytest.fixture
def shop(empty):
    empty.as_shop()
    for project in ("shop:unit", "shop:e2e"):
        empty.add_test(project, "pass")
    return load(empty.root)


def test_a_pass_is_stored_once_its_coverage_comes(shop):
    run = Run(shop)
    pending = run.passes("first", has_coverage=True)

    with ThreadPoolExecutor(1) as pool:
        saved = pool.submit(run.save)
        pending.add_arcs(Arcs())
    saved.result()

    assert isinstance(Run(shop).sessions.lookup("first"), Hit)


@pytest.mark.parametrize("project_finishes_first", [True, False])
def test_a_pass_whose_coverage_never_comes_is_refused(shop, project_finishes_first):
    run = Run(shop)
    run.passes("first", has_coverage=True)
    steps = [lambda: run.sessions.finish(sound=True), run.cache.coverage_ended]
    for step in steps if project_finishes_first else reversed(steps):
        step()

    run.cache.save(Snapshot(shop.root))

    assert Run(shop).sessions.lookup("first").unstored == "the merge did not get to its coverage"


def test_a_pass_of_a_batch_that_broke_evicts_the_earlier_one(shop):
    for sound in (True, False):
        run = Run(shop)
        run.passes("first")
        run.save(sound)

    assert Run(shop).sessions.lookup("first").unstored == "its batch broke"


def test_a_lookup_after_a_session_sees_what_that_wrote(shop):
    first, second = Run(shop), Run(shop)
    first.passes("first")
    first.save()
    assert isinstance(second.sessions.lookup("first"), Hit)

    (shop.root / "absent").touch()
    second.passes("second")

    assert second.sessions.lookup("first").reason == "absent appeared"


@pytest.mark.parametrize("project", ["shop:unit", "shop:e2e"])
def test_it_knows_how_long_a_project_took_whether_or_not_it_is_cached(shop, project):
    run = Run(shop, project)
    assert run.last_seconds() is None
    run.passes("first", 1.0)
    run.passes("second", 2.0)
    run.save()

    assert Run(shop, project).last_seconds() == 3.0


def test_a_run_of_some_tests_leaves_the_projects_time_as_it_was(shop):
    for targets, seconds in (((), 5.0), (["tests/shop/unit/test_1.py"], 1.0)):
        run = Run(shop, targets=targets)
        run.passes("first", seconds)
        run.save()

    assert Run(shop).last_seconds() == 5.0
