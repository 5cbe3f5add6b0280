"""An admission webhook on loopback that adds containers to new pods, as a service mesh does."""

import json
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.workspace import wait_until

_HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        patch = [
            {"op": "add", "path": f"/spec/{key}", "value": [*added, *request["object"]["spec"].get(key, [])]}
            for key, added in self.server.added.items()
        ]
        answer = {"allowed": True, "patchType": "JSONPatch", "patch": b64encode(json.dumps(patch).encode()).decode()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": {"uid": request["uid"], **answer}}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def injecting(site, **added):
    """`containers` and `initContainers` go before a pod's own."""
    plane, context = site.plane, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(plane.certificate, plane.key)

    def is_injected():
        spec = site.create("pods?dryRun=All", {"metadata": {"name": "trial"}, "spec": trial})["spec"]
        return "initContainers" in spec or len(spec["containers"]) > 1

    trial = {"containers": [{"name": "trial", "image": "trial"}]}
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket, server.added = context.wrap_socket(server.socket, server_side=True), added
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        authority = b64encode(plane.certificate.read_bytes()).decode()
        hook = {
            "name": "injector.tiercel.test",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        plane.request("POST", _HOOKS, {"metadata": {"name": site.namespace}, "webhooks": [hook]})
        try:
            wait_until(is_injected)
            yield
        finally:
            plane.request("DELETE", f"{_HOOKS}/{site.namespace}")
            wait_until(lambda: not is_injected())
            server.shutdown()
