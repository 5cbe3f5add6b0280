"""One root's coverage.py settings and plugins."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from typing import Any

from coverage import Coverage, CoveragePlugin, FileReporter, __version__
from coverage.exceptions import ConfigError

from .. import cov_config, log
from ..observer.look import is_installed
from .values import Refusal, Settings, Survey

# coverage.py reads these for itself. No value of theirs ends up in a survey.
_OWN_VARIABLES = {"COVERAGE_RCFILE", "COVERAGE_FORCE_CONFIG", "COVERAGE_FILE", "COVERAGE_DEBUG", "COVERAGE_CORE"}
# The options behind each of `Survey.origins`.
_ORIGINS = {"fail_under": "report:fail_under", "source": "run:source", "omit": "run:omit", "include": "report:include"}
_path_stats = SourceFileLoader.path_stats


class Root:
    """coverage.py resolves settings against the current folder, so a process is in one root at a time."""

    def __init__(self, layers: cov_config.Layers, pythonpath: Sequence[str]) -> None:
        self.layers = layers
        self._pythonpath = pythonpath
        self._folder = layers[0][0]
        self._modules_before, self._path_before = set(sys.modules), sys.path[:]
        self._file_tracers: dict[str, CoveragePlugin] = {}
        os.chdir(self._folder)
        try:
            with _variables_read() as variables:
                self.coverage = Coverage(data_file=None, config_file=False)
                self._origins = cov_config.apply(self.coverage, layers)
            self._expands_variables = bool(variables - _OWN_VARIABLES)
            self._load_plugins()  # which may change the settings
        except Exception as error:
            raise self._unusable(str(error)) from None
        self.exclude = self._list("report:exclude_lines")
        self.partial = self._list("report:partial_branches", "report:partial_branches_always")
        basis = sys.version, sys.flags.optimize, __version__, self.exclude, self.partial
        self.basis = "" if self._list("run:plugins") else ascii(basis)

    def leave(self) -> None:
        """Forgets the root's own modules, since the next root may have a plugin of the same name."""
        sys.path[:] = self._path_before
        for name in set(sys.modules) - self._modules_before:
            origin = getattr(sys.modules[name], "__file__", None) or ""
            if origin.startswith(self.layers[-1][0] + os.sep) and "site-packages" not in origin:
                del sys.modules[name]

    def survey(self, sources: list[str]) -> Survey:
        def origin(option: str) -> str:
            is_set = option in self._origins or self._option(option)
            return os.path.relpath(self._origin(option), self._folder) if is_set else ""

        return Survey(
            settings=self._settings(),
            basis=self.basis,
            exclude=self.exclude,
            partial=self.partial,
            omit=self._list("run:omit", "report:omit"),
            include=self._list("report:include"),
            run_include=self._list("run:include"),
            source=self._list("run:source"),
            more_sources=self._list("run:source_pkgs", "run:source_dirs"),
            namespace_packages=bool(self._option("report:include_namespace_packages")),
            origins={name: origin(option) for name, option in _ORIGINS.items()},
            ignores_errors=bool(self._option("report:ignore_errors")),
            plugin_files={
                os.path.realpath(path): name
                for name, plugin in self._file_tracers.items()
                for source in filter(os.path.isdir, sources)
                for path in plugin.find_executable_files(source)
            },
            is_private=not self.basis or self._expands_variables,
        )

    def plugin_reporter(self, name: str, path: str) -> FileReporter | None:
        """None if the plugin says that the file is plain Python."""
        if name not in self._file_tracers:
            raise LookupError(f"the plugin {name} measured it, but the settings in {self._folder} lack it")
        reporter = self._file_tracers[name].file_reporter(path)
        return reporter if isinstance(reporter, FileReporter) else None

    def _load_plugins(self) -> None:
        """coverage.py does not hand out its plugins, so they are noted as each module's `coverage_init` adds them."""

        def coverage_init(name: str, original: Any, registry: Any, options: Any) -> None:
            original(_Registry(registry, name, self._file_tracers), options)

        with ExitStack() as stack:
            for name in self._list("run:plugins"):
                SourceFileLoader.path_stats = _stats_if_installed  # type: ignore[assignment, method-assign]
                sys.path[:] = [*self._pythonpath, *sys.path, self._folder, self._origin("run:plugins")]
                if original := getattr(module := import_module(name), "coverage_init", None):
                    stack.callback(setattr, module, "coverage_init", original)
                    vars(module)["coverage_init"] = partial(coverage_init, name, original)
            cov_config.load_plugins(self.coverage, self._origins)

    def _settings(self) -> Settings:
        option = self._option
        extra_css = option("html:extra_css") and self._from_root(option("html:extra_css"), "html:extra_css")
        aliases = ((pattern, paths[0]) for paths in option("paths").values() for pattern in paths[1:])
        settings = Settings(
            fail_under=option("report:fail_under"),
            branch=option("run:branch"),
            aliases=tuple((self._from_root(old, "paths"), self._from_root(new, "paths")) for old, new in aliases),
            precision=option("report:precision"),
            show_missing=option("report:show_missing"),
            skip_covered=option("report:skip_covered"),
            skip_empty=option("report:skip_empty"),
            sort=(option("report:sort") or "name").lower(),
            html_title=option("html:title"),
            html_extra_css=extra_css or None,
            html_skip_covered=option("html:skip_covered"),
            html_skip_empty=option("html:skip_empty"),
            json_pretty_print=option("json:pretty_print"),
            lcov_line_checksums=bool(option("lcov:line_checksums")),
        )
        if not 0 <= settings.fail_under <= 100:
            raise self._unusable(f"fail_under is {settings.fail_under}, but must be from 0 to 100")
        if option("report:contexts"):
            raise self._unusable("[report] contexts counts only some contexts, and Tiercel records none. Remove it")
        if settings.precision < 0:
            raise self._unusable(f"precision is {settings.precision}, but must not be negative")
        if extra_css and not os.path.isfile(extra_css):
            raise self._unusable(f"extra_css names {extra_css}, which is not a file")
        return settings

    def _origin(self, option: str) -> str:
        """The folder whose file set an option. What no file set comes from a plugin, or is a default."""
        return self._origins.get(option) or self._origins.get("run:plugins") or self._folder

    def _from_root(self, path: str, option: str) -> str:
        """Spells a path or a pattern that may be inherited as the root's own settings would."""
        origin = self._origin(option)
        is_own = origin == self._folder or path.startswith("*")
        return path if is_own else os.path.join(os.path.relpath(origin, self._folder), path)

    def _option(self, name: str) -> Any:
        """None for an option that is newer than this coverage.py."""
        return cov_config.known_options(self.coverage, name).get(name)

    def _list(self, *options: str) -> tuple[str, ...]:
        return tuple(value for name in options for value in self._option(name) or ())

    def _unusable(self, problem: str) -> Refusal:
        return Refusal(f"The coverage.py settings in {self._folder} cannot be used: {problem}", is_usage=True)


