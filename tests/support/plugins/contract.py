"""Runs a plugin's scenarios under real pytest and under Tiercel, and compares the results.

Each scenario is a domain for each layout, with a root of its own, so one `tiercel test` runs them all.
"""

import shutil
import subprocess
import textwrap
from itertools import product
from xml.etree import ElementTree

import pytest

from support.plugins.results import Result
from support.sessions import sessions
from support.workspace import SHOP, Workspace, environment

FOOTPRINTS = ("safe", "ci")
LAYOUTS = {
    "by-file": 'isolation = "file"',
    "one-session": 'isolation = "project"\nparallel = false',
    "xdist-session": 'isolation = "project"\nparallel = true',
}
DOMAIN = """
[tool.tiercel.domains.{name}]
root = "{name}"
sources = ["{name}/src/shop"]
env.pythonpath = ["{name}/src"]

[tool.tiercel.projects."{name}:unit"]
{layout}
"""
# Two workers on any machine, so that `ci` always spreads the work, and as the oracle does.
TABLE = "[tool.tiercel.footprints.ci]\nbatches = 2\nworkers = 2\n"


def each_of(*plugins):
    """Makes a slow test run once for each of these plugins."""
    cases = [pytest.param(plugin, id=plugin.name, marks=[pytest.mark.slow, pytest.mark.recent]) for plugin in plugins]
    return pytest.mark.parametrize("plugin", cases)


