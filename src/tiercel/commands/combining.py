"""Which flags of a command need others, and which cannot go together."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import click
from click.core import ParameterSource

from tiercel.errors import TiercelError

Rules = Mapping[str, Collection[str]]
OF_A_RUN = frozenset({
    "--allure", "--allure-dir", "--base", "--coverage-diff", "--coverage-driver", "--coverage-report", "--deploy-list",
    "--diagnose", "--fail-fast", "--fresh", "--job", "--junit", "--no-capture", "--resume", "--retries", "--view",
})  # fmt: skip
"""The flags of `tiercel test` that ask for something which only a run can give."""


def typed(context: click.Context) -> set[str]:
    """The flags on the command line, each by its long name."""
    return {
        max(option.secondary_opts if _is_negated(context, option) else option.opts, key=len)
        for option in context.command.params
        if isinstance(option, click.Option)
        and context.get_parameter_source(str(option.name)) is ParameterSource.COMMANDLINE
    }


def _is_negated(context: click.Context, option: click.Option) -> bool:
    return bool(option.secondary_opts) and not context.params[str(option.name)]


def check(given: set[str], *, needs: Rules | None = None, apart: Rules | None = None) -> None:
    """A flag in `needs` goes only with one of its own flags, and one in `apart` with none of them."""
    for one, needed in (needs or {}).items():
        if one in given and given.isdisjoint(needed):
            raise TiercelError(f"{one} needs {' or '.join(sorted(needed))}.")
    for one, others in (apart or {}).items():
        if one in given and (other := min(given.intersection(others), default=None)):
            raise TiercelError(f"{one} cannot go with {other}. Leave one of them out.")
