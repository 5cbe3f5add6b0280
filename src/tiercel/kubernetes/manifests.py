"""What Tiercel asks Kubernetes to run: a pod's command and variables, a Job's manifest, and manifests as YAML."""

from __future__ import annotations

import base64
import re
import secrets
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from tiercel.config.options import Options
from tiercel.errors import TiercelError
from tiercel.graph.plan import Plan
from tiercel.graph.selectors import from_root
from tiercel.kubernetes.destination import Destination
from tiercel.shards.durations import Durations

Manifest = dict[str, Any]
TESTS, RESULTS = "tests", "results"
"""The containers of a Job's pod. The second keeps the first one's results within reach until they are fetched."""
OWN_CONTAINERS = (TESTS, RESULTS)
"""Any other container of the pod was injected by the cluster."""
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
OUTBOX = "/tiercel-outbox"
INDEX = "batch.kubernetes.io/job-completion-index"
OWN_LABELS = {"app.kubernetes.io/managed-by": "tiercel"}
_KEPT_SECONDS = 3600
_LONGEST_SECONDS = 86_400
"""If nobody follows the Job, this is all that ends a pod whose sidecar runs on."""
_DURATIONS = "TIERCEL_POD_DURATIONS"
_MOST_VARIABLE_BYTES = 120_000
"""Linux starts no process that has a variable of 128 KiB."""
_MOST_BYTES_IN_ALL_PODS = 12_000_000
"""Every pod holds a copy, which each poll of the Job reads again."""


def pod_command(planned: Plan, options: Options, *extra: str) -> list[str]:
    """The `tiercel test` that runs this plan in a pod, whose copy of the workspace lies at another path."""
    selectors = from_root(planned.workspace, planned.selectors, planned.cwd)
    words = ["tiercel", "test", *selectors, *extra, "--itc", *options.arguments(options.given(pods="forwarded"))]
    for word in words:
        if word.encode(errors="replace").decode() != word:
            raise TiercelError(f"{word!a} is not UTF-8, so Kubernetes cannot carry it.")
    return words


def durations_variables(durations: Durations, pods: int) -> dict[str, str] | None:
    """The variables that bring the recorded durations to a pod; None if they do not fit."""
    text = base64.b64encode(zlib.compress(msgspec.json.encode(durations), 9)).decode()
    return {_DURATIONS: text} if len(text) <= min(_MOST_VARIABLE_BYTES, _MOST_BYTES_IN_ALL_PODS // pods) else None


def durations_from(environ: Mapping[str, str]) -> bytes | None:
    """In a pod, the content of the durations file that its variables bring."""
    return zlib.decompress(base64.b64decode(environ[_DURATIONS])) if _DURATIONS in environ else None


def _job_name(label: str) -> str:
    """A name for a Job: new each time, and short enough for the host names of an Indexed Job's pods."""
    words = re.findall("[a-z0-9]+", label.lower())
    return "-".join(["tiercel", *"-".join(words)[:28].rstrip("-").split(), secrets.token_hex(5)])


def manifest(api: str, kind: str, name: str, namespace: str | None, spec: object, **more: object) -> Manifest:
    """An object with Tiercel's label. `more` is added to its metadata."""
    place = {"namespace": namespace} if namespace else {}
    metadata = {"name": name, **place, "labels": OWN_LABELS, **more}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}


def job(label: str, destination: Destination, command: Sequence[str], variables: Mapping[str, str]) -> Manifest:
    """The Job that runs a `pod_command`, to which it adds each pod's shard."""
    image, shards = str(destination.image), destination.shards
    shard = f"--index=$(JOB_COMPLETION_INDEX)/{shards}" if shards > 1 else "--shard=1/1"
    words = [_literal(word) for word in command]
    words.insert(words.index("--itc"), shard)
    # With `backoffLimit: 0`, the first failed shard of an Indexed Job would have the others deleted.
    indexed = {"completionMode": "Indexed", "completions": shards, "parallelism": shards, "backoffLimitPerIndex": 0}
    env = [{"name": key, "value": _literal(value)} for key, value in variables.items()]
    containers = [
        _container(TESTS, image, words) | ({"env": env} if env else {}),
        _container(RESULTS, image, ["tiercel", "outbox", "hold", OUTBOX]),
    ]
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "containers": containers,
        "volumes": [{"name": "outbox", "emptyDir": {}}],
    }
    spec = {
        **(indexed if shards > 1 else {"backoffLimit": 0}),
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
        "activeDeadlineSeconds": _LONGEST_SECONDS,
        "template": {"metadata": {"labels": OWN_LABELS, "annotations": {DEFAULT_CONTAINER: TESTS}}, "spec": pod},
    }
    return manifest("batch/v1", "Job", _job_name(label), destination.namespace, spec)


def _container(name: str, image: str, command: Sequence[str]) -> Manifest:
    return {
        "name": name,
        "image": image,
        "command": list(command),
        "volumeMounts": [{"name": "outbox", "mountPath": OUTBOX}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _literal(text: str) -> str:
    """A kubelet replaces `$(NAME)` by a variable's value, and `$$` by `$`."""
    return text.replace("$", "$$")


def as_yaml(manifests: Iterable[Manifest]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def quoted(dumper: Dumper, text: str) -> yaml.ScalarNode:
        # PyYAML would leave "y" and "1e3" bare, which Kubernetes reads as a boolean and a number.
        bare = re.fullmatch(r"(--|/)?[A-Za-z][A-Za-z0-9./-]+", text)
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if bare else '"')

    Dumper.add_representer(str, quoted)
    return yaml.dump_all(manifests, Dumper=Dumper, sort_keys=False, explicit_start=True, width=1 << 30)
