"""What a build refuses, so that what ships is what was tested, works, and holds nothing that is withheld."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from tiercel import files, git
from tiercel.changes.tool_files import is_tool_path
from tiercel.config.absence import owned
from tiercel.config.model import SETTINGS_FILES, Workspace, code_folders
from tiercel.coverage import report_folder
from tiercel.environments.indexes.declared import has_credentials
from tiercel.errors import BuildStopped, TiercelError
from tiercel.graph.plan import plan
from tiercel.graph.result import Result
from tiercel.release.copier import Copier
from tiercel.release.dependencies import Dependencies
from tiercel.release.deploys import Withheld, is_in, places_of, reports_of
from tiercel.release.moves import refuse_misplaced
from tiercel.snapshot import Snapshot
from tiercel.tree import relative, within
from tiercel.words import some


def check_deploy(workspace: Workspace, deploy: str, tracked: Collection[str]) -> None:
    """Refuses a deploy that lacks its product, could ship something withheld, or has a package that needs it."""
    root, config = workspace.root, workspace.config
    product, withheld = config.deploys[deploy].product, Withheld(workspace, [deploy])
    for top in [relative(top, root) for top in owned(root, config.products[product])] if product else ():
        if not os.path.lexists(root / top) or not _tracks(tracked, top):
            raise TiercelError(
                f"{deploy} cannot be built from this tree: its product owns {top}, where git tracks nothing. "
                f"Add the files, or fix products.{product}.owns."
            )
    _refuse_reports_of_withheld(workspace, deploy, withheld)
    if product and (pins := config.products[product].pins):
        from tiercel.environments.indexes.mirrors import check_lockable

        check_lockable(root, pins)  # or `uv lock` could ask the public index for a private name
    if not withheld:
        return
    refuse_misplaced(workspace, withheld, tracked, f"Building {deploy}")
    for text in config.deploys[deploy].ships or ():
        if not workspace.absence.explains(text) and not _tracks(tracked, relative(root / text, root)):
            raise TiercelError(
                f'pyproject.toml: deploys.{deploy}.ships names "{text}", where git tracks nothing that an artifact '
                "can hold. Add the files, or take it out of the list."
            )
    dependencies = Dependencies(workspace, withheld, tracked)
    dependencies.refuse_imported(deploy)
    dependencies.refuse_unbuildable(deploy)


def _tracks(tracked: Collection[str], path: str) -> bool:
    return any(is_in(name, path) for name in tracked)


def _refuse_reports_of_withheld(workspace: Workspace, deploy: str, withheld: Withheld) -> None:
    root = workspace.root
    for report in reports_of(workspace, deploy):
        places = [root / (report.path or "")]
        if report.suite is not None:
            projects = (batch.project for batch in plan(workspace, [report.suite]).batches)
            places = [place for project in projects for place in places_of(project, root) or [root]]
        owners = [withheld.owner(relative(place, root)) for place in places]
        if owners and all(owners):
            raise TiercelError(
                f'{deploy} cannot bundle the report "{report.id}", which is of the product {owners[0]}. '
                f'Take it out of the deploy\'s clients, or give the deploy product = "{owners[0]}".'
            )
        if report.path is not None and not withheld.ships_all_of(report.path):
            owner = withheld.inside(report.path)
            raise TiercelError(
                f'{deploy} cannot bundle the report "{report.id}", which may quote any file in "{report.path}", and '
                + (f"the product {owner} has files there. " if owner else f"deploys.{deploy}.ships leaves some out. ")
                + "Take it out of the deploy's clients, or name a tree that ships whole."
            )


def check_replaceable(workspace: Workspace, folder: Path, marker: str) -> None:
    """Refuses to replace a folder that Tiercel did not make, or in which someone made a git repository."""
    report_folder.check_replaceable(workspace, folder, marker)
    if os.path.lexists(folder / ".git"):
        raise TiercelError(
            f"{relative(folder, workspace.root)} has a .git, which would be lost when the folder is replaced. "
            "Move that repository elsewhere."
        )


def doubts(workspace: Workspace, deploy: str) -> Iterator[str]:
    """Warnings of what the configuration allows, though it may not be meant."""
    root, withheld = workspace.root, Withheld(workspace, [deploy])
    sources = {name: domain.sources for name, domain in workspace.domains.items() if domain.sources}
    gone = {name for name in sources if all(relative(top, root) in withheld for top in sources[name])}
    for domain in (workspace.domains[name] for name in sources if name not in gone):
        yield from (f"{domain.name} uses {used}, which {deploy} does not ship" for used in domain.uses if used in gone)


def refuse_credentials(workspace: Workspace) -> None:
    for name, deploy in workspace.config.deploys.items():
        if any(has_credentials(target or "") for target in (deploy.publish, deploy.publish_private)):
            raise TiercelError(
                f"pyproject.toml: a target of deploys.{name} has credentials in its URL, and every artifact holds "
                "that file. Leave them to git's credential helper, or name a git remote that has the URL."
            )


def refuse_untested(workspace: Workspace) -> None:
    """Refuses untracked code, which the tests would see and the artifact would lack."""
    code = code_folders(workspace)
    if untracked := [name for name in _untracked(workspace) if _is_code(workspace, name, code)]:
        raise TiercelError(
            f"git does not track {some(untracked)}, so what ships would not be what was tested. "
            "Add, ignore or remove each."
        )


def refuse_left_out(workspace: Workspace, left_out: dict[str, str]) -> None:
    code = code_folders(workspace) - {workspace.root}
    if name := next((name for name in left_out if _is_code(workspace, name, code)), None):
        raise TiercelError(
            f"The tests saw {name}, but the artifact cannot hold it: {left_out[name]}. Put the file itself in git."
        )


def refuse_uncommitted(workspace: Workspace) -> None:
    root = workspace.root
    changed = git.ask(
        root, "diff", "HEAD", "--name-only", "-z", "--relative", "--no-renames", "--ignore-submodules=none"
    )
    if changed is None:
        raise TiercelError("Publishing needs a commit to publish, and this repository has none. Commit the tree.")
    # Files that git was told not to look at: a sparse checkout, assume-unchanged.
    unseen = [line[2:] for line in git.files(root, "-v") or () if not line.startswith("H ")]
    if names := sorted({*filter(None, changed.split("\0")), *_untracked(workspace)}):
        raise TiercelError(f"Publishing refuses uncommitted changes: {some(names)}. Commit, stash or ignore them.")
    if unseen:
        raise TiercelError(
            f"Publishing cannot tell whether {some(unseen)} changed, since git is told to skip it "
            "(a sparse checkout, or assume-unchanged). Publish from a whole checkout."
        )


def refuse_ignored(result: Result, tracked: Collection[str]) -> None:
    """Refuses sources that ran though git ignores them, except a version file, which a build backend writes."""
    ran = [name for name, counts in result.coverage.files.items() if counts[0].covered] if result.coverage else []
    if lacking := [name for name in ran if name not in tracked and Path(name).stem.strip("_") != "version"]:
        raise TiercelError(
            f"The tests ran {some(lacking)}, which git ignores, so the artifact would lack it. Add it to git, "
            "or, if installing the package writes it, list it under `omit` in coverage.py's settings."
        )


def refuse_changed(workspace: Workspace, tested: Snapshot, copier: Copier) -> None:
    """Stops the build if what was copied differs from what was tested. A test may rewrite a file as it was."""
    for name in (name for name in tested.files if name not in copier.links):
        if not tested.had_digest(name, copier.digests.get(name) or files.digest(workspace.root / name)):
            raise BuildStopped(f"The build stopped, since {name} changed while the tests ran. Build again.")


def _is_code(workspace: Workspace, name: str, code: set[Path]) -> bool:
    return within(workspace.root / name, code) or os.path.basename(name) in SETTINGS_FILES


def _untracked(workspace: Workspace) -> Iterator[str]:
    """The untracked files, except what Tiercel, Python and the delegates' runners write."""
    root, config = workspace.root, workspace.config
    others = (report.path for client in config.clients.values() for report in client.docs.coverage if report.path)
    outputs = {*workspace.outputs, *(Path(os.path.normpath(root / path / "coverage")) for path in others)}
    for name in git.files(root, "--others", "--exclude-standard") or ():
        if not is_tool_path(name) and not within(root / name, outputs):
            yield name
