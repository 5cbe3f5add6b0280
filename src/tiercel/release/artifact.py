"""Assembles a deploy's artifact in a staged folder."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from tiercel import files
from tiercel.agent import log
from tiercel.config import pins
from tiercel.config.lock_files import read_lock
from tiercel.coverage.report_folder import outputs_lock
from tiercel.errors import TiercelError
from tiercel.locks import Lock
from tiercel.release import pinning
from tiercel.release.copier import Copier
from tiercel.release.declarations import MANIFESTS
from tiercel.release.dependencies import Dependencies
from tiercel.release.deploys import reports_of
from tiercel.release.manifest import FORMAT, MANIFEST, Bundled, Manifest
from tiercel.release.needs import Needs
from tiercel.release.outputs import Outputs
from tiercel.release.pages import Pages
from tiercel.release.reports import Found, Reports
from tiercel.release.tracked import as_stored, filtered
from tiercel.tree import relative

_PYPROJECT = "pyproject.toml"
_OTHER_TOOLS_LOCKS = ("poetry.lock", "pdm.lock", "Pipfile.lock", "pylock*.toml")
# For each ignore file on the way to the reports, the lines that let them through.
IGNORE_FILES = {
    ".gitignore": (f"!/{MANIFEST}", "!/docs/", "!/docs/coverage/", "!/docs/coverage/**"),
    "docs/.gitignore": ("!/coverage/", "!/coverage/**"),
    "docs/coverage/.gitignore": ("!*",),
}


class Made(NamedTuple):
    """The files that a deploy's tasks wrote."""

    root: Path
    files: dict[str, str]
    """The digest of each."""


