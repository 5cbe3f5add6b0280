"""One test's part of the cluster: a namespace, and a user who has only the permissions that the manual lists."""

import json
import re
import shutil
import time
from itertools import count

import yaml

from support.workspace import REPOSITORY, wait_until

_NUMBERS = count(1)


def documented_roles():
    manual = (REPOSITORY / "docs/kubernetes.md").read_text()
    blocks = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    return {role["metadata"]["name"]: role for block in blocks for role in yaml.safe_load_all(block)}


class Site:
    def __init__(self, plane, kubelet, workspace, folder):
        self.plane, self.kubelet, self.workspace, self._folder = plane, kubelet, workspace, folder
        self.namespace = f"site-{next(_NUMBERS)}"
        plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        wait_until(lambda: self.get("serviceaccounts/default"))
        self.create("serviceaccounts", {"metadata": {"name": "tester"}})
        token = self.create("serviceaccounts/tester/token", {"spec": {}})["status"]["token"]
        self.env = plane.config(self.namespace, token, self.namespace)

    def grant(self, *names):
        group, subject = "rbac.authorization.k8s.io", {"kind": "ServiceAccount", "name": "tester"}
        for name in names:
            self.create("roles", documented_roles()[name], f"{group}/v1")
            binding = {"metadata": {"name": name}, "roleRef": {"kind": "Role", "name": name}, "subjects": [subject]}
            self.create("rolebindings", binding, f"{group}/v1")

    def get(self, path, api=None):
        return self.plane.request("GET", self._path(path, api))

    def create(self, path, body, api=None):
        return self.plane.request("POST", self._path(path, api), body)

    def kubectl(self, *arguments, given=""):
        return self.plane.kubectl(f"--namespace={self.namespace}", *arguments, given=given)

    def jobs(self):
        return {job["metadata"]["name"]: job for job in self.get("jobs", "batch/v1")["items"]}

    def pods(self):
        return self.get("pods")["items"]

    def event(self, pod, reason):
        about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        event = {"involvedObject": about, "type": "Normal", "reason": reason, "lastTimestamp": now}
        self.create("events", {"metadata": {"generateName": "event-"}, **event})

    def ended_job(self):
        def ended():
            (job,) = self.jobs().values()
            return {"Complete", "Failed"} & {
                condition["type"] for condition in job["status"].get("conditions", [])
            } and job

        return wait_until(ended)

    def build(self, tag="1"):
        """An image of the workspace as it is now, without git."""
        name, folder = f"{self.namespace}:{tag}", self._folder / f"image-{tag}"
        shutil.copytree(self.workspace.root, folder, ignore=shutil.ignore_patterns(".git", ".tiercel", "coverage"))
        self.kubelet.images[name] = folder
        return name

    def deploy(self, name, image, replicas, labels=None):
        labels = labels or {"app": name}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": image}]}}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        self.create("deployments", {"metadata": {"name": name}, "spec": spec}, "apps/v1")

        def started():
            pods = [pod for pod in self.pods() if pod["metadata"]["name"].startswith(f"{name}-")]
            ready = [pod["metadata"]["name"] for pod in pods if "containerStatuses" in pod["status"]]
            return len(ready) == replicas and [sorted(ready)]

        return wait_until(started)[0]

    def demand(self, cpu):
        """Each container that is made from now on asks for this much. The node has 4."""
        limit = {"type": "Container", "defaultRequest": {"cpu": cpu}}
        self.create("limitranges", {"metadata": {"name": "cpu"}, "spec": {"limits": [limit]}})

    def start(self, *arguments, **options):
        return self.workspace.start("tiercel", "test", *arguments, env=self.env, **options)

    def test(self, *arguments, **options):
        return self.start(*arguments, **options).wait()

    def clear(self):
        for api, kind in (("batch/v1", "jobs"), ("apps/v1", "deployments")):
            self.plane.request("DELETE", f"{self._path(kind, api)}?propagationPolicy=Background")
        for service in self.get("services")["items"]:
            self.plane.request("DELETE", self._path(f"services/{service['metadata']['name']}", None))

    def _path(self, path, api):
        return f"{f'/apis/{api}' if api else '/api/v1'}/namespaces/{self.namespace}/{path}"

    def apply(self, manifest):
        return self.kubectl(
            "apply", "--filename=-", given=manifest if isinstance(manifest, str) else json.dumps(manifest)
        )
