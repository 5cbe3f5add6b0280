"""Asks coverage.py, once, everything about a source that any report will need."""

from __future__ import annotations

from contextlib import nullcontext

from coverage import Coverage, FileReporter
from coverage.python import PythonFileReporter

from . import shortcuts
from .lexer import highlight
from .values import Arc, Facts


def python_facts(path: str, coverage: Coverage) -> Facts:
    reporter = PythonFileReporter(path, coverage)
    with shortcuts.sharing(reporter.source()) if shortcuts.APPLY else nullcontext() as markup:
        facts = _facts(reporter, markup)
    parser = reporter.parser
    return facts._replace(
        # Older releases keep it private.
        first_lines=dict(parser.multiline_map if hasattr(parser, "multiline_map") else parser._multiline),  # type: ignore[attr-defined]
        jumps={
            arc: min(reporter.translate_arcs([arc]), default=None) for arc in getattr(parser, "_with_jump_fixers", ())
        },
    )


def plugin_facts(reporter: FileReporter, labelled: dict[str, set[Arc]]) -> Facts:
    translated = {}
    for label, arcs in labelled.items():
        lines = {line for arc in arcs for line in arc if line > 0}
        translated[label] = set(reporter.translate_lines(lines)), set(reporter.translate_arcs(arcs))
    return _facts(reporter)._replace(translated=translated)


def _facts(reporter: FileReporter, markup: list[str] | None = None) -> Facts:
    exit_counts = {line: count for line, count in reporter.exit_counts().items() if count > 1}
    return Facts(
        source=reporter.source(),
        markup=markup or list(map(highlight, reporter.source_token_lines())),
        statements=set(reporter.lines()),
        excluded=set(reporter.excluded_lines()),
        no_branch=set(reporter.no_branch_lines()),
        first_lines={},
        exit_counts=exit_counts,
        branches={arc: _describe(reporter, *arc) for arc in reporter.arcs() if arc[0] in exit_counts},
        jumps={},
        region_kinds=[(noun, plural) for noun, plural in reporter.code_region_kinds()],
        regions=[(r.kind, r.name, r.start, set(r.lines)) for r in reporter.code_regions()],
        translated={},
    )


def _describe(reporter: FileReporter, start: int, end: int) -> tuple[str, str]:
    if hasattr(reporter, "arc_description"):  # from 7.6.2
        action = reporter.arc_description(start, end)
    else:
        action = f"jump to line {end}" if end > 0 else "exit"
    return action, reporter.missing_arc_description(start, end)
