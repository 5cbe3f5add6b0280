"""Calls uv so that it asks the indexes that it is given, in their order, with their credentials."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import tomlkit

from tiercel.agent.masking import Mask
from tiercel.environments import uv
from tiercel.environments.indexes import uv as settings
from tiercel.environments.indexes.declared import DEFAULT, Index, Route, without_credentials
from tiercel.environments.indexes.precedence import Search

if TYPE_CHECKING:
    from tiercel.agent.protocol import Accesses

Completed = subprocess.CompletedProcess[str]
_NO_SETTINGS = dict.fromkeys((*settings.VARIABLES, "UV_CONFIG_FILE", "UV_CONSTRAINT", "UV_OVERRIDE"), "")
_OF_SOLVING = ("constraint-dependencies", "override-dependencies", "resolution")
_OF_DATES = ("pip", "exclude-newer", "exclude-newer-package")


class Client:
    """Runs uv for one environment, under its `search`."""

    def __init__(self, search: Search, root: Path, python: Path, variables: Mapping[str, str]) -> None:
        self.search = search
        self.root = root
        self.python = ["--python", str(python)]
        self.install = ["pip", "install", *self.python, "--no-require-hashes", "--verify-hashes"]
        """Hashes are checked where there are any. The package under test can have none."""
        self.settings = settings.other_settings(root)
        self._variables = variables
        self._reports: list[Accesses] | None = None

    @contextmanager
    def observed(self) -> Iterator[list[Accesses]]:
        """Gives a list that gets what the kernel sees of each uv that builds in the meantime."""
        self._reports = []
        try:
            yield self._reports
        finally:
            self._reports = None

    def masked(self, text: str) -> str:
        """Hides the indexes' credentials in what uv printed, which includes a build backend's output."""
        secrets = [secret for index in self.search.known for secret in index.all_secrets]
        secrets += (value for name, value in os.environ.items() if re.fullmatch(r"UV_INDEX_\w+_PASSWORD", name))
        return Mask(secrets)(without_credentials(text))

    def run(
        self,
        arguments: Sequence[str],
        order: list[Index],
        config: dict[str, Any],
        variables: Mapping[str, str],
        feed: str = "",
        *,
        is_altered: bool = False,
    ) -> Completed:
        """`config` has uv's other settings; `is_altered` if they are not those that it would find by itself.

        Only a file can give uv an order whole. Credentials stay out of that.
        """
        search = self.search
        is_plain = not (is_altered or search.known or search.insecure_hosts or search.settings or order != [DEFAULT])
        if is_plain and not uv.lacks_something(done := self._run(arguments, variables, feed)):
            return done
        unasked = (index for index in search.known if index not in order)
        entries = [self._entry(index, config) for index in order[:-1]]
        entries += [self._entry(index, config) | {"default": True} for index in order[-1:] if index != DEFAULT]
        entries += [self._entry(index, config) | {"explicit": True, "default": not order} for index in unasked]
        config = config | search.settings | {"index": entries, "no-index": not (order or search.routes)}
        config["allow-insecure-host"] = search.insecure_hosts
        own = dict.fromkeys(settings.VARIABLES, "") | settings.overriding(search.known) | self._credentials
        # The uv that a project requires may be too old for a command of Tiercel's, which Tiercel's own then runs.
        for each in (config, {key: value for key, value in config.items() if key != "required-version"}):
            with _temporary("uv.toml", each) as path:
                done = self._run([*arguments, f"--config-file={path}"], {**own, **variables}, feed)
            if not uv.lacks_something(done):
                break
        return done

    def run_as_configured(self, arguments: Sequence[str], variables: Mapping[str, str]) -> Completed:
        """Leaves uv to its own settings."""
        return uv.run(arguments, self.root, {**self._variables, **variables})

    def _run(self, arguments: Sequence[str], variables: Mapping[str, str], feed: str) -> Completed:
        variables = {**self._variables, **variables}
        if self._reports is None or feed:
            return uv.run(arguments, self.root, variables, feed)
        with TemporaryDirectory() as folder:
            # That Python looks for a module's bytecode beside it shows that the build ran the module.
            done = uv.run(arguments, self.root, variables | {"PYTHONPYCACHEPREFIX": ""}, report=Path(folder, "report"))
            try:
                self._reports.append(json.loads(Path(folder, "report").read_bytes()))
            except (OSError, ValueError):
                self._reports.append({"paths": [], "connections": [], "incomplete": "no report", "hindered": False})
        return done

    @contextmanager
    def pinning(self, pinned: Mapping[str, list[Route]]) -> Iterator[list[str]]:
        """Arguments that ask for each of these packages from its index, which only a pyproject.toml can say."""
        sources = {
            name: [
                {"index": self._name(route.index), **({"marker": route.marker} if route.marker else {})}
                for route in routes
            ]
            for name, routes in pinned.items()
        }
        used = {self._name(route.index): self._entry(route.index) for routes in pinned.values() for route in routes}
        tools = {"uv": {"sources": sources, "index": list(used.values())}}
        with _temporary("pyproject.toml", {"dependency-groups": {"routed": list(sources)}, "tool": tools}) as path:
            yield [f"--group={path}:routed"] if sources else []

    def ask(self, requirement: str, where: Index, *options: str, dated: bool = False) -> Completed:
        """Looks for one package in one index, and installs nothing. `dated` keeps to the user's `exclude-newer`."""
        arguments = ["pip", "compile", "-", "--no-deps", "--generate-hashes", *self.python, *options]
        config = without_choices(self.settings, dated=dated)
        variables = _NO_SETTINGS | {"UV_INDEX_STRATEGY": "first-index"} | ({} if dated else {"UV_EXCLUDE_NEWER": ""})
        return self.run([*arguments, "--no-header", "--no-annotate"], [where], config, variables, requirement)

    def replaced(self, of_project: settings.File | None = None) -> set[str]:
        """The addresses that were the default index, by uv's files or by nature, and that are no longer asked."""
        defaults = (
            settings.from_file(file).default for file in (of_project, settings.user_file(), settings.system_file())
        )
        asked = (*self.search.order, *(route.index for route in self.search.routes))
        former = {public_address(), *(index.address for index in defaults if index)}
        return former - {index.address or public_address() for index in asked}

    def page(self, name: str, where: Index) -> str:
        """Where an index lists the files of a package."""
        folder = f"{(where.url or public_address()).rstrip('/')}/{name}/"
        return where.url if where.is_flat else f"{folder}index.html" if where.is_folder else folder

    def _entry(self, index: Index, config: Mapping[str, Any] = {}) -> dict[str, Any]:
        has_dates = os.environ.get("UV_EXCLUDE_NEWER") or "exclude-newer" in str([self.settings, config])
        is_undated = index.is_folder and index.address in self.search.unknown_to_uv  # uv would leave out all its files
        own = ({"exclude-newer": False} if is_undated and has_dates else {}) | index.settings
        return {"name": self._name(index), "url": index.url or public_address(), **own}

    def _name(self, index: Index) -> str:
        return self._names.get(index.address, "tiercel-public")

    @cached_property
    def _names(self) -> dict[str, str]:
        """The names by address. An index keeps its name if it can, since uv looks for credentials under that."""
        names: dict[str, str] = {}
        for number, index in enumerate(self.search.known):
            name = re.sub(r"[^\w.-]", "-", index.name, flags=re.ASCII)
            is_free = name and _variable(name) not in map(_variable, names.values())
            names.setdefault(index.address, name if is_free else f"tiercel-{number}")
        return names

    @cached_property
    def _credentials(self) -> dict[str, str]:
        pairs = (
            (f"{_variable(self._name(index))}_{part}", value)
            for index in self.search.known
            for part, value in (("USERNAME", index.username), ("PASSWORD", index.password))
        )
        return {name: value for name, value in pairs if value and name not in os.environ}


