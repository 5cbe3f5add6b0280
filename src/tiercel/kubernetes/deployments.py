"""Runs a command in each running pod of some deployments."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tiercel.errors import EvidenceError
from tiercel.kubernetes.kubectl import Kubectl, Refused, inside
from tiercel.kubernetes.manifests import DEFAULT_CONTAINER
from tiercel.kubernetes.objects import Items, Object
from tiercel.kubernetes.pods import Returned, Stream, Voice, fetch

_WIND_DOWN_SECONDS = 15


def running_pods(kubectl: Kubectl, deployment: str) -> dict[str, str] | None:
    """Each pod's name and its application's container; None if there is no such deployment.

    Labels can be shared, so it is ownership that decides.
    """
    if (found := kubectl.get(Object, "deployment", deployment)) is None:
        return None
    sets, pods = (
        (kubectl.get(Items[Object], kind, f"--selector={found.spec.selector}") or Items()).items
        for kind in ("replicasets", "pods")
    )
    running = {
        pod.metadata.name: _application(pod, owner)
        for owner in sets
        if owner.metadata.is_owned_by(found)
        for pod in pods
        if pod.metadata.is_owned_by(owner) and pod.status.phase == "Running" and not pod.metadata.deletion_timestamp
    }
    return dict(sorted(running.items()))


def _application(pod: Object, owner: Object) -> str:
    """The default among the containers of its owner's template. An injected sidecar may come first in the pod."""
    declared = [one.name for one in (owner.spec.template or pod).spec.containers]
    default = pod.metadata.annotations.get(DEFAULT_CONTAINER, "")
    return default if default in declared else declared[0]


def run_in_each(
    kubectl: Kubectl, deployments: Sequence[str], command: Callable[[str], Sequence[str]], into: Path, voice: Voice
) -> list[Returned]:
    """One pod at a time, since they may be serving, and may share a database.

    `command` is given the folder in which to leave its parcel.
    """
    found = {name: running_pods(kubectl, name) for name in deployments}
    returned = []
    for name, pods in found.items():
        if not pods:
            trouble = "There is no such deployment in" if pods is None else "It has no running pod in"
            returned.append(Returned(f"deployment {name}", trouble=f"{trouble} {kubectl.place}", started=True))
        returned += [_run_in(kubectl, pod, container, command, into, voice) for pod, container in (pods or {}).items()]
    return returned


def _run_in(
    kubectl: Kubectl, pod: str, container: str, command: Callable[[str], Sequence[str]], into: Path, voice: Voice
) -> Returned:
    outbox = f".tiercel/outbox-{secrets.token_hex(8)}"
    voice.note("Running", f"in the pod {pod}")
    stream = Stream(kubectl, inside(pod, container, command(outbox), stdin=True), pod, voice)
    try:
        code = stream.process.wait()
        stream.close()
        returned = Returned(f"pod {pod}", exit_code=code, started=code != 2, tail=stream.tail)
        try:
            returned.folder = fetch(kubectl, pod, container, outbox, into / pod)
            returned.trouble = "" if returned.folder else f"Its run ended with exit code {code}, and left no results"
        except EvidenceError as error:
            returned.trouble = f"Its run ended with exit code {code}, but its results {error}"
        return returned
    finally:
        stream.let_go()
        stream.close(_WIND_DOWN_SECONDS)
        with suppress(Refused):
            kubectl.run("clear up", *inside(pod, container, ["tiercel", "outbox", "remove", outbox]))
