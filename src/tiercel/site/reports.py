"""The site's copies of coverage reports, each with a bar that says how far it can be trusted, and a badge."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from fractions import Fraction

from msgspec import Struct

from tiercel.config.model import Workspace
from tiercel.config.schema import Report
from tiercel.ratio import Ratio
from tiercel.release.pages import Pages
from tiercel.release.reports import Found, Reports
from tiercel.site.model import Entry, Page, Part, fill
from tiercel.site.public import Public

_BODY = re.compile(rb"<body\b[^>]*>", re.IGNORECASE)
_GRADES = ((90, "#2e7d32"), (75, "#8a6d00"), (0, "#c0392b"))
_GREY = "#666e7a"


class Shown(Struct, frozen=True):
    """A report in the site's manifest."""

    id: str
    label: str
    path: str
    badge: str
    available: bool
    command: str | None
    caveats: tuple[str, ...]
    statements: Ratio | None
    branches: Ratio | None


def coverage_part(
    workspace: Workspace, listed: tuple[Report, ...], public: Public, site: str, warn: Callable[[str], None]
) -> tuple[Part, list[Shown]]:
    part, reports, shown = Part(Entry("Coverage")), Reports(workspace, {}), []
    pages = Pages(workspace.root, public.outputs, public)
    for report in listed:
        found, home = pages.screened(_find(reports, report, public)), f"coverage/{report.id}"
        statements, branches = (_ratio(found, kind) for kind in ("statements", "branches"))
        paths = (f"{home}/index.html", f"{home}/badge.svg")
        copy = Shown(
            report.id, report.title, *paths, bool(found.folder), found.command, found.caveats, statements, branches
        )
        shown.append(copy)
        part.menu.children.append(Entry(copy.label, copy.path))
        part.files |= {f"{home}/{name}": content for name, content in pages.files(found)}
        part.files[copy.badge] = _badge(found, statements)
        if found.folder:
            bar = fill("bar.html", report=copy, site=site).encode("ascii", "xmlcharrefreplace")
            body = _BODY.search(index := part.files[copy.path])
            at = body.end() if body else len(index)
            part.files[copy.path] = index[:at] + bar + index[at:]
        else:
            part.pages.append(Page(copy.path, copy.label, "unavailable", {"report": copy, "tree": report.path}))
        for warning in found.warnings("shown", "unavailable"):
            warn(warning)
    if shown:
        part.files["badge.svg"] = part.files[shown[0].badge]
    return part, shown


def _find(reports: Reports, report: Report, public: Public) -> Found:
    found = reports.find(report)
    path, withheld = report.path and posixpath.normpath(report.path), public.withheld
    if owner := path and (withheld.owner(path) or withheld.inside(path)):
        return Found(report, None, None, (f"it covers the product {owner}, which this client's deploys do not ship",))
    if path and not withheld.ships_all_of(path):
        return Found(report, None, None, (f"it covers {path}, not all of which this client's deploys ship",))
    return found if found.folder else reports.bundled(report) or found


def _ratio(found: Found, kind: str) -> Ratio | None:
    """A report's total: from Tiercel's record, or from the lcov.info that other tools write in or beside theirs."""
    if found.record:
        counts = found.record.get(kind)
        return Ratio(counts["covered"], counts["total"]) if counts else None
    places = (found.folder, found.folder.parent) if found.folder else ()
    lcov = next((place / "lcov.info" for place in places if (place / "lcov.info").is_file()), None)
    if lcov is None or (lcov.parent != found.folder and lcov.parent.name != "coverage"):
        return None
    text, keys = lcov.read_bytes(), (b"LH", b"LF") if kind == "statements" else (b"BRH", b"BRF")
    return Ratio(*(sum(map(int, re.findall(rb"^%s:(\d+)" % key, text, re.MULTILINE))) for key in keys))


def _badge(found: Found, statements: Ratio | None) -> bytes:
    """The badge, which shows a figure only if the report is of this tree and its run passed."""
    if found.failed:
        value, colour = "failed", _GRADES[-1][1]
    elif found.stale or not (statements and statements.total):
        value, colour = "stale" if found.stale else "unknown", _GREY
    else:
        value = statements.percent(1)
        colour = next(colour for least, colour in _GRADES if statements.meets(Fraction(least)))
    return fill("badge.svg", value=value, colour=colour, width=14 + 7 * len(value)).encode()
