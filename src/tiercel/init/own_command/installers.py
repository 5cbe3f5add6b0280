"""What `pip install`, `uv sync`, `poetry install` and `pdm install` put into an environment."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from tiercel.config.packages import Package, canonical, read_package, workspace_globs
from tiercel.config.pins import name_of
from tiercel.config.reading import lines, section
from tiercel.init.own_command.model import UNKNOWN, Installed

_WITH_VALUE = re.compile(
    r"-[rceifpEGCP]|--(requirements?|constraints?|editable|group|only-group|no-group|extra|no-extra|extras|package"
    r"|project|directory|python|with|with-requirements|with-editable|without|only|index|index-url|extra-index-url"
    r"|default-index|index-strategy|find-links|resolution|prerelease|exclude-newer|env-file|no-binary|only-binary"
    r"|upgrade-strategy|upgrade-package|reinstall-package|no-install-package|progress-bar|config-settings|cache-dir"
    r"|timeout|retries|trusted-host|link-mode|color|torch-backend|override|overrides|from)"
)
# What drives the installation or uploads its results, and is no part of what the tests need.
_DRIVERS = ("pip", "uv", "wheel", "poetry", "pdm", "hatch", "pipenv", "tox", "nox", "coveralls", "codecov")


class Options:
    """The options of an installer's command line, and its other words."""

    def __init__(self, words: Sequence[str], *, until_command: bool = False) -> None:
        self._given: list[tuple[str, str]] = []
        self.others: list[str] = []
        waiting = list(words)
        while waiting:
            word = waiting.pop(0)
            if not word.startswith("-"):
                self.others += [word, *waiting] if until_command else [word]
                waiting = [] if until_command else waiting
            elif attached := re.fullmatch(r"(--[\w-]+)=(.*)|(-[rceEG])(.+)", word):
                self._given.append((attached[1] or attached[3], attached[2] or attached[4] or ""))
            else:
                self._given.append((word, waiting.pop(0) if waiting and _WITH_VALUE.fullmatch(word) else ""))

    def has(self, *names: str) -> bool:
        return bool(self.values(*names))

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self._given if name in names]

    def names(self, *names: str) -> list[str]:
        """The values, of which each may list several."""
        return [canonical(name) for value in self.values(*names) for name in re.findall(r"[^\s,]+", value)]


def pip_install(installed: Installed, folder: Path, options: Options) -> None:
    package = read_package(folder)
    for file in options.values("-r", "--requirement", "--requirements"):
        if file == "pyproject.toml":
            installed.add_package(folder, _extras(package, options))
        else:
            add_requirement(installed, folder, f"-r {shlex.quote(file)}")
    for file in options.values("-c", "--constraint", "--constraints"):
        add_requirement(installed, folder, f"-c {shlex.quote(file)}")
    for wanted in (*options.values("-e", "--editable"), *options.others):
        if name_of(wanted) not in _DRIVERS:
            add_requirement(installed, folder, wanted)
    for manifest, _, group in (value.rpartition(":") for value in options.values("--group")):
        installed.groups.append(((folder / manifest).parent if manifest else folder, group))


def add_requirement(installed: Installed, folder: Path, line: str) -> None:
    """`line` is as in a requirements file. A wheel that was built just before stands for the package itself."""
    place, _, named = re.sub(r"^(-e|--editable)[\s=]*", "", line).strip("\"'").partition("[")
    extras = re.findall(r"[\w.-]+", named.partition("]")[0])
    is_local = place.startswith((".", "/")) or "/" in place or line.startswith("-e")
    if UNKNOWN in line:
        installed.unread.append(line.replace(UNKNOWN, "..."))
    elif re.match(r"(\./)?dist/", place):
        installed.add_package(folder, extras)
    elif glob.has_magic(place) and is_local and not place.startswith("-") and "://" not in place:
        matches = sorted(glob.glob(os.path.join(place, ""), root_dir=folder))
        installed.unread += [] if matches else [line]
        for match in matches:
            installed.add_package((folder / match).resolve(), extras)
    elif is_local and not place.startswith("-") and (folder / place).is_dir():
        installed.add_package((folder / place).resolve(), extras)
    else:
        installed.requirements.append((folder, line))


