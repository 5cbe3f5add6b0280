"""No rename or typo of a path in `owns` publishes it, and `ships` lets only what it lists through."""

import shutil

import pytest

from support.release.marks import CURRENT, MARK, marked
from support.release.trees import copied, edit_config, manifest, needs_site

PRODUCT = """
[tool.tiercel.products.vault]
owns = ["private", "docs/vault"]
optional = true
[tool.tiercel.clients.portal.docs]
references = ["docs"]
coverage = [{ id = "all", suite = "all" }]
[tool.tiercel.deploys.open]
clients = ["portal"]
"""


@pytest.fixture
def vault(workspace):
    workspace.table(PRODUCT)
    workspace.add_test("shop:unit", "open('.tiercel/ran', 'w'); assert checkout()")
    workspace.write(f"private/{MARK}.py", f"KEY = '{MARK}'")
    workspace.write("docs/vault/intro/welcome.md", f"# {MARK}")
    workspace.write("docs/shop/intro/welcome.md", "# Shop")
    workspace.commit()
    return workspace


def test_an_optional_product_that_is_absent_stops_a_build_and_a_site_unless_ships_is_listed(vault):
    needs_site()
    vault.git("mv", "private", "enterprise")
    vault.git("mv", "docs/vault", "docs/paid")
    vault.commit()

    assert vault.run("build", "open", "--coverage").is_refusal("products.vault.owns names private", "`ships`")
    assert vault.tiercel("client", "portal").is_refusal("The site of portal", "products.vault.owns")
    assert not any((vault.root / name).exists() for name in (".tiercel/ran", "dist", "public"))

    vault.table('ships = ["src/shop", "docs/shop"]')
    assert (vault.run("build", "open").exit_code, vault.tiercel("client", "portal").exit_code) == (0, 0)
    assert set(manifest(vault, "open")["files"]) == {
        "pyproject.toml",
        "src/shop/__init__.py",
        "docs/shop/intro/welcome.md",
    }
    assert marked(vault.contents("public")) == []


@pytest.mark.parametrize("left", ["cache.so", "build/out.js", "MOVED.txt"])
def test_a_renamed_product_is_refused_though_a_file_is_left_in_its_old_folder(vault, left):
    vault.git("mv", "private", "enterprise")
    vault.write(f"private/{left}", "It has moved.")
    assert vault.run("build", "open").is_refusal("products.vault.owns names private")

    vault.commit()
    vault.git("mv", "enterprise", "paid")
    vault.commit()
    assert vault.run("build", "open").is_refusal("products.vault.owns names private")


def test_a_path_in_another_case_or_a_link_to_a_file_that_ships_is_refused(vault):
    vault.write("key.txt", MARK)
    (vault.root / "link.txt").symlink_to("key.txt")
    edit_config(vault, '"private"', '"private", "link.txt"')
    vault.commit()
    assert vault.run("build", "open").is_refusal("link.txt", "only a link to key.txt")

    if (vault.root / "PRIVATE").exists():
        pytest.skip("this file system cannot hold two names that differ in case")
    vault.write("Private/notes.txt", "Nothing secret.")
    edit_config(vault, '"private", "link.txt"', '"Private"')
    vault.commit()
    assert vault.run("build", "open").is_refusal("names Private", f"private/{MARK}.py is spelt otherwise")


def test_a_wide_entry_of_ships_does_not_let_a_renamed_or_misspelt_product_through(vault):
    vault.table('ships = ["src", "docs"]')
    edit_config(vault, '"private", "docs/vault"', '"docs/valut"')
    assert vault.run("build", "open").is_refusal("docs/valut, which is not here, while docs/vault is")

    edit_config(vault, "docs/valut", "docs/vault")
    vault.git("mv", "docs/vault", "docs/paid")
    vault.commit()
    assert vault.run("build", "open").is_refusal("have all moved", "docs/paid/intro/welcome.md")

    edit_config(vault, '"src", "docs"', '"src", "docs", "docs/paid"')
    assert vault.run("build", "open").exit_code == 0


def test_one_file_may_leave_a_product_and_ship_but_a_committed_wheel_may_not(vault):
    vault.write("dist/all.whl", MARK)
    vault.git("add", "--force", "dist")
    vault.write("private/other.py", "x = 1")
    vault.commit()
    vault.git("mv", "private/other.py", "src/shop/other.py")
    vault.commit()

    assert vault.run("build", "open").exit_code == 0
    assert "src/shop/other.py" in manifest(vault, "open")["files"] and marked(vault.contents("dist/open")) == []


@pytest.mark.slow
def test_ships_withholds_the_rest_from_reports_and_needs_git_to_track_each_entry(vault):
    vault.write(f"src/shop/{MARK}.py", f"{MARK} = 1")
    vault.table('ships = ["src/shop/__init__.py", "tests", "notes"]')
    vault.commit()
    vault.write("notes/new.txt", "Not added.")
    assert vault.run("build", "open").is_refusal('ships names "notes"', "git tracks nothing")

    vault.commit()
    assert vault.run("build", "open", "--coverage", *CURRENT).exit_code == 0
    assert marked(vault.contents("coverage/all")) and marked(vault.contents("dist")) == []

    edit_config(vault, 'suite = "all"', 'path = "src"')
    assert vault.run("build", "open").is_refusal('may quote any file in "src"')


@pytest.mark.parametrize("ships", ["", pytest.param('ships = ["src", "tests", "docs/shop"]', marks=pytest.mark.slow)])
def test_an_artifact_builds_itself_and_its_site_though_it_lacks_the_product(vault, tmp_path, ships):
    needs_site()
    edit_config(vault, "optional = true", "")
    vault.table(ships)
    vault.run("build", "open")
    artifact = copied(vault.root / "dist/open", tmp_path / "artifact")
    assert artifact.tiercel("client", "portal").exit_code == 0

    shutil.rmtree(artifact.root / "public")
    artifact.commit()
    artifact.write("docs/shop/intro/more.md", "# More")
    artifact.commit()

    assert (artifact.run("build", "open").exit_code, artifact.tiercel("client", "portal").exit_code) == (0, 0)
    assert "docs/shop/intro/more.md" in manifest(artifact, "open")["files"]


def test_a_renamed_product_is_refused_though_a_manifest_was_copied_into_the_source_tree(vault):
    vault.run("build", "open")
    shutil.copy(vault.root / "dist/open/tiercel-manifest.json", vault.root)
    vault.git("mv", "private", "enterprise")
    vault.git("mv", "docs/vault", "docs/paid")
    vault.commit()

    assert vault.run("build", "open").is_refusal("products.vault.owns")


def test_a_site_leaves_out_the_routes_of_a_withheld_application(vault):
    needs_site()
    vault.write("src/paid.py", f"app = {{'openapi': '3.1', 'paths': {{'/{MARK}': {{'get': {{}}}}}}}}")
    edit_config(vault, '"private"', '"private", "src/paid.py"')
    edit_config(vault, "references =", 'openapi.app = "paid:app"\nreferences =')
    vault.commit()

    assert "openapi.app is left out" in vault.tiercel("client", "portal", *CURRENT).stdout
    assert marked(vault.contents("public")) == []
