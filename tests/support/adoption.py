"""Small repositories for `init` to read, and a way to run it in this process."""

import tomlkit

from tiercel.init.proposal import Proposal

BUILT = '[build-system]\nrequires = ["flit-core"]\nbuild-backend = "flit_core.buildapi"\n'
PROJECT = BUILT + '[project]\nname = "My.Shop"\nversion = "1"\n'
PACKAGE = {"pyproject.toml": PROJECT, "my_shop/__init__.py": "x = 1", "tests/test_a.py": ""}


def member(folder):
    """The files of a package that is named as its folder."""
    name = folder.rpartition("/")[2]
    return {
        f"{folder}/pyproject.toml": f'{BUILT}[project]\nname = "{name}"\nversion = "1"\n',
        f"{folder}/{name}.py": "",
        f"{folder}/tests/test_it.py": "def test_it(): pass",
    }


def init(workspace, files=None, start="."):
    """Returns the table, and leaves what `init` said in `workspace.findings`."""
    for name, text in (files or {}).items():
        workspace.write(name, text)
    proposal = Proposal(workspace.root / start)
    proposal.add_config()
    proposal.add_ignores()
    proposal.apply()
    workspace.findings = proposal.findings
    return tomlkit.parse(workspace.read("pyproject.toml").removeprefix("\ufeff")).unwrap()["tool"]["tiercel"]
