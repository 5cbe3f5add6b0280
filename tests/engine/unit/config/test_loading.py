import os

import pytest

from support.workspace import TABLE
from tiercel.api import TiercelError, load


@pytest.fixture
def shop(empty):
    empty.as_shop()
    empty.add_test("shop:unit", "pass")
    return empty


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        (
            '[tool.tiercel.projects."shop:unit"]\ngroup_order = 3',
            'group_order is not a known key. Did you mean "group-order"?',
        ),
        (
            '[tool.tiercel.projects."shop:unit"]\ngroup-order = 0',
            '"shop:unit".group-order must be a whole number of at least 1, not 0',
        ),
        (
            '[tool.tiercel.projects."shop:unit"]\nparallel = "yes"',
            'parallel must be true or false, not "yes"',
        ),
        ('[tool.tiercel.projects."shop:unit"]\nisolation = "files"', 'isolation must be "file" or "project"'),
        ('[tool.tiercel.projects."shop:unit"]\ntimeout = nan', "timeout must be a number"),
        ('[tool.tiercel.projects."shop:unit"]\npaths = [1]', "paths must be a list of strings"),
        ('[tool.tiercel.projects."shop:unti"]', 'names "unti", which is not a level. Did you mean "unit"?'),
        ('[tool.tiercel.projects."shpo:unit"]', 'which is not a domain. Did you mean "shop"?'),
        ('[tool.tiercel.projects."shop:e2e"]', 'names "tests/shop/e2e", which does not exist'),
        ('[tool.tiercel.projects."shop"]', 'must be named "domain:level"'),
        ('[tool.tiercel.projects."shop:unit:../x"]', "A name is"),
        ('[tool.tiercel.projects."old:unit"]\npaths = ["tests"]', 'overlaps "old:unit" at tests/shop/unit'),
        ('[tool.tiercel.projects."old:unit"]\npaths = ["no/**"]', "matches nothing"),
        ('[tool.tiercel.projects."shop:e2e".delegate]\ncwd = "js"', 'delegate needs the key "command"'),
        ('[tool.tiercel.projects."shop:e2e".delegate]\ncommand = "npm test"', "command must be a list"),
        ('[tool.tiercel.domains.bank]\nsources = "src"', "domains.bank.sources must be a list"),
        ('[tool.tiercel.domains.bank]\nsources = ["src/shpo"]', 'does not exist. Did you mean "src/shop"?'),
        ('[tool.tiercel.domains.bank]\nsources = ["../x"]', "relative to the workspace and inside it"),
        (
            '[tool.tiercel.domains.bank]\nuses = ["shops"]',
            'domains.bank.uses names "shops", which is not a domain',
        ),
        ('[tool.tiercel.domains.a]\nuses = ["b"]\n[tool.tiercel.domains.b]\nuses = ["a"]', "forms a cycle"),
        ("[tool.tiercel.domains.unit]", "cannot be a domain"),
        ('[tool.tiercel.domains."../up"]', "A name is"),
        ("[tool.tiercel.gates]\nstatements = 101", "gates.statements must be a number from 0 to 100"),
        ('[tool.tiercel.coverage]\ndir = "."', "below the workspace"),
        ('[tool.tiercel.coverage]\ndir = "../out"', "inside it"),
        ('[tool.tiercel.footprints.tiny]\nmemory = "lots"', 'tiny.memory must be a share such as "30%"'),
        ('[tool.tiercel.deploys.web]\nclients = ["portal"]', "which is not a client"),
        ('[tool.tiercel.deploys."../web"]', "A name is"),
        (
            '[tool.tiercel.clients.c.docs]\ncoverage = [{id = "../x", suite = "shop"}]',
            "coverage[0].id has the name",
        ),
        ('[tool.tiercel.clients.c.docs]\ncoverage = [{id = "x"}]', 'needs either "suite" or "path"'),
        ('[tool.tiercel.clients.c.docs]\ncoverage = [{id = "x", suite = "shpo"}]', 'Did you mean "shop"?'),
        ("[tool.tiercel", "is not valid TOML"),
    ],
)
def test_a_bad_configuration_names_the_file_the_key_and_the_fix(shop, addition, message):
    shop.table(addition)

    with pytest.raises(TiercelError) as raised:
        load(shop.root)

    assert "pyproject.toml" in str(raised.value)
    assert message in str(raised.value)


