"""Adds pytest, pytest-xdist and coverage to an environment. It overrides as few pins as it can, and names those."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.version import Version

from tiercel.agent import log, oldest
from tiercel.config.packages import canonical
from tiercel.config.pins import parse_requirement
from tiercel.environments.indexes.client import Completed
from tiercel.environments.indexes.session import Session
from tiercel.environments.inputs import from_folders, site_of, versions
from tiercel.environments.interpreters import python_of
from tiercel.environments.requirements import without_hashes

TOOLS = {"pytest": oldest.PYTEST, "pytest-xdist": oldest.XDIST, "coverage": oldest.COVERAGE}
"""What every environment gets, each with the oldest version that will do."""
_OLDEST = TOOLS | {"pluggy": (1, 0)}
"""pytest brings pluggy, and accepts an older one than Tiercel's plugin does."""
_BOUNDS = {name: f"{name}>={oldest.spelt(version)}" for name, version in _OLDEST.items()}
_NEAREST_PYTEST = f"pytest<{oldest.PYTEST[0] + 1}"
"""Plugins and tests that were written for an older pytest are likeliest to work with this one."""
_MAY_BE_THEIR_FAULT = re.compile(r"No solution found|Failed to (?:download and )?build `[\w.-]+==")
_PROBE_SECONDS = 60


class Tools:
    """`check` raises the error for a uv that has failed."""

    def __init__(self, prefix: Path, indexes: Session, check: Callable[[Completed], None]) -> None:
        self._prefix, self._indexes, self._check = prefix, indexes, check
        self._overridden: dict[str, str] = {}

    def note(self) -> str:
        """Which pins gave way, and why. Empty if none did."""
        causes = [name for name in _OLDEST if name in self._overridden] or TOOLS
        needs = _listed([f"{name} {oldest.spelt(_OLDEST[name])}" for name in causes])
        changes = [f"{name} {change}" for name, change in self._overridden.items()]
        return f"{_listed(changes)}, since Tiercel needs at least {needs}" if changes else ""

    def install_with(self, arguments: Sequence[str], constraints: Iterable[str]) -> None:
        """Installs what the arguments ask for, and the tools. `constraints` are the lines that bind those arguments."""
        self._overridden = {}
        done = self._indexes.install([*arguments, *(_BOUNDS[name] for name in TOOLS)])
        if done.returncode and _MAY_BE_THEIR_FAULT.search(done.stderr):
            done = self._indexes.install([*arguments, f"--requirements={os.devnull}"])
        self._check(done)
        before, local = versions(self._prefix), {package.name for package in from_folders(self._prefix, self._prefix)}
        if any(
            Version(before.get(name, "0")) < Version(oldest.spelt(_OLDEST[name])) for name in _bound_by(before, local)
        ):
            held: dict[str, list[str]] = {}
            for line in constraints:
                if wanted := parse_requirement(without_hashes(line).removeprefix("-e ")):
                    held.setdefault(canonical(wanted.name), []).append(line)
            self._add(held | {name: [f"{name}=={version}"] for name, version in before.items()}, local)

    def _add(self, held: dict[str, list[str]], local: Collection[str]) -> None:
        """The environment is as the user's own tool would make it, and `held` keeps it so wherever that is possible."""
        wanted, before = [_BOUNDS[name] for name in _bound_by(held, local)], versions(self._prefix)
        indexes = self._indexes.without_choices(dated=True)
        if (free := _in_the_way(indexes, wanted, held, local)) is None:
            log.debug("the test tools may be too new for exclude-newer")
            indexes = self._indexes.without_choices(dated=False)
            free = _in_the_way(indexes, wanted, held, local) or set()
        if "pytest" in free and (fewer := _in_the_way(indexes, [*wanted, _NEAREST_PYTEST], held, local)):
            wanted, free = [*wanted, _NEAREST_PYTEST], fewer
        self._check(_install(indexes, wanted, held, free))
        if "pytest" in free:
            for plugin in self._outdated_plugins(local):
                now = held | {name: [f"{name}=={version}"] for name, version in versions(self._prefix).items()}
                newer = [*wanted, f"{canonical(plugin.name)}>{plugin.version}"]
                if more := _in_the_way(indexes, newer, now, local):
                    self._check(_install(indexes, newer, now, more))
                    free |= more
        after = versions(self._prefix)
        for name in sorted(free & held.keys() & after.keys(), key=lambda name: (name not in TOOLS, name)):
            if after[name] != (own := before.get(name) or _bound(held[name][0])):
                self._overridden[name] = f"{after[name]} in place of {own}"

    def _outdated_plugins(self, local: Collection[str]) -> list[Distribution]:
        """pytest's plugins that say that they cannot work with the new one, or that fail with it."""
        installed = distributions(path=[str(site_of(self._prefix))])
        plugins = [each for each in installed if _entry_points(each) and canonical(each.name) not in local]
        pytest = versions(self._prefix)["pytest"]
        are_sound = not plugins or self._works(name for plugin in plugins for name in _entry_points(plugin))
        return [
            plugin
            for plugin in plugins
            if _rules_out(plugin, pytest) or not (are_sound or self._works(_entry_points(plugin)))
        ]

    def _works(self, plugins: Iterable[str]) -> bool:
        """Whether an empty test passes with these plugins."""
        environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        command = [str(python_of(self._prefix)), "-I", "-m", "pytest", *(f"-p{name}" for name in plugins)]
        with TemporaryDirectory() as folder, log.suppress(subprocess.TimeoutExpired):
            Path(folder, "pytest.ini").touch()
            Path(folder, "test_probe.py").write_text("def test_probe(): pass\n", encoding="ascii")
            environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            done = subprocess.run(
                command, cwd=folder, env=environ, input=b"", capture_output=True, timeout=_PROBE_SECONDS, check=False
            )
            return not done.returncode
        return False


