"""The private names of pytest and coverage.py are used only in agent/compat/, and each is listed there."""

import pytest

from support.compat.renaming import COMPAT, declared_names
from support.compat.uses import private_uses, words_of
from support.workspace import REPOSITORY


def test_no_private_name_is_used_outside_the_compatibility_modules():
    sources = [path for path in (REPOSITORY / "src").rglob("*.py") if path.parent != COMPAT]

    uses = {str(path.relative_to(REPOSITORY)): private_uses(path.read_text()) for path in sources}

    assert {file: names for file, names in uses.items() if names} == {}


@pytest.mark.parametrize(
    "path", [*sorted(COMPAT.glob("pytest*.py")), *sorted(COMPAT.glob("coverage*.py"))], ids=lambda path: path.stem
)
def test_a_compatibility_module_lists_each_private_name_that_it_uses(path):
    listed = declared_names().get(path.stem, ())
    source = path.read_text()
    for name in listed:
        source = source.replace(f'"{name}"', '""', 1)  # the list itself is no use

    used = private_uses(source, checked_names=True)

    assert used - words_of(listed) == set()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from _pytest.pathlib import fnmatch_ex", {"_pytest.pathlib", "fnmatch_ex"}),
        ("from _pytest.assertion import rewrite", {"_pytest.assertion.rewrite"}),
        ("import coverage.parser", {"coverage.parser"}),
        ("from coverage import Coverage, bytecode", {"coverage.bytecode"}),
        ("config._parser.parse_known_args([])", {"_parser"}),
        ("getattr(measurement, '_collector', None)", {"_collector"}),
        ("module == '_pytest.cacheprovider'", {"_pytest.cacheprovider"}),
        ("module == 'xdist.dsession'", {"xdist.dsession"}),
        ("class Dotted(pytest.Module):\n def _getobj(self): ...", {"_getobj"}),
        ("'A docstring may name _pytest.'\nself._parser = sys._getframe()", set()),
    ],
)
def test_each_kind_of_use_is_found(source, expected):
    assert private_uses(source) == expected
