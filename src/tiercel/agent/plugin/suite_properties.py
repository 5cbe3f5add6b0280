"""A plugin for `record_testsuite_property`. pytest's own keeps nothing unless pytest writes the JUnit file itself."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from .cases import as_properties

_recorded: dict[tuple[str, str], None] = {}


@pytest.fixture(scope="session")
def record_testsuite_property(
    record_testsuite_property: Callable[[str, object], None],
) -> Callable[[str, object], None]:
    """Record a property of the project's suite in junit.xml."""

    def record(name: str, value: object) -> None:
        record_testsuite_property(name, value)  # which checks the name
        _recorded[name, str(value)] = None

    return record


def recorded() -> list[list[str]]:
    return as_properties(list(_recorded))