class Contract:
    def __init__(self, plugin, workspace, virtualenv):
        self._plugin, self._workspace, self._virtualenv = plugin, workspace, virtualenv
        self._variables = {"VIRTUAL_ENV": str(virtualenv), "CI": ""}  # inline-snapshot turns itself off in CI
        self._oracles = {}

    def check(self, scenarios=None, footprints=FOOTPRINTS, layouts=None):
        """Fails with every difference, so that one does not hide the next."""
        __tracebackhide__ = True
        scenarios = scenarios or list(self._plugin.scenarios)
        for scenario in scenarios:
            self._check_intent(scenario)
        found = []
        for footprint in footprints:
            pairs = product(scenarios, layouts or self._layouts(footprint))
            domains = {"-".join(pair): pair for pair in pairs}
            self._start_afresh(domains)
            found += [f"{footprint}, cold, {line}" for line in self._differences(domains, footprint)]
            self._remove_reports()
            found += [f"{footprint}, rerun, {line}" for line in self._differences(domains, footprint)]
        if found:
            pytest.fail("\n".join([f"Tiercel differs from pytest with {self._plugin.name}:", *found]), pytrace=False)

    def _layouts(self, footprint):
        """With one worker, an xdist session is one session. With more it costs as much as both other layouts."""
        spread = footprint == "ci" and self._plugin.controller
        return [layout for layout in LAYOUTS if spread or layout != "xdist-session"]

    def _check_intent(self, name):
        scenario, plain = self._plugin.scenarios[name], self._pytest(name)
        assert plain.green == (name == "passing"), plain.output
        assert scenario.prints in plain.output
        assert plain.failures.keys() == scenario.failed.keys(), plain.output
        for test, reason in scenario.failed.items():
            assert reason in plain.failures[test]
        assert (plain.count("passed"), plain.count("skipped", "xfailed")) == (scenario.passed, scenario.skipped)
        assert plain.report == scenario.report

    def _start_afresh(self, domains):
        """The digests of installed packages are all that a cold run inherits."""
        root = self._workspace.root
        for entry in [*root.iterdir(), *root.glob(".tiercel/*")]:
            if entry.name not in (".tiercel", "digests"):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        entries = (DOMAIN.format(name=name, layout=LAYOUTS[layout]) for name, (_, layout) in domains.items())
        self._workspace.write("pyproject.toml", TABLE + "".join(entries))
        for name, (scenario, _) in domains.items():
            self._write(root / name, scenario)

    def _remove_reports(self):
        """Or those of the cold run would stand in for any that the rerun does not write."""
        for report in self._workspace.root.glob("*/out/*"):
            shutil.rmtree(report) if report.is_dir() else report.unlink()

    def _differences(self, domains, footprint):
        for selected in [[name] for name in domains] if self._plugin.gate else [list(domains)]:
            options = ("--env", "current", "--footprint", footprint)
            done = self._workspace.tiercel("test", ",".join(selected), *options, env=self._variables)
            assert done.exit_code in (0, 1), done.text
            results = {name: self._result_of(name, done) for name in selected}
            problems = [case[0].get("message") for case in _cases(done, "tiercel")]
            if self._plugin.gate and any(self._plugin.gate in problem for problem in problems):
                (result,) = results.values()
                result.green = False
            else:
                yield from (f"the run: {problem}" for problem in problems)
            if (done.exit_code == 0) != all(result.green for result in results.values()):
                yield f"the run: its exit code is {done.exit_code}"
            for name, result in results.items():
                scenario, layout = domains[name]
                spread = footprint == "ci" and layout != "one-session"
                yield from (f"{name}: {line}" for line in self._judge(result, scenario, spread))
                if (scenario, layout) == ("passing", "by-file") and self._plugin.divisible:
                    found = sessions(done, list(done.statuses).index(f"{name}:unit") + 1)
                    if any("+" in each or ":" in each for each in found):
                        yield f"{name}: its sessions are {found}"

    def _result_of(self, domain, done):
        project = f"{domain}:unit"
        log = done.folder / f"logs/batch-{list(done.statuses).index(project) + 1:03}.log"
        report = self._report(self._workspace.root / domain)
        result = Result(done.statuses[project] == "passed", report, log.read_text() if log.exists() else "")
        for case in _cases(done, project):
            result.add(case)
        return result

    def _judge(self, result, scenario, spread):
        found = list(result.differences(self._pytest(scenario)))
        if found and spread and not self._plugin.together:
            if from_spread := list(result.differences(self._pytest(scenario, "-n", "2"))):
                found += [] if from_spread == found else [f"(beside `pytest -n 2`: {'; '.join(from_spread)})"]
            else:
                found = []
        if found:
            found += [f"(Tiercel says: {problem})" for problem in dict.fromkeys(result.problems)]
        intent = self._plugin.scenarios[scenario]
        if scenario != "passing" and not (result.green or self._plugin.gate) and intent.prints not in result.output:
            found.append(f"it is red, but its log lacks {intent.prints!r}")
        return [*found, *result.lost_reasons(intent)]

    def _pytest(self, scenario, *options):
        """The oracle, in a copy of the project that lies outside the workspace."""
        key = "".join([scenario, *options])
        if key not in self._oracles:
            root, junit = (self._workspace.root.with_name(name) for name in (key, f"{key}.xml"))
            self._write(root, scenario)
            done = subprocess.run(
                [self._virtualenv / "bin/python", "-m", "pytest", f"--junitxml={junit}", *options],
                cwd=root,
                env=environment(PYTHONPATH=str(root / "src"), WORKSPACE_MARK=self._workspace.mark, **self._variables),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=120,
            )
            assert junit.exists(), done.stdout + done.stderr
            self._oracles[key] = Result(done.returncode == 0, self._report(root), done.stdout + done.stderr)
            for case in ElementTree.parse(junit).iter("testcase"):
                self._oracles[key].add(case)
        return self._oracles[key]

    def _write(self, root, scenario):
        settings = f"[pytest]\n{textwrap.dedent(self._plugin.settings)}\n"
        files = {"pytest.ini": settings, "src/shop/__init__.py": SHOP, **self._plugin.files}
        for name, text in (files | self._plugin.scenarios[scenario].files).items():
            if text is not None:
                folder = "tests/unit/" if name.startswith(("test_", "__snapshots__")) else ""
                Workspace(root).write(folder + name, text.removeprefix("\n"))
        (root / "out").mkdir()

    def _report(self, root):
        if not self._plugin.read_report:
            return None
        try:
            return self._plugin.read_report(root / "out")
        except FileNotFoundError:
            return "no file"
        except ValueError:
            return "an empty or damaged file"


def _cases(done, suite):
    return ElementTree.parse(done.folder / "junit.xml").findall(f"testsuite[@name='{suite}']/testcase")
