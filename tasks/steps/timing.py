"""What observing a tool costs, and what a run with nothing to do costs beside doit and Turborepo."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tasks.benchmark.commands import GIT, BenchmarkError, Command, run, timed, tool
from tasks.steps.projects import Project, put
from tiercel.bench.timing import in_turn

FILES_PER_TASK = 10
_SHARE, _SECONDS = 0.1, 0.1
_TIMES_DOIT, _MEBIBYTES = 2, 200
_DODO = """\
def task_join():
    for number in range({tasks}):
        folder = f"parts/p{{number}}"
        yield {{
            "name": number,
            "actions": [f"cd {{folder}} && {script}"],
            "file_dep": [f"{{folder}}/src/{{file}}.txt" for file in range({files})],
            "targets": [f"{{folder}}/joined"],
        }}
"""
_SCRIPT = "cat src/*.txt > joined"


class Contender(NamedTuple):
    command: Command
    root: Path


def observing(project: Project, work: Path, variables: Mapping[str, str], samples: int) -> bool:
    """Prints a row. The cost is all that caching adds to a run: observing, digests and storing."""
    home, fresh = work / project.name, [tool("tiercel"), "run", "step", "--fresh"]
    for name in ("bare", "unobserved", "observed"):
        project.create(home / name, cache=name == "observed")
    for folder in (name for name in project.outputs if name.endswith("/")):
        (home / "bare" / folder).mkdir()
    contenders = {
        "bare": Contender(project.command, home / "bare"),
        "unobserved": Contender(fresh, home / "unobserved"),
        "observed": Contender(fresh, home / "observed"),
    }
    seconds = _medians(contenders, variables, samples, _remove_tool_caches)
    seconds |= _medians({"reused": Contender(fresh[:-1], home / "observed")}, variables, samples)
    if not json.loads(run([*fresh[:-1], "--json"], home / "observed", variables))["tasks"][0]["cached"]:
        raise BenchmarkError(f"{project.name} is not reused.")
    cost = seconds["observed"] - seconds["unobserved"]
    met = cost < max(_SECONDS, _SHARE * seconds["bare"])
    cells = (f"{value:.2f} s" for value in (*seconds.values(), cost))
    print("|", project.name, "|", " | ".join(cells), "|", "met" if met else "missed", "|", flush=True)
    return met


def scale(work: Path, variables: Mapping[str, str], tasks: int, samples: int) -> bool:
    """Each tool gets its own copy, with the same command for each task."""
    variables = {**variables, "TURBO_TELEMETRY_DISABLED": "1", "TURBO_NO_UPDATE_NOTIFIER": "1"}
    contenders = {
        "Tiercel": Contender([tool("tiercel"), "run", "join", "--footprint", "ci"], work / "scale/tiercel"),
        "doit": Contender([tool("doit"), "-n", "2"], work / "scale/doit"),
        "doit, serial": Contender([tool("doit")], work / "scale/doit-serial"),
        "Turborepo": Contender(["turbo", "run", "join", "--concurrency=2"], work / "scale/turbo"),
    }
    settings = _tiercel(tasks), _doit(tasks), _doit(tasks), _turborepo(tasks, work)
    for (_, root), own in zip(contenders.values(), settings, strict=True):
        _create(root, tasks, own)
    cold = {name: _time(contender, variables) for name, contender in contenders.items()}
    unchanged = _medians(contenders, variables, samples)
    edited = _medians(contenders, variables, samples, _edit_one_file)
    memory = {name: _peak_mebibytes(contender, variables) for name, contender in contenders.items()}
    outputs = [[path.read_bytes() for path in sorted(root.glob("parts/*/joined"))] for _, root in contenders.values()]
    if len(outputs[0]) != tasks or any(other != outputs[0] for other in outputs):
        raise BenchmarkError("The tools' outputs differ.")
    print("| | First run | Nothing to do | One edit | Memory, nothing to do |\n|---|--:|--:|--:|--:|")
    for name in contenders:
        print(f"| {name} | {cold[name]:.1f} s | {unchanged[name]:.2f} s | {edited[name]:.2f} s | {memory[name]} MiB |")
    ratio = min(unchanged["doit"], unchanged["doit, serial"]) / unchanged["Tiercel"]
    met = ratio >= _TIMES_DOIT and memory["Tiercel"] < _MEBIBYTES
    print(f"\n{ratio:.2f} times as fast as doit. {_TIMES_DOIT}x in {_MEBIBYTES} MiB: {'met' if met else 'missed'}.")
    return met


def _tiercel(tasks: int) -> dict[str, str]:
    tables = [f"[tool.tiercel.tasks.join]\nneeds = {[f'p{number}' for number in range(tasks)]}\n"]
    for name in (f"p{number}" for number in range(tasks)):
        keys = f'command = ["sh", "-c", "{_SCRIPT}"]\ncwd = "parts/{name}"\noutputs = ["parts/{name}/joined"]'
        tables.append(f"[tool.tiercel.tasks.{name}]\n{keys}\n")
    return {"pyproject.toml": "\n".join(tables)}


def _doit(tasks: int) -> dict[str, str]:
    return {"dodo.py": _DODO.format(tasks=tasks, files=FILES_PER_TASK, script=_SCRIPT)}


def _turborepo(tasks: int, work: Path) -> dict[str, str]:
    top = {"name": "top", "workspaces": ["parts/*"], "packageManager": f"npm@{run(['npm', '-v'], work).strip()}"}
    parts = {f"parts/p{number}": {"name": f"p{number}", "scripts": {"join": _SCRIPT}} for number in range(tasks)}
    files: dict[str, object] = {f"{folder}/package.json": package for folder, package in parts.items()}
    files |= {"package.json": top, "turbo.json": {"tasks": {"join": {"outputs": ["joined"]}}}}
    files["package-lock.json"] = {"name": "top", "lockfileVersion": 3, "packages": {"": top, **parts}}
    return {name: json.dumps(content) for name, content in files.items()}


def _create(root: Path, tasks: int, own: Mapping[str, str]) -> None:
    shutil.rmtree(root, ignore_errors=True)
    for number in range(tasks):
        for file in range(FILES_PER_TASK):
            put(root / f"parts/p{number}/src/{file}.txt", f"Line {file} of part {number}.\n" * 100)
    for name, text in {**own, ".gitignore": "joined\n.turbo\n.doit.db*\n"}.items():
        put(root / name, text)
    for words in (["init", "--template="], ["add", "."], ["commit", "--message", "Parts"]):
        run([*GIT, *words], root)


def _edit_one_file(root: Path) -> None:
    with (root / "parts/p0/src/0.txt").open("a") as file:
        file.write("One more.\n")


def _remove_tool_caches(root: Path) -> None:
    for name in (".mypy_cache", ".ruff_cache"):
        shutil.rmtree(root / name, ignore_errors=True)


def _medians(
    contenders: Mapping[str, Contender],
    variables: Mapping[str, str],
    samples: int,
    prepare: Callable[[Path], None] = lambda root: None,
) -> dict[str, float]:
    """The first round is a warm-up."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for round in range(samples + 1):
        for name in in_turn(list(contenders), round):
            prepare(contenders[name].root)
            seconds[name].append(_time(contenders[name], variables))
    return {name: median(taken[1:]) for name, taken in seconds.items()}


def _time(contender: Contender, variables: Mapping[str, str]) -> float:
    timing = timed(contender.command, contender.root, variables, log := contender.root.with_suffix(".log"))
    if timing.exit_code:
        raise BenchmarkError(f"{contender.command[0]} exited {timing.exit_code}. See {log}.")
    return timing.seconds


def _peak_mebibytes(contender: Contender, variables: Mapping[str, str]) -> int:
    """Of its largest process. A child starts with its parent's figure, so a small Python starts the command."""
    program = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"
    )
    return int(run([tool("python"), "-c", program, *contender.command], contender.root, variables))
