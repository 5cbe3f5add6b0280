"""The files that a team would write to run a suite with the peer, or with Tiercel."""

from collections.abc import Sequence
from importlib.metadata import version
from json import dumps

from tasks.benchmark.bench import Bench

DEPLOY = "benchmark"
TIERCEL_NOXFILE = "import tiercel.nox\n\ntiercel.nox.register()\n"
TIERCEL_DODO = "from tiercel.doit import *\n"
PEER_REPORTS = ("htmlcov", "coverage.lcov", "coverage.json", ".coverage")


def peer_noxfile(bench: Bench, requirements: Sequence[str] | None = None) -> str:
    requirements = bench.suite.requirements if requirements is None else requirements
    itself = [] if bench.suite.generate else ["-e", "."]
    return noxfile_for(bench.python.executable, [*itself, *requirements], bench.suite.sources)


def coverage_options(sources: Sequence[str]) -> list[str]:
    reports = (f"--cov-report={report}" for report in ("term", "html", "lcov", "json"))
    return [*(f"--cov={source}" for source in sources), "--cov-branch", *reports]


def noxfile_for(python: str, requirements: Sequence[str], sources: Sequence[str]) -> str:
    # Tiercel merges with the coverage.py beside it, so that series is the one to compare with.
    series = ".".join(version("coverage").split(".")[:2])
    is_pinned = any(line.startswith("coverage==") for line in requirements)
    install = [*requirements, "pytest", "pytest-cov", "pytest-xdist", *([] if is_pinned else [f"coverage=={series}.*"])]
    pytest = ["pytest", *coverage_options(sources)]
    return f"""\
import nox


@nox.session(python={python!r}, venv_backend="uv")
def tests(session):
    session.install(*{install!r})
    session.run(*{pytest!r}, *session.posargs)
"""


def tiercel_table(bench: Bench, pins: Sequence[str]) -> str:
    """For the measurements of other features, which need no tuning."""
    suite = bench.suite
    # Tiercel refuses to leave out test files of its tests folder, so a part of one is named as that folder.
    part = next((folder for folder in suite.tests if folder.startswith(("tests/", "test/"))), None)
    return f"""
[tool.tiercel]
{f"tests = {dumps(part)}" if part else ""}

[tool.tiercel.env]
python = {dumps(bench.python.executable)}
groups = []
requirements = {dumps(list(pins))}

[tool.tiercel.domains.{dumps(suite.name)}]
sources = {dumps(suite.sources)}

[tool.tiercel.projects."{suite.name}:unit"]
paths = {dumps(suite.tests)}
parallel = true
{DEPLOY_TABLE}"""


DEPLOY_TABLE = f"""
[tool.tiercel.deploys.{DEPLOY}]
clients = ["site"]

[tool.tiercel.clients.site.docs]
coverage = [{{ id = "suite", label = "Suite", suite = "all" }}]
"""
