"""Where an environment's packages come from: the checkout, a lock, or what the configuration asks for."""

import pytest
from uv import find_uv_bin

from tiercel.config.load import load
from tiercel.config.lock_files import read_lock
from tiercel.environments.pool import Environments
from tiercel.errors import TiercelError

FLIT = '[build-system]\nrequires = ["flit-core"]\nbuild-backend = "flit_core.buildapi"\n'
UV_BUILD = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'


def package(workspace, name, more="", version='version = "99"', backend=UV_BUILD):
    workspace.write(
        f"{name}/pyproject.toml", f'{backend}[project]\nname = "{name}"\ndescription = ""\n{version}\n{more}'
    )
    workspace.write(f"{name}/src/{name}/__init__.py", '__version__ = "99"\n')
    workspace.write(f"{name}/tests/unit/test_it.py")


def domains(workspace, *names, more=""):
    table = "".join(f'[tool.tiercel.domains.{name}]\nroot = "{name}"\n' for name in names)
    workspace.write("pyproject.toml", table + more)


def provide(workspace, project="shop:unit"):
    """The versions in its environment, and why that was built."""
    loaded, said = load(workspace.root), []
    environments = Environments(loaded, "safe", said.append)
    try:
        prefix = environments.provide(loaded.projects[project]).prefix
    finally:
        environments.release()
    return dict(path.stem.split("-") for path in prefix.glob("lib/*/site-packages/*.dist-info")), "".join(said)


def lock(workspace, folder, *pins):
    options = [f"--upgrade-package={pin}" for pin in pins]
    assert workspace.run(find_uv_bin(), "lock", *options, cwd=folder).exit_code == 0


@pytest.mark.parametrize("locked", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_package_of_the_workspace_is_not_taken_from_an_index(empty, locked):
    package(empty, "shop", 'dependencies = ["six"]')
    package(empty, "six")
    package(empty, "idna")
    if locked:
        lock(empty, "shop")
    domains(empty, "shop")
    assert provide(empty)[0]["six"] != "99"

    domains(empty, "shop", "idna")
    assert provide(empty)[1] == ""

    domains(empty, "shop", "idna", "six")
    versions, why = provide(empty)
    assert versions["six"] == "99" and "idna" not in versions and "the workspace now holds six" in why
    empty.write("six/src/six/__init__.py", "edited = True")
    (python,) = empty.root.glob(".tiercel/envs/safe/*/bin/python")
    assert empty.run(python, "-c", "from six import edited").exit_code == 0

    domains(empty, "shop", "six", more='[tool.tiercel.domains.shop.env]\nrequirements = ["six==1.16.0"]')
    assert provide(empty)[0]["six"] == "1.16.0"


def test_a_sibling_that_uv_is_told_to_copy_is_copied_again_when_it_changes(empty):
    package(empty, "shop", 'dependencies = ["six"]\n[tool.uv.sources]\nsix = { path = "../six" }')
    package(empty, "six")
    domains(empty, "shop", "six")
    assert provide(empty)[0]["six"] == "99"

    empty.write("six/src/six/__init__.py", "edited = True")

    assert "six/src/six/__init__.py changed" in provide(empty)[1]


@pytest.mark.slow
def test_the_configured_versions_win_over_the_locks_but_not_over_the_packages_bounds(empty):
    package(empty, "shop", 'dependencies = ["six>=1.15"]\n[dependency-groups]\ndocs = ["idna", "pytest"]')
    lock(empty, "shop", "six==1.16.0", "idna==3.7", "pytest==8.3.4")
    domains(empty, "shop", more='[tool.tiercel.env]\nrequirements = ["-r pins.txt"]')
    empty.write("pins.txt", "pytest==8.1.1  # via tests.in\nidna>=3\nsix==1.15.0")

    versions, _ = provide(empty)
    assert [versions[name] for name in ("pytest", "idna", "six")] == ["8.1.1", "3.7", "1.15.0"]

    empty.write("pins.txt", "six==1.14.0")
    with pytest.raises(TiercelError, match=r"six>=1\.15"):
        provide(empty)


@pytest.mark.slow
def test_poetrys_lock_and_the_users_own_constraints_hold(empty, monkeypatch):
    empty.write("pyproject.toml", """
        [tool.poetry]
        name = "shop"
        package-mode = false
        dependencies = { six = "^1.15", idna = "*" }
    """)  # fmt: skip
    monkeypatch.setenv("UV_CONSTRAINT", str(empty.write("mine.txt", "idna==3.7")))
    for version, reason in (("1.15.0", "first use"), ("1.16.0", "poetry.lock changed")):
        empty.write("poetry.lock", f'[[package]]\nname = "Six"\nversion = "{version}"')
        versions, why = provide(empty)
        assert (versions["six"], versions["idna"]) == (version, "3.7") and reason in why


def test_what_a_failed_build_prints_is_masked(empty, monkeypatch):
    package(empty, "shop", backend='[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n')
    empty.write("shop/own.py", "import os; raise SystemExit('it is ' + os.environ['SHOP_TOKEN'])")
    domains(empty, "shop", more='[tool.tiercel.services.api]\nready = ["true"]\nsecrets = ["SHOP_TOKEN"]')
    monkeypatch.setenv("SHOP_TOKEN", "open-sesame")

    with pytest.raises(TiercelError, match="it is ") as raised:
        provide(empty)

    (log,) = empty.root.glob(".tiercel/envs/safe/*.log")
    assert "open-sesame" not in str(raised.value) + log.read_text()


def test_a_package_that_a_lock_holds_in_two_versions_is_pinned_by_marker(empty):
    entry = "[[package]]\nname = 'six'\nversion = '%s'\nsource = { registry = 'x' }\nresolution-markers = %s\n"
    forks = entry % (1, ["os_name == 'a'", "os_name == 'b'"]) + entry % (2, ["os_name == 'c'"])

    assert read_lock(empty.write("uv.lock", forks)).pins == (
        "six==1 ; (os_name == 'a') or (os_name == 'b')",
        "six==2 ; (os_name == 'c')",
    )
    assert read_lock(empty.write("uv.lock", f"conflicts = []\n{forks}")).pins == ()


@pytest.mark.slow
def test_a_version_that_is_stated_in_the_code_reaches_the_installed_metadata(empty):
    package(empty, "shop", 'dependencies = ["six"]')
    package(empty, "six", version='dynamic = ["version"]', backend=FLIT)
    domains(empty, "shop", "six")
    provide(empty)

    empty.write("six/src/six/__init__.py", '__version__ = "99"\nother = 1')
    assert provide(empty)[1] == ""

    empty.write("six/src/six/__init__.py", '__version__ = "100"')
    versions, why = provide(empty)
    assert versions["six"] == "100" and "six/src/six/__init__.py changed" in why


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "install"), [("shop/cart/__init__.py", "true"), ("shop.py", "true"), ("shop/cart/__init__.py", '"wheel"')]
)
def test_setuptools_does_not_take_the_reports_for_the_package(empty, code, install):
    empty.write("pyproject.toml", f'[project]\nname = "shop"\nversion = "1"\n[tool.tiercel.env]\ninstall = {install}')
    empty.write(code)
    empty.write("coverage/all/index.html")

    provide(empty)

    (python,) = empty.root.glob(".tiercel/envs/safe/*/bin/python")
    module = "shop.cart" if "cart" in code else "shop"
    assert empty.run(python, "-I", "-c", f"import {module}", cwd="..").exit_code == 0
