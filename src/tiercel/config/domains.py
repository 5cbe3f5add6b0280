"""Domains: those of the table, then those that the tests folder or a project's `paths` imply."""

from __future__ import annotations

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from msgspec import structs

from tiercel.config import paths, schema
from tiercel.config.model import LEVELS, Domain
from tiercel.config.names import check_known, check_name, check_variables, is_name
from tiercel.config.reading import TableError, subkey
from tiercel.tree import within


def is_selector_word(name: str) -> bool:
    return name in ("all", "none", *LEVELS) or name.isdigit()


def domain_name(package: str) -> str:
    name = re.sub(r"\W+", "-", package.lower()).strip("-")[:70] or "package"
    return f"{name}-package" if is_selector_word(name) else name


def overlay(root: Path, base: schema.Env, own: schema.Env, key: str) -> schema.Env:
    """`own` over `base`, key by key; the variables in `set` one by one."""
    for text in own.pythonpath or ():
        paths.existing(root, text, f"{key}.pythonpath")
    paths.expand(root, own.build_inputs or (), f"{key}.build-inputs")
    check_variables(own.set or (), f"{key}.set")
    changes = {name: value for name, value in structs.asdict(own).items() if value is not None}
    return structs.replace(base, **changes | {"set": (base.set or {}) | (own.set or {})})


def domains(root: Path, table: schema.Table, tests: Path | None, exclude: set[Path]) -> dict[str, Domain]:
    sections = dict(table.domains)
    for entry in sorted(tests.iterdir()) if tests else ():
        conventional = any((entry / level).is_dir() for level in LEVELS) and not within(entry, exclude)
        if conventional and is_name(entry.name) and not is_selector_word(entry.name):
            sections.setdefault(entry.name, schema.Domain())
    for project, section in table.projects.items():
        if section.paths or section.delegate or section.sweep:
            sections.setdefault(project.partition(":")[0], schema.Domain())

    env = overlay(root, schema.Env(), table.env, "env")
    found = {name: _domain(root, name, section, tests, env) for name, section in sections.items()}
    _check_uses(found)
    return found


def _domain(root: Path, name: str, section: schema.Domain, tests: Path | None, env: schema.Env) -> Domain:
    key = subkey("domains", name)
    check_name(name, key)
    if is_selector_word(name):
        raise TableError(key, f'cannot be a domain: the selector "{name}" means something else. Rename it.')
    home, levels = root, tests / name if tests else None
    if section.root is not None:
        home = paths.folder(root, section.root, f"{key}.root")
        if home != root or not (levels and levels.is_dir()):
            levels = paths.tests_folder(home) or levels
    sources = paths.expand(root, section.sources, f"{key}.sources")
    return Domain(
        name=name,
        root=home,
        tests=levels,
        sources=tuple(path.resolve() for path in sources),
        uses=section.uses,
        env=overlay(root, env, section.env, f"{key}.env"),
    )


def _check_uses(found: dict[str, Domain]) -> None:
    for domain in found.values():
        for used in domain.uses:
            check_known(used, found, f"domains.{domain.name}.uses", "a domain")
    try:
        TopologicalSorter({domain.name: domain.uses for domain in found.values()}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"forms a cycle: {' -> '.join(cycle)}. Give what they share a domain of its own."
        raise TableError(f"domains.{cycle[0]}.uses", problem) from None