def test_a_configuration_saved_on_windows_reads_the_same(shop):
    clean = load(shop.root)
    (shop.root / "pyproject.toml").write_bytes(b"\xef\xbb\xbf" + TABLE.replace("\n", "\r\n").encode())

    assert load(shop.root) == clean


def test_loading_again_sees_an_edit_that_keeps_size_and_time(shop):
    file = shop.write("pyproject.toml", f"{TABLE}[tool.tiercel.gates]\nstatements = 10")
    times = file.stat()
    load(shop.root)

    file.write_text(file.read_text().replace("10", "90"))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))

    assert load(shop.root).config.gates.statements == 90


def test_a_source_behind_a_link_that_leaves_the_workspace_is_refused(shop):
    (shop.root / "lib").symlink_to(shop.write("../outside/bank/__init__.py").parents[1])
    shop.table('[tool.tiercel.domains.bank]\nsources = ["lib/bank"]')

    with pytest.raises(TiercelError, match="relative to the workspace and inside it"):
        load(shop.root)


def test_a_check_is_a_project_with_its_own_folder_that_runs_no_pytest(shop):
    shop.table('[tool.tiercel.checks]\nlint = { command = ["ruff"], cwd = "src" }')

    workspace = load(shop.root)

    lint = workspace.projects["checks:audit:lint"]
    assert (lint.check.cwd, lint.delegate, lint.runs_pytest, lint.counts) == ("src", None, False, False)
    assert workspace.code_domains == ["shop"]


def test_an_absent_project_is_no_delegate_and_says_where_its_tests_would_be(shop):
    shop.table('[tool.tiercel.products.bank]\nowns = ["tests/bank/unit"]\noptional = true')

    bank = load(shop.root).projects["bank:unit"]

    assert (bank.delegate, bank.runs_pytest, bank.places) == (None, False, (shop.root / "tests/bank/unit",))
    assert bank.skipped == bank.absent.why == "the product bank is not in this tree, which has no tests/bank/unit"


def test_the_workspace_is_found_from_below_past_a_package_of_its_own(shop):
    shop.write("packages/inner/pyproject.toml", '[project]\nname = "inner"')

    assert load(shop.root / "packages/inner").root == shop.root


@pytest.fixture
def projects(shop):
    for part in ("e2e", "integration", "integration:net", "integration:db", "contract", "audit"):
        shop.add_test(f"shop:{part}", "pass")
    shop.write("tests/support/helpers.py")
    shop.table("""
        [tool.tiercel.projects."web:unit".delegate]
        command = ["true"]
        [tool.tiercel.projects."shop:integration:net"]
        [tool.tiercel.projects."shop:integration:db"]
        [tool.tiercel.projects."shop:audit"]
        group-order = 20
    """)
    return load(shop.root).projects


def test_default_orders_put_areas_between_contract_and_integration_and_delegates_last(projects):
    assert [(project.id, project.order) for project in projects.values()] == [
        ("shop:unit", 2),
        ("shop:contract", 3),
        ("shop:integration:net", 4),
        ("shop:integration:db", 5),
        ("shop:integration", 9),
        ("shop:e2e", 10),
        ("shop:audit", 20),
        ("web:unit", 21),
    ]


def test_only_unit_and_contract_tests_run_a_file_at_a_time_by_default(projects):
    by_file = [id for id, project in projects.items() if project.runs_pytest and project.isolation == "file"]

    assert by_file == ["shop:unit", "shop:contract"]


def test_a_level_leaves_out_its_areas(projects):
    assert {path.name for path in projects["shop:integration"].ignore} == {"net", "db"}


def test_env_keys_override_from_the_top_down_to_the_project(shop):
    shop.table("""
        [tool.tiercel.domains.shop.env]
        requirements = ["six"]
        set = { A = "domain", B = "domain" }
        [tool.tiercel.projects."shop:unit".env]
        set = { B = "project" }
    """)

    env = load(shop.root).projects["shop:unit"].env

    assert (env.pythonpath, env.requirements, env.set) == (
        ("src",),
        ("six",),
        {"A": "domain", "B": "project"},
    )


def test_more_projects_than_the_limit_are_refused(shop):
    shop.table("\n".join(f'[tool.tiercel.projects."shop:unit:a{number}"]' for number in range(5001)))

    with pytest.raises(TiercelError, match="the limit is 5,000"):
        load(shop.root)
