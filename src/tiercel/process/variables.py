"""The environment variables that a batch's processes get."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from tiercel import agent, files, git
from tiercel.agent import log
from tiercel.agent.boot import BOM
from tiercel.agent.record import SECRETS, VARIABLE
from tiercel.config.model import Project, Workspace
from tiercel.config.reading import has_bom
from tiercel.environments.pool import Environment
from tiercel.process import secrets
from tiercel.process.context import Asking, Context
from tiercel.tree import within

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS", "GOMAXPROCS")
# These belong to a run around this one, or would turn off `assert` outside test files.
_NEVER = (
    VARIABLE, "PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "COV_CORE_", "COVERAGE_PROCESS_", "PYTHONOPTIMIZE",
    "PYTHONINSPECT", SECRETS, BOM, log.VARIABLE,
)  # fmt: skip
_PROXY = re.compile("(?i)(https?|ftp|wss?|all)_proxy")
_NOT_ISOLATED = ("PYTHONPATH", "PYTHONHOME", "__PYVENV_LAUNCHER__")
_SITECUSTOMIZE = f"""\
{agent.STARTUP_LINE}
import sys
from importlib.machinery import PathFinder

# This file hides any other of its name, so that one is run from here.
spec = PathFinder.find_spec(__name__, [path for path in sys.path if path != os.path.dirname(__file__)])
if spec:
    spec.loader.exec_module(sys.modules[__name__])
"""


secret_names = secrets.secret_names  # TEMPORARY: import these three from process.secrets
refuse_typed_secrets = secrets.refuse_typed_secrets
with_secrets_named = secrets.with_secrets_named


def inherited(release: bool) -> dict[str, str]:
    dropped = (
        (*_NEVER, "PYTEST_ADDOPTS", "PYTEST_PLUGINS", "COVERAGE_RCFILE", "COVERAGE_FORCE_CONFIG") if release else _NEVER
    )
    return {name: value for name, value in git.outside_hook(os.environ).items() if not name.startswith(dropped)}


def isolated(environ: dict[str, str], workspace: Workspace) -> dict[str, str]:
    """For a virtualenv of Tiercel's."""
    kept = {name: value for name, value in environ.items() if name not in _NOT_ISOLATED}
    if kept.pop("PYTHONDONTWRITEBYTECODE", None):
        # With no bytecode each piece would compile all it imports. The user's tree stays free of it all the same.
        kept.setdefault("PYTHONPYCACHEPREFIX", str(workspace.bytecode_dir))
    return kept


def for_merge(context: Asking) -> dict[str, str]:
    """For the processes that read coverage data in the tests' interpreters."""
    environ = inherited(context.options.release)
    return environ if context.options.env == "current" else isolated(environ, context.workspace)


def for_batch(context: Asking, project: Project, environment: Environment | None) -> dict[str, str]:
    environ = inherited(context.options.release)
    if context.budget.threads:
        environ = dict.fromkeys(_THREADS, str(context.budget.threads)) | environ
    if environment and environment.prefix:
        environ = isolated(environ, context.workspace) | {"VIRTUAL_ENV": str(environment.prefix)}
    if environment:
        environ["PATH"] = os.pathsep.join([str(environment.python.parent), environ.get("PATH", os.defpath)])
    if project.loopback:  # a proxy on this host would carry a test anywhere
        environ = {name: value for name, value in environ.items() if not _PROXY.fullmatch(name)}
    homes = (folder for folder in (project.root, *project.root.parents) if within(folder, [context.workspace.root]))
    if any(has_bom(folder / "pyproject.toml") for folder in homes):
        environ[BOM] = "1"
    environ["PWD"] = str(project.root)
    return environ


def for_service(context: Context, home: tuple[Project, Environment] | None, own: Mapping[str, str]) -> dict[str, str]:
    """With a `home`, those of that project's tests. A service is never measured, nor kept to loopback."""
    environ = inherited(context.options.release)
    if home:
        project, environment = structs.replace(home[0], loopback=False), home[1]
        environ = for_batch(context, project, environment)
        environ |= python_path(context, project, environ, "") | _for_worker(project, context.folder.id, "0", "")
    if secret_names(context.workspace):
        environ[SECRETS] = ""  # even with none of its own, it may be sent one and log that
    # Its log has to be whole when it is killed, and to show a traceback when the sweep looks for one.
    return with_secrets_named({**environ, "PYTHONUNBUFFERED": "1", **own}, context.workspace)


def for_worker(context: Context, project: Project, slot: int, temp: Path) -> dict[str, str]:
    """Those that differ between workers. The table's come last, but cannot change whose worker it is."""
    served = context.services.variables(project.requires) if context.services else {}
    own = _for_worker(project, context.folder.id, str(slot), str(temp))
    # pytest-xdist's workers are told theirs through a file, which no secret may reach. They inherit the rest.
    return {name: value for name, value in own.items() if name not in served}


def _for_worker(project: Project, run: str, slot: str, temp: str) -> dict[str, str]:
    given = {
        name: value.replace("{worker}", slot).replace("{run}", run)
        for name, value in (project.env.set or {}).items()
        if name != "PYTHONPATH"
    }
    private = dict.fromkeys(("TMPDIR", "TEMP", "TMP") if os.name == "nt" else ("TMPDIR",), temp)
    return given | private | {"TIERCEL_RUN": run, "TIERCEL_WORKER": slot}


def declared(context: Asking, project: Project, environment: Environment) -> dict[str, str]:
    """What any worker of any run like this one would get, with what tells them apart left open."""
    environ = for_batch(context, project, environment)
    environ |= python_path(context, project, environ, "") | _for_worker(project, "{run}", "{worker}", "{temp}")
    if in_company(context, project):
        environ |= {"PYTEST_XDIST_WORKER": "gw{worker}", "PYTEST_XDIST_WORKER_COUNT": str(context.budget.slots)}
    return environ


def in_company(context: Asking, project: Project) -> bool:
    return context.budget.batches > 1 or (project.parallel and context.budget.workers > 1)


def as_xdist_worker(context: Context, slot: int) -> dict[str, str]:
    return {
        "PYTEST_XDIST_WORKER": f"gw{slot}",
        "PYTEST_XDIST_WORKER_COUNT": str(context.budget.slots),
        "PYTEST_XDIST_TESTRUNUID": "".join(filter(str.isalnum, context.folder.id)),
    }


def python_path(context: Asking, project: Project, environ: dict[str, str], startup: str) -> dict[str, str]:
    folders = [str(context.workspace.root / text) for text in project.env.pythonpath or ()]
    given = (project.env.set or {}).get("PYTHONPATH", environ.get("PYTHONPATH", ""))
    path = os.pathsep.join(filter(None, [startup, *folders, given]))
    return {"PYTHONPATH": path} if path else {}


def startup_folder(context: Context, environment: Environment | None) -> str:
    """Where Tiercel cannot add a `.pth` file, children reach the probe through a folder on PYTHONPATH."""
    if environment is None or environment.prefix:
        return ""
    folder = context.folder.scratch / "startup"
    folder.mkdir(exist_ok=True)
    files.write(folder / "sitecustomize.py", _SITECUSTOMIZE.encode())
    return str(folder)
