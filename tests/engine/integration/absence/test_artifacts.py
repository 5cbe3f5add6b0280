"""An artifact may lack what its deploy left out, and nothing else. No other tree may."""

import json
import shutil

import pytest

from support.release.trees import cloned, copied
from tiercel.api import TiercelError, load

HERE = ("--env", "current")
MANIFEST = "tiercel-manifest.json"
TABLE = """
    [tool.tiercel.domains.game]
    root = "private"
    sources = ["private/src"]
    env.pythonpath = ["private/src"]
    [tool.tiercel.projects."game:unit"]
    skips = "forbid"
    [tool.tiercel.products.game]
    owns = ["private"]
    [tool.tiercel.checks.lint]
    cwd = "tools"
    command = ["true"]
    [tool.tiercel.deploys.core]
    [tool.tiercel.deploys.lean]
    ships = ["src", "tests/shop/unit"]
"""

ONE_PACKAGE = """
[project]
name = "pkg"
[tool.pytest.ini_options]
pythonpath = ["src"]
[tool.tiercel]
products.pro.owns = ["src/pkg/pro.py", "tests/pro"]
clients.portal.docs.coverage = [{ id = "all", suite = "pkg" }]
[tool.tiercel.deploys.core]
"""


@pytest.fixture
def source(workspace):
    workspace.table(TABLE)
    workspace.write("private/src/game.py", "RULES = 1")
    workspace.write("private/tests/unit/test_game.py", "def test(): import game")
    workspace.write("tools/lint.sh")
    workspace.add_test("shop:unit", "assert checkout()")
    workspace.commit()
    return workspace


@pytest.mark.slow
def test_an_artifact_lacks_only_what_was_left_out(source, tmp_path):
    assert source.run("build", "core").exit_code == 0
    assert source.tiercel("test", "--list", cwd="dist/core").exit_code == 0
    artifact = copied(source.root / "dist/core", tmp_path / "artifact")

    run = artifact.tiercel("test", *HERE)
    assert (run.exit_code, run.last_line) == (0, "2 passed, 0 failed, 1 skipped")

    artifact.commit()
    artifact.write("contrib/helper.py")
    artifact.commit()
    assert artifact.tiercel("test", "--list").exit_code == 0

    artifact.git("mv", "tools", "scripts")
    assert artifact.tiercel("test").is_refusal('checks.lint.cwd names "tools"')


@pytest.mark.slow
def test_a_shallow_clone_of_a_target_may_have_scripts_of_its_own_but_no_unlisted_tests(workspace, tmp_path):
    workspace.table('[tool.tiercel.products.game]\nowns = ["src/game"]\n[tool.tiercel.deploys.core]')
    workspace.write("src/game/__init__.py")
    workspace.commit()
    assert workspace.run("build", "core").exit_code == 0
    target = copied(workspace.root / "dist/core", tmp_path / "target")
    target.commit()
    target.write("scripts/release.py")
    target.commit()
    target.git("clone", "--quiet", "--depth=1", target.root.as_uri(), str(tmp_path / "shallow"))

    assert target.tiercel("package", "game", cwd="../shallow").exit_code != 2
    target.write("../shallow/scripts/test_game.py")
    assert target.tiercel("package", "game", cwd="../shallow").is_refusal("scripts was not built", "full clone")


@pytest.mark.parametrize("ships", ["", 'ships = ["src", "tests/test_a.py"]'])
@pytest.mark.slow
def test_the_artifact_of_one_package_without_domains_runs_its_own_tests(empty, tmp_path, ships):
    empty.write("pyproject.toml", ONE_PACKAGE + ships)
    empty.write("src/pkg/__init__.py", "x = 1")
    empty.write("src/pkg/pro.py", "x = 2")
    empty.write("tests/test_a.py", "def test(): import pkg")
    empty.write("tests/pro/test_b.py", "def test(): import pkg.pro")
    empty.commit()
    assert empty.run("build", "core").exit_code == 0

    run = copied(empty.root / "dist/core", tmp_path / "artifact").tiercel("test", "--no-coverage", *HERE)

    assert (run.exit_code, run.statuses) == (0, {"pkg:unit": "passed", "pkg:unit:pro": "skipped"})


@pytest.mark.slow
def test_an_artifact_lacks_all_that_ships_does_not_list(source, tmp_path):
    source.table("""
        [tool.tiercel.domains.both]
        uses = ["shop", "mail"]
        [tool.tiercel.projects."shop:unit"]
        inputs = ["data/*.csv"]
        env.requirements = ["-r requirements.txt"]
        [tool.tiercel.projects."web:unit"]
        delegate = { cwd = "web", command = ["false"] }
        [[tool.tiercel.impact]]
        paths = ["data"]
        selects = ["mail:unit"]
        [tool.tiercel.gates]
        baseline = "baseline.json"
        levels.e2e.statements = 10
        not-sources = ["tools"]
    """)
    for name in ("data/a.csv", "web/app.js", "requirements.txt", "tests/mail/unit/test_a.py", "tests/both/e2e/a.py"):
        source.write(name)
    source.commit()
    assert source.run("build", "lean").exit_code == 0
    artifact = copied(source.root / "dist/lean", tmp_path / "artifact")

    run = artifact.tiercel("test", *HERE)

    assert (run.exit_code, run.last_line) == (0, "1 passed, 0 failed, 5 skipped")
    assert "web:unit was skipped: the deploy lean does not ship it" in run.stdout
    assert "Gate baseline: not applied" in run.stdout
    (artifact.root / "src/shop").rename(artifact.root / "src/store")
    assert artifact.tiercel("test").is_refusal('names "src/shop"')


@pytest.mark.parametrize("deploy", ["core", "lean"])
def test_a_copied_manifest_excuses_no_rename(source, tmp_path, deploy):
    assert source.run("build", deploy).exit_code == 0
    shutil.copy(source.root / "dist" / deploy / MANIFEST, source.root)
    source.git("mv", "private", "enterprise")
    words = ('products.game.owns names "private"', f"{MANIFEST} excuses nothing")
    assert source.tiercel("test").is_refusal(*words)

    source.commit()
    whole = cloned(source.root, tmp_path / "whole")
    source.git("clone", "--quiet", "--depth=1", source.root.as_uri(), str(tmp_path / "shallow"))
    assert whole.tiercel("test").is_refusal(*words, "source tree")
    assert whole.tiercel("test", cwd="../shallow").is_refusal(*words, "enterprise")
    shutil.rmtree(whole.root / ".git")
    assert whole.tiercel("test").is_refusal(*words, "enterprise")

    whole.write(MANIFEST, "{}")
    assert whole.tiercel("test").is_refusal("Tiercel did not write it")


def test_a_manifest_in_a_format_that_was_never_released_excuses_nothing(empty):
    empty.as_shop().table('[tool.tiercel]\nproducts.game.owns = ["game"]\ndeploys.core = {}')
    manifest = {"generator": "tiercel", "deploy": "core", "files": {"pyproject.toml": "", "src/shop/__init__.py": ""}}
    empty.write(MANIFEST, json.dumps(manifest | {"format": 2}))
    assert load(empty.root).products["game"].startswith("the product game is not in this tree")

    empty.write(MANIFEST, json.dumps(manifest | {"format": 1}))

    with pytest.raises(TiercelError, match="excuses nothing"):
        load(empty.root)
