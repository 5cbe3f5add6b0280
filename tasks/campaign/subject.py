"""The workspace that the campaign runs, and what a run of it leaves."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_MARK = "TIERCEL_CAMPAIGN"
_CONFIGURATION = """\
[tool.tiercel]
footprint = "two"
footprints.two = { workers = 2, nice = 0 }
env.pythonpath = ["src"]
domains.shop.sources = ["src"]
projects."shop:contract".isolation = "project"
"""
_PLAIN = "time.sleep(0.02); assert shop.step_{0}(True) == {0}"
# A test does not check how its child ends, so only Tiercel can notice one that is killed.
_CHILD = (
    "assert subprocess.run([sys.executable, '-uc', 'print(1); import shop, time; time.sleep(0.08); "
    "shop.step_{0}(True)'], stdout=-1).stdout"
)
_TESTS = {
    "unit/test_a.py": (_PLAIN, _CHILD),
    "unit/test_b.py": (_PLAIN, _PLAIN),
    "unit/test_c.py": (_CHILD,),
    "contract/test_d.py": (_PLAIN, _PLAIN, _PLAIN),
    "e2e/test_e.py": (_PLAIN, _CHILD),
}


class Subject:
    """Each test is the only one to run its function, so any lost data shows in the coverage."""

    def __init__(self, root: Path) -> None:
        self.root = root
        files = {"pyproject.toml": _CONFIGURATION, "src/shop.py": ""}
        number = 0
        for name, bodies in _TESTS.items():
            text = "import subprocess, sys, time\nimport shop\n"
            for body in bodies:
                number += 1
                text += f"def test_{number}():\n    {body.format(number)}\n"
                files["src/shop.py"] += f"def step_{number}(go):\n    if go:\n        return {number}\n    return 0\n"
            files[f"tests/shop/{name}"] = text
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)

    def start(self, *options: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [sys.executable, "-m", "tiercel", "test", "--json", "--fresh", *options],
            cwd=self.root,
            env=os.environ | {_MARK: str(self.root)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def processes(self) -> list[psutil.Process]:
        """Every living process that a run of this workspace started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(_MARK) == str(self.root):
                    found.append(process)
        return found

    def run_folder(self, pid: int) -> Path | None:
        return next(self.root.glob(f".tiercel/runs/*-{pid}"), None)

    def executed(self) -> set[str] | None:
        """The lines and branches of the last run's JSON report, if it wrote one."""
        if not (path := self.root / "coverage/coverage-final.json").exists():
            return None
        (file,) = json.loads(path.read_bytes())["files"].values()
        return set(map(str, [*file["executed_lines"], *file["executed_branches"]]))

    def report(self) -> dict[str, Any]:
        record: dict[str, Any] = json.loads((self.root / "coverage/all/report.json").read_bytes())
        return record
