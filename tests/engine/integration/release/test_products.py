"""Products: which artifacts hold them, and how their pins are declared."""

import codecs
import json
import re

import pytest
from uv import find_uv_bin

from support.release.trees import SECRET, copied, manifest, needs_site, with_a_product

PINNED = """\
# The shop.
[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
dependencies = [
    "iniconfig==2.0.0",  # old
]

[tool.tiercel.env]
install = false

[tool.tiercel.products.game]
owns = ["tests/game"]
pins = ["iniconfig==2.1.*"]

[tool.tiercel.deploys.game]
product = "game"
clients = ["arcade"]

[tool.tiercel.clients.arcade.docs]
coverage = [{ id = "game", suite = "game" }]

[tool.tiercel.domains.game]
sources = ["tests/game/rules.py"]
"""


@pytest.fixture
def pinned(empty):
    empty.write("pyproject.toml", PINNED)
    empty.write("tests/game/rules.py", "x = 1")
    empty.add_file("game:unit", "from importlib.metadata import *\ndef test(): assert version('iniconfig') == '2.1.0'")
    return empty


@pytest.mark.slow
def test_an_artifact_holds_nothing_of_another_product_and_passes_its_own_tests_elsewhere(workspace, tmp_path):
    with_a_product(workspace)

    built = workspace.run("build", "core,game", "--coverage")

    assert (built.exit_code, workspace.read(".tiercel/ran")) == (0, "x")
    core, game = workspace.contents("dist/core"), workspace.contents("dist/game")
    assert [name for name, content in core.items() if SECRET.encode() in content or "game" in name] == []
    assert any(SECRET.encode() in game[name] for name in game if name.startswith("docs/coverage/all/"))
    pages = {name.rpartition("/")[2]: content for name, content in core.items() if name.startswith("docs/coverage/")}
    linked = {link.decode() for page in pages.values() for link in re.findall(rb'href="([\w.]+\.html)', page)}
    assert linked <= pages.keys() and b"withheld" in pages["index.html"]
    assert json.loads(pages["report.json"])["statements"] == workspace.report("shop-both")["statements"]
    assert (manifest(workspace, "core")["api_docs"], manifest(workspace, "game")["api_docs"]["name"]) == (None, "Game")

    workspace.git("add", "--force", "coverage")
    assert workspace.run("build", "core").exit_code == 0 and workspace.contents("dist/core") == core

    artifact = copied(workspace.root / "dist/core", tmp_path / "elsewhere")
    needs_site()
    site = artifact.tiercel("client", "portal")
    assert site.exit_code == 0 and "the report" not in site.stdout
    run = artifact.tiercel("test", "--env", "current")
    assert (run.exit_code, run.last_line) == (0, "2 passed, 0 failed, 3 skipped")
    assert run.statuses == {"shop:unit": "passed", "both:e2e": "passed", "game:unit": "skipped"}
    assert "the product game is not in this tree" in run.stdout
    assert artifact.tiercel("test", "game").exit_code == 1


def test_a_deploy_cannot_bundle_another_products_report_or_lack_its_own_folders(workspace):
    with_a_product(workspace).table('[tool.tiercel.deploys.wrong]\nclients = ["arcade"]')
    assert workspace.run("build", "wrong").is_refusal('"game"', "of the product game")

    workspace.table('[tool.tiercel.deploys.js]\nclients = ["js"]')
    workspace.table('[tool.tiercel.clients.js.docs]\ncoverage = [{ id = "js", path = "src" }]')
    assert workspace.run("build", "js").is_refusal("may quote any file", "the product game has files there")

    workspace.git("rm", "-r", "--quiet", "docs/game")
    assert workspace.run("build", "game").is_refusal('products.game.owns names "docs/game"')
    assert workspace.run("build", "core").is_refusal('products.game.owns names "docs/game"')


def test_a_marker_that_names_no_product_fails(workspace):
    workspace.table("[tool.tiercel.products.game]")
    workspace.add_file("shop:unit", "@pytest.mark.product('gaem')\ndef test_a(): pass")

    run = workspace.tiercel("test", "--no-coverage")

    assert run.exit_code == 1 and '"gaem" is not a product' in run.stdout


def test_a_product_is_skipped_until_install_declares_its_pins_which_keeps_bom_and_line_ends(pinned):
    saved = codecs.BOM_UTF8 + PINNED.replace("\n", "\r\n").encode()
    (pinned.root / "pyproject.toml").write_bytes(saved)

    skipped = pinned.tiercel("test")
    assert (skipped.exit_code, skipped.statuses) == (1, {"game:unit": "skipped"})
    assert "needs iniconfig==2.1.*, which `tiercel package game --install` declares" in skipped.text

    assert pinned.tiercel("package", "game", "--install").exit_code == 0
    assert (pinned.root / "pyproject.toml").read_bytes() == saved.replace(b"==2.0.0", b"==2.1.*")
    assert "Active" in pinned.tiercel("package", "game").stdout


@pytest.mark.slow
def test_preflight_installs_the_pins_that_are_not_declared(pinned):
    run = pinned.tiercel("preflight")

    assert (run.exit_code, run.statuses, pinned.read("pyproject.toml")) == (0, {"game:unit": "passed"}, PINNED)


@pytest.mark.slow
def test_build_activates_a_product_under_a_lock_without_editing_a_file(pinned, tmp_path):
    assert pinned.run(find_uv_bin(), "lock").exit_code == 0
    pinned.commit()

    built = pinned.run("build", "game", "--coverage")

    assert (built.exit_code, built.statuses) == (0, {"game:unit": "passed"})
    assert pinned.git("status", "--porcelain") == ""
    assert pinned.contents("dist/game").keys() == {*manifest(pinned, "game")["files"], "tiercel-manifest.json"}
    artifact = copied(pinned.root / "dist/game", tmp_path / "elsewhere")
    assert artifact.tiercel("test").statuses == {"game:unit": "passed"}

    pinned.tiercel("package", "game", "--install")
    assert [pinned.read(name) == artifact.read(name) for name in ("pyproject.toml", "uv.lock")] == [True, True]

    pinned.write("pyproject.toml", PINNED.replace("2.1.*", "99.*"))
    before = pinned.read("pyproject.toml"), pinned.read("uv.lock")
    assert pinned.tiercel("package", "game", "--install").is_refusal("uv.lock cannot be brought up to date")
    assert (pinned.read("pyproject.toml"), pinned.read("uv.lock")) == before


@pytest.mark.slow
def test_the_lock_of_a_uv_workspace_loses_its_withheld_members(empty, tmp_path):
    package = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {}\n'
    empty.write("pyproject.toml", package.format("top", '["game"]'))
    empty.table("""
        [tool.uv.workspace]
        members = ["packages/*"]
        [tool.uv.sources]
        game = { workspace = true }
        [tool.tiercel.domains.game]
        root = "packages/game"
        [tool.tiercel.products.game]
        owns = ["packages/game"]
        [tool.tiercel.deploys.core]
    """)
    empty.write("packages/game/pyproject.toml", package.format("game", '["six"]'))
    empty.add_file("top:unit", "def test(): pass")
    assert empty.run(find_uv_bin(), "lock").exit_code == 0
    empty.commit()

    assert empty.run("build", "core").exit_code == 0

    artifact = copied(empty.root / "dist/core", tmp_path / "elsewhere")
    assert "six" in empty.read("uv.lock") and "six" not in artifact.read("uv.lock")
    assert artifact.tiercel("test", "--no-coverage").statuses == {"top:unit": "passed", "game:unit": "skipped"}
