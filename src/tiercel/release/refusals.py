"""What a build refuses, so that what ships is what was tested, works, and holds nothing that is withheld."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from tiercel import files, git
from tiercel.changes.tool_files import is_tool_path
from tiercel.config.absence import owned
from tiercel.config.model import Workspace, code_folders, is_settings_file
from tiercel.config.paths import is_absent
from tiercel.coverage import report_folder
from tiercel.environments.indexes.declared import has_credentials
from tiercel.errors import BuildStopped, TiercelError
from tiercel.graph.plan import plan
from tiercel.graph.result import Result
from tiercel.release.artifact import Artifact
from tiercel.release.copier import Copier
from tiercel.release.dependencies import Dependencies
from tiercel.release.deploys import Withheld, is_in, places_of, reports_of
from tiercel.release.moves import refuse_misplaced
from tiercel.release.needs import Needs
from tiercel.snapshot import Snapshot
from tiercel.tree import above, relative, within
from tiercel.words import some


def check_deploy(workspace: Workspace, deploy: str, tracked: Collection[str]) -> None:
    """Refuses a deploy that lacks its product, could ship something withheld, or has a package that needs it."""
    root, config, generated = workspace.root, workspace.config, workspace.absence.generated
    product, withheld = config.deploys[deploy].product, Withheld(workspace, [deploy])
    for top in [relative(top, root) for top in owned(root, config.products[product])] if product else ():
        if root / top not in generated and not (os.path.lexists(root / top) and _tracks(tracked, top)):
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
        name = relative(root / text, root)
        if not (workspace.absence.explains(text) or generated.overlaps(root / name) or _tracks(tracked, name)):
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


def refuse_ignored(result: Result, held: Collection[str], deploys: Collection[Needs]) -> None:
    """Refuses sources that ran though git ignores them, except a version file, which a build backend writes.

    `held` are the files that git tracks, and those that the deploys' tasks have made so far.
    """
    workspace = result.plan.workspace

    def is_made_apart(name: str) -> bool:
        """Whether it is a task's output that a deploy withholds, or makes in its clean tree."""
        is_apart = any(needs.withheld and (needs.runs(name) or name in needs.withheld) for needs in deploys)
        return is_apart and bool(workspace.producer_of(workspace.root / name))

    ran = [name for name, counts in result.coverage.files.items() if counts[0].covered] if result.coverage else []
    ignored = (name for name in ran if name not in held and Path(name).stem.strip("_") != "version")
    if lacking := [name for name in ignored if not is_made_apart(name)]:
        if task := workspace.producer_of(workspace.root / lacking[0]):
            is_stale = any(needs.runs(lacking[0]) for needs in deploys)
            advice = (
                f"{task.name} did not make it, so remove it."
                if is_stale
                else f'Add "{task.name}" to the `needs` of its domain.'
            )
            raise TiercelError(
                f"The tests ran {lacking[0]}, among the outputs of the task {task.name}, and the artifact would "
                f"lack it. {advice}"
            )
        raise TiercelError(
            f"The tests ran {some(lacking)}, which git ignores, so the artifact would lack it. Add it to git, "
            "or, if installing the package writes it, list it under `omit` in coverage.py's settings."
        )


def refuse_committed_outputs(needs: Needs, tracked: Collection[str]) -> None:
    """Refuses a source that can neither ship as it is committed, nor is made again."""
    workspace = needs.workspace
    for name in filter(needs.distrusts, tracked if workspace.tasks else ()):
        if needs.is_source(name) and not needs.runs(name) and (task := workspace.producer_of(workspace.root / name)):
            raise TiercelError(
                f"{name} is an output of the task {task.name}, which may have made it from what {needs.deploy} "
                f'withholds. Add "{task.name}" to the `needs` of its domain, so that the build makes it again.'
            )


def check_outputs(needs: Needs, artifact: Artifact, origin: Path) -> None:
    """Stops the build if an output has changed since it was made, or if all that an output holds was there before."""
    copied = artifact.copier.digests
    for name, digest in artifact.made.items():
        if name not in artifact.left_out and copied.get(name) != digest:
            raise BuildStopped(f"The build stopped, since {name} changed after its task had made it. Build again.")
    present = {top for name in copied for top in (name, *above(name))} if needs.tasks else set()
    for task in (needs.workspace.tasks[id] for id in needs.tasks):
        for name in filter(needs.ships, (relative(path, needs.workspace.root) for path in task.outputs)):
            if name not in present and name not in artifact.left_out and not is_absent(origin / name):
                raise BuildStopped(
                    f"The build stopped, since the task {task.name} wrote nothing in {name} that can ship. What was "
                    "there before may be stale. Remove it, and build again."
                )


def refuse_changed(workspace: Workspace, tested: Snapshot, copier: Copier, needs: Needs) -> None:
    """Stops the build if what was copied differs from what was tested. A test may rewrite a file as it was."""
    for name in (name for name in tested.files if name not in copier.links):
        if needs.runs(name) or (needs.distrusts(name) and name not in copier.digests):
            continue
        if not tested.had_digest(name, copier.digests.get(name) or files.digest(workspace.root / name)):
            raise BuildStopped(f"The build stopped, since {name} changed while the tests ran. Build again.")


def _is_code(workspace: Workspace, name: str, code: set[Path]) -> bool:
    return within(workspace.root / name, code) or is_settings_file(os.path.basename(name))


def _untracked(workspace: Workspace) -> Iterator[str]:
    """The untracked files, except what Tiercel, tasks, Python and the delegates' runners write."""
    root, config = workspace.root, workspace.config
    others = (report.path for client in config.clients.values() for report in client.docs.coverage if report.path)
    outputs = {*workspace.outputs, *(Path(os.path.normpath(root / path / "coverage")) for path in others)}
    for name in git.files(root, "--others", "--exclude-standard") or ():
        if not (is_tool_path(name) or within(root / name, outputs) or workspace.producer_of(root / name)):
            yield name
