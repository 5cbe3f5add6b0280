"""What exists before the clock starts: the copies, their virtualenvs and Python's bytecode."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from sys import executable

import msgspec

from tasks.benchmark import templates
from tasks.benchmark.bench import Bench, Side
from tasks.benchmark.commands import GIT, BenchmarkError, run, say, timed, tool
from tasks.benchmark.contenders import Contender
from tasks.benchmark.suites import unpack
from tiercel.api import load
from tiercel.config.footprints import AUTO, DEFAULT

TUNING = "tune.json"
_GENERATED = ("__pycache__/", "*.egg-info/", ".pytest_cache/", ".nox/", ".doit.db*", "/coverage/", "/dist/")
_RSTEST = "rstest==0.9.0"


def prepare(bench: Bench, contenders: Sequence[Contender]) -> None:
    """Make the bench ready for these contenders. What is ready already costs next to nothing."""
    _once(bench, "parallel", repr((bench.suite.left_out, bench.suite.seeds)), lambda: _adopt(bench))
    noxfile = templates.peer_noxfile(bench, [*_pins(bench), _RSTEST])
    _once(bench, "peer", noxfile, lambda: _prepare_peer(bench, noxfile))
    wanted = {(each.side, each.footprint) for each in contenders if each.side in ("parallel", "serial")}
    for testmon in (each for each in contenders if each.side == "testmon"):
        _once(bench, "testmon", "\n".join(_pins(bench)), partial(_prepare_testmon, bench, testmon))
        wanted.add(("parallel", ""))  # whose coverage tells which functions to edit
    for side, footprint in sorted(wanted):
        _prepare_tiercel(bench, side, footprint)


def _adopt(bench: Bench) -> None:
    """The default path. The peer gets the packages that this installs. `tune` is timed once their bytecode exists."""
    tree, tiercel = bench.tree("parallel"), tool("tiercel")
    write_tiercel_tree(bench, "parallel", None)
    (bench.folder / "serial.toml").write_bytes((tree / "pyproject.toml").read_bytes())
    run([tiercel, "test", "--footprint", AUTO, "--", "-k", "no_such_test"], tree, bench.variables, accept=(0, 1))
    for python in environments(tree):
        _compile_environment(bench, tree, python)
    (bench.folder / "pins.txt").write_text("\n".join(sorted({*chain(*map(_installed, environments(tree)))})))
    tuning = timed([tiercel, "tune"], tree, bench.variables, bench.folder / "tune.txt")
    (bench.folder / TUNING).write_bytes(msgspec.json.encode(tuning))
    with (tree / "pyproject.toml").open("a") as pyproject:
        pyproject.write(templates.DEPLOY_TABLE)
    (bench.folder / "first.toml").write_bytes((tree / "pyproject.toml").read_bytes())
    run([*GIT, "commit", "--all", "--message", "Tune"], tree)


def compile_tiercel() -> None:
    """An editable Tiercel may have been edited since its bytecode was written."""
    spec = find_spec("tiercel")
    if spec is None or spec.origin is None:
        raise BenchmarkError(f"Tiercel is not installed for {executable}. Install this checkout first.")
    _compile(Path(executable), Path(spec.origin).parent)


def write_adopted_tree(bench: Bench, side: Side) -> None:
    """A new copy with the table that `init` wrote: for "first" tuned, and for "serial" not."""
    write_tiercel_tree(bench, side, None)
    shutil.copy(bench.folder / f"{side}.toml", bench.tree(side) / "pyproject.toml")


def write_tiercel_tree(bench: Bench, side: Side, table: str | None) -> None:
    """With no `table`, `init` writes one."""
    tree = bench.tree(side)
    unpack(bench.suite, tree)
    run([*GIT, "init", "--template="], tree)
    if table is None:
        (tree / ".python-version").write_text(f"{bench.python.version}\n")
        run([tool("tiercel"), "init"], tree, bench.variables)
    else:
        (tree / "uv.lock").unlink(missing_ok=True)  # the table has the versions
        with (tree / "pyproject.toml").open("a") as pyproject:
            pyproject.write(table)
    (tree / "noxfile.py").write_text(templates.TIERCEL_NOXFILE)
    (tree / "dodo.py").write_text(templates.TIERCEL_DODO)
    # `build` ships the tracked tree.
    run([*GIT, "add", "--force", "."], tree)
    run([*GIT, "commit", "--message", bench.suite.slug], tree)
    (tree / ".git/info").mkdir(exist_ok=True)
    (tree / ".git/info/exclude").write_text("\n".join(_GENERATED))


def environments(tree: Path, footprint: str = "*") -> set[Path]:
    """The interpreters of the virtualenvs that Tiercel has made in a copy."""
    return set(tree.glob(f".tiercel/envs/{footprint}/*/bin/python"))


def _once(bench: Bench, step: str, inputs: str, action: Callable[[], object]) -> None:
    """Do a step, unless it was finished before with the same inputs."""
    stamp = bench.folder / f"{step}.done"
    if not stamp.exists() or stamp.read_text() != inputs:
        say(f"{bench}: preparing {step}")
        stamp.unlink(missing_ok=True)
        action()
        stamp.write_text(inputs)


def _prepare_peer(bench: Bench, noxfile: str) -> None:
    tree = bench.tree("peer")
    shutil.rmtree(bench.references, ignore_errors=True)  # they were measured in the old virtualenv
    unpack(bench.suite, tree)
    (tree / "noxfile.py").write_text(noxfile)
    run([tool("nox"), "--install-only"], tree, bench.variables)
    python = bench.peer_tool("python")
    _compile_environment(bench, tree, python)
    # Collecting writes the bytecode in which pytest has rewritten the assertions.
    run(
        [bench.peer_tool("pytest"), "--collect-only", *bench.suite.arguments, *bench.test_folders],
        tree,
        bench.peer_variables,
        accept=(0, 1, 2),
    )


def _prepare_testmon(bench: Bench, contender: Contender) -> None:
    """The peer's packages with pytest-testmon, and the whole run from which that learns."""
    tree, python = bench.tree("testmon"), bench.tree("testmon") / ".venv/bin/python"
    unpack(bench.suite, tree)
    run([tool("uv"), "venv", "--no-project", "--python", bench.python.executable], tree)
    install = [tool("uv"), "pip", "install", "--python", str(python)]
    run([*install, "-e", ".", "pytest-testmon", *_pins(bench)], tree, bench.variables)
    _compile_environment(bench, tree, python)
    (tree / ".testmon").mkdir()
    run(contender.command(bench, None), tree, contender.variables(bench), accept=(0, 1))


