"""A throwaway workspace that runs scripts under the real collector and merges what they leave."""

import html
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

from tiercel import agent
from tiercel.coverage.merge import Merge
from tiercel.coverage.sources import Inventory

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
cov.html_report(directory=out + "/html")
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


def report_lines(folder, name):
    """lcov.info or the JSON report in short lines, without the time, and lcov's branches, which Tiercel numbers."""
    text = re.sub(r'"timestamp": "[^"]*"|BRDA:.*\n', "", (folder / name).read_bytes().decode("latin-1"))
    return text.replace(", ", ",\n").split("\n")


def pages(folder):
    """By the name of each HTML file, Tiercel's or coverage.py's: each line's anchor, state and code."""

    def state(classes):
        return next((name for name in ("par", "mis", "exc", "run") if name in classes), "")

    def line(classes, markup):
        code = re.search(r'<code>(.*)</code>|<span class="t">(.*)<span class="r">', markup)
        text = html.unescape(re.sub("<[^>]*>", "", code[1] or code[2] or ""))
        return re.search(r'href="#(t\d+)"', markup)[1], state(classes), "".join(text.split()).strip("\\")

    return {
        path.name: [
            line(*found) for found in re.findall(r'<p (?:id="t\d+" )?class="([^"]*)">(.*#t.*)</p>', path.read_text())
        ]
        for path in folder.glob("html/*.html")
    }


def json_files(folder):
    return json.loads((folder / "coverage-final.json").read_text())["files"]