def without_choices(config: dict[str, Any], *, dated: bool = False) -> dict[str, Any]:
    """uv's settings, less those by which it chooses among versions. `dated` keeps `exclude-newer`."""
    dropped = _OF_SOLVING if dated else (*_OF_SOLVING, *_OF_DATES)
    return {key: value for key, value in config.items() if key not in dropped}


@cache
def public_address() -> str:
    """The address of the index which uv uses by default."""
    return "".join(_emitted().split()[1:2])


def remote_options(url: str) -> list[str]:
    """The options about indexes in a requirements file that is on the web."""
    return [line for line in _emitted(f"--constraints={url}").splitlines() if line.split()[-1:] != [public_address()]]


def _emitted(*arguments: str) -> str:
    """uv prints the indexes that it would use, and has no requirement to look up in them."""
    options = ["--no-config", "--no-header", "--emit-index-url", "--emit-find-links", "--python", sys.executable]
    return uv.run(["pip", "compile", "-", *options, *arguments], Path(sys.prefix), _NO_SETTINGS).stdout


@contextmanager
def _temporary(name: str, document: dict[str, Any]) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_text(tomlkit.dumps(document), encoding="utf-8")
        yield path


def _variable(name: str) -> str:
    return "UV_INDEX_" + re.sub(r"[\W_]", "_", name).upper()
