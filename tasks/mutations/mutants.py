"""The small faults that can be made in a source file."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass

_Node = ast.expr | ast.stmt
_OPERATORS: dict[type[ast.AST], type[ast.AST]] = {
    ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq,
    ast.In: ast.NotIn, ast.NotIn: ast.In, ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.Add: ast.Sub, ast.Sub: ast.Add,
    ast.Mult: ast.FloorDiv, ast.FloorDiv: ast.Mult, ast.BitOr: ast.BitAnd, ast.BitAnd: ast.BitOr,
}  # fmt: skip
_OPPOSITES = {"any": "all", "all": "any", "min": "max", "max": "min"}
_HARMFUL = {"unlink", "rmdir", "rmtree", "removedirs", "kill", "killpg", "terminate", "send_signal"}


@dataclass(frozen=True, slots=True)
class Mutant:
    file: str
    function: str
    line: int
    statement: int
    """The line of the statement that holds it."""
    before: str
    after: str
    place: int
    """Of its node, in the order of `ast.walk`."""
    replacement: _Node

    @property
    def name(self) -> str:
        """Without the line, so that it outlives edits elsewhere in the file."""
        return f"{self.file} {self.function}: {self.before} => {self.after}"

    def applied_to(self, source: str) -> str:
        tree = ast.parse(source)
        target, replacement = list(ast.walk(tree))[self.place], self.replacement

        class Swap(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                return replacement if node is target else self.generic_visit(node)

        return ast.unparse(Swap().visit(tree))


def mutants(file: str, source: str) -> Iterator[Mutant]:
    """The mutants inside functions, except in a function that deletes files or signals processes."""
    tree = ast.parse(source)
    places = {node: place for place, node in enumerate(ast.walk(tree))}

    def within(node: ast.AST, function: str, statement: int, parent: ast.AST) -> Iterator[Mutant]:
        if isinstance(node, ast.FunctionDef):
            if not any(getattr(part, "attr", getattr(part, "id", "")) in _HARMFUL for part in ast.walk(node)):
                for child in node.body:
                    yield from within(child, node.name, child.lineno, node)
            return
        statement = node.lineno if isinstance(node, ast.stmt) else statement
        if function and isinstance(node, _Node):
            for other in _variants(node, parent):
                # A bare constant or name says too little about where it is.
                around = f" in {_brief(parent)}" if isinstance(node, ast.Constant | ast.Name) else ""
                before = _brief(node) + around
                yield Mutant(file, function, node.lineno, statement, before, _brief(other), places[node], other)
        for part in ast.iter_child_nodes(node):
            if part is not getattr(node, "annotation", None):
                yield from within(part, function, statement, node)

    return within(tree, "", 0, tree)


def _variants(node: _Node, parent: ast.AST) -> Iterator[_Node]:
    if isinstance(parent, ast.If | ast.IfExp) and node is parent.test:
        yield from (ast.Constant(True), ast.Constant(False))
    if isinstance(parent, ast.comprehension) and node in parent.ifs:
        yield ast.Constant(True)
    match node:
        case ast.Compare(ops=[first, *rest]):
            yield _with(node, ops=[_OPERATORS[type(first)](), *rest])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in _OPERATORS:
            yield _with(node, op=_OPERATORS[type(op)]())
        case ast.BoolOp(values=values):
            for dropped in values:
                kept = [value for value in values if value is not dropped]
                yield _with(node, values=kept) if kept[1:] else kept[0]
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield ast.Constant(value + 1)
        case ast.Call(func=ast.Name(id=name)) if name in _OPPOSITES:
            yield _with(node, func=ast.Name(_OPPOSITES[name]))
        case ast.Expr(value=ast.Call()) | ast.Raise() | ast.Continue() | ast.Break():
            yield ast.Pass()


def _with(node: _Node, **fields: object) -> _Node:
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def _brief(node: ast.AST) -> str:
    return ast.unparse(node).strip().partition("\n")[0]
