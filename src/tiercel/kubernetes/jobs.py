"""Makes a Job, and follows it until every shard has returned its results, or cannot."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from tiercel.agent import log
from tiercel.errors import EvidenceError, TiercelError
from tiercel.kubernetes import stalls
from tiercel.kubernetes.kubectl import Kubectl, KubectlError, exec_arguments
from tiercel.kubernetes.manifests import INDEX, OUTBOX, OWN_CONTAINERS, RESULTS, TESTS, Manifest
from tiercel.kubernetes.objects import Object, Terminated
from tiercel.kubernetes.pods import Console, OutputStream, PodResult, fetch

SINGLE_POD = "pod"
"""What the one pod of a plain Job is called."""
_MOST_FOLLOWED, _MOST_FETCHED = 8, 6
"""Each costs a `kubectl` process."""
_OUTAGE_SECONDS = 60
_USUAL_REASONS = ("", "Error", "Completed")


class Job:
    """One Kubernetes Job. Closing it deletes it, unless all its pods ended: those keep their logs."""

    def __init__(self, kubectl: Kubectl, manifest: Manifest, into: Path, console: Console, timeout: float) -> None:
        self._kubectl, self._manifest, self._into, self._console = kubectl, manifest, into, console
        self._say = console.terminal.say
        self.name: str = manifest["metadata"]["name"]
        self._shards: int = manifest["spec"].get("completions", 1)
        self._stalls = stalls.Stalls(kubectl, console.terminal, timeout)
        self._results: dict[int, PodResult] = {}
        self._seen: dict[int, str] = {}
        self._started: set[int] = set()
        self._logs: dict[int, OutputStream] = {}
        self._fetching = ThreadPoolExecutor(_MOST_FETCHED)
        self._to_remove = self._abandoned = self._has_sidecars = False
        self._may_delete_pods = True

    def close(self) -> None:
        self._fetching.shutdown(wait=False, cancel_futures=True)
        for stream in [*self._logs.values()]:
            stream.close()
        if self._to_remove:
            try:
                self._kubectl.run("delete it", "delete", "job", self.name, "--ignore-not-found", "--wait=false")
                self._say("Removed", f"the Job {self.name}")
            except KubectlError as error:
                self._say("Warning", f"The Job {self.name} may be left in {self._kubectl.place}. {error}")

    def run(self) -> list[PodResult]:
        self._kubectl.run("read Jobs", "get", "job", self.name, "--ignore-not-found")
        # Before it is made: an interrupted request may still have arrived. No other Job has this random name.
        self._to_remove = True
        try:
            self._kubectl.send("create", self._manifest)
        except KubectlError as error:
            self._to_remove = "Error from server" not in str(error) and " is invalid" not in str(error)
            raise
        self._say("Created", f"the Job {self.name} in {self._kubectl.place}")
        began = answered = time.monotonic()
        while len(self._results) < self._shards:
            time.sleep(min(0.3 + (time.monotonic() - began) / 30, 3))
            try:
                self._poll()
                answered = time.monotonic()
            except KubectlError as error:
                if "(Forbidden)" in str(error) or time.monotonic() - answered > _OUTAGE_SECONDS:
                    raise
                log.debug("polling the Job again after: %s", error)
        self._to_remove = self._abandoned or self._has_sidecars
        return [self._results[index] for index in range(self._shards)]

    def _poll(self) -> None:
        # The Job first: whatever made it end is then to be seen in its pods.
        job = self._kubectl.get(Object, "job", self.name)
        if job is None or job.metadata.deletion_timestamp:
            raise TiercelError(f"The Job {self.name} was deleted while it ran.")
        found = self._kubectl.get_all(Object, "pods", f"--selector={job.spec.selector}")
        pods = {int(pod.metadata.annotations.get(INDEX, 0)): pod for pod in found}
        waiting: dict[int, Object | None] = {}
        moving = False
        for index in sorted(set(range(self._shards)) - self._results.keys()):
            pod = pods.get(index)
            if index in self._seen and (pod is None or pod.metadata.name != self._seen[index]):
                self._give_up(index, f"The pod {self._seen[index]} was deleted")
            elif pod and self._has_started(index, pod):
                moving = True
            else:
                waiting[index] = pod
        self._collect_all({index: pod for index, pod in pods.items() if index not in self._results})
        lingering = [pod for index, pod in pods.items() if index in self._results and _has_running_sidecar(pod)]
        self._has_sidecars |= bool(lingering)
        if waiting:
            self._make_room([pod.metadata.name for pod in lingering if not pod.metadata.deletion_timestamp])
        ended = job.status.condition("Failed") or job.status.condition("Complete")
        cause = f"The Job ended. {ended.cause}" if ended else self._stalls.cause(job, [*waiting.values()], moving)
        if cause:
            for index in waiting:
                self._give_up(index, cause)

    def _make_room(self, finished: list[str]) -> None:
        """Deletes finished pods, which hold their share of the node and the quota while a sidecar runs on."""
        if not (finished and self._may_delete_pods):
            return
        try:
            self._kubectl.run("delete finished pods", "delete", "pod", *finished, "--ignore-not-found", "--wait=false")
        except KubectlError as error:
            if "(Forbidden)" not in str(error):
                raise
            self._may_delete_pods = False
            self._say("Warning", f"Sidecars hold room that other shards may need. {error}")

    def _has_started(self, index: int, pod: Object) -> bool:
        name, status = pod.metadata.name, pod.status
        self._seen[index] = name
        tests = status.state(TESTS)
        if disrupted := status.condition("DisruptionTarget"):
            self._give_up(index, f"The pod {name} was stopped. {disrupted.cause}")
        elif pod.metadata.deletion_timestamp:
            self._give_up(index, f"The pod {name} was deleted")
        elif status.phase in ("Failed", "Succeeded") and (status.reason or not tests.terminated):
            self._give_up(index, f"The pod {name} ended. {status.cause or status.phase}")
        elif tests.running is not None or _end(pod):
            self._follow(index, name)
        else:
            return False
        return True

    def _follow(self, index: int, pod: str) -> None:
        self._started.add(index)
        if not self._console.quiet and index not in self._logs and len(self._logs) < _MOST_FOLLOWED:
            arguments = ["logs", "--follow", f"--container={TESTS}", pod]
            self._logs[index] = OutputStream(self._kubectl, arguments, self._label(index), self._console)

    def _collect_all(self, pods: dict[int, Object]) -> None:
        ends = ((index, pod, _end(pod)) for index, pod in pods.items())
        tasks = [self._fetching.submit(self._collect, index, pod, end) for index, pod, end in ends if end]
        for task in wait(tasks).done:
            task.result()

    def _collect(self, index: int, ended: Object, end: Terminated) -> None:
        pod, reachable = ended.metadata.name, ended.status.state(RESULTS).running is not None
        if stream := self._logs.get(index):
            stream.close(5)
            del self._logs[index]
        result = PodResult(self._label(index), exit_code=end.exit_code, started=end.exit_code != 2)
        result.tail = end.message.strip()
        how = f"The pod {pod} ended with exit code {end.exit_code}"
        if end.reason not in _USUAL_REASONS:
            how += f" ({end.reason})"
        if reachable:
            try:
                result.folder = fetch(self._kubectl, pod, RESULTS, OUTBOX, self._into / f"shard-{index + 1}")
            except EvidenceError as error:
                result.problem = f"{how}, {error}"
            with log.suppress(KubectlError):  # the container then ends by itself a little later
                self._kubectl.run("release it", *exec_arguments(pod, RESULTS, ["tiercel", "outbox", "release", OUTBOX]))
        else:
            result.problem = f"{how}, and the container that kept its results has ended too"
        if end.reason in ("StartError", "ContainerCannotRun"):
            result.started = False
            result.problem = f"The pod {pod} cannot start: the image needs `tiercel` on its PATH"
        self._results[index] = result

    def _give_up(self, index: int, problem: str) -> None:
        self._abandoned = True
        if stream := self._logs.pop(index, None):
            stream.close()
        self._results[index] = PodResult(self._label(index), problem=problem, started=index in self._started)

    def _label(self, index: int) -> str:
        return f"shard {index + 1}/{self._shards}" if self._shards > 1 else SINGLE_POD


def _has_running_sidecar(pod: Object) -> bool:
    """Whether a sidecar keeps the pod alive. The kubelet itself stops those that are init containers."""
    return any(
        spec.name not in OWN_CONTAINERS and not pod.status.state(spec.name).terminated for spec in pod.spec.containers
    )


def _end(pod: Object) -> Terminated | None:
    """How its tests ended, once there is nothing more to wait for."""
    return None if pod.status.state(RESULTS).waiting else pod.status.state(TESTS).terminated