def uv_sync(installed: Installed, folder: Path, options: Options, members: Mapping[str, Path]) -> None:
    """Also for `uv run`, which syncs first. `members` are the repository's packages by name."""
    for line in options.values("--with", "--with-editable"):
        add_requirement(installed, folder, line)
    for file in options.values("--with-requirements"):
        add_requirement(installed, folder, f"-r {shlex.quote(file)}")
    home = _project(folder.joinpath(*options.values("--project")).resolve())
    if home is None or options.has("--no-sync", "--no-project"):
        return
    chosen = [members[name] for name in options.names("--package") if name in members] or [home]
    if options.has("--all-packages") or (workspace_globs(home)[0] and chosen == [home] and not read_package(home).name):
        chosen = [home, *(member for member in members.values() if member != home)]
    for package in map(read_package, chosen):
        installed.add_package(package.folder, _extras(package, options))
        groups = package.groups if options.has("--all-groups") else default_groups(package)
        groups = [] if options.has("--no-default-groups", "--only-group", "--only-dev") else sorted(groups)
        groups += [*options.names("--group", "--only-group"), *(["dev"] if options.has("--dev", "--only-dev") else ())]
        left_out = [*options.names("--no-group"), *(["dev"] if options.has("--no-dev") else ())]
        installed.groups += ((package.folder, name) for name in groups if name in package.groups - {*left_out})


def default_groups(package: Package) -> list[str]:
    """Those that `uv run` installs."""
    named = section(package.declared, "tool", "uv").get("default-groups", ["dev"])
    return sorted(package.groups if named == "all" else package.groups.intersection(map(canonical, lines(named))))


def poetry_groups(package: Package) -> list[str]:
    """Those that `poetry install` installs: all but the optional ones."""
    declared = section(package.declared, "tool", "poetry", "group")
    optional = {canonical(name) for name in declared if section(declared, name).get("optional")}
    return sorted(package.groups - optional)


def poetry_install(installed: Installed, folder: Path, options: Options) -> None:
    if home := _project(folder.joinpath(*options.values("-C", "-P", "--directory", "--project")).resolve()):
        package = read_package(home)
        groups = options.names("--only") or [*poetry_groups(package), *options.names("--with")]
        groups = sorted(package.groups) if options.has("--all-groups") else groups
        installed.add_package(home, _extras(package, options))
        installed.groups += ((home, name) for name in groups if name in package.groups - {*options.names("--without")})


def pdm_install(installed: Installed, folder: Path, options: Options) -> None:
    """PDM takes every development group, unless some are named. A name may also be that of an extra."""
    if home := _project(folder):
        package, named = read_package(home), options.names("-G", "--group", "--with")
        own = section(package.declared, "tool", "pdm", "dev-dependencies")
        known = {*package.groups, *map(canonical, own)}
        groups = (known.intersection(named) or known) - {*options.names("--without")}
        installed.add_package(home, [name for name in sorted(package.extras or ()) if {name, ":all"} & {*named}])
        installed.groups += ((home, name) for name in sorted(groups & package.groups))
        for line in (line for name in own if canonical(name) in groups for line in lines(own[name])):
            add_requirement(
                installed, home, re.sub(r"(?:[\w.-]+ *@ *)?file:///\$\{PROJECT_ROOT\}([^#]*).*", r".\1", line)
            )


def _extras(package: Package, options: Options) -> list[str]:
    every = package.extras or map(canonical, section(package.declared, "tool", "poetry", "extras"))
    named = sorted(every) if options.has("--all-extras") else options.names("--extra", "--extras", "-E")
    return [name for name in named if name not in options.names("--no-extra")]


def _project(folder: Path) -> Path | None:
    return next((home for home in (folder, *folder.parents) if (home / "pyproject.toml").is_file()), None)
