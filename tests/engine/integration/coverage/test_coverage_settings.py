"""The user's coverage.py settings and pytest-cov's options apply, or the run refuses them by name."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

slow = pytest.mark.slow
HALF = "def used():\n    return 1\ndef unused():\n    a = 1\n    b = 2\n    return a + b\n"  # 3 of 6 statements
MEMBERS = """\
[tool.tiercel.domains.a]
root = "packages/a"
sources = ["packages/a/src/a"]
env.pythonpath = ["packages/a/src"]

[tool.tiercel.domains.b]
root = "packages/b"
sources = ["packages/b/src/b"]
env.pythonpath = ["packages/b/src"]
"""
INLINE = '[tool.tiercel.domains.a]\nsources = ["src"]\n[tool.tiercel.projects."a:unit"]\npaths = ["src"]'
FULL = "[report]\nfail_under = 100\n"


def run(workspace, *arguments, **options):
    return workspace.tiercel("test", "--env", "current", *arguments, **options)


def reported(workspace):
    return {
        name: file["summary"]["num_statements"]
        for name, file in json.loads(workspace.read("coverage/coverage-final.json"))["files"].items()
    }


@pytest.fixture
def members(empty):
    """Two members with no settings of their own. The tests run half of a, and all of b."""
    empty.write("pyproject.toml", MEMBERS)
    for name, source in {"a": HALF, "b": "def used():\n    return 1\n" + "x = 1\n" * 52}.items():
        empty.write(f"packages/{name}/pyproject.toml")
        empty.write(f"packages/{name}/src/{name}/__init__.py", source)
        empty.write(f"packages/{name}/tests/unit/test_{name}.py", f"import {name}\ndef test_it(): {name}.used()")
    return empty


@pytest.fixture
def shop(workspace):
    """Its tests run 3 of its 6 statements."""
    workspace.add_test("shop:unit", "checkout()")
    return workspace


def test_members_inherit_each_setting_that_they_do_not_set(members):
    members.table("""
        [tool.coverage.run]
        omit = ["packages/a/src/a/gen.py", "packages/b/src/b/gen.py"]
        [tool.coverage.report]
        fail_under = 97
        exclude_also = ["b = 2"]
    """)
    members.write("packages/a/pyproject.toml", "[tool.coverage.html]\ntitle = 'unrelated'")
    members.write("packages/b/.coveragerc", "[report]\nomit = src/b/own.py")
    for name in ("a/src/a/gen.py", "b/src/b/gen.py", "b/src/b/own.py"):
        members.write(f"packages/{name}", "x = 1")

    first = run(members)
    files = reported(members)
    members.write("pyproject.toml", members.read("pyproject.toml").replace("b = 2", "def unused"))
    second = run(members)

    assert files == {
        "packages/a/src/a/__init__.py": 5,
        "packages/b/src/b/__init__.py": 54,
        "packages/b/src/b/gen.py": 1,
    }
    assert first.exit_code == 1 and "fail_under failed: 57 of 60 statements (95.00%), floor 97%" in first.stdout
    assert second.exit_code == 0 and "56 of 57 statements (98.24%), floor 97%" in second.stdout


def test_a_members_own_threshold_is_judged_on_its_own_files(members):
    members.table("[tool.coverage.report]\nfail_under = 100")
    members.write("packages/a/.coveragerc", "[report]\nfail_under = 60")

    done = run(members)

    assert done.exit_code == 1 and "failed: in packages/a, 3 of 6 statements (50.00%), floor 60%" in done.stdout
    assert "floor 100%" not in done.stdout


@pytest.mark.parametrize("option", ["--cov-fail-under=96", "--cov-config=ci/rc"])
class TestAMemberWithPytestSettingsOfItsOwn:
    @pytest.fixture(autouse=True)
    def settings(self, members, option):
        members.table(f"[tool.pytest.ini_options]\naddopts = '{option}'")
        members.write("ci/rc", "[report]\nfail_under = 96")
        members.write("packages/a/pytest.ini", "[pytest]\nxfail_strict = true")

    def test_is_held_to_the_workspaces_threshold(self, members):
        assert "failed: 57 of 60 statements (95.00%), floor 96%" in run(members).stdout

    @slow
    def test_may_turn_the_threshold_off(self, members):
        members.write("packages/a/.coveragerc", "[report]\nfail_under = 0")

        assert run(members).exit_code == 0


@slow
def test_a_named_file_above_the_members_holds_in_shards_and_their_merge(members):
    members.write("ci/rc", "[run]\nomit = packages/a/src/a/gen.py\n[report]\nfail_under = 96")
    members.write("packages/a/src/a/gen.py", "x = 1")
    members.write(
        "packages/a/tests/unit/test_gen.py", "import pathlib\ndef test_it(): pathlib.Path('src/a/gen.py').touch()"
    )
    named = {"PYTEST_ADDOPTS": "--cov-config=ci/rc"}
    assert [run(members, "--shard", f"{shard}/2", env=named).exit_code for shard in (1, 2)] == [0, 0]

    merged = members.tiercel("merge", ".tiercel/runs", "--env", "current")

    assert merged.exit_code == 1 and "57 of 60 statements (95.00%), floor 96%" in merged.stdout


@pytest.mark.slow
def test_a_members_tests_count_by_its_own_settings(members):
    members.write(".coveragerc", "[run]\nsource = packages\n[report]\nfail_under = 90")
    members.write("packages/b/.coveragerc", "[run]\nomit = tests/*")

    assert "fail_under passed: 59 of 62 statements" in run(members).stdout


@slow
def test_inherited_settings_hold_in_a_baseline_and_in_a_build(members):
    members.table("""
        [tool.tiercel.gates]
        baseline = "coverage/baseline.json"
        [tool.tiercel.deploys.core]
        clients = ["portal"]
        [tool.tiercel.clients.portal.docs]
        coverage = [{ id = "all", suite = "a,b" }]
    """)
    members.write(".coveragerc", "[run]\nomit = packages/a/src/a/gen.py\n[report]\nfail_under = 90")
    members.write("packages/a/src/a/gen.py", "x = 1")
    members.commit()
    assert "Accepted 57 of 60" in members.tiercel("baseline", "accept", "--env", "current").text
    members.write(".coveragerc", members.read(".coveragerc").replace("90", "99\nexclude_also = b = 2"))
    members.commit()

    built = members.tiercel("build", "core", "--coverage", "--env", "current")

    assert built.exit_code == 1 and "fail_under failed: 57 of 59 statements" in built.text
    assert "packages/a/ have a new exclusion pattern: b = 2" in built.text


@slow
def test_a_shard_lets_the_tests_touch_only_what_is_omitted(workspace):
    workspace.write(".coveragerc", "[run]\nomit = *_pb2.py")
    for name in ("a_pb2", "b"):
        workspace.write(f"src/shop/{name}.py", "x = 1")
    workspace.add_test(
        "shop:unit", "time.sleep(0.02); [Path(f'src/shop/{name}.py').touch() for name in ('a_pb2', 'b')]"
    )

    done = run(workspace, "--shard", "1/1")

    assert done.exit_code == 1 and "src/shop/b.py was changed" in done.text and "a_pb2.py was" not in done.text


@pytest.mark.slow
def test_the_threshold_of_a_domain_without_sources_holds_for_those_that_it_uses(members):
    members.table('[tool.tiercel.domains.whole]\nroot = "whole"\nuses = ["a"]\nenv.pythonpath = ["packages/a/src"]')
    members.write("whole/.coveragerc", FULL)
    members.write("whole/tests/e2e/test_it.py", "import a\ndef test_it(): a.used()")

    assert "fail_under failed: 3 of 6 statements" in run(members, "whole").stdout


@slow
def test_an_inherited_plugin_and_way_of_tracing_apply(members):
    members.write(".coveragerc", "[run]\nplugins = strict\ntimid = true")
    members.write(
        "strict.py",
        """
        import coverage
        class Strict(coverage.CoveragePlugin):
            def configure(self, config):
                config.set_option("report:fail_under", 99)
        def coverage_init(registry, options):
            registry.add_configurer(Strict())
        """,
    )

    done = run(members)

    assert "timid" in done.text and "failed: 57 of 60 statements (95.00%), floor 99%" in done.stdout


OPTION = "--cov-config=ci/rc"
WAYS = {
    "dotted": ({"pyproject.toml": '[tool.pytest]\nini_options.addopts = ["--cov-config", "ci/rc"]'}, [], {}),
    "hidden": ({".pytest.ini": f"[pytest]\naddopts = --cov-config=absent\n   {OPTION}"}, [], {}),
    "native": ({"pytest.toml": f'[pytest]\naddopts = ["{OPTION}"]'}, [], {}),
    "setup.cfg": ({"setup.cfg": f"[tool:pytest]\naddopts = {OPTION}"}, [], {}),
    "tox.ini": ({"tox.ini": f"[other]\naddopts = --cov-config=absent\n[pytest]\naddopts = {OPTION}"}, [], {}),
    "beside the tests": ({"tests/pytest.ini": f"[pytest]\naddopts = {OPTION}"}, [], {}),
    "pytest-args": ({"pyproject.toml": f'[tool.tiercel.projects."shop:unit"]\npytest-args = ["{OPTION}"]'}, [], {}),
    "variable": ({}, [], {"PYTEST_ADDOPTS": OPTION}),
    "rcfile": ({}, [], {"COVERAGE_RCFILE": "ci/rc"}),
    "typed": ({"pytest.ini": "[pytest]\naddopts = --cov-config=absent"}, ["--", OPTION], {}),
    "-c": ({"ci/other.ini": f"[pytest]\naddopts = {OPTION}"}, ["--", "-c", "ci/other.ini", "--rootdir=."], {}),
    "-o": ({"pytest.ini": "[pytest]\naddopts = --cov-config=absent"}, ["--", "-o", f"addopts={OPTION}"], {}),
}
MARKS = {"dotted": (), "native": (slow, pytest.mark.recent), "-o": (slow, pytest.mark.recent)}


@pytest.mark.parametrize("way", [pytest.param(way, marks=MARKS.get(way, slow)) for way in WAYS])
def test_cov_config_is_found_wherever_pytest_finds_it(shop, way):
    files, arguments, variables = WAYS[way]
    shop.write("ci/rc", f"[run]\nomit = src/shop/gen.py\n{FULL}")
    shop.write("src/shop/gen.py", "x = 1")
    for name, text in files.items():
        shop.table(text) if name == "pyproject.toml" else shop.write(name, text)

    done = shop.tiercel("test", *arguments, env=variables)

    assert list(reported(shop)) == ["src/shop/__init__.py"]
    assert "floor 100%" in done.stdout and (done.exit_code == 1 or way == "-o")  # -o counts as a filter


def test_a_cov_config_that_is_not_there_is_refused(shop):
    assert run(shop, "--", OPTION).is_refusal("ci/rc", "no such file")


def test_projects_of_one_domain_that_name_different_settings_are_refused(shop):
    shop.add_test("shop:e2e", "pass")
    shop.write("ci/rc", FULL)
    shop.table(f'[tool.tiercel.projects."shop:unit"]\npytest-args = ["{OPTION}"]')

    assert run(shop).is_refusal("shop:unit names ci/rc", "shop:e2e names none")


def test_a_setting_that_cannot_apply_is_refused_by_name(shop):
    shop.write("ci/rc", "[report]\ncontexts = unit")

    assert run(shop, "--", OPTION).is_refusal("[report] contexts")


@pytest.mark.recent
def test_a_file_that_was_named_unseen_fails_the_run(shop):
    shop.write("ci/rc", FULL)
    shop.write("ci/arguments", OPTION)
    shop.write("pytest.ini", "[pytest]\naddopts = @ci/arguments")

    done = run(shop)

    assert done.exit_code == 1 and OPTION in done.text


@pytest.mark.parametrize(
    ("settings", "options", "verdict"),
    [
        ("source = shop.half", "--cov", "failed: in src/shop/half.py, 3 of 6"),
        pytest.param("source = s*/sho*, t*s", "", "failed: 53 of 76", marks=slow),
        pytest.param("include = src/shop/half.py", "", "failed: in ., 3 of 6", marks=slow),
        pytest.param("source = shop", "--cov=shop.half", "failed: in src/shop/half.py, 3 of 6", marks=slow),
        pytest.param("source = shop, tests", "--cov=shop.half --cov-reset --cov", "passed: 53 of 56", marks=slow),
        pytest.param("source = shop.half", "--cov-fail-under=50", "passed: in src/shop/half.py", marks=slow),
        pytest.param("source = shop, tools", "", "failed: 47 of 70", marks=slow),
        pytest.param("source = .\nomit = tools/*", "", "passed: 53 of 57", marks=slow),
        pytest.param("", "--cov=shpo", "names shpo, which is no folder or module", marks=slow),
    ],
)
def test_a_threshold_is_judged_on_the_files_that_pytest_cov_would_count(workspace, settings, options, verdict):
    workspace.write(".coveragerc", f"[run]\n{settings}\n[report]\nfail_under = 90")
    workspace.write("pytest.ini", f"[pytest]\naddopts = {options}")
    workspace.write("src/shop/__init__.py", "x = 1\n" * 44)
    workspace.write("src/shop/half.py", HALF)
    workspace.write("tools/big.py", "x = 1\n" * 20)
    workspace.write("setup.py", "x = 1")
    workspace.add_test("shop:unit", "import shop.half; shop.half.used()")

    done = run(workspace)

    assert verdict in " ".join(done.stdout.split()) and done.exit_code == int("passed" not in verdict)


@pytest.mark.slow
def test_a_threshold_counts_a_file_that_a_link_brings_in(shop):
    shop.write(".coveragerc", "[report]\nfail_under = 50")
    (shop.root / "src/shop/linked.py").symlink_to(shop.write("common/linked.py", "x = 1"))

    assert "fail_under failed: 3 of 7 statements" in run(shop).stdout


@slow
def test_a_repository_of_tests_alone_passes(empty):
    empty.write("pyproject.toml", "[tool.pytest.ini_options]\npython_files = 'check_*.py'")
    empty.write("check_it.py", "def test_it(): pass")

    assert run(empty).exit_code == 0


def test_a_repository_of_tests_alone_fails_its_threshold(empty):
    empty.write("pyproject.toml", "[tool.pytest.ini_options]\npython_files = 'check_*.py'")
    empty.write("tests/check_it.py", "def test_it(): pass")
    empty.write(".coveragerc", FULL)

    assert "fail_under failed: there are no statements" in run(empty).stdout


def test_sources_that_hold_their_own_tests_are_measured(empty):
    empty.write("pyproject.toml", INLINE)
    empty.write("pytest.ini", "[pytest]\npython_files = *.py check_*.py\naddopts = --doctest-modules")
    empty.write("src/inline.py", f"{HALF}def test_it():\n    used()")
    empty.write("src/documented.py", f'">>> _ = used()"\n{HALF}')
    empty.write("src/check_digits.py", HALF)
    for name in ("check_inline.py", "test_inline.py"):
        empty.write(f"src/{name}", "def test_it(): pass")

    assert run(empty).exit_code == 0
    assert reported(empty) == {"src/check_digits.py": 6, "src/documented.py": 6, "src/inline.py": 8}
    assert empty.coverage("src/inline.py")["missing_lines"] == [4, 5, 6]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (".coveragerc", "[run]\nomit = src/*", "`omit` or `include`"),
        pytest.param(".coveragerc", "[report]\ninclude = lib/*", "`omit` or `include`", marks=slow),
        pytest.param("pyproject.toml", '[tool.tiercel.coverage]\nscope = "loaded"', "no test loaded one", marks=slow),
    ],
)
def test_a_report_without_any_of_the_sources_fails_the_run(workspace, name, text, cause):
    workspace.table(text) if name == "pyproject.toml" else workspace.write(name, text)
    workspace.add_file("shop:unit", "def test_it(): pass")

    done = run(workspace)

    assert done.exit_code == 1 and "No file of shop's sources (src/shop) is in the report" in done.text
    assert cause in done.text


def test_sources_that_are_all_taken_for_tests_fail_the_run(empty):
    empty.write("pyproject.toml", INLINE)
    empty.write("src/test_inline.py", f"{HALF}def test_it(): pass")

    done = run(empty)

    assert done.exit_code == 1 and "No file of a's sources (src) is in the report: each is a test" in done.text


@slow
def test_the_settings_above_a_member_may_leave_all_of_it_out(members):
    members.write(".coveragerc", "[run]\nomit = packages/a/*")

    assert run(members).exit_code == 0


def test_a_members_own_settings_may_not_leave_all_of_it_out(members):
    members.write(".coveragerc", "[run]\nomit = packages/a/*")
    members.write("packages/a/.coveragerc", "[run]\nomit = src/*")

    done = run(members)

    assert done.exit_code == 1 and "No file of a's sources" in done.text


@slow
def test_xml_reports_name_files_from_the_top_of_the_repository(empty):
    empty.write("backend/pyproject.toml", '[tool.tiercel.domains.a]\nsources = ["src"]')
    empty.write("backend/tests/a/unit/test_it.py", "def test_it(): pass")
    empty.commit()
    empty.git("branch", "base")
    empty.write("backend/src/a.py", "x = 1\n")
    empty.commit()

    run(empty, "--coverage-report=cobertura:../c.xml", "--coverage-report=clover:../k.xml", cwd="backend")

    report = ElementTree.parse(empty.root / "c.xml")
    assert [element.get("filename") for element in report.iter("class")] == ["backend/src/a.py"]
    assert [Path(element.text) for element in report.iter("source")] == [empty.root]
    for name in ("c.xml", "k.xml"):
        assert "Missing: 1 line" in empty.run("diff-cover", name, "--compare-branch=base").stdout
