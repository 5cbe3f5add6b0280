"""The commands of nox's sessions, as far as their arguments can be told without running the noxfile."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tiercel.init.own_command.model import UNKNOWN, OwnCommand
from tiercel.init.own_command.shell import Shell
from tiercel.init.settings import constants, parse_module, value_of


def commands(folder: Path, shell_for: Callable[[str], Shell]) -> Iterator[OwnCommand]:
    """Those of the sessions that are named for tests come first. Each parameter has its first value."""
    module = parse_module(folder / "noxfile.py")
    sessions = [
        function
        for function in module.body
        if isinstance(function, ast.FunctionDef) and "session" in " ".join(map(ast.unparse, function.decorator_list))
    ]
    for function in sorted(sessions, key=lambda function: function.name not in ("test", "tests")):
        names, shell = constants(module), shell_for(f"nox's {function.name}")
        for decorator in function.decorator_list:
            match decorator:
                case ast.Call(ast.Attribute(attr="parametrize"), [ast.Constant(str(name)), values]):
                    names[name] = next(iter(value_of(values, names) or ()), None)
        _follow(function.body, names, shell)
        yield from shell.commands


def _follow(body: list[ast.stmt], names: dict[str, Any], shell: Shell) -> None:
    """Of an `if`, only the `else` is followed: what a condition adds is the exception."""
    for statement in body:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                names[name] = value_of(value, names)
            case ast.If(orelse=inner) | ast.With(body=inner) | ast.Try(body=inner):
                _follow(inner, names, shell)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(), method), given, keywords)):
                values = value_of(ast.List(given), names)
                words = [word if isinstance(word, str) else UNKNOWN for word in values]
                if method == "install":
                    shell.run(["pip", "install", *words])
                elif method in ("chdir", "cd") and words:
                    shell.change_folder(words[0])
                elif method in ("run", "run_install", "run_always"):
                    own = next((value_of(word.value, names) for word in keywords if word.arg == "env"), None)
                    pairs = own.items() if isinstance(own, dict) else ()
                    shell.run([*(f"{name}={UNKNOWN if text is None else text}" for name, text in pairs), *words])
