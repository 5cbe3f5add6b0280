"""A run in a pod, which leaves its results for the caller outside."""

from __future__ import annotations

import os
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from msgspec import structs

from tiercel.config.options import Options
from tiercel.errors import TiercelError, explained
from tiercel.graph import events
from tiercel.graph.plan import Plan
from tiercel.kubernetes.manifests import durations_from
from tiercel.kubernetes.outbox import Outbox, end_with_input, pack
from tiercel.output.summary import last_line
from tiercel.output.terminal import Terminal
from tiercel.output.views import View
from tiercel.runner.run import Runner
from tiercel.shards.runs import essential_files


def run_inside(planned: Plan, options: Options, folder: Path, index: str | None, *, tethered: bool) -> int:
    """Runs this pod's shard, and packs it into the outbox `folder`. The caller shows the summary of all the pods."""
    if index:
        place, _, count = index.partition("/")
        if not (place.isdecimal() and count.isdecimal() and int(place) < int(count)):
            raise TiercelError(f'--index is "{index}", but must be the index of a pod in its Job, and their number.')
        options = structs.replace(options, shard=(int(place) + 1, int(count)))
    if tethered:
        end_with_input()
    outbox, terminal = Outbox(folder.absolute()), Terminal(sys.stdout)
    with explained(), outbox.filling(), ExitStack() as stack:
        if (durations := durations_from(os.environ)) is not None:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "durations.json")
            path.write_bytes(durations)
            options = structs.replace(options, durations=str(path))
        view = stack.enter_context(closing(View(terminal, "list", options, lambda: False)))
        result = stack.enter_context(Runner(planned, options, listeners=[partial(_show, view, options)])).finish()
        if not result.signal:
            pack(result.folder, essential_files(result.folder), outbox.archive)
        terminal.write([last_line(result)])
    return result.exit_code


def _show(view: View, options: Options, event: events.Event) -> None:
    """Shows an event, but not a shard's advice to run `tiercel merge`, which the caller does itself."""
    if not (isinstance(event, events.Note) and event.kind == "shard"):
        view(event)
    elif options.durations:
        view(events.Note("shard", "balanced by the recorded durations"))
