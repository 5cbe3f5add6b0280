"""Turns ranked declarations into the one order in which indexes are asked."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any

from msgspec import Struct, structs

from tiercel.environments.indexes.declared import DEFAULT, Declaration, Index, Route
from tiercel.environments.indexes.finding import Level, Levels
from tiercel.environments.indexes.uv import settings_of_variables
from tiercel.errors import TiercelError


class Search(Struct, frozen=True):
    """In these, `DEFAULT` is the public index."""

    order: list[Index]
    """A package comes from the first of them that has it."""
    public: Index
    """Or what the user has put in its place."""
    unknown_to_uv: set[str]
    """The addresses of those that only other tools name."""
    routes: list[Route]
    links: list[Index]
    known: list[Index]
    """Every index that was declared, for its name and its credentials."""
    insecure_hosts: list[str]
    settings: dict[str, Any]

    @property
    def asks_all(self) -> bool:
        """Whether the user has told uv to look in every index for every package."""
        return str(self.settings.get("index-strategy")).startswith("unsafe")


def search(levels: Levels, public_address: Callable[[], str], of_dependencies: Sequence[Declaration] = ()) -> Search:
    """`of_dependencies` are those of the local packages that are installed too. They add indexes, and replace none."""
    levels = structs.replace(
        levels, project=[[_modest(one, public_address) for one in level] for level in levels.project]
    )
    project, user = _flat(levels.project), _flat(levels.user)
    everything = [*project, *of_dependencies, *user]
    known = _known(everything)
    ranked = _without_hidden([*levels.project, list(of_dependencies), *levels.user])
    project, others = _flat(ranked[: len(levels.project)]), ranked[len(levels.project)]
    of_user = ranked[len(levels.project) + 1 :]
    user, ruling = _flat(of_user), _ruling(ranked[: len(levels.project)])
    routes = [route for declared in (*project, *others) for route in declared.routes]
    # Users whose tools disagree can still work on a project that names its own index.
    users = _ruling(of_user) if not ruling or any(route.index == DEFAULT for route in routes) else None
    public = (users.default if users else DEFAULT) or DEFAULT

    if ruling:  # of all the tools, uv alone goes on asking the user's other indexes
        kept = [one for one in user if one.tool == ruling.tool == "uv"]
        links = [one for one in user if one.tool == ruling.tool]
    else:
        kept = links = user
    first = [one for declared in (*project, *others, *kept) for one in declared.first]
    brought = [declared.default for declared in others if declared.default]
    last = [one for declared in (*project, *others, *kept) for one in declared.last]
    if ruling:
        middle = [*filter(None, [ruling.default]), *brought]
    else:
        middle = [*brought, *([] if users and not users.default else [public])]

    def joined(one: Index) -> Index:
        return known.get(one.address, one)

    unknown_to_uv = _addresses(everything, of_uv=False) - _addresses(everything, of_uv=True)
    ahead = [*first, *middle]
    if len(ahead) > 1:  # wherever other tools list the public index, it comes after those that may be private
        placed = {one.address for declared in everything if declared.tool == "uv" for one in declared.first}
        ahead.sort(key=lambda one: one.address in {public_address(), DEFAULT.address} - placed)
    if public == DEFAULT and len([*ahead, *last]) > 1 and public_address() in known:
        public = known[public_address()]
    how = {key: value for declared in reversed([*project, *user]) for key, value in declared.settings.items()}
    found = Search(
        order=list({one.address: joined(one) for one in (*ahead, *last)}.values()),
        public=public,
        unknown_to_uv=unknown_to_uv,
        routes=[structs.replace(one, index=joined(public if one.index == DEFAULT else one.index)) for one in routes],
        links=list({one.address: one for declared in (*project, *others, *links) for one in declared.links}.values()),
        known=list(known.values()),
        insecure_hosts=[host for declared in everything for host in declared.insecure_hosts],
        settings=how | settings_of_variables(),
    )
    _check_folders([*found.order, *found.links], everything)
    return found


def _modest(declared: Declaration, public_address: Callable[[], str]) -> Declaration:
    """Exported files name the public index by habit. One that is not installed must not overrule a mirror."""
    is_idle = declared.is_aside and declared.default and declared.default.address == public_address()
    return structs.replace(declared, default=None) if is_idle else declared


def _flat(levels: Iterable[Level]) -> list[Declaration]:
    return [declared for level in levels for declared in level]


def _addresses(declarations: Iterable[Declaration], *, of_uv: bool) -> set[str]:
    return {one.address for declared in declarations if (declared.tool == "uv") == of_uv for one in declared.indexes}


def _known(declarations: Iterable[Declaration]) -> dict[str, Index]:
    """One index may be named by one tool and get its credentials from another."""
    known: dict[str, Index] = {}
    for one in (one for declared in declarations for one in (*declared.indexes, *declared.links)):
        near = known.get(one.address, one)
        holder = near if near.username or near.password else one
        known[one.address] = structs.replace(
            holder, url=near.url, name=near.name or one.name, settings=one.settings | near.settings
        )
    return known


def _without_hidden(levels: list[Level]) -> list[Level]:
    """A tool's `no-index` turns off all of that tool's indexes. In uv, an index hides any later one of its name."""
    off = {declared.tool for declared in _flat(levels) if declared.no_index}
    addresses: dict[str, str] = {}

    def shown(declared: Declaration) -> Declaration:
        if declared.tool in off:
            return structs.replace(declared, first=(), default=None, last=(), routes=(), closed=declared.no_index)
        if declared.tool != "uv":
            return declared
        hidden = [one for one in declared.indexes if one.name and addresses.setdefault(one.name, one.url) != one.url]
        first = tuple(one for one in declared.first if one not in hidden)
        return structs.replace(declared, first=first, default=None if declared.default in hidden else declared.default)

    return [list(map(shown, level)) for level in levels]


def _ruling(levels: Iterable[Level]) -> Declaration | None:
    """The highest declaration that replaces the public index, or turns it off."""
    for level in levels:
        if deciding := [declared for declared in level if declared.default or declared.closed]:
            for one, other in combinations(deciding, 2):
                if not (_asks(one, other.default) and _asks(other, one.default)):
                    raise TiercelError(
                        f"Two settings disagree on where packages come from: {_says(one)}, and {_says(other)}. "
                        'Make them agree, or settle it with "--index-url URL" in env.requirements.'
                    )
            return deciding[0]
    return None


def _asks(declared: Declaration, wanted: Index | None) -> bool:
    return wanted.address in (one.address for one in declared.searched) if wanted else not declared.default


def _says(declared: Declaration) -> str:
    return f"{declared.default.shown if declared.default else 'no default index'} by {declared.origin}"


def _check_folders(asked: Iterable[Index], declarations: Iterable[Declaration]) -> None:
    """uv would take a folder that is not there for an empty index, and go on to the next."""
    for one in asked:
        if one.is_folder and not os.path.exists(one.url):
            named = (
                declared
                for declared in declarations
                if one.url in (o.url for o in (*declared.indexes, *declared.links))
            )
            raise TiercelError(
                f"The index {one.shown}, from {next(named).origin}, cannot be followed: there is no such folder."
            )
