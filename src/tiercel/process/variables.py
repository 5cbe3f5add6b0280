"""The environment variables that tests, commands and services get."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import structs

from tiercel import agent, files, git
from tiercel.agent import log
from tiercel.agent.boot import BOM
from tiercel.agent.record import SECRETS, VARIABLE
from tiercel.config.model import TASK, CommandTask, Project, Runnable, Workspace
from tiercel.config.options import Options
from tiercel.config.reading import has_bom
from tiercel.environments.pool import Environment
from tiercel.graph.budget import Budget
from tiercel.graph.run_folder import RunFolder
from tiercel.process import secrets
from tiercel.tree import within

if TYPE_CHECKING:
    from tiercel.agent.protocol import WorkerIdentity

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS", "GOMAXPROCS")
# These belong to a run around this one, or would turn off `assert` outside test files.
_NEVER = (
    VARIABLE, "PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "COV_CORE_", "COVERAGE_PROCESS_", "PYTHONOPTIMIZE",
    "PYTHONINSPECT", SECRETS, BOM, log.VARIABLE,
)  # fmt: skip
_NOT_IN_A_RELEASE = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "COVERAGE_RCFILE", "COVERAGE_FORCE_CONFIG")
# Without these an installer would ignore the user's own index, and fetch the same names from the public one.
_FOR_DOWNLOADS = (
    "UV_*", "PIP_*", "NPM_CONFIG_*", "npm_config_*", "*_PROXY", "*_proxy", "SSL_CERT_*", "*_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
)  # fmt: skip
FOR_TASKS = (
    "PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_*", "TZ", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME",
    "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE", "SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", *_FOR_DOWNLOADS,
)  # fmt: skip
"""All that a task inherits without `pass-env`. Reading a variable cannot be observed, so each of these counts."""
PRIVATE_TEMP = "tc-"
"""Begins the name of a worker's TMPDIR."""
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


class RunSettings(Protocol):
    """What decides how tests would run, whether or not they do."""

    workspace: Workspace
    options: Options
    budget: Budget


class Run(RunSettings, Protocol):
    """A run that has started."""

    folder: RunFolder


def inherited(release: bool) -> dict[str, str]:
    """The runner's own variables, less those that must not reach a test."""
    dropped = (*_NEVER, *_NOT_IN_A_RELEASE) if release else _NEVER
    return {name: value for name, value in git.outside_hook(os.environ).items() if not name.startswith(dropped)}


def isolated(environ: dict[str, str], workspace: Workspace) -> dict[str, str]:
    """These variables, less those that would lead Python out of a virtualenv that Tiercel made."""
    kept = {name: value for name, value in environ.items() if name not in _NOT_ISOLATED}
    if kept.pop("PYTHONDONTWRITEBYTECODE", None):
        # With no bytecode each session would compile all it imports. The user's tree stays free of it all the same.
        kept.setdefault("PYTHONPYCACHEPREFIX", str(workspace.bytecode_dir))
    return kept


def for_helpers(workspace: Workspace, options: Options) -> dict[str, str]:
    """For the processes that read settings or coverage data in the tests' interpreters."""
    environ = inherited(options.release)
    return environ if options.env == "current" else isolated(environ, workspace)


def for_batch(run: RunSettings, project: Runnable, environment: Environment | None) -> dict[str, str]:
    """The variables that all the workers of a project share."""
    bom = _reads_a_bom(run.workspace.root, project.root)
    return _for_batch(run, project, environment, inherited(run.options.release), bom=bom)


def _reads_a_bom(root: Path, folder: Path) -> bool:
    """Whether a pyproject.toml in the folder, or above it in the workspace, starts with a byte-order mark."""
    return any(has_bom(above / "pyproject.toml") for above in (folder, *folder.parents) if within(above, [root]))


