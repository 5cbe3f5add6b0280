"""The services of one run: each starts for the first project that needs it, and stops after the last."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

from tiercel.config.model import Runnable
from tiercel.config.services import uses
from tiercel.environments.pool import Environment
from tiercel.evidence.ledger import Stop
from tiercel.evidence.results import BatchResult, Problem
from tiercel.graph import events
from tiercel.graph.cancellation import Cancellation
from tiercel.graph.plan import Plan
from tiercel.locks import Lock
from tiercel.process.context import Context
from tiercel.process.supervisor import Supervisor
from tiercel.services.service import Home, Service

_PAUSE = 0.02


class Services:
    def __init__(self, plan: Plan, environments: Mapping[str, Environment]) -> None:
        """`environments` are by project or task, and need be complete only when the first service starts."""
        self._environments = environments
        self._configs = plan.workspace.config.services
        self._folder = plan.workspace.state / "services"
        projects = [batch.project for batch in plan.batches if not batch.project.skipped]
        self._runnables: list[Runnable] = [*projects, *plan.tasks]
        self._users = Counter(name for user in self._runnables for name in user.requires)
        self._known: dict[str, Service] = {}
        self._stopping: list[threading.Thread] = []
        self._fixed_ports, self._has_fixed_ports = Lock(self._folder / "fixed-ports"), False
        self._asking = threading.Lock()
        self.homes: dict[str, Home] = {}
        """By service, for those that ask for a domain's virtualenv."""

    @contextmanager
    def turn(self, project: Runnable, cancellation: Cancellation, emit: events.Listener) -> Iterator[bool]:
        """Waits until no other run uses the project's external services or fixed ports. False if it was cancelled.

        Within one run, the scheduler lets one project at a time have a service.
        """
        names = sorted(project.requires)  # one order for all, so that no two wait for each other

        def wait(take: Callable[[], bool], what: str) -> bool:
            if take():
                return True
            emit(events.Note("warning", f"{project.id} waits for another run to finish with {what}."))
            while not cancellation.starts_nothing(project.id):
                time.sleep(_PAUSE)
                if take():
                    return True
            return False

        with ExitStack() as held:
            fixed = [name for name in names if self._configs[name].command and not uses(self._configs[name], "port")]
            is_ours = not fixed or wait(self._take_fixed_ports, f"the fixed port of {fixed[0]}")
            for name in names:
                if is_ours and not self._configs[name].command:
                    lock = Lock(self._folder / f"{name}.lock")
                    is_ours = wait(partial(lock.acquire, wait=False), name)
                    held.callback(lock.release)
            yield is_ours
            if is_ours:
                self._retire(project)

    def provide(self, context: Context, name: str) -> bool:
        """Makes a service ready for the project whose turn it is, and says whether it could."""
        if name not in self._known:
            self._known[name] = Service(context, name)
        service = self._known[name]
        service.provide(self.homes.get(name) or self._home(name), self.variables(self._configs[name].requires))
        return not service.failure

    def guard(self, project: Runnable, supervisor: Supervisor) -> None:
        """Has the batch stopped if a service ends, since its tests might wait for that without end."""
        supervisor.objection = lambda: Stop("error", "A service failed") if self.failures(project) else None

    def judge(self, project: Runnable, result: BatchResult) -> None:
        """After the batch. Whatever its tests said, it is an error if a service did not last."""
        if failures := self.failures(project, closely=True):
            result.status = "error"
            result.problems = failures

    def variables(self, names: tuple[str, ...]) -> dict[str, str]:
        started = [service.settings for name in names if (service := self._known.get(name)) and service.settings]
        return {name: value for settings in started for name, value in settings.env.items()}

    def origin(self, name: str) -> str:
        settings = self._known[name].settings
        assert settings
        return settings.origin

    def logs(self, name: str) -> dict[str, str]:
        """The log of this service and of each one behind it, by name. An external service has none."""
        config = self._configs[name]
        behind = {other: log for required in config.requires for other, log in self.logs(required).items()}
        return {name: str(self._known[name].log), **behind} if config.command else {}

    def close(self) -> None:
        for thread in self._stopping:
            thread.join()
        _stop(list(self._known.values()))
        self._fixed_ports.release()

    def _home(self, name: str) -> Home | None:
        """An advisory cell lends its virtualenv last, since its faults must not reach other projects."""
        users = [user for user in self._runnables if name in user.requires and user.id in self._environments]
        lender = min(users, key=lambda user: user.advisory, default=None)
        return (lender, self._environments[lender.id]) if lender else None

    def failures(self, project: Runnable, *, closely: bool = False) -> list[Problem]:
        known = [self._known[name] for name in project.requires if name in self._known]
        return [failure for service in known if (failure := service.check(closely=closely))]

    def _take_fixed_ports(self) -> bool:
        with self._asking:
            self._has_fixed_ports = self._has_fixed_ports or self._fixed_ports.acquire(wait=False)
            return self._has_fixed_ports

    def _retire(self, project: Runnable) -> None:
        """Those that no later project needs stop while the run goes on."""
        self._users.subtract(project.requires)
        if idle := [
            self._known.pop(name) for name in project.requires if not self._users[name] and name in self._known
        ]:
            thread = threading.Thread(target=_stop, args=(idle,))
            thread.start()
            self._stopping.append(thread)


def _stop(services: list[Service]) -> None:
    for service in reversed(services):
        service.stop()
