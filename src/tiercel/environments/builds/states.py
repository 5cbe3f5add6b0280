"""The present state of builds' inputs."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property
from pathlib import Path

from tiercel import git, snapshot
from tiercel.agent import log
from tiercel.agent.observer.look import CACHE_TAG, SETTLED_NS, entries, look, signature
from tiercel.changes.tool_files import is_tool_file
from tiercel.config.model import Workspace
from tiercel.config.packages import read_package
from tiercel.config.reading import read_toml, section, text_of
from tiercel.environments.builds.build import ALL, DATA, EXTENSIONS, MODULES, PYTHON, UNSTEADY, Build, Input
from tiercel.errors import TiercelError
from tiercel.tree import above, is_never_code, relative

WORKING_FOLDERS = ("build", "target")
"""Where backends and compilers keep what is half made."""
WORKING_MARKS = (CACHE_TAG, ".rustc_info.json", "build.ninja", "CMakeCache.txt")
"""One of these files shows that a tool works in a folder, where there may be sources too."""
ANY_TOOL = "*"
"""Among the tools of a manifest, it says that they are not known."""
_OF_GIT = ("tags", "commit", "tracked")
_STATES_VERSION = re.compile(r"\s*(__\w+__|_*version\w*)\s*[:=]", re.IGNORECASE)


class States:
    """Asks git only once, so make a new one after anything that may have written."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._git = cache(_ask_git)

    def note(self, input: Input, build: Build) -> None:
        """Gives an input the state that it has now."""
        input.witness = self._witness(input)
        input.state = self._state(input, build)

    def change(self, input: Input, build: Build) -> str | None:
        """Says how an input differs from its noted state. If it does not, it gets a new witness."""
        witness = self._witness(input)
        if witness and witness == input.witness:
            return None
        if (now := self._state(input, build)) == input.state:
            input.witness = witness
            return None
        return self._difference(input, now)

    def counts(self, path: str, is_folder: bool, rules: Collection[str]) -> bool:
        """Whether an entry of a listing could bear on the build."""
        name = os.path.basename(path)
        if is_tool_file(name) or name == ".git" or path in self.own:
            return False
        if is_folder and path == str(self._workspace.coverage_dir):
            return False
        if is_folder and any(os.path.exists(f"{path}/{mark}") for mark in (CACHE_TAG, "pyvenv.cfg", "conda-meta")):
            return False
        if is_folder and name in (*WORKING_FOLDERS, "dist") and not os.path.exists(f"{path}/__init__.py"):
            return False
        if ALL in rules:
            return True
        stem, suffix = os.path.splitext(name)
        if is_never_code(name) or suffix in EXTENSIONS:
            return False
        if is_folder:
            return name.isidentifier() or any(rule != MODULES for rule in rules)
        if suffix in PYTHON:
            return suffix in rules or (MODULES in rules and stem.isidentifier())
        return suffix in rules or DATA in rules

    @cached_property
    def own(self) -> frozenset[str]:
        """Tiercel's outputs."""
        workspace, baseline = self._workspace, self._workspace.config.gates.baseline
        return frozenset(map(str, (*workspace.outputs, *([workspace.root / baseline] if baseline else ()))))

    def _witness(self, input: Input) -> str:
        if input.aspect == "tags":
            return _hash(self._git(input.path, "show-ref", "--head", "--tags"))
        if input.aspect in ("kind", "signature", "variable", *_OF_GIT):
            return ""
        try:
            found = os.stat(input.path)
        except OSError:
            return ""
        is_settled = found.st_ctime_ns < time.time_ns() - SETTLED_NS
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ino} {found.st_ctime_ns}" if is_settled else ""

    def _state(self, input: Input, build: Build) -> str:
        path, detail = input.path, input.detail or ()
        match input.aspect:
            case "kind":
                return "" if path in self.own or path == str(self._workspace.coverage_dir) else look("kind", path, ())
            case "signature":
                return " ".join(signature(path).split()[:2])
            case "listing":
                found = ((entry, os.path.isdir(entry)) for entry in entries(path, ()) or ())
                return "/".join(sorted(entry.name for entry, kind in found if self.counts(entry.path, kind, detail)))
            case "variable":
                return _hash(build.settings + os.environ[path]) if path in os.environ else ""
            case "commit":
                return self._git(path, "rev-parse", "--quiet", "--verify", "HEAD")
            case "tracked":
                names = self._git(path, "ls-files", "-z").split("\0")
                paths = (f"{path}/{name}" for name in names)
                return _hash([each for each in paths if self.own.isdisjoint((each, *above(each)))])
            case "tags":
                asked = ("--merged", "--points-at")
                return _hash([self._git(path, "for-each-ref", f"{how}=HEAD", "refs/tags") for how in asked])
        if not os.path.isfile(path):
            return look("kind", path, ())
        narrowed: dict[str, Callable[[], str]] = {
            "tables": lambda: _tables(Path(path), detail, build.scripts),
            "version": lambda: _hash(_version_lines(text_of(Path(path)), *detail)),
            "statements": lambda: _hash(_statements(text_of(Path(path)), *detail)),
        }
        if input.aspect in narrowed:
            with log.suppress(OSError, SyntaxError, ValueError, RecursionError, TiercelError):
                return narrowed[input.aspect]()
        return snapshot.digest(path)

    def _difference(self, input: Input, now: str) -> str:
        if input.aspect == "variable":
            return f"the variable {input.path} changed"
        if input.aspect in _OF_GIT:
            what = {"tags": "the git tags of HEAD", "commit": "the git commit", "tracked": "the files that git tracks"}
            return f"{what[input.aspect]} changed"
        root = self._workspace.root
        name = relative(input.path, root) if input.aspect != "signature" else input.path
        if input.state == UNSTEADY:
            return f"{name} changed during the last build"
        if input.aspect == "listing":
            before, after = (set(filter(None, state.split("/"))) for state in (input.state, now))
            entry = min(before ^ after)
            return f"{relative(f'{input.path}/{entry}', root)} {'appeared' if entry in after else 'is gone'}"
        if input.aspect == "tables" and now.startswith("[") and input.state.startswith("["):
            table = min({*input.state.splitlines()} ^ {*now.splitlines()}).rpartition(" ")[0]
            return f"{table} in {name} changed"
        return f"{name} {'changed' if input.state and now else 'appeared' if now else 'is gone'}"


