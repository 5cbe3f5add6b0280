"""The gate for coverage.py's `fail_under` and pytest-cov's `--cov-fail-under`.

Each is judged on the files that `pytest --cov` would count for it. Those can include files that are not in Tiercel's
report, such as the tests. `Requirements` works out what the settings ask, and `FailUnder` judges it.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from functools import cache, cached_property
from glob import glob
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tiercel.agent import log
from tiercel.config.model import Domain, Workspace
from tiercel.coverage.gates.inputs import CovSettings, MergedCoverage
from tiercel.coverage.gates.scope import PathSet, Scope, measured_sources, own_sources
from tiercel.coverage.gates.threshold import ThresholdGates
from tiercel.coverage.rules import Rules
from tiercel.evidence.gate import Gate
from tiercel.evidence.results import Asked
from tiercel.tree import Subtrees, above, relative, walk, within
from tiercel.words import plural, some

_MODULE_FILE = re.compile(r"[^.#~!$@%^&*()+=,]+\.pyw?")
"""The names that coverage.py counts among the files that never ran."""


class Threshold(NamedTuple):
    """A percentage and its files. Domains that share one are judged together, as by `pytest --cov` in its folder."""

    percent: Fraction
    with_branches: bool
    folder: str
    """The folder of the settings file that sets it."""
    sources: tuple[Path, ...]
    """What `source` or `--cov` name. Empty for all of the domains' files."""


class Requirement(NamedTuple):
    """A threshold, as one project's settings and options give it."""

    threshold: Threshold
    reach: tuple[Path, ...]
    """The folders in which any file that ran counts, whether or not it is among the sources."""
    unknown: tuple[str, ...]
    """The names in `source` or `--cov`, if none of them was found."""
    by_option: bool


class Requirements:
    """Works out each project's threshold from coverage.py's settings and pytest-cov's options."""

    def __init__(self, workspace: Workspace, workspace_options: Asked, names: Sequence[str] | None = None) -> None:
        """`names` are the files of the report, once there is one."""
        self._workspace = workspace
        self._workspace_options = workspace_options
        self._names = names
        self._find = cache(self._locate)
        self._subtrees = cache(Subtrees)

    def of(self, domain: Domain, rules: Rules, asked: Asked) -> Requirement | None:
        """What a project of this domain must reach, if anything. As under pytest-cov, an option replaces a setting."""
        asked, survey = self._with_inherited(rules, asked), rules.survey
        ini_folder = os.path.normpath(self._workspace.root / (asked.ini_folder or domain.root))
        percent, folder = survey.settings.fail_under, rules.origin("fail_under")
        if asked.fail_under is not None:
            percent, folder = asked.fail_under, ini_folder
        if percent <= 0:
            return None
        written = survey.more_sources if asked.cov_sources else survey.source + survey.more_sources
        named: list[tuple[str, tuple[str, ...]]] = [(name, (rules.origin("source"),)) for name in written]
        named += [(name, (str(domain.root), ini_folder)) for name in asked.cov_sources]
        sources = tuple(sorted({path for name, bases in named for path in self._find(name, bases)}))
        counts_what_ran = not named and (asked.bare_cov or bool(survey.run_include))
        return Requirement(
            Threshold(Fraction(str(percent)), survey.settings.branch or asked.branch, folder, sources),
            reach=(Path(folder),) if counts_what_ran else sources,
            unknown=() if sources else tuple(name for name, _ in named),
            by_option=asked.fail_under is not None,
        )

    def beyond_sources(self, paths: Collection[Path], tests: Collection[Path]) -> list[Path]:
        """Those of the paths that hold more than sources. `tests` are the tests that lie among the sources."""
        if not paths:
            return []
        inside_tests = self._subtrees(frozenset(tests))
        return [
            path
            for path in paths
            if not within(path, self._sources) or path in inside_tests or inside_tests.tops_in(path)
        ]

    def _with_inherited(self, rules: Rules, asked: Asked) -> Asked:
        """A member without a threshold inherits the workspace's, even if it has pytest settings of its own."""
        outer, top = self._workspace_options, os.path.realpath(self._workspace.root)
        has_own = rules.survey.origins["fail_under"] and rules.origin("fail_under") != top
        if has_own or asked.fail_under is not None or asked.ini_folder == "." or not outer.ini_folder:
            return asked
        if asked.cov_sources:
            return structs.replace(asked, fail_under=outer.fail_under, branch=asked.branch or outer.branch)
        return structs.replace(outer, branch=asked.branch or outer.branch)

    def _locate(self, name: str, bases: tuple[str, ...]) -> list[Path]:
        """Finds a source as coverage.py does: as a folder or a pattern, else as a module. It imports nothing."""
        if "site-packages" in Path(name).parts:  # an installed copy stands for the package
            name = Path(name).name
        for base in bases:
            matches = (Path(base, match) for match in (name, *glob(name, root_dir=base, recursive=True)))
            if folders := [path.resolve() for path in matches if path.is_dir()]:
                return folders
        module = os.path.join(*name.split("."))
        homes = (*map(Path, bases), *self._import_roots)
        places = (home / (module + suffix) for home in homes for suffix in ("", ".py"))
        if found := [path.resolve() for path in places if module and path.exists()]:
            return found
        if self._names is None:  # it may be anywhere among them
            return list(self._sources)
        paths = (self._workspace.root / file for file in self._names)
        tails = (f"{os.sep}{module}", f"{os.sep}{module}.py")
        return sorted({top for path in paths for top in (path, *path.parents) if str(top).endswith(tails)})

    @cached_property
    def _sources(self) -> set[Path]:
        return set(self._workspace.sources)

    @cached_property
    def _import_roots(self) -> set[Path]:
        workspace = self._workspace
        roots = {domain.root / name for domain in workspace.domains.values() for name in ("", "src", "lib")}
        roots |= {workspace.root / top for domain in workspace.domains.values() for top in domain.env.pythonpath or ()}
        return roots | {folder for source in workspace.sources for folder in (source, source.parent)}


