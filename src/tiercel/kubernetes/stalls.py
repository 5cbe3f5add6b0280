"""Tells pods that are slow to start from those that never will."""

from __future__ import annotations

import time
from collections.abc import Sequence

from msgspec import Struct

from tiercel.kubernetes.kubectl import Kubectl
from tiercel.kubernetes.manifests import OWN
from tiercel.kubernetes.objects import Event, Items, Object
from tiercel.kubernetes.pods import Voice

_BACK_OFF = "ImagePullBackOff"
_RETRIED = (_BACK_OFF, "ErrImagePull", "RegistryUnavailable", "ImageInspectError", "SignatureValidationFailed")
_NEVER_PULLED = ("InvalidImageName", "ErrImageNeverPull")
_ON_ITS_WAY = ("", "ContainerCreating", "PodInitializing")


class Obstacle(Struct, frozen=True):
    """What keeps a pod from starting."""

    step: str
    """A pod gets the whole timeout for each step, however the words of its failure change."""
    text: str
    reason: str = ""


class Stalls:
    def __init__(self, kubectl: Kubectl, voice: Voice, patience: float) -> None:
        self._kubectl, self._voice, self._patience = kubectl, voice, patience
        self._since = time.monotonic()
        self._image_works = False
        self._said: set[str] = set()
        self._met: dict[tuple[str, str], Obstacle] = {}

    def cause(self, job: Object, waiting: Sequence[Object | None], moving: bool) -> str | None:
        """Why to wait no longer for these pods, of which None is one that has not been made.

        While another shard is `moving`, they may only be waiting for its room.
        """
        self._image_works |= moving
        if moving or job.spec.suspend:
            self._since = time.monotonic()
        pods = [pod for pod in waiting if pod]
        obstacles = {pod.metadata.uid: found for pod in pods if (found := self._meet(pod))}
        for obstacle in obstacles.values():
            if obstacle.reason in _NEVER_PULLED and not self._image_works:
                return obstacle.text
        known = "The Job is suspended" if job.spec.suspend else next((one.text for one in obstacles.values()), None)
        if known and known not in self._said:
            self._said.add(known)
            self._voice.note("Waiting", f"{known}.")
        if not waiting or time.monotonic() - self._since < self._patience:
            return None
        placed = [pod for pod in pods if pod.spec.node_name]
        for pod in placed:
            if (held := obstacles.get(pod.metadata.uid)) is None and not self._warning(pod):
                self._since = time.monotonic()  # a large image is being pulled
                return None
            if held and held.reason in _RETRIED and self._pulls_again(pod):
                return None  # the clock runs on, so the next failure is the last
        if known:
            return known
        if placed:
            return f"The pod cannot start. {self._warning(placed[0])}"
        if pods:
            return "The pod cannot be placed: no scheduler has taken it"
        return f"The Job cannot make a pod. {self._warning(job) or 'Its controller gives no reason'}"

    def _meet(self, pod: Object) -> Obstacle | None:
        if (obstacle := _obstacle(pod)) is None:
            return None
        key = pod.metadata.uid, obstacle.step
        if key not in self._met:
            self._since = time.monotonic()
        elif obstacle.reason == _BACK_OFF:
            return self._met[key]  # the failure before it has the registry's answer
        self._met[key] = obstacle
        return obstacle

    def _pulls_again(self, pod: Object) -> bool:
        """Only events tell: a container keeps the state of its last failure until it runs."""
        event = self._latest_event(pod)
        return event is not None and event.reason in ("Pulling", "Pulled", "Created", "Started")

    def _warning(self, about: Object) -> str | None:
        """Its latest event, if that is a warning."""
        event = self._latest_event(about)
        return event.cause if event and event.type == "Warning" else None

    def _latest_event(self, about: Object) -> Event | None:
        """Times are whole seconds, and a failure follows the attempt of the same second."""
        found = self._kubectl.get(Items[Event], "events", f"--field-selector=involvedObject.uid={about.metadata.uid}")
        events = found.items if found else []
        return max(
            events, key=lambda one: (one.last_timestamp or one.event_time or "", one.type == "Warning"), default=None
        )


def _obstacle(pod: Object) -> Obstacle | None:
    """Init containers come before Tiercel's own, and can hold them up. Other injected containers cannot."""
    status = pod.status
    if unplaced := status.condition("PodScheduled", "False"):
        return Obstacle("place", f"The pod cannot be placed. {unplaced.cause}")
    for container in [*status.init_container_statuses, *(one for one in status.container_statuses if one.name in OWN)]:
        if (wait := container.state.waiting) and wait.reason in (*_RETRIED, *_NEVER_PULLED):
            return Obstacle(f"pull {container.name}", f"The image cannot be pulled. {wait.cause}", wait.reason)
        if wait and wait.reason not in _ON_ITS_WAY:
            return Obstacle(f"start {container.name}", f"The pod cannot start. {wait.cause}", wait.reason)
    sidecars = {one.name for one in pod.spec.init_containers if one.restart_policy == "Always"}
    for container in status.init_container_statuses:
        if container.state.running is not None and not (container.name in sidecars and container.started):
            return Obstacle(f"start {container.name}", f"The pod is held up by its init container {container.name}")
    return None
