"""Runs the commands of a task, a check or a delegate, unless the cache can answer for them."""

from __future__ import annotations

import json
import os
import re
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tiercel.agent import log
from tiercel.cache.commands.entries import Entry, Inputs
from tiercel.cache.commands.outputs import OutputError
from tiercel.cache.explanations import Uncacheable
from tiercel.config.edges import missing_edge
from tiercel.config.model import CommandTask
from tiercel.evidence.ledger import status_of_signal
from tiercel.evidence.results import Problem, Status
from tiercel.locks import Lock
from tiercel.process import variables
from tiercel.processes import ending
from tiercel.tasks.run import Run
from tiercel.tree import relative
from tiercel.words import some

if TYPE_CHECKING:
    from tiercel.agent.protocol import Accesses
    from tiercel.cache.commands.observed import Observed
    from tiercel.process.supervisor import Supervisor
    from tiercel.process.worker import Worker

_LOG_BYTES = 64 << 10
_SHORTEST_SECRET = 6
_PAUSE = 0.02
_OBSERVE_AGAIN_AFTER = 10


class Ending(NamedTuple):
    """How the last command that was started ended."""

    exit_code: int
    status: Status | None = None
    """None if that was the last of all, and it ran to its end, with any exit code."""
    problem: Problem | None = None


