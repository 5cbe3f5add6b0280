"""Runs a command in each running pod of some deployments."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from tiercel.agent import log
from tiercel.errors import EvidenceError
from tiercel.kubernetes.kubectl import Kubectl, KubectlError, exec_arguments
from tiercel.kubernetes.manifests import DEFAULT_CONTAINER
from tiercel.kubernetes.objects import Object
from tiercel.kubernetes.pods import Console, OutputStream, PodResult, fetch

_WIND_DOWN_SECONDS = 15


def running_pods(kubectl: Kubectl, deployment: str) -> dict[str, str] | None:
    """Each pod's name and its application's container; None if there is no such deployment.

    Labels can be shared, so it is ownership that decides.
    """
    if (found := kubectl.get(Object, "deployment", deployment)) is None:
        return None
    selector = f"--selector={found.spec.selector}"
    sets, pods = kubectl.get_all(Object, "replicasets", selector), kubectl.get_all(Object, "pods", selector)
    running = {
        pod.metadata.name: _application_container(pod, owner)
        for owner in sets
        if owner.metadata.is_owned_by(found)
        for pod in pods
        if pod.metadata.is_owned_by(owner) and pod.status.phase == "Running" and not pod.metadata.deletion_timestamp
    }
    return dict(sorted(running.items()))


def _application_container(pod: Object, owner: Object) -> str:
    """The default container of the owner's template. In the pod itself, an injected sidecar may come first."""
    declared = [container.name for container in (owner.spec.template or pod).spec.containers]
    default = pod.metadata.annotations.get(DEFAULT_CONTAINER, "")
    return default if default in declared else declared[0]


def run_in_each(
    kubectl: Kubectl, deployments: Sequence[str], command: Callable[[str], Sequence[str]], into: Path, console: Console
) -> list[PodResult]:
    """Runs the command in one pod at a time, since they may be serving, and may share a database.

    `command` is given the folder in which to leave its archive.
    """
    found = {name: running_pods(kubectl, name) for name in deployments}
    results = []
    for name, pods in found.items():
        if not pods:
            problem = "There is no such deployment in" if pods is None else "It has no running pod in"
            results.append(PodResult(f"deployment {name}", problem=f"{problem} {kubectl.place}", started=True))
        results += [_run_in(kubectl, pod, container, command, into, console) for pod, container in (pods or {}).items()]
    return results


def _run_in(
    kubectl: Kubectl, pod: str, container: str, command: Callable[[str], Sequence[str]], into: Path, console: Console
) -> PodResult:
    outbox = f".tiercel/outbox-{secrets.token_hex(8)}"
    console.terminal.say("Running", f"in the pod {pod}")
    stream = OutputStream(kubectl, exec_arguments(pod, container, command(outbox), stdin=True), pod, console)
    try:
        code = stream.process.wait()
        stream.close()
        result = PodResult(f"pod {pod}", exit_code=code, started=code != 2, tail=stream.tail)
        try:
            result.folder = fetch(kubectl, pod, container, outbox, into / pod)
        except EvidenceError as error:
            result.problem = f"Its run ended with exit code {code}, {error}"
        return result
    finally:
        stream.close_input()
        stream.close(_WIND_DOWN_SECONDS)
        with log.suppress(KubectlError):
            kubectl.run("clear up", *exec_arguments(pod, container, ["tiercel", "outbox", "remove", outbox]))
