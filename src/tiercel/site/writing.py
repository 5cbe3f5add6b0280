"""Assembles a client's site, and replaces the last one with it."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from tiercel import files
from tiercel.config.model import Workspace
from tiercel.config.outputs import SITE_MANIFEST
from tiercel.config.sections import docs_paths
from tiercel.coverage.report_folder import outputs_lock
from tiercel.errors import TiercelError
from tiercel.locks import Lock
from tiercel.release.refusals import check_replaceable
from tiercel.site import api, openapi
from tiercel.site.model import Entry, Page, Part, fill, link, short_menus
from tiercel.site.public import Public
from tiercel.site.references import References
from tiercel.site.reports import coverage_part

FORMAT = 1


def write_site(
    workspace: Workspace, client: str, public: Public, app_document: Path | None, warn: Callable[[str], None]
) -> int:
    """Writes the site, and returns how many pages its menu reaches. `app_document` is what `openapi.app` gave."""
    root, docs = workspace.root, workspace.config.clients[client].docs
    title = docs.title or (docs.api_docs and docs.api_docs.name) or client
    named = {key: text for key, text in docs_paths(docs) if key != "references"}
    shown = {key: root / text for key, text in named.items() if public(text)}
    for key in (key for key in named if key not in shown):
        warn(f"{key} is left out: {named[key]} is missing or withheld, or git ignores or filters it")
    references = References(workspace, docs, public, warn)
    parts = references.parts()
    if docs.api_docs:
        readme = references.read(shown["api-docs.readme"], api.INDEX)[0] if "api-docs.readme" in shown else None
        parts.append(api.api_part(workspace, docs.api_docs, readme, public, warn))
    if docs.openapi and (source := app_document or shown.get("openapi.file")):
        origin = docs.openapi.file or f"The document of {docs.openapi.app}"
        parts.append(openapi.routes_part(source, docs.openapi.tags, origin))
    with Lock(outputs_lock(workspace)):
        coverage, reports = coverage_part(workspace, docs.coverage, public, title, warn)
    menu = [part.menu for part in (coverage, *parts) if part.menu.children]
    manifest = {
        "format": FORMAT,
        "generator": "tiercel",
        "client": client,
        "title": title,
        "menu": menu,
        "coverage": reports,
    }
    home = Page("index.html", title, "home", {"reports": reports, "sections": [part.menu for part in parts]})
    own = {
        SITE_MANIFEST: json.dumps(msgspec.to_builtins(manifest), indent=1).encode() + b"\n",
        "site.css": Path(__file__).with_name("site.css").read_bytes(),
    }
    parts = [Part(Entry(title), [home], own), *parts, coverage, Part(Entry(""), [], references.linked)]
    _write(workspace, client, parts, title, menu)
    return 1 + sum(len(section.pages) for section in menu)


def _write(workspace: Workspace, client: str, parts: list[Part], title: str, menu: list[Entry]) -> None:
    target = workspace.site_dir(client)
    shorter = short_menus(menu)
    with files.staging(target.parent, outputs_lock(workspace)) as staged:
        for part in parts:
            for name, content in part.files.items():
                _put(staged, name, content)
            for page in part.pages:
                own = {"menu": shorter.get(page.path, menu), "short": page.path in shorter, "page": page}
                text = fill(f"{page.template}.html", site=title, to=partial(link, page=page.path), **own, **page.values)
                _put(staged, page.path, text.encode(errors="backslashreplace"))
        with Lock(outputs_lock(workspace)):
            check_replaceable(workspace, target, SITE_MANIFEST)
            files.swap_in(staged, target)


def _put(staged: Path, name: str, content: bytes) -> None:
    try:
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        with (staged / name).open("xb") as file:
            file.write(content)
    except (FileExistsError, NotADirectoryError):
        raise TiercelError(f'Two things would be at {name} in the site. Rename the one under "references".') from None
