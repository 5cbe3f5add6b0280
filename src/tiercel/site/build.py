"""`tiercel client`: build a client's docs site, and serve it."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

from tiercel import site, snapshot
from tiercel.bench.timing import timed
from tiercel.config.footprints import choose_footprint
from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options
from tiercel.config.products import with_products
from tiercel.environments import extras, interpreters
from tiercel.environments.pool import Environment, Environments
from tiercel.errors import TiercelError, explained
from tiercel.graph.budget import Budget, Host
from tiercel.graph.cancellation import Signals
from tiercel.graph.run_folder import prepare_state
from tiercel.output.terminal import Terminal
from tiercel.process import variables
from tiercel.process.context import RunSettings
from tiercel.release.deploys import check_declared
from tiercel.release.trust import check_replaceable
from tiercel.site.public import Public
from tiercel.tree import relative, within
from tiercel.words import plural

_EXTRA = ("griffe", "jinja2", "markdown_it", "pygments")
_IMPORT_SECONDS = 120


def document(workspace: Workspace, client: str, *, current: bool = False, port: int | None = None) -> None:
    """With a `port`, 0 for any, it then serves the site until it is interrupted."""
    check_declared(client, workspace.table.clients, "client")
    extras.require("site", _EXTRA, "Building a site")
    from tiercel.site.serving import serve
    from tiercel.site.writing import MANIFEST, write_site

    terminal, signals, folder = Terminal(sys.stdout), Signals(), workspace.site_dir(client)
    warnings: list[str] = []
    with explained(), signals.handled(), signals.raising():
        check_replaceable(workspace, folder, MANIFEST)
        prepare_state(workspace.state)
        public, openapi = Public(workspace, client), workspace.table.clients[client].docs.openapi
        with tempfile.TemporaryDirectory() as scratch:
            described = None
            if openapi and openapi.app and _is_withheld(workspace, openapi.app, public):
                warnings.append(f"openapi.app is left out: none of this client's deploys ships {openapi.app}")
            elif openapi and openapi.app:
                active = with_products(workspace, public.products)
                described = _describe(active, openapi.app, Path(scratch), terminal, current=current)
            count = write_site(workspace, client, public, described, warnings.append)
        for warning in dict.fromkeys(warnings):
            terminal.say("Warning", warning, "yellow")
        terminal.say("Built", f"{os.path.relpath(folder / 'index.html')}: {plural(count, 'page')}", "green")
        if port is not None:
            serve(folder, port, lambda url: terminal.say("Serving", f"{url} until Ctrl+C", "green"))


def _describe(workspace: Workspace, app: str, scratch: Path, terminal: Terminal, *, current: bool) -> Path:
    """Imports the application where its tests would, and returns the file with its OpenAPI document."""
    project, written, log = _project_of(workspace, app), scratch / "openapi.json", scratch / "log"
    budget = Budget.of(choose_footprint(workspace, None), Host())
    store = Environments(workspace, budget.footprint, lambda text: terminal.say("Build", text))
    try:
        environment = Environment(interpreters.active(), None) if current else store.provide(project)
        snapshot.drop_stale_bytecode(workspace)
        environ = variables.declared(RunSettings(workspace, Options(), budget), project, environment)
        for mark, value in (("{worker}", "0"), ("{run}", "client"), ("{temp}", str(scratch))):
            environ = {name: text.replace(mark, value) for name, text in environ.items()}
        command: list[str | Path] = [environment.python, Path(site.__file__).with_name("describe_app.py"), app, written]
        done = timed(command, project.root, environ, log, _IMPORT_SECONDS)
    finally:
        store.release()
    if done.seconds >= _IMPORT_SECONDS:
        raise TiercelError(f"Importing {app} took over {_IMPORT_SECONDS} s. Does its module start a server?")
    if done.exit_code or not written.exists():
        lines = log.read_text(errors="replace").splitlines()
        said = [line for line in lines if not line.startswith(("Traceback (", "   ")) and "<frozen" not in line][-4:]
        raise TiercelError(
            f"{app} gave no OpenAPI document in the environment of {project.id}:"
            + "".join(f"\n  {line}" for line in said)
        )
    return written


def _places(workspace: Workspace, app: str) -> list[Path]:
    """Where the workspace has its module."""
    from tiercel.site.api import import_roots

    way = app.partition(":")[0].replace(".", "/")
    return [root / name for root in import_roots(workspace) for name in (way, f"{way}.py") if (root / name).exists()]


def _is_withheld(workspace: Workspace, app: str, public: Public) -> bool:
    return any(relative(place, workspace.root) in public.withheld for place in _places(workspace, app))


def _project_of(workspace: Workspace, app: str) -> Project:
    """One of the domain whose sources hold the module; of those, one that tests it running."""
    places = _places(workspace, app)
    owners = [name for name, domain in workspace.domains.items() if any(within(one, domain.sources) for one in places)]
    usable = [one for one in workspace.projects.values() if not (one.delegate or one.skipped)]
    if project := max(usable, key=lambda one: (one.domain in owners, one.level == "integration"), default=None):
        return project
    raise TiercelError(f"{app} is imported in the environment of a project, and none can run here. Use openapi.file.")
