"""`tiercel init`, then `tiercel test`, with no edit between them."""

import os
import subprocess

import pytest
from uv import find_uv_bin

from support.manual import blocks
from support.workspace import environment
from tiercel.api import load

BUILT = '[build-system]\nrequires = ["flit-core"]\nbuild-backend = "flit_core.buildapi"\n'
GUIDE = "docs/adopting.md"


def package(workspace, folder, name, more=""):
    project = f'[project]\nname = "{name}"\nversion = "1"\ndescription = ""\n{more}'
    workspace.write(f"{folder}/pyproject.toml", BUILT + project)
    workspace.write(f"{folder}/src/{name}/__init__.py", f"def name():\n    return '{name}'\n")


@pytest.mark.slow
def test_the_guide_works_as_typed_and_a_run_leaves_the_tree_clean(empty):
    package(empty, ".", "shop", '[dependency-groups]\ntest = ["pytest"]\n')
    for name in ("cart", "billing"):
        empty.write(f"src/shop/{name}.py")
        empty.write(f"tests/test_{name}.py", "import shop\ndef test_it(): assert shop.name()")
    empty.write(".gitignore", "*.log\n")
    empty.git("init", "--quiet")
    empty.commit()
    first, moving = blocks(GUIDE, "console")

    for block in (first, moving):
        for example in block.split("$ ")[1:]:
            command, *shown = example.splitlines()
            run = empty.run("sh", "-c", command)
            assert run.exit_code == 0, command
            assert [line for line in shown if line.strip() not in run.text and line != "..."] == []
        if block is first:
            assert empty.git("status", "--porcelain").split() == ["M", ".gitignore", "M", "pyproject.toml"]
            own = empty.read("pyproject.toml").partition("[tool.tiercel")[0]
            empty.write("pyproject.toml", own + blocks(GUIDE, "toml")[-1])
    assert list(load(empty.root).projects) == ["cart:unit", "shop:unit"]

    empty.write("pyproject.toml", own + blocks(GUIDE, "toml")[0])
    assert load(empty.root).config.gates.statements == 90


@pytest.mark.slow
def test_tests_beside_the_code_doctests_and_level_markers_give_plain_pytests_outcomes(empty):
    empty.write("pytest.ini", "[pytest]\naddopts = --doctest-modules\ntestpaths = shop\nmarkers =\n  e2e: slow")
    empty.write("shop/__init__.py", '"""\n>>> 1\n1\n"""\nx = 1\n')
    empty.write("shop/test_shop.py", "import pytest\ndef test_a(): pass\n@pytest.mark.e2e\ndef test_b(): pass")
    empty.write("examples/test_never.py", "raise SystemExit")

    assert empty.tiercel("init").exit_code == 0
    run = empty.tiercel("test", "--env", "current")

    assert (run.exit_code, run.outcomes) == (0, {"shop": "passed", "test_a": "passed", "test_b": "passed"})
    assert run.statuses == {"work:unit": "passed", "work:e2e": "passed"}


@pytest.mark.slow
@pytest.mark.parametrize("locked", [True, False])
def test_each_member_of_a_uv_workspace_is_a_domain(empty, locked):
    empty.write("pyproject.toml", """
        [dependency-groups]
        dev = ["six"]
        [tool.uv.workspace]
        members = ["packages/*"]
        [tool.uv.sources]
        shopcore = { workspace = true }
    """)  # fmt: skip
    package(empty, "packages/core", "shopcore")
    package(empty, "packages/web", "shopweb", 'dependencies = ["shopcore"]')
    empty.write("packages/core/tests/unit/test_it.py", "import shopcore, six\ndef test_core(): assert shopcore.name()")
    empty.write("packages/web/tests/test_it.py", "import shopcore, shopweb\ndef test_web(): assert shopweb.name()")
    empty.write("tests/test_all.py", "import shopcore, shopweb, six\ndef test_all(): pass")
    if locked:
        assert empty.run(find_uv_bin(), "lock").exit_code == 0

    assert empty.tiercel("init", cwd="packages/web").exit_code == 0
    run = empty.tiercel("test")

    assert run.statuses == {"shopcore:unit": "passed", "shopweb:unit": "passed", "work:unit": "passed"}
    assert run.exit_code == 0 and "4 of 4 statements" in run.text
    assert load(empty.root).domains["shopweb"].uses == ("shopcore",)


@pytest.mark.slow
def test_doctests_of_the_whole_folder_leave_out_tiercels_own_files(empty):
    empty.write("pytest.ini", "[pytest]\naddopts = --doctest-modules\nnorecursedirs = docs")
    empty.write("shop.py", '"""\n>>> 1\n1\n"""')

    assert empty.tiercel("init", "--nox", "--doit").exit_code == 0
    run = empty.tiercel("test")

    assert (run.exit_code, run.outcomes) == (0, {"shop": "passed"})


@pytest.mark.slow
def test_front_ends_are_written_on_request_and_never_over_the_users_own(empty):
    empty.write("shop.py")
    empty.write("test_shop.py")
    empty.write("noxfile.py", "# mine")
    empty.write(".gitignore")
    before = empty.contents(".")

    assert "[tool.tiercel" in empty.tiercel("init", "--dry-run").stdout and empty.contents(".") == before
    run = empty.tiercel("init", "--nox", "--doit")

    assert empty.read("noxfile.py") == "# mine" and "tiercel.nox.register()" in run.stdout
    assert ".doit.db*" in empty.read(".gitignore")
    assert "test:work:unit" in empty.run("doit", "list", "--all").stdout
    after = empty.contents(".")
    assert "Unchanged" in empty.tiercel("init", "--nox", "--doit").stdout and empty.contents(".") == after


