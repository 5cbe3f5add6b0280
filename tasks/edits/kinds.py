"""The kinds of edit. Whether one breaks a test is left to chance, and the tally shows it."""

import ast
import posixpath
from collections.abc import Callable

from tasks.edits.tree import Change, Tree

KINDS: dict[str, Callable[[Tree], Change]] = {}
_SHADOWED = ("decimal", "uuid", "simplejson", "markupsafe", "trio", "fractions", "ipaddress", "pickle")


def _kind(edit: Callable[[Tree], Change]) -> Callable[[Tree], Change]:
    KINDS[edit.__name__.replace("_", "-")] = edit
    return edit


def _other(value: object) -> str:
    return repr(not value if isinstance(value, bool | None) else value + 1 if isinstance(value, int) else f"{value}x")


def _constants(top: ast.AST) -> list[ast.Constant]:
    return [
        node for node in ast.walk(top) if isinstance(node, ast.Constant) and isinstance(node.value, int | str | None)
    ]


def _changed_constant(tree: Tree, file: str, top: ast.AST) -> Change:
    node = tree.pick(_constants(top))
    return tree.replacing(file, node, _other(node.value))


@_kind
def body_harmless(tree: Tree) -> Change:
    statement = tree.pick([f"({tree.number()}).bit_length()", "pass", "if not __name__: raise ValueError"])
    return tree.starting(tree.body(tree.source()), statement)


@_kind
def body_raises(tree: Tree) -> Change:
    return tree.starting(tree.body(tree.source()), tree.pick(["raise RuntimeError('edited')", "return None"]))


@_kind
def body_condition(tree: Tree) -> Change:
    file = tree.source()
    return tree.replacing(file, tree.node(file, ast.If, lambda node: tree.ran(file, node.lineno)).test, "not ({})")


@_kind
def body_same_size(tree: Tree) -> Change:
    file = tree.source()
    node = tree.node(file, ast.Constant, lambda found: repr(found.value) in ("0", "1") and tree.ran(file, found.lineno))
    return tree.replacing(file, node, "0" if node.value else "1")


@_kind
def body_never_run(tree: Tree) -> Change:
    statements = ["yield", "'''Edited.'''", "self.edited = 1", "return lambda: __class__", "nonlocal absent", "pass"]
    return tree.starting(tree.body(tree.source(), ran=False), tree.pick(statements))


@_kind
def constant(tree: Tree) -> Change:
    file = tree.source()
    top = tree.pick([node for node in tree.parsed(file).body if isinstance(node, ast.Assign | ast.AnnAssign)])
    return _changed_constant(tree, file, top)


@_kind
def class_attribute(tree: Tree) -> Change:
    file = tree.source()
    body = tree.node(file, ast.ClassDef).body
    return _changed_constant(
        tree, file, tree.pick([found for found in body if isinstance(found, ast.Assign | ast.AnnAssign)])
    )


@_kind
def default_argument(tree: Tree) -> Change:
    file = tree.source()
    return _changed_constant(
        tree, file, tree.pick(tree.node(file, ast.arguments, lambda found: found.defaults).defaults)
    )


@_kind
def signature(tree: Tree) -> Change:
    file = tree.source()
    last = tree.node(file, ast.arguments, lambda found: found.args and not found.defaults).args[-1]
    return tree.replacing(file, last, tree.pick(["{}, edited=None", "{}, edited", "renamed_{}"]))


@_kind
def import_added(tree: Tree) -> Change:
    sibling = posixpath.basename(tree.source()).removesuffix(".py")
    optional = "try:\n    import edited\nexcept ImportError:\n    pass"
    return tree.appending(tree.source(), tree.pick(["import colorsys", f"from . import {sibling}", optional]))


@_kind
def import_removed(tree: Tree) -> Change:
    file = tree.source()
    return tree.replacing(file, tree.node(file, tree.pick([ast.Import, ast.ImportFrom])), "pass")


@_kind
def import_shadowed(tree: Tree) -> Change:
    folder = tree.pick([posixpath.dirname(tree.source_folder), "tests", ""])
    return {posixpath.join(folder, f"{tree.pick([*_SHADOWED, 'edited'])}.py"): b"EDITED = True\n"}


