"""How the contract suite describes a pytest plugin: a small project that passes, and changes that make it fail."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """A state of the plugin's project, and what plain pytest is meant to make of it."""

    files: dict = field(default_factory=dict)
    """Written over the plugin's files. None removes one."""
    passed: int
    skipped: int = 0
    """With the expected failures."""
    failed: dict = field(default_factory=dict)
    """By test name, a text that its failure has."""
    flaky: dict = field(default_factory=dict)
    """By name of a test that passes on a retry, a text that its first failure has."""
    prints: str = ""
    """A text in pytest's output, such as the reason of a failure that belongs to no test."""
    report: object = None
    """What the plugin's `read_report` finds."""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    name: str
    """Of its distribution."""
    also_installs: tuple = ()
    settings: str = ""
    """The body of pytest.ini."""
    files: dict
    """By path in the project. Names that start with `test_` or `__snapshots__` are in `tests/unit/`."""
    passing: Scenario
    failing: dict
    """Scenarios, by a name that can be a domain's."""
    read_report: Callable | None = None
    """Given the project's `out/` folder, returns what must be the same in every complete report."""
    controller: bool = False
    """pytest-xdist's controller has a part in its work, so it also runs as a session that pytest-xdist spreads."""
    gate: str = ""
    """The gate that gives its verdict under Tiercel. A gate judges a whole run, so each domain has a run of its own."""
    divisible: bool = True
    """Whether each file of the passing scenario can have a result of its own, which is then checked."""
    together: bool = False
    """Its tests ask to share a process, so what `pytest -n` makes of them by separating them is no excuse."""

    @property
    def scenarios(self):
        return {"passing": self.passing, **self.failing}
