"""`tiercel bench`."""

from __future__ import annotations

from pathlib import Path

import click

from tiercel.config.schema import MOST_SAMPLES, MOST_WARMUPS


@click.command()
@click.argument("cases", nargs=-1, metavar="[CASE]...")
@click.option("--samples", type=click.IntRange(1, MOST_SAMPLES), help="Timed runs of each command.")
@click.option("--warmups", type=click.IntRange(0, MOST_WARMUPS), help="Runs of each command before those.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for CASE.json and CASE.md; by default .tiercel/bench.",
)
def bench(cases: tuple[str, ...], out: Path | None, **counts: int | None) -> int:
    """Time the commands of the table's benchmarks against their opponents."""
    from tiercel.bench.run import bench
    from tiercel.graph.load import load

    return bench(load(), cases, out, {name: count for name, count in counts.items() if count is not None})
