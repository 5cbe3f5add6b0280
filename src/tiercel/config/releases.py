"""Products, deploys and clients, checked; and which projects the products let run."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import structs

from tiercel.config import leftovers, paths, pins, schema
from tiercel.config.absence import Absence, owned
from tiercel.config.model import Project, Workspace
from tiercel.config.names import check_known, check_name
from tiercel.config.pruning import Absent, Pruned, pruned, stand_in, why_absent
from tiercel.config.reading import TableError, subkey
from tiercel.config.schema.release import Deploy, Docs
from tiercel.tree import relative

_MODULE = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


def as_present(root: Path, table: schema.Table) -> schema.Table:
    """The table without the paths that this tree may lack and does, so that what is left can be checked."""
    _check_products(root, table)
    absence = Absence(root, table)
    table = pruned(root, table, absence) if absence.missing or absence.artifact else table
    _refuse_leftovers(root, table)
    return table


def _refuse_leftovers(root: Path, table: schema.Table) -> None:
    """A folder that was renamed is missing, though its caches stayed behind."""
    named = [(f"{subkey('checks', name)}.cwd", check.cwd) for name, check in table.checks.items()]
    named += [(f"{subkey('services', name)}.cwd", one.cwd) for name, one in table.services.items() if one.cwd]
    for name, domain in table.domains.items():
        named += [(f"{subkey('domains', name)}.sources", text) for text in domain.sources]
        named += [(f"{subkey('domains', name)}.root", domain.root)] if domain.root else []
    for id, project in table.projects.items():
        named += [(f"{subkey('projects', id)}.paths", text) for text in project.paths or ()]
    for key, text in named:
        if not why_absent(table, text) and (state := leftovers.remains(root, paths.inside(root, text, key))):
            raise TableError(key, f'names "{text}", which {state}.')


def with_products(workspace: Workspace, activated: Collection[str] = ()) -> Workspace:
    """`activated` products count as having their pins declared. A loaded workspace can be passed again for that."""
    if not workspace.table.products:
        return workspace
    root, projects, reasons = workspace.root, workspace.projects | dict(_absent_parts(workspace)), {}
    declared, table = pins.Declarations(root), workspace.table
    absent = table.absence.products if isinstance(table, Pruned) else {}
    owners = {top: name for name, product in workspace.table.products.items() for top in owned(root, product)}
    ids = defaultdict(list)
    for project in projects.values():
        ids[_owner(root, owners, project)].append(project.id)
    at_root = {id for id, project in projects.items() if project.root == root}
    for name, product in workspace.table.products.items():
        own = [projects[id] for id in ids[name] if not isinstance(projects[id].delegate, Absent)]
        lacking = declared.lacking(product.pins, own, f"{subkey('products', name)}.pins")
        reasons[name] = absent.get(name) or _why_undeclared(name, () if name in activated else lacking)
        for project in (one for one in own if one.skipped in (None, workspace.products.get(name))):
            projects[project.id] = structs.replace(project, skipped=reasons[name] or None)
        # As they would be after `tiercel package --install`: in the workspace's own package too.
        takers = {*ids[name], *at_root} if product.pins and not reasons[name] else ()
        for project in (projects[id] for id in takers if not projects[id].delegate):
            added = declared.not_installed_with(project.root, product.pins)
            projects[project.id] = structs.replace(project, pins=tuple(dict.fromkeys((*project.pins, *added))))
    return structs.replace(workspace, projects=projects, products=reasons)


def _absent_parts(workspace: Workspace) -> Iterator[tuple[str, Project]]:
    """A package without domains has no entries to prune, so its absent products' tests get their areas here."""
    root, table = workspace.root, workspace.table
    whole = next((project for project in workspace.projects.values() if project.implicit), None)
    if whole is None or not isinstance(table, Pruned):
        return
    for name, why in table.absence.products.items():
        for top in owned(root, table.products[name]):
            if top.is_relative_to(workspace.tests or root / "tests"):
                id, absent = f"{whole.name}:{name}", stand_in(table.absence, relative(top, root), why)
                yield (
                    id,
                    Project(
                        id, whole.domain, whole.level, whole.order, root, (), schema.Env(), delegate=absent, skipped=why
                    ),
                )


def with_present_products(workspace: Workspace) -> Workspace:
    """Every product that is in the tree is active, as if its pins were declared.

    Products whose pins rule each other out cannot share an environment, so each activates only its own projects.
    """
    products = workspace.table.products
    active = with_products(workspace, products)
    waiting = [name for name in products if workspace.products[name] and not active.products[name]]
    pinned = {name: products[name].pins for name in products if not active.products[name]}
    rivals = [name for name in waiting if any(pins.clash(pinned[name], pinned[one]) for one in pinned if one != name)]
    if not rivals:
        return active
    active = with_products(workspace, set(waiting).difference(rivals))
    projects = dict(active.projects)
    for name in rivals:
        alone = with_products(workspace, [name]).projects
        for id in (id for id, one in workspace.projects.items() if one.skipped == workspace.products[name]):
            others = (pin for pin in alone[id].pins if not pins.clash([pin], pinned[name]))
            projects[id] = structs.replace(alone[id], pins=tuple(dict.fromkeys((*pinned[name], *others))))
    return structs.replace(active, projects=projects)


def _owner(root: Path, owners: dict[Path, str], project: Project) -> str | None:
    """The product that holds all of it."""
    places = [Path(os.path.normpath(root / project.delegate.cwd))] if project.delegate else project.paths
    found = {next(_above(place, owners), None) for place in places}
    return found.pop() if len(found) == 1 else None


def _above(path: Path, owners: dict[Path, str]) -> Iterator[str]:
    """The products that own it, or a folder that holds it."""
    return (owners[top] for top in (path, *path.parents) if top in owners)


