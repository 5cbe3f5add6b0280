"""What publishing tests and gates first."""

import json
from collections import Counter

import pytest

from support.release.trees import bare
from support.workspace import Workspace

TWO_FUNCTIONS = "def one():\n    return 1\n\n\ndef two():\n    return 2\n"
RAN = "open('.tiercel/ran', 'a').write('{} ')"


@pytest.fixture
def remote(tmp_path):
    return bare(tmp_path / "remote.git")


@pytest.fixture
def tree(workspace, remote):
    """The shop and a library ship in `web`. The game does not, and its test and its check fail."""
    workspace.table(f"""
        [tool.tiercel.domains.lib]
        sources = ["src/lib"]
        [tool.tiercel.domains.game]
        sources = ["src/game"]
        [tool.tiercel.products.game]
        owns = ["src/game", "tests/game"]
        [tool.tiercel.checks]
        lint = {{ command = ["sh", "-c", "printf 'lint ' >> .tiercel/ran; test ! -e lint-error"] }}
        game = {{ cwd = "src/game", command = ["test", "-e", "fixed"] }}
        [tool.tiercel.deploys.web]
        publish = "{remote.root}"
    """)
    for name in ("lib", "game"):
        workspace.write(f"src/{name}/__init__.py", TWO_FUNCTIONS)
    add(workspace, "shop:unit", "checkout()")
    add(workspace, "lib:unit", "import lib; assert lib.one() == 1")
    add(workspace, "game:unit", "import game, lib; lib.two(); assert game.one() == 2")
    return workspace


def add(tree, project, body):
    return tree.add_test(project, f"{RAN.format(project)}; {body}")


def in_deploy(tree, line):
    tree.write("pyproject.toml", tree.read("pyproject.toml").replace("deploys.web]\n", f"deploys.web]\n{line}\n"))


def publish(tree, *flags, deploys="web"):
    """The run, and how often each test and check ran."""
    if not (tree.root / ".git").exists() or tree.git("status", "--porcelain"):
        tree.commit()
    tree.write(".tiercel/ran")
    tree.write(".tiercel/.gitignore", "*")
    run = tree.run("build", deploys, "--publish", "--env", "current", *flags)
    return run, Counter(tree.read(".tiercel/ran").split())


def is_empty(repository):
    return not repository.git("rev-list", "--all")


def failed_gates(run):
    return {line.split()[1] for line in run.text.splitlines() if line.split()[:1] == ["Gate"] and " failed: " in line}


def test_checks_tests_and_every_kind_of_gate_stop_publishing_even_without_a_suite(tree, remote):
    tree.table("""
        [tool.coverage.report]
        fail_under = 99
        [tool.tiercel.gates]
        statements = 99
        branches = 99
        forbid-pragmas = true
        levels.unit.statements = 99
        domains.lib.statements = 99
        paths."src/lib/*.py".statements = 99
    """)
    tree.write("src/lib/hidden.py", "x = 1  # pragma: no cover\n")
    tree.write("lint-error")
    tree.add_test("lib:unit", "assert False")

    run, _ = publish(tree)

    assert (run.exit_code, run.statuses["checks:audit:lint"], run.statuses["lib:unit"]) == (1, "failed", "failed")
    assert failed_gates(run) == {
        "statements",
        "branches",
        "fail_under",
        "forbid-pragmas",
        "levels.unit.statements",
        "domains.lib.statements",
        'paths."src/lib/*.py".statements',
    }
    assert is_empty(remote) and not (tree.root / "dist").exists()


@pytest.mark.slow
def test_what_is_withheld_neither_runs_nor_is_gated_and_the_dry_run_says_so(tree, remote):
    config = tree.read("pyproject.toml").replace('"tests/game"', '"tests/game", "src/lib/pro.py", "tests/lib/unit/pro"')
    tree.write("pyproject.toml", config)
    tree.table("""
        [tool.coverage]
        run.source = ["src"]
        report.fail_under = 60
        [tool.tiercel.gates]
        statements = 60
        forbid-pragmas = true
        levels.e2e.statements = 99
        domains.game.statements = 99
        domains.lib.statements = 75
        paths."src/game/*.py".statements = 99
    """)
    tree.write("src/lib/pro.py", TWO_FUNCTIONS + "x = 1  # pragma: no cover\n")
    tree.write("tests/lib/unit/pro/test_pro.py", "def test_pro(): assert False")
    add(tree, "game:e2e", "assert False")

    shown, idle = publish(tree, "--dry-run")
    run, ran = publish(tree)

    assert (run.exit_code, ran, idle) == (0, {"lint": 1, "shop:unit": 1, "lib:unit": 1}, {})
    assert "not applied" not in run.text and not is_empty(remote)
    assert [line.split()[-1] for line in shown.stdout.splitlines() if "Would test" in line] == list(run.statuses)
    assert "Would gate what web ships: statements, domains.lib, forbid-pragmas" in shown.stdout