def _tables(path: Path, users: Collection[str], scripts: Sequence[str]) -> str:
    """A line for each table of a pyproject.toml that the build may have used.

    `users` are names of tables, and of the modules that it loaded. By PEP 518 `[tool.x]` belongs to the package x.
    The workspace's own scripts may use any table that they name.
    """
    document = read_toml(path)
    texts = [text_of(Path(script)) for script in scripts]
    code = "\n".join(texts) if any("toml" in text for text in texts) else ""
    tools = section(document, "tool")
    possible = section(read_package(path.parent).declared, "tool") if ANY_TOOL in users else ()
    tables = {key: document[key] for key in document if key != "tool" and (key in users or key in code)}
    for key, table in tools.items():
        word = re.split(r"[-_.]", key.lower())[0]
        if key in possible or key in code or any(word in user for user in users):
            tables[f"tool.{key}"] = table
    return "\n".join(["[]", *(f"[{key}] {_hash(table)}" for key, table in sorted(tables.items()))])


def states_version(text: str, version: str) -> bool:
    return f'"{version}"' in text or f"'{version}'" in text


def _version_lines(text: str, version: str) -> list[object]:
    """What a backend takes from a module that it does not run."""
    import ast

    lines = [line for line in text.splitlines() if _STATES_VERSION.match(line) or states_version(line, version)]
    return [ast.get_docstring(ast.parse(text)), *lines]


def _statements(text: str, version: str) -> list[object]:
    """What a script may take from a module: all but its functions, classes and imports."""
    import ast

    code = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
    others = (ast.dump(node) for node in ast.parse(text).body if not isinstance(node, code))
    return [*_version_lines(text, version), *others]


def _ask_git(folder: str, *arguments: str) -> str:
    """Empty if git has no answer: a build that needs one fails by itself."""
    with log.suppress(OSError):
        return os.fsdecode(git.run(Path(folder), *arguments).stdout)
    return ""


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
