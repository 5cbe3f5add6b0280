"""A folder with a measured `src/`, in which a scenario runs under a driver and under coverage.py itself."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from tiercel import agent

HERE = Path(__file__).parent
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
THIS_VERSION = "{}.{}".format(*sys.version_info)


@dataclass
class Lab:
    python: Path
    version: tuple[int, int]
    folder: Path

    def write(self, name: str, text: str) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"))

    def execute(self, *arguments: object, **variables: str) -> str:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("COV", "PYT", "TIERCEL"))}
        done = subprocess.run(
            [self.python, *map(str, arguments)],
            cwd=self.folder,
            env={**inherited, "PYTHONHASHSEED": "0", "BOOT": agent.BOOT, **variables},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def run(self, driver: str, scenario: str) -> dict:
        self.write("scenario.py", scenario)
        self.execute(HERE / "measure.py", driver, self.folder)
        return json.loads((self.folder / f"{driver}.json").read_text())

    def agree(self, scenario: str, driver: str = "native") -> dict:
        """Asserts that the driver gives coverage.py's numbers and leaves the story as it is."""
        ours, reference = self.run(driver, scenario), self.run("coverage", scenario)
        assert ours["doubt"] is None
        assert ours["story"] == reference["story"]
        assert ours["files"].keys() == reference["files"].keys()
        for name, numbers in reference["files"].items():
            assert ours["files"][name] == numbers, self.folder / "src" / name
        assert any(numbers.get("executed_lines") for numbers in ours["files"].values())
        return ours

    def choose(self, requested: str, **variables: str) -> list[str]:
        """`choose`'s answer, from another folder than the root, and whether it imported coverage.py."""
        self.write("elsewhere/choose.py", _CHOOSE)
        return json.loads(self.execute("elsewhere/choose.py", requested, self.folder, **variables))


_CHOOSE = """
    import json, os, runpy, sys
    os.chdir("elsewhere")
    runpy.run_path(os.environ["BOOT"])["load"]()
    from _tiercel_agent import tracer
    try:
        answer = tracer.choose(*sys.argv[1:])
    except tracer.Inexact as error:
        answer = "refused", str(error)
    print(json.dumps([*answer, "coverage" in sys.modules]))
"""
