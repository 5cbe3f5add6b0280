"""`--resume`: the last run's plan and options, if its code is still the code."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

import msgspec

from tiercel import files, snapshot
from tiercel.config.caching import max_age
from tiercel.config.model import Workspace
from tiercel.config.options import Options, check_shard, names
from tiercel.errors import TiercelError, explained
from tiercel.evidence.results import BatchResult
from tiercel.git import GitError
from tiercel.graph.plan import Plan, plan
from tiercel.graph.run_folder import CODE, Manifest, RunFolder, prepare_state
from tiercel.words import some


def check_typed(workspace: Workspace, options: Options, typed: Collection[str]) -> None:
    """`Options` cannot tell a default from the same value typed, as in `--resume --coverage`."""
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


def continued(asked: Plan, options: Options, manifest: Manifest) -> tuple[Plan, Options]:
    """What decides results is the last run's. What only limits or shows them may be chosen anew."""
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


def standing(plan: Plan, folder: RunFolder, manifest: Manifest) -> tuple[dict[str, BatchResult], str]:
    """The results that need not run again, by project, and a line that says so. They lapse as stored passes do."""
    found, reasons = {}, set()
    for batch in plan.batches:
        if result := folder.settled_result(batch):
            if why := _why_lapsed(result, manifest, max_age(plan.workspace.table)):
                reasons.add(why)
                folder.clear(batch.name)  # at once, since the manifest is about to name this Tiercel
            else:
                found[result.project] = result
    return found, ", since ".join([f"{folder.id}: {len(found)} of {len(plan.batches)} batches stand", *reasons])


def _why_lapsed(result: BatchResult, manifest: Manifest, age: float | None) -> str | None:
    now = time.time()
    began = result.started or now
    if manifest.tiercel != files.own_code():
        return "Tiercel changed"
    if age is not None:
        return "results are older than cache-max-age" if abs(now - began) >= age else None
    is_same_date = all(zone(began)[:3] == zone(now)[:3] for zone in (time.gmtime, time.localtime))
    return None if is_same_date else "the date has changed"


def remember_code(workspace: Workspace, folder: RunFolder, warn: Callable[[str], None]) -> dict[str, str]:
    try:
        state = snapshot.snapshot(workspace)
    except GitError as error:
        said = " ".join(str(error).split())
        warn(f"this run names no commit, and cannot be resumed while this lasts: {said}")
        state = snapshot.snapshot(workspace, asks_git=False)
    files.write(folder.path / CODE, msgspec.json.encode(state))
    return state


def same_code(workspace: Workspace, folder: RunFolder, options: Options) -> dict[str, str]:
    try:
        state = msgspec.json.decode((folder.path / CODE).read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError):
        raise TiercelError(
            f"The run {folder.id} has no sound record of its code, so cannot resume. Run afresh."
        ) from None
    if changed := snapshot.changed(workspace, state, {options.junit or ""}):
        raise TiercelError(f"The code changed since the last run ({some(changed)}). Run without --resume.")
    return state
