"""The options of `tiercel test` that send it to Kubernetes, and `tiercel outbox`, which runs in the pods."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tiercel.commands import combining, options
from tiercel.commands.gating import F
from tiercel.config.options import Options
from tiercel.errors import TiercelError, explained

if TYPE_CHECKING:
    from tiercel.graph.plan import Plan
    from tiercel.kubernetes.destination import Destination

_OPTIONS = [
    click.option("--job", is_flag=True, help="Run as a Kubernetes Job, and merge its results here."),
    click.option("--image", metavar="IMG", help="The Job's image, which holds Tiercel and this checkout."),
    click.option("--shards", type=click.IntRange(1, 1000), metavar="N", help="Spread the Job over N pods."),
    click.option("--deploy-list", metavar="A,B", help="Run in each running pod of these deployments."),
    click.option("--dashboard", is_flag=True, help="Apply an Allure server, which shows cluster runs with --allure."),
    click.option("--host", metavar="HOST", help="Also serve the dashboard at https://HOST/allure, through Contour."),
    click.option("--namespace", metavar="NS", help="The namespace for these; by default, that of kubectl's context."),
    click.option(
        "--pending-timeout",
        type=options.some_minutes,
        metavar="MINUTES",
        help="How long to wait for a pod that cannot be placed, pull its image or start (default: 1).",
    ),
    click.option("--dry-run", is_flag=True, help="Print the manifests of --job and --dashboard, and use no cluster."),
    click.option("--itc", is_flag=True, help="This is inside the cluster: run here, despite --job or --deploy-list."),
    # How a pod's run is told its shard, counted from 0; where to leave its results; and to end with `kubectl exec`.
    click.option("--index", hidden=True),
    click.option("--outbox", hidden=True, type=click.Path(path_type=Path)),
    click.option("--tethered", hidden=True, is_flag=True),
]
_NAMES = ("job", "image", "shards", "deploy_list", "dashboard", "host", "namespace", "pending_timeout", "dry_run")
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
_LOCAL = {"--resume", "--no-capture", "--shard"}
_APART = {
    "--job": {"--deploy-list", *_LOCAL},
    "--deploy-list": {"--dry-run", *_LOCAL},
    "--dry-run": {"--itc", "--list", "--graph"},
    "--dashboard": {"--itc", "--list", "--graph"},
}
_OF_THE_MERGE = {"junit", "base", "coverage_report", "coverage_diff", "failed", "allure", "allure_dir", "durations"}


def cluster_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def prepare(wanted: Options, chosen: dict[str, Any]) -> bool:
    """Checks these options, and applies a dashboard that is asked for alone. Returns whether that was all."""
    context = click.get_current_context()
    given = combining.typed(context)
    combining.check(given, needs=_NEEDS, apart=_APART)
    if given & _SENDING and (chosen["view"] == "heatmap" or not wanted.capture):
        what = "--view heatmap" if chosen["view"] == "heatmap" else "pytest's -s and --pdb"
        raise TiercelError(f"{what} cannot show tests that run in a pod. Leave that out, or run here.")
    if "--dashboard" not in given or given & _SENDING:
        return False
    extra = given - {"--dashboard", "--host", "--namespace", "--dry-run"} | set(chosen["selectors"])
    if extra or wanted.pytest_args:
        raise TiercelError(
            f"--dashboard alone runs no test, so it takes no {min(extra, default='pytest arguments')}. "
            "Add --job or --deploy-list to run tests in the cluster."
        )
    from tiercel.kubernetes.dashboard_run import set_up_dashboard

    set_up_dashboard(_destination(chosen))
    return True


def run(planned: Plan, given: Options, chosen: dict[str, Any]) -> int | None:
    """The exit code of a run that involves a cluster; None for any other."""
    if chosen["outbox"]:
        from tiercel.kubernetes.in_pod import run_inside

        return run_inside(planned, given, chosen["outbox"], chosen["index"], tethered=chosen["tethered"])
    if chosen["itc"] or not (chosen["job"] or chosen["deploy_list"] is not None):
        return None
    from tiercel.kubernetes.dispatch import Dispatch

    where, quiet = _destination(chosen), chosen["view"] == "summary"
    return Dispatch(planned, given, [*_forwarded()], where, as_json=chosen["as_json"], quiet=quiet).run()


def check_absent(chosen: dict[str, Any]) -> None:
    """For doit, whose tasks are the batches of a run on this machine."""
    for name in _NAMES:
        if chosen[name]:
            raise TiercelError(f"--{name.replace('_', '-')} does not work under doit. Use `tiercel test`, or nox.")


def _forwarded() -> Iterator[str]:
    """Each option that bears on how tests run, so that one added to `Options` reaches the pods by itself."""
    context = click.get_current_context()
    for option in context.command.params:
        name = str(option.name)
        typed = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if not typed or name not in Options.__struct_fields__ or name in _OF_THE_MERGE:
            continue
        assert isinstance(option, click.Option)
        flag, value = max(option.opts, key=len), context.params[name]
        if option.count:
            yield from [flag] * value
        elif option.is_flag:
            yield option.secondary_opts[0] if option.secondary_opts and not value else flag
        else:
            yield from (f"{flag}={one}" for one in (value if option.multiple else [value]))


def _destination(chosen: dict[str, Any]) -> Destination:
    from tiercel.kubernetes.destination import Destination

    return Destination(**{name: chosen[name] for name in _NAMES if chosen[name] is not None})


@click.command(hidden=True)
@click.argument("action", type=click.Choice(["hold", "send", "release", "remove"]))
@click.argument("folder", type=click.Path(path_type=Path))
def outbox(action: str, folder: Path) -> int:
    """Hand over the results of a run in a pod."""
    from tiercel.kubernetes.outbox import Outbox

    box = Outbox(folder)
    with explained():
        if action == "send":
            box.send(sys.stdout.buffer)
        else:
            {"hold": box.hold, "release": box.release, "remove": box.remove}[action]()
    return 0


COMMANDS = [outbox]
