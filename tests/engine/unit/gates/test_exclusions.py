import textwrap

import pytest

from tiercel.coverage.gates.baseline.gate import inert_lines
from tiercel.coverage.gates.pragmas import forbidden_pragmas

PRAGMA = "# pragma: no cover"


def lines_with(text, rule=True, patterns=()):
    return [line for line, _ in forbidden_pragmas(text, rule, patterns)]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"a = 1\nb = 2  {PRAGMA}\n", [2]),
        ("if a:  #PRAGMA NO BRANCH\n    b()\n", [1]),
        (f"a = 'it\\'s'  # noqa  {PRAGMA}", [1]),
        (f"a = \"{PRAGMA}\"\nb = r'\\' {PRAGMA}'\n", []),
        (f'"""Write\nif a:  {PRAGMA}\n"""\nb = 1  {PRAGMA}\n', [4]),
        (f"# it's\na = 1  {PRAGMA}\n# isn't\n", [2]),
        (f'def hard(hide="{PRAGMA}"):\n    work()\n', [1]),
    ],
)
def test_a_pragma_is_a_comment_or_a_string_that_hides_a_block(text, lines):
    assert lines_with(text) == lines


@pytest.mark.parametrize(
    ("after", "allowed"),
    [
        (" - only on Windows", True),
        ("  # needs a GPU", True),
        (" (défensif)", True),
        ("", False),
        (" -- ", False),
        ("age", False),
        ("  # noqa: E501 too long", False),
        ("  # type: ignore[misc]", False),
    ],
)
def test_a_reason_is_words_for_people(after, allowed):
    assert lines_with(f"a = 1  {PRAGMA}{after}\n", "without-reason") == ([] if allowed else [1])


def test_a_comment_that_the_settings_make_a_pragma_is_one_but_excluded_code_is_not():
    text = "a = 1  # nocov\nraise NotImplementedError  # later\n"

    assert lines_with(text, patterns=["# nocov", "raise NotImplementedError"]) == [1]


def test_only_what_holds_nothing_to_test_is_inert():
    text = textwrap.dedent("""\
        if TYPE_CHECKING:  # inert
            from a import (  # inert
                b)  # inert
            def hidden():
                return work()
            work()
        else:
            c = 1
        @overload  # inert
        def f(a): ...  # inert
        def g():
            ...  # inert
            work()
        if TYPE_CHECKING or True:
            d = 1
        """)

    assert inert_lines(text) == {number for number, line in enumerate(text.splitlines(), 1) if "# inert" in line}