class Execution:
    """Enter it and ask `reuse`. If that gives nothing, call `start`, `run_commands` and `finish`.

    `reuse`, `start` and `finish` raise `OutputError` for what fails the task.
    """

    def __init__(self, run: Run, task: CommandTask, output: Path, settings: object = None) -> None:
        """`output` is the log of what it prints. `settings` are whatever else decides its result."""
        self._run, self._task, self._output = run, task, output
        environment = run.task_environments.get(task.id)
        self._environ = variables.for_commands(run.context, task, environment, run.inherited)
        self._for_task = partial(run.command_cache.for_task, task, self._environ, environment, settings)
        self._held = ExitStack()
        self._reports: list[Accesses] = []
        self._unobserved = self._misled = ""
        self._seen: Observed | None = None
        self._private = [str(run.folder.path)]
        self.reason = ""
        """Why the cache could not answer."""
        self.unstored = ""
        self.warnings: list[str] = []

    def __enter__(self) -> Execution:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @property
    def outputs(self) -> list[str]:
        """The files that are wholly its work."""
        return list(self._cache.record.files)

    def reuse(self) -> Entry | None:
        """A stored pass that holds, with its outputs in place."""
        if self._task.follows_tests or self._task.id in self._run.projects:  # which may have written anywhere
            self._run.command_cache.files_may_have_changed()
        with self._run.command_cache.looking_up:
            self._cache = cache = self._for_task()
            if isinstance(found := cache.lookup(), Entry) and cache.outputs.are_those_of(found):
                return found
        if self._task.outputs:
            record = cache.record
            self._lock()
            cache.reload()
            cache.outputs.disown_tracked()
            if cache.record != record:  # as when another run had the outputs
                self._run.files_may_have_changed()
                found = cache.lookup()
            if isinstance(found, Entry):
                try:
                    obstacle = cache.outputs.restore(found, self._run.store, self._scratch)
                finally:
                    cache.save_record()
                    self._run.files_may_have_changed()
                if not obstacle:
                    return found
                found = obstacle
        self.reason = str(found)
        log.debug("miss for %s: %s", self._task.id, self.reason)
        return None

    @contextmanager
    def start(self, supervisor: Supervisor, number: int, extra: Mapping[str, str] | None = None) -> Iterator[Worker]:
        """Clears its outputs, and gives a worker. In the values of `extra`, `{temp}` is that worker's TMPDIR."""
        from tiercel.process.worker import Worker

        run, task, cache = self._run, self._task, self._cache
        self._supervisor = supervisor
        self._declared = cache.declared()
        if not task.cwd.is_dir():
            raise OutputError(f"The folder {relative(task.cwd, run.workspace.root)} of {task.name} does not exist.")
        self._tools = cache.tool_caches()
        self._kept = run.workspace.state / "edited" / f"{run.folder.id}-{task.name}"
        cache.outputs.set_aside(self._scratch / "earlier", self._kept)
        if task.outputs:
            cache.save_record()
        served = run.services.variables(task.requires) if task.requires else {}
        with Worker(run.context, supervisor, task, self._output, served) as worker:
            given = {name: value.replace("{temp}", str(worker.temp)) for name, value in (extra or {}).items()}
            self.environ = worker.start_for_commands(number, task.cwd, given, self._environ)
            self._private.append(str(worker.temp))
            yield worker

    def run_commands(self, worker: Worker, junit: str = "{junit}") -> Ending:
        record = self._cache.record
        # A signal may hinder a task by chance. One that is always hindered should seldom have to start twice.
        if record.hindered_runs > 1 and record.hindered_runs % _OBSERVE_AGAIN_AFTER and self._run.store.reads:
            self._unobserved = record.hindrance
        while (ended := self._run_each(worker, junit)) is None or self._needs_another_attempt(ended):
            if ended is None:
                record.hindrance = self._unobserved
            log.debug("%s starts again", self._task.id)
            self._cache.outputs.start_over(self._seen_so_far())
            self._reports = []
            self._output.write_bytes(b"")
            worker.empty_temp()
        is_hindered = self._unobserved and self._unobserved == record.hindrance
        record.hindered_runs = record.hindered_runs + 1 if is_hindered else 0
        return ended

    def finish(self, *, passed: bool, attachment: bytes = b"") -> None:
        """Call it once the worker has ended, however the commands did."""
        cache, observed = self._cache, self._observed()
        self._run.files_may_have_changed()
        changed = cache.outputs.collect(observed)
        states = self._run.command_cache.states()
        inputs: Inputs = {"read": {name: states.of("read", name) for name in changed}}
        try:
            if observed:
                inputs = cache.inputs(observed, self._tools, passed=passed)
                if error := missing_edge(self._run.workspace, self._task, observed.files_read(absent_too=not passed)):
                    raise OutputError(error)
            if passed:
                cache.outputs.check()
                if self._run.inspect:
                    self._run.inspect(self._task, [*cache.record.files, *changed], observed)
        except OutputError:
            passed = False
            raise
        finally:
            if passed:
                cache.record.has_failed = False
                if self._misled:  # it could not start again, and its tool may have skipped what was set aside
                    self.warnings.append(
                        f"{self._task.name} may have missed {self._misled}, because of a tool's cache."
                    )
                    cache.outputs.undo()
            else:
                cache.record.wanted_folders = []
                cache.outputs.undo()
                if not self._run.cancellation.is_stopping:
                    cache.evict()
            self._keep_edits(is_observed=bool(observed and observed.is_complete))
            cache.save_record()
            self._run.files_may_have_changed()
        if passed and not (cache.disabled or self._run.options.census or self._run.inspect):
            self._store(observed, inputs, attachment)

    def log(self) -> str:
        """The end of what it printed."""
        with log.suppress(OSError), self._output.open("rb") as file:
            file.seek(max(0, self._output.stat().st_size - _LOG_BYTES))
            return file.read(_LOG_BYTES).decode(errors="replace")
        return ""

    def _lock(self) -> None:
        """Takes the task's outputs for this run."""
        lock = Lock(self._run.workspace.state / "tasks" / "locks" / self._task.name)
        self._held.callback(lock.release)
        if lock.acquire(wait=False):
            return
        self._run.note("warning", f"{self._task.name} waits for another run to finish with its outputs.")
        while not lock.acquire(wait=False):
            if self._run.cancellation.is_stopping:
                raise OutputError(f"The task {self._task.name} was still waiting for another run.")
            time.sleep(_PAUSE)
        self._run.files_may_have_changed()

    @cached_property
    def _scratch(self) -> Path:
        return Path(self._held.enter_context(tempfile.TemporaryDirectory(dir=self._run.folder.scratch)))

    def _run_each(self, worker: Worker, junit: str) -> Ending | None:
        """None if one was stopped, because it would have behaved differently for being observed."""
        supervisor, commands, code = self._supervisor, self._task.commands, 0
        for number, command in enumerate(commands, 1):
            if self._task.id in self._run.projects:
                with self._output.open("a", encoding="utf-8") as file:
                    print(f"$ {shlex.join(command)}", file=file)
            is_observed = self._task.cache is True and not self._unobserved
            report = self._scratch / f"accesses-{len(self._reports)}.json" if is_observed else None
            code = worker.run_command([word.replace("{junit}", junit) for word in command], report)
            is_hindered = report and self._read_report(report)
            if supervisor.stopping:
                return Ending(code, supervisor.stop.status if supervisor.stop else "interrupted")
            if is_hindered:
                return None
            if code < 0 or (code and number < len(commands)):
                problem = Problem(f"`{shlex.join(command)}` {ending(code)}.")
                return Ending(code, status_of_signal(code) if code < 0 else "error", problem)
        return Ending(code)

    def _read_report(self, path: Path) -> bool:
        """Returns whether the command was hindered."""
        try:
            report: Accesses = json.loads(path.read_bytes())
        except (OSError, ValueError):
            self._unobserved = "its processes cannot be observed on this system"
            return False
        self._reports.append(report)
        self._seen = None
        if report["hindered"]:
            self._unobserved = report["incomplete"]
        return report["hindered"]

    def _needs_another_attempt(self, ended: Ending) -> bool:
        """Whether something made this one differ from a run in a fresh checkout. If so, that is now out of the way."""
        if ended.status:
            return False
        task, outputs, observed, passed = self._task, self._cache.outputs, self._observed(), not ended.exit_code
        is_repeatable = observed and not (
            observed.effect(self._run.command_cache.states()) or observed.has_consumed_a_file()
        )
        if wanted := [] if passed else self._wanted_folders():
            if is_repeatable:
                self._cache.record.wanted_folders += wanted
                return True
            self.warnings.append(f'If {task.name} needs the folder {wanted[0]}, write that output as "{wanted[0]}/".')
        if not observed:
            return False
        self._misled = self._tools.hidden_change(observed, outputs.expected(), passed=passed) or ""
        if emptied := self._tools.empty(observed) if self._misled else []:
            self.warnings.append(
                f"{some(emptied)} may have hidden {self._misled}, and was moved to .tiercel/old-caches."
            )
        if not is_repeatable:
            return False
        if back := outputs.put_users_files_back(observed, passed=passed):
            if read := [name for name, was_read in back.items() if was_read]:
                self.warnings.append(f"{task.name} reads {some(read)} among its outputs, which a fresh checkout lacks.")
            return True
        is_cold = bool(emptied) and not outputs.changed_in_place(observed)
        return outputs.set_leftovers_aside(observed, in_any_case=bool(emptied)) or is_cold

    def _wanted_folders(self) -> list[str]:
        """protoc, for one, does not make the folder for its output, and the configuration need not say which are."""
        task, said = self._task, self.log()
        names = {path: (os.path.relpath(path, task.cwd), str(path)) for path in task.outputs if not path.exists()}
        wanted = (path for path in names if any(re.search(rf"(?<![\w-]){re.escape(n)}/", said) for n in names[path]))
        return sorted(
            {relative(path, self._run.workspace.root) for path in wanted} - {*self._cache.record.wanted_folders}
        )

    def _observed(self) -> Observed | None:
        return None if self._unobserved or not self._reports else self._seen_so_far()

    def _seen_so_far(self) -> Observed:
        if self._seen is None:
            from tiercel.cache.commands.observed import Observed

            workspace, known = self._run.workspace, self._tools.known
            self._seen = Observed(workspace, self._task, self._reports, self._private, self._environ, known)
        return self._seen

    def _store(self, observed: Observed | None, inputs: Inputs, attachment: bytes) -> None:
        cache = self._cache
        try:
            if not observed and self._task.cache != "inputs":
                raise Uncacheable(f'{self._unobserved}; cache = "inputs" would vouch for its list of inputs')
            if self._misled:
                raise Uncacheable(f"a tool's cache may hide {self._misled}")
            if self._without_passed_values(cases := attachment.decode()) != cases:
                raise Uncacheable("its cases hold the value of a variable that is passed on")
            cache.store(observed, inputs, self._declared, self._without_passed_values(self.log()), attachment)
        except (Uncacheable, OSError) as refusal:
            self.unstored = self._without_passed_values(str(refusal))
            log.debug("not storing %s: %s", self._task.id, self.unstored)
            cache.refuse(self.unstored)

    def _without_passed_values(self, text: str) -> str:
        """A variable that is passed on may be a token, and the cache may be shared."""
        passed = variables.passed_on(self._task, self._environ)
        for name, value in sorted(passed.items(), key=lambda pair: -len(pair[1])):
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, f"${name}").replace(json.dumps(value, ensure_ascii=False)[1:-1], f"${name}")
        return text

    def _keep_edits(self, *, is_observed: bool) -> None:
        outputs, task = self._cache.outputs, self._task
        root, removed = self._run.workspace.root, self._run.folder.path / "removed"
        # Unobserved, a file that someone else saved looks like its own, and one that its tool skipped looks outdated.
        if not is_observed and (gone := outputs.keep_removed(removed)):
            advice = "If its tool keeps a cache, add that to its outputs."
            self.warnings.append(f"{task.name} no longer makes {some(gone)}. See {relative(removed, root)}. {advice}")
        if differing := outputs.keep_edits():
            where = relative(self._kept, root)
            self.warnings.append(f"{task.name} replaced {some(differing)}, which it had not left so. See {where}.")
