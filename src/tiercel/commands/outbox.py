"""`tiercel outbox`, which the caller of a run in Kubernetes runs in the pods."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from tiercel.errors import explained


@click.command(hidden=True)
@click.argument("action", type=click.Choice(["hold", "send", "release", "remove"]))
@click.argument("folder", type=click.Path(path_type=Path))
def outbox(action: str, folder: Path) -> None:
    """Hand over the results of a run in a pod."""
    from tiercel.kubernetes.outbox import Outbox

    box = Outbox(folder)
    with explained():
        if action == "send":
            box.send(sys.stdout.buffer)
        else:
            {"hold": box.hold, "release": box.release, "remove": box.remove}[action]()
