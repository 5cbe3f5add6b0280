"""`--resume`: takes over the last run's plan, options and finished batches, provided that the code is the same."""

from __future__ import annotations

import time
from collections.abc import Collection

import msgspec

from tiercel import files
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.config.options import Options, check_shard, names
from tiercel.config.sections import cache_max_age
from tiercel.errors import TiercelError, explained
from tiercel.evidence.results import BatchResult
from tiercel.graph.plan import Plan, plan
from tiercel.graph.run_folder import CODE, Manifest, RunFolder, prepare_state
from tiercel.snapshot import Snapshot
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


def reusable_results(plan: Plan, folder: RunFolder, manifest: Manifest) -> tuple[dict[str, BatchResult], str]:
    """The results that need not run again, by project, and a line that says so. They expire as cached passes do."""
    found, reasons = {}, set()
    for batch in plan.batches:
        if result := folder.settled_result(batch):
            if why := _why_expired(result, manifest, cache_max_age(plan.workspace.config)):
                log.debug("running %s again: %s", result.project, why)
                reasons.add(why)
                folder.clear(batch.name)  # at once, since the manifest is about to name this Tiercel
            else:
                found[result.project] = result
    return found, ", since ".join([f"{folder.id}: {len(found)} of {len(plan.batches)} batches stand", *reasons])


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
    if changed := snapshot.differences(workspace, tested, {options.junit or ""}):
        raise TiercelError(f"The code changed since the last run ({some(changed)}). Run without --resume.")
    return snapshot
