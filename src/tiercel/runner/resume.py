"""`--resume`: takes over the last run's plan, options and finished batches, provided that the code is the same."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable

import msgspec

from tiercel import files, versioned
from tiercel.agent import log
from tiercel.config.model import TASK, Workspace
from tiercel.config.options import Options, check_shard, names
from tiercel.config.sections import cache_max_age
from tiercel.errors import TiercelError, explained
from tiercel.evidence.results import BatchResult
from tiercel.evidence.task_record import FORMAT, TASKS, TaskRecord
from tiercel.graph.plan import Plan, plan
from tiercel.graph.run_folder import CODE, Manifest, RunFolder, prepare_state
from tiercel.graph.scheduler import Job
from tiercel.graph.task import PASSED, Graph, Outcome, Task
from tiercel.snapshot import Snapshot
from tiercel.tasks.graphs import OPEN, PREPARE
from tiercel.tasks.run import Kind, Run
from tiercel.words import some


def check_typed(workspace: Workspace, options: Options, typed: Collection[str]) -> None:
    """Refuses a typed flag that changes a fixed option to its default, as `--coverage` can. `Options` hides that."""
    if fixed := [name for name in names(resume="fixed") if f"--{name.replace('_', '-')}" in typed]:
        with explained():
            prepare_state(workspace.state)
            folder, manifest = RunFolder.last(workspace.state)
        folder.close()
        _refuse_changes(options, manifest.options, fixed)


def _refuse_changes(options: Options, last: Options, fixed: list[str]) -> None:
    for name in fixed:
        if getattr(options, name) != getattr(last, name):
            raise TiercelError(f"--resume cannot change the last run's {name.replace('_', ' ')}. Run afresh instead.")


def resumed_run(asked: Plan, options: Options, manifest: Manifest) -> tuple[Plan, Options]:
    """The last run's plan, and its options with those that may change taken from `options`."""
    workspace, last = asked.workspace, manifest.options
    earlier = plan(workspace, manifest.selector, (workspace.root / manifest.folder).resolve())
    if asked.stated and asked.batches != earlier.batches:
        raise TiercelError(
            f'The last run was of "{earlier.label}", not of "{asked.label}". Resume that, or run afresh.'
        )
    _refuse_changes(options, last, options.given(resume="fixed"))
    chosen = {name: getattr(options, name) for name in (*names(resume="new"), *options.given(resume="inherited"))}
    resumed = msgspec.structs.replace(last, **{"footprint": manifest.footprint, **chosen})
    check_shard(resumed)
    return earlier, resumed


def task_record(plan: Plan, folder: RunFolder) -> TaskRecord:
    """What the last run knew of its tasks. Refuses a run that lacks a task which its selectors do not bring back."""
    record = TaskRecord()
    with log.suppress(OSError, ValueError, msgspec.ValidationError):  # then no result that needs a task stands
        found = versioned.parse((folder.path / TASKS).read_bytes(), FORMAT, f"The run {folder.id}")
        record = msgspec.convert(found, TaskRecord)
    planned = {task.name for task in plan.tasks}
    if owed := [result.name for result in record.results if result.status != "passed" and result.name not in planned]:
        raise TiercelError(
            f"The last run was also to run the task {owed[0]}, and --resume runs only what tests need. "
            "Give its command again."
        )
    return record


def reusable_results(
    plan: Plan, folder: RunFolder, manifest: Manifest, record: TaskRecord
) -> tuple[dict[str, BatchResult], str]:
    """The results that need not run again, by project, and a line that says so. They expire as cached passes do."""
    workspace, found, reasons = plan.workspace, {}, set()
    needed = set(workspace.needed_by(id for batch in plan.batches for id in batch.project.needs))
    for batch in plan.batches:
        if result := folder.settled_result(batch):
            why = _why_expired(result, manifest, cache_max_age(workspace.config))
            if result.status == "failed" and result.project in needed:
                why = why or "a project that others need failed"
            if not record.made.keys() >= _tasks_of(workspace, [result.project]):
                why = why or "the outputs of a task that was needed are not known"
            if why:
                log.debug("running %s again: %s", result.project, why)
                reasons.add(why)
                folder.clear(batch.name)  # at once, since the manifest is about to name this Tiercel
            else:
                found[result.project] = result
    return found, ", since ".join([f"{folder.id}: {len(found)} of {len(plan.batches)} batches stand", *reasons])


def _tasks_of(workspace: Workspace, projects: Iterable[str]) -> set[str]:
    ran = (id for id in projects if not workspace.projects[id].skipped)
    return {id for id in workspace.needed_by(ran) if id in workspace.tasks}


def remaining_graph(graph: Graph, plan: Plan, standing: Collection[str], record: TaskRecord) -> Graph:
    """Without the projects whose results stand. The tasks run again, and the code is checked once more after them."""
    graph = graph.without_groups(standing)
    if plan.tasks:
        tested = {id: record.made[id] for id in sorted(_tasks_of(plan.workspace, standing))}
        check = Task("same-code", RequireSameCode(bool(standing), tested), needs=[OPEN], after=graph[PREPARE].after)
        graph.add(check, needed_by=[PREPARE])
    return graph


class RequireSameCode(Kind, frozen=True):
    """Takes the snapshot anew, with what the tasks wrote. Refuses to go on if standing results saw other files."""

    has_results: bool
    tested: dict[str, str]
    """The digest of the outputs of each task that those results needed."""

    def run(self, run: Run, job: Job) -> Outcome:
        from tiercel.tasks.record import output_digests

        workspace, made = run.workspace, output_digests(run)
        if other := [id.removeprefix(TASK) for id, digest in self.tested.items() if made.get(id, digest) != digest]:
            raise TiercelError(f"The outputs of {some(other)} changed since the last run. Run without --resume.")
        run.folder.reopen()
        before, run.snapshot = run.snapshot, Snapshot.take(workspace, run.folder.opened_ns)
        if self.has_results:
            changed = run.snapshot.differences(workspace, before.files, {run.options.junit or ""})
            _refuse_other_code([name for name in changed if not workspace.producer_of(workspace.root / name)])
        files.write(run.folder.path / CODE, msgspec.json.encode(run.snapshot.files))
        return PASSED


def _why_expired(result: BatchResult, manifest: Manifest, age: float | None) -> str | None:
    now = time.time()
    began = result.started or now
    if manifest.tiercel != files.own_code():
        return "Tiercel changed"
    if age is not None:
        return "results are older than cache-max-age" if abs(now - began) >= age else None
    is_same_date = all(zone(began)[:3] == zone(now)[:3] for zone in (time.gmtime, time.localtime))
    return None if is_same_date else "the date has changed"


def unchanged_snapshot(workspace: Workspace, folder: RunFolder, options: Options) -> Snapshot:
    """Takes a snapshot of the files, and refuses to go on unless they are those that the run in `folder` tested."""
    try:
        tested = msgspec.json.decode((folder.path / CODE).read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError):
        raise TiercelError(
            f"The run {folder.id} has no sound record of its code, so cannot resume. Run afresh."
        ) from None
    snapshot = Snapshot.take(workspace, folder.opened_ns)
    _refuse_other_code(snapshot.differences(workspace, tested, {options.junit or ""}))
    return snapshot


def _refuse_other_code(changed: list[str]) -> None:
    if changed:
        raise TiercelError(f"The code changed since the last run ({some(changed)}). Run without --resume.")
