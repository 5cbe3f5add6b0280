"""Validates the tasks, and resolves every `needs` of the configuration to the ids of tasks and projects."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from msgspec import structs

from tiercel.config import paths, schema
from tiercel.config.domains import overlay
from tiercel.config.edges import missing_edge
from tiercel.config.model import CHECKS, LEVELS, MAX_TASKS, TASK, CommandTask, Project, Workspace, reachable
from tiercel.config.services import all_required, starting_order
from tiercel.config.validation import ConfigError, check_known, check_name, check_variables, subkey
from tiercel.errors import TiercelError
from tiercel.tree import Subtrees, above, relative, within

_ONLY_WITH_A_COMMAND = ("cwd", "env", "pass_env", "inputs", "outputs", "requires", "timeout")


def with_tasks(workspace: Workspace) -> Workspace:
    config = workspace.config
    if len(config.tasks) > MAX_TASKS:
        raise ConfigError("tasks", f"number {len(config.tasks):,}; the limit is {MAX_TASKS:,}.")
    reader = _Reader(workspace)
    tasks = {TASK + name: reader.task(name, section) for name, section in config.tasks.items()}
    projects = {id: reader.project(project) for id, project in workspace.projects.items()}
    _check_outputs(workspace, tasks.values())
    workspace = structs.replace(workspace, tasks=_in_order(tasks, projects), projects=projects)
    _check_late_outputs(workspace)
    for task in tasks.values():
        if not os.path.isdir(task.cwd):
            key = f"{subkey('tasks', task.name)}.cwd"
            paths.folder(workspace.root, relative(task.cwd, workspace.root), key, workspace.absence.generated)
    for project in (project for project in projects.values() if not project.skipped):
        named = (*workspace.domains[project.domain].sources, *project.paths) if project.runs_pytest else ()
        if error := missing_edge(workspace, project, map(str, named), "uses"):
            raise TiercelError(error)
    _check_generated_sources(workspace)
    return workspace


def resolve_needs(workspace: Workspace, names: Iterable[str], key: str) -> list[str]:
    """The ids for the names of tasks and the selectors at `key`. An advisory project blocks nothing, so is left out."""
    tasks, selectors, ids = workspace.config.tasks, workspace.projects_by_name, []
    for name in (word.strip() for text in names for word in text.split(",")):
        if name in tasks:
            ids.append(TASK + name)
        elif name in selectors:
            ids += [project.id for project in selectors[name] if not project.advisory]
        else:
            check_known(name, [*tasks, *selectors], key, "a task or a selector")
    return ids


class _Reader:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root, self._config = workspace.root, workspace.config
        self._needs = partial(resolve_needs, workspace)
        self._services = starting_order(self._config.services)
        self._of_domain = cache(self._find_domains_needs)
        for name in self._config.domains:  # also those that have no project
            self._of_domain(name)
        self._of_services(self._services)
        for name, deploy in self._config.deploys.items():
            self._needs(deploy.needs, f"{subkey('deploys', name)}.needs")

    def task(self, name: str, section: schema.Task) -> CommandTask:
        key, config, root = subkey("tasks", name), self._config, self._root
        check_name(name, key)
        if name in self._workspace.projects_by_name or name in (*LEVELS, "none") or name.isdigit():
            raise ConfigError(key, f'cannot be a task: "{name}" is a selector. Rename it.')
        if section.command is None:
            given = [part for part in _ONLY_WITH_A_COMMAND if getattr(section, part) != getattr(schema.Task(), part)]
            if given or not section.needs:
                raise ConfigError(key, 'needs the key "command".')
        for service in section.requires:
            check_known(service, config.services, f"{key}.requires", "a service")
        if section.requires and section.cache == "inputs":
            raise ConfigError(f"{key}.cache", 'cannot be "inputs": what a service holds is not seen.')
        requires = all_required(name, section.requires, config.services, self._services) if section.requires else ()
        outputs = [self._output(text, f"{key}.outputs") for text in section.outputs]
        folders = (
            path if text.endswith("/") else path.parent for text, path in zip(section.outputs, outputs, strict=True)
        )
        return structs.replace(
            self._commands(TASK + name, section, [section.command] if section.command else [], config.env, key),
            outputs=tuple(outputs),
            folders=tuple(folder for folder in dict.fromkeys(folders) if folder != root),
            requires=requires,
            timeout=section.timeout,
            needs=_unique([*self._needs(section.needs, f"{key}.needs"), *self._of_services(requires)]),
        )

    def project(self, project: Project) -> Project:
        key, section = subkey("projects", project.name), self._config.projects.get(project.name, schema.Project())
        needs = [*self._needs(section.needs, f"{key}.needs"), *self._of_services(project.requires)]
        needs += self._of_domain(project.domain) if project.domain in self._config.domains else []
        needs += self._generating(project.domain) if project.implicit else []
        commands = None
        if check := project.check:
            key = subkey(CHECKS, project.id.rpartition(":")[2])
            needs += self._needs(check.needs, f"{key}.needs")
            commands = self._commands(project.id, check, [check.command], self._config.env, key)
            if not (commands.has_virtualenv or check.env):
                commands = structs.replace(commands, env=schema.Env())
        elif (delegate := project.delegate) and not project.absent:
            needs += self._needs(delegate.needs, f"{key}.delegate.needs")
            if project.requires and delegate.cache:
                raise ConfigError(f"{key}.delegate.cache", "cannot be set: what a service holds is not seen.")
            inputs, cached = (*delegate.inputs, *section.inputs), delegate.cache or bool(section.cache)
            merged = structs.replace(delegate, inputs=inputs, cache=cached)
            commands = self._commands(
                project.id, merged, [*delegate.setup, delegate.command], project.env, f"{key}.delegate"
            )
            commands = structs.replace(commands, root=project.root, env=commands.env if delegate.env else project.env)
        if commands:
            commands = structs.replace(commands, needs=_unique(needs), requires=project.requires)
        return structs.replace(project, needs=_unique(needs), commands=commands) if needs or commands else project

    def _commands(
        self, id: str, section: schema.Runs, commands: Iterable[tuple[str, ...]], base: schema.Env, key: str
    ) -> CommandTask:
        root, own = self._root, section.env or schema.Env()
        for part in ("variants", "advisory", "platforms"):
            if getattr(own, part) is not None:
                raise ConfigError(f"{key}.env.{part}", "applies only to tests.")
        check_variables(section.pass_env, f"{key}.pass-env")
        has_virtualenv = section.env is not None and (own.set is None or own != schema.Env(set=own.set))
        env = overlay(self._workspace.absence, base if has_virtualenv else schema.Env(set=base.set), own, f"{key}.env")
        cwd = root if section.cwd == "." else paths.inside(root, section.cwd, f"{key}.cwd")
        return CommandTask(
            id, tuple(commands), cwd, root, env, has_virtualenv, section.pass_env, section.inputs, section.cache
        )

    def _output(self, text: str, key: str) -> Path:
        path = paths.inside(self._root, text, key)
        if "*" in text:
            raise ConfigError(key, f'has the pattern "{text}". Name a file or a folder.')
        if path == self._root or relative(path, self._root).partition("/")[0] in (".git", ".tiercel", "pyproject.toml"):
            raise ConfigError(key, f'names "{text}", which no task can own. Name what the task writes.')
        return path

    def _find_domains_needs(self, name: str) -> list[str]:
        """Its own, and the tasks of the domains that it uses, whose code its tests run."""
        domains = self._config.domains
        own, *used = reachable([name], lambda name: domains[name].uses if name in domains else ())
        needs = {
            other: self._needs(domains[other].needs, f"{subkey('domains', other)}.needs")
            for other in (own, *used)
            if other in domains
        }
        return needs.pop(own, []) + [id for ids in needs.values() for id in ids if id not in self._workspace.projects]

    def _generating(self, domain: str) -> list[str]:
        """The tasks that write into its sources. With no entry in the configuration, it cannot name them."""
        sources = Subtrees(path for path in self._workspace.domains[domain].sources if path != self._root)
        outputs = ((name, text) for name, task in self._config.tasks.items() for text in task.outputs)
        return [TASK + name for name, text in outputs if sources.overlaps(os.path.normpath(self._root / text))]

    def _of_services(self, names: Iterable[str]) -> list[str]:
        ids = []
        for name in names:
            service = self._config.services[name]
            ids += self._needs(service.needs, f"{subkey('services', name)}.needs")
            ids += self._of_domain(service.domain) if service.domain else []
        return ids


def _unique(ids: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(ids))


def _in_order(tasks: Mapping[str, CommandTask], projects: Mapping[str, Project]) -> dict[str, CommandTask]:
    """Refuses a cycle, also one that the order of the projects closes."""
    every: dict[str, CommandTask | Project] = {**tasks, **projects}
    try:
        ids = list(TopologicalSorter({id: each.needs for id, each in every.items()}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = " -> ".join(id.removeprefix(TASK) if id in tasks else id for id in cycle)
        raise ConfigError(f"{_key(every[cycle[0]])}.needs", f"forms a cycle: {shown}.") from None
    latest: dict[str, Project | None] = {}  # of the projects that each needs, directly or not, the one that runs last
    for id in ids:
        before = (project for need in every[id].needs for project in (projects.get(need), latest[need]) if project)
        latest[id] = last = max(before, key=lambda project: project.order, default=None)
        if last and id in projects and last.order > projects[id].order:
            problem = (
                f'needs {last.id}, which runs after it. Give "{projects[id].name}" a later order, or drop the need.'
            )
            raise ConfigError(_key(projects[id]), problem)
    return {
        id: structs.replace(tasks[id], follows_tests=True) if latest[id] else tasks[id] for id in ids if id in tasks
    }


def _key(runnable: CommandTask | Project) -> str:
    if isinstance(runnable, CommandTask):
        return subkey("tasks", runnable.name)
    return subkey(CHECKS, runnable.id.rpartition(":")[2]) if runnable.check else subkey("projects", runnable.name)


def _check_outputs(workspace: Workspace, tasks: Iterable[CommandTask]) -> None:
    """No path may belong to two tasks, or to a task and to Tiercel."""
    owners: dict[str, CommandTask] = {}
    pairs = sorted(((str(path), task) for task in tasks for path in task.outputs), key=lambda pair: len(pair[0]))
    for path, task in pairs:
        name, key = relative(path, workspace.root), f"{_key(task)}.outputs"
        if top := next((top for top in (path, *above(path, os.sep)) if owners.get(top, task) is not task), None):
            other = f'"{relative(top, workspace.root)}", an output of {owners[top].name}'
            raise ConfigError(key, f'names "{name}", which overlaps {other}. A path can have only one task.')
        if within(workspace.coverage_dir, [Path(path)]):
            raise ConfigError(key, f'names "{name}", which holds the coverage reports.')
        owners[path] = task


def _check_late_outputs(workspace: Workspace) -> None:
    """The sources must stay as they are from the first test on, or the report would describe other code."""
    late = [task for task in workspace.tasks.values() if task.follows_tests and task.outputs]
    sources = Subtrees(workspace.sources if late else ())
    for task in late:
        for path in task.outputs:
            if tops := [top for top in (*sources.tops_around(path), *sources.tops_in(path)) if top != workspace.root]:
                problem = f'writes into the sources "{relative(tops[0], workspace.root)}", so it cannot need tests.'
                raise ConfigError(_key(task), problem)


def _check_generated_sources(workspace: Workspace) -> None:
    """A domain needs the tasks that make its modules, or its report would depend on whether those ran earlier."""
    outputs = workspace.absence.generated
    for name, domain in workspace.domains.items() if workspace.tasks else ():
        inside = (path for source in domain.sources if source != workspace.root for path in outputs.tops_in(source))
        modules = [str(path) for path in inside if path.suffix == ".py" or any(path.rglob("*.py"))]
        projects = [project for project in workspace.projects_by_name[name] if project.runs_pytest]
        if modules and projects:
            together = structs.replace(projects[0], needs=_unique(id for project in projects for id in project.needs))
            if error := missing_edge(workspace, together, modules, "measures"):
                raise TiercelError(error)
