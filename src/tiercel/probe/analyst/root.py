"""One folder's coverage.py settings and plugins."""

from __future__ import annotations

import os
import sys
from typing import Any

from coverage import Coverage, FileReporter
from coverage.files import GlobMatcher, prep_patterns

from ..cov_config import named_rcfile
from .values import Settings
from .wire import UNUSABLE, Refusal


class Root:
    """coverage.py resolves settings against the current folder, so a process is in one root at a time."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._modules_before = set(sys.modules)
        os.chdir(folder)
        sys.path.append(folder)
        try:
            self.coverage = Coverage(data_file=None, config_file=named_rcfile(folder) or True)
            if self._option("run:plugins"):
                sys.dont_write_bytecode = True  # they may live in the user's tree
            self.coverage._init()  # loads the plugins, which may change the settings
            self._omit = self._matcher("run:omit", "report:omit")
            self._include = self._matcher("report:include")
        except Exception as error:
            raise self._unusable(str(error)) from None
        self.ignores_errors = bool(self._option("report:ignore_errors"))

    def leave(self) -> None:
        """Forgets the root's own modules, since the next root may have a plugin of the same name."""
        sys.path.remove(self.folder)
        for name in set(sys.modules) - self._modules_before:
            origin = getattr(sys.modules[name], "__file__", None) or ""
            if origin.startswith(self.folder + os.sep) and "site-packages" not in origin:
                del sys.modules[name]

    def admits(self, path: str) -> bool:
        if self._include and not self._include.match(path):
            return False
        return not (self._omit and self._omit.match(path))

    def settings(self) -> Settings:
        option = self._option
        extra_css = option("html:extra_css")
        settings = Settings(
            fail_under=option("report:fail_under"),
            branch=option("run:branch"),
            aliases=tuple(
                (
                    pattern if pattern.startswith("*") else os.path.realpath(pattern),
                    os.path.realpath(paths[0]),
                )
                for paths in option("paths").values()
                for pattern in paths[1:]
            ),
            precision=option("report:precision"),
            show_missing=option("report:show_missing"),
            skip_covered=option("report:skip_covered"),
            skip_empty=option("report:skip_empty"),
            sort=(option("report:sort") or "name").lower(),
            html_title=option("html:title"),
            html_extra_css=os.path.abspath(extra_css) if extra_css else None,
            html_skip_covered=option("html:skip_covered"),
            html_skip_empty=option("html:skip_empty"),
            json_pretty_print=option("json:pretty_print"),
            lcov_line_checksums=getattr(self.coverage.config, "lcov_line_checksums", False),  # from 7.6.2
        )
        if not 0 <= settings.fail_under <= 100:
            raise self._unusable(f"fail_under is {settings.fail_under}, but must be from 0 to 100")
        if settings.precision < 0:
            raise self._unusable(f"precision is {settings.precision}, but must not be negative")
        if extra_css and not os.path.isfile(extra_css):
            raise self._unusable(f"extra_css names {extra_css}, which is not a file")
        return settings

    def plugin_files(self, sources: list[str]) -> dict[str, str]:
        return {
            os.path.realpath(path): plugin._coverage_plugin_name
            for plugin in self.coverage._plugins.file_tracers
            for source in filter(os.path.isdir, sources)
            for path in plugin.find_executable_files(source)
        }

    def plugin_reporter(self, name: str, path: str) -> FileReporter:
        if name not in self.coverage._plugins.names:
            raise LookupError(f"the plugin {name} measured it, but the settings in {self.folder} lack it")
        reporter = self.coverage._plugins.get(name).file_reporter(path)
        if isinstance(reporter, FileReporter):
            return reporter
        from coverage.python import PythonFileReporter

        return PythonFileReporter(path, self.coverage)  # the plugin answered "python"

    def _option(self, name: str) -> Any:
        return self.coverage.get_option(name)

    def _matcher(self, *options: str) -> GlobMatcher | None:
        patterns = [pattern for name in options for pattern in self._option(name) or ()]
        return GlobMatcher(prep_patterns(patterns)) if patterns else None

    def _unusable(self, problem: str) -> Refusal:
        return Refusal(f"The coverage.py settings in {self.folder} cannot be used: {problem}", UNUSABLE)
