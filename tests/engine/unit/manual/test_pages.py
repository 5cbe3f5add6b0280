"""The manual against the product: its links, and its lists of commands, keys, variables and limits."""

import re
from collections import Counter
from itertools import pairwise
from typing import get_args

import click
import msgspec
import pytest
import tomllib
from markdown_it import MarkdownIt

from support.manual import blocks, pages, sections
from support.workspace import REPOSITORY
from tiercel.agent import record
from tiercel.agent.plugin import cases
from tiercel.api import Options
from tiercel.commands.cli import tiercel
from tiercel.config import schema
from tiercel.config.model import MAX_PROJECTS, MAX_TASKS
from tiercel.config.options import MOST_SHARDS
from tiercel.config.schema import Section
from tiercel.config.validation import convert
from tiercel.evidence import allowance, junit
from tiercel.graph.run_folder import HISTORY
from tiercel.kubernetes import outbox
from tiercel.process.variables import FOR_TASKS

REFERENCE = sections("docs/commands.md")


def read(page):
    return (REPOSITORY / page).read_text()


def anchors_and_links(page):
    tokens = MarkdownIt("js-default").parse(read(page))
    anchors, taken = set(), Counter()
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open":
            slug = re.sub(r"[^\w\- ]", "", inline.content.lower()).replace(" ", "-")  # as GitHub makes them
            anchors.add(f"{slug}-{taken[slug]}" if taken[slug] else slug)
            taken[slug] += 1
    inner = [child for token in tokens for child in token.children or ()]
    return anchors, [one.attrs.get("href") or one.attrs["src"] for one in inner if one.type in ("link_open", "image")]


def test_every_link_and_anchor_resolves_and_the_readme_lists_every_page():
    parsed = {REPOSITORY / page: anchors_and_links(page) for page in pages()}
    broken = []
    for page, (_, links) in parsed.items():
        for link in (link for link in links if "://" not in link):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in parsed[target][0]):
                broken.append(f"{page.name}: {link}")

    assert broken == []
    assert {page for page in pages() if page.startswith("docs/")} <= set(parsed[REPOSITORY / "README.md"][1])


def test_no_page_installs_tiercel_by_name():
    assert [page for page in pages() if re.search(r"""install ["']?tiercel\b""", read(page))] == []


def commands(command=tiercel, name="tiercel"):
    if isinstance(command, click.Group):
        for word, inner in command.commands.items():
            yield from commands(inner, f"{name} {word}")
    elif not command.hidden:
        yield name, command


def test_the_reference_has_a_section_for_each_command():
    assert {heading for heading in REFERENCE if heading.startswith("tiercel ")} == dict(commands()).keys()


@pytest.mark.parametrize("name", dict(commands()))
def test_a_commands_section_has_just_its_options_and_all_their_choices(name):
    shown = [one for one in dict(commands())[name].params if not getattr(one, "hidden", False)]
    flags = {flag for one in shown if isinstance(one, click.Option) for flag in (*one.opts, *one.secondary_opts)}
    first_cells = " ".join(re.findall(r"^\| (`-.*?) \|", REFERENCE[name], re.MULTILINE))

    assert set(re.findall(r"`(-[\w-]+)", first_cells)) == flags
    choices = {choice for one in shown for choice in getattr(one.type, "choices", ())}
    assert choices <= set(re.findall(r"(\w+)`", REFERENCE[name] + REFERENCE["tiercel test"]))


def test_every_command_line_on_any_page_has_only_options_that_its_command_takes():
    known, wrong, count = dict(commands()), [], 0
    for page in pages():
        for words in re.findall(r"(?m)(?:^|`|\$ |run: |&& )(?:tiercel |(?=build ))([a-z][^`#|>\n]*)", read(page)):
            line, count = f"tiercel {words} ".partition(" -- ")[0], count + 1
            names = [name for name in known if f"{line} ".startswith(f"{name} ") or name.startswith(line.strip())]
            taken = {flag for name in names for one in known[name].params for flag in (*one.opts, *one.secondary_opts)}
            if not names or not set(re.findall(r"(?<![\w-])--\w[\w-]*", line)) <= taken | {"--help"}:
                wrong.append(f"{page}: {line}")

    assert wrong == [] and count > 100


