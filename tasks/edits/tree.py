"""A suite's files as the edits see them, and the ways to rewrite one."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from random import Random
from typing import TypeVar

from tasks.benchmark.edits import Spot, inserted, spots

N = TypeVar("N", bound=ast.AST)
T = TypeVar("T")
Change = dict[str, bytes | None]
"""New contents by file; None deletes one."""


class NoPlace(Exception):
    """The file that chance chose has nothing for this edit."""


@dataclass(frozen=True, slots=True)
class Tree:
    files: dict[str, bytes]
    source_folder: str
    executed: dict[str, set[int]]
    """The lines that ran, in those files that are as they were when that was measured."""
    random: Random

    def pick(self, choices: Iterator[T] | list[T]) -> T:
        if not (listed := list(choices)):
            raise NoPlace
        return self.random.choice(listed)

    def source(self) -> str:
        return self.pick(name for name in self.files if name.startswith(self.source_folder) and name.endswith(".py"))

    def test_file(self) -> str:
        return self.pick(name for name in self.files if PurePosixPath(name).match("tests/test_*.py"))

    def data_file(self) -> str:
        return self.pick(name for name in self.files if name.startswith("tests/") and not name.endswith(".py"))

    def parsed(self, file: str) -> ast.Module:
        with suppress(SyntaxError):
            return ast.parse(self.files[file])
        raise NoPlace

    def node(self, file: str, kind: type[N], fits: Callable[[N], object] = bool) -> N:
        return self.pick(node for node in ast.walk(self.parsed(file)) if isinstance(node, kind) and fits(node))

    def ran(self, file: str, line: int) -> bool:
        return line in self.executed[file] if file in self.executed else self.random.random() < 0.5

    def body(self, file: str, *, ran: bool = True) -> Spot:
        self.parsed(file)
        return self.pick(spot for spot in spots(file, self.files[file]) if self.ran(file, spot.line) == ran)

    def starting(self, spot: Spot, statement: str) -> Change:
        return self.inserting(spot.file, spot.line, spot.indent + statement)

    def inserting(self, file: str, line: int, text: str) -> Change:
        return {file: inserted(self.files[file], line, text)}

    def appending(self, file: str, text: str) -> Change:
        return {file: self.files.get(file, b"") + f"\n{text}\n".encode()}

    def replacing(self, file: str, node: ast.expr | ast.stmt | ast.arg, text: str) -> Change:
        """`{}` in the text stands for what was there."""
        content, lines = self.files[file], self.files[file].splitlines(keepends=True)
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        end = sum(map(len, lines[: (node.end_lineno or 0) - 1])) + (node.end_col_offset or 0)
        return {file: content[:start] + text.encode().replace(b"{}", content[start:end]) + content[end:]}

    def number(self) -> int:
        return self.random.randrange(10**6)
