"""A coverage.py plugin in the workspace is found where the tests find it, and runs as it is now."""

import pytest

from support.reuse import edit_unnoticed

PLUGIN = """
    import coverage
    class Excluder(coverage.CoveragePlugin):
        def configure(self, config):
            config.set_option("report:exclude_lines", ["def discount"])
    def coverage_init(registry, options):
        registry.add_configurer(Excluder())
"""


@pytest.fixture
def shop(workspace):
    workspace.write(".coveragerc", "[run]\nplugins = excluder")
    workspace.add_test("shop:unit", "assert checkout()")
    return workspace


def test_a_plugin_is_found_on_the_project_s_pythonpath(shop):
    shop.write("src/excluder.py", PLUGIN)

    assert shop.tiercel("test").exit_code == 0
    assert shop.coverage()["missing_lines"] == []


@pytest.mark.slow
def test_an_edit_of_a_plugin_counts_although_its_bytecode_seems_current(shop):
    shop.write("excluder.py", PLUGIN)
    assert shop.tiercel("test").exit_code == 0
    edit_unnoticed(shop, "excluder.py", "def discount", "def delivery")

    assert shop.tiercel("test", "--fresh").exit_code == 0
    assert shop.coverage()["missing_lines"] == [6, 7, 8]