@pytest.mark.slow
def test_each_test_runs_once_for_all_deploys_and_each_report_counts_only_its_suite(tree, tmp_path):
    in_deploy(tree, 'clients = ["portal"]')
    tree.table(f"""
        [tool.tiercel.deploys.arcade]
        product = "game"
        clients = ["portal"]
        publish = "{tmp_path / "arcade"}"
        [tool.tiercel.clients.portal.docs]
        coverage = [{{ id = "narrow", suite = "shop:unit" }}, {{ id = "wide", suite = "shop,lib" }}]
    """)
    tree.write("src/game/fixed")
    tree.write("src/game/__init__.py", "def one(): return 2")
    add(tree, "shop:e2e", "discount(True)")

    run, ran = publish(tree, deploys="web,arcade")

    assert run.exit_code == 0
    assert ran == dict.fromkeys(["lint", "shop:unit", "shop:e2e", "lib:unit", "game:unit"], 1)
    arcade = Workspace(tmp_path / "arcade")
    narrow, wide = (json.loads(arcade.read(f"docs/coverage/{id}/report.json")) for id in ("narrow", "wide"))
    assert (narrow["statements"]["covered"], list(narrow["files"])) == (3, ["src/shop/__init__.py"])
    assert (wide["statements"]["covered"], wide["statements"]["total"]) == (8, 10)  # without the game's call of lib


@pytest.mark.slow
def test_only_the_tests_of_shipped_code_run_even_if_they_do_not_ship_themselves(tree, remote):
    in_deploy(tree, 'ships = ["src/lib"]')
    tree.write("src/lib/__init__.py", "def one(): return 0")

    run, ran = publish(tree)

    assert (run.exit_code, ran, is_empty(remote)) == (1, {"lint": 1, "lib:unit": 1}, True)


@pytest.mark.slow
def test_a_shipped_project_is_run_though_its_pins_are_undeclared_and_refused_if_it_cannot_run(tree, remote):
    in_deploy(tree, 'product = "game"')
    tree.write("pyproject.toml", tree.read("pyproject.toml").replace("owns =", 'pins = ["pytest"]\nowns ='))
    run, _ = publish(tree)
    assert (run.exit_code, run.statuses["game:unit"]) == (1, "failed")

    tree.table('[tool.tiercel.projects."lib:unit".env]\nplatforms = ["windows"]')
    run, ran = publish(tree)
    assert run.is_refusal("lib:unit", "would be skipped") and not ran and is_empty(remote)


@pytest.mark.slow
def test_the_baseline_judges_the_shipped_files_with_all_the_tests_that_it_counted(tree, remote):
    tree.table('[tool.tiercel.gates]\nbaseline = "baseline.json"')
    tree.write("src/game/fixed")
    tree.write("src/game/__init__.py", "def one(): return 2")
    tree.commit()
    assert tree.tiercel("baseline", "accept", "--env", "current").exit_code == 0
    tree.write("src/game/__init__.py", TWO_FUNCTIONS)

    # Only the game's test reaches lib.two, and that test now fails.
    run, ran = publish(tree)
    assert (run.exit_code, ran) == (0, dict.fromkeys(["lint", "shop:unit", "lib:unit", "game:unit"], 1))
    assert "Gate baseline passed" in run.text

    own = add(tree, "lib:e2e", "import lib; lib.two()")
    run, ran = publish(tree)
    assert (run.exit_code, ran["game:unit"], "Gate baseline passed" in run.text) == (0, 0, True)

    last = remote.git("rev-parse", "HEAD")
    own.unlink()
    tree.write("src/lib/untested.py", TWO_FUNCTIONS)
    run, _ = publish(tree)
    assert (run.exit_code, failed_gates(run), remote.git("rev-parse", "HEAD")) == (1, {"baseline"}, last)


@pytest.mark.slow
def test_the_baseline_takes_withheld_coverage_from_tests_that_another_deploy_has_run(tree, tmp_path):
    tree.table(f"""
        [tool.tiercel.gates]
        baseline = "baseline.json"
        [tool.tiercel.deploys.arcade]
        product = "game"
        publish = "{tmp_path / "arcade"}"
    """)
    tree.write("src/game/fixed")
    tree.write("src/game/__init__.py", "def one(): return 2")
    tree.commit()
    assert tree.tiercel("baseline", "accept", "--env", "current").exit_code == 0

    run, ran = publish(tree, deploys="web,arcade")

    assert (run.exit_code, set(ran.values()), run.text.count("Gate baseline passed")) == (0, {1}, 2)


@pytest.mark.slow
def test_deploys_whose_pins_rule_each_other_out_are_refused_together(tree, tmp_path):
    in_deploy(tree, 'product = "lib"')
    tree.write("pyproject.toml", tree.read("pyproject.toml").replace("owns =", 'pins = ["pytest<8"]\nowns ='))
    tree.table(f"""
        [tool.tiercel.products.lib]
        owns = ["src/lib", "tests/lib"]
        pins = ["pytest>=8"]
        [tool.tiercel.deploys.arcade]
        product = "game"
        publish = "{tmp_path / "arcade"}"
    """)

    assert publish(tree, deploys="web,arcade")[0].is_refusal("pytest<8", "a command of its own")


@pytest.mark.slow
def test_fail_under_in_the_file_that_cov_config_names_stops_publishing(tree):
    tree.table('[tool.pytest.ini_options]\naddopts = "--cov-config=ci.ini"')
    tree.write("ci.ini", "[report]\nfail_under = 99\n")

    assert failed_gates(publish(tree)[0]) == {"fail_under"}


@pytest.mark.slow
def test_a_failure_outside_the_suite_stops_publishing_but_not_a_plain_build(tree, remote):
    in_deploy(tree, 'clients = ["portal"]')
    tree.table('[tool.tiercel.clients.portal.docs]\ncoverage = [{ id = "shop", suite = "shop:unit" }]')
    add(tree, "shop:e2e", "assert False")

    run, _ = publish(tree)
    built = tree.run("build", "web", "--coverage", "--env", "current")

    assert (run.exit_code, is_empty(remote)) == (1, True)
    assert (built.exit_code, built.statuses) == (0, {"shop:unit": "passed"})
