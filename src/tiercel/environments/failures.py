"""What is said when uv cannot make an environment."""

from __future__ import annotations

import re
from pathlib import Path

from tiercel.config.reading import has_bom
from tiercel.environments.recipe import Recipe
from tiercel.errors import TiercelError
from tiercel.tree import relative

_SHOWN_LINES = 25


def log_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.log")


def stale_lock(recipe: Recipe) -> TiercelError:
    return TiercelError(
        f"{recipe.lock} is out of date: it does not match the pyproject.toml files. "
        "Run `uv lock`, and commit the result."
    )


def not_installed(project: str, recipe: Recipe, said: str, folder: Path, root: Path) -> TiercelError:
    """Leaves all that uv `said` beside the environment's folder."""
    log_of(folder).write_text(said, encoding="utf-8")
    lines = [line for line in said.splitlines() if line.strip() and not line.startswith("Using ")]
    # A backend's traceback says nothing that its last line does not.
    lines = [line for line in lines if not re.match(r"\s*Traceback \(most|\s+File \"", line)]
    shown = lines if len(lines) <= _SHOWN_LINES else [*lines[:3], "...", *lines[4 - _SHOWN_LINES :]]
    manifest = relative(root / (recipe.package or ".") / "pyproject.toml", root)
    held = folder / "constraints.txt"
    constrained = "No solution found" in said and held.is_file()
    if "TOMLDecodeError" in said and has_bom(root / manifest):
        return TiercelError(
            f"The package of {project} cannot be built: its build backend refuses the byte-order mark at the start "
            f"of {manifest}, as it would under pip. Save the file as UTF-8 without one."
        )
    return TiercelError(
        f"The environment of {project} could not be installed. uv says:\n"
        + "".join(f"  {line}\n" for line in shown)
        + f"Mend the package or requirement that it names, in {manifest} or under env in the table. "
        + (f"What the lock and the workspace's packages demand is in {relative(held, root)}. " if constrained else "")
        + f"The whole output is in {relative(log_of(folder), root)}."
    )
