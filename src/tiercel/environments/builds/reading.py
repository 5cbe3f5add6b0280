"""What both ways of learning a build's inputs have in common: which part of a file counts, and what git adds."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from tiercel import snapshot
from tiercel.config.model import Workspace
from tiercel.config.packages import Package
from tiercel.config.reading import section, text_of
from tiercel.environments.builds.build import ALL, DATA, EXTENSIONS, MODULES, Input, Local
from tiercel.environments.builds.result import Result
from tiercel.environments.builds.states import states_version
from tiercel.tree import repository, within

_FROM_COMPILERS = (*EXTENSIONS, ".c", ".cpp", ".h", ".html")


class Reading:
    """One build. A subclass fills in `scripts` and `products`, and yields the `inputs`."""

    def __init__(self, workspace: Workspace, local: Local, package: Package, result: Result) -> None:
        self.workspace, self.package, self.result = workspace, package, result
        self.folder = str(package.folder)
        self.is_copied = local.way in ("copy", "wheel")
        self.scripts: list[str] = []
        self.products: list[str] = []
        self.working_folders: set[str] = set()
        self._is_wheel = local.way == "wheel"
        self._shipped = set(result.files.values())
        self._shipped_names = set(map(os.path.basename, result.files))

    def inputs(self) -> list[Input]:
        """One that changed as the build ran has the state `UNSTEADY`. The others have none yet."""
        raise NotImplementedError

    @cached_property
    def is_compiled(self) -> bool:
        names = (*self.result.files, *self.products)
        return not self.result.is_pure or any(name.endswith(EXTENSIONS) for name in names)

    @property
    def is_custom(self) -> bool:
        """Whether it does more than a backend does with a package of pure Python, and so may look for anything."""
        return bool(self.scripts or self.is_compiled or self.working_folders)

    def of_file(self, path: str, tools: Collection[str], *, is_run: bool = False) -> Input:
        """The part that counts of a file which the build read."""
        if self.is_shipped(path) or is_run:
            return Input("content", path)
        if os.path.basename(path) == "pyproject.toml":
            # uv reads its neighbours' to find the workspace.
            is_used = os.path.dirname(path) == self.folder or self.scripts or "pyproject.toml" in self.settings
            return Input("tables", path, (*sorted(tools), "uv", *(("project", "build-system") if is_used else ())))
        if self._is_description(path):
            return Input("kind", path)
        if path.endswith(".py") and self.gives_only_version(path):
            return self.of_module(path)
        return Input("content", path)

    def of_module(self, path: str) -> Input:
        return Input("statements" if self.scripts else "version", path, (self.result.version,))

    def is_shipped(self, path: str) -> bool:
        return os.path.basename(path) in self._shipped_names and snapshot.digest(path) in self._shipped

    def gives_only_version(self, path: str) -> bool:
        """Whether a module, which the build read and did not run, served for no more than the metadata."""
        if self.is_copied or self.is_transformed(path):
            return False
        is_stated = states_version(text_of(Path(path)), self.result.version)
        return is_stated or not (self.is_custom or self.package.dynamic_version)

    def is_transformed(self, path: str) -> bool:
        """Whether a module may have been made into something else."""
        name = os.path.basename(path)
        if self._generates_code or name in self._shipped_names or name.partition(".")[0] in self._compiled_modules:
            return True
        # A script is installed with another first line, and maybe under another name.
        return self._has_commands and text_of(Path(path)).startswith("#!")

    def of_listing(self, folder: str, suffixes: Collection[str]) -> Input | None:
        """`suffixes` are those of the files that it read there or below, which it may have found by a pattern."""
        rules = set(suffixes)
        if within(folder, [self.package.folder]) or self.is_custom or rules:
            if self.is_test(folder) and not (rules and self.is_shipped_folder(folder)):
                return None
            if self.is_copied:
                rules = {ALL}
            elif self.is_custom:
                rules.add(DATA)
            # An import finds whatever is inside a package, but a backend points it at each top-level one.
            if not (self.is_copied or self.is_in_package(folder)):
                rules.add(MODULES)
        return Input("listing", folder, tuple(sorted(rules))) if rules else None

    def is_test(self, path: str) -> bool:
        return within(path, self._test_folders)

    def is_shipped_folder(self, folder: str) -> bool:
        """Whether a folder of tests may go into the package."""
        return not self.is_copied or any(os.path.basename(folder) in name.split("/") for name in self.result.files)

    def is_only_in_sdist(self, path: str) -> bool:
        return self._is_wheel and self.is_test(path) and not self.is_shipped(path)

    def is_in_package(self, folder: str) -> bool:
        while len(folder) > len(self.folder) and os.path.basename(folder) != "src":
            if os.path.isfile(f"{folder}/__init__.py"):
                return True
            folder = os.path.dirname(folder)
        return False

    def of_git_and_variables(self, *, uses_git: bool) -> Iterator[Input]:
        """A version from git would differ at every commit and at the first edit, so of that only the tags count."""
        listed = section(self.package.declared, "tool", "uv").get("cache-keys", ())
        keys = [key for key in listed if isinstance(key, dict)]
        yield from (Input("variable", key["env"]) for key in keys if "env" in key)
        asks_for_commit = any(key.get("git") is True or section(key, "git").get("commit") for key in keys)
        if asks_for_commit or (uses_git and self.scripts and not self._has_version_from_git):
            yield Input("commit", self.folder)
        if uses_git or any("git" in key for key in keys):
            yield Input("tags", str(repository(self.package.folder)))
        if uses_git and self.is_copied:
            yield Input("tracked", self.folder)

    @cached_property
    def settings(self) -> str:
        """The text of what tells the backend how to build."""
        tables = [section(self.package.declared, key) for key in ("project", "build-system", "tool")]
        others = (text_of(self.package.folder / name) for name in ("setup.cfg", "hatch.toml"))
        return "\n".join([repr(tables), *others])

    @cached_property
    def script_code(self) -> str:
        return "\n".join(text_of(Path(path)) for path in self.scripts)

    @cached_property
    def code(self) -> str:
        """All the text in which a file that the build uses may be named."""
        return f"{self.settings}\n{self.script_code}"

    @cached_property
    def _has_version_from_git(self) -> bool:
        return self.package.dynamic_version and not any(
            states_version(text_of(Path(script)), self.result.version) for script in self.scripts
        )

    def _is_description(self, path: str) -> bool:
        """Whether it is a README that went into the description, and not into the version."""
        readme = section(self.package.declared, "project").get("readme")
        named = readme.get("file") if isinstance(readme, dict) else readme
        is_named = isinstance(named, str) and os.path.normpath(os.path.join(self.folder, named)) == path
        if not (is_named or os.path.basename(path).lower().startswith("readme")):
            return False
        text = text_of(Path(path))
        is_parsed = self.scripts or self.settings.count(os.path.basename(path)) > 1
        if is_parsed and self._has_version_from_git and self.result.version in text:
            return False
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        return 2 * sum(line in self.result.description for line in lines) >= len(lines)

    @cached_property
    def _has_commands(self) -> bool:
        return any(name.startswith("..") for name in self.result.files)

    @cached_property
    def _compiled_modules(self) -> set[str]:
        names = (*self.result.files, *self.products)
        return {os.path.basename(name).partition(".")[0] for name in names if name.endswith(_FROM_COMPILERS)}

    @cached_property
    def _generates_code(self) -> bool:
        others = (Path(path) for path in self.products if not path.endswith(_FROM_COMPILERS))
        return any(self.result.version not in text_of(path) for path in others)

    @cached_property
    def _test_folders(self) -> list[Path]:
        folder = self.package.folder
        of_domains = (tests for tests in self.workspace.test_folders if not within(folder, [tests]))
        return [folder / "tests", folder / "test", *of_domains]