def _for_batch(
    run: RunSettings, project: Runnable, environment: Environment | None, environ: dict[str, str], *, bom: bool
) -> dict[str, str]:
    if run.budget.threads:
        threads = max(1, run.budget.threads // run.budget.workers) if project.parallel else run.budget.threads
        environ = dict.fromkeys(_THREADS, str(threads)) | environ
    if environment and environment.prefix:
        environ = isolated(environ, run.workspace) | {"VIRTUAL_ENV": str(environment.prefix)}
    if environment:
        environ["PATH"] = os.pathsep.join([str(environment.python.parent), environ.get("PATH", os.defpath)])
    if project.loopback:  # a proxy on this host would carry a test anywhere
        environ = {name: value for name, value in environ.items() if not _PROXY.fullmatch(name)}
    if bom:
        environ[BOM] = "1"
    environ["PWD"] = str(project.working_folder)
    return environ


def for_commands(
    run: RunSettings, task: CommandTask, environment: Environment | None, environ: Mapping[str, str]
) -> dict[str, str]:
    """Those of a task, a check or a delegate, before its worker adds its own.

    `environ` is from `inherited`. A check or a delegate gets all of it, unless it is cached.
    """
    if task.cache or task.id.startswith(TASK):
        environ = _matching(environ, (*FOR_TASKS, *task.pass_env))
        # ruff keeps a file's verdict when a new module changes how its imports sort. It is quick without its cache.
        environ.setdefault("RUFF_NO_CACHE", "true")
    bom = bool(environment) and _reads_a_bom(run.workspace.root, task.root)
    environ = _for_batch(run, task, environment, dict(environ), bom=bom)
    # A linter that is installed beside Tiercel is found though their virtualenv is not active.
    environ["PATH"] = os.pathsep.join([environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])
    return environ | _configured(run.workspace, task) | python_path(run, task, environ, "")


def passed_on(task: CommandTask, environ: Mapping[str, str]) -> dict[str, str]:
    """Those of its variables that may hold a password."""
    return _matching(environ, (*task.pass_env, *_FOR_DOWNLOADS))


def _matching(environ: Mapping[str, str], patterns: tuple[str, ...]) -> dict[str, str]:
    return {name: environ[name] for name in _matching_names(tuple(environ), patterns)}


@cache
def _matching_names(names: tuple[str, ...], patterns: tuple[str, ...]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def for_service(run: Run, home: tuple[Runnable, Environment] | None, own: Mapping[str, str]) -> dict[str, str]:
    """With a `home`, a service gets the variables of that project's tests, but is never kept to loopback."""
    environ = inherited(run.options.release)
    if home:
        project, environment = home
        project = structs.replace(project, loopback=False) if project.loopback else project
        environ = for_batch(run, project, environment)
        environ |= python_path(run, project, environ, "") | _for_worker(run, project, run.folder.id, "0", "")
    if secrets.secret_names(run.workspace):
        environ[SECRETS] = ""  # even with none of its own, it may be sent one and log that
    # Its log has to be whole when it is killed, and to show a traceback when the sweep looks for one.
    return secrets.with_secrets_named({**environ, "PYTHONUNBUFFERED": "1", **own}, run.workspace)


def for_worker(run: Run, project: Runnable, slot: int, temp: Path, served: Mapping[str, str]) -> dict[str, str]:
    """The variables that differ between workers. Those that the project's services set, `served`, are left out.

    pytest-xdist's workers are told these through a file, which no secret may reach. They inherit the rest.
    """
    own = _for_worker(run, project, run.folder.id, str(slot), str(temp))
    return {name: value for name, value in own.items() if name not in served}


def _configured(workspace: Workspace, project: Runnable) -> dict[str, str]:
    return {name: value.replace("{workspace}", str(workspace.root)) for name, value in (project.env.set or {}).items()}


def _for_worker(run: RunSettings, project: Runnable, run_id: str, slot: str, temp: str) -> dict[str, str]:
    configured = {
        name: value.replace("{worker}", slot).replace("{run}", run_id)
        for name, value in _configured(run.workspace, project).items()
        if name != "PYTHONPATH"
    }
    private = dict.fromkeys(("TMPDIR", "TEMP", "TMP") if os.name == "nt" else ("TMPDIR",), temp)
    return configured | private | {"TIERCEL_RUN": run_id, "TIERCEL_WORKER": slot}


class DeclaredVariables:
    """What a project's workers would get in any run like this one, with placeholders for what tells them apart."""

    def __init__(self, workspace: Workspace, options: Options, budget: Budget) -> None:
        self.workspace, self.options, self.budget = workspace, options, budget
        self._inherited = inherited(options.release)
        self._reads_a_bom = cache(partial(_reads_a_bom, workspace.root))

    def of(self, project: Project, environment: Environment) -> dict[str, str]:
        environ = _for_batch(self, project, environment, self._inherited.copy(), bom=self._reads_a_bom(project.root))
        environ |= python_path(self, project, environ, "") | _for_worker(self, project, "{run}", "{worker}", "{temp}")
        if is_spread(self, project):
            environ |= {"PYTEST_XDIST_WORKER": "gw{worker}", "PYTEST_XDIST_WORKER_COUNT": str(self.budget.slots)}
        return environ


def is_spread(run: RunSettings, project: Runnable) -> bool:
    """Whether several workers may run this project's tests at once."""
    return project.parallel and run.budget.workers > 1


def worker_identity(run: Run, slot: int) -> WorkerIdentity:
    """By this, fixtures give each worker a database or a port of its own, as they do under pytest-xdist."""
    uid = "".join(filter(str.isalnum, run.folder.id))
    return {"workerid": f"gw{slot}", "workercount": run.budget.slots, "testrunuid": uid}


def python_path(run: RunSettings, project: Runnable, environ: dict[str, str], startup: str) -> dict[str, str]:
    """PYTHONPATH, if the project needs one. `startup` is from `startup_folder`."""
    folders = [str(run.workspace.root / text) for text in project.env.pythonpath or ()]
    given = _configured(run.workspace, project).get("PYTHONPATH", environ.get("PYTHONPATH", ""))
    path = os.pathsep.join(filter(None, [startup, *folders, given]))
    return {"PYTHONPATH": path} if path else {}


def startup_folder(run: Run, environment: Environment | None) -> str:
    """Where Tiercel cannot add a `.pth` file, children reach the agent through this folder on PYTHONPATH."""
    if environment is None or environment.prefix:
        return ""
    folder = run.folder.scratch / "startup"
    folder.mkdir(exist_ok=True)
    files.write(folder / "sitecustomize.py", _SITECUSTOMIZE.encode())
    return str(folder)
