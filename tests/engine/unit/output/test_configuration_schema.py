"""The configuration as people save and type it, and its JSON Schema."""

import json
import re

import jsonschema
import pytest
import tomllib

from support.workspace import REPOSITORY
from tiercel.api import TiercelError, load
from tiercel.output.json_output import configuration_schema, result_schema

PLAIN = """\
[tool.tiercel.domains.shop]
sources = ["src"]

[tool.tiercel.projects."shop:e2e"]
group-order = 1
"""
SAME = {
    "BOM": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "tabs": PLAIN.replace(" = ", "\t=\t").replace("\n", "\t\n\t"),
    "dotted": "[tool]\ntiercel.domains.shop.sources = ['src']\ntiercel.projects.'shop:e2e'.group-order = 1",
    "inline": '[tool.tiercel]\ndomains = {shop = {sources = ["src",]}}\nprojects = {"shop:e2e" = {group-order = 1}}',
}
BAD = {
    "projects.'shop:e2e'.group_order = 1": 'Did you mean "group-order"?',
    "projects.'shop:e2e'.group-order = 0": "must be a whole number of at least 1, not 0",
    "projects.'shop:e2e'.skips = 'never'": 'must be "allow" or "forbid" or a list of strings',
    "projects.'shop:e2e'.paths = []": "must be a list of strings that is not empty",
    "gates.patch = 101": 'must be a number from 0 to 100 or "baseline", not 101',
    "gates.forbid-pragmas = 'x'": 'must be true or false or "without-reason"',
}


@pytest.fixture
def shop(empty):
    for path in ("src/a.py", "tests/shop/unit/test_a.py", "tests/shop/e2e/test_a.py"):
        empty.write(path)
    return empty


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_same_workspace(shop, form):
    shop.write("pyproject.toml", PLAIN)
    expected = load(shop.root)

    (shop.root / "pyproject.toml").write_bytes(SAME[form].encode())

    assert load(shop.root) == expected and list(expected.projects) == ["shop:e2e", "shop:unit"]


@pytest.mark.parametrize("line", BAD)
def test_tiercel_and_its_schema_both_refuse(shop, line):
    shop.write("pyproject.toml", f"[tool.tiercel]\ndomains.shop = {{}}\n{line}")

    with pytest.raises(TiercelError, match=re.escape(BAD[line])):
        load(shop.root)
    assert not jsonschema.Draft202012Validator(configuration_schema()).is_valid(tomllib.loads(line))


def test_the_printed_schema_accepts_this_repositorys_configuration(empty):
    schema = json.loads(empty.tiercel("schema", "table").stdout)

    jsonschema.validate(tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["tiercel"], schema)


def test_the_result_schema_accepts_the_manuals_example():
    (example,) = re.findall(r"```json\n(.*?)```", (REPOSITORY / "docs/output.md").read_text(), re.DOTALL)

    jsonschema.validate(json.loads(example), result_schema())
