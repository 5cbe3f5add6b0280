"""What each path selects."""

import ast
import re
import sysconfig
import time
from pathlib import Path
from random import Random

import pytest

from support.changes.monorepo import append, monorepo
from support.workspace import REPOSITORY
from tiercel.changes import scan
from tiercel.changes.impact import Impact
from tiercel.changes.imports import Crossing, crossings
from tiercel.changes.selection import Change, affected, narrowed
from tiercel.config.options import Options
from tiercel.errors import TiercelError
from tiercel.graph.load import load
from tiercel.graph.plan import plan
from tiercel.runner.task_files import TaskFiles
from tiercel.store import Store

IMPORTS = [
    "import {0}",
    "import os, {0}.inner as alias",
    "from {0} import inner",
    "from {0}.inner import (\n    a,  # (so)\n    b,\n)",
    "import os, \\\n    {0}",
    "from \\\n  {0} \\\n  import *",
    "def later():\n    if True: x = 1; import {0}",
    "import importlib\nimportlib.import_module('{0}.inner')",
    "pytest_plugins = [\n    'other',\n    '{0}.inner',\n]",
    "\ufeffimport {0}\r\nbroken(:\r\n",
]


@pytest.fixture
def repo(empty):
    return monorepo(empty)


def chosen(repo, *names, selectors=()):
    workspace = load(repo.root)
    planned = plan(workspace, selectors)
    found, _ = affected(planned, Change(names, lambda name: True), TaskFiles(workspace, Options()).reads)
    return " ".join(narrowed(planned, found))


def test_each_kind_of_path(repo):
    repo.write("tests/shop/e2e/slow/test_slow.py")
    repo.write("web/app.test.js")
    repo.write("pins/mail.txt")
    repo.table("""
        [tool.tiercel.projects."shop:e2e:slow"]
        [tool.tiercel.projects."money:unit"]
        inputs = ["src/mail/*.csv"]
        [tool.tiercel.projects."mail:contract".delegate]
        cwd = "web"
        command = ["true"]
        [[tool.tiercel.impact]]
        paths = ["docs/**", "*.md", "*.toml", "*.lock", "pins"]
        selects = []
        [[tool.tiercel.impact]]
        paths = ["**/*.sql", "tests/support/shop/**"]
        selects = ["shop:unit"]
        [tool.tiercel.domains.mail.env]
        requirements = ["-r pins/mail.txt"]
    """)
    expected = {
        "src/money/__init__.py": "shop,billing,money",
        "src/shop/page.md": "shop",
        "src/mail/query.sql": "mail,shop:unit",
        "src/mail/rates.csv": "money,mail",
        "src/shopping/cart.py": "all",
        "src": "all",
        "tests/shop/unit/test_new.py": "shop:unit",
        "tests/shop/unit/conftest.py": "shop:unit",
        "tests/shop/e2e/slow/test_slow.py": "shop:e2e:slow",
        "tests/shop/e2e/conftest.py": "shop",
        "tests/shop/conftest.py": "shop",
        "tests/shop/unit/data.json": "shop",
        "tests/shop/unit/helpers.py": "all",
        "tests/conftest.py": "all",
        "tests/support/factories.py": "all",
        "tests/support/shop/factories.py": "shop:unit",
        "web/app.js": "mail",
        "pins/mail.txt": "mail",
        "docs/deep/page.rst": "none",
        "README.md": "none",
        "notes/README.md": "all",
        "pyproject.toml": "all",
        "uv.lock": "all",
        "pdm.lock": "all",
        ".python-version": "all",
        "coverage/lcov.info": "none",
        "src/shop/__pycache__/a.pyc": "none",
    }

    assert {name: chosen(repo, name) for name in expected} == expected


def test_coverage_settings_select_the_domains_below_them_whatever_the_rules_say(repo):
    repo.write("libs/tax/tests/unit/test_tax.py")
    repo.table("""
        [tool.tiercel.domains.tax]
        root = "libs/tax"
        [[tool.tiercel.impact]]
        paths = ["libs/*.*", ".*"]
        selects = []
    """)
    expected = {"libs/.coveragerc": "tax", "libs/tox.ini": "tax", "libs/ruff.toml": "none", ".coveragerc": "all"}

    assert {name: chosen(repo, name) for name in expected} == expected