def _bound_by(present: Collection[str], local: Collection[str]) -> list[str]:
    """The packages that must be new enough. The workspace's own are taken as they are."""
    return [name for name in _OLDEST if (name in TOOLS or name in present) and name not in local]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _in_the_way(
    indexes: Session, wanted: list[str], held: Mapping[str, list[str]], local: Collection[str]
) -> set[str] | None:
    """The packages whose pins must give way, of which none can be spared. None if that does not help."""
    free: set[str] = set()
    while (tried := _install(indexes, wanted, held, free, "--dry-run")).returncode:
        named = set(re.findall(r"[a-z0-9][a-z0-9-]*", tried.stderr)).intersection(held).difference(free, local)
        if not (named and "No solution found" in tried.stderr):
            return None
        free |= named
    for name in sorted(free, key=lambda name: (name not in TOOLS, name)):
        if not _install(indexes, wanted, held, free - {name}, "--dry-run").returncode:
            free.remove(name)
    return free


def _install(
    indexes: Session, wanted: list[str], held: Mapping[str, list[str]], free: Collection[str], *options: str
) -> Completed:
    with TemporaryDirectory() as folder:  # a line may hold a password
        lines = (line for name, own in held.items() if name not in free for line in own)
        Path(folder, "held.txt").write_text("\n".join(lines), encoding="utf-8")
        Path(folder, "tools.txt").write_text("\n".join(["-c held.txt", *wanted]), encoding="utf-8")
        return indexes.install([f"--requirements={Path(folder, 'tools.txt')}", *options])


def _bound(line: str) -> str:
    wanted = parse_requirement(without_hashes(line))
    return str(wanted.specifier).removeprefix("==") if wanted and wanted.specifier else "the locked one"


def _entry_points(package: Distribution) -> list[str]:
    return [point.name for point in package.entry_points.select(group="pytest11")]


def _rules_out(plugin: Distribution, pytest: str) -> bool:
    required: Iterator[str] = (line for line in plugin.requires or () if "extra ==" not in line)
    bounds = (wanted.specifier for wanted in map(parse_requirement, required) if wanted and wanted.name == "pytest")
    return not all(bound.contains(pytest, prereleases=True) for bound in bounds)
