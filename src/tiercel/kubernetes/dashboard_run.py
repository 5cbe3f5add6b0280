"""`--dashboard`, `--dry-run`, and the way of Allure's results to the claim."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from tiercel.kubernetes import dashboard, manifests
from tiercel.kubernetes.destination import Destination
from tiercel.kubernetes.kubectl import Kubectl
from tiercel.output.terminal import Terminal


def set_up_dashboard(where: Destination) -> None:
    if where.dry_run:
        print_manifests(where, [])
    else:
        apply_dashboard(Kubectl.current(where.namespace), where)


def print_manifests(where: Destination, jobs: Sequence[manifests.Manifest]) -> None:
    shown = dashboard.manifests(where.namespace, where.host) if where.dashboard else []
    Terminal(sys.stdout).send(manifests.as_yaml([*shown, *jobs]))
    if where.host:
        text = f"Applying also makes the HTTPProxy of {where.host} include {dashboard.NAME} at {dashboard.PREFIX}."
        Terminal(sys.stderr).say("Note", text)
    if where.dashboard:
        _warn(where)


def apply_dashboard(kubectl: Kubectl, where: Destination) -> None:
    dashboard.apply(kubectl, where.host)
    terminal = Terminal(sys.stderr)
    terminal.say("Applied", f"the dashboard {dashboard.NAME} in {kubectl.place}")
    terminal.say("Report", f"http://<a node's address>:{dashboard.NODE_PORT}{dashboard.REPORT}")
    if where.host:
        terminal.say("Report", dashboard.url(where.host))
    _warn(where)


def has_dashboard(kubectl: Kubectl) -> bool:
    """Warns if there is none."""
    if not (present := dashboard.is_present(kubectl)):
        text = f"There is no dashboard in {kubectl.place}, so Allure's results stay here. --dashboard applies one."
        Terminal(sys.stderr).say("Warning", text, "yellow")
    return present


def _warn(where: Destination) -> None:
    route = f", nor has the route on {where.host}" if where.host else ""
    text = f"The NodePort {dashboard.NODE_PORT} has no login{route}: whoever reaches it can read and change results."
    Terminal(sys.stderr).say("Warning", text, "yellow")