def test_a_service_selects_the_projects_that_require_it_when_its_domain_is_selected(repo):
    repo.table("""
        [tool.tiercel.services.invoices]
        command = ["python", "-m", "billing"]
        ready = "{port}"
        domain = "billing"
        [tool.tiercel.projects."mail:unit"]
        requires = ["invoices"]
    """)

    assert (chosen(repo, "src/money/rates.py"), chosen(repo, "src/shop/a.py")) == ("shop,billing,money,mail", "shop")


def test_selectors_are_narrowed_and_never_widened(repo):
    repo.write("tests/shop/e2e/slow/test_slow.py")
    repo.table('[tool.tiercel.projects."shop:e2e:slow"]')
    case = "tests/shop/unit/test_shop.py::test_shop"

    assert chosen(repo, "src/billing/a.py", selectors=["mail"]) == "none"
    assert chosen(repo, "uv.lock", selectors=["mail"]) == "mail"
    assert chosen(repo, "src/billing/a.py", selectors=["mail,billing", case]) == f"billing {case}"
    only = plan(load(repo.root), [chosen(repo, "tests/shop/e2e/test_journey.py")])
    assert [batch.project.id for batch in only.batches] == ["shop:e2e"]


@pytest.mark.parametrize(
    "files",
    [
        {"tests/shop/e2e/test_journey.py": "import mail"},
        {"tests/support/make.py": "import mail", "tests/shop/e2e/test_journey.py": "from support import make"},
        {"tests/shop/unit/test_shop.py": "from ...mail.unit import test_mail"},
        {"src/shop/send.py": "from ..mail import name"},
        {"tests/shop/unit/test_shop.py": "mock.patch('mail.name')"},
    ],
)
def test_an_import_counts_from_tests_and_through_helpers(repo, files):
    for name, text in files.items():
        repo.write(name, text)
    assert chosen(repo, "src/mail/__init__.py") == "shop,mail"


def test_an_imported_test_file_carries_a_change(repo):
    repo.write("tests/shop/unit/test_shop.py", "from test_mail import test_mail")
    assert chosen(repo, "tests/mail/unit/test_mail.py") == "shop,mail"


def test_a_link_carries_a_change(repo):
    (repo.root / "src/mail/page.html").symlink_to("../shop/page.html")
    assert chosen(repo, "src/shop/page.html") == "shop,mail"


def test_a_shared_conftest_carries_a_change(repo):
    repo.write("tests/conftest.py", "import mail")
    assert chosen(repo, "src/mail/__init__.py") == "all"


def test_packages_that_require_each_other_or_share_a_namespace(empty):
    needs = {"app": 'dependencies = ["Mid_Dle>=1"]', "middle": 'optional-dependencies = {x = ["core"]}'}
    empty.write("pyproject.toml", '[project]\nname = "top"\ndependencies = ["app", "core", "side", "plugin"]')
    for name in ("app", "middle", "core", "side", "plugin"):
        spelled = name.replace("middle", "mid-dle")
        empty.write(f"packages/{name}/pyproject.toml", f'[project]\nname = "{spelled}"\n{needs.get(name, "")}')
        empty.write(f"packages/{name}/src/acme/{name}/__init__.py")
        empty.write(f"packages/{name}/src/utils.py")
        empty.write(f"packages/{name}/tests/unit/test_it.py", f"import utils, acme.{name}")
        if name != "middle":
            empty.table(f'[tool.tiercel.domains.{name}]\nroot = "packages/{name}"\nsources = ["packages/{name}/src"]')
    empty.write("packages/plugin/src/acme/plugin/__init__.py", "from .. import side")

    assert chosen(empty, "packages/core/pyproject.toml") == "app,core"
    assert chosen(empty, "packages/side/src/utils.py") == "side,plugin"
    assert chosen(empty, "packages/app/src/utils.py") == "app"


