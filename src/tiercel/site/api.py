"""API docs, read from the sources by griffe. Nothing is imported."""

from __future__ import annotations

import logging
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import griffe
from griffe import ParameterKind
from markupsafe import Markup
from msgspec import Struct

from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.config.schema import ApiDocs
from tiercel.errors import TiercelError
from tiercel.site import prose
from tiercel.site.model import Entry, Page, Part
from tiercel.site.public import Public

INDEX = "api/index.html"
_WIDTH = 76
_STARS = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}
# What docstrings commonly have of reStructuredText: roles, targets, literal blocks and doctests.
_FROM_REST: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r":[\w:]+:`~?", "`"),
    (r"`([^`<\n]+) <[\w.]+>`", r"`\1`"),
    (r"^\.\. code(?:-block)?::.*$|:? ?::$", lambda found: "" if found[0][0] == "." else ":"),
    (r"(?:\A|(?<=\n\n))(>>> .*(?:\n.+)*)", lambda found: textwrap.indent(found[1], "    ")),
)


class Member(Struct, frozen=True):
    name: str
    anchor: str
    kind: str
    signature: Markup
    doc: list[tuple[str, Any]]
    """Each section of its docstring: prose under no title, or a title with terms and their prose."""
    members: list[Member]


def import_roots(workspace: Workspace) -> list[Path]:
    """Where the workspace's modules are imported from."""
    domains = workspace.domains.values()
    roots = [workspace.root / text for domain in domains for text in domain.env.pythonpath or ()]
    for source in workspace.sources:
        top = source.parent if source.is_file() else source
        while (top / "__init__.py").is_file() and top != workspace.root:
            top = top.parent
        roots.append(top)
    roots += [source.parent for source in workspace.sources if source != workspace.root]
    roots += [
        home / folder for home in (*(domain.root for domain in domains), workspace.root) for folder in ("src", "")
    ]
    return [root for root in dict.fromkeys(roots) if root.is_dir()]


def api_part(
    workspace: Workspace, docs: ApiDocs, readme: prose.Prose | None, public: Public, warn: Callable[[str], None]
) -> Part:
    logging.getLogger("griffe").setLevel(logging.CRITICAL)
    loader = griffe.GriffeLoader(search_paths=import_roots(workspace), allow_inspection=False)
    tops = [top for name in docs.modules if (top := _load(loader, name, workspace, warn))]
    modules = {module.path: module for top in tops for module in _modules(top, public)}
    for top in (top for top in tops if not any(f"{path}.".startswith(f"{top.path}.") for path in modules)):
        warn(f"the API docs leave out {top.path}, which is withheld, or which git ignores")
    part, listed = Part(Entry("API", children=[Entry("Overview", INDEX)])), []
    for name, module in modules.items():
        path = f"api/{name}.html" if name != "index" else "api/index_.html"
        values = {"doc": _doc(module, 1), "members": list(_members(module, "", public))}
        part.pages.append(Page(path, name, "module", values))
        part.menu.children.append(Entry(name, path))
        summary = module.docstring.value.partition("\n\n")[0] if module.docstring else ""
        listed.append((name, path, prose.render(summary, below=3).html))
    part.pages.append(
        Page(INDEX, f"{docs.name} API" if docs.name else "API", "api", {"readme": readme, "modules": listed})
    )
    return part


def _load(
    loader: griffe.GriffeLoader, name: str, workspace: Workspace, warn: Callable[[str], None]
) -> griffe.Module | None:
    try:
        if name.partition(".")[0] not in loader.modules_collection:
            loader.load(name, try_relative_path=False)
        found = loader.modules_collection[name]
    except (ImportError, KeyError) as error:
        log.debug("griffe did not find %s: %r", name, error)
        found = None
    except griffe.LoadingError as error:
        raise TiercelError(f"The API docs cannot read {name}: {error}") from None
    if isinstance(found, griffe.Module):
        return found
    if not workspace.absence.partial:
        raise TiercelError(f'pyproject.toml: api-docs.modules names "{name}", which is no module among the sources.')
    warn(f"the API docs leave out {name}, which is not in this tree")
    return None


def _modules(module: griffe.Module, public: Public) -> Iterator[griffe.Module]:
    if isinstance(module.filepath, Path) and public(module.filepath):
        yield module
    for name, inner in sorted(module.members.items()):
        if isinstance(inner, griffe.Module) and not name.startswith("_") and name not in ("tests", "conftest"):
            yield from _modules(inner, public)


