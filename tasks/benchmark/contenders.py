"""The commands that are timed."""

from dataclasses import dataclass
from typing import Literal

from tasks.benchmark.bench import Bench, Side
from tasks.benchmark.commands import BenchmarkError, Command, tool
from tasks.benchmark.templates import DEPLOY, coverage_options

JUNIT = "junit.xml"
FRONT_ENDS = ("nox", "doit", "build")
PEERS = ("peer", "peer-n2", "rstest")

Program = Literal["pytest", "rstest", "nox", "doit", "build", "tiercel"]


@dataclass(frozen=True, slots=True)
class Contender:
    name: str
    side: Side
    program: Program
    arguments: tuple[str, ...]
    footprint: str = ""  # empty for the one in the table
    gives: Literal["coverage", "outcomes", "some outcomes", "listing"] = "coverage"
    starts: Literal["cold", "kept", "edited", "prepared"] = "cold"

    @property
    def measures_with_tiercel(self) -> bool:
        return self.side != "peer" and self.gives == "coverage"

    def variables(self, bench: Bench) -> dict[str, str]:
        own = {"TESTMON_DATAFILE": ".testmon/data"} if self.side == "testmon" else {}
        if self.side == "peer" and self.program != "nox":
            return bench.peer_variables
        return {**bench.variables, "TIERCEL_FOOTPRINT": self.footprint, **own}

    def command(self, bench: Bench, driver: str | None) -> Command:
        program = bench.peer_tool(self.program) if self.program in ("pytest", "rstest") else tool(self.program)
        if self.side == "testmon":
            program = bench.tree("testmon") / ".venv/bin/pytest"
        arguments = list(self.arguments)
        if self.name in PEERS:
            arguments += coverage_options(bench.suite.sources)
        if self.side in ("peer", "testmon") and self.gives != "listing":
            arguments += [f"--junitxml={JUNIT}", *bench.suite.arguments, *bench.test_folders]
        if driver and self.measures_with_tiercel:
            if self.program not in ("tiercel", "nox"):
                raise BenchmarkError(f"{self.name} cannot pass --coverage-driver on. Leave one of them out.")
            arguments += ["--coverage-driver", driver]
        return [program, *arguments]


CONTENDERS = {
    contender.name: contender
    for contender in (
        Contender("plain", "peer", "pytest", ("--no-cov",), gives="outcomes"),
        Contender("peer", "peer", "pytest", ()),
        Contender("peer-n2", "peer", "pytest", ("-n", "2")),
        Contender("rstest", "peer", "rstest", ()),
        Contender("tuned", "parallel", "tiercel", ("test",)),
        Contender("nox", "parallel", "nox", ("-s", "all", "--")),
        Contender("doit", "parallel", "doit", ("coverage:all",)),
        Contender("build", "parallel", "build", (DEPLOY, "--coverage")),
        Contender("safe", "parallel", "tiercel", ("test",), "safe"),
        Contender("balanced", "parallel", "tiercel", ("test",), "balanced"),
        Contender("serial", "serial", "tiercel", ("test",)),
        Contender("no-coverage", "parallel", "tiercel", ("test", "--no-coverage", "--fresh"), "safe", "outcomes"),
        Contender("first", "first", "tiercel", ("test",)),
        Contender("tune", "parallel", "tiercel", ("tune",), gives="listing", starts="prepared"),
        Contender("rerun", "parallel", "tiercel", ("test",), starts="kept"),
        Contender("nox-rerun", "parallel", "nox", ("-s", "all", "--"), starts="kept"),
        Contender("doit-rerun", "parallel", "doit", ("coverage:all",), starts="kept"),
        Contender("fresh", "parallel", "tiercel", ("test", "--fresh"), starts="kept"),
        Contender("edit", "parallel", "tiercel", ("test",), starts="edited"),
        Contender("watch", "parallel", "tiercel", ("test", "--watch", "--json"), starts="edited"),
        Contender("testmon", "testmon", "pytest", ("--testmon",), gives="some outcomes", starts="edited"),
        Contender("list-peer", "peer", "nox", ("-l",), gives="listing"),
        Contender("list-tiercel", "parallel", "tiercel", ("test", "--list"), gives="listing"),
        Contender("list-doit", "parallel", "doit", ("list",), gives="listing"),
        Contender("list-nox", "parallel", "nox", ("-l",), gives="listing"),
    )
}

GROUPS = {
    "cold": ["plain", *PEERS, "tuned", "tune"],
    "front-ends": list(FRONT_ENDS),
    "reruns": ["rerun", "nox-rerun", "doit-rerun"],
    "listing": [name for name in CONTENDERS if name.startswith("list-")],
}
GROUPS["default"] = [*GROUPS["cold"], "serial", "no-coverage", "rerun", "edit", *GROUPS["listing"]]
GROUPS["all"] = list(CONTENDERS)


def choose(names: list[str]) -> list[Contender]:
    """The contenders that these names and groups stand for, each once."""
    chosen = {member for name in names for member in GROUPS.get(name, [name])}
    return [contender for name, contender in CONTENDERS.items() if name in chosen]
