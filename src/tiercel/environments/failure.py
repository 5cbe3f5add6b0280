"""The error for an install that uv could not finish."""

from __future__ import annotations

import re
from pathlib import Path

from tiercel.config.reading import has_bom
from tiercel.environments.recipe import Recipe
from tiercel.errors import TiercelError
from tiercel.tree import relative

_SHOWN_LINES = 25


def failure(project: str, recipe: Recipe, output: str, folder: Path, root: Path) -> TiercelError:
    """All of uv's `output` is left beside the environment's folder."""
    whole = folder.with_name(f"{folder.name}.log")
    whole.write_text(output, encoding="utf-8")
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("Using ")]
    # A backend's traceback says nothing that its last line does not.
    lines = [line for line in lines if not re.match(r"\s*Traceback \(most|\s+File \"", line)]
    shown = lines if len(lines) <= _SHOWN_LINES else [*lines[:3], "...", *lines[4 - _SHOWN_LINES :]]
    manifest = relative(root / (recipe.package or ".") / "pyproject.toml", root)
    constraints_file = folder / "constraints.txt"
    constrained = "No solution found" in output and constraints_file.is_file()
    if "TOMLDecodeError" in output and has_bom(root / manifest):
        return TiercelError(
            f"The package of {project} cannot be built: its build backend refuses the byte-order mark at the start "
            f"of {manifest}, as it would under pip. Save the file as UTF-8 without one."
        )
    demands = f"What the lock and the workspace's packages demand is in {relative(constraints_file, root)}. "
    if recipe.pinned_by:
        demands += f"If {recipe.pinned_by[0]} is out of date, make it again. "
    return TiercelError(
        f"The environment of {project} could not be installed. uv says:\n"
        + "".join(f"  {line}\n" for line in shown)
        + f"Mend the package or requirement that it names, in {manifest} or under env in the table. "
        + (demands if constrained else "")
        + f"The whole output is in {relative(whole, root)}."
    )
