"""Stands in for a kubelet: runs each container's command as a local process, and reports it to the API server.

An image is a folder, which each pod gets a copy of as its working folder. A volume is a folder too, whose path takes
the place of its mount path in arguments.
"""

import os
import re
import shutil
import signal
import subprocess
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from support.cluster.streams import Server
from support.workspace import environment

_NODE = "stand-in"


class Pod:
    def __init__(self, manifest, folder, volumes):
        self.metadata, self.folder, self._volumes = manifest["metadata"], folder, volumes
        self.containers = {spec["name"]: spec for spec in manifest["spec"]["containers"]}
        self.init = {spec["name"]: spec for spec in manifest["spec"].get("initContainers", [])}
        """These have no process. Each runs without end, so only a native sidecar lets the others start."""
        self.processes, self.execs = {}, []
        self.waiting = {name: {"reason": "PodInitializing"} for name in self.init | self.containers}
        self.reported = None

    def advance(self, images):
        """Starts what it can. In place of its folder, an image may have the state of a container that waits for it."""
        for name, container in (self.init | self.containers).items():
            if name in self.waiting:
                message = f'Back-off pulling image "{container["image"]}"'
                image = images.get(container["image"], {"reason": "ImagePullBackOff", "message": message})
                if isinstance(image, dict):
                    self.waiting[name] = image
                else:
                    self._start(name, image)
                    del self.waiting[name]
            if name in self.init and (name in self.waiting or container.get("restartPolicy") != "Always"):
                return

    def _start(self, name, image):
        shutil.copytree(image, self.folder / name)
        if command := self.containers.get(name, {}).get("command"):
            variables = self._variables(name)
            with self.log(name).open("wb") as log:
                command = [_expanded(word, variables) for word in command]
                self.processes[name] = self.spawn(name, command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def spawn(self, name, command, **streams):
        for mount in self.containers[name].get("volumeMounts", []):
            command = [str(self._volumes[mount["name"]]) if word == mount["mountPath"] else word for word in command]
        env = environment(**self._variables(name))
        return subprocess.Popen(command, cwd=self.folder / name, env=env, start_new_session=True, **streams)

    def log(self, name):
        return self.folder / f"{name}.log"

    def is_running(self, name):
        return name not in self.waiting and (name not in self.processes or self.processes[name].poll() is None)

    def stop(self):
        for process in [*self.processes.values(), *self.execs]:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def status(self):
        states = {name: self._state(name) for name in self.containers}
        codes = [state["terminated"]["exitCode"] for state in states.values() if "terminated" in state]
        phase = "Running" if len(codes) < len(states) else "Failed" if any(codes) else "Succeeded"
        return {
            "phase": "Pending" if self.waiting else phase,
            "containerStatuses": [_row(name, state) for name, state in states.items()],
            "initContainerStatuses": [_row(name, self._state(name)) for name in self.init],
        }

    def _state(self, name):
        if name in self.waiting:
            return {"waiting": self.waiting[name]}
        if self.is_running(name):
            return {"running": {}}
        code = self.processes[name].returncode
        end = {"reason": "Error", "message": self.log(name).read_text(errors="replace")[-2048:]} if code else {}
        return {"terminated": {"exitCode": 128 - code if code < 0 else code, "reason": "Completed", **end}}

    def _variables(self, name):
        found = {"HOSTNAME": self.metadata["name"]}
        for variable in self.containers[name].get("env", []):
            if "valueFrom" in variable:
                group, key = re.fullmatch(
                    r"metadata\.(\w+)\['(.+)'\]", variable["valueFrom"]["fieldRef"]["fieldPath"]
                ).groups()
                found[variable["name"]] = self.metadata[group][key]
            else:
                found[variable["name"]] = _expanded(variable.get("value", ""), found)
        return found


def _row(name, state):
    is_up = dict.fromkeys(("ready", "started"), "running" in state)
    return {"name": name, "state": state, "image": "local", "imageID": "", "restartCount": 0, **is_up}


def _expanded(text, variables):
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda match: "$" if match[0] == "$$" else variables.get(match[1], match[0]), text
    )


class Kubelet:
    def __init__(self, plane, folder):
        self._plane, self._folder = plane, folder
        self.images, self.pods, self.errors = {}, {}, []
        self.server = Server(self.pods, plane.certificate, plane.key)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop)

    def start(self):
        room = {"cpu": "4", "memory": "16Gi", "pods": "100"}
        status = {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server.server_port}},
        }
        self._plane.request("POST", "/api/v1/nodes", {"metadata": {"name": _NODE}, "status": status})
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()
        self.server.shutdown()
        self.server.server_close()
        for pod in self.pods.values():
            pod.stop()

    def claim(self, namespace, name):
        return self._folder / "claims" / namespace / name

    def _loop(self):
        while not self._stopping.wait(0.2):
            try:
                for listed in self._plane.request("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={_NODE}")["items"]:
                    self._sync(listed)
            except Exception:
                self.errors.append(traceback.format_exc())

    def _sync(self, manifest):
        key = namespace, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        path, pod = f"/api/v1/namespaces/{namespace}/pods/{name}", self.pods.get(key)
        if "deletionTimestamp" in manifest["metadata"]:
            if pod:
                pod.stop()
            with suppress(OSError):
                self._plane.request("DELETE", f"{path}?gracePeriodSeconds=0")
            return
        if pod is None:
            folder = self._folder / manifest["metadata"]["uid"]
            volumes = {
                volume["name"]: self._volume(volume, namespace, folder)
                for volume in manifest["spec"].get("volumes", [])
            }
            pod = self.pods[key] = Pod(manifest, folder, volumes)
        pod.advance(self.images)
        if (status := pod.status()) != pod.reported:
            self._plane.request("PATCH", f"{path}/status", {"status": status})
            pod.reported = status

    def _volume(self, volume, namespace, folder):
        claim = volume.get("persistentVolumeClaim")
        path = Path(self.claim(namespace, claim["claimName"]) if claim else folder / "volumes" / volume["name"])
        path.mkdir(parents=True, exist_ok=True)
        return path