class FailUnder:
    def __init__(
        self,
        coverage: MergedCoverage,
        scope: Scope,
        settings: CovSettings,
        tests: Collection[Path],
        withheld: Collection[Path],
    ) -> None:
        """`tests` are the tests that lie among the sources."""
        self._coverage = coverage
        self._workspace = workspace = coverage.workspace
        self._scope = scope
        self._settings = settings
        self._tests = frozenset(tests)
        self._withheld = PathSet(workspace.root, withheld)
        self._root = os.path.realpath(workspace.root)
        self._names = sorted(coverage.files)
        self._accounted = {*self._names, *coverage.measured.omitted}
        self._all_sources = own_sources(workspace, workspace.domains)
        self._linked = [name for name in self._names if name not in self._all_sources]
        """The files that a link brings in from elsewhere. They count for every threshold."""
        self._requirements = Requirements(workspace, settings.workspace_options, self._names)
        self._files: defaultdict[Threshold, set[str]] = defaultdict(set)
        self._unreported: dict[str, str] = {}
        """The files that count and are in no report, each with the domain whose settings it is analysed by."""
        self._reach: dict[str, PathSet] = {}
        """For each project that ran, what it measured beside the sources."""
        # Many domains may share a threshold, and each asks the same about it.
        self._unreported_modules = cache(self._find_unreported_modules)
        self._ran_all_under = cache(self._check_ran_all_under)

    def gate(self, asked: Mapping[str, Asked]) -> Gate | None:
        """One gate for all thresholds, or None if there is none. `asked` has pytest's options for each project."""
        requirements = self._find_requirements(asked)
        for name, requirement in requirements:
            self._add(self._workspace.domains[name], self._settings.rules[name], requirement)
        if not self._files:
            return None
        coverage = self._coverage
        if self._unreported and not self._scope.why_not():
            coverage = MergedCoverage(self._workspace, self._settings.with_files(self._unreported))
        judge = ThresholdGates(self._workspace, self._scope, coverage)
        gates = [self._judge(judge, threshold, coverage) for threshold in sorted(self._files)]
        if gates[0].passed is None:
            return gates[0]
        if unknown := list(dict.fromkeys(name for _, requirement in requirements for name in requirement.unknown)):
            named = some(unknown)
            return Gate("fail_under", False, f"`source` or --cov names {named}, which is no folder or module here")
        shown = [gate for gate in gates if not gate.passed] or gates
        notes = tuple(dict.fromkeys(note for gate in shown for note in gate.notes))
        return Gate("fail_under", shown[0].passed, "; and ".join(dict.fromkeys(gate.text for gate in shown)), notes)

    def _find_requirements(self, asked: Mapping[str, Asked]) -> list[tuple[str, Requirement]]:
        """Pairs of a domain and what is required of it. It also notes each project's reach."""
        workspace, rules = self._workspace, self._settings.rules
        ran: defaultdict[str, dict[str, Asked]] = defaultdict(dict)
        for id, options in asked.items():
            ran[workspace.projects[id].domain][id] = options
        for id in (id for name in ran.keys() - rules.keys() for id in ran[name]):
            self._reach[id] = PathSet(workspace.root, [workspace.root])
        found = []
        for name, own in rules.items():
            domain = workspace.domains[name]
            for id, options in (ran[name] or {"": Asked()}).items():
                if requirement := self._requirements.of(domain, own, options):
                    self._reach[id] = PathSet(workspace.root, requirement.reach)
                    log.debug("the coverage settings of %s ask for %s", id or name, requirement)
                    if not self._is_left_to_others(domain, own, requirement):
                        found.append((name, requirement))
        return list(dict.fromkeys(found))

    def _is_left_to_others(self, domain: Domain, rules: Rules, requirement: Requirement) -> bool:
        """Whether it has no sources, and the domains that have some inherit its threshold or set their own."""
        workspace = self._workspace
        if domain.sources or requirement.by_option or not workspace.sources:
            return False
        others = workspace.measured([domain.name]) or workspace.measured(workspace.domains)
        return rules.is_shared(requirement.threshold.folder, [other.root for other in others])

    def _add(self, domain: Domain, rules: Rules, requirement: Requirement) -> None:
        """Adds the files that this domain brings to its threshold."""
        threshold, own = requirement.threshold, measured_sources(self._workspace, [domain.name])
        names = [*own.among(self._names), *self._linked]
        if not domain.sources:
            names = [name for name in names if rules.admits(self._real(name))]
        inside = PathSet(self._workspace.root, threshold.sources)
        chosen = [name for name in names if (name in inside if threshold.sources else rules.includes(self._real(name)))]
        if not set(chosen).difference(self._linked):
            if names or not domain.sources or not self._names:
                # It inherits a threshold whose files lie elsewhere, and is held to it alone.
                self._files[threshold._replace(folder=str(domain.root), sources=())].update(names)
            return
        self._files[threshold].update(chosen)
        whole = self._ran_all_under(threshold.folder)
        root = relative(domain.root, self._workspace.root)
        for name in self._candidates(rules, requirement):
            # Under another domain's root, it is for that one's settings to say whether a file counts, and how.
            home = next((top or "." for top in above(name) if (top or ".") in self._roots or top == root), root)
            is_others = name not in own if name in self._all_sources else home != root
            if not is_others and rules.admits(self._real(name)) and self._could_run(name, whole=whole):
                self._files[threshold].add(name)
                self._unreported.setdefault(name, domain.name)

    def _candidates(self, rules: Rules, requirement: Requirement) -> list[str]:
        """What pytest-cov would count and the report lacks: the tests, and other files outside the sources."""
        named = requirement.threshold.sources
        found = set(PathSet(self._workspace.root, requirement.reach).among(self._unreported_loaded))
        if not named:
            found = {name for name in found if rules.includes(self._real(name))}
        if self._workspace.config.coverage.scope != "loaded":  # else the report may lack a source too
            named = tuple(self._requirements.beyond_sources(named, self._tests))
        found.update(
            name for source in named for name in self._unreported_modules(source, rules.survey.namespace_packages)
        )
        return sorted(name for name in found if name not in self._withheld)

    def _could_run(self, name: str, *, whole: bool) -> bool:
        """Whether the tests that would run this file ran, and measured it.

        Unless the `whole` suite of the threshold ran, a file that it shares may be for the other tests.
        """
        holders = [id for top in (name, *above(name)) for id in self._projects_at.get(top, ())]
        seen = [id in self._reach and name in self._reach[id] for id in holders]
        if not seen:
            return whole or name in self._all_sources
        return any(seen) if whole else all(seen)

    def _check_ran_all_under(self, folder: str) -> bool:
        """Whether every domain under this folder was selected."""
        return not self._withheld.tops and not self._unselected_roots.tops_in(folder)

    def _judge(self, judge: ThresholdGates, threshold: Threshold, coverage: MergedCoverage) -> Gate:
        files = {name: coverage.files[name] for name in sorted(self._files[threshold]) if name in coverage.files}
        gate = judge.fail_under(threshold.percent, threshold.with_branches, files)
        if gate.passed is None:
            return gate
        text, more = gate.text, [name for name in files if name in self._unreported]
        if len(files) - len(more) < len(self._names):
            tops = threshold.sources or [threshold.folder]
            text = f"in {some([relative(top, self._workspace.root) for top in tops])}, {text}"
        if more:
            text += f", counting {plural(len(more), 'file')} outside the report as pytest-cov does"
        return structs.replace(gate, text=text)

    def _find_unreported_modules(self, source: Path, anywhere: bool) -> set[str]:
        """The files that coverage.py counts even if they never ran, and that the report lacks.

        It looks in packages only, unless `include_namespace_packages` has it look `anywhere`.
        """
        root, found = self._workspace.root, [source] if source.is_file() else []
        for here, below, names in walk(source, set(map(str, self._workspace.outputs))):
            if anywhere or here == str(source) or "__init__.py" in names:
                found += (Path(here, name) for name in names if _MODULE_FILE.fullmatch(name))
            else:
                below.clear()
        modules = (relative(path.resolve(), root) for path in found)
        return {name for name in modules if not name.startswith("../")} - self._accounted

    @cached_property
    def _unselected_roots(self) -> Subtrees:
        selected = set(self._scope.domains)
        return Subtrees(domain.root for name, domain in self._workspace.domains.items() if name not in selected)

    @cached_property
    def _projects_at(self) -> dict[str, list[str]]:
        """The projects whose tests are in each file or folder."""
        found: dict[str, list[str]] = {}
        for project in self._workspace.projects.values():
            for top in PathSet(self._workspace.root, project.paths).tops:
                found.setdefault("" if top == "." else top, []).append(project.id)
        return found

    @cached_property
    def _roots(self) -> set[str]:
        """The roots of the domains that have sources."""
        domains = self._workspace.domains.values()
        return {relative(domain.root, self._workspace.root) for domain in domains if domain.sources}

    @cached_property
    def _unreported_loaded(self) -> list[str]:
        return sorted({name for name in self._settings.loaded() if name.endswith((".py", ".pyw"))} - self._accounted)

    def _real(self, name: str) -> str:
        return os.path.join(self._root, os.path.normpath(name))
