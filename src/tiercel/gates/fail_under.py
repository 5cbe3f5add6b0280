"""coverage.py's `fail_under` and pytest-cov's `--cov-fail-under`, each judged on the files that it was set for."""

from __future__ import annotations

import ast
import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache, cached_property
from glob import glob
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tiercel.coverage.measured import FileCounts
from tiercel.coverage.rules import Rules
from tiercel.evidence.results import Asked
from tiercel.gates.floors import FloorGates
from tiercel.gates.gate import Gate
from tiercel.gates.reading import Area, Reading, measured_area, own_area, source_text
from tiercel.ratio import Ratio
from tiercel.table.model import Domain
from tiercel.table.pytest_files import has_test_name
from tiercel.tree import relative, walk
from tiercel.words import some

_FORKS = (ast.If, ast.For, ast.AsyncFor, ast.While, ast.match_case)


class _Threshold(NamedTuple):
    """The domains that share one are judged together, as one `pytest --cov` in its folder would judge them."""

    percent: Fraction
    with_branches: bool
    folder: str
    """That of the settings file which sets it."""
    sources: tuple[Path, ...]
    """What `source` or `--cov` name. Empty for all of the domains' files."""


class FailUnder:
    def __init__(self, reading: Reading, floors: FloorGates, tests: Collection[Path]) -> None:
        """`tests` are the files and folders that never count: the tests among the sources, and what is withheld."""
        self._reading = reading
        self._workspace = reading.workspace
        self._floors = floors
        self._tests = Area(reading.workspace.root, tests)
        self._names = sorted(reading.files)
        self._files: defaultdict[_Threshold, set[str]] = defaultdict(set)
        self._unmeasured: defaultdict[_Threshold, set[str]] = defaultdict(set)
        self._unknown: dict[str, None] = {}
        self._find = cache(self._locate)
        self._listed = cache(lambda source, anywhere: list(self._importable(source, anywhere)))

    def gate(self, rules: Mapping[str, Rules], asked: Mapping[str, Sequence[Asked]], outer: Asked) -> Gate | None:
        """By domain: its settings, and pytest's options for each project that ran. `outer` are the workspace's."""
        for name, own in rules.items():
            for options in asked.get(name) or [Asked()]:
                self._add(self._workspace.domains[name], own, self._inheriting(own, options, outer))
        gates = [self._judge(threshold) for threshold in sorted(self._files)]
        if not gates or gates[0].passed is None:
            return next(iter(gates), None)
        if self._unknown:
            named = some(list(self._unknown))
            return Gate("fail_under", False, f"`source` or --cov names {named}, which is no folder or module here")
        shown = [gate for gate in gates if not gate.passed] or gates
        notes = tuple(dict.fromkeys(note for gate in shown for note in gate.notes))
        return Gate("fail_under", shown[0].passed, "; and ".join(dict.fromkeys(gate.text for gate in shown)), notes)

    def _inheriting(self, rules: Rules, asked: Asked, outer: Asked) -> Asked:
        """A member that sets no threshold is held to the workspace's, though it has pytest settings of its own."""
        has_own = rules.survey.origins["fail_under"] and rules.origin("fail_under") != self._root
        if has_own or asked.fail_under is not None or asked.ini_folder == "." or not outer.ini_folder:
            return asked
        if asked.cov_sources:
            return structs.replace(asked, fail_under=outer.fail_under, branch=asked.branch or outer.branch)
        return structs.replace(outer, branch=asked.branch or outer.branch)

    def _add(self, domain: Domain, rules: Rules, asked: Asked) -> None:
        """As under pytest-cov, an option replaces the setting."""
        workspace, survey = self._workspace, rules.survey
        ini_folder = os.path.normpath(workspace.root / (asked.ini_folder or domain.root))
        percent, folder = survey.settings.fail_under, rules.origin("fail_under")
        if asked.fail_under is not None:
            percent, folder = asked.fail_under, ini_folder
        elif not domain.sources and workspace.sources and rules.is_shared(folder, self._roots_under(domain)):
            return  # the domains with sources have inherited it, or set their own
        if percent <= 0:
            return
        written = survey.more_sources if asked.cov_sources else survey.source + survey.more_sources
        named: list[tuple[str, tuple[str, ...]]] = [(name, (rules.origin("source"),)) for name in written]
        named += [(name, (str(domain.root), ini_folder)) for name in asked.cov_sources]
        sources = tuple(sorted({path for name, bases in named for path in self._find(name, bases)}))
        if not sources:
            self._unknown |= dict.fromkeys(name for name, _ in named)
        own = measured_area(workspace, [domain.name])
        names = [*own.among(self._names), *self._linked]
        if not domain.sources:
            names = [name for name in names if rules.admits(self._real(name))]
        inside = Area(workspace.root, sources)
        chosen = [name for name in names if (name in inside if sources else rules.includes(self._real(name)))]
        threshold = _Threshold(Fraction(str(percent)), survey.settings.branch or asked.branch, folder, sources)
        if not set(chosen).difference(
            self._linked
        ):  # it inherits a threshold whose files lie elsewhere, and is held to it alone
            if names or not domain.sources or not self._names:
                self._files[threshold._replace(folder=str(domain.root), sources=())].update(names)
            return
        self._files[threshold].update(chosen)
        self._unmeasured[threshold].update(
            name
            for source in sources
            for name in self._listed(source, survey.namespace_packages)
            if (name in own or name not in self._all_sources) and rules.admits(self._real(name))
        )

    def _roots_under(self, domain: Domain) -> list[Path]:
        """Of the domains that it measures, or of all that have sources if it uses none."""
        workspace = self._workspace
        return [one.root for one in workspace.measured([domain.name]) or workspace.measured(workspace.domains)]

    def _judge(self, threshold: _Threshold) -> Gate:
        """A file that pytest-cov would count, and this run did not measure, is taken for untested."""
        files = {name: self._reading.files[name] for name in sorted(self._files[threshold])}
        label = ""
        if len(files) < len(self._names):
            tops = threshold.sources or [threshold.folder]
            label = f"in {some([f'{relative(top, self._workspace.root)}' for top in tops])}, "
        gate = self._floors.fail_under(threshold.percent, threshold.with_branches, files)
        if gate.passed and (unmeasured := sorted(self._unmeasured[threshold])):
            files |= {name: _untested(self._workspace.root / name) for name in unmeasured}
            worst = self._floors.fail_under(threshold.percent, threshold.with_branches, files, by_line=False)
            if not worst.passed:
                why = (
                    f"`source` or --cov also names {some(unmeasured)}, which this run did not measure and so takes "
                    "for untested. Add that to a domain's sources, or to `omit`"
                )
                gate = structs.replace(worst, text=f"{worst.text}; {why}", notes=())
        return gate if gate.passed is None else structs.replace(gate, text=label + gate.text)

    def _locate(self, name: str, bases: tuple[str, ...]) -> list[Path]:
        """As coverage.py takes it: a folder or a pattern for folders, else a module, which is not imported."""
        if "site-packages" in Path(name).parts:  # an installed copy stands for the package
            name = Path(name).name
        for base in bases:
            matches = (Path(base, one) for one in (name, *glob(name, root_dir=base, recursive=True)))
            if folders := [path.resolve() for path in matches if path.is_dir()]:
                return folders
        module = os.path.join(*name.split("."))
        homes = (*map(Path, bases), *self._import_roots)
        places = (home / (module + suffix) for home in homes for suffix in ("", ".py"))
        if found := [path.resolve() for path in places if module and path.exists()]:
            return found
        paths = (self._workspace.root / file for file in self._names)
        tails = (f"{os.sep}{module}", f"{os.sep}{module}.py")
        return sorted({one for path in paths for one in (path, *path.parents) if str(one).endswith(tails)})

    @cached_property
    def _import_roots(self) -> set[Path]:
        workspace = self._workspace
        roots = {domain.root / name for domain in workspace.domains.values() for name in ("", "src", "lib")}
        roots |= {workspace.root / one for domain in workspace.domains.values() for one in domain.env.pythonpath or ()}
        return roots | {folder for source in workspace.sources for folder in (source, source.parent)}

    def _importable(self, source: Path, anywhere: bool) -> Iterator[str]:
        """The files that coverage.py counts even if none ran, less the tests and those that the report has.

        It looks in packages only, unless `include_namespace_packages` has it look `anywhere`.
        """
        root, found = self._workspace.root, [source] if source.is_file() else []
        for here, below, names in walk(source, set(map(str, self._workspace.outputs))):
            if relative(here, root) in self._all_sources:
                is_skipped = self._workspace.table.coverage.scope != "loaded"  # the report lacks none of these
            else:
                is_skipped = not (anywhere or here == str(source) or "__init__.py" in names)
            if is_skipped:
                below.clear()
            else:
                found += (Path(here, name) for name in names if name.endswith((".py", ".pyw")))
        omitted = set(self._reading.measured.omitted)
        for path in found:
            name = relative(path.resolve(), root)
            if not (name in self._reading.files or name in omitted or name.startswith("../") or self._is_test(name)):
                yield name

    def _is_test(self, name: str) -> bool:
        if name in self._tests or name in self._all_sources:
            return name in self._tests
        return name in self._test_folders or has_test_name(name) or os.path.basename(name) == "conftest.py"

    @cached_property
    def _test_folders(self) -> Area:
        workspace = self._workspace
        homes = {workspace.root, *(domain.root for domain in workspace.domains.values())}
        folders = {workspace.tests, *(domain.tests for domain in workspace.domains.values())}
        folders |= {home / name for home in homes for name in ("test", "tests", "testing")}
        folders |= {path for project in workspace.projects.values() for path in project.paths}
        return Area(workspace.root, filter(None, folders - homes))

    @cached_property
    def _all_sources(self) -> Area:
        return own_area(self._workspace, self._workspace.domains)

    @cached_property
    def _linked(self) -> list[str]:
        """The files that a link brings in from elsewhere. They count for every threshold."""
        return [name for name in self._names if name not in self._all_sources]

    def _real(self, name: str) -> str:
        return os.path.join(self._root, os.path.normpath(name))

    @cached_property
    def _root(self) -> str:
        return os.path.realpath(self._workspace.root)


def _untested(path: Path) -> FileCounts:
    """At least as many statements and branches as coverage.py would count. pytest-cov skips what it cannot parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source_text(path))))
    except (OSError, SyntaxError, ValueError, RecursionError):
        nodes = []
    docstrings = {id(one) for one in nodes if isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant)}
    statements = sum(
        1 + len(getattr(node, "decorator_list", ()))
        for node in nodes
        if isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case) and id(node) not in docstrings
    )
    return FileCounts(Ratio(0, statements), Ratio(0, 2 * sum(isinstance(node, _FORKS) for node in nodes)), "")
