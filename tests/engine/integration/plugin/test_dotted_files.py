"""Test files such as `cart.unit.test.py`, which pytest cannot import by itself."""

import pytest

from support.results import cases, outcomes
from support.workspace import Workspace

pytestmark = pytest.mark.recent  # pytest 7 imports a file for its doctests in a way that cannot be replaced

TESTS = '''
    """
    >>> len(sys.imports_of_cart)
    1
    """
    import sys

    import pytest

    vars(sys).setdefault("imports_of_cart", []).append(__name__)
    pytest_plugins = "till"
    pytestmark = [pytest.mark.filterwarnings("error")]

    def test_marked():
        import warnings
        warnings.warn("old")

    def test_rewritten(price):
        assert price == 4
'''


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("dotted")).as_shop()
    workspace.table('[tool.pytest.ini_options]\naddopts = "--doctest-modules"')
    workspace.write("src/till.py", "import pytest\n\n@pytest.fixture\ndef price():\n    return 3")
    workspace.write("tests/shop/unit/cart.unit.test.py", TESTS)
    return workspace.tiercel("test", "--no-coverage")


def test_its_doctests_and_its_tests_share_one_import(run):
    assert outcomes(run)["cart_unit_test"] == "passed"


def test_the_marks_of_the_module_apply(run):
    assert cases(run)["test_marked"].message == "UserWarning: old"


def test_its_plugins_are_loaded_and_its_assertions_explained(run):
    assert cases(run)["test_rewritten"].message == "assert 3 == 4"
