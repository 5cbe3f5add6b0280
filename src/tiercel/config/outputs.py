"""Where Tiercel writes in a workspace, and which of the files there are its own.

`coverage/`, `dist/`, `public/` and `allure-results/` can also hold the user's files, which count like any others.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path

import msgspec

from tiercel import files, git
from tiercel.agent import log
from tiercel.config.packages import Package, canonical, find_sources
from tiercel.config.reading import section
from tiercel.tree import relative

RECORD = "report.json"
"""Marks a report's folder as Tiercel's. So do the markers and manifests below, each in its kind of folder."""
SHARED = ("lcov.info", "coverage-final.json", ".coverage")
"""The files beside the reports that other tools read."""
REQUESTED_MARKER = "tiercel.json"
ALLURE_MARKER = ".tiercel"
ALLURE_RESULT = re.compile(r"(?:shard(\d+)of(\d+)-)?[-0-9a-f]{36}-(?:result\.json|attachment\.txt)")
_EVIDENCE = ("baseline-evidence.json", "baseline-evidence.md")
ARTIFACT_MANIFEST = "tiercel-manifest.json"
SITE_MANIFEST = "manifest.json"
_REQUESTED = "requested.json"
_OTHER_FOLDERS = ("htmlcov", "coverage-reports")
"""setuptools takes neither for a package."""


def reports_folder(package: Package, *, has_config: bool = False) -> tuple[str, str]:
    """The folder for reports where the configuration names none, and why it is not `coverage`.

    One that holds a report stays in use. With a configuration, `init` has looked already and CI may count on
    `coverage/`, so other files there move the reports only if git tracks them and a run would replace them.
    """
    root, usual = package.folder, package.folder / "coverage"
    why = _why_unsafe(package, "coverage")
    if not why and (replaced := _users_files(usual)):
        why = f"a run would replace coverage/{replaced[0]}"
    if not why and (has_config or holds_report(usual)):
        return "coverage", ""
    if not why and not _is_free(usual):
        why = "coverage/ is taken"
    if used := next((name for name in _OTHER_FOLDERS if _is_in_use(root / name)), None):
        return used, why or "earlier reports are there"
    if not why:
        return "coverage", ""
    others = chain(_OTHER_FOLDERS, (f"coverage-reports-{number}" for number in count(2)))
    return next(name for name in others if _is_free(root / name) or _is_in_use(root / name)), why


def sites_folder(package: Package) -> str:
    """The folder that holds each client's site."""
    return "public-docs" if _why_unsafe(package, "public") else "public"


def breaks_build(package: Package) -> bool:
    """Whether setuptools would take a new top-level folder for a package."""
    if package.buildable or not package.name or "package" in section(package.declared, "tool", "uv"):
        return package.discovers_packages
    # With no build system, pip and `uv build` use setuptools, which builds a lone package of any name.
    as_built = msgspec.structs.replace(package, buildable="project" in package.declared)
    return as_built.discovers_packages and len(find_sources(package)) == 1


def _why_unsafe(package: Package, name: str) -> str:
    """What a top-level folder of Tiercel's with this name would break, if anything."""
    root, folder = package.folder, package.folder / name
    if breaks_build(package):
        return f"setuptools would take {name}/ for a second package"
    if os.path.lexists(folder) and not folder.is_dir():
        return f"{name} is a file"
    if _holds_python(folder):
        return f"{name}/ holds Python code"
    modules = (root / f"{name}.py", *(root / top / end for top in ("src", "lib") for end in (name, f"{name}.py")))
    if canonical(package.name or "") == name or any(map(os.path.exists, modules)):
        return f"{name}/ could hide the module {name}"
    return ""


def _holds_python(folder: Path) -> bool:
    """Whether it has Python files at its top or one level down, as a package does and a report does not."""
    entries = [entry for entry in _entries(folder) if not is_marked(entry, RECORD)]
    return any(path.suffix == ".py" for entry in entries for path in (entry, *_entries(entry)))


def holds_report(folder: Path) -> bool:
    return any(is_marked(entry, RECORD) for entry in _entries(folder))


def _is_in_use(folder: Path) -> bool:
    return holds_report(folder) and not _users_files(folder)


