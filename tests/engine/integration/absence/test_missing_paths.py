"""A path that the configuration names must be there, unless it is optional and wholly absent."""

import random
import shutil

import pytest

from tiercel.api import load
from tiercel.errors import TiercelError

HERE = ("--env", "current")
WEB = '[tool.tiercel.projects."web:unit"]\ndelegate = {{ cwd = "web", command = ["false"], optional = {} }}'
GAME = """
    [tool.tiercel.domains.game]
    sources = ["src/game"]
    [tool.tiercel.products.game]
    owns = ["src/game", "tests/game"]
    optional = {}
"""
LEFTOVERS = ("__pycache__/x.cpython-311.pyc", "node_modules/left/index.js", "unit/.pytest_cache/README.md")


def with_a_game(workspace, optional):
    workspace.table(GAME.format(optional))
    workspace.write("src/game/__init__.py", "def play():\n    return 1\n")
    workspace.add_file("game:unit", "import game\ndef test_play(): assert game.play()")
    workspace.add_test("shop:unit", "assert checkout()")
    return workspace


def remove(workspace, *folders):
    for folder in folders:
        shutil.rmtree(workspace.root / folder)


def test_a_missing_delegate_is_refused(workspace):
    workspace.table(WEB.format("false"))

    assert workspace.tiercel("preflight").is_refusal('delegate.cwd names "web", which does not exist', "optional")


def test_a_delegate_that_left_only_its_packages_is_refused_even_if_it_is_not_selected(workspace):
    workspace.table(WEB.format("false"))
    workspace.add_test("shop:unit", "pass")
    workspace.write("web/node_modules/left/index.js")

    assert workspace.tiercel("test", "shop").is_refusal("holds only leftovers, such as node_modules")


def test_a_delegate_in_a_submodule_that_is_not_checked_out_is_refused(workspace):
    workspace.table(WEB.format("false"))
    (workspace.root / "web").mkdir()
    workspace.write(".gitmodules", '[submodule "web"]\n\tpath = web\n\turl = ../web.git\n')

    assert workspace.tiercel("test").is_refusal("a git submodule that is not checked out")


def test_a_product_is_all_there_or_optional_and_all_absent(empty):
    chance = random.Random(3)
    for _ in range(40):
        optional = chance.choice(["true", "false"])
        with_a_game(empty.as_shop(), optional)
        gone = chance.sample(["src/game", "tests/game"], chance.randint(0, 2))
        remove(empty, *gone)
        for folder in gone:
            if left := chance.choice([None, "empty", *LEFTOVERS, ".gitkeep"]):
                (empty.root / folder).mkdir()
                if left != "empty":
                    empty.write(f"{folder}/{left}")

        if not gone or (optional == "true" and len(gone) == 2):
            skipped = [id for id, project in load(empty.root).projects.items() if project.skipped]
            assert skipped == (["game:unit"] if gone else [])
        else:
            with pytest.raises(TiercelError, match=r"products\.game\.owns names"):
                load(empty.root)


@pytest.mark.parametrize(
    "keys",
    [
        'domains.old.sources = ["old"]',
        'domains.old.root = "old"',
        'projects."old:unit".paths = ["old"]',
        'checks.lint = { cwd = "old", command = ["true"] }',
        'services.db = { cwd = "old", command = ["true"], ready = 1 }',
        'deploys.core.ships = ["old"]',
    ],
)
def test_caches_do_not_stand_for_a_folder(empty, keys):
    empty.write("pyproject.toml", f"[tool.tiercel]\n{keys}")
    empty.write("old/__pycache__/x.pyc")

    with pytest.raises(TiercelError, match='names "old", which holds only leftovers'):
        load(empty.root)


def test_an_optional_product_excuses_no_other_path(empty):
    with_a_game(empty.as_shop(), "true")
    remove(empty, "tests/game")
    (empty.root / "src").rename(empty.root / "lib")

    assert empty.tiercel("test").is_refusal('names "src", which does not exist')


