import pytest

from support.workspace import Workspace


def _checked(workspace):
    yield workspace
    assert workspace.end_survivors() == []


@pytest.fixture(scope="session")
def shop_root(tmp_path_factory):
    """One folder for many tests, so that they share its virtualenv."""
    return tmp_path_factory.mktemp("shop")


@pytest.fixture
def workspace(shop_root):
    yield from _checked(Workspace(shop_root).as_shop())


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "work").mkdir()
    yield from _checked(Workspace(tmp_path / "work"))
