"""The Allure dashboard: a claim, a server that watches it, a Service, and a route under a host."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from tiercel.errors import TiercelError
from tiercel.kubernetes.deployments import running_pods
from tiercel.kubernetes.destination import Destination
from tiercel.kubernetes.kubectl import Kubectl, KubectlError, exec_arguments
from tiercel.kubernetes.manifests import OWN_LABELS, Manifest, as_yaml, manifest
from tiercel.kubernetes.objects import Metadata, Shape
from tiercel.kubernetes.outbox import write_tar
from tiercel.output.terminal import Terminal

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


def set_up(destination: Destination) -> None:
    """Applies the dashboard, or under `--dry-run` prints its manifests."""
    if destination.dry_run:
        print_manifests(destination, [])
    else:
        apply(Kubectl.current(destination.namespace), destination)


def print_manifests(destination: Destination, jobs: Sequence[Manifest]) -> None:
    """For `--dry-run`: prints the manifests of the dashboard, if it is asked for, and of these Jobs."""
    shown = _manifests(destination.namespace, destination.host) if destination.dashboard else []
    Terminal(sys.stdout).send(as_yaml([*shown, *jobs]))
    if destination.host:
        text = f"Applying also makes the HTTPProxy of {destination.host} include {NAME} at {PREFIX}."
        Terminal(sys.stderr).say("Note", text)
    if destination.dashboard:
        _warn_of_no_login(destination)


def apply(kubectl: Kubectl, destination: Destination) -> None:
    _apply_manifests(kubectl, destination.host)
    terminal = Terminal(sys.stderr)
    terminal.say("Applied", f"the dashboard {NAME} in {kubectl.place}")
    terminal.say("Report", f"http://<a node's address>:{NODE_PORT}{REPORT}")
    if destination.host:
        terminal.say("Report", _url(destination.host))
    _warn_of_no_login(destination)


def is_present(kubectl: Kubectl) -> bool:
    """Whether the cluster has a dashboard. Warns if it has none."""
    if not (present := running_pods(kubectl, NAME) is not None):
        text = f"There is no dashboard in {kubectl.place}, so Allure's results stay here. --dashboard applies one."
        Terminal(sys.stderr).say("Warning", text, "yellow")
    return present


def _warn_of_no_login(destination: Destination) -> None:
    route = f", nor has the route on {destination.host}" if destination.host else ""
    text = f"The NodePort {NODE_PORT} has no login{route}: whoever reaches it can read and change results."
    Terminal(sys.stderr).say("Warning", text, "yellow")


def _manifests(namespace: str | None, host: str | None) -> list[Manifest]:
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
        "template": {"metadata": {"labels": labels | OWN_LABELS}, "spec": pod},
    }
    service = {"type": "NodePort", "selector": labels, "ports": [{"port": _PORT, "nodePort": NODE_PORT}]}
    found = [
        manifest("v1", "PersistentVolumeClaim", NAME, namespace, claim),
        manifest("apps/v1", "Deployment", NAME, namespace, deployment),
        manifest("v1", "Service", NAME, namespace, service),
    ]
    if host:
        # No `virtualhost`: Contour stops serving a host that two proxies claim. The host's own includes this one.
        spec = {"routes": [{"services": [{"name": NAME, "port": _PORT}]}]}
        notes = {"tiercel/url": _url(host)}
        found.append(manifest("projectcontour.io/v1", "HTTPProxy", NAME, namespace, spec, annotations=notes))
    return found


def _url(host: str) -> str:
    return f"https://{host}{REPORT}"


def _apply_manifests(kubectl: Kubectl, host: str | None) -> None:
    root = _root_proxy(kubectl, host) if host else None
    for part in _manifests(kubectl.namespace, host):
        kubectl.send("apply", part)
    if root and not _includes_ours(root, kubectl.namespace):
        ours = {"name": NAME, "namespace": kubectl.namespace, "conditions": [{"prefix": PREFIX}]}
        # With the version, the server refuses the change if somebody else has made one meanwhile.
        change = {
            "metadata": {"resourceVersion": root.metadata.resource_version},
            "spec": {"includes": [*root.spec.get("includes", []), ours]},
        }
        target = [_PROXIES, root.metadata.name, f"--namespace={root.metadata.namespace}"]
        patch = f"--patch={msgspec.json.encode(change).decode()}"
        kubectl.run(f"add {PREFIX} to the HTTPProxy {root.metadata.name}", "patch", *target, "--type=merge", patch)


def _root_proxy(kubectl: Kubectl, host: str) -> Proxy:
    """The proxy that serves the host with a certificate, in this namespace or else in any."""
    for scope in ([], ["--all-namespaces"]):
        try:
            proxies = kubectl.get_all(Proxy, _PROXIES, *scope)
        except KubectlError as error:
            if "doesn't have a resource type" in str(error):
                raise TiercelError("--host needs Contour, and this cluster has no HTTPProxy kind.") from None
            raise
        for proxy in proxies:
            if proxy.spec.get("virtualhost", {}).get("fqdn", "").lower() == host:
                _check_root_proxy(proxy, host, kubectl.namespace)
                return proxy
    raise TiercelError(f"No HTTPProxy serves {host}, so it has no certificate to use. Name a host that has one.")


def _check_root_proxy(root: Proxy, host: str, namespace: str | None) -> None:
    name = f"The HTTPProxy {root.metadata.namespace}/{root.metadata.name}"
    if not root.spec["virtualhost"].get("tls", {}).get("secretName"):
        raise TiercelError(f"{name} serves {host} without a certificate. Give it a tls.secretName first.")
    entries = [*root.spec.get("routes", []), *root.spec.get("includes", [])]
    prefixes = (rule.get("prefix", "").rstrip("/") for entry in entries for rule in entry.get("conditions", []))
    if PREFIX in prefixes and not _includes_ours(root, namespace):
        raise TiercelError(f"{name} already sends {PREFIX} elsewhere. Remove that, or name another host.")


def _includes_ours(root: Proxy, namespace: str | None) -> bool:
    includes = root.spec.get("includes", [])
    return any(
        (entry["name"], entry.get("namespace", root.metadata.namespace)) == (NAME, namespace) for entry in includes
    )


def publish(kubectl: Kubectl, results: Path, timeout: float) -> None:
    """Puts a run's Allure results on the claim, through the pod that has it mounted."""
    deadline = time.monotonic() + timeout
    while not (pods := running_pods(kubectl, NAME)):
        if time.monotonic() > deadline:
            raise TiercelError(
                f"The dashboard has no running pod, so {results.name}/ is only here. "
                f"See `kubectl describe deployment {NAME}`."
            )
        time.sleep(1)
    with tempfile.TemporaryFile() as packed:
        write_tar(results, results.glob("[!.]*"), packed)
        packed.seek(0)
        command = exec_arguments(min(pods), "allure", ["sh", "-c", _REPLACE, "sh", _RESULTS], stdin=True)
        kubectl.upload("put the Allure results on the claim", command, packed)