def _prepare_tiercel(bench: Bench, side: Side, footprint: str) -> None:
    tree = bench.tree(side)
    if side == "serial":
        _once(bench, side, (bench.folder / "serial.toml").read_text(), lambda: write_adopted_tree(bench, side))
    footprint = footprint or load(tree).config.footprint or DEFAULT

    def collect(*arguments: str) -> None:
        command = [tool("tiercel"), "test", *arguments, "--footprint", footprint, "--", "-k", "no_such_test"]
        run(command, tree, bench.variables, accept=(0, 1))  # 1, because no test ran

    def warm() -> None:
        for python in environments(tree, footprint):
            if strays := set(_installed(python)) ^ set(_pins(bench)):
                raise BenchmarkError(f"{python} differs from the peer's in {', '.join(sorted(strays))}.")
            _compile_environment(bench, tree, python)
        collect("--fresh")  # Tiercel keeps the tests' bytecode under a name of its own

    # Only Tiercel knows whether its virtualenv is current, and one small file is the cheapest way to ask.
    files = (path for folder in bench.test_folders for path in (tree / folder).rglob("*test*.py"))
    smallest = min((path for path in files if b"def test" in path.read_bytes()), key=_size)
    collect(str(smallest.relative_to(tree)))
    if not (made := sorted(environments(tree, footprint))):
        raise BenchmarkError(f"Tiercel made no {footprint} virtualenv in {tree}.")
    identity = "\n".join(f"{python} {python.lstat().st_mtime_ns}" for python in made)
    _once(bench, f"warm-{side}-{footprint}", identity, warm)


def _size(path: Path) -> int:
    return path.stat().st_size


def _pins(bench: Bench) -> list[str]:
    return (bench.folder / "pins.txt").read_text().splitlines()


def _installed(python: Path) -> list[str]:
    """The versions that both sides must share: all but the suite itself and the peer's own plugin."""
    others = ["--exclude-editable", "--exclude", "pytest-cov"]
    return run([tool("uv"), "pip", "freeze", "--python", python, *others], python.parent).splitlines()


def _compile_environment(bench: Bench, tree: Path, python: Path) -> None:
    # Collecting would miss every module that is first imported while a test runs.
    _compile(python, python.parents[1] / "lib", *(tree / source for source in bench.suite.sources))


def _compile(python: Path, *folders: Path) -> None:
    # Exit code 1 means that some file is not valid Python, as packages' fixtures may well be.
    run([python, "-m", "compileall", "-qq", "-x", "/tests/", *folders], python.parent, accept=(0, 1))
