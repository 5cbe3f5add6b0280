"""Tells pods that are slow to start from those that never will."""

from __future__ import annotations

import time
from collections.abc import Sequence

from msgspec import Struct

from tiercel.kubernetes.kubectl import Kubectl
from tiercel.kubernetes.manifests import OWN_CONTAINERS
from tiercel.kubernetes.objects import Event, Object
from tiercel.output.terminal import Terminal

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
    """Watches the pods that have not started, and decides when to stop waiting for them."""

    def __init__(self, kubectl: Kubectl, terminal: Terminal, timeout: float) -> None:
        self._kubectl, self._terminal, self._timeout = kubectl, terminal, timeout
        self._since = time.monotonic()
        self._image_works = False
        self._reported: set[str] = set()
        self._obstacles: dict[tuple[str, str], Obstacle] = {}

    def cause(self, job: Object, waiting: Sequence[Object | None], moving: bool) -> str | None:
        """Why to wait no longer for these pods, of which None is one that has not been made.

        While another shard is `moving`, they may only be waiting for its room.
        """
        self._image_works |= moving
        if moving or job.spec.suspend:
            self._since = time.monotonic()
        pods = [pod for pod in waiting if pod]
        obstacles = {pod.metadata.uid: found for pod in pods if (found := self._current_obstacle(pod))}
        for obstacle in obstacles.values():
            if obstacle.reason in _NEVER_PULLED and not self._image_works:
                return obstacle.text
        known = "The Job is suspended" if job.spec.suspend else next((found.text for found in obstacles.values()), None)
        if known and known not in self._reported:
            self._reported.add(known)
            self._terminal.say("Waiting", f"{known}.")
        if not waiting or time.monotonic() - self._since < self._timeout:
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

    def _current_obstacle(self, pod: Object) -> Obstacle | None:
        if (obstacle := _obstacle(pod)) is None:
            return None
        key = pod.metadata.uid, obstacle.step
        if key not in self._obstacles:
            self._since = time.monotonic()
        elif obstacle.reason == _BACK_OFF:
            return self._obstacles[key]  # the failure before it has the registry's answer
        self._obstacles[key] = obstacle
        return obstacle

    def _pulls_again(self, pod: Object) -> bool:
        """Whether the image is pulled anew. Only events tell: a container shows its last failure until it runs."""
        event = self._latest_event(pod)
        return event is not None and event.reason in ("Pulling", "Pulled", "Created", "Started")

    def _warning(self, about: Object) -> str | None:
        """Its latest event, if that is a warning."""
        event = self._latest_event(about)
        return event.cause if event and event.type == "Warning" else None

    def _latest_event(self, about: Object) -> Event | None:
        """Its last event. Times are whole seconds, so within a second a failure is taken to follow the attempt."""
        events = self._kubectl.get_all(Event, "events", f"--field-selector=involvedObject.uid={about.metadata.uid}")
        return max(
            events,
            key=lambda event: (event.last_timestamp or event.event_time or "", event.type == "Warning"),
            default=None,
        )


def _obstacle(pod: Object) -> Obstacle | None:
    """What holds the pod up. Of injected containers only init containers can, since they run before Tiercel's."""
    status = pod.status
    if unplaced := status.condition("PodScheduled", "False"):
        return Obstacle("place", f"The pod cannot be placed. {unplaced.cause}")
    own = [container for container in status.container_statuses if container.name in OWN_CONTAINERS]
    for container in [*status.init_container_statuses, *own]:
        if (wait := container.state.waiting) and wait.reason in (*_RETRIED, *_NEVER_PULLED):
            return Obstacle(f"pull {container.name}", f"The image cannot be pulled. {wait.cause}", wait.reason)
        if wait and wait.reason not in _ON_ITS_WAY:
            return Obstacle(f"start {container.name}", f"The pod cannot start. {wait.cause}", wait.reason)
    sidecars = {spec.name for spec in pod.spec.init_containers if spec.restart_policy == "Always"}
    for container in status.init_container_statuses:
        if container.state.running is not None and not (container.name in sidecars and container.started):
            return Obstacle(f"start {container.name}", f"The pod is held up by its init container {container.name}")
    return None
