import pytest

from support.plugins import virtualenvs
from support.plugins.contract import Contract


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    return virtualenvs.with_test_tools(tmp_path_factory.mktemp("test-tools"))


@pytest.fixture
def contract(plugin, empty, tools, tmp_path):
    return Contract(plugin, empty, virtualenvs.with_plugin(tmp_path / "venv", tools, plugin))
