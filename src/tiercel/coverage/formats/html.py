"""One page that needs no other file: for stdout, and for the changed lines. A whole folder is coverage.py's."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from tiercel.coverage.formats.sheet import FileSheet, Sheet, as_text
from tiercel.coverage.gates.gate import counted

_CONTEXT = 2
_STYLE = """\
:root { color-scheme: light dark; font-family: system-ui, sans-serif }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse }
th, td { padding: .2rem 1.5rem .2rem 0; text-align: left }
h2 { font-size: 1.1rem; margin-top: 2rem; overflow-wrap: anywhere }
pre { overflow-x: auto; line-height: 1.4 }
pre span { display: block; min-width: max-content }
.run { background: #2da44e30 } .missed { background: #e5534b45 } .partial { background: #d4a72c45 }
.excluded { background: #8884 } .context { opacity: .65 }"""


def render(sheet: Sheet) -> str:
    title = _text(sheet.title)
    rows = (
        f'<tr><td><a href="#f{number}">{_text(file.name)}</a><td>{_figures(file, "<td>")}<td>{escape(file.missing)}'
        for number, file in enumerate(sheet.files)
    )
    sections = (
        f'<h2 id="f{number}">{_text(file.name)}</h2>\n<pre>{"".join(_source(file, sheet.source(file.name)))}</pre>'
        for number, file in enumerate(sheet.files)
    )
    page = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>\n{_STYLE}\n</style>\n<h1>{title}</h1>\n<p>{_figures(sheet, ', ')}</p>",
        "<table>\n<tr><th>File<th>Statements<th>Branches<th>Missing",
        *rows,
        "</table>",
        *sections,
        "</html>\n",
    ]
    return "\n".join(page).encode("ascii", "xmlcharrefreplace").decode()


def _text(text: str) -> str:
    return escape(as_text(text))


def _figures(part: Sheet | FileSheet, between: str) -> str:
    return counted(part.statements, "statements") + between + counted(part.branches, "branches")


def _source(file: FileSheet, text: str) -> Iterator[str]:
    states = dict.fromkeys(file.excluded, "excluded")
    for line, hit in file.hits.items():
        states[line] = "missed" if not hit else "run" if all(file.exits.get(line, {}).values()) else "partial"
    near = {line + step for line in file.shown or () for step in range(-_CONTEXT, _CONTEXT + 1)}
    last = 0
    for number, row in enumerate(text.removesuffix("\n").split("\n"), 1):
        if file.shown is None or number in near:
            if last and number > last + 1:
                yield '<span class="context">  ...</span>'
            state = states.get(number, "" if file.shown is None or number in file.shown else "context")
            yield f'<span class="{state}">{number:5} {state if number in states else "":8} {_text(row)}</span>'
            last = number
