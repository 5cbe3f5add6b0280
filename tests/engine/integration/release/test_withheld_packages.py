"""A shipped package that requires a withheld one."""

import pytest
from uv import find_uv_bin

from support.release.trees import manifest

OFFLINE = {"UV_OFFLINE": "1"}
CONFIG = """
[tool.tiercel.domains.shop]
root = "packages/shop"
sources = ["packages/shop/src"]
[tool.tiercel.products.vault]
owns = ["packages/vault"]
[tool.tiercel.deploys.open]
"""
PROJECT = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.11"\n'
SHOP = PROJECT.format("acme-shop")
POETRY = '[tool.poetry]\nname = "acme-shop"\n[tool.poetry.dependencies]\npython = "^3.11"\n'
BY_NAME = SHOP + 'dependencies = ["Acme_Vault>=1"]\n'
EDICONFIG = {
    "name": BY_NAME,
    "uv path": BY_NAME + '[tool.uv.sources]\nacme-vault = { path = "../vault" }',
    "uv workspace": BY_NAME + "[tool.uv.sources]\nacme-vault = [{ workspace = true }]",
    "poetry path": POETRY + 'acme-vault = { path = "../vault", develop = true }',
    "pdm url": SHOP + 'dependencies = ["acme-vault @ file:///${PROJECT_ROOT}/../vault"]',
    "hatch url": SHOP + 'dependencies = ["acme-vault[fast] @ {root:parent:uri}/vault"]',
    "git url": SHOP + 'dependencies = ["acme-vault @ git+ssh://git@example.invalid/all#subdirectory=packages/vault"]',
}
OTHERS = {
    "setup.py": {"setup.py": "from setuptools import setup\nNEEDS = ['acme-vault']\nsetup(install_requires=NEEDS)"},
    "setup.cfg": {"setup.cfg": "[options]\ninstall_requires =\n    acme-vault>=1  # ours"},
    "a file": {
        "pyproject.toml": SHOP + 'dynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies.file = "in.txt"',
        "in.txt": "acme-vault",
    },
    "requirements.txt, by path": {"pyproject.toml": SHOP, "requirements.txt": "-e .\n-e ../vault[fast]  # ours"},
    "requirements.txt alone, by name": {
        "requirements.txt": "--no-index\n-r requirements/base.txt",
        "requirements/base.txt": "-r ../requirements.txt\nacme-vault==1 \\\n    --hash=sha256:00",
    },
    "through another": {
        "pyproject.toml": SHOP + 'dependencies = ["acme-middle"]',
        "../middle/pyproject.toml": PROJECT.format("acme-middle") + 'dependencies = ["acme-vault"]',
    },
}


@pytest.fixture
def packages(empty):
    empty.write("pyproject.toml", CONFIG)
    empty.write("packages/vault/pyproject.toml", PROJECT.format("acme-vault"))
    empty.write("packages/vault/src/acme/safe/__init__.py", "KEY = 1")
    empty.write("packages/shop/tests/unit/test_shop.py", "import acme.safe")
    return empty


def build(workspace, code, files):
    for name, text in {"src/acme/shop/__init__.py": code, **files}.items():
        workspace.write(f"packages/shop/{name}", text)
    workspace.commit()
    return workspace.run("build", "open", env=OFFLINE)


@pytest.mark.parametrize("way", EDICONFIG)
def test_a_requirement_is_refused_if_the_code_imports_it_and_dropped_if_only_the_tests_do(packages, way):
    refused = build(packages, "from acme import safe", {"pyproject.toml": EDICONFIG[way]})
    assert refused.is_refusal("requires acme-vault", "packages/shop/src/acme/shop/__init__.py:1 imports acme.safe")

    built = build(packages, "import acme.shop", {"poetry.lock": "acme-vault"})

    assert built.exit_code == 0 and "Withheld acme-vault" in built.stdout
    assert [name for name, content in packages.contents("dist/open/packages").items() if b"ault" in content] == []


@pytest.mark.parametrize("way", OTHERS)
def test_a_requirement_outside_the_project_table_counts_too(packages, way):
    assert build(packages, "def pay():\n    __import__('acme.safe')", OTHERS[way]).is_refusal("requires acme-vault")


def test_a_requirements_file_in_utf_16_is_read_as_pip_reads_it(packages):
    packages.write("packages/shop/requirements.txt").write_text("acme-vault\n", encoding="utf-16")

    assert build(packages, "import acme.safe", {}).is_refusal("requires acme-vault")


def test_an_extra_a_mention_and_a_package_from_a_named_index_are_no_obstacle(packages):
    mentions = '"""import acme.safe"""\nimport typing\nif typing.TYPE_CHECKING:\n    import acme.safe'
    assert build(packages, mentions, {"pyproject.toml": BY_NAME}).exit_code == 0

    extra = {"pyproject.toml": SHOP + 'optional-dependencies.paid = ["acme-vault"]', "requirements.txt": "../vault"}
    assert build(packages, "try:\n    import acme.safe\nexcept ImportError:\n    pass", extra).exit_code == 0
    assert build(packages, "import acme.safe", extra).is_refusal("requires acme-vault")

    indexed = BY_NAME + '[tool.uv.sources]\nacme-vault = { index = "ours" }'
    assert build(packages, "import acme.safe", {"pyproject.toml": indexed}).exit_code == 0
    assert packages.read("dist/open/packages/shop/pyproject.toml") == indexed


def test_a_package_is_withheld_if_ships_leaves_it_out_or_a_product_owns_its_sources(packages):
    packages.write("pyproject.toml", CONFIG.replace("packages/vault", "packages/vault/src"))
    assert build(packages, "import acme.safe", {"pyproject.toml": BY_NAME}).is_refusal("requires acme-vault")

    packages.write("pyproject.toml", CONFIG.replace('"packages/vault"', "") + 'ships = ["packages/shop"]')
    assert packages.run("build", "open").is_refusal("requires acme-vault")


def test_ships_must_list_the_readme_of_a_package_whose_code_it_lists(workspace):
    workspace.table(SHOP.replace("acme-shop", "shop") + 'readme = "README.md"')
    workspace.table("""
        [tool.tiercel.deploys]
        open.ships = ["src"]
        whole.ships = ["src", "README.md"]
        manual.ships = ["docs"]
    """)
    workspace.write("README.md", "# Shop")
    workspace.write("docs/index.md", "# Manual")
    workspace.commit()

    assert workspace.run("build", "open").is_refusal("cannot be built", "README.md")
    assert workspace.run("build", "whole,manual").exit_code == 0


def test_a_lock_that_is_older_than_a_rename_does_not_name_the_withheld_member(packages):
    packages.table('[tool.uv.workspace]\nmembers = ["packages/*"]')
    packages.write("packages/shop/pyproject.toml", SHOP)
    (packages.root / "packages/vault").rename(packages.root / "packages/former")
    assert packages.run(find_uv_bin(), "lock", env=OFFLINE).exit_code == 0
    (packages.root / "packages/former").rename(packages.root / "packages/vault")

    assert build(packages, "", {}).exit_code == 0

    assert "uv.lock" in manifest(packages, "open")["files"] and "packages/former" in packages.read("uv.lock")
    assert not any(word in packages.read("dist/open/uv.lock") for word in ("former", "vault"))