@pytest.mark.parametrize("seed", range(25))
def test_a_change_selects_exactly_the_domains_that_reach_it(empty, seed):
    random = Random(seed)
    names = [f"d{number}" for number in range(random.randint(2, 7))]
    reaches = {name: {name} for name in names}
    empty.write("pyproject.toml")
    for place, name in enumerate(names):
        uses = [other for other in names[:place] if random.random() < 0.15]
        imported = [other for other in names if random.random() < 0.15]
        reaches[name].update(uses, imported)
        empty.table(f'[tool.tiercel.domains.{name}]\nsources = ["src/{name}"]\nuses = {uses}')
        for file in (f"src/{name}/__init__.py", f"src/{name}/inner.py", f"tests/{name}/unit/test_it.py"):
            empty.write(file, "import json")
        for other in imported:
            folder = random.choice([f"src/{name}", f"tests/{name}/unit"])
            empty.write(f"{folder}/with_{other}.py", random.choice(IMPORTS).format(other))
    for _ in names:
        reaches = {name: {far for near in reaches[name] for far in reaches[near]} for name in names}
    workspace = load(empty.root)
    impact = Impact(workspace, Store(workspace.store_dir))

    for _ in range(6):
        changed = set(random.sample(names, random.randint(1, 2)))
        paths = [f"src/{name}/{random.choice(['inner.py', 'gone.py', 'data/a b.json'])}" for name in changed]
        expected = {name for name in names if reaches[name] & changed}

        assert set(plan(workspace, chosen(empty, *paths).split()).domains) == expected
        assert {name for name in names if any(impact.selects(path, name) for path in paths)} == expected


def test_the_scan_finds_every_import_that_the_parser_finds():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[aeu]*/*.py"))[:60]
    assert len(files) > 30
    for path in files:
        found = set(scan.mentions(content := path.read_bytes()))
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                assert {(node.lineno, alias.name) for alias in node.names} <= found, path
            elif isinstance(node, ast.ImportFrom):
                package = "." * node.level + (f"{node.module}." if node.module else "")
                assert {(node.lineno, (package + alias.name).removesuffix(".*")) for alias in node.names if (
                    package + alias.name).strip(".*")} <= found, path  # fmt: skip


@pytest.mark.parametrize(
    ("top_level_only", "found"), [(True, {"top.name"}), (False, {"top.name", "inner", "called", "otherwise"})]
)
def test_running_imports_leave_out_relative_ones_and_those_for_type_checkers(empty, top_level_only, found):
    lines = ["from top import name", "from . import near", "def f():", "    import inner", "    __import__('called')"]
    lines += ["if TYPE_CHECKING:", "    import typed", "else:", "    import otherwise", "'import quoted'"]

    imports = scan.running_imports(empty.write("a.py", "\n".join(lines)), top_level_only=top_level_only)

    assert {module for _, module in imports} == found


def test_a_saved_scan_is_used_until_the_file_is_written(empty, monkeypatch):
    path, store = empty.write("a.py", "import one"), Store(empty.root / "store")
    later = time.time_ns() + 10**10
    monkeypatch.setattr(time, "time_ns", lambda: later)
    scan.scan(empty.root, ["a.py"], store)
    with monkeypatch.context() as patched:
        patched.delattr(scan, "mentions")
        assert scan.scan(empty.root, ["a.py"], store) == {"a.py": [(1, "one")]}
    time.sleep(0.02)
    path.write_text("import two")
    assert scan.scan(empty.root, ["a.py"], store) == {"a.py": [(1, "two")]}


def test_crossings_are_real_statements_only(repo):
    repo.write("src/mail/text.py", '"""\nimport shop\n"""\n# import money\nimport json, mail')
    append(repo, "tests/mail/unit/test_mail.py", "from shop import name\n")
    workspace = load(repo.root)

    assert crossings(workspace, Store(workspace.store_dir)) == [
        Crossing("billing", "money", "src/billing/invoice.py", 1, "money.name"),
        Crossing("mail", "shop", "tests/mail/unit/test_mail.py", 6, "shop.name"),
    ]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ('paths = ["*.md"]\nselects = ["shpo"]', 'impact[0].selects: "shpo" is not a selector. Did you mean "shop"?'),
        ('paths = ["src/mial"]\nselects = []', 'impact[0].paths names "src/mial", which does not exist. Did you'),
        ('paths = ["!*.md"]\nselects = []', 'impact[0].paths has "!*.md"'),
        ('paths = ["*.md"]', 'impact[0] needs the key "selects"'),
    ],
)
def test_a_bad_rule_is_named(repo, rule, words):
    repo.table(f"[[tool.tiercel.impact]]\n{rule}")
    with pytest.raises(TiercelError, match=re.escape(f"pyproject.toml: {words}")):
        load(repo.root)


def test_the_manuals_example(repo):
    page = (REPOSITORY / "docs/changed.md").read_text()
    repo.table(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    rows = re.findall(r"^\| `(\S+)` \| `(\S+)` \|$", page, re.MULTILINE)

    assert len(rows) > 3
    assert [(name, chosen(repo, name)) for name, _ in rows] == rows
