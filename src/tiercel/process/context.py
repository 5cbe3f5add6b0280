"""What all the batches of one run share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.evidence.allowance import Allowance
from tiercel.graph.budget import Budget, Host
from tiercel.graph.cancellation import Cancellation
from tiercel.graph.run_folder import RunFolder
from tiercel.process.spares import Spares

if TYPE_CHECKING:
    from tiercel.services.services import Services


class Asking(Struct):
    """What decides how tests would run, whether or not they do."""

    workspace: Workspace
    options: Options
    budget: Budget


class Context(Asking):
    folder: RunFolder
    host: Host
    spares: Spares
    cancellation: Cancellation
    allowance: Allowance
    services: Services | None = None
    """None where no selected project needs one."""
    secrets: set[str] = set()
    """Every one that any child has. A database may log a query that holds another service's."""
    ports: set[int] = set()
    """Those that services were given."""
