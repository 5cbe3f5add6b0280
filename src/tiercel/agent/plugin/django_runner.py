"""For `runner = "django"`: does what `manage.py test` does and pytest-django leaves out.

Many settings modules look for `test` among the program's arguments, and a project's `TEST_RUNNER` changes settings
when it is made or when it sets up the test environment. Databases are still made by pytest-django.
"""

from __future__ import annotations

import sys
from collections.abc import Generator
from importlib import import_module
from typing import Any

import pytest


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    """pytest-django imports the settings in this hook."""
    sys.argv[:] = ["manage.py", "test"]
    yield


def pytest_configure(config: pytest.Config) -> None:
    if not config.pluginmanager.hasplugin("django"):
        raise pytest.UsageError('runner = "django" needs pytest-django. Add it to env.requirements.')
    config.pluginmanager.register(_TestEnvironment())  # after pytest-django, so that its fixture is overridden


class _TestEnvironment:
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Before any test module is imported, as under Django."""
        settings = import_module("django.conf").settings
        if not settings.configured:
            raise pytest.UsageError('runner = "django" needs DJANGO_SETTINGS_MODULE. Add it to env.set.')
        runner = import_module("django.test.utils").get_runner(settings)(verbosity=0, interactive=False)
        runner.setup_test_environment()
        session.config.add_cleanup(runner.teardown_test_environment)

    @staticmethod
    @pytest.fixture(autouse=True, scope="session")
    def django_test_environment() -> None:
        """Replaces pytest-django's, since Django refuses to set the environment up twice."""
