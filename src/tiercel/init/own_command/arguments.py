"""Reads the arguments of pytest, unittest and Django's test runner into a command."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tiercel.config.packages import find_sources, read_package
from tiercel.config.reading import text_of
from tiercel.init.own_command.model import UNKNOWN, OwnCommand

SITE_PACKAGES = "\u2048site-packages"
"""Stands for the folder that the package is installed in."""
# What Tiercel decides itself: workers, reports, output, and the choice of tests by an earlier run.
_LEFT_OUT_FLAG = re.compile(
    r"-[vqsxl]+|-r\w+|-n\w+|--(verbose|quiet|exitfirst|showlocals|no-header|no-summary|full-trace|lf|ff|nf|sw|pdb"
    r"|last-failed|failed-first|new-first|stepwise|cache-clear|no-cov|cov-append|no-cov-on-fail|self-contained-html"
    r"|disable-warnings|disable-pytest-warnings|testmon|looponfail)"
)
_LEFT_OUT_WITH_VALUE = re.compile(
    r"-[nr]|--(numprocesses|maxprocesses|dist|tb|color|capture|durations|durations-min|maxfail|basetemp|junit-?xml"
    r"|junit-prefix|html|cov-report|cov-context|splits|group|splitting-algorithm|shard-id|num-shards|alluredir)"
)
_TAKES_VALUE = re.compile(
    r"-[kmpoWc]|--(ignore|ignore-glob|deselect|rootdir|confcutdir|config-file|override-ini|cov|cov-config"
    r"|cov-fail-under|doctest-glob|import-mode|ds|dc)"
)
_LABEL = r"""["']([\w.]+)["']"""
_RUNS_NOTHING = ("--collect-only", "--co", "--version", "--help", "-h", "--fixtures", "--markers")
_OF_OUTPUT = re.compile(
    r"-[bcfq]|-v\d?|--(verbos\w+|quiet|buffer|failfast|no-?input|parallel|timing|[\w-]*color|keepdb)"
)
_OF_UNITTEST_WITH_VALUE = re.compile(
    r"-[vkpst]|--(verbosity|settings|pythonpath|testrunner|pattern|start-directory|top-level-directory|tag"
    r"|exclude-tag|configuration|durations)"
)


def read_pytest(command: OwnCommand, words: Sequence[str]) -> bool:
    """Returns whether the command runs tests, and names none that are not there."""
    targets: list[str] = []
    waiting = list(words)
    while waiting:
        word = waiting.pop(0)
        name, equals, value = word.partition("=") if word.startswith("--") else (word, "", "")
        if not word.startswith("-"):
            targets.append(word)
            continue
        if word in _RUNS_NOTHING:
            return False
        if word in ("--", "--pyargs") or _LEFT_OUT_FLAG.fullmatch(word):
            continue
        if not equals and waiting and not waiting[0].startswith("-"):
            is_known = _TAKES_VALUE.fullmatch(name) or _LEFT_OUT_WITH_VALUE.fullmatch(name)
            # Of a plugin's option, only its plugin knows whether a value follows.
            if is_known or not _places(command.folder, waiting[0], modules="--pyargs" in words):
                value = waiting.pop(0)
        command.reports_coverage |= name == "--cov"
        if not _LEFT_OUT_WITH_VALUE.fullmatch(name):
            add_option(command, name, value)
    command.is_special |= any("::" in target for target in targets)
    return _add_paths(command, targets, modules="--pyargs" in words)


def add_option(command: OwnCommand, name: str, value: str) -> None:
    """Adds one of pytest's options, with its paths as seen from the working folder."""
    value = value.replace(f"{SITE_PACKAGES}/", "").replace(f"{command.folder}/", "")
    value = "." if value == str(command.folder) else value
    if name in ("--cov", "--cov-config") and (not value or UNKNOWN in value):
        return
    if name == "--cov-config" and not (command.folder / value).is_file():
        return
    if UNKNOWN in name + value or os.path.isabs(value):
        command.dropped.append(f"the option {name.replace(UNKNOWN, '...')}")
        return
    if name == "--ignore":
        command.ignored.append(Path(os.path.normpath(command.folder / value)))
    words = [name] if not value else [f"{name}={value}"] if name.startswith("--") else [name, value]
    if len(words) > 1 or words[0] not in command.arguments:
        command.arguments += words


def read_unittest(command: OwnCommand, words: Sequence[str]) -> bool:
    """As `read_pytest`, for `python -m unittest` and for Django's `test`, which has the same options and more."""
    labels: list[str] = []
    tags: dict[str, list[str]] = {"--tag": [], "--exclude-tag": []}
    waiting = [word for word in words if word != "discover"]
    while waiting:
        name, equals, value = waiting.pop(0).partition("=")
        takes_value = _OF_UNITTEST_WITH_VALUE.fullmatch(name) and (name != "-v" or command.runner == "django")
        if not equals and waiting and (takes_value or re.fullmatch(r"\d+|auto", waiting[0])):
            value = waiting.pop(0)
        if not name.startswith("-") or name in ("-s", "--start-directory"):
            labels.append(value or name)
        elif UNKNOWN in value:
            command.dropped.append(f"the option {name}")
        elif name in ("-p", "--pattern"):
            command.arguments += ["-o", f"python_files={value}"]
        elif name == "-k":
            command.arguments += [name, value]
        elif name in ("--settings", "--configuration"):
            command.variables["DJANGO_SETTINGS_MODULE" if name == "--settings" else "DJANGO_CONFIGURATION"] = value
        elif name in ("-t", "--top-level-directory", "--pythonpath"):
            command.pythonpath.append(Path(os.path.normpath(command.folder / value)))
        elif name in tags:
            tags[name].append(value)
        elif not _OF_OUTPUT.fullmatch(name):
            command.dropped.append(f"the option {name}")
    # pytest-django turns tags into markers.
    clauses = [f"({' or '.join(tags['--tag'])})"] if tags["--tag"] else []
    if clauses := [*clauses, *(f"not {tag}" for tag in tags["--exclude-tag"])]:
        command.arguments += ["-m", " and ".join(clauses)]
    if command.runner == "django":
        _add_settings(command)
    return _add_paths(command, labels, modules=True)


def labels_in(script: str) -> list[list[str]]:
    """For each time that a script starts Django's runner, the labels that its text gives."""
    return [re.findall(_LABEL, listed) for listed in re.findall(r"run_tests\(\s*[\[(](.*)", script)] or [[]]


def _add_settings(command: OwnCommand) -> None:
    """Where neither the command nor its script names any, the settings are those for tests, or the only ones."""
    script = text_of(command.script) if command.script else ""
    if "DJANGO_SETTINGS_MODULE" in {*command.variables, *re.findall(r"\w+", script)} or "configure(" in script:
        return
    patterns = ("*/settings/test*.py", "*/test_settings.py", "*/settings_test*.py", "*/settings.py")
    if path := next((path for pattern in patterns for path in sorted(command.folder.glob(pattern))), None):
        command.variables["DJANGO_SETTINGS_MODULE"] = ".".join(path.relative_to(command.folder).with_suffix("").parts)


def _add_paths(command: OwnCommand, targets: list[str], *, modules: bool) -> bool:
    homes = [*command.pythonpath, *([command.script.parent] if command.script else ())]
    found = [_places(command.folder, target, homes, modules=modules) for target in targets]
    command.paths = [path for places in found for path in places]
    return bool(command.paths) or not targets


def _places(folder: Path, target: str, pythonpath: Sequence[Path] = (), *, modules: bool) -> list[Path]:
    """What an argument names in the checkout: as a path or a glob, or else as a module."""
    name = target.partition("::")[0]
    if name.startswith(SITE_PACKAGES):
        name, modules = name.removeprefix(f"{SITE_PACKAGES}/"), True
    if matches := [name] if os.path.exists(folder / name) else sorted(glob.glob(name, root_dir=folder)):
        return [Path(os.path.normpath(folder / match)) for match in matches]
    return list(_modules(name, [folder, *pythonpath]))[:1] if modules else []


def _modules(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    sources = find_sources(read_package(folders[0]))
    for top in (*folders, *sources, *(source.parent for source in sources)):
        stem = top / name.replace(".", "/")
        yield from filter(os.path.exists, (stem, Path(f"{stem}.py")))
