"""Turns ranked declarations into the one order in which indexes are asked."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any

from msgspec import Struct, structs

from tiercel.agent import log
from tiercel.environments.indexes.declared import DEFAULT, Declaration, Index, Route
from tiercel.environments.indexes.finding import Level, Levels
from tiercel.environments.indexes.uv import settings_of_variables
from tiercel.errors import TiercelError


class Search(Struct, frozen=True):
    """Where and how an environment's packages are looked for. `DEFAULT` stands for the public index."""

    order: list[Index]
    """A package comes from the first of them that has it."""
    public: Index
    """The public index, or what the user has put in its place."""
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
    """Settles the order of the indexes.

    `of_dependencies` are the declarations of the local packages that are installed too. They add indexes, and replace
    none.
    """
    of_project = [[_without_idle_default(declared, public_address) for declared in level] for level in levels.project]
    everything = [*_flat(of_project), *of_dependencies, *_flat(levels.user)]
    known = _known(everything)
    ranked = _without_hidden([*of_project, list(of_dependencies), *levels.user])
    of_project, (local, *of_user) = ranked[: len(of_project)], ranked[len(of_project) :]
    own, user = [*_flat(of_project), *local], _flat(of_user)
    routes = [route for declared in own for route in declared.routes]
    ruling = _ruling(of_project)
    # Users whose tools disagree can still work on a project that names its own index.
    users_choice = None if ruling and all(route.index != DEFAULT for route in routes) else _ruling(of_user)
    public = (users_choice and users_choice.default) or DEFAULT

    defaults = [declared.default for declared in local]
    if ruling:
        user = [declared for declared in user if declared.tool == ruling.tool]
        defaults.insert(0, ruling.default)
    else:
        defaults.append(users_choice.default if users_choice else DEFAULT)
    # Under a project's default index, uv alone goes on asking the user's others.
    asking = [*own, *(declared for declared in user if not ruling or declared.tool == "uv")]
    order = _order(asking, list(filter(None, defaults)), public_address)
    if public == DEFAULT and len(order) > 1:
        public = known.get(public_address(), DEFAULT)

    def joined(index: Index) -> Index:
        return known.get(index.address, index)

    heeded = [declared for declared in reversed(everything) if declared not in local]
    settings = {key: value for declared in heeded for key, value in declared.settings.items()}
    found = Search(
        order=list({index.address: joined(index) for index in order}.values()),
        public=public,
        unknown_to_uv=_addresses(everything, of_uv=False) - _addresses(everything, of_uv=True),
        routes=[
            structs.replace(route, index=joined(public if route.index == DEFAULT else route.index)) for route in routes
        ],
        links=list({index.address: index for declared in (*own, *user) for index in declared.links}.values()),
        known=list(known.values()),
        insecure_hosts=[host for declared in everything for host in declared.insecure_hosts],
        settings=settings | settings_of_variables(),
    )
    log.hide(secret for index in found.known for secret in index.all_secrets)
    _check_folders([*found.order, *found.links], everything)
    log.debug("indexes are declared in %s", [declared.origin for declared in everything])
    log.debug("indexes are asked in this order: %s", [index.shown or "the public one" for index in found.order])
    return found


def _order(asking: Level, defaults: list[Index], public_address: Callable[[], str]) -> list[Index]:
    """Unless uv's settings place the public index, it comes after all that may be private, wherever it is listed."""
    ahead = [*(index for declared in asking for index in declared.first), *defaults]
    if len(ahead) > 1:
        placed = {index.address for declared in asking if declared.tool == "uv" for index in declared.first}
        public = {public_address(), DEFAULT.address} - placed
        ahead.sort(key=lambda index: index.address in public)
    return [*ahead, *(index for declared in asking for index in declared.last)]


def _without_idle_default(declared: Declaration, public_address: Callable[[], str]) -> Declaration:
    """Exported files name the public index by habit. One that is not installed must not overrule a mirror."""
    is_idle = declared.is_aside and declared.default and declared.default.address == public_address()
    return structs.replace(declared, default=None) if is_idle else declared


def _flat(levels: Iterable[Level]) -> list[Declaration]:
    return [declared for level in levels for declared in level]


def _addresses(declarations: Iterable[Declaration], *, of_uv: bool) -> set[str]:
    own = (declared for declared in declarations if (declared.tool == "uv") == of_uv)
    return {index.address for declared in own for index in declared.indexes}


def _known(declarations: Iterable[Declaration]) -> dict[str, Index]:
    """One index may be named by one tool and get its credentials from another."""
    known: dict[str, Index] = {}
    for index in (index for declared in declarations for index in (*declared.indexes, *declared.links)):
        near = known.get(index.address, index)
        holder = near if near.username or near.password else index
        known[index.address] = structs.replace(
            holder, url=near.url, name=near.name or index.name, settings=index.settings | near.settings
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
        named = (index for index in declared.indexes if index.name)
        hidden = [index for index in named if addresses.setdefault(index.name, index.url) != index.url]
        first = tuple(index for index in declared.first if index not in hidden)
        return structs.replace(declared, first=first, default=None if declared.default in hidden else declared.default)

    return [list(map(shown, level)) for level in levels]


def _ruling(levels: Iterable[Level]) -> Declaration | None:
    """The highest declaration that replaces the public index, or turns it off."""
    for level in levels:
        if deciding := [declared for declared in level if declared.default or declared.closed]:
            for first, second in combinations(deciding, 2):
                if not (_asks(first, second.default) and _asks(second, first.default)):
                    raise TiercelError(
                        f"Two settings disagree on where packages come from: {_says(first)}, and {_says(second)}. "
                        'Make them agree, or settle it with "--index-url URL" in env.requirements.'
                    )
            return deciding[0]
    return None


def _asks(declared: Declaration, wanted: Index | None) -> bool:
    return wanted.address in (index.address for index in declared.searched) if wanted else not declared.default


def _says(declared: Declaration) -> str:
    return f"{declared.default.shown if declared.default else 'no default index'} by {declared.origin}"


def _check_folders(asked: Iterable[Index], declarations: Iterable[Declaration]) -> None:
    """uv would take a folder that is not there for an empty index, and go on to the next."""
    for index in asked:
        if index.is_folder and not os.path.exists(index.url):
            origin = next(declared.origin for declared in declarations if index.address in _known([declared]))
            raise TiercelError(f"The index {index.shown}, from {origin}, cannot be followed: there is no such folder.")