def _is_free(folder: Path) -> bool:
    """Whether it holds nothing but hidden files, a baseline, and what outlasts Tiercel's reports."""
    names = {entry.name for entry in _entries(folder)}
    others = set() if names.issuperset(SHARED) else names.intersection(SHARED)  # a run leaves all of them
    is_bare = not others and all(name[0] == "." or name in (*_EVIDENCE, "baseline.json", *SHARED) for name in names)
    return is_bare and not folder.is_file() and not _users_files(folder)


def _users_files(folder: Path) -> list[str]:
    """The files in it that a run would replace, and that git tracks."""
    there = [name for name in SHARED if os.path.lexists(folder / name)]
    records = [entry / RECORD for entry in _entries(folder) if there and is_marked(entry, RECORD)]
    # A report's record is written after them, so git is not asked as long as only runs write here.
    with log.suppress(OSError, git.GitError):
        latest = max((os.stat(record).st_mtime_ns for record in records), default=0)
        if newer := [name for name in there if os.lstat(folder / name).st_mtime_ns > latest]:
            names = [*newer, *(relative(record, folder) for record in records)]
            tracked = git.files(folder, "--cached", "--", *names) or []
            return tracked if set(tracked) <= set(newer) else []  # with a report, they are committed outputs
    return []


def is_marked(folder: Path, marker: str) -> bool:
    """Whether it is a folder that Tiercel made, and replaces whole."""
    return os.path.isfile(folder / marker) and not files.is_foreign(folder, marker)


def is_artifact(folder: Path) -> bool:
    return is_marked(folder, ARTIFACT_MANIFEST)


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except OSError:
        return []


class Outputs(msgspec.Struct, frozen=True):
    """Tells which files Tiercel wrote. Each answer is read from the disk, because runs and builds add to them."""

    root: Path
    state: Path
    store: Path
    reports: Path
    artifacts: Path
    sites: tuple[Path, ...]
    allure: Path

    def of_runs(self) -> list[Path]:
        """What runs of the tests write. Some of these may not exist yet."""
        named = (self.reports / name for name in (*SHARED, *_EVIDENCE))
        marked = (
            entry for entry in _entries(self.reports) if is_marked(entry, RECORD) or is_marked(entry, REQUESTED_MARKER)
        )
        return [self.state, self.store, *named, *marked, *self._of_allure(), *self._requested()]

    def of_builds(self) -> list[Path]:
        """The artifacts and sites that are there."""
        sites = (site for site in self.sites if is_marked(site, SITE_MANIFEST))
        return [*filter(is_artifact, _entries(self.artifacts)), *sites]

    def only_ours(self, own: Iterable[Path]) -> list[Path]:
        """The folders on the way to outputs that are absent, or hold nothing else than these outputs."""
        own = set(own)
        tops = (self.reports, self.artifacts, self.allure, *self.sites)
        ways = {way for top in tops for way in (top, *top.parents) if self.root in way.parents}
        found = []
        for way in sorted(ways - own, reverse=True):  # the innermost first
            if not way.is_file() and all(
                entry in own or entry.name.startswith(files.STAGING) for entry in _entries(way)
            ):
                own.add(way)
                found.append(way)
        return found

    def remember(self, requested: Iterable[Path]) -> None:
        """Notes what a run wrote where its options said. Each is Tiercel's until something else writes it."""
        if inside := [path for path in requested if self.root in path.parents and os.path.exists(path)]:
            marks = {relative(path, self.root): _mark(path) for path in (*self._requested(), *inside)}
            with log.suppress(OSError, UnicodeEncodeError):  # they only count as changes then
                files.write(self.state / _REQUESTED, msgspec.json.encode(marks))

    def _requested(self) -> list[Path]:
        try:
            marks = msgspec.json.decode((self.state / _REQUESTED).read_bytes(), type=dict[str, str])
        except (OSError, msgspec.DecodeError):
            return []
        return [self.root / name for name, mark in marks.items() if mark and _mark(self.root / name) == mark]

    def _of_allure(self) -> Iterator[Path]:
        """Allure also reads files that users put there, such as `categories.json`."""
        if is_marked(self.allure, ALLURE_MARKER):
            names = os.listdir(self.allure)
            ours = [name for name in names if name in (ALLURE_MARKER, ".gitignore") or ALLURE_RESULT.fullmatch(name)]
            yield from [self.allure] if len(ours) == len(names) else (self.allure / name for name in ours)


def _mark(path: Path) -> str:
    """Changes whenever the file is written."""
    try:
        info = os.stat(path)
    except OSError:
        return ""
    return f"{info.st_size} {info.st_ctime_ns}"