@_kind
def decorator(tree: Tree) -> Change:
    file = tree.source()
    node = tree.node(file, ast.FunctionDef)
    if node.decorator_list and tree.random.random() < 0.7:
        return tree.replacing(file, node.decorator_list[0], "(lambda function: function)")
    added = tree.pick(["(lambda function: function)", "__import__('functools').cache", "staticmethod"])
    return tree.inserting(file, node.lineno, f"{' ' * node.col_offset}@{added}")


@_kind
def comment(tree: Tree) -> Change:
    """Also within a statement, or a string, of several lines."""
    file = tree.pick([tree.source(), tree.source(), tree.test_file()])
    line = tree.random.randint(1, tree.files[file].count(b"\n") + 1)
    return tree.inserting(file, line, "\n".join(tree.random.choices(["# edited", ""], k=tree.random.randint(1, 4))))


@_kind
def comment_removed(tree: Tree) -> Change:
    file = tree.source()
    lines = tree.files[file].splitlines(keepends=True)
    del lines[tree.pick(at for at, line in enumerate(lines) if line.strip()[:1] in (b"", b"#"))]
    return {file: b"".join(lines)}


@_kind
def pragma(tree: Tree) -> Change:
    spot = tree.body(tree.source())
    lines = tree.files[spot.file].splitlines()
    lines[spot.line - 1] += tree.pick([b"  # pragma: no cover", b"  # pragma: no branch"])
    return {spot.file: b"\n".join([*lines, b""])}


@_kind
def layout(tree: Tree) -> Change:
    """The same program on other lines, or with other line endings."""
    file = tree.source()
    if tree.random.random() < 0.3:
        return {file: tree.files[file].replace(b"\r", b"").replace(b"\n", b"\r\n")}
    node = tree.node(file, ast.Return, lambda found: found.value and tree.ran(file, found.lineno))
    return tree.replacing(file, node.value or node, "(\n{}\n)")


@_kind
def syntax_error(tree: Tree) -> Change:
    return tree.appending(tree.pick([tree.source(), tree.test_file()]), "def edited(:")


@_kind
def data(tree: Tree) -> Change:
    file = tree.data_file()
    content = tree.files[file]
    choices: list[Change] = [{file: content + b"edited\n"}, {file: content[::-1]}, {file: None}]
    return tree.pick([*choices, {posixpath.join(posixpath.dirname(file), f"{tree.number()}.txt"): b"edited\n"}])


@_kind
def conftest(tree: Tree) -> Change:
    body = tree.pick(["pass", "pytest.skip('edited')", "assert 'a' not in request.node.name[-1]"])
    fixture = f"import pytest\n@pytest.fixture(autouse=True)\ndef edited(request):\n    {body}"
    ignored = f"collect_ignore = [{posixpath.basename(tree.test_file())!r}]"
    return tree.appending(tree.pick(["tests/conftest.py", "conftest.py"]), tree.pick([fixture, fixture, ignored]))


@_kind
def test_edited(tree: Tree) -> Change:
    file = tree.test_file()
    return tree.replacing(file, tree.node(file, ast.Assert).test, tree.pick(["not ({})", "({}) or False"]))


@_kind
def file_added(tree: Tree) -> Change:
    test = f"def test_edited():\n    assert {tree.pick([True, False])}"
    module = tree.appending(f"{tree.source_folder}/edited_{tree.number()}.py", "def edited(a):\n    return a or 1")
    return tree.pick([module, tree.appending(f"tests/test_edited_{tree.number()}.py", test)])


@_kind
def file_deleted(tree: Tree) -> Change:
    return {tree.pick([tree.source(), tree.test_file()]): None}


@_kind
def file_renamed(tree: Tree) -> Change:
    file = tree.pick([tree.source(), tree.test_file()])
    return {file: None, tree.pick([f"{file[:-3]}_renamed.py", f"{file[:-3]}/__init__.py"]): tree.files[file]}
