"""`init --github`: workflows for pull requests, the main branch and releases."""

from __future__ import annotations

import json
import re
import shlex
import sys
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tiercel import git
from tiercel.agent import log, oldest
from tiercel.config.load import load
from tiercel.config.outputs import reports_folder
from tiercel.config.packages import read_package
from tiercel.environments import extras, python_requests
from tiercel.init.members import member_folders
from tiercel.init.proposal import Proposal
from tiercel.tree import relative

_VARIABLE = "TIERCEL_REQUIREMENT"
_START = """\
# Written by `tiercel init --github`, and yours to edit. It needs no path filter: those are in [tool.tiercel].
name: {title}

on:
{trigger}

permissions:
  contents: read

jobs:
  tiercel:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: {folder}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # a merge base and a baseline's commit need the history
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: {pythons}
          allow-prereleases: true
      - name: Install Tiercel
        run: python -m pip install "${{{variable}:?Set this repository variable to the URL of Tiercel}}"{libraries}
        env:
          {variable}: {requirement}
"""
_PULL_REQUEST = """\
      - name: Restore stored results
        uses: actions/cache@v5
        with:
          path: {store}
          key: {key}-${{{{ github.run_id }}}}-${{{{ github.run_attempt }}}}
          restore-keys: {key}-
      - name: Test what changed since the merge base, and apply the gates
        run: tiercel test all --changed "origin/$GITHUB_BASE_REF" --footprint ci

concurrency:
  group: ${{{{ github.workflow }}}}-${{{{ github.ref }}}}
  cancel-in-progress: true
"""
_MAIN = """\
      - name: Test everything afresh
        run: tiercel test all --fresh --footprint ci
      - name: Store the results for pull requests
        if: ${{{{ !cancelled() }}}}
        uses: actions/cache/save@v5
        with:
          path: {store}
          key: {key}-${{{{ github.run_id }}}}-${{{{ github.run_attempt }}}}
      - name: Upload the coverage
        if: ${{{{ !cancelled() }}}}
        uses: actions/upload-artifact@v6
        with:
          name: coverage
          path: {coverage}
"""
_PREFLIGHT = """\
      - name: Run the checks, the audit, every test and the gates
        run: tiercel preflight --footprint ci
"""
_BUILD = """\
      - name: Build the deploys with their coverage
        run: {build}
      - name: Pack them, since an upload keeps neither modes nor links
        run: tar -cf dist.tar -C dist .
      - name: Upload them
        uses: actions/upload-artifact@v6
        with:
          name: dist
          path: {dist}
          if-no-files-found: error
"""


def _python_for(package: Path, top: Path, own: str) -> str:
    """The one that its .python-version names; else `own`, unless its requires-python needs another."""
    if named := python_requests.versions(python_requests.version_file(package, top)):
        return named[0]
    candidates = (own, *(f"3.{minor}" for minor in range(oldest.PYTHON[1], sys.version_info.minor + 10)))
    with log.suppress(InvalidSpecifier):
        allowed = list(map(SpecifierSet, python_requests.required(read_package(package))))
        return next((each for each in candidates if any(f"{each}.99" in one or each in one for one in allowed)), own)
    return own


def add_workflows(proposal: Proposal) -> None:
    root = proposal.root
    up = (git.ask(root, "rev-parse", "--show-cdup") or "").strip()
    top = (root / up).resolve()
    folder = relative(root, top)
    # Several workspaces can share a repository, and with it one folder of workflows and one cache.
    name = "tiercel" if top == root else f"tiercel-{re.sub(r'[^A-Za-z0-9]+', '-', folder)}"
    workspace = None if proposal.is_new else load(root)
    reports = workspace.coverage_dir if workspace else root / reports_folder(read_package(root))[0]
    deploys = list(workspace.config.deploys) if workspace else []
    asked = {project.python or "" for project in workspace.projects.values()} if workspace else set()
    own = "{}.{}".format(*sys.version_info)
    packages = {domain.root for domain in workspace.domains.values()} if workspace else {root, *member_folders(root)}
    asked |= {_python_for(package, top, own) for package in packages}
    pythons = [*sorted(python for python in asked - {own} if re.fullmatch(r"(pypy)?\d[\d.]*t?", python)), own]
    requirement = _requirement(top, root)
    sweeps = workspace and any(project.sweep for project in workspace.projects.values())
    values = {
        "folder": _quoted(folder),
        "pythons": "| # the last one runs Tiercel" + "".join(f"\n{'':12}{python}" for python in pythons),
        "variable": _VARIABLE,
        "libraries": f" {shlex.join(extras.libraries('sweep'))}" if sweeps else "",
        "requirement": _quoted(requirement) if requirement else f"${{{{ vars.{_VARIABLE} }}}}",
        "key": f"{name}-store-${{{{ runner.os }}}}",
        "store": _quoted(relative(root / ".tiercel" / "store", top)),
        "coverage": _quoted(relative(reports, top)),
        "dist": _quoted(relative(root / "dist.tar", top)),
        "build": _quoted(shlex.join(["tiercel", "build", ",".join(deploys), "--coverage", "--footprint", "ci"])),
    }
    branch = json.dumps(re.sub(r"[+!]", r"\\\g<0>", _main_branch(root)))
    workflows = {
        "pull-request": ("  pull_request:", _PULL_REQUEST),
        "main": (f"  push:\n    branches: [{branch}]", _MAIN),
        "release": ("  release:\n    types: [published]", _PREFLIGHT + _BUILD if deploys else _PREFLIGHT),
    }
    added = set()
    for kind, (trigger, steps) in workflows.items():
        path = f"{up}.github/workflows/{name}-{kind}.yml"
        if proposal.add_file(path, (_START + steps).format(title=f"{name} {kind}", trigger=trigger, **values)):
            added.add(kind)
        else:
            proposal.findings.append(("Kept", f"your {path}. To have it written anew, move it away"))
    if "release" in added and not deploys:
        proposal.findings.append(("Release", "runs preflight alone, since the table has no deploy to build"))
    if added and not requirement:
        advice = f"Set the repository variable {_VARIABLE} to what pip can install it from, such as git+https://..."
        proposal.findings.append(
            ("Warning", f"this Tiercel came from no place that GitHub is known to reach. {advice}")
        )


def _quoted(text: str) -> str:
    """Text for YAML, and no expression for GitHub."""
    return json.dumps(text.replace("${{", "${{ '${{' }}"), ensure_ascii=False)


def _main_branch(root: Path) -> str:
    if remote := git.ask(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
        return remote.strip().removeprefix("refs/remotes/origin/")
    usual = (name for name in ("main", "master") if git.ask(root, "rev-parse", "--verify", "--quiet", name))
    return next(usual, None) or (git.ask(root, "branch", "--show-current") or "").strip() or "main"


def _requirement(top: Path, root: Path) -> str | None:
    """This very Tiercel, from where it was installed. Never its bare name, which on an index may be anyone's."""
    if not (record := distribution("tiercel").read_text("direct_url.json")):
        return None
    origin = json.loads(record)
    url = urlsplit(origin["url"])
    if url.scheme == "file":
        path = Path(unquote(url.path)).resolve()
        in_git = path.is_relative_to(top) and git.files(top, "--cached", "--others", "--exclude-standard", str(path))
        return f"./{relative(path, root)}" if in_git and "vcs_info" not in origin else None
    vcs, inside = origin.get("vcs_info"), origin.get("subdirectory")
    place = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
    has_secret = url.password or url.query or url.username not in (None, "git")
    if has_secret:
        return None
    return f"tiercel @ {place}#subdirectory={inside}" if inside else f"tiercel @ {place}"
