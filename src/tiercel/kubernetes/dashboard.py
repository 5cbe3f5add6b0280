"""The Allure dashboard: a claim, a server that watches it, a Service, and a route under a host."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec

from tiercel.errors import TiercelError
from tiercel.kubernetes import parcel
from tiercel.kubernetes.deployments import running_pods
from tiercel.kubernetes.kubectl import Kubectl, Refused, inside
from tiercel.kubernetes.manifests import OURS, Manifest, named
from tiercel.kubernetes.objects import Items, Metadata, Shape

NAME = "tiercel-allure"
NODE_PORT = 32350
PREFIX = "/allure"
REPORT = f"{PREFIX}/allure-docker-service/latest-report"
_IMAGE = "frankescobar/allure-docker-service:2.27.0"
_PORT, _USER, _RESULTS = 5050, 1000, "/app/allure-results"
_PROXIES = "httpproxies.projectcontour.io"
# The last run's files go only once the new ones have all arrived. The server's history/ stays.
_REPLACE = """set -e; cd "$1"; new=$(mktemp -d .incoming.XXXXXX); trap 'rm -rf "$new"' EXIT
tar -xzof - -C "$new"; find . -maxdepth 1 -type f -delete; find "$new" -type f -exec mv -t . {} +"""


class Proxy(Shape, frozen=True):
    metadata: Metadata
    spec: dict[str, Any]


def manifests(namespace: str | None, host: str | None) -> list[Manifest]:
    labels = {"app.kubernetes.io/name": NAME}
    variables = {"CHECK_RESULTS_EVERY_SECONDS": "5", "KEEP_HISTORY": "1", "URL_PREFIX": PREFIX}
    server = {
        "name": "allure",
        "image": _IMAGE,
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "ports": [{"containerPort": _PORT}],
        "readinessProbe": {"tcpSocket": {"port": _PORT}},
        "volumeMounts": [{"name": "results", "mountPath": _RESULTS}],
    }
    pod = {
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": _USER, "fsGroup": _USER},
        "containers": [server],
        "volumes": [{"name": "results", "persistentVolumeClaim": {"claimName": NAME}}],
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
    deployment = {
        "replicas": 1,
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels | OURS}, "spec": pod},
    }
    service = {"type": "NodePort", "selector": labels, "ports": [{"port": _PORT, "nodePort": NODE_PORT}]}
    found = [
        named("v1", "PersistentVolumeClaim", NAME, namespace) | {"spec": claim},
        named("apps/v1", "Deployment", NAME, namespace) | {"spec": deployment},
        named("v1", "Service", NAME, namespace) | {"spec": service},
    ]
    if host:
        # No `virtualhost`: Contour stops serving a host that two proxies claim. The host's own includes this one.
        proxy = named("projectcontour.io/v1", "HTTPProxy", NAME, namespace, annotations={"tiercel/url": url(host)})
        found.append(proxy | {"spec": {"routes": [{"services": [{"name": NAME, "port": _PORT}]}]}})
    return found


def url(host: str) -> str:
    return f"https://{host}{REPORT}"


def apply(kubectl: Kubectl, host: str | None) -> None:
    root = _root(kubectl, host) if host else None
    for manifest in manifests(kubectl.namespace, host):
        kubectl.send("apply", manifest)
    if root and not _includes_ours(root, kubectl.namespace):
        ours = {"name": NAME, "namespace": kubectl.namespace, "conditions": [{"prefix": PREFIX}]}
        # With the version, the server refuses the change if somebody else has made one meanwhile.
        change = {
            "metadata": {"resourceVersion": root.metadata.resource_version},
            "spec": {"includes": [*root.spec.get("includes", []), ours]},
        }
        where = [_PROXIES, root.metadata.name, f"--namespace={root.metadata.namespace}"]
        patch = f"--patch={msgspec.json.encode(change).decode()}"
        kubectl.run(f"add {PREFIX} to the HTTPProxy {root.metadata.name}", "patch", *where, "--type=merge", patch)


def _root(kubectl: Kubectl, host: str) -> Proxy:
    """The proxy that serves the host with a certificate, in this namespace or else in any."""
    for scope in ([], ["--all-namespaces"]):
        try:
            proxies = kubectl.get(Items[Proxy], _PROXIES, *scope) or Items()
        except Refused as error:
            if "doesn't have a resource type" in str(error):
                raise TiercelError("--host needs Contour, and this cluster has no HTTPProxy kind.") from None
            raise
        for proxy in proxies.items:
            if proxy.spec.get("virtualhost", {}).get("fqdn", "").lower() == host:
                _check(proxy, host, kubectl.namespace)
                return proxy
    raise TiercelError(f"No HTTPProxy serves {host}, so it has no certificate to use. Name a host that has one.")


def _check(root: Proxy, host: str, namespace: str | None) -> None:
    name = f"The HTTPProxy {root.metadata.namespace}/{root.metadata.name}"
    if not root.spec["virtualhost"].get("tls", {}).get("secretName"):
        raise TiercelError(f"{name} serves {host} without a certificate. Give it a tls.secretName first.")
    entries = [*root.spec.get("routes", []), *root.spec.get("includes", [])]
    prefixes = (one.get("prefix", "").rstrip("/") for entry in entries for one in entry.get("conditions", []))
    if PREFIX in prefixes and not _includes_ours(root, namespace):
        raise TiercelError(f"{name} already sends {PREFIX} elsewhere. Remove that, or name another host.")


def _includes_ours(root: Proxy, namespace: str | None) -> bool:
    included = ((one["name"], one.get("namespace", root.metadata.namespace)) for one in root.spec.get("includes", []))
    return (NAME, namespace) in included


def is_present(kubectl: Kubectl) -> bool:
    return running_pods(kubectl, NAME) is not None


def publish(kubectl: Kubectl, results: Path, patience: float) -> None:
    """Puts a run's Allure results on the claim, through the pod that has it mounted."""
    deadline = time.monotonic() + patience
    while not (pods := running_pods(kubectl, NAME)):
        if time.monotonic() > deadline:
            raise TiercelError(
                f"The dashboard has no running pod, so {results.name}/ is only here. "
                f"See `kubectl describe deployment {NAME}`."
            )
        time.sleep(1)
    with tempfile.TemporaryFile() as packed:
        parcel.archive(results, results.glob("[!.]*"), packed)
        packed.seek(0)
        command = inside(min(pods), "allure", ["sh", "-c", _REPLACE, "sh", _RESULTS], stdin=True)
        kubectl.upload("put the Allure results on the claim", command, packed)
