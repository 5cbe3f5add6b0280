"""Renames a private name throughout a copy of a library, as a new release of it might."""

import ast
import os
import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from support.workspace import REPOSITORY

COMPAT = REPOSITORY / "src/tiercel/agent/compat"
SUFFIX = "_renamed"
# pytest's plugins use its private names too, and would follow a renaming.
_PYTEST_FAMILY = ("_pytest", "pytest", "pluggy", "xdist", "py.py")


def declared_names():
    """Each compatibility module's `PRIVATE_NAMES`, by the module's name."""
    return {
        path.stem: ast.literal_eval(statement.value)
        for path in sorted(COMPAT.glob("*.py"))
        for statement in ast.parse(path.read_text()).body
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "PRIVATE_NAMES"
    }


def library_of(name):
    return "coverage" if name.startswith("coverage") else "pytest"


def defines(site_packages, name):
    """Whether the release that is installed there has this name."""
    module, _, attribute = name.partition(":")
    path = _module_path(site_packages, module)
    if not path.exists():
        return False
    text = (path / "__init__.py" if path.is_dir() else path).read_text()
    owner, _, word = attribute.rpartition(".")
    if owner:
        return _rename_attribute(text, owner, word) != text
    return not word or _rename_word(text, word) != text


@contextmanager
def renamed(site_packages, name, aside):
    """Puts a copy with `name` renamed in the place of the installed library, which waits in the folder `aside`."""
    family = ("coverage",) if library_of(name) == "coverage" else _PYTEST_FAMILY
    entries = [entry for entry in family if (site_packages / entry).exists()]
    aside.mkdir()
    for entry in entries:
        (site_packages / entry).rename(aside / entry)
        _link_copy(aside / entry, site_packages / entry)
    try:
        _rename(site_packages, entries, name)
        assert not defines(site_packages, name)
        yield
        assert not defines(site_packages, name), "the library was installed again during the run"
    finally:
        for entry in entries:
            for path in (site_packages / entry, site_packages / (entry + SUFFIX)):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            (aside / entry).rename(site_packages / entry)


def _link_copy(source, target):
    """Bytecode that pytest has rewritten names pytest's modules, so it is left out."""
    if source.is_dir():
        shutil.copytree(source, target, copy_function=os.link, ignore=shutil.ignore_patterns("*-pytest-*.pyc"))
    else:
        os.link(source, target)


def _rename(site_packages, entries, name):
    module, _, attribute = name.partition(":")
    owner, _, word = attribute.rpartition(".")
    for entry in entries:
        top = site_packages / entry
        for path in list(top.rglob("*.py")) if top.is_dir() else [top]:
            before = _with_absolute_imports(path.read_text(), path.relative_to(site_packages).parts[:-1])
            if not attribute:
                after = _rename_module(before, module)
            elif owner:
                after = _rename_attribute(before, owner, word)
            else:
                after = _rename_word(before, word)
            if after != before:
                path.unlink()  # it is a link to the original
                path.write_text(after)
        if attribute and not owner:
            _rename_in_extensions(top, word)
    if not attribute:
        path = _module_path(site_packages, module)
        path.rename(path.with_stem(path.stem + SUFFIX))


def _module_path(site_packages, module):
    path = Path(site_packages, *module.split("."))
    return path if path.is_dir() else path.with_suffix(".py")


def _with_absolute_imports(text, package):
    def absolute(match):
        parts = package[: len(package) - len(match["dots"]) + 1]
        return f"from {'.'.join(filter(None, [*parts, match['rest']]))} import"

    return re.sub(r"from (?P<dots>\.+)(?P<rest>[\w.]*) import", absolute, text)


def _rename_module(text, module):
    package, _, last = module.rpartition(".")

    def rename_in_list(match):
        names = re.sub(rf"(?<!as )\b{last}\b(?! as)", f"{last} as {last}", match["names"])
        return match["start"] + re.sub(rf"\b{last} as", f"{last}{SUFFIX} as", names)

    text = re.sub(rf"(?P<start>from {re.escape(package)} import )(?P<names>\([^)]*\)|.*)", rename_in_list, text)
    if "\ndefault_plugins = " in text:  # pytest imports these by their last name
        text = text.replace(f'\n    "{last}",', f'\n    "{last}{SUFFIX}",')
    return re.sub(rf"(?<![\w.]){re.escape(module)}\b", module + SUFFIX, text)


def _same_length(word):
    """Another name that fits in the place of this one in a compiled extension."""
    return re.sub("[a-zA-Z]", "Q", word, count=1)


def _rename_in_extensions(package, word):
    """coverage.py's C tracer has some of its names too."""
    for path in package.glob("*.so"):
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(content.replace(f"{word}\0".encode(), f"{_same_length(word)}\0".encode()))


def _rename_word(text, word):
    """Everywhere, except where it is a name of the standard library's, as in `tokenize.generate_tokens`."""

    def rename(match):
        is_stdlib = match["module"] in sys.stdlib_module_names
        return match[0] if is_stdlib else match[0].removesuffix(word) + _same_length(word)

    return re.sub(rf"(?:(?<![\w.])(?P<module>\w+)\.)?\b{word}\b", rename, text) if word in text else text


def _rename_attribute(text, owner, word):
    """In the class and its subclasses, and on whatever is named after the class."""
    if word not in text:
        return text
    lines = text.split("\n")
    member = re.compile(rf"(\bself\.|\bcls\.|^    def |^    (?=\w+ ?[:=])){word}\b")
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ClassDef) and owner in (node.name, *map(ast.unparse, node.bases)):
            body = slice(node.lineno, node.end_lineno)
            lines[body] = [member.sub(rf"\g<0>{SUFFIX}", line) for line in lines[body]]
    receiver = re.findall("[A-Z][a-z]*", owner)[-1]
    return re.sub(rf"(?i:{receiver})(\(.*\))?\.{word}\b", rf"\g<0>{SUFFIX}", "\n".join(lines))
