"""Lets coverage.py analyse a Python file with one parse, where it would make four, and without `tokenize`.

This replaces names inside coverage.py's parser for the length of an analysis, so it is used only with the
versions that the tests compare it against. The rules for statements, branches and exclusions stay its own.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

import coverage
import coverage.bytecode
import coverage.parser

from .lexer import Lexed, Unusual

APPLY = (
    (7, 16) <= coverage.version_info[:2] <= (7, 18)
    and sys.version_info[:2] <= (3, 14)
    and sys.implementation.name == "cpython"
)

_SUITES = "body", "handlers", "orelse", "finalbody", "cases"
_ABSENT = object()


@contextmanager
def sharing(source: str) -> Iterator[list[str] | None]:
    """Within it, coverage.py's work on `source` is cut short. Gives the highlighted lines, if it can."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        yield None  # for coverage.py to word the error
        return
    nodes = _statement_nodes(tree)
    parse = ast.parse

    def parse_once(text: Any, *args: Any, **options: Any) -> Any:
        return tree if text == source else parse(text, *args, **options)

    def compile_tree(text: str, *args: Any, **options: Any) -> CodeType:
        try:
            code: CodeType = compile(tree, *args, **options)
        except RecursionError:  # text may nest deeper than a tree that is handed in
            code = compile(text, *args, **options)
        return code

    def walk_once(root: ast.AST) -> list[ast.AST]:
        return nodes

    replacements: list[tuple[Any, str, Any]] = [
        (ast, "parse", parse_once),
        (coverage.bytecode, "compile", compile_tree),
        (coverage.parser, "walk_statement_nodes", walk_once),
    ]
    try:
        lexed = Lexed(source)
    except Unusual:
        markup = None
    else:
        markup = lexed.markup(_soft_keyword_lines(nodes))
        outline = lexed.outline()
        replacements.append((coverage.parser, "generate_tokens", lambda _: outline))

    originals = [vars(module).get(name, _ABSENT) for module, name, _ in replacements]
    for module, name, replacement in replacements:
        setattr(module, name, replacement)
    try:
        yield markup
    finally:
        for (module, name, _), original in zip(replacements, originals, strict=True):
            if original is _ABSENT:
                delattr(module, name)
            else:
                setattr(module, name, original)


def _statement_nodes(tree: ast.Module) -> list[ast.AST]:
    """The module, its statements and their clauses, in the order in which coverage.py visits them."""
    nodes: list[ast.AST] = []
    stack: list[ast.AST] = [tree]
    while stack:
        nodes.append(node := stack.pop())
        fields = vars(node)
        if "body" in fields or "cases" in fields:
            for suite in _SUITES:
                stack += fields.get(suite, ())
    return nodes


def _soft_keyword_lines(nodes: list[ast.AST]) -> Iterator[int]:
    for node in nodes:
        if isinstance(node, ast.match_case):
            yield node.pattern.lineno
        elif type(node).__name__ in ("Match", "TypeAlias"):
            yield vars(node)["lineno"]
