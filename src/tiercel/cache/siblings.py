"""What an edit of a test file means for the files that shared its session, and so its import, but none of its tests."""

from __future__ import annotations

import ast
import warnings

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def differ_only_in_tests(old: bytes, new: bytes) -> bool:
    """Whether importing the new version does all that importing the old one did, and at most defines more tests."""
    try:
        with warnings.catch_warnings(action="ignore"):
            before, after = ast.parse(old), ast.parse(new)
        used = _used_names(before) | _used_names(after)
        _drop_new_tests(after, before, used)
        for node in (*ast.walk(before), *ast.walk(after)):
            if isinstance(node, _Function) and _is_test(node, used):
                node.body = []
        return ast.dump(before) == ast.dump(after)
    except (SyntaxError, ValueError, RecursionError):
        return False


def _used_names(module: ast.Module) -> set[object]:
    """A function that the file itself names may be called as that is imported."""
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.Constant: "value", ast.alias: "name"}
    names = {getattr(node, field) for node in ast.walk(module) if (field := fields.get(type(node)))}
    return {name for name in names if isinstance(name, str)}


def _is_test(node: ast.AST, used: set[object]) -> bool:
    return isinstance(node, _Function | ast.ClassDef) and node.name.lower().startswith("test") and node.name not in used


def _is_plain_test(node: ast.stmt, used: set[object]) -> bool:
    """Whether defining it runs no code but that of pytest's marks. A base class or a decorator may keep a register."""
    if not (isinstance(node, _Function | ast.ClassDef) and _is_test(node, used)):
        return False
    if isinstance(node, ast.ClassDef):
        head: list[ast.AST] = []
        if node.bases or node.keywords or not all(_is_plain_test(each, used) for each in node.body):
            return False
    else:
        head = [node.args]
    for decorator in node.decorator_list:
        mark = decorator.func if isinstance(decorator, ast.Call) else decorator
        if not ast.unparse(mark).startswith(("pytest.mark.", "mark.")):
            return False
        head += ast.iter_child_nodes(decorator)
    return not any(isinstance(inner, ast.Call) for part in head for inner in ast.walk(part))


def _drop_new_tests(new: ast.Module | ast.ClassDef, old: ast.Module | ast.ClassDef, used: set[object]) -> None:
    known = {node.name: node for node in old.body if isinstance(node, _Function | ast.ClassDef)}
    new.body = [node for node in new.body if getattr(node, "name", "") in known or not _is_plain_test(node, used)]
    for node in new.body:
        if isinstance(node, ast.ClassDef) and isinstance(earlier := known.get(node.name), ast.ClassDef):
            _drop_new_tests(node, earlier, used)
