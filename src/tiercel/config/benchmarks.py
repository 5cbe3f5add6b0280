"""Checks the table's benchmarks."""

from __future__ import annotations

from pathlib import Path

from tiercel.config import paths, schema
from tiercel.config.names import check_name, check_variables
from tiercel.config.reading import TableError, subkey


def check_benchmarks(root: Path, table: schema.Table) -> None:
    for name, case in table.benchmarks.items():
        check_name(name, key := subkey("benchmarks", name))
        paths.inside(root, case.cwd, f"{key}.cwd")
        check_variables(case.set, f"{key}.set")
        for opponent in case.opponents:
            check_name(opponent, subkey(f"{key}.opponents", opponent))
        if name in case.opponents:
            raise TableError(subkey(f"{key}.opponents", name), "has the name of its benchmark. Give it another.")