class Artifact:
    def __init__(
        self,
        needs: Needs,
        staged: Path,
        tracked: Collection[str],
        made: Made | None = None,
        *,
        inputs: Collection[str] | None = None,
    ) -> None:
        """Copies the tree, and what the deploy's tasks have `made`. `finish` makes an artifact of it.

        With `inputs` it is a tree for those tasks to run in, which also has these files unless a product owns them.
        """
        self._workspace = workspace = needs.workspace
        self.deploy = deploy = needs.deploy
        self.reports: list[Found] = []
        self.filtered: set[str] = set()
        """The files that it holds as git stores them, and not as they are in the working tree."""
        self.dropped: dict[str, list[str]] = {}
        """For each pyproject.toml, the withheld packages that it no longer requires."""
        self._withheld = withheld = needs.withheld
        self._dependencies = Dependencies(workspace, self._withheld, tracked)
        # uv and build backends write in place, so where they may run, no file is shared with the last artifact.
        may_lock = (workspace.config.products or self._withheld) and _named(tracked, "uv.lock")
        self.copier = Copier(staged, None if may_lock or inputs is not None else workspace.dist_dir / deploy)
        replaced = (f"{MANIFEST}/", *(f"{report.home}/" for report in reports_of(workspace, deploy)))
        names = [name for name in tracked if name not in withheld]
        names += sorted(name for name in {*(inputs or ())}.difference(names) if not withheld.owner(name))
        names = [name for name in names if not f"{name}/".startswith(replaced)]
        origin, written = made or (workspace.root, {})
        self.made = {name: written[name] for name in sorted(written) if needs.ships(name)}
        """The outputs that it holds, each with the digest that its task left it with."""
        self._from_elsewhere = set() if origin == workspace.root else set(self.made)
        self._generated = self._from_elsewhere | self.made.keys() - set(names)
        outputs = dict.fromkeys(self.made, origin)
        self._outputs = Outputs(workspace, withheld, tracked, outputs)
        leaking = {name for name in names if needs.distrusts(name) or self._outputs.may_leak(name)}
        self.held_back = {self._outputs.folder_of(name) or name for name in leaking if name not in self.made}
        """Reports, records, locks and outputs that were committed, and may name or quote what is withheld."""
        kept = (name for name in names if name not in leaking)
        self.left_out = self.copier.copy_tree(workspace.root, kept, outputs, keep_dangling=inputs is not None)

    def finish(self, reportless: Collection[str] = (), *, with_reports: bool = True) -> None:
        """Adds the reports, the pins and the manifest. `reportless` suites have just run and measured nothing."""
        config, copier = self._workspace.config, self.copier
        deploy = config.deploys[self.deploy]
        wanted = config.products[deploy.product].pins if deploy.product else ()
        self.filtered = filtered(self._workspace.root, copier.digests.keys() - copier.links - self._generated)
        entries = self._bundle(reportless) if with_reports else []
        for name in self.filtered:
            copier.put(name, as_stored(self._workspace.root / name), executable=os.access(copier.top / name, os.X_OK))
        self._relock({*self._drop_packages(), *self._pin(deploy.product or "", wanted)})
        self._unignore()
        docs = (config.clients[client].docs for client in deploy.clients)
        manifest = Manifest(
            format=FORMAT,
            generator="tiercel",
            deploy=self.deploy,
            product=deploy.product,
            pins=wanted,
            api_docs=next((section.api_docs for section in docs if section.canonical), None),
            reports=entries,
            files=dict(sorted(copier.digests.items())),
        )
        copier.put(MANIFEST, manifest.encode())

    def _bundle(self, reportless: Collection[str]) -> list[Bundled]:
        copier, entries = self.copier, []
        copies = copier.digests.keys() - copier.links - self._from_elsewhere
        reports = Reports(self._workspace, {name: copier.digests[name] for name in copies})
        pages = Pages(self._workspace.root, self._outputs, self._may_show)
        with Lock(outputs_lock(self._workspace)):
            for report in reports_of(self._workspace, self.deploy):
                found = pages.screened(reports.find(report))
                if report.suite in reportless:
                    found = Found(report, None, found.command, ("its suite measures no coverage",))
                current = report.suite and found.folder and not found.stale
                digest = reports.digest(report.suite or "", copier.holds) if current else None
                for name, content in pages.files(found):
                    copier.put(f"{report.home}/{name}", content)
                self.reports.append(found)
                entries.append(Bundled(report.id, report.title, bool(found.folder), found.caveats, digest))
        return entries

    def _may_show(self, name: str) -> bool:
        """A report shows the workspace's file, and there a task may have made it from what is withheld."""
        is_other = name in self._from_elsewhere and files.digest(self._workspace.root / name) != self.made[name]
        return self.copier.holds(name) and name not in self.filtered and not is_other

    def _pin(self, product: str, wanted: tuple[str, ...]) -> list[str]:
        top = self.copier.top
        if not pins.Declarations(top).not_installed_with(top, wanted):
            return []
        self.copier.put(_PYPROJECT, pinning.with_pins((top / _PYPROJECT).read_bytes(), product, wanted))
        return [_PYPROJECT]

    def _drop_packages(self) -> list[str]:
        """Removes the requirements on withheld packages, which would fail to install, or install a stranger's."""
        root, copier, edited = self._workspace.root, self.copier, []
        for name, gone in self._dependencies.to_drop().items():
            if copier.holds(name) and name not in self.filtered and name not in self._generated:
                content = (root / name).read_bytes()
                if (without := pinning.without_packages(content, gone)) != content:
                    copier.put(name, without)
                    edited.append(name)
                    self.dropped[name] = sorted(gone)
        locks = {path for name in edited for lock in _OTHER_TOOLS_LOCKS for path in (root / name).parent.glob(lock)}
        for name in filter(copier.holds, sorted(relative(path, root) for path in locks)):
            copier.remove(name)
            self.held_back.add(name)
        return edited

    def _relock(self, edited: set[str]) -> None:
        """Updates each uv.lock whose manifests were edited, or that has a package which the artifact lacks."""
        root, copier = self._workspace.root, self.copier
        homes = {
            root,
            *(home for domain in self._workspace.domains.values() for home in (domain.root, *domain.root.parents)),
        }
        for name in (
            _named(sorted(copier.digests.keys() - self._generated), "uv.lock") if edited or self._withheld else ()
        ):
            folder = (root / name).parent
            try:
                members = [relative(member, root) for member in (folder, *read_lock(root / name).members)]
            except (TiercelError, LookupError, TypeError, AttributeError):
                if folder in homes:
                    raise
                log.debug("%s is not a valid lock, so it ships as it is", name)
                continue  # a template, or a test's broken sample
            inside = [member for member in members if not member.startswith("..")]
            lacking = [member for member in inside if not any(map(copier.holds, _manifests(member)))]
            if members[0] in lacking:
                if any(member in self._withheld for member in lacking[1:]):
                    copier.remove(name)
                    self.held_back.add(name)
            elif any(_manifests(member)[0] in edited for member in inside) or any(
                self._withheld and (folder in homes or member in self._withheld) for member in lacking
            ):
                copier.put(name, (root / name).read_bytes())  # a file, should it have been a link
                log.debug("locking %s again for %s", name, self.deploy)
                outcome = "The last artifact is as it was."
                pinning.relock((copier.top / name).parent, f"In the artifact of {self.deploy}, {name}", outcome)
                self._adopt_changes()

    def _adopt_changes(self) -> None:
        """Records what uv changed, and removes what any build backend that it ran left behind."""
        top = self.copier.top
        for here, folders, names in os.walk(top, topdown=False):
            for path in (os.path.join(here, name) for name in (*names, *folders)):
                if os.path.isdir(path) and not os.path.islink(path):
                    if not os.listdir(path):
                        os.rmdir(path)
                elif (name := relative(path, top)) not in self.copier.digests:
                    os.unlink(path)
                elif name not in self.copier.links:
                    self.copier.digests[name] = files.digest(path)

    def _unignore(self) -> None:
        """Edits the .gitignore files, so that `git add` in the artifact takes the reports."""
        copier = self.copier
        ours = [name for name in copier.digests if name.startswith("docs/coverage/")]
        for file, lines in IGNORE_FILES.items():
            if ours and copier.holds(file):
                from pathspec import GitIgnoreSpec

                content, prefix = (copier.top / file).read_bytes(), file.removesuffix(".gitignore")
                rules = [line for line in content.decode("utf-8-sig", "replace").splitlines() if line[:1] != "!"]
                names = [name.removeprefix(prefix) for name in (*ours, MANIFEST) if name.startswith(prefix)]
                if any(GitIgnoreSpec.from_lines(rules).match_files(names)) and lines[-1].encode() not in content:
                    copier.put(file, content + "\n".join(["", "# The artifact's reports", *lines, ""]).encode())


def _manifests(folder: str) -> list[str]:
    return [posixpath.normpath(f"{folder}/{name}") for name in MANIFESTS]


def _named(names: Collection[str], base: str) -> list[str]:
    return [name for name in names if name == base or name.endswith(f"/{base}")]
