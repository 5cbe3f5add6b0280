"""Validates the services, and gives each project all those that it needs, in the order in which they start."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from tiercel.config import paths
from tiercel.config.model import Project, Workspace, reachable
from tiercel.config.schema import Login, Service, Sweep
from tiercel.config.validation import ConfigError, check_known, check_name, dependency_order, subkey

if TYPE_CHECKING:
    from tiercel.agent.masking import Mask

PLACEHOLDERS = ("port", "dir", "run", "random")
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_ADDRESS = r"((\[[0-9a-fA-F:]+\]|[^\s:/]+):)?(\d{1,5}|\{\w+\})|https?://[^\s/]+(/\S*)?"
_ROUTE = r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|TRACE) /\S*"
_STARTED_ONLY = ("setup", "requires")


def with_services(workspace: Workspace) -> Workspace:
    config = workspace.config
    for name, service in config.services.items():
        _check_service(workspace, name, service)
    order = starting_order(config.services)
    for id, section in config.projects.items():
        key = subkey("projects", id)
        for name in section.requires:
            check_known(name, config.services, f"{key}.requires", "a service")
        if section.sweep:
            _check_sweep(workspace.root, section.sweep, config.services, f"{key}.sweep")
        if section.cache and (section.requires or section.sweep):
            raise ConfigError(
                f"{key}.cache", "cannot be true: what a service holds is not seen, so it is never reused."
            )
    if not order:
        return workspace
    projects = {id: _with_all_services(project, config.services, order) for id, project in workspace.projects.items()}
    return structs.replace(workspace, projects=projects)


def given_secrets(workspace: Workspace) -> Mask:
    """Masks those that this process was started with, which every command that it runs inherits."""
    from tiercel.agent.masking import Mask

    return Mask(os.environ.get(name, "") for service in workspace.config.services.values() for name in service.secrets)


def starting_order(services: Mapping[str, Service]) -> list[str]:
    return dependency_order({name: service.requires for name, service in services.items()}, "services.{}.requires")


def all_required(id: str, own: Iterable[str], services: Mapping[str, Service], order: list[str]) -> tuple[str, ...]:
    """The services that a project or a task names, and theirs, in their `starting_order`."""
    needed = set(reachable(own, lambda name: services[name].requires))
    requires = tuple(name for name in order if name in needed)
    setters: dict[str, str] = {}
    for name in requires:
        for variable in services[name].env:
            if setters.setdefault(variable, name) != name:
                problem = f'is also set by "{setters[variable]}", and {id} needs both. Rename one.'
                raise ConfigError(f"services.{name}.env.{variable}", problem)
    return requires


def _with_all_services(project: Project, services: Mapping[str, Service], order: list[str]) -> Project:
    own = (*project.requires, *([project.sweep.service] if project.sweep else ()))
    return structs.replace(project, requires=all_required(project.id, own, services, order))


def _check_service(workspace: Workspace, name: str, service: Service) -> None:
    key = subkey("services", name)
    check_name(name, key)
    for other in service.requires:
        check_known(other, workspace.config.services, f"{key}.requires", "a service")
    if service.cwd is not None:
        paths.folder(workspace.root, service.cwd, f"{key}.cwd", workspace.absence.generated)
    if service.domain is not None:
        check_known(service.domain, workspace.domains, f"{key}.domain", "a domain")
        if not any(project.domain == service.domain and project.runs_pytest for project in workspace.projects.values()):
            raise ConfigError(
                f"{key}.domain", f'names "{service.domain}", which has no Python project to lend its virtualenv.'
            )
    for part, variables in (("env", service.env), ("secrets", service.secrets)):
        for variable in variables:
            if not re.fullmatch(_VARIABLE, variable) or variable in PLACEHOLDERS:
                # It is not shown, as it may be the secret itself.
                raise ConfigError(f"{key}.{part}", 'must hold names of variables, such as "DB_PASSWORD".')
    if isinstance(service.ready, str) and not re.fullmatch(_ADDRESS, service.ready):
        raise ConfigError(f"{key}.ready", 'must be a port, "host:port", an http(s) URL, or a command as a list.')
    if service.url is not None and not re.fullmatch(r"https?://[^\s/@]+/?", service.url):
        raise ConfigError(f"{key}.url", 'must be an origin, such as "http://127.0.0.1:{port}".')
    if service.command is None:
        for part in _STARTED_ONLY:
            if getattr(service, part):
                raise ConfigError(f"{key}.{part}", 'does not apply to an external service. Give it a "command".')
        if uses(service, "port"):
            raise ConfigError(key, 'has no "command", so Tiercel cannot choose its {port}. Write the port itself.')


def uses(service: Service, placeholder: str) -> bool:
    """Whether any of the service's commands, addresses or variables holds this placeholder."""
    return any(f"{{{placeholder}}}" in text for text in _texts(service))


def _texts(service: Service) -> Iterator[str]:
    for command in (service.command, service.reset, *service.setup, *service.prepare):
        yield from command or ()
    yield from service.ready if isinstance(service.ready, tuple) else [str(service.ready)]
    yield from (*service.env.values(), service.url or "")


def _check_sweep(root: Path, sweep: Sweep, services: Mapping[str, Service], key: str) -> None:
    check_known(sweep.service, services, f"{key}.service", "one of the table's services")
    if isinstance(services[sweep.service].ready, tuple) and not services[sweep.service].url:
        raise ConfigError(f"services.{sweep.service}", 'needs a "url" to be swept, since its "ready" is a command.')
    if not re.fullmatch(r"/(?!/)\S*", sweep.schema):
        raise ConfigError(f"{key}.schema", 'must be a path on the service, such as "/openapi.json".')
    routes = [("reset", sweep.reset), ("login.request", sweep.login.request if sweep.login else None)]
    routes += [("public", route) for route in sweep.public or ()]
    for part, route in routes + [("skip", route) for route in sweep.skip if not route.startswith("EVENT ")]:
        if route is not None and not re.fullmatch(_ROUTE, route):
            raise ConfigError(f"{key}.{part}", f'must be a method and a path on the service, not "{route}".')
    if sweep.events is not None:
        paths.existing(root, sweep.events, f"{key}.events")
    elif sweep.transport == "socket":
        raise ConfigError(f"{key}.transport", 'is "socket", but no "events" file describes what to send.')
    if sweep.login:
        _check_login(sweep.login, f"{key}.login")


def _check_login(login: Login, key: str) -> None:
    if not (login.request or login.headers):
        raise ConfigError(key, 'needs a "request" or "headers".')
    if login.json is not None and login.form is not None:
        raise ConfigError(key, 'has both "json" and "form". Keep one.')
    for part in ("json", "form", "token", "csrf"):
        if getattr(login, part) is not None and not login.request:
            raise ConfigError(f"{key}.{part}", 'needs a "request".')
