"""What the tour times, in order: each stop starts from what those before it left."""

import shlex
from typing import Literal, NamedTuple

Before = Literal["nothing", "cool", "edit", "restore", "name a baseline", "commit", "no dist", "no target", "no runs"]


class Stop(NamedTuple):
    name: str
    line: str
    """A command. `{test}` is one test's id, and `{tests}` the folders of all."""
    beside: str = ""
    """The name of its yardstick."""
    before: Before = "nothing"
    whole: bool = False
    """Whether it runs every test, which takes long."""
    scales: bool = False
    """Whether its time and memory are held to the limit on growth."""

    def command(self, test: str, tests: list[str]) -> list[str]:
        return shlex.split(self.line.replace("{test}", shlex.quote(test)).replace("{tests}", shlex.join(tests)))


_FILES = "subprocess.check_output(['git', 'ls-files', '-z']).split(b'\\0')[:-1]"
_READ = f"import hashlib, subprocess; [hashlib.sha256(open(name, 'rb').read()) for name in {_FILES}]"
_PARSE = f"import ast, subprocess; any(not ast.parse(open(n, 'rb').read()) for n in {_FILES} if n.endswith(b'.py'))"
_COPY = "rm -rf ../copy; mkdir ../copy; { git ls-files -z; printf htmlcov; } | xargs -0 cp -R --parents -t ../copy"
_DIGESTS = "find ../copy -type f -print0 | xargs -0 sha256sum"
_COMMIT = "cd ../copy && git init -q && git add -Af && git -c user.name=floor -c user.email= commit -qm floor"
_REPORTS = "for report in report html lcov json; do .nox/*/bin/coverage $report || exit; done"
_API = "from tiercel.api import load, plan, run; raise SystemExit(run(plan(load())).exit_code)"

YARDSTICKS = {
    stop.name: stop
    for stop in (
        Stop("the peer", "nox -R -- -n 2 {tests}", before="cool", whole=True),
        Stop("pytest on that test", "sh -c '.nox/*/bin/pytest -p no:pytest_cov \"$0\"' {test}"),
        Stop("`nox -l`, one session", "nox -l"),
        Stop("Python importing click", "python -c 'import click'"),
        Stop("Python hashing each file", shlex.join(["python", "-c", _READ])),
        Stop("Python parsing each file", shlex.join(["python", "-c", _PARSE])),
        Stop("`coverage report -m`", "sh -c '.nox/*/bin/coverage report -m'"),
        Stop("coverage.py's four reports", shlex.join(["sh", "-c", _REPORTS])),
        Stop("`cp` and `sha256sum`", shlex.join(["sh", "-c", f"{_COPY} && {_DIGESTS}"])),
        Stop("`cp` and `git commit`", shlex.join(["sh", "-c", f"{_COPY} && {_COMMIT}"])),
    )
}
PEER, PYTEST, NOX, START, READ, PARSE, MISSING, REPORTS, COPY, COMMIT = YARDSTICKS
PEERS = (PEER, NOX, MISSING, REPORTS)
"""What one would use instead. The others are floors: the least that the job could cost."""

STOPS = (
    Stop("`test`, cold", "tiercel test", PEER, "cool", whole=True, scales=True),
    Stop("`test`, unchanged", "tiercel test", PEER, scales=True),
    Stop("`nox -s all`, unchanged", "nox -s all", PEER),
    Stop("`doit coverage:all`, unchanged", "doit coverage:all", PEER),
    Stop("the API, unchanged", shlex.join(["python", "-c", _API]), PEER),
    Stop("`test --list`", "tiercel test --list", NOX, scales=True),
    Stop("`doit list`", "doit list", NOX, scales=True),
    Stop("`nox -l`", "nox -l", NOX, scales=True),
    Stop("`why`", "tiercel why", READ),
    Stop("`test`, one edit", "tiercel test", PEER, "edit"),
    Stop("`coverage gaps`", "tiercel coverage gaps", MISSING),
    Stop("`test --changed`, one edit", "tiercel test --changed", PEER, "edit", scales=True),
    Stop("`test --changed --print`", "tiercel test --changed --print", READ),
    Stop("`test ID`", "tiercel test {test} --fresh --no-coverage", PYTEST, "restore"),
    Stop("`test --shard 1/2`, unchanged", "tiercel test --shard 1/2", PEER, "no runs"),
    Stop("`test --shard 2/2`, unchanged", "tiercel test --shard 2/2", PEER),
    Stop("`merge`", "tiercel merge .tiercel/runs", REPORTS),
    Stop("`run`, a task that reads each file", "tiercel run digests --fresh", READ),
    Stop("`run`, unchanged", "tiercel run digests", READ),
    Stop("`audit`", "tiercel audit", PARSE),
    Stop("`build --coverage`", "build tour --coverage", PEER, "no dist", whole=True, scales=True),
    Stop("`build`", "build tour", COPY, "no dist", scales=True),
    Stop("`build --publish`", "build tour --publish --no-coverage", COMMIT, "no target"),
    Stop("`client`", "tiercel client portal", PARSE),
    Stop("`package`", "tiercel package main", START),
    Stop("`init --dry-run`", "sh -c 'cd ../twin && tiercel init --dry-run'", PARSE),
    Stop("`test --job --dry-run`", "tiercel test --job --image tests --shards 4 --dry-run", START),
    Stop("`test --dashboard --dry-run`", "tiercel test --dashboard --dry-run", START),
    Stop("`bench`", "tiercel bench --out ../timings", START),
    Stop("`schema`", "tiercel schema table", START),
    Stop("`completion`", "tiercel completion bash", START),
    Stop("`--help`", "tiercel --help", START),
    Stop("`tune --dry-run`", "tiercel tune --dry-run", PEER, whole=True),
    Stop("`baseline accept`", "tiercel baseline accept", PEER, "name a baseline", whole=True),
    Stop("`baseline verify`", "tiercel baseline verify", PEER, "commit", whole=True),
    Stop("`preflight`", "tiercel preflight", PEER, whole=True),
)