class _Registry:
    """Stands for coverage.py's registry of plugins, and notes each file tracer under the name that data gives it."""

    def __init__(self, registry: Any, module: str, file_tracers: dict[str, CoveragePlugin]) -> None:
        self._registry = registry
        self._module = module
        self._file_tracers = file_tracers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._registry, name)

    def add_file_tracer(self, plugin: CoveragePlugin) -> None:
        self._file_tracers[f"{self._module}.{type(plugin).__name__}"] = plugin
        self._registry.add_file_tracer(plugin)


def _stats_if_installed(loader: SourceFileLoader, path: str) -> Mapping[str, Any]:
    """Keeps Python from reading or writing bytecode for the user's code, since stale files are dropped only later."""
    if is_installed(path) or path.startswith(os.path.dirname(os.__file__) + os.sep):
        return _path_stats(loader, path)
    raise OSError("no bytecode")


def uses_relative_files(folder: str) -> bool:
    """Whether `coverage report`, run in this folder, looks for data under relative names."""
    here = os.getcwd()
    os.chdir(folder)
    try:
        with log.suppress(ConfigError):  # then that command cannot run there at all
            return bool(Coverage(data_file=None).get_option("run:relative_files"))
        return False
    finally:
        os.chdir(here)


@contextmanager
def _variables_read() -> Iterator[set[str]]:
    """Collects the names of the environment variables that are read within it, and are set."""
    names = set()
    usual = type(os.environ)

    def read(environ: Any, name: str) -> str:
        value: str = usual.__getitem__(environ, name)
        names.add(name)
        return value

    os.environ.__class__ = type("Watched", (usual,), {"__getitem__": read})
    try:
        yield names
    finally:
        os.environ.__class__ = usual
