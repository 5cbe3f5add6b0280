"""What all the batches of one run share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from tiercel.agent.cov_config import Layers
from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options
from tiercel.environments.pool import Environment
from tiercel.evidence.allowance import Allowance
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import Asked
from tiercel.graph.budget import Budget, Host
from tiercel.graph.cancellation import Signals
from tiercel.graph.events import Listener
from tiercel.graph.run_folder import RunFolder
from tiercel.graph.slots import Slots
from tiercel.process.spares import Spares
from tiercel.store import Store

if TYPE_CHECKING:
    from tiercel.cache.reusing import Reuse
    from tiercel.graph.share import Share
    from tiercel.services.services import Services


class Asking(Struct):
    """What decides how tests would run, whether or not they do."""

    workspace: Workspace
    options: Options
    budget: Budget


class Context(Asking):
    folder: RunFolder
    host: Host
    slots: Slots
    spares: Spares
    signals: Signals
    allowance: Allowance
    environments: dict[str, Environment]
    """By project."""
    unmeasured: tuple[Path, ...]
    """Folders and files among the sources that are tests or outputs."""
    store: Store
    reuse: Reuse
    emit: Listener
    hand_over: Callable[[Project, Sequence[Path], Callable[[Arcs], None] | None], None]
    """Takes a finished piece's coverage data files, and who wants to be given their arcs."""
    before_running: Callable[[], None]
    """Called before any process starts. A run that reuses everything needs none of what it does."""
    shares: dict[str, Share] = {}
    """By project, in a shard."""
    cov_layers: dict[str, Layers] = {}
    """By domain, where its coverage.py settings are."""
    cov_options: dict[str, Asked] = {}
    """By project, pytest-cov's options, for those that may have a threshold."""
    workspace_options: Asked = field(default_factory=Asked)
    """pytest-cov's options in pytest's settings at the top of the workspace."""
    services: Services | None = None
    """None where no selected project needs one."""
    secrets: set[str] = set()
    """Every one that any child has. A database may log a query that holds another service's."""
    ports: set[int] = set()
    """Those that services were given."""
    supervision_cpu: float = 0.0
    fault: BaseException | None = None
    """Set when the run cannot go on. Every batch then stops, and the run raises it."""