def _why_undeclared(name: str, lacking: Collection[str]) -> str:
    if lacking:
        return f"the product {name} needs {', '.join(lacking)}, which `tiercel package {name} --install` declares"
    return ""


def check_releases(root: Path, table: schema.Table) -> None:
    for name, client in table.clients.items():
        check_name(name, subkey("clients", name))
        _check_docs(root, client.docs, f"clients.{name}.docs", table)
    targets: dict[str, str] = {}
    for name, deploy in table.deploys.items():
        check_name(name, subkey("deploys", name))
        if deploy.product is not None:
            check_known(deploy.product, table.products, f"deploys.{name}.product", "a product")
        _check_clients(table, deploy, f"deploys.{name}.clients")
        _check_ships(root, table, deploy, f"deploys.{name}.ships")
        for key, target in (("publish", deploy.publish), ("publish-private", deploy.publish_private)):
            if target is not None and not target.strip():
                raise TableError(f"deploys.{name}.{key}", "is empty. Name a git remote or a folder.")
            if target and targets.setdefault(os.path.normpath(target), name) != name:
                other = targets[os.path.normpath(target)]
                raise TableError(f"deploys.{name}.{key}", f'is also the target of "{other}". Give each its own.')


def _check_products(root: Path, table: schema.Table) -> None:
    claims = []
    for name, product in table.products.items():
        check_name(name, subkey("products", name))
        for text in product.owns:
            path = _plain_path(root, text, key := f"products.{name}.owns")
            if path == root / "pyproject.toml":
                raise TableError(key, f'names "{text}", which holds the table and so belongs to no product.')
            claims.append((name, path))
    owners = {path: name for name, path in reversed(claims)}
    for name, path in claims:
        if other := next((one for one in _above(path, owners) if one != name), None):
            problem = f'overlaps "{other}" at {relative(path, root)}. What products share belongs to none of them.'
            raise TableError(f"products.{name}.owns", problem)


def _plain_path(root: Path, text: str, key: str) -> Path:
    path = paths.inside(root, text, key)
    if path == root or (re.search("[*?]", text) and not path.exists()):  # `app/[id]` is a name, also while absent
        raise TableError(key, f'names "{text}". Name folders or files below the workspace, without patterns.')
    if path.parent.resolve() != path.parent or (path.is_symlink() and path.is_dir()):
        raise TableError(key, f'names "{text}", which lies behind a link. Name the folder that it leads to.')
    return path


def _check_ships(root: Path, table: schema.Table, deploy: Deploy, key: str) -> None:
    if deploy.ships == ():
        raise TableError(key, "is empty. Name the folders and files that the artifact holds, or take it out.")
    others = {name: product for name, product in table.products.items() if name != deploy.product}
    owners = {top: name for name, product in others.items() for top in owned(root, product)}
    for text in deploy.ships or ():
        if owner := next(_above(_plain_path(root, text, key), owners), None):
            raise TableError(
                key, f'names "{text}", which belongs to the product "{owner}". This deploy withholds that.'
            )
        if not why_absent(table, text) and (state := leftovers.remains(root, paths.existing(root, text, key))):
            raise TableError(key, f'names "{text}", which {state}.')


def _check_clients(table: schema.Table, deploy: Deploy, key: str) -> None:
    origins: dict[str, tuple[str | None, str | None]] = {}
    for member in deploy.clients:
        check_known(member, table.clients, key, "a client")
        for report in table.clients[member].docs.coverage:
            if origins.setdefault(report.id, (report.suite, report.path)) != (report.suite, report.path):
                raise TableError(key, f'name two different reports "{report.id}".')
    if len(canonical := [one for one in dict.fromkeys(deploy.clients) if table.clients[one].docs.canonical]) > 1:
        raise TableError(key, f"name more than one canonical client: {', '.join(canonical)}. Keep one.")


def _check_docs(root: Path, docs: Docs, key: str, table: schema.Table) -> None:
    for index, report in enumerate(docs.coverage):
        check_name(report.id, f"{key}.coverage[{index}].id")
        if (report.suite is None) == (report.path is None):
            raise TableError(f"{key}.coverage[{index}]", 'needs either "suite" or "path".')
        if report.path is not None:
            paths.inside(root, report.path, f"{key}.coverage[{index}].path")
    for part, names in (("coverage", [report.id for report in docs.coverage]), ("views", list(docs.views))):
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise TableError(f"{key}.{part}", f'has "{twice}" twice. Keep one.')
    if docs.api_docs and not (docs.api_docs.modules and all(re.fullmatch(_MODULE, m) for m in docs.api_docs.modules)):
        raise TableError(f"{key}.api-docs.modules", 'must list modules by their import names, such as "shop.cart".')
    if docs.openapi and (docs.openapi.app is None) == (docs.openapi.file is None):
        raise TableError(f"{key}.openapi", 'needs either "app" or "file".')
    if docs.openapi and docs.openapi.app is not None and not re.fullmatch(f"{_MODULE}:{_MODULE}", docs.openapi.app):
        raise TableError(f"{key}.openapi.app", 'must be "module:name", such as "shop.server:app".')
    for part, text in docs_paths(docs):
        check = paths.inside if why_absent(table, text) else paths.folder if part == "references" else paths.existing
        check(root, text, f"{key}.{part}")


def docs_paths(docs: Docs) -> Iterator[tuple[str, str]]:
    """The files and folders that a client's site is made from, each after its key."""
    yield from (("references", text) for text in docs.references)
    if docs.api_docs and docs.api_docs.readme is not None:
        yield "api-docs.readme", docs.api_docs.readme
    if docs.openapi and docs.openapi.file is not None:
        yield "openapi.file", docs.openapi.file