def test_on_a_terminal_it_asks_about_each_front_end(empty):
    empty.write("shop.py")
    ours, theirs = os.openpty()
    os.write(ours, b"y\nn\nn\n")  # nox, doit, tune

    subprocess.run(["tiercel", "init"], cwd=empty.root, env=environment(), stdin=theirs, stdout=theirs, check=True)

    assert b"no test file was found" in os.read(ours, 65536)
    assert sorted(path.name for path in empty.root.iterdir()) == ["noxfile.py", "pyproject.toml", "shop.py"]
    os.close(ours)
    os.close(theirs)


def test_a_broken_manifest_is_named_and_left_alone(empty):
    empty.write("pyproject.toml", "[project\n")

    assert empty.tiercel("init").is_refusal("pyproject.toml is not valid TOML")
    assert empty.contents(".") == {"pyproject.toml": b"[project\n"}


@pytest.mark.slow
def test_a_django_application_runs_as_under_manage_py(empty):
    empty.write("requirements.txt", "django")
    empty.write("manage.py", """
        import os
        from django.core.management import execute_from_command_line
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
        execute_from_command_line()
    """)  # fmt: skip
    empty.write("shop/__init__.py")
    empty.write("shop/settings.py", """
        import sys
        TESTING = sys.argv[1] == "test"
        TEST_RUNNER = "shop.runner.Runner"
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
    """)  # fmt: skip
    empty.write("shop/runner.py", """
        from django.conf import settings
        from django.test.runner import DiscoverRunner
        class Runner(DiscoverRunner):
            def setup_test_environment(self):
                super().setup_test_environment()
                settings.BY_RUNNER = True
            def run_checks(self, databases):
                super().run_checks(databases)
                settings.CHECKED = True
    """)  # fmt: skip
    empty.write("shop/tests.py", """
        from django.conf import settings
        from django.contrib.auth.models import User
        from django.test import TestCase
        def test_helper(argument): pass
        class TestMixin:
            def test_settings(self): self.assertTrue(settings.TESTING and settings.BY_RUNNER and settings.CHECKED)
        class Users(TestMixin, TestCase):
            def test_one_too_many(self): self.assertEqual(User.objects.count(), 1)
    """)  # fmt: skip

    assert empty.tiercel("init").exit_code == 0
    run = empty.tiercel("test")

    assert sorted(run.outcomes.values()) == ["failure", "passed"] and "0 != 1" in run.text

    script = 'runner-script = "manage.py"'
    table = empty.read("pyproject.toml").replace(script, 'env.set.DJANGO_SETTINGS_MODULE = "shop.settings"')
    empty.write("pyproject.toml", table.replace("parallel = false", "parallel = true"))
    assert empty.tiercel("test").outcomes == run.outcomes

    empty.write("manage.py", "raise SystemExit(3)")
    empty.write("pyproject.toml", table + script)
    assert "exited (3) before it started Django's test runner" in empty.tiercel("test").text


@pytest.mark.slow
def test_a_suite_of_unittests_runs_in_unittests_order(empty):
    empty.write("setup.cfg")
    empty.write("tests.py", """
        from unittest import TestCase
        seen = []
        class Second(TestCase):
            def test_reads(self): self.assertEqual(seen, [1])
        class First(TestCase):
            def test_writes(self): seen.append(1)
    """)  # fmt: skip
    empty.write(
        "app/__init__.py", "import unittest\nclass Own(unittest.TestCase):\n    def test_in_a_package(self): pass"
    )

    empty.write("app/tests/__init__.py", "from .views import *")
    empty.write("app/tests/views.py", "import unittest\nclass Views(unittest.TestCase):\n    def test_view(self): pass")

    assert empty.tiercel("init").exit_code == 0
    run = empty.tiercel("test", "--env", "current")

    assert run.exit_code == 0 and "4 passed" in run.text


@pytest.mark.slow
def test_tests_run_in_toxs_folder_with_its_variables_and_those_that_it_leaves_out_fail_nothing(empty):
    empty.write("tox.ini", """
        [testenv]
        changedir = data
        setenv = PRICES = {toxinidir}/data/prices.txt
        commands = pytest ../tests/fast
    """)  # fmt: skip
    empty.write("shop.py")
    empty.write("data/prices.txt")
    empty.write(
        "tests/fast/test_it.py", "import os\ndef test_it(): assert os.path.samefile('prices.txt', os.environ['PRICES'])"
    )
    empty.write("tests/integration/test_never.py", "def test_never(): assert False")

    assert "tests/integration" in empty.tiercel("init").stdout
    run = empty.tiercel("test", "--env", "current")

    assert (run.exit_code, run.outcomes) == (0, {"test_it": "passed"})


@pytest.mark.slow
def test_a_test_with_the_markers_of_two_levels_runs_once(empty):
    empty.write("pytest.ini", "[pytest]\nmarkers =\n  integration\n  e2e")
    empty.write("tests/test_it.py", """
        import pytest
        def test_a(): pass
        @pytest.mark.integration
        def test_b(): pass
        @pytest.mark.integration
        @pytest.mark.e2e
        def test_c(): pass
    """)  # fmt: skip

    assert empty.tiercel("init").exit_code == 0
    run = empty.tiercel("test", "--env", "current")

    assert run.exit_code == 0 and "3 passed" in run.text
