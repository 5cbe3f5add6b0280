"""What a package in the tree is called and what it requires, however it says so. Nothing of it is run."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from tiercel.changes.scan import parse
from tiercel.config import pins, poetry, reading
from tiercel.config.packages import Package, canonical, read_package
from tiercel.config.reading import read_ini, section, text_of
from tiercel.environments import requirements

MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
REQUIREMENTS = "requirements.txt"
# What PDM and Hatch write for the package's own folder.
_HERE = re.compile(r"file:/*\$\{PROJECT_ROOT\}|\{root:\w+\}")
_DIRECT = re.compile(r"(?:-e\s+)?([\w.-]+)\s*(?:\[[^\]]*\])?\s*@\s*(\S+)")
_FOLDER = re.compile(r"(?:(?:-e|--editable)[=\s]*)?(?:file:)?((?:\.\.?|[\w.-]+/[^\s\[;#]*))(?![^\s\[;#])")


class Need(NamedTuple):
    """One requirement of a package."""

    name: str
    is_optional: bool
    """True for an extra or a group."""
    place: Path | None = None
    """The folder or the archive that it is taken from, if the package says."""


def name_of(package: Package) -> str | None:
    from_script = (text for node in _setup_keyword(package.folder, "name") for text in _strings(node))
    name = (
        package.name or read_ini(package.folder / "setup.cfg").get("metadata", {}).get("name") or next(from_script, "")
    )
    return canonical(name) or None


def needs_of(package: Package) -> Iterator[Need]:
    """A package's requirements, except those from a named index, which are never the tree's."""
    folder, declared = package.folder, package.declared
    sources = {canonical(name): _listed(source) for name, source in section(declared, "tool", "uv", "sources").items()}
    of_poetry = section(declared, "tool", "poetry")
    tables = [section(of_poetry, "dependencies"), *poetry.groups(of_poetry).values()]
    for table in tables:
        for name, entry in table.items():
            sources.setdefault(canonical(name), []).extend(_listed(entry))
    lines = [(line, False) for line in _required_lines(package)]
    lines += [(line, True) for listed in optional_lists(declared) for line in listed]
    # Beside [project] dependencies, Poetry's table only says where those come from.
    for name, entry in () if package.has_dependencies else tables[0].items():
        lines.append((name, any(source.get("optional") for source in _listed(entry))))
    lines += [(name, True) for name in sources]
    for line, is_optional in lines:
        if required := requirement_name(line):
            found = sources.get(required, [])
            texts = [*(source.get("path") for source in found), _local_path(str(line))]
            places = (Path(os.path.normpath(folder / text)) for text in texts if isinstance(text, str))
            if not found or not all("index" in source or "source" in source for source in found):
                yield Need(required, is_optional, next(places, None))
    named = {requirement_name(line) for line, _ in lines}
    yield from (need for need in _in_requirements_file(folder) if need.name not in named)


def _in_requirements_file(folder: Path) -> Iterator[Need]:
    """What requirements.txt and the files that it includes list. pip takes a path from `folder`, where it runs."""
    files = requirements.included(f"-r {REQUIREMENTS}", folder, ("-r",))
    for line in (line for lines in files.values() for line in lines if requirements.option(line)[0] != "-r"):
        if local := _FOLDER.match(line):
            place = Path(os.path.normpath(folder / local[1]))
            yield Need(name_of(read_package(place)) or canonical(place.name), False, place)
        elif name := requirement_name(line.partition(" --")[0].strip()):
            text = _local_path(line)
            yield Need(name, False, Path(os.path.normpath(folder / text)) if text else None)


def files_to_build(package: Package) -> Iterator[Path]:
    """Its readme and its licence, which a build backend reads into the metadata."""
    project, of_poetry = section(package.declared, "project"), section(package.declared, "tool", "poetry")
    readmes = (project.get("readme"), section(project, "readme").get("file"), *reading.lines(of_poetry.get("readme")))
    for text in (*readmes, section(project, "license").get("file")) if package.buildable else ():
        if isinstance(text, str):
            yield package.folder / text


def optional_lists(document: dict[str, Any]) -> Iterator[list[Any]]:
    """Each extra and each group in a pyproject.toml."""
    tables = (
        section(document, "project", "optional-dependencies"),
        section(document, "dependency-groups"),
        section(document, "tool", "pdm", "dev-dependencies"),
    )
    of_uv = section(document, "tool", "uv").get("dev-dependencies")
    return (
        found for found in (of_uv, *(group for table in tables for group in table.values())) if isinstance(found, list)
    )


def requirement_name(line: object) -> str | None:
    """The package that a line requires, even if its URL has a tool's own placeholders."""
    direct = _DIRECT.match(line) if isinstance(line, str) else None
    return canonical(direct[1]) if direct else pins.name_of(line)


def _local_path(line: str) -> str | None:
    url = _HERE.sub(".", direct[2]) if (direct := _DIRECT.match(line)) else ""
    return unquote(url.removeprefix("file:").removeprefix("//")) if url.startswith(("file:", ".", "/")) else None


def _required_lines(package: Package) -> Iterator[object]:
    folder, declared = package.folder, package.declared
    yield from section(declared, "project").get("dependencies", ())
    if not package.dynamic_dependencies:
        return
    listed = read_ini(folder / "setup.cfg").get("options", {}).get("install_requires", "")
    named = section(declared, "tool", "setuptools", "dynamic", "dependencies").get("file", [])
    hook = section(declared, "tool", "hatch", "metadata", "hooks", "requirements_txt")
    files = [*([named] if isinstance(named, str) else named), *hook.get("files", ())]
    if listed.startswith("file:"):
        files += listed.removeprefix("file:").split(",")
    for node in _setup_keyword(folder, "install_requires"):
        # If the list is computed, any text in the script may be a requirement, or a file of them.
        texts = _strings(node if isinstance(node, ast.List | ast.Tuple) else parse(folder / "setup.py") or node)
        yield from texts
        files += (text for text in texts if text.endswith((".txt", ".in")))
    for text in (listed, *(text_of(folder / name.strip()) for name in files)):
        yield from reading.lines(text)


def _setup_keyword(folder: Path, name: str) -> Iterator[ast.expr]:
    script = parse(folder / "setup.py")
    calls = (node for node in (ast.walk(script) if script else ()) if isinstance(node, ast.Call))
    setups = (call for call in calls if ast.unparse(call.func).endswith("setup"))
    return (keyword.value for call in setups for keyword in call.keywords if keyword.arg == name)


def _strings(top: ast.AST) -> list[str]:
    return [node.value for node in ast.walk(top) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _listed(entry: object) -> list[dict[str, Any]]:
    return [item if isinstance(item, dict) else {} for item in (entry if isinstance(entry, list) else [entry])]
