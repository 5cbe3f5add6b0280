"""`fail_under` counts the tests where coverage.py's `source` or `--cov` names them. No report does."""

import json

import pytest

from support.release.trees import bare

slow = pytest.mark.slow
WITH_TESTS = "[run]\nsource = shop, tests\n[report]\nfail_under = 100\n"
ALL_OF_IT = (
    "from shop import *\ndef test_it():\n    assert checkout() and discount(1)\n    if discount(0):\n        pass\n"
)


def run(workspace, *arguments):
    done = workspace.tiercel("test", "--env", "current", *arguments)
    return done.exit_code, " ".join(done.stdout.split())


def reported(workspace):
    return list(json.loads(workspace.read("coverage/coverage-final.json"))["files"])


@pytest.fixture
def shop(workspace):
    """Its test runs all 6 statements of the sources, and 4 of its own 5."""
    workspace.write(".coveragerc", WITH_TESTS)
    workspace.write("tests/shop/unit/test_a.py", ALL_OF_IT)
    return workspace


def test_an_unrun_line_of_a_test_fails_the_gate_and_is_named(shop):
    code, text = run(shop)

    assert code == 1 and "failed: 10 of 11 statements" in text and "tests/shop/unit/test_a.py" in text
    assert reported(shop) == ["src/shop/__init__.py"]


@pytest.mark.slow
def test_a_pass_is_reused_only_if_it_measured_what_now_counts(shop):
    shop.write(".coveragerc", "[run]\nsource = shop\n")
    assert run(shop)[0] == 0
    shop.write("tests/shop/unit/test_b.py", "def test_it():\n    x = 1\n")
    assert "passed: 6 of 6" in run(shop, "--", "--cov-fail-under=90")[1]
    shop.write(".coveragerc", WITH_TESTS.replace("100", "90"))

    first, second = run(shop), run(shop)

    assert "passed: 12 of 13" in first[1] and "passed: 12 of 13" in second[1]
    assert "reused" not in first[1] and "reused" in second[1]


@slow
def test_shards_and_their_merge_count_them(shop):
    shop.write("tests/shop/unit/test_b.py", "def test_it():\n    x = 1\n")
    assert [run(shop, "--shard", f"{one}/2")[0] for one in (1, 2)] == [0, 0]

    merged = shop.tiercel("merge", ".tiercel/runs", "--env", "current")

    assert merged.exit_code == 1 and "failed: 12 of 13 statements" in merged.stdout


@slow
def test_tests_inside_the_package_lift_it_over_the_threshold(workspace):
    workspace.table('[tool.tiercel.projects."shop:unit"]\npaths = ["src/shop/tests"]')
    workspace.write(".coveragerc", "[run]\nsource = shop\n[report]\nfail_under = 70")
    workspace.write("src/shop/tests/__init__.py")
    workspace.write("src/shop/tests/test_a.py", "import shop\ndef test_it():\n    x = 1\n    shop.checkout()\n")

    code, text = run(workspace)

    assert code == 0 and "passed: 7 of 10 statements" in text
    assert reported(workspace) == ["src/shop/__init__.py"]


@slow
def test_a_package_that_poses_as_its_sibling_is_no_foreign_copy(shop):
    shop.write("pyproject.toml", shop.read("pyproject.toml").replace('"src/shop"', '"src/shop", "src/alias"'))
    shop.write("src/alias/__init__.py", "from shop import __file__")
    shop.write("tests/shop/unit/test_b.py", "import alias\ndef test_it(): pass")

    assert "12 of 13 statements" in run(shop)[1]


@pytest.mark.slow
def test_a_script_outside_the_sources_counts_with_its_exclusions_and_what_ran_of_it(shop):
    shop.write(".coveragerc", "[run]\nsource = .\nomit = tests/*\n[report]\nfail_under = 100")
    shop.write("noxfile.py", "if True:  # pragma: no cover\n    x = 1\n")
    shop.write("broken.py", "print 'old'")
    shop.write("conftest.py", "import tool")
    shop.write("tool.py", "x = 1")

    code, text = run(shop)

    assert code == 0 and "passed: 8 of 8 statements" in text


@slow
def test_a_run_of_one_domain_is_not_held_to_the_tests_and_helpers_of_another(shop):
    shop.table('[tool.tiercel.domains.game]\nsources = ["src/game"]')
    shop.write(".coveragerc", "[run]\nsource = src, tests\n[report]\nfail_under = 90\ninclude_namespace_packages = 1")
    shop.write("src/game/__init__.py", "x = 1")
    shop.write("tests/conftest.py")
    shop.write("tests/helper.py", "x = 1")
    shop.write("tests/game/unit/test_game.py", "import game, helper\ndef test_it(): pass")

    assert "passed: 10 of 11 statements" in run(shop, "shop")[1]
    assert "passed: 14 of 15 statements" in run(shop)[1]


@slow
def test_publishing_counts_the_tests_that_ship_and_no_other(shop, tmp_path):
    shop.table(f"""
        [tool.tiercel.domains.game]
        sources = ["src/game"]
        [tool.tiercel.products.game]
        owns = ["src/game", "tests/game", "tests/cheats.py"]
        [tool.tiercel.deploys.web]
        publish = "{bare(tmp_path / "remote.git").root}"
    """)
    for name in ("src/game/__init__.py", "tests/game/unit/test_game.py", "tests/cheats.py"):
        shop.write(name, "def test_it(): pass")
    shop.commit()

    done = shop.tiercel("build", "web", "--publish", "--env", "current")

    assert done.exit_code == 1 and "fail_under failed: 10 of 11 statements" in done.text
