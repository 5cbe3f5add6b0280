"""Finds where a source file uses private names of pytest, its plugins or coverage.py."""

import ast
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import coverage

_LIBRARIES = ("_pytest", "pluggy", "xdist", "coverage")
_PUBLIC_MODULES = {"pluggy", "xdist", "coverage", "coverage.exceptions", "coverage.plugin", "coverage.types"}
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")


def private_uses(source, *, checked_names=False):
    """The private modules and names in a source. With `checked_names`, also all that it passes to `find` and `has`."""
    tree = ast.parse(source)
    prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                found |= {alias.name for alias in node.names if _is_private_module(alias.name)}
            case ast.ImportFrom(module=str(module), level=0):
                for alias in node.names:
                    if _is_private_module(f"{module}.{alias.name}"):
                        found.add(f"{module}.{alias.name}")
                    elif _is_private_module(module) and not _is_exported(module, alias.name):
                        found |= {module, alias.name}
            case ast.Constant(value=str(text)) if id(node) not in prose:
                found |= set(re.findall(r"\b_pytest\b(?:\.\w+)*", text))
                found |= {text} if _is_private_module(text) else set()
            case ast.Attribute(value=owner, attr=name) if not _is_ours(owner):
                found |= {name} & _underscore_names()
            case ast.Call(func=ast.Name(id=function), args=[owner, *rest]):
                names = {argument.value for argument in rest if isinstance(argument, ast.Constant)}
                if function in _BY_NAME and not _is_ours(owner):
                    found |= names & _underscore_names()
                elif checked_names and function in ("find", "has"):
                    found |= names
            case ast.ClassDef() if any(re.match(r"pytest\.|coverage\.", ast.unparse(base)) for base in node.bases):
                found |= {getattr(member, "name", "") for member in node.body} & _underscore_names()
    return found


def words_of(declared):
    """What a `PRIVATE_NAMES` renames: each module listed by itself, and the last part of every other entry."""
    return {name.rpartition(":")[2].rpartition(".")[2] if ":" in name else name for name in declared}


def _is_ours(owner):
    return isinstance(owner, ast.Name) and (owner.id in ("self", "cls") or owner.id in sys.stdlib_module_names)


def _is_exported(module, name):
    return module.startswith("coverage") and isinstance(getattr(coverage, name, None), type)


def _is_private_module(name):
    return name in _modules() and name not in _PUBLIC_MODULES


@cache
def _modules():
    tops = [Path(find_spec(library).origin).parent for library in _LIBRARIES]
    return {
        ".".join(path.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for top in tops
        for path in top.rglob("*.py")
    }


@cache
def _underscore_names():
    """Those that the libraries define: as a function, a class, a variable or an attribute."""
    definition = re.compile(r"\b(?:def|class) (_[a-zA-Z]\w*)|\b(_[a-zA-Z]\w*)(?:: [^=\n]+)? = ")
    texts = (path.read_text() for path in _modules().values())
    return {function or variable for text in texts for function, variable in definition.findall(text)}
