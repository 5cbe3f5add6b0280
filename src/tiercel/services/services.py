"""The services of one run: each starts for the first project that needs it, and stops after the last."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from tiercel.config.model import Project
from tiercel.config.services import uses
from tiercel.environments.pool import Environment
from tiercel.evidence.ledger import Stop
from tiercel.evidence.results import BatchResult, Problem
from tiercel.graph import events
from tiercel.graph.plan import Plan
from tiercel.locks import Lock
from tiercel.process.context import Context
from tiercel.process.supervisor import Supervisor
from tiercel.services.service import Home, Service

_PAUSE = 0.02


class Services:
    def __init__(self, plan: Plan, provide: Callable[[Project], Environment]) -> None:
        """Starts nothing. It has the virtualenvs made that services ask for by `domain`."""
        self._table = plan.workspace.table.services
        self._folder = plan.workspace.state / "services"
        self._projects = projects = [batch.project for batch in plan.batches if not batch.project.skipped]
        self._users = Counter(name for project in projects for name in project.requires)
        self._turns = {name: threading.Lock() for name in self._users}
        self._known: dict[str, Service] = {}
        self._stopping: list[threading.Thread] = []
        self._fixed_ports, self._has_fixed_ports = Lock(self._folder / "fixed-ports"), False
        self._asking = threading.Lock()
        self._homes: dict[str, Home] = {}
        for name in self._users:
            if domain := self._table[name].domain:
                own = [one for one in plan.workspace.projects.values() if one.domain == domain and not one.delegate]
                lender = min(own, key=lambda one: (bool(one.skipped), one.advisory, name not in one.requires))
                self._homes[name] = lender, provide(lender)
        if any(project.sweep for project in projects):
            from tiercel.tasks.sweep import check_installed

            check_installed()

    @contextmanager
    def turn(self, context: Context, project: Project, worth_waiting: Callable[[], bool]) -> Iterator[bool]:
        """Waits until no other project uses its services, in this run or another. False if it gave up."""
        names = sorted(project.requires)  # one order for all, so that no two wait for each other
        told: set[str] = set()

        def wait(take: Callable[[], bool], what: str = "") -> bool:
            while not take():
                if what and what not in told:
                    told.add(what)
                    context.emit(events.Note("warning", f"{project.id} waits for another run to finish with {what}."))
                if not worth_waiting():
                    return False
                time.sleep(_PAUSE)
            return True

        with ExitStack() as held:
            fixed = [name for name in names if self._table[name].command and not uses(self._table[name], "port")]
            ours = not fixed or wait(self._take_fixed_ports, f"the fixed port of {fixed[0]}")
            for name in names:
                turn, shared = self._turns[name], Lock(self._folder / f"{name}.lock")
                if ours := ours and wait(partial(turn.acquire, timeout=_PAUSE)):
                    held.callback(turn.release)
                if ours and not self._table[name].command:
                    ours = wait(partial(shared.acquire, wait=False), name)
                    held.callback(shared.release)
            yield ours
            if ours:
                self._retire(project)

    def provide(self, context: Context, project: Project, result: BatchResult) -> bool:
        """In the project's turn. Whether all its services are ready for it."""
        began = time.monotonic()
        for name in project.requires:
            if name not in self._known:
                self._known[name] = Service(context, name)
            home = self._homes.get(name) or self._home(context, name)
            self._known[name].provide(home, self.variables(self._table[name].requires))
            if self._known[name].failure:
                return False
        if context.options.diagnose:
            result.phases["services"] = round(time.monotonic() - began, 3)
        return True

    def guard(self, project: Project, supervisor: Supervisor) -> None:
        """Has the batch stopped if a service ends, since its tests might wait for that without end."""
        supervisor.objection = lambda: Stop("error", "A service failed") if self._failures(project) else None

    def judge(self, project: Project, result: BatchResult) -> None:
        """After the batch. Whatever its tests said, it is an error if a service did not last."""
        if failures := self._failures(project, closely=True):
            result.status = "error"
            result.problems = failures

    def variables(self, names: tuple[str, ...]) -> dict[str, str]:
        started = [one.settings for name in names if (one := self._known.get(name)) and one.settings]
        return {name: value for settings in started for name, value in settings.env.items()}

    def origin(self, name: str) -> str:
        settings = self._known[name].settings
        assert settings
        return settings.origin

    def logs(self, name: str) -> dict[str, str]:
        """The log of this service and of each one behind it, by name. An external service has none."""
        table = self._table[name]
        behind = {other: log for required in table.requires for other, log in self.logs(required).items()}
        return {name: str(self._known[name].log), **behind} if table.command else {}

    def close(self) -> None:
        for thread in self._stopping:
            thread.join()
        _stop(list(self._known.values()))
        self._fixed_ports.release()

    def _home(self, context: Context, name: str) -> Home | None:
        """An advisory cell lends its virtualenv last, since its faults must not reach other projects."""
        users = [one for one in self._projects if name in one.requires and one.id in context.environments]
        lender = min(users, key=lambda one: one.advisory, default=None)
        return (lender, context.environments[lender.id]) if lender else None

    def _failures(self, project: Project, *, closely: bool = False) -> list[Problem]:
        known = [self._known[name] for name in project.requires if name in self._known]
        return [failure for service in known if (failure := service.check(closely=closely))]

    def _take_fixed_ports(self) -> bool:
        with self._asking:
            self._has_fixed_ports = self._has_fixed_ports or self._fixed_ports.acquire(wait=False)
            return self._has_fixed_ports

    def _retire(self, project: Project) -> None:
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
