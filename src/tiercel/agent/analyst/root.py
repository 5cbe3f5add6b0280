"""One folder's coverage.py settings and plugins."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from coverage import Coverage, CoverageException, FileReporter, __version__
from coverage.files import PathAliases, globs_to_regex

from .. import cov_config
from .values import Settings, Survey, anchored
from .wire import UNUSABLE, Refusal

# coverage.py reads these for itself. No value of theirs ends up in a survey.
_OWN_VARIABLES = {"COVERAGE_RCFILE", "COVERAGE_FORCE_CONFIG", "COVERAGE_FILE", "COVERAGE_DEBUG", "COVERAGE_CORE"}


class Root:
    """coverage.py resolves settings against the current folder, so a process is in one root at a time."""

    def __init__(self, layers: cov_config.Layers) -> None:
        self.layers = layers
        self.folder = folder = layers[0][0]
        self._modules_before = set(sys.modules)
        os.chdir(folder)
        sys.path.append(folder)
        try:
            with _variables_read() as variables:
                self.coverage = Coverage(data_file=None, config_file=False)
                self._origins = cov_config.read(self.coverage.config, layers)
            self._expands_variables = bool(variables - _OWN_VARIABLES)
            if self._option("run:plugins"):
                sys.dont_write_bytecode = True  # they may live in the user's tree
            cov_config.load_plugins(self.coverage, self._origins)  # which may change the settings
        except Exception as error:
            raise self._unusable(str(error)) from None
        self._exclude = self._list("report:exclude_lines")
        self._partial = self._list("report:partial_branches", "report:partial_branches_always")
        basis = sys.version, sys.flags.optimize, __version__, self._exclude, self._partial
        self.basis = "" if self._option("run:plugins") else ascii(basis)

    def leave(self) -> None:
        """Forgets the root's own modules, since the next root may have a plugin of the same name."""
        sys.path.remove(self.folder)
        for name in set(sys.modules) - self._modules_before:
            origin = getattr(sys.modules[name], "__file__", None) or ""
            if origin.startswith(self.layers[-1][0] + os.sep) and "site-packages" not in origin:
                del sys.modules[name]

    def survey(self, workspace: str, sources: list[str]) -> Survey:
        omit, include = self._list("run:omit", "report:omit"), self._list("report:include")
        anchors: dict[str, str] = {}

        def regex(patterns: tuple[str, ...], setting: str) -> str:
            # As coverage.py does, a pattern that does not start with a wildcard is also tried as a real path.
            paths = (self._from_root(one, setting) for one in patterns if one[:1] not in "*?")
            real = {path: anchored(path, self.folder, workspace) for path in paths}
            anchors.update(real)
            return globs_to_regex([*patterns, *real.values()]).pattern if patterns else ""

        def origin(setting: str) -> str:
            is_set = setting in self._origins or getattr(self.coverage.config, setting)
            return os.path.relpath(self._origin(setting), self.folder) if is_set else ""

        try:
            return Survey(
                settings=self._settings(),
                basis=self.basis,
                exclude=self._exclude,
                partial=self._partial,
                omit=omit,
                include=include,
                omit_regex=regex(omit, "run_omit"),
                include_regex=regex(include, "report_include"),
                run_include_regex=regex(self._list("run:include"), "source"),
                anchors=tuple(anchors.items()),
                source=self._list("run:source"),
                more_sources=(*self._list("run:source_pkgs"), *getattr(self.coverage.config, "source_dirs", ())),
                namespace_packages=bool(self._option("report:include_namespace_packages")),
                origins={name: origin(name) for name in ("fail_under", "source", "run_omit", "report_include")},
                ignores_errors=bool(self._option("report:ignore_errors")),
                plugin_files=self._plugin_files(sources),
                private=not self.basis or self._expands_variables,
            )
        except CoverageException as error:
            raise self._unusable(str(error)) from None

    def plugin_reporter(self, name: str, path: str) -> FileReporter:
        if name not in self.coverage._plugins.names:
            raise LookupError(f"the plugin {name} measured it, but the settings in {self.folder} lack it")
        reporter = self.coverage._plugins.get(name).file_reporter(path)
        if isinstance(reporter, FileReporter):
            return reporter
        from coverage.python import PythonFileReporter

        return PythonFileReporter(path, self.coverage)  # the plugin answered "python"

    def _settings(self) -> Settings:
        option = self._option
        extra_css = option("html:extra_css") and self._from_root(option("html:extra_css"), "extra_css")
        aliases = ((pattern, paths[0]) for paths in option("paths").values() for pattern in paths[1:])
        settings = Settings(
            fail_under=option("report:fail_under"),
            branch=option("run:branch"),
            aliases=tuple((self._from_root(one, "paths"), self._from_root(to, "paths")) for one, to in aliases),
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
            lcov_line_checksums=getattr(self.coverage.config, "lcov_line_checksums", False),  # from 7.6.2
        )
        if not 0 <= settings.fail_under <= 100:
            raise self._unusable(f"fail_under is {settings.fail_under}, but must be from 0 to 100")
        if option("report:contexts"):
            raise self._unusable("[report] contexts counts only some contexts, and Tiercel records none. Remove it")
        if settings.precision < 0:
            raise self._unusable(f"precision is {settings.precision}, but must not be negative")
        if extra_css and not os.path.isfile(extra_css):
            raise self._unusable(f"extra_css names {extra_css}, which is not a file")
        for pattern, folder in settings.aliases:
            try:
                PathAliases().add(pattern, folder)
            except CoverageException as error:
                raise self._unusable(f"[paths] has {pattern}: {error}") from None
        return settings

    def _plugin_files(self, sources: list[str]) -> dict[str, str]:
        return {
            os.path.realpath(path): plugin._coverage_plugin_name
            for plugin in self.coverage._plugins.file_tracers
            for source in filter(os.path.isdir, sources)
            for path in plugin.find_executable_files(source)
        }

    def _origin(self, setting: str) -> str:
        """The folder whose file set it. What no file set is a plugin's doing, or a default."""
        return self._origins.get(setting) or self._origins.get("plugins") or self.folder

    def _from_root(self, path: str, setting: str) -> str:
        """A path or a pattern that may be inherited, as the root's own settings would spell it."""
        origin = self._origin(setting)
        is_own = origin == self.folder or path.startswith("*")
        return path if is_own else os.path.join(os.path.relpath(origin, self.folder), path)

    def _option(self, name: str) -> Any:
        return self.coverage.get_option(name)

    def _list(self, *options: str) -> tuple[str, ...]:
        return tuple(value for name in options for value in self._option(name) or ())

    def _unusable(self, problem: str) -> Refusal:
        return Refusal(f"The coverage.py settings in {self.folder} cannot be used: {problem}", UNUSABLE)


@contextmanager
def _variables_read() -> Iterator[set[str]]:
    """Fills with the names of the environment variables that are read within it, and are set."""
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