def test_every_key_may_lead_into_an_absent_optional_product(empty):
    empty.add_test("shop:unit", "pass")
    empty.add_test("shop:e2e", "pass")
    empty.write(
        "pyproject.toml",
        """
        [tool.tiercel]
        products.game = { owns = ["game", "app/[id]"], optional = true }
        domains.game = { root = "game", sources = ["game/src"] }
        domains.both.uses = ["game"]
        services.server = { domain = "game", command = ["true"], ready = 1 }
        services.db = { cwd = "game/db", command = ["true"], ready = 2 }
        services.proxy = { requires = ["db"], command = ["true"], ready = 3 }
        projects."shop:e2e".requires = ["proxy"]
        projects."shop:contract".sweep = { service = "server", events = "game/events.json" }
        checks.lint = { cwd = "game", command = ["true"] }
        impact = [{ paths = ["game/art"], selects = [] }, { paths = ["*.png"], selects = ["game/tests/test_a.py"] }]
        clients.arcade.docs.coverage = [{ id = "a", suite = "game:unit@3.13,shop" }, { id = "b", suite = "game/tests" }]
        audit = { mirror = true, exceptions = ["game/tests/unit/test_a.py"] }
        gates = { not-sources = ["game/tools"], domains.both.statements = 1, levels.integration.statements = 1 }
        deploys.game = { product = "game", ships = ["game/src"] }

        [tool.tiercel.projects."shop:unit"]
        inputs = ["game/data/*.csv"]
        env.requirements = ["-r game/test.txt", "-e ./game[test]", "six; os_name == 'a/b'", "x @ https://x.invalid/game"]
        env.variants.old.pythonpath = ["game/old"]
        """,
    )

    workspace = load(empty.root)

    running = [project for project in workspace.projects.values() if not project.skipped]
    assert [project.id for project in running] == ["shop:unit@default", "shop:unit@old"]
    assert running[0].env.requirements == ("six; os_name == 'a/b'", "x @ https://x.invalid/game")
    assert workspace.projects["shop:e2e"].skipped.startswith("it needs the service proxy, and the product game")
    assert {"checks:audit:lint", "shop:contract", "game:unit"} < workspace.projects.keys()
    assert workspace.absence.gates.keys() == {"domains.both", "levels.integration"}


@pytest.mark.slow
def test_gates_still_judge_what_is_present(workspace):
    with_a_game(workspace, "true").table("""
        [tool.tiercel.gates]
        baseline = "baseline.json"
        domains.game.statements = 100
    """)
    extra = workspace.add_test("shop:unit", "assert discount(True)")
    workspace.commit()
    assert workspace.tiercel("baseline", "accept", *HERE).exit_code == 0
    workspace.git("rm", "-r", "--quiet", "src/game", "tests/game")
    workspace.commit()

    run = workspace.tiercel("test", *HERE)
    assert run.exit_code == 0 and "Gate baseline passed" in run.stdout
    assert "Gate domains.game: not applied: the product game is not in this tree" in run.stdout
    assert workspace.tiercel("baseline", "accept", *HERE).is_refusal("is not all here")

    extra.unlink()
    assert workspace.tiercel("test", "--json", *HERE).json["gates"] == [{"name": "baseline", "passed": False}]


def test_the_tests_of_a_domain_are_found_after_their_folder_was_renamed(workspace):
    workspace.table('[tool.tiercel.domains.bank]\nroot = "bank"\n[tool.tiercel.domains.mail]\nuses = ["shop"]')
    workspace.add_test("shop:unit", "pass")
    moved = {"bank/checks/unit/test_bank.py", "qa/mail/e2e/test_mail.py"}
    for name in (*moved, "examples/demo/unit/test_demo.py"):
        workspace.write(name, "def test(): assert False")

    run = workspace.tiercel("test", "--json", "--no-coverage", *HERE)

    assert run.exit_code == 1 and {failure["file"] for failure in run.json["failures"]} == moved
    assert {finding["file"] for finding in workspace.tiercel("audit", "--json").json["findings"]} == moved
