"""Takes out of the configuration the paths that this tree rightly lacks, so that what is left can be validated.

Every name of a domain or a project stays valid: an absent project is kept, as one that is skipped. An absent task is
taken out, and so is each need of it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from msgspec import structs

from tiercel.config import paths, schema
from tiercel.config.absence import Absence, Absent
from tiercel.config.domains import can_name_domain, domain_name
from tiercel.config.model import LEVELS, reachable
from tiercel.config.packages import read_package
from tiercel.config.schema import Client, Gates, Impact, Service
from tiercel.config.validation import subkey
from tiercel.tree import relative

Needing = TypeVar(
    "Needing", schema.Task, schema.Check, schema.Delegate, schema.Project, schema.Domain, Service, schema.Deploy
)
Runs = TypeVar("Runs", bound=schema.Runs)
_NEEDING = ("tasks", "checks", "domains", "projects", "services", "deploys")
"""The tables whose entries have `needs`."""
_LOCAL = re.compile(
    r"(?:(?:-[rce]|--requirement|--constraint|--editable)[=\s]*|(?=[^-\s@;]\S*/))([^:@;\[]+)(?:\[.*\])?"
)
"""A requirement that is a file or a folder, or an option that names one."""


class Pruner:
    """`prune` gives the configuration that is left, and notes in `absence` what it took out."""

    def __init__(self, config: schema.Config, absence: Absence) -> None:
        self._root = root = absence.root
        self._config = config
        self._absence = absence
        self._why = absence.explains
        self._tests = os.path.normpath(config.tests or self._tests_of("."))
        self._domains = dict(config.domains)
        self._named = list(dict.fromkeys([*self._implied(), *self._referred_to()]))
        if self._is_one_package():  # a domain that stood for what is absent would take that package's place
            own = domain_name(read_package(root).name or root.name)
            self._named = [id for id in self._referred_to() if id.partition(":")[0] != own]
        for name in (id.partition(":")[0] for id in self._named):
            if name not in self._domains and can_name_domain(name) and self._gone(name):
                self._domains[name] = schema.Domain()
        absence.sources = {
            name: why for name, domain in self._domains.items() for why in map(absence.reaches, domain.sources) if why
        }
        self._lost_services: dict[str, str] = {}

    def prune(self) -> schema.Config:
        config = self._config
        sections = dict(config.projects)
        for id in self._named:
            if ":" in id and id not in sections and self._gone(id):
                sections[id] = schema.Project()
        for name in sorted(self._domains.keys() - {id.partition(":")[0] for id in sections}):
            if self._gone(name):
                sections[f"{name}:unit"] = schema.Project()
        self._find_lost_services(sections)
        projects = {id: self._project(id, section) for id, section in sections.items()}
        projects |= dict(self._absent_parts(projects))
        pruned = structs.replace(
            config,
            tests=None if config.tests and self._why(config.tests) else config.tests,
            exclude=self._kept(config.exclude),
            env=self._env(config.env),
            domains={name: self._domain(domain) for name, domain in self._domains.items()},
            projects=projects,
            impact=tuple(filter(None, map(self._rule, config.impact))),
            clients={name: self._client(client) for name, client in config.clients.items()},
            gates=self._gates(projects),
            audit=structs.replace(config.audit, exceptions=self._kept(config.audit.exceptions)),
            services={name: service for name, service in config.services.items() if name not in self._lost_services},
        )
        return self._without_lost_tasks(pruned)

    def _without_lost_tasks(self, config: schema.Config) -> schema.Config:
        """`config` has its other parts pruned."""
        absence = self._absence
        absence.tasks = {name: why for name, task in config.tasks.items() if (why := self._why_lost(task))}
        domains = {
            name: structs.replace(domain, needs=()) if self._is_absent_domain(name, config) else domain
            for name, domain in config.domains.items()
        }
        config = structs.replace(config, domains=domains)
        if absence.artifact:
            absence.tasks |= dict.fromkeys(self._needed_only_by_absent(config), "only what is left out needs it")
        tasks = {
            name: self._needing(self._runs(task)) for name, task in config.tasks.items() if name not in absence.tasks
        }
        while idle := [
            name for name, task in tasks.items() if config.tasks[name].needs and not (task.command or task.needs)
        ]:
            absence.tasks |= dict.fromkeys(idle, "all that it stands for is absent")
            tasks = {name: self._needing(task) for name, task in tasks.items() if name not in idle}
        projects = {
            id: structs.replace(project, delegate=project.delegate and self._needing(self._runs(project.delegate)))
            for id, project in config.projects.items()
        }
        checks = {name: self._runs(check) for name, check in config.checks.items()}
        config = structs.replace(config, tasks=tasks, projects=projects, checks=checks)
        tables = {table: getattr(config, table) for table in _NEEDING}
        return structs.replace(
            config, **{table: {name: self._needing(each) for name, each in tables[table].items()} for table in tables}
        )

    def _why_lost(self, task: schema.Task) -> str | None:
        """Why a task cannot run here, or has nothing to make."""
        absence = self._absence
        if self._root / task.cwd not in absence.generated and (why := self._why(task.cwd)):
            return why
        of_outputs = [absence.why_missing(text) for text in task.outputs]
        of_inputs = [self._why(text) for text in task.inputs if self._root / text not in absence.generated]
        unshipped = (why for why in of_inputs if why and why not in absence.missing.values())
        whole = (reasons[0] for reasons in (of_outputs, of_inputs) if reasons and all(reasons))
        return next(filter(None, (*whole, *unshipped, *map(self._lost_services.get, task.requires))), None)

    def _is_absent_domain(self, name: str, config: schema.Config) -> bool:
        """By its sources, or by its tests if it has none."""
        if self._domains[name].sources:
            return not config.domains[name].sources
        own = (id for id in config.projects if id.partition(":")[0] == name)
        return bool(self._gone(name)) and all(id in self._absence.projects for id in own)

    def _needed_only_by_absent(self, config: schema.Config) -> set[str]:
        """The tasks that something needed in the whole tree, and that nothing here does."""
        absence, tasks = self._absence, config.tasks
        checks = {name: check for name, check in config.checks.items() if not self._why(check.cwd)}
        deploys = {name: deploy for name, deploy in config.deploys.items() if deploy.product not in absence.products}
        here = structs.replace(config, checks=checks, deploys=deploys, tasks={})
        starts = {*_needs(here), *(tasks.keys() - _needs(self._config))}
        present = tasks.keys() - absence.tasks.keys()
        needed = reachable(starts, lambda name: _words(tasks[name].needs) if name in present else ())
        return tasks.keys() - needed - absence.tasks.keys()

    def _runs(self, section: Runs) -> Runs:
        inputs = tuple(
            text for text in section.inputs if self._root / text in self._absence.generated or not self._why(text)
        )
        return structs.replace(section, inputs=inputs, env=section.env and self._env(section.env))

    def _needing(self, section: Needing) -> Needing:
        needs = (word for word in _words(section.needs) if word not in self._absence.tasks)
        return structs.replace(section, needs=tuple(needs))

    def _tests_of(self, folder: str) -> str:
        found = paths.tests_folder(self._root / folder)
        short = os.path.normpath(f"{folder}/test")
        is_short = any(f"{top}/".startswith(f"{short}/") for top in self._absence.missing)
        return relative(found, self._root) if found else short if is_short else f"{folder}/tests"

    def _is_one_package(self) -> bool:
        """Whether neither the configuration nor a folder, here or absent, makes a domain."""
        if self._config.domains or self._config.projects or any(":" in id for id in self._implied()):
            return False
        return not any(path.name in LEVELS for path in (self._root / self._tests).glob("*/*/"))

    def _implied(self) -> Iterator[str]:
        """Domains and projects that only a missing folder under the tests folder would have told of."""
        for top in self._absence.missing:
            name, *rest = top.removeprefix(f"{self._tests}/").split("/")
            is_domain = top.startswith(f"{self._tests}/") and can_name_domain(name)
            if is_domain and (not rest or (len(rest) == 1 and rest[0] in LEVELS)) and not self._listed_by(top):
                yield ":".join([name, *rest])

    def _listed_by(self, top: str) -> str | None:
        """The project whose `paths` hold this missing path, or lie in it.

        Beside sources a missing path may be no test, so there it counts only in the tests folder.
        """
        sources = [os.path.normpath(text) for domain in self._config.domains.values() for text in domain.sources]
        for id, section in self._config.projects.items():
            for path in map(os.path.normpath, section.paths or ()):
                prefix = "" if path == "." else f"{path}/"
                is_mixed = not prefix or any(f"{source}/".startswith(prefix) for source in sources)
                is_test = top.startswith(f"{self._tests}/") or not is_mixed
                if (top.startswith(prefix) and is_test) or prefix.startswith(f"{top}/"):
                    return id
        return None

    def _found_by(self, top: str) -> str | None:
        """The project in whose folder, by convention, this missing path lies."""
        first = top.removeprefix(f"{self._tests}/").partition("/")[0]
        names = [*self._domains, *([first] if can_name_domain(first) else ())]
        ids = [f"{name}:{level}" for name in names for level in LEVELS]
        ids = [*(id for id in self._config.projects if id.count(":") == 2), *ids]  # an area before its level
        own = (id for id in ids if top.startswith(f"{self._folder(id)}/"))
        return next((id for id in own if not self._config.projects.get(id, schema.Project()).paths), None)

    def _absent_parts(self, projects: dict[str, schema.Project]) -> Iterator[tuple[str, schema.Project]]:
        """Where an absent product owned part of a project that is here, that part becomes an area named after it."""
        absence = self._absence
        others = {id: project.delegate for id, project in projects.items() if project.delegate} | absence.projects
        standing = [os.path.normpath(other.cwd) for other in others.values()]
        for product, why in absence.products.items():
            for top in (top for top in absence.missing if absence.missing[top] == why and top not in standing):
                id = self._listed_by(top) or self._found_by(top)
                if id and id not in others and (part := ":".join([*id.split(":")[:2], product])) not in projects:
                    absence.projects[part] = Absent(top, why, absence.is_left_out(why))
                    yield part, schema.Project(skips=projects.get(id, schema.Project()).skips)

    def _referred_to(self) -> Iterator[str]:
        """The domains and projects that other keys of the configuration name."""
        config = self._config
        yield from (used for domain in config.domains.values() for used in domain.uses)
        yield from (*config.gates.domains, *(service.domain for service in config.services.values() if service.domain))
        yield from (id.partition(":")[0] for id in config.projects)
        suites = [report.suite or "" for client in config.clients.values() for report in client.docs.coverage]
        needed = sorted(_needs(config) - config.tasks.keys())
        for selector in (*suites, *needed, *(selector for rule in config.impact for selector in rule.selects)):
            for name, *rest in (word.strip().partition("@")[0].split(":") for word in selector.split(",")):
                is_word = can_name_domain(name) and not (name == "checks" and config.checks)
                if is_word and len(rest) < 3 and (not rest or rest[0] in LEVELS):
                    yield ":".join([name, *rest])

    def _folder(self, id: str) -> str:
        """Where the tests of a domain or a project are by convention."""
        name, *rest = id.split(":")
        home = self._domains.get(name, schema.Domain()).root
        own = home is not None and os.path.normpath(home) != "."
        return "/".join([self._tests_of(home or ".") if own else f"{self._tests}/{name}", *rest])

    def _gone(self, id: str) -> tuple[str, str] | None:
        """The conventional folder of a domain or a project, and the reason, if that folder is absent."""
        folder = self._folder(id)
        return (folder, why) if (why := self._why(folder)) else None

    def _lacking(self, id: str, section: schema.Project) -> tuple[str, str] | None:
        """Where a project's tests would be, and the reason, if they are all absent."""
        places = [section.delegate.cwd] if section.delegate else section.paths
        if places:
            return None if self._kept(places) else (places[0], str(self._why(places[0])))
        if not section.sweep:
            return self._gone(id)
        events = section.sweep.events
        return (events, why) if events and (why := self._why(events)) else None

    def _find_lost_services(self, sections: dict[str, schema.Project]) -> None:
        """Finds the services whose folder or domain is absent, and those that require one of them."""

        def why_lost(service: Service) -> str | None:
            own = [(id, section) for id, section in sections.items() if id.partition(":")[0] == service.domain]
            lacking = [self._lacking(id, section) for id, section in own if not section.delegate]
            gone = self._gone(service.domain) if service.domain and all(lacking) else None
            needed = filter(None, map(self._lost_services.get, service.requires))
            return (service.cwd and self._why(service.cwd)) or (gone and gone[1]) or next(needed, None)

        waiting = dict(self._config.services)
        while lost := {name: why for name, service in waiting.items() if (why := why_lost(service))}:
            self._lost_services |= lost
            waiting = {name: service for name, service in waiting.items() if name not in lost}

    def _project(self, id: str, section: schema.Project) -> schema.Project:
        if absent := self._absent(id, section):
            self._absence.projects[id] = absent
            return schema.Project(group_order=section.group_order, skips=section.skips)
        return structs.replace(
            section,
            paths=section.paths and self._kept(section.paths),
            inputs=self._kept(section.inputs),
            env=self._env(section.env),
        )

    def _absent(self, id: str, section: schema.Project) -> Absent | None:
        """A project is absent if its tests are, or a service that it needs."""
        if gone := self._lacking(id, section):
            folder, why = gone
            return Absent(folder, why, self._absence.is_left_out(why))
        needed = (*section.requires, *([section.sweep.service] if section.sweep else ()))
        if lost := next((name for name in needed if name in self._lost_services), None):
            why, kept = self._lost_services[lost], self._kept(section.paths or ())
            folder = section.delegate.cwd if section.delegate else kept[0] if kept else self._folder(id)
            return Absent(folder, f"it needs the service {lost}, and {why}", self._absence.is_left_out(why))
        return None

    def _domain(self, domain: schema.Domain) -> schema.Domain:
        return structs.replace(
            domain,
            root=None if domain.root and self._why(domain.root) else domain.root,
            sources=self._kept(domain.sources),
            uses=() if domain.sources and not self._kept(domain.sources) else domain.uses,  # or it would measure those
            env=self._env(domain.env),
        )

    def _env(self, env: schema.Env) -> schema.Env:
        def is_lacking(line: str) -> bool:
            local = _LOCAL.fullmatch(line.strip())
            return bool(local and self._why(local[1].strip(" '\"")))

        return structs.replace(
            env,
            pythonpath=env.pythonpath and self._kept(env.pythonpath),
            build_inputs=env.build_inputs and self._kept(env.build_inputs),
            requirements=env.requirements and tuple(line for line in env.requirements if not is_lacking(line)),
            variants=env.variants and {name: self._env(variant) for name, variant in env.variants.items()},
        )

    def _rule(self, rule: Impact) -> Impact | None:
        kept, selects = self._kept(rule.paths), tuple(map(self._selector, rule.selects))
        return structs.replace(rule, paths=kept, selects=selects) if kept else None

    def _client(self, client: Client) -> Client:
        reports = (
            structs.replace(report, suite=report.suite and self._selector(report.suite))
            for report in client.docs.coverage
        )
        return structs.replace(client, docs=structs.replace(client.docs, coverage=tuple(reports)))

    def _selector(self, selector: str) -> str:
        """An absent path selects nothing, and an absent project has no cells."""

        def kept(word: str) -> str:
            id = word.strip().partition("@")[0]
            if id in self._absence.projects:
                return id
            return "none" if "/" in id and self._why(id.partition("::")[0]) else word

        return kept(selector) if "::" in selector else ",".join(map(kept, selector.split(",")))

    def _gates(self, projects: dict[str, schema.Project]) -> Gates:
        gates, unjudged = self._config.gates, self._absence.gates
        domains = {name: self._why_unmeasured(name, set()) for name in gates.domains}
        patterns = {pattern: self._why(pattern) for pattern in gates.paths}
        levels = {level: self._why_untested(level, projects) if level in LEVELS else None for level in gates.levels}
        for kind, reasons in (("levels", levels), ("domains", domains), ("paths", patterns)):
            unjudged |= {subkey(kind, name): why for name, why in reasons.items() if why}
        if why := gates.baseline and self._why_no_baseline(gates.baseline):
            unjudged |= dict.fromkeys(["baseline", "patch"] if gates.patch == "baseline" else ["baseline"], why)
        return structs.replace(
            gates,
            levels={level: thresholds for level, thresholds in gates.levels.items() if not levels[level]},
            domains={name: thresholds for name, thresholds in gates.domains.items() if not domains[name]},
            paths={pattern: thresholds for pattern, thresholds in gates.paths.items() if not patterns[pattern]},
            not_sources=self._kept(gates.not_sources),
            baseline=None if "baseline" in unjudged else gates.baseline,
            patch=None if "patch" in unjudged else gates.patch,
        )

    def _why_no_baseline(self, file: str) -> str | None:
        """A tree without an optional product is held to the record's other files. An artifact is not."""
        artifact = self._absence.artifact
        if artifact and not artifact.had(file) and not os.path.exists(self._root / file):
            return f"the artifact of {artifact.name} was built without {file}"
        left_out = filter(self._absence.is_left_out, self._absence.sources.values())
        return self._why(file) or next(left_out, None)

    def _why_untested(self, level: str, projects: dict[str, schema.Project]) -> str | None:
        """Why this level has no tests, if they may all be among what is absent."""
        here = projects.keys() - self._absence.projects.keys()
        folders = [self._root / self._folder(f"{name}:{level}") for name in self._domains]
        folders += (self._root / self._tests).glob(f"*/{level}")
        if any(level in id.split(":")[1:2] for id in here) or not all(map(paths.is_absent, folders)):
            return None
        return next(filter(None, (self._why(self._folder(f"{name}:{level}")) for name in self._domains)), None)

    def _why_unmeasured(self, name: str, seen: set[str]) -> str | None:
        """Why all that this domain measures is absent, if it is."""
        domain = self._domains.get(name)
        if domain is None or name in seen:
            return None
        uses = (self._why_unmeasured(used, seen | {name}) for used in domain.uses)
        reasons = list(map(self._why, domain.sources) if domain.sources else uses)
        return reasons[0] if reasons and all(reasons) else None

    def _kept(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(text for text in texts if not self._why(text))


def _words(needs: Iterable[str]) -> list[str]:
    return [word.strip() for text in needs for word in text.split(",")]


def _needs(config: schema.Config) -> set[str]:
    """Every task and selector that any `needs` names."""
    sections: list[Any] = [project.delegate for project in config.projects.values() if project.delegate]
    for table in _NEEDING:
        sections += getattr(config, table).values()
    return {word for section in sections for word in _words(section.needs)}
