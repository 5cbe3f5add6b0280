"""A throwaway workspace, and Tiercel's commands run on it as real processes."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import psutil

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
PRELUDE = "import os, signal, subprocess, sys, time\nfrom pathlib import Path\n\nimport pytest\n\n"
SHOP = """\
def checkout():
    return "paid"


def discount(member):
    if member:
        return 10
    return 0
"""
TABLE = """\
[tool.tiercel.env]
pythonpath = ["src"]

[tool.tiercel.domains.shop]
sources = ["src/shop"]
"""
_OF_THE_CALLER = (
    "TIERCEL_FOOTPRINT",
    "TIERCEL_FORK",
    "TIERCEL_CACHE_DIR",
    "COVERAGE_MIN",
    "COVERAGE_ENFORCE",
    "AI_AGENT",
    "CLAUDECODE",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "GITHUB_",
    "NO_COLOR",
    "PYTEST_",
    "GIT_",
    "OMP_",
    "PYTHONDONTWRITE",
)


def environment(**extra):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_CALLER)}
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    return kept | {"PATH": path, "VIRTUAL_ENV": sys.prefix, "GIT_CONFIG_GLOBAL": os.devnull} | extra


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


class Done:
    """A command that has ended, and what its run left."""

    def __init__(self, workspace, exit_code, stdout, stderr):
        self.exit_code, self.stdout, self.stderr = exit_code, stdout, stderr
        self.text = stdout + stderr
        self.folder = max(workspace.root.glob(".tiercel/runs/*"), default=None)
        print(self.text[-6000:])  # shown if the test fails
        assert "Traceback (most recent call last)" not in stderr.replace("| Traceback", "")

    @property
    def json(self):
        (line,) = self.stdout.splitlines()
        return json.loads(line)

    @property
    def manifest(self):
        return json.loads((self.folder / "manifest.json").read_text())

    @property
    def statuses(self):
        return {batch["project"]: batch["status"] for batch in self.manifest["batches"]}

    @property
    def tasks(self):
        """By name, from the JSON: "ran" or "reused" for a task that passed, else its status."""
        words = {("passed", False): "ran", ("passed", True): "reused"}
        return {
            task["name"]: words.get((task["status"], task["cached"]), task["status"]) for task in self.json["tasks"]
        }

    @property
    def outcomes(self):
        """By test name, from junit.xml."""
        cases = ElementTree.parse(self.folder / "junit.xml").iter("testcase")
        return {case.get("name"): next((child.tag for child in case), "passed") for case in cases}

    @property
    def last_line(self):
        return self.stdout.splitlines()[-1]

    def is_refusal(self, *words):
        """Exit 2, with one message that has these words."""
        assert self.exit_code == 2
        assert self.stderr.startswith("error: ") and self.stderr.count("\nerror: ") == 0
        return all(word in self.stderr for word in words)


class Started:
    def __init__(self, workspace, process):
        self._workspace = workspace
        self.process = process

    def wait(self, seconds=120):
        try:
            stdout, stderr = self.process.communicate(timeout=seconds)
        finally:
            self.process.kill()
        return Done(self._workspace, self.process.returncode, stdout, stderr)


class Workspace:
    def __init__(self, root):
        self.root = root.resolve()
        self.mark = f"{os.getpid()}-{time.monotonic_ns()}"
        self._tests = 0

    def as_shop(self):
        """One domain with one small module. Only the virtualenvs of whatever was here are kept."""
        self.root.mkdir(exist_ok=True)
        for entry in [*self.root.iterdir(), *self.root.glob(".tiercel/*")]:
            if entry.name not in (".tiercel", "envs"):
                shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        self.write("pyproject.toml", TABLE)
        self.write("src/shop/__init__.py", SHOP)
        return self

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def table(self, text):
        """Adds to pyproject.toml."""
        self.write("pyproject.toml", f"{self.read('pyproject.toml')}\n{textwrap.dedent(text)}\n")

    def add_task(self, name, script, **keys):
        """A task that runs a shell script. The keys' values must read the same in JSON and in TOML."""
        keys = {"command": ["sh", "-ec", script], **keys}
        lines = (f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in keys.items())
        self.table(f"[tool.tiercel.tasks.{name}]\n{''.join(lines)}")

    def run_tasks(self, *arguments, **options):
        return self.tiercel("run", "--json", *arguments, **options)

    def add_file(self, project, text, name=None):
        self._tests += 1
        name = name or f"test_{self._tests}.py"
        return self.write(f"tests/{project.replace(':', '/')}/{name}", PRELUDE + textwrap.dedent(text))

    def add_test(self, project, *bodies):
        """A file of tests named test_a, test_b and so on, which have the shop's functions."""
        tests = (
            f"def test_{letter}():\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
            for letter, body in zip("abcdefgh", bodies, strict=False)
        )
        return self.add_file(project, "from shop import *\n\n" + "\n".join(tests))

    def start(self, program, *arguments, cwd=".", env=None, **options):
        if "current" in arguments:  # this plugin of our own virtualenv takes three times as long to load as pytest
            env = {"PYTEST_ADDOPTS": "-p no:schemathesis", **(env or {})}
        process = subprocess.Popen(
            [program, *map(str, arguments)],
            cwd=self.root / cwd,
            env=environment(WORKSPACE_MARK=self.mark, **(env or {})),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
            **options,
        )
        return Started(self, process)

    def run(self, program, *arguments, **options):
        return self.start(program, *arguments, **options).wait()

    def tiercel(self, *arguments, **options):
        return self.run("tiercel", *arguments, **options)

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(["git", *identity, *arguments], cwd=self.root, env=environment(), capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "--quiet")
            self.write(".gitignore", "/coverage/\n/dist/\n__pycache__/\n.doit.db*\n*.so\n*.egg-info/\nbuild/\n")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Work")

    def coverage(self, file="src/shop/__init__.py"):
        return json.loads(self.read("coverage/coverage-final.json"))["files"][file]

    def report(self, key="all"):
        return json.loads(self.read(f"coverage/{key}/report.json"))

    def contents(self, folder):
        top = self.root / folder
        return {str(path.relative_to(top)): path.read_bytes() for path in top.rglob("*") if path.is_file()}

    def survivors(self):
        """Living processes that any command on this workspace started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("WORKSPACE_MARK") == self.mark:
                    found.append(process)
        return found

    def end_survivors(self):
        left = self.survivors()
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        return left
