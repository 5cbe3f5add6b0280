"""The manifest of a Job, and manifests as YAML."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tiercel.kubernetes.destination import Destination

Manifest = dict[str, Any]
TESTS, RESULTS = "tests", "results"
"""The containers of a Job's pod. The second keeps the first one's results within reach until they are fetched."""
OWN = (TESTS, RESULTS)
"""Any other container of the pod was injected by the cluster."""
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
OUTBOX = "/tiercel-outbox"
INDEX = "batch.kubernetes.io/job-completion-index"
OURS = {"app.kubernetes.io/managed-by": "tiercel"}
_KEPT_SECONDS = 3600
_LONGEST_SECONDS = 86_400
"""If nobody follows the Job, this is all that ends a pod whose sidecar runs on."""


def job_name(label: str) -> str:
    """New each time, and short enough for the host names of an Indexed Job's pods."""
    words = re.findall("[a-z0-9]+", label.lower())
    return "-".join(["tiercel", *"-".join(words)[:28].rstrip("-").split(), secrets.token_hex(5)])


def named(api: str, kind: str, name: str, namespace: str | None, **metadata: object) -> Manifest:
    where = {"namespace": namespace} if namespace else {}
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **where, "labels": dict(OURS), **metadata}}


def job(name: str, where: Destination, command: Sequence[str], variables: Mapping[str, str]) -> Manifest:
    """`command` is a `tiercel test`, to which this adds the pod's shard."""
    image, shards = str(where.image), where.shards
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
        "template": {"metadata": {"labels": dict(OURS), "annotations": {DEFAULT_CONTAINER: TESTS}}, "spec": pod},
    }
    return named("batch/v1", "Job", name, where.namespace) | {"spec": spec}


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
