"""The flags that several commands share, and the rules on which flags can go together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click
from click.core import ParameterSource

from tiercel.config.options import EFFECTS, Driver, Options, check_values, flag
from tiercel.coverage.formats import FORMATS
from tiercel.errors import TiercelError
from tiercel.graph.cells import AXES

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., Any])
Rules = Mapping[str, Collection[str]]
PYTEST_ARGS = flag("pytest_args")
NO_REF = "(no ref)"


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator that adds all these flags, in this order."""

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


footprint = click.option(
    "--footprint", metavar="NAME", help="safe (the default), balanced, auto, ci, or one from the table."
)
env = click.option(
    "--env",
    type=click.Choice(["isolated", "current"]),
    default="isolated",
    help="Test in virtualenvs that Tiercel makes, or in the active interpreter as it is.",
)
driver = click.option(
    "--coverage-driver",
    type=click.Choice(get_args(Driver)),
    default="auto",
    help="What measures coverage. auto takes the fastest that is exact here.",
)
execution = together(
    driver,
    footprint,
    env,
    click.option(
        "--batch-timeout", type=float, metavar="MINUTES", help="Stop a batch that takes longer, and show where it was."
    ),
)
cells = together(
    click.option("--python", multiple=True, metavar="VERSION", help="Of the listed Pythons, only this one."),
    click.option("--variant", multiple=True, metavar="NAME", help="Of the variants, only this, or default."),
)
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Put one line of JSON on stdout, and the rest on stderr."
)
junit = click.option("--junit", type=click.Path(dir_okay=False), help="Copy the run's junit.xml here.")
gates_and_reports = together(
    click.option("--base", metavar="REF", help="Judge the lines changed since the merge base with REF."),
    click.option(
        "--coverage-report",
        multiple=True,
        metavar="FORMAT[:PATH]",
        help=f"Also write one of {', '.join(FORMATS)}; without PATH, to stdout. Repeatable.",
    ),
    click.option(
        "--coverage-diff",
        is_flag=False,
        flag_value="",
        metavar="[REF]",
        help="Narrow those reports to the lines changed since REF (default: the base, else HEAD).",
    ),
)
durations = click.option(
    "--durations",
    type=click.Path(dir_okay=False),
    help="The file that balances shards, which the merge updates (default: .tiercel/durations.json).",
)
allure = together(
    click.option("--allure", is_flag=True, help="Write the results for Allure, into allure-results/."),
    click.option("--allure-dir", type=click.Path(file_okay=False), help="Write them into this folder."),
)


def changed(about: str) -> Callable[[F], F]:
    return click.option("--changed", is_flag=False, flag_value=NO_REF, metavar="[REF]", help=about)


watch = together(
    click.option("--watch", is_flag=True, help="Run again what each save affects, until Ctrl+C."),
    click.option("--watched-without", hidden=True),  # marks each run of --watch, and lists the projects to leave out
)


def changed_since(chosen: Mapping[str, Any]) -> str | None:
    """What `--changed` compares with, if it was given."""
    if chosen["changed"] == "":
        raise TiercelError("--changed was given an empty REF. Name a branch or a commit, or leave it out.")
    return "HEAD" if chosen["changed"] == NO_REF else chosen["changed"]


def options_from(chosen: Mapping[str, Any], **overrides: Any) -> Options:
    """The `Options` among click's parameters, with their values checked."""
    options = Options(**{name: value for name, value in chosen.items() if name in EFFECTS} | overrides)
    check_values(options)
    return options


def measuring_options_from(chosen: Mapping[str, Any]) -> Options:
    """For a command that cannot do without coverage."""
    if chosen["coverage_driver"] == "nothing":
        name = click.get_current_context().command_path.partition(" ")[2]
        raise TiercelError(f"{name} needs a driver that measures. Leave out --coverage-driver nothing.")
    return options_from(chosen)


def selectors_from(chosen: Mapping[str, Any]) -> tuple[str, ...]:
    """The selectors, and `--python` and `--variant` written as selectors."""
    return (*chosen["selectors"], *(f"{axis}={value}" for axis in AXES for value in chosen[axis]))


def complete_selector(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """The `shell_complete` of a parameter that takes selectors."""
    from tiercel.commands.completion import selector_completions

    return selector_completions(typed)


def typed(context: click.Context) -> set[str]:
    """The flags on the command line, each by its long name."""
    found = set()
    for option in context.command.params:
        name = str(option.name)
        if isinstance(option, click.Option) and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            is_negated = option.secondary_opts and not context.params[name]
            found.add(max(option.secondary_opts if is_negated else option.opts, key=len))
    return found


def check(given: set[str], *, needs: Rules | None = None, apart: Rules | None = None) -> None:
    """A flag in `needs` goes only with one of the flags listed for it, and a flag in `apart` with none of them."""
    for name, needed in (needs or {}).items():
        if name in given and given.isdisjoint(needed):
            raise TiercelError(f"{name} needs {' or '.join(sorted(needed))}.")
    for name, others in (apart or {}).items():
        if name in given and (other := min(given.intersection(others), default=None)):
            raise TiercelError(f"{name} cannot go with {other}. Leave one of them out.")
