"""The audit's rules, one small tree each. They read files and run nothing."""

import pytest

from tiercel.graph.load import load
from tiercel.runner.preflight import audit

TEST = "import os\n\ndef test_it():\n    assert 1\n"
UNIT = "tests/shop/unit"


def findings(empty, files, table=""):
    empty.as_shop().table(table)
    for name, text in files.items():
        empty.write(name, text)
    return {finding.file: f"{finding.line}: {finding.message}" for finding in audit(load(empty.root))}


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"cart.py": TEST}, "3: defines test_it, but its name does not match"),
        ({"cart.py": "class TestCart:\n    def test_it(self): ...\n"}, "1: defines TestCart, but"),
        ({"cart.py": "def helper(): ...\n", "conftest.py": TEST, "cart_test.py": TEST, "x.unit.test.py": TEST}, None),
        ({"cart.py": TEST, "test_all.py": "from cart import (\n    test_it)\n"}, None),
        ({"cart.py": f"import cart\n{TEST}"}, "4: defines test_it"),
        ({"build/test_cart.py": TEST}, '3: defines test_it, but pytest does not enter a folder named "build"'),
        ({"build/test_cart.py": TEST, "tox.ini": "[pytest]\nnorecursedirs = build"}, None),
        ({"cart.py": TEST, "setup.cfg": "[tool:pytest]\npython_files = a.py cart.py"}, None),
        ({"cart.py": TEST, "pytest.toml": '[pytest]\npython_files = ["unit/*.py"]'}, None),
        ({"cart.py": TEST, "pyproject.toml": '[tool.pytest.ini_options]\npython_files = "*.py"'}, None),
        (
            {"cart.py": TEST, "pyproject.toml": "", "tox.ini": "[tox]", "../pytest.ini": "[pytest]\npython_files = *"},
            None,
        ),
        ({"cart.py": TEST, "pytest.ini": "", "../pytest.ini": "[pytest]\npython_files = *"}, "3: defines test_it"),
    ],
)
def test_a_test_that_pytest_would_pass_over_is_named(empty, files, found):
    reported = findings(empty, {f"{UNIT}/{name}": text for name, text in files.items()})

    assert list(reported) == ([f"{UNIT}/{next(iter(files))}"] if found else [])
    assert all(text.startswith(found) for text in reported.values())


@pytest.mark.parametrize(
    ("sources", "tests", "found"),
    [
        (["cart", "_tax", "item/__init__"], ["unit/cart_test", "unit/test_tax", "unit/tests/item.unit.test"], None),
        (["cart", "deep/cart"], ["unit/test_cart", "unit/deep/test_cart", "integration/cart.int.test"], None),
        (["item/__init__"], ["unit/item/test_item", "e2e/test_journey"], None),
        (["a/cart", "b/cart"], ["unit/test_cart"], "could mirror src/shop/a/cart.py or src/shop/b/cart.py"),
        (["cart"], ["unit/test_cart", "unit/cart_test"], "mirrors src/shop/cart.py, as tests/shop/unit/cart_test.py"),
        (["cart"], ["unit/a/test_cart"], "is stale: shop has no source a/cart.py. The nearest is src/shop/cart.py."),
        ([], ["unit/test_cart"], "is stale: shop has no source cart.py. Rename"),
        (["cart"], ["unit/cart.int.test"], "is named for the level integration"),
    ],
)
def test_what_a_test_file_mirrors(empty, sources, tests, found):
    files = {f"src/shop/{name}.py": "" for name in sources} | {f"tests/shop/{name}.py": TEST for name in tests}

    reported = findings(empty, files, "[tool.tiercel.audit]\nmirror = true")

    assert list(reported) == ([f"tests/shop/{tests[0]}.py"] if found else [])
    assert all(found in text for text in reported.values())


def test_an_import_that_would_close_a_cycle_is_not_to_be_declared(empty):
    table = "[tool.tiercel.domains]\n" + "".join(
        f'{name} = {{ sources = ["src/{name}"], uses = {uses} }}\n' for name, uses in (("a", ["b"]), ("b", ["shop"]))
    )
    files = {"src/a/__init__.py": "import b\nimport shop\n", "src/b/__init__.py": "", "src/shop/x.py": "import a\n"}

    reported = findings(empty, files, table)

    assert reported["src/a/__init__.py"].startswith('2: imports shop from shop, which a does not use. Add "shop" to')
    assert "a uses shop, so move what both need" in reported["src/shop/x.py"]


def test_an_unclaimed_test_file_is_named_even_where_there_is_no_project(empty):
    assert "belongs to no project" in findings(empty, {"tests/shop/test_cart.py": TEST})["tests/shop/test_cart.py"]
