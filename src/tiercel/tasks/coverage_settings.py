"""Finds the files that hold each domain's coverage.py settings, asking pytest where an option may name one."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from tiercel import agent
from tiercel.agent.boot import BOM
from tiercel.agent.cov_config import Layers, candidates
from tiercel.config.cells import counts
from tiercel.config.model import Project
from tiercel.config.pytest_files import SETTINGS_FILES
from tiercel.coverage import keys
from tiercel.errors import TiercelError
from tiercel.evidence.results import Asked, BatchResult
from tiercel.graph.plan import Plan
from tiercel.process import variables
from tiercel.process.context import Context
from tiercel.process.pytest_settings import split_addopts, users_arguments
from tiercel.tree import relative, within

_VARIABLES = ("PYTEST_ADDOPTS", "COVERAGE_RCFILE")
_WORKSPACE = "."
_NAMES_A_FILE = re.compile("-c=?|--config-file=?|@")
_MAY_GATE = re.compile(r"""fail_under|(?<![\w-])plugins["']?\s*[=:]""", re.IGNORECASE)
_FOREIGN = re.compile(
    r"^\[(?:tool\.)?(?![^]\n]*coverage|(?:run|report|tool)\])[\w.:-]+\].*(?:\n(?![ \t]*\[).*)*", re.MULTILINE
)
"""A section of another tool's, such as mypy's with its own `plugins`."""


class _Question(NamedTuple):
    root: str
    arguments: tuple[str, ...]
    variables: dict[str, str]


def find_layers(plan: Plan, context: Context, ran: Iterable[BatchResult] = ()) -> None:
    """Fills in the context's `cov_layers`, `cov_options` and `workspace_options`.

    The batches that `ran` elsewhere tell what pytest read there.
    """
    workspace = plan.workspace
    projects = [batch.project for batch in plan.batches if _is_measured(batch.project)]
    # A domain that is measured only because another uses it is read as its own tests would read it.
    idle = {domain.name for domain in workspace.measured(plan.domains)} - {project.domain for project in projects}
    stand_ins = {one.domain: one for one in workspace.projects.values() if one.domain in idle and _is_measured(one)}
    projects += stand_ins.values()
    asked = {batch.project: batch.asked for batch in ran if batch.asked.cov_config}
    pytest = _Pytest(context)
    targets = {batch.project.id: batch.targets for batch in plan.batches}
    for project in projects:
        if project.id not in asked:
            pytest.ask_about(project, targets.get(project.id, ()))
    if any(workspace.domains[name].root != workspace.root for name in (*idle, *(one.domain for one in projects))):
        pytest.ask_about_workspace()
    asked |= pytest.answers()
    context.workspace_options = asked.get(_WORKSPACE, Asked())
    found: dict[str, tuple[Layers, Project]] = {}
    for project in projects:
        layers = layers_of(context, project.domain, asked[project.id])
        first, other = found.setdefault(project.domain, (layers, project))
        if first != layers:
            both = (f"{one.id} names {asked[one.id].cov_config or 'none'}" for one in (other, project))
            raise TiercelError(
                f"The projects of a domain share one report, so they need the same --cov-config, but "
                f"{' and '.join(both)}. Put it in pytest's addopts."
            )
    plain = Asked(cov_config=variables.inherited(context.options.release).get("COVERAGE_RCFILE"))
    untested = {name: layers_of(context, name, plain) for name in sorted(idle - found.keys())}
    context.cov_layers = untested | {name: layers for name, (layers, _) in found.items()}
    context.cov_options = {
        one.id: asked[one.id]
        for one in projects
        if asked[one.id].fail_under or context.workspace_options.fail_under or pytest.may_gate(found[one.domain][0])
    }


def layers_of(context: Context, domain: str, asked: Asked) -> Layers:
    """A named file takes the place of the usual ones in the folders from which its name leads to it.

    Those are the root, and the folders up to pytest's settings file, where plain pytest may be started too.
    """
    top, root = context.workspace.root, context.workspace.domains[domain].root
    folders = _folders(context, domain)

    def homes(named: str, tried: list[Path]) -> dict[Path, str]:
        tried = tried[:1] if os.path.isabs(named) else tried
        if found := {folder: os.path.normpath(folder / named) for folder in tried if (folder / named).is_file()}:
            return found
        where = "" if os.path.isabs(named) else f" in {' or '.join(f'{relative(one, top)}/' for one in tried)}"
        raise TiercelError(
            f"--cov-config or COVERAGE_RCFILE names {named} for {domain}, but there is no such file{where}."
        )

    files: dict[Path, str] = {}
    if asked.cov_config:
        found = homes(asked.cov_config, folders)
        ini_folder = Path(os.path.normpath(top / asked.ini_folder)) if asked.ini_folder else root
        files = {one: found[one] for one in [one for one in found if within(one, [ini_folder])] or list(found)[:1]}
    if (outer := context.workspace_options.cov_config) and top not in (root, *files) and asked.ini_folder != ".":
        files |= homes(outer, [top])
    return tuple((os.path.realpath(folder), files.get(folder, "")) for folder in folders)


