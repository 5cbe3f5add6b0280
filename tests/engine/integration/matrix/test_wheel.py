"""`install = "wheel"`: the tests get what a consumer gets."""

import pytest

SETUPTOOLS = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "shop"
version = "1"
optional-dependencies = { test = ["six"] }

[tool.tiercel.domains.shop]
sources = ["shop", "helpers.py"]

[tool.tiercel.projects."shop:unit".env.variants]
wheel = { install = "wheel" }

[tool.setuptools]
packages = ["shop"]
"""
DATA = 'package-data.shop = ["*.txt"]\n'
SHOP = """\
from pathlib import Path


def prices():
    return (Path(__file__).resolve().parent / "prices.txt").read_text()


def legacy():
    import six


def helped():
    import helpers


def in_child():
    return "child"
"""
HATCH = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "shop"
version = "1"
optional-dependencies = { old = ["six"] }

[tool.hatch.build.targets.wheel]
exclude = ["src/shop/tests"]

[tool.tiercel.env]
install = "wheel"
extras = ["old"]
pythonpath = ["src"]
"""
DOCTEST = r"""
def where():
    ">>> 'site-packages' in where()\nTrue"
    return __file__

def wrong():
    ">>> 1\n2"
"""
CHILD = """
subprocess.run([sys.executable, "-c", "import shop; shop.in_child(); assert 'site-p' in shop.__file__"], check=True)
"""


def failures(done):
    return {(failure["suite"], failure["id"].rpartition("::")[2]) for failure in done.json.get("failures", ())}


@pytest.fixture
def flat(empty):
    """pytest puts the root on `sys.path` for the conftest.py, and a child has it as its working folder."""
    empty.write("pyproject.toml", SETUPTOOLS + DATA)
    empty.write("conftest.py")
    empty.write("helpers.py", "X = 1\n")
    empty.write("shop/__init__.py", SHOP)
    empty.write("shop/prices.txt", "1")
    return empty


@pytest.mark.slow
def test_a_wheel_lacks_what_the_checkout_has_and_its_coverage_is_that_of_the_sources(flat):
    flat.write("pyproject.toml", SETUPTOOLS)
    flat.add_test("shop:unit", "prices()", "legacy()", "helped()", CHILD)

    done = flat.tiercel("test", "--json", "--variant", "wheel")

    assert failures(done) == {("shop:unit@wheel", f"test_{letter}") for letter in "abc"}
    assert flat.coverage("shop/__init__.py")["missing_lines"] == []


@pytest.mark.slow
def test_a_wheel_is_rebuilt_for_each_change_and_nothing_of_an_earlier_build_gets_in(flat):
    flat.add_test("shop:unit", "assert prices() == '1'")

    def run():
        done = flat.tiercel("test", "--json", "--variant", "wheel")
        return done.json["result"], done.json["cases"]["cached"], "Building" in done.stderr

    assert run() == ("passed", 0, True)
    covered = flat.coverage("shop/__init__.py")
    flat.add_test("shop:unit", "pass")
    assert run() == ("passed", 1, False)
    assert flat.coverage("shop/__init__.py") == covered
    flat.write("shop/prices.txt", "2")
    assert run() == ("failed", 1, True)
    flat.write("shop/prices.txt", "1")
    flat.write("shop/__init__.py", f"\n{SHOP}")
    assert run()[::2] == ("passed", True)
    assert flat.coverage("shop/__init__.py")["executed_lines"] == [line + 1 for line in covered["executed_lines"]]

    flat.write("build/lib/shop/prices.txt", "1")
    flat.write("pyproject.toml", SETUPTOOLS)
    both = flat.tiercel("test", "--json")
    assert failures(both) == {("shop:unit@wheel", "test_a")}
    assert both.statuses["shop:unit@default"] == "passed"


@pytest.mark.slow
def test_tests_inside_the_package_run_against_the_wheel_with_its_extras(empty):
    empty.write("pyproject.toml", HATCH)
    empty.write("src/shop/__init__.py", SHOP)
    empty.write("src/shop/tests/__init__.py")
    empty.write("src/shop/tests/tools.py", "WHERE = 'site-packages'\n")
    empty.write("src/shop/conftest.py")
    empty.write("src/shop/told.py", DOCTEST)
    empty.write("src/shop/code/__init__.py")
    empty.write("src/shop/code/tests.py", "assert 'site-packages' in __file__\n")
    empty.write("src/shop/app/__init__.py")
    empty.write("src/shop/app/tests.py", "import shop.code.tests\n\ndef test_b():\n    pass\n")
    empty.write("pytest.ini", "[pytest]\npython_files = test_*.py app/tests.py\n")
    test = (
        "import shop\nfrom .tools import WHERE\n\ndef test_a():\n    shop.legacy()\n    assert WHERE in shop.__file__\n"
    )
    empty.write("src/shop/tests/test_shop.py", test)

    for driver in ("auto", "ctrace"):
        assert empty.tiercel("test", "--coverage-driver", driver).outcomes == {"test_a": "passed", "test_b": "passed"}
        assert empty.coverage()["missing_lines"] == [5, 13, 17]

    told = empty.tiercel("test", "--", "--doctest-modules")
    assert told.last_line.startswith("3 passed, 1 failed")
    assert empty.coverage("src/shop/told.py")["missing_lines"] == []
    named = empty.tiercel("test", "src/shop/told.py", "--", "--doctest-modules")
    assert named.outcomes == {"shop.told.where": "passed", "shop.told.wrong": "failure"}

    empty.write("src/shop/tests/test_shop.py", "import shop\n\ndef test_a():\n    pass\n")
    by_path = empty.tiercel("test", "--", "--import-mode=importlib")
    assert by_path.exit_code == 1 and "not from its wheel" in by_path.text


@pytest.mark.slow
def test_a_dependency_that_is_a_member_of_the_uv_workspace_comes_from_there(empty):
    empty.write(
        "pyproject.toml",
        """
        [tool.uv]
        workspace.members = ["shop", "till"]
        sources.tiercel-sample-till = { workspace = true }
        [tool.tiercel.domains.shop]
        root = "shop"
        sources = ["shop/src"]
        env.install = "wheel"
        """,
    )
    for folder, needs in (("shop", ["tiercel-sample-till"]), ("till", [])):
        project = f'[project]\nname = "tiercel-sample-{folder}"\nversion = "1"\ndependencies = {needs}\n'
        empty.write(f"{folder}/pyproject.toml", SETUPTOOLS.partition("[project]")[0] + project)
    empty.write("till/src/till.py")
    empty.write("shop/src/shop.py", "import till\n")
    empty.write("shop/tests/unit/test_it.py", "import shop\n\ndef test_a():\n    assert 'site-p' in shop.__file__\n")

    assert empty.tiercel("test").outcomes == {"test_a": "passed"}
    assert empty.coverage("shop/src/shop.py")["executed_lines"] == [1]
