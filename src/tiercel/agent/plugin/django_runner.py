"""For `runner = "django"`: does what `manage.py test` does and pytest-django leaves out.

A project's script may load variables or make the settings, many settings modules look for `test` among the program's
arguments, and a `TEST_RUNNER` changes settings when it is made or sets up the test environment. Databases are still
made by pytest-django.
"""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Generator
from importlib import import_module
from typing import Any

import pytest

_RUNNER = pytest.StashKey[Any]()


class _Reached(BaseException):
    """Ends a script at the point where it would run the tests. Its argument is the runner."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tiercel-runner-script", help="Run as far as it starts Django's test runner.")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    """pytest-django imports the settings in this hook."""
    if not early_config.pluginmanager.hasplugin("django"):
        raise pytest.UsageError('runner = "django" needs pytest-django. Add it to env.requirements.')
    script = early_config.known_args_namespace.tiercel_runner_script or "manage.py"
    sys.argv[:] = [script, "test"] if os.path.basename(script) == "manage.py" else [script]
    if early_config.known_args_namespace.tiercel_runner_script:
        early_config.stash[_RUNNER] = _runner_of(script)
    yield


def _runner_of(script: str) -> Any:
    def stop(runner: object, *_: object, **__: object) -> None:
        raise _Reached(runner)

    sys.path.insert(0, os.path.dirname(script))  # as Python does for a script
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("django.test.runner.DiscoverRunner.run_tests", stop)
        try:
            runpy.run_path(script, run_name="__main__")
        except _Reached as reached:
            return reached.args[0]
        except SystemExit as error:
            raise pytest.UsageError(f"{script} exited ({error.code}) before it started Django's test runner.") from None
    raise pytest.UsageError(f"{script} ended without starting Django's test runner.")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_TestEnvironment())  # after pytest-django, so that its fixture is overridden


class _TestEnvironment:
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Before any test module is imported, as under Django."""
        settings = import_module("django.conf").settings
        if not settings.configured:
            raise pytest.UsageError('runner = "django" needs a runner-script, or DJANGO_SETTINGS_MODULE in env.set.')
        runner = session.config.stash.get(_RUNNER, None)
        runner = runner or import_module("django.test.utils").get_runner(settings)(verbosity=0, interactive=False)
        session.config.stash[_RUNNER] = runner
        runner.setup_test_environment()
        session.config.add_cleanup(runner.teardown_test_environment)

    @staticmethod
    @pytest.fixture(autouse=True, scope="session")
    def django_test_environment() -> None:
        """Replaces pytest-django's, since Django refuses to set the environment up twice."""

    @staticmethod
    @pytest.fixture(autouse=True, scope="session")
    def _django_system_checks(pytestconfig: pytest.Config, django_db_setup: None, django_db_blocker: Any) -> None:
        """They also load the URLs, which would otherwise be loaded under the settings of whichever test is first."""
        with django_db_blocker.unblock():
            pytestconfig.stash[_RUNNER].run_checks([])
