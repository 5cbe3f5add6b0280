"""`tiercel client`: builds a client's docs site, and serves it on loopback."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from tiercel.agent import log
from tiercel.config.footprints import choose_footprint
from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options
from tiercel.config.outputs import SITE_MANIFEST
from tiercel.config.products import with_products
from tiercel.environments import extras, interpreters
from tiercel.environments.pool import Environment, Environments
from tiercel.errors import TiercelError, explained
from tiercel.graph.budget import Budget, Host
from tiercel.graph.cancellation import Signals
from tiercel.graph.run_folder import prepare_state
from tiercel.output.terminal import Terminal
from tiercel.process import variables
from tiercel.processes import OWN_GROUP, kill_group
from tiercel.release.deploys import check_declared
from tiercel.release.refusals import check_replaceable
from tiercel.site.public import Public
from tiercel.snapshot import Snapshot
from tiercel.tree import relative, within
from tiercel.words import plural

_EXTRA = ("griffe", "jinja2", "markdown_it", "pygments")
_IMPORT_SECONDS = 120
_LOOPBACK = "127.0.0.1"


def document(workspace: Workspace, client: str, *, current: bool = False, port: int | None = None) -> None:
    """Builds a client's site. With a `port` (0 for any), it then serves the site until it is interrupted."""
    check_declared(client, workspace.config.clients, "client")
    extras.require("site", _EXTRA, "Building a site")
    from tiercel.site.writing import write_site

    terminal, signals, folder = Terminal(sys.stdout), Signals(), workspace.site_dir(client)
    warnings: list[str] = []
    with explained(), signals.handled(), signals.raising():
        check_replaceable(workspace, folder, SITE_MANIFEST)
        prepare_state(workspace.state)
        public, openapi = Public(workspace, client), workspace.config.clients[client].docs.openapi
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
            _serve(folder, port, terminal)


def _describe(workspace: Workspace, app: str, scratch: Path, terminal: Terminal, *, current: bool) -> Path:
    """Imports the application where its tests would, and returns the file with its OpenAPI document."""
    project, written, output = _project_of(workspace, app), scratch / "openapi.json", scratch / "log"
    log.debug("importing %s in the environment of %s", app, project.id)
    budget = Budget.of(choose_footprint(workspace, None), Host())
    pool = Environments(workspace, budget.footprint, lambda text: terminal.say("Build", text))
    try:
        environment = Environment(interpreters.active(), None) if current else pool.provide(project)
        Snapshot.take(workspace, python_only=True).drop_stale_bytecode(workspace)
        environ = variables.DeclaredVariables(workspace, Options(), budget).of(project, environment)
        for placeholder, value in (("{worker}", "0"), ("{run}", "client"), ("{temp}", str(scratch))):
            environ = {name: text.replace(placeholder, value) for name, text in environ.items()}
        command: list[str | Path] = [environment.python, Path(__file__).with_name("describe_app.py"), app, written]
        with output.open("wb") as file:
            process = subprocess.Popen(
                command, cwd=project.root, env=environ, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **OWN_GROUP
            )
        try:
            process.wait(_IMPORT_SECONDS)
        finally:
            kill_group(process)
            process.wait()
    except subprocess.TimeoutExpired:
        raise TiercelError(f"Importing {app} took over {_IMPORT_SECONDS} s. Does its module start a server?") from None
    finally:
        pool.release()
    if process.returncode or not written.exists():
        lines = output.read_text(errors="replace").splitlines()
        said = [line for line in lines if not line.startswith(("Traceback (", "   ")) and "<frozen" not in line][-4:]
        raise TiercelError(
            f"{app} gave no OpenAPI document in the environment of {project.id}:"
            + "".join(f"\n  {line}" for line in said)
        )
    return written


def _places(workspace: Workspace, app: str) -> list[Path]:
    """The paths in the workspace that may be the application's module."""
    from tiercel.site.api import import_roots

    way = app.partition(":")[0].replace(".", "/")
    return [root / name for root in import_roots(workspace) for name in (way, f"{way}.py") if (root / name).exists()]


def _is_withheld(workspace: Workspace, app: str, public: Public) -> bool:
    return any(relative(place, workspace.root) in public.withheld for place in _places(workspace, app))


def _project_of(workspace: Workspace, app: str) -> Project:
    """The project in whose environment to import the application: best an integration project of its domain."""
    places, domains = _places(workspace, app), workspace.domains.values()
    owners = [domain.name for domain in domains if any(within(place, domain.sources) for place in places)]
    usable = [project for project in workspace.projects.values() if project.runs_pytest and not project.skipped]
    if not usable:
        raise TiercelError(
            f"{app} is imported in the environment of a project, and none can run here. Use openapi.file."
        )
    return max(usable, key=lambda project: (project.domain in owners, project.level == "integration"))


class _Handler(SimpleHTTPRequestHandler):
    extensions_map = SimpleHTTPRequestHandler.extensions_map | {".md": "text/plain; charset=utf-8"}

    def send_head(self) -> Any:
        # A page elsewhere can point a name of its own at loopback, and the reports hold sources.
        if self.headers.get("Host", _LOOPBACK).partition(":")[0].lower() not in (_LOOPBACK, "localhost"):
            return self.send_error(HTTPStatus.MISDIRECTED_REQUEST)
        return super().send_head()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")  # the site may be built again while it is served
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _serve(folder: Path, port: int, terminal: Terminal) -> None:
    try:
        server = ThreadingHTTPServer((_LOOPBACK, port), partial(_Handler, directory=str(folder)))
    except OSError as error:
        raise TiercelError(f"Cannot serve on port {port}: {error.strerror}. Choose another with --port.") from None
    with server:
        terminal.say("Serving", f"http://{_LOOPBACK}:{server.server_port}/ until Ctrl+C", "green")
        server.serve_forever()
