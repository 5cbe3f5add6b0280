"""The flags of `tiercel test` that send a run to Kubernetes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tiercel.commands import flags
from tiercel.config.options import MOST_SHARDS, Options, flag, names
from tiercel.errors import TiercelError

if TYPE_CHECKING:
    from tiercel.graph.plan import Plan

add = flags.together(
    click.option("--job", is_flag=True, help="Run as a Kubernetes Job, and merge its results here."),
    click.option("--image", metavar="IMG", help="The Job's image, which holds Tiercel and this checkout."),
    click.option("--shards", type=click.IntRange(1, MOST_SHARDS), metavar="N", help="Spread the Job over N pods."),
    click.option("--deploy-list", metavar="A,B", help="Run in each running pod of these deployments."),
    click.option("--dashboard", is_flag=True, help="Apply an Allure server, which shows cluster runs with --allure."),
    click.option("--host", metavar="HOST", help="Also serve the dashboard at https://HOST/allure, through Contour."),
    click.option("--namespace", metavar="NS", help="The namespace for these; by default, that of kubectl's context."),
    click.option(
        "--pending-timeout",
        type=float,
        metavar="MINUTES",
        help="How long to wait for a pod that cannot be placed, pull its image or start (default: 1).",
    ),
    click.option("--dry-run", is_flag=True, help="Print the manifests of --job and --dashboard, and use no cluster."),
    click.option("--itc", is_flag=True, help="This is inside the cluster: run here, despite --job or --deploy-list."),
    # How a pod's run is told its shard, counted from 0; where to leave its results; and to end with `kubectl exec`.
    click.option("--index", hidden=True),
    click.option("--outbox", hidden=True, type=click.Path(path_type=Path)),
    click.option("--tethered", hidden=True, is_flag=True),
)
_SENDING = {"--job", "--deploy-list"}
_CLUSTER = {*_SENDING, "--dashboard"}
_NEEDS = {
    "--job": {"--image"},
    "--image": {"--job"},
    "--shards": {"--job"},
    "--host": {"--dashboard"},
    "--namespace": _CLUSTER,
    "--pending-timeout": {"--job"},
    "--dry-run": {"--job", "--dashboard"},
    "--outbox": {"--itc"},
    "--index": {"--outbox"},
    "--tethered": {"--outbox"},
}
_LOCAL = set(map(flag, names(pods="refused")))
_APART = {
    "--job": {"--deploy-list", *_LOCAL},
    "--deploy-list": {"--dry-run", *_LOCAL},
    "--dry-run": {"--itc", "--list", "--graph"},
    "--dashboard": {"--itc", "--list", "--graph"},
}


def check(typed: set[str], options: Options, chosen: Mapping[str, Any]) -> None:
    flags.check(typed, needs=_NEEDS, apart=_APART)
    if typed & _SENDING and (chosen["view"] == "heatmap" or not options.capture):
        what = "--view heatmap" if chosen["view"] == "heatmap" else "pytest's -s and --pdb"
        raise TiercelError(f"{what} cannot show tests that run in a pod. Leave that out, or run here.")
    for_tests = typed - {"--dashboard", "--host", "--namespace", "--dry-run"} | set(chosen["selectors"])
    if is_dashboard_alone(typed) and for_tests:
        first = min(for_tests - {flags.PYTEST_ARGS}, default="pytest arguments")
        raise TiercelError(
            f"--dashboard alone runs no test, so it takes no {first}. "
            "Add --job or --deploy-list to run tests in the cluster."
        )


def is_dashboard_alone(typed: set[str]) -> bool:
    return typed & _CLUSTER == {"--dashboard"}


def set_up_dashboard(chosen: Mapping[str, Any]) -> int:
    from tiercel.kubernetes import dashboard
    from tiercel.kubernetes.destination import Destination

    dashboard.set_up(Destination.from_flags(chosen))
    return 0


def run(planned: Plan, options: Options, chosen: Mapping[str, Any]) -> int | None:
    """Runs in a pod, or sends the run to a cluster, and returns its exit code. None if it is to run as usual."""
    if chosen["outbox"]:
        from tiercel.kubernetes.in_pod import run_inside

        return run_inside(planned, options, chosen["outbox"], chosen["index"], tethered=chosen["tethered"])
    if chosen["itc"] or not (chosen["job"] or chosen["deploy_list"] is not None):
        return None
    from tiercel.kubernetes.destination import Destination
    from tiercel.kubernetes.dispatch import Dispatch

    destination, quiet = Destination.from_flags(chosen), chosen["view"] == "summary"
    return Dispatch(planned, options, destination, as_json=chosen["as_json"], quiet=quiet).run()
