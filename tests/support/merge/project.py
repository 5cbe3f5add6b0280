"""A throwaway workspace that runs scripts under the real collector and merges what they leave."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

from tiercel import agent
from tiercel.coverage.merge import Inventory, Merge

PYTHON = Path(sys.executable)
BOOT = Path(agent.__file__).with_name("boot.py")

_COLLECT = """
import os, runpy, sys
boot, script, data, driver = sys.argv[1:]
runpy.run_path(boot)["load"]()
from _tiercel_agent import tracer
here = os.getcwd()
collector = tracer.start(dict(driver=driver, root=here, sources=[here], skip=[], scratch=data + "-"))
exec(script, {})
collector.save(data)
"""

_REFERENCE = """
import sys, coverage
script, out = sys.argv[1:]
cov = coverage.Coverage(data_file=out + "/.coverage", branch=True, source=["src"])
cov.set_option("report:include_namespace_packages", True)
cov.start()
exec(script, {})
cov.stop()
cov.save()
cov.lcov_report(outfile=out + "/lcov.info")
cov.json_report(outfile=out + "/coverage-final.json")
rounding = coverage.results.display_covered  # Tiercel's pages differ in this alone: they round down
coverage.results.display_covered = lambda pc, places: f"{int(pc * 10**places + 1e-9) / 10**places:.{places}f}"
cov.html_report(directory=out + "/html")
coverage.results.display_covered = rounding
cov.report()
"""


class Project:
    def __init__(self, folder, python=PYTHON):
        self.folder = folder.resolve()
        self.python = python
        self.root = self.folder / "workspace"
        self.out = self.folder / "out"
        self.root.mkdir()
        self.out.mkdir()
        self.environ = {**os.environ, "PYTHONPATH": str(self.root / "src"), "PYTHONUTF8": "1"}

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())

    def inventory(self, *sources, root=".", skip=()):
        def paths(names):
            return tuple(self.root / name for name in names)

        return Inventory(self.python, self.root / root, paths(sources), paths(skip))

    def merge(self, *inventories, loaded_only=False, cores=2, store=None):
        """A merge that has started, to be used in a `with`."""
        merge = Merge(
            self.root,
            inventories or [self.inventory("src")],
            loaded_only=loaded_only,
            scratch=self.folder / "scratch",
            log=self.folder / "merge.log",
            cores=cores,
            environ=self.environ,
            store=store,
        )
        merge.start()
        return closing(merge)

    def collect(self, script, driver="ctrace"):
        data = self.folder / f"{len(list(self.folder.glob('*.data')))}.data"
        self.run("-c", _COLLECT, BOOT, script, data, driver)
        return data

    def measure(self, *scripts, inventories=(), test_files=(), **options):
        with self.merge(*inventories, **options) as merge:
            for script in scripts:
                merge.add(self.python, [self.collect(script)])
            return merge.finish(self.out, [self.root / name for name in test_files])

    def reference(self, script):
        """The folder of reports and the text table that coverage.py alone makes of `src`."""
        out = self.folder / "reference"
        out.mkdir()
        return out, self.run("-c", _REFERENCE, script, out)

    def run(self, *args):
        command = [self.python, "-B", *args]
        done = subprocess.run(command, cwd=self.root, env=self.environ, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def reports(folder):
    """The text of every report file, without the times, and lcov's branches, which Tiercel numbers."""
    left_out = {".coverage", ".gitignore", "status.json"}
    return {
        path.relative_to(folder).as_posix(): re.sub(
            r'created at .*|"timestamp": "[^"]*"| return \(Math.floor.*|BRDA:.*\n',
            "",
            path.read_bytes().decode("latin-1"),
        )
        for path in folder.rglob("*")
        if path.is_file() and path.name not in left_out
    }


def json_files(folder):
    return json.loads((folder / "coverage-final.json").read_text())["files"]
