"""A recipe is worked out once for all the projects that have the same key."""

import pytest

from tiercel.api import load
from tiercel.config.packages import read_package
from tiercel.environments.recipe import recipe, recipe_key

PACKAGE = """
[project]
name = "shop"
optional-dependencies.fast = []
[dependency-groups]
lint = []
"""


def keys_and_recipes(workspace, setting):
    workspace.as_shop().table(f'{PACKAGE}[tool.tiercel.projects."shop:e2e".env]\n{setting}')
    for id in ("shop:unit", "shop:e2e"):
        workspace.add_test(id, "pass")
    loaded = load(workspace.root)
    projects = loaded.projects.values()
    return set(map(recipe_key, projects)), {recipe(loaded, project, read_package) for project in projects}


@pytest.mark.parametrize(
    "setting",
    [
        'python = "3.13"',
        "install = false",
        'install = "wheel"',
        'groups = ["lint"]',
        'extras = ["fast"]',
        'requirements = ["six"]',
        'build-inputs = ["src"]',
    ],
)
def test_projects_with_different_recipes_have_different_keys(empty, setting):
    keys, recipes = keys_and_recipes(empty, setting)

    assert len(keys) == len(recipes) == 2


def test_variables_change_neither_the_key_nor_the_recipe(empty):
    keys, recipes = keys_and_recipes(empty, 'set.MEMBER = "1"')

    assert len(keys) == len(recipes) == 1