def test_the_reference_has_just_the_variables_that_the_source_names():
    source = "".join(path.read_text() for path in (REPOSITORY / "src").rglob("*.py"))
    listed = set(re.findall(r"`([A-Z_]+)`", " ".join(re.findall(r"^\| (.*?) \|", REFERENCE["Variables"], re.M))))
    between_its_own_processes = {"TIERCEL_POD_DURATIONS", "TIERCEL_PROBE_LOG"}

    assert set(re.findall(r'"(TIERCEL_[A-Z_]+)"', source)) - listed <= between_its_own_processes
    assert [name for name in listed if f'"{name}"' not in source] == []


def test_the_page_on_tasks_has_just_the_variables_that_they_get():
    rows = " ".join(re.findall(r"^\|.*", sections("docs/tasks.md")["Variables"], re.MULTILINE))

    assert set(re.findall(r"`(.*?)`", rows)) == set(FOR_TASKS)


def test_the_api_page_has_each_option_that_the_command_has():
    listed = set(re.findall(r"`(\w+)`", sections("docs/api.md")["Options"]))

    assert set(Options.__struct_fields__) - listed == {"census", "release", "trial"}


def keys(kind, seen=()):
    """The names of all the keys in a table of this type, however deep."""
    if isinstance(kind, type) and issubclass(kind, Section):
        for field in msgspec.structs.fields(kind) if kind not in seen else ():
            yield field.encode_name
            yield from keys(field.type, (*seen, kind))
    for inner in get_args(kind):
        yield from keys(inner, seen)


@pytest.mark.parametrize("top", msgspec.structs.fields(schema.Config), ids=lambda field: field.encode_name)
def test_each_key_is_on_the_tables_page_or_on_one_that_its_row_links_to(top):
    own, wanted = read("docs/table.md"), {top.encode_name, *keys(top.type)}
    rows = re.findall(r"^\| (`.*?) \|(.*)", own, re.MULTILINE)
    rests = " ".join(rest for first, rest in rows if wanted.intersection(re.findall(r"`([\w-]+)`", first)))
    text = "\n".join([own, *(read(f"docs/{page}") for page in set(re.findall(r"\((\w+\.md)", rests)))])

    assert wanted - set(re.findall(r"[\w-]+", " ".join(re.findall(r"`+[^`]+`+", text)))) == set()


@pytest.mark.parametrize("page", [page for page in pages() if "```toml" in read(page)])
def test_every_toml_example_is_a_valid_table(page):
    for block in blocks(page, "toml"):
        assert convert(tomllib.loads(block)["tool"]["tiercel"], schema.Config) != schema.Config()


def test_the_limits_are_the_products():
    stated = re.findall(r"^\|.*?\| (\d[\d,]*)( [MG]iB)? \|", sections("docs/limits.md")["Sizes"], re.MULTILINE)

    assert [int(number.replace(",", "")) << {"": 0, " MiB": 20, " GiB": 30}[unit] for number, unit in stated] == [
        *(MAX_PROJECTS, MAX_TASKS, allowance.MAX_CASES, MOST_SHARDS, junit.MAX_BYTES, outbox.MOST_BYTES),
        *(HISTORY, record._LONGEST_TEXT, cases.LONGEST_MESSAGE, allowance._DETAILED_FAILURES),
        *(cases._MOST_PROPERTIES, cases.MOST_GROUPS),
    ]


def test_the_architecture_names_every_package_and_only_files_that_exist():
    page, source = read("docs/architecture.md"), REPOSITORY / "src/tiercel"
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", page)) - {"conftest.py"}

    assert [name for name in named if not ((source / name).exists() or (REPOSITORY / name).exists())] == []
    assert [one.parent.name for one in source.glob("*/__init__.py") if f"`{one.parent.name}`" not in page] == []