def _members(parent: griffe.Object, prefix: str, public: Public) -> Iterator[Member]:
    """The members to document. They include what `__all__` lists, and what a package takes from private modules."""
    for name, member in parent.members.items():
        try:
            target = member.final_target if isinstance(member, griffe.Alias) else member
        except (griffe.AliasResolutionError, griffe.CyclicAliasError):
            continue  # from outside the documented packages
        if parent.is_module and parent.exports is not None:
            shown = member.is_exported
        else:
            surfaced = parent.is_init_module and "._" in target.path.removeprefix(parent.path)
            shown = (not name.startswith("_") or name == "__call__") and (not member.is_alias or surfaced)
        if shown and not target.is_module and isinstance(target.filepath, Path) and public(target.filepath):
            nested = target.is_class and not (prefix and member.is_alias)
            inner = list(_members(target, f"{prefix}{name}.", public)) if nested else []
            code = Markup(prose.highlighted(_signature(name, target), "python"))
            kind = "method" if prefix and target.is_function else target.kind.value
            kind = "property" if "property" in target.labels else kind
            yield Member(name, prefix + name, kind, code, _doc(target, 3), inner)


def _signature(name: str, member: griffe.Object) -> str:
    if isinstance(member, griffe.Function):
        head = f"async def {name}" if "async" in member.labels else f"def {name}"
        return _call(head, member, f" -> {member.returns}" if member.returns else "")
    if isinstance(member, griffe.Class):
        made = member.members.get("__init__")
        bases = f"({', '.join(map(str, member.bases))})" if member.bases else ""
        return _call(f"class {name}", made, "") if isinstance(made, griffe.Function) else f"class {name}{bases}"
    annotation, value = getattr(member, "annotation", None), str(getattr(member, "value", None) or "")
    shown = value and len(value) <= _WIDTH and "instance-attribute" not in member.labels - {"class-attribute"}
    return name + (f": {annotation}" if annotation else "") + (f" = {value}" if shown else "")


def _call(head: str, function: griffe.Function, tail: str) -> str:
    """A function's parameters between `head` and `tail`, without `self`: on one line, or else each on its own."""
    parameters = list(function.parameters)
    is_bound = function.parent is not None and function.parent.is_class and "staticmethod" not in function.labels
    if is_bound and parameters and parameters[0].kind not in _STARS:
        del parameters[0]
    words, kinds = list(map(_parameter, parameters)), [parameter.kind for parameter in parameters]
    if ParameterKind.keyword_only in kinds and ParameterKind.var_positional not in kinds:
        words.insert(kinds.index(ParameterKind.keyword_only), "*")
    if positional := kinds.count(ParameterKind.positional_only):
        words.insert(positional, "/")
    line = f"{head}({', '.join(words)}){tail}"
    if len(line) <= _WIDTH or not words:
        return line
    return "".join([f"{head}(\n", *(f"    {word},\n" for word in words), f"){tail}"])


def _parameter(parameter: griffe.Parameter) -> str:
    text = parameter.name + (f": {parameter.annotation}" if parameter.annotation else "")
    if parameter.kind in _STARS:
        return _STARS[parameter.kind] + text
    sign = " = " if parameter.annotation else "="
    return text if parameter.default is None else f"{text}{sign}{parameter.default}"


def _doc(member: griffe.Object, level: int) -> list[tuple[str, Any]]:
    def html(text: str) -> Markup:
        for pattern, markdown in _FROM_REST:
            text = re.sub(pattern, markdown, text, flags=re.MULTILINE)
        return prose.render(text, below=level).html

    sections: list[tuple[str, Any]] = []
    for section in member.docstring.parse("auto") if member.docstring else ():
        title, value = section.title or section.kind.value.capitalize(), section.value
        if isinstance(value, str):
            sections.append(("", html(value)))
        elif section.kind is griffe.DocstringSectionKind.examples:
            texts = (text if kind.value == "text" else f"```pycon\n{text}\n```" for kind, text in value)
            sections.append((title, [("", html("\n\n".join(texts)))]))
        else:
            items = value if isinstance(value, list) else [value]
            terms = (getattr(item, "name", "") or (isinstance(value, list) and item.annotation) or "" for item in items)
            sections.append(
                (title, [(str(term), html(item.description)) for term, item in zip(terms, items, strict=True)])
            )
    return sections
