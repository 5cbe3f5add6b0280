"""`--changed`, `--print`, `--watch`, `--python` and `--variant`. They choose a command's selectors before it runs."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from tiercel.commands import combining
from tiercel.errors import TiercelError
from tiercel.graph.cells import AXES

_CHANGED_HELP = "Run what uncommitted changes select; with REF, all since the merge base, for the patch gate too."
_NO_REF = "(no ref)"
_APART = {
    "--watch": {"--list", "--graph", "--resume", "--pick", "--job", "--deploy-list", "--dashboard"},
    "--changed": {"--resume", "--pick"},
}
_SHAPE_A_SELECTOR = {"--changed", "--print", "--python", "--variant"}


def cell_options() -> list[click.Parameter]:
    return [
        click.Option(["--python"], multiple=True, metavar="VERSION", help="Of the listed Pythons, only this one."),
        click.Option(["--variant"], multiple=True, metavar="NAME", help="Of the variants, only this, or default."),
    ]


def take_cells(chosen: dict[str, Any]) -> list[str]:
    """Takes the values of `cell_options` out, and gives them as selectors."""
    return [f"{axis}={value}" for axis in AXES for value in chosen.pop(axis) or ()]


class Changing(click.Command):
    """A command with these options. Its callback gets none of them, only other `selectors` and a `base`."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._own = [
            click.Option(["--changed"], is_flag=False, flag_value=_NO_REF, metavar="[REF]", help=_CHANGED_HELP),
            click.Option(["--print"], is_flag=True, help="With --changed: write the selector, and run nothing."),
            click.Option(["--watch"], is_flag=True, help="Run again what each save affects, until Ctrl+C."),
            # How --watch starts each of its runs, with the projects that need not run again.
            click.Option(["--watched-without"], hidden=True),
        ]
        self.params[1:1] = [*self._own, *cell_options()]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        rest = super().parse_args(ctx, args)
        ctx.meta.update({str(option.name): ctx.params.pop(str(option.name)) for option in self._own})
        ctx.params["selectors"] = (*(ctx.params["selectors"] or ()), *take_cells(ctx.params))
        return rest

    def invoke(self, ctx: click.Context) -> Any:
        ref, without = ctx.meta["changed"], ctx.meta["watched_without"]
        _check(ctx)
        if ctx.meta["watch"] and without is None:
            from tiercel.runner.watch import watch

            reports = ctx.params["coverage_report"]
            written = [ctx.params["junit"], *(one.partition(":")[2] for one in reports)]
            arguments = [*ctx.meta["arguments"], "--", *ctx.obj]
            return watch(arguments, ctx.params["selectors"], filter(None, written), as_json=ctx.params["as_json"])
        if ref is not None or without:
            from tiercel.changes.choose import choose
            from tiercel.output.terminal import Terminal

            since = "HEAD" if ref == _NO_REF else ref
            done = (without or "").split(",")
            selectors, note = choose(ctx.params["selectors"], Path.cwd(), since, done, gated=ctx.params["coverage"])
            if note:
                Terminal(sys.stderr).say("Changed", note)
            if ctx.meta["print"]:
                print(*selectors, sep="\n")
                return 0
            ctx.params["selectors"] = selectors
            if ref not in (None, _NO_REF) and not ctx.params["base"]:
                ctx.params["base"] = ref
        return super().invoke(ctx)


def _check(ctx: click.Context) -> None:
    if ctx.meta["changed"] == "":
        raise TiercelError("--changed was given an empty REF. Name a branch or a commit, or leave it out.")
    given = combining.typed(ctx) | ({"pytest's arguments"} if ctx.obj else set())
    combining.check(given, needs={"--print": ["--changed"]}, apart=_APART | {"--print": given - _SHAPE_A_SELECTOR})