def _folders(context: Context, domain: str) -> list[Path]:
    root = context.workspace.domains[domain].root
    return [root, *(folder for folder in root.parents if within(folder, [context.workspace.root]))]


def _is_measured(project: Project) -> bool:
    return counts(project) and not (project.delegate or project.skipped)


class _Pytest:
    """Starts one process for each interpreter, and none if no option can name a file or the answer is stored."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._text = cache(_text)
        self._environ = variables.for_merge(context)
        self._interpreter = cache(lambda python: keys.interpreter(python, self._environ)[0])
        self._found: dict[str, Asked] = {}
        self._waiting: defaultdict[Path, list[tuple[str, str, _Question]]] = defaultdict(list)

    def ask_about(self, project: Project, targets: Sequence[str]) -> None:
        given = self._environ | dict(project.env.set or {})
        words = tuple(users_arguments(self._context, project, targets))
        question = _Question(str(project.root), words, {name: given.get(name, "") for name in _VARIABLES})
        usual = tuple((str(folder), "") for folder in _folders(self._context, project.domain))
        self._ask(project.id, question, ("--cov",) if self.may_gate(usual) else ("cov-config", "cov-fail-under"))

    def may_gate(self, layers: Layers) -> bool:
        """False only if these settings cannot have a `fail_under`, of their own or from a plugin."""
        texts = filter(None, (self._text(Path(path)) for path in candidates(layers)))
        return "COVERAGE_FORCE_CONFIG" in self._environ or any(
            _MAY_GATE.search(_FOREIGN.sub("", text)) for text in texts
        )

    def ask_about_workspace(self) -> None:
        """What plain pytest gets from its settings at the top, which a member's own pytest settings hide from it."""
        question = _Question(str(self._context.workspace.root), (), dict.fromkeys(_VARIABLES, ""))
        self._ask(_WORKSPACE, question, ("--cov",))

    def answers(self) -> dict[str, Asked]:
        """By project."""
        for python, waiting in self._waiting.items():
            for (id, key, _), answer in zip(waiting, self._run(python, [one[2] for one in waiting]), strict=False):
                if answer:
                    self._found[id] = answer
                    self._context.store.put("cov-config", key, value=msgspec.json.encode(answer))
        return self._found

    def _ask(self, id: str, question: _Question, signs: Sequence[str]) -> None:
        """There is nothing to learn unless pytest can meet one of the `signs` somewhere."""
        context, texts, rcfile = self._context, self._inputs(question), question.variables["COVERAGE_RCFILE"]
        environment = context.environments.get(id) or next(iter(context.environments.values()), None)
        self._found[id] = Asked(cov_config=rcfile or None)
        if environment and (rcfile or any(sign in text for text in texts for sign in signs)):
            portable = [text.replace(str(context.workspace.root), "") for text in texts]
            key = keys.of(self._interpreter(environment.python), portable)
            if stored := context.store.get("cov-config", key):
                self._found[id] = msgspec.json.decode(stored, type=Asked)
            else:
                self._waiting[environment.python].append((id, key, question))

    def _inputs(self, question: _Question) -> list[str]:
        """The question, and the text of each file from which pytest may take arguments."""
        root = Path(question.root)
        words = [*split_addopts(question.variables["PYTEST_ADDOPTS"]), *question.arguments]
        starts = [root, *(Path(os.path.normpath(root / word.partition("::")[0])) for word in words if word[:1] != "-")]
        folders = dict.fromkeys(folder for path in starts for folder in (path, *path.parents))
        files = [folder / name for folder in folders for name in SETTINGS_FILES]
        for word, following in pairwise([*words, ""]):
            if option := _NAMES_A_FILE.match(word):
                files.append(root / (word[option.end() :] or following))
        return [repr(question), *(f"{path}\n{text}" for path in files if (text := self._text(path)) is not None)]

    def _run(self, python: Path, questions: list[_Question]) -> list[Asked | None]:
        """Nothing if pytest cannot start. The tests' own session will say why."""
        import subprocess

        done = subprocess.run(
            [python, agent.BOOT, "plugin.cov_options", self._context.workspace.root],
            input=json.dumps(questions).encode(),
            env=self._environ | {BOM: "1"},
            capture_output=True,
            check=False,
        )
        answers = done.stdout.rpartition(b"\n")[2]  # start-up code may print
        return msgspec.json.decode(answers, type=list[Asked | None]) if answers and not done.returncode else []


def _text(path: Path) -> str | None:
    return (
        path.read_text(encoding="utf-8", errors="replace")
        if os.path.isfile(path) and os.access(path, os.R_OK)
        else None
    )
