"""Which products are active. An inactive product's projects are skipped, and an active one's get its pins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec import structs

from tiercel.config import pins, schema
from tiercel.config.absence import Absent, owned
from tiercel.config.model import Project, Workspace
from tiercel.config.validation import subkey
from tiercel.tree import Subtrees, relative


def with_products(workspace: Workspace, activated: Collection[str] = ()) -> Workspace:
    """Skips or pins each product's projects.

    The `activated` products count as having their pins declared. A loaded workspace can be passed again for that.
    """
    root, config = workspace.root, workspace.config
    if not config.products:
        return workspace
    projects, reasons = workspace.projects | dict(_absent_areas(workspace)), {}
    declared = pins.Declarations(root)
    ids = _ids_by_product(workspace, projects.values())
    at_root = {id for id, project in projects.items() if project.root == root}
    for name, product in config.products.items():
        own = [projects[id] for id in ids[name] if not projects[id].absent]
        lacking = declared.lacking(product.pins, own, f"{subkey('products', name)}.pins")
        reasons[name] = workspace.absence.products.get(name) or _why_undeclared(
            name, () if name in activated else lacking
        )
        for project in own:
            if project.skipped in (None, workspace.products.get(name)):
                projects[project.id] = structs.replace(project, skipped=reasons[name] or None)
        # As they would be after `tiercel package --install`: in the workspace's own package too.
        pinned = {*ids[name], *at_root} if product.pins and not reasons[name] else ()
        for project in (projects[id] for id in pinned if projects[id].runs_pytest):
            added = declared.not_installed_with(project.root, product.pins)
            projects[project.id] = structs.replace(project, pins=tuple(dict.fromkeys((*project.pins, *added))))
    return structs.replace(workspace, projects=projects, products=reasons)


def with_present_products(workspace: Workspace) -> Workspace:
    """Activates every product that is in the tree, as if its pins were declared.

    Products whose pins rule each other out cannot share an environment, so each activates only its own projects.
    """
    products = workspace.config.products
    active = with_products(workspace, products)
    waiting = [name for name in products if workspace.products[name] and not active.products[name]]
    pinned = {name: products[name].pins for name in products if not active.products[name]}
    rivals = [
        name for name in waiting if any(pins.clash(pinned[name], pinned[other]) for other in pinned if other != name)
    ]
    if not rivals:
        return active
    active = with_products(workspace, set(waiting).difference(rivals))
    projects = dict(active.projects)
    for name in rivals:
        alone = with_products(workspace, [name]).projects
        for id in (id for id, project in workspace.projects.items() if project.skipped == workspace.products[name]):
            others = (pin for pin in alone[id].pins if not pins.clash([pin], pinned[name]))
            projects[id] = structs.replace(alone[id], pins=tuple(dict.fromkeys((*pinned[name], *others))))
    return structs.replace(active, projects=projects)


def _ids_by_product(workspace: Workspace, projects: Collection[Project]) -> defaultdict[str, list[str]]:
    """For each product, the projects that lie wholly in what it owns."""
    root, ids = workspace.root, defaultdict(list)
    owners = {top: name for name, product in workspace.config.products.items() for top in owned(root, product)}
    tops = Subtrees(owners)
    for project in projects:
        found = {next((owners[top] for top in tops.tops_around(place)), "") for place in project.places}
        if len(found) == 1:
            ids[found.pop()].append(project.id)
    return ids


def _absent_areas(workspace: Workspace) -> Iterator[tuple[str, Project]]:
    """A package without domains has no projects to prune, so the tests of its absent products become areas here."""
    root, absence = workspace.root, workspace.absence
    whole = next((project for project in workspace.projects.values() if project.implicit), None)
    if whole is None:
        return
    for name, why in absence.products.items():
        for top in owned(root, workspace.config.products[name]):
            if top.is_relative_to(workspace.tests or root / "tests"):
                area = Project(f"{whole.name}:{name}", whole.domain, whole.level, whole.order, root, (), schema.Env())
                absent = Absent(relative(top, root), why, absence.is_left_out(why))
                yield area.id, structs.replace(area, absent=absent, folder=top, skipped=why)


def _why_undeclared(name: str, lacking: Collection[str]) -> str:
    if lacking:
        return f"the product {name} needs {', '.join(lacking)}, which `tiercel package {name} --install` declares"
    return ""
