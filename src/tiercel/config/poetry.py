"""Poetry's dependency groups, as requirements that uv can install."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CLAUSE = re.compile(r"(\^|~=|~|[<>=!]=|[<>=])?\s*v?(\d[\w.*+!-]*)")


def groups(poetry: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """From `[tool.poetry]`: each group's dependencies, with those of the groups that it includes."""
    declared = {name: group for name, group in poetry.get("group", {}).items() if isinstance(group, dict)}

    def flat(name: str, seen: frozenset[str]) -> dict[str, Any]:
        group = declared.get(name, {})
        included = [flat(other, seen | {other}) for other in group.get("include-groups", ()) if other not in seen]
        return {key: value for table in (*included, group.get("dependencies", {})) for key, value in table.items()}

    found = {name: flat(name, frozenset({name})) for name in declared}
    if "dev-dependencies" in poetry:
        found["dev"] = poetry["dev-dependencies"] | found.get("dev", {})
    return found


def requirements(dependencies: dict[str, Any], folder: Path) -> list[tuple[str, ...]]:
    """The dependencies, each as arguments of `uv pip install`. Paths are taken from `folder`."""
    return [
        _requirement(name, entry if isinstance(entry, dict) else {"version": entry}, folder)
        for name, declared in dependencies.items()
        for entry in (declared if isinstance(declared, list) else [declared])
        if name != "python" and not (isinstance(entry, dict) and entry.get("optional"))
    ]


def _requirement(name: str, declared: dict[str, Any], folder: Path) -> tuple[str, ...]:
    extras = f"[{','.join(declared['extras'])}]" if declared.get("extras") else ""
    if "path" in declared:
        place = f"./{(folder / declared['path']).as_posix()}{extras}"
        return ("-e", place) if declared.get("develop") else (place,)
    if "git" in declared:
        url = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", declared["git"])
        revision = next((f"@{declared[key]}" for key in ("rev", "tag", "branch") if key in declared), "")
        below = f"#subdirectory={declared['subdirectory']}" if "subdirectory" in declared else ""
        wanted = f" @ git+{url}{revision}{below}"
    elif "url" in declared:
        wanted = f" @ {declared['url']}"
    else:
        wanted = _spanning(_alternatives(str(declared.get("version", "*"))))
    return (f"{name}{extras}{wanted}" + (f" ; {where}" if (where := marker(declared)) else ""),)


def specifiers(constraint: str) -> tuple[str, ...]:
    """Each alternative of a constraint, as PEP 440 spells it."""
    return tuple(",".join(map("".join, bounds)) for bounds in _alternatives(constraint))


def _spanning(alternatives: list[list[tuple[str, str]]]) -> str:
    """A requirement cannot say "or", so it runs from the lowest alternative to the highest: a lock may hold either."""
    if len(alternatives) == 1:
        return ",".join(map("".join, alternatives[0]))

    def numbers(bound: tuple[str, str]) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", bound[1])]

    ends = []
    for operators, outermost in (((">", ">="), min), (("<", "<="), max)):
        limits = [[bound for bound in map(_closed(operators), own) if bound[0] in operators] for own in alternatives]
        if all(limits):
            ends.append("".join(outermost((bound for own in limits for bound in own), key=numbers)))
    return ",".join(ends)


def _closed(operators: tuple[str, str]) -> Callable[[tuple[str, str]], tuple[str, str]]:
    """Gives the lower or the upper end of a bound such as `==1.2`, `==1.*` or `~=1.2`."""

    def end(bound: tuple[str, str]) -> tuple[str, str]:
        operator, version = bound
        if operator not in ("==", "~="):
            return bound
        if operators[0] == ">" or not (operator == "~=" or version.endswith(".*")):
            return operators[1], version.removesuffix(".*")
        *series, last = version.split(".")[:-1]
        return "<", ".".join([*series, str(int(last) + 1)])

    return end


def marker(declared: dict[str, Any]) -> str:
    """Where a dependency applies; empty if everywhere."""
    markers = [f"({marker})" for marker in (_python(declared.get("python", "*")), declared.get("markers")) if marker]
    markers += [f'sys_platform == "{declared["platform"]}"'] if "platform" in declared else []
    return " and ".join(markers)


def _python(constraint: str) -> str:
    def bounded(operator: str, version: str) -> str:
        variable = "python_full_version" if version.removesuffix(".*").count(".") > 1 else "python_version"
        return f'{variable} {operator} "{version}"'

    alternatives = filter(None, _alternatives(constraint))
    return " or ".join(" and ".join(bounded(*bound) for bound in bounds) for bounds in alternatives)


def _alternatives(constraint: str) -> list[list[tuple[str, str]]]:
    return [
        [bound for clause in _CLAUSE.findall(alternative) for bound in _bounds(*clause)]
        for alternative in re.split(r"\|\|?", constraint)
    ]


def _bounds(operator: str, version: str) -> list[tuple[str, str]]:
    if operator not in ("^", "~"):
        return [("==" if operator in ("", "=") else operator, version)]
    numbers = [int(part) for part in re.split(r"[^\d.]", version)[0].split(".") if part]
    last = len(numbers) - 1
    held = min(1, last) if operator == "~" else next((at for at, number in enumerate(numbers) if number), last)
    return [(">=", version.removesuffix(".*")), ("<", ".".join(map(str, [*numbers[:held], numbers[held] + 1])))]
