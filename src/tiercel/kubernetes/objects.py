"""The fields that Tiercel reads of Kubernetes' objects."""

from __future__ import annotations

from msgspec import Struct, field


class Shape(Struct, frozen=True, rename="camel"):
    """A part of a Kubernetes object, whose JSON has its field names in camel case."""


class Reference(Shape, frozen=True):
    uid: str = ""


class Metadata(Shape, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    annotations: dict[str, str] = {}
    owner_references: list[Reference] = []
    deletion_timestamp: str | None = None

    def is_owned_by(self, owner: Object) -> bool:
        return any(reference.uid == owner.metadata.uid for reference in self.owner_references)


class Cause(Shape, frozen=True):
    reason: str = ""
    message: str = ""

    @property
    def cause(self) -> str:
        return ": ".join(filter(None, (self.reason, self.message.strip().rstrip("."))))


class Condition(Cause, frozen=True):
    type: str = ""
    status: str = ""


class Terminated(Cause, frozen=True):
    exit_code: int = 0


class State(Shape, frozen=True):
    waiting: Cause | None = None
    running: dict[str, object] | None = None
    terminated: Terminated | None = None


class Container(Shape, frozen=True):
    name: str = ""
    state: State = field(default_factory=State)
    started: bool = False


class Status(Cause, frozen=True):
    phase: str = ""
    conditions: list[Condition] = []
    container_statuses: list[Container] = []
    init_container_statuses: list[Container] = []

    def condition(self, kind: str, status: str = "True") -> Condition | None:
        return next((found for found in self.conditions if (found.type, found.status) == (kind, status)), None)

    def state(self, container: str) -> State:
        return next((found.state for found in self.container_statuses if found.name == container), State())


class Requirement(Shape, frozen=True):
    key: str
    operator: str
    values: list[str] = []


class Selector(Shape, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: list[Requirement] = []

    def __str__(self) -> str:
        """As `--selector` takes it."""
        forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
        expressions = (forms[term.operator].format(term.key, ",".join(term.values)) for term in self.match_expressions)
        return ",".join([*(f"{key}={value}" for key, value in self.match_labels.items()), *expressions])


class ContainerSpec(Shape, frozen=True):
    name: str
    restart_policy: str = ""


class Template(Shape, frozen=True):
    spec: Spec


class Spec(Shape, frozen=True):
    containers: list[ContainerSpec] = []
    init_containers: list[ContainerSpec] = []
    template: Template | None = None
    node_name: str = ""
    suspend: bool = False
    selector: Selector = field(default_factory=Selector)


class Object(Shape, frozen=True):
    """A pod, a Job, a ReplicaSet or a Deployment."""

    metadata: Metadata
    spec: Spec = field(default_factory=Spec)
    status: Status = field(default_factory=Status)


class Event(Cause, frozen=True):
    type: str = ""
    last_timestamp: str | None = None
    event_time: str | None = None
