"""The outside suites, and how their source distributions are fetched."""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tasks.benchmark import generated
from tasks.benchmark.commands import BenchmarkError, run, tool
from tasks.chores import CHECKOUT

DOWNLOADS = CHECKOUT / ".cache" / "sdists"


@dataclass(frozen=True, slots=True)
class Suite:
    name: str
    version: str
    sources: tuple[str, ...]
    tests: tuple[str, ...] = ("tests",)  # folders or globs
    requirements: tuple[str, ...] = ()  # for the measurements that write a table by hand
    sha256: str | None = None
    long: bool = False  # one round of the contenders takes minutes
    seeds: tuple[tuple[str, str, str], ...] = ()  # a file, a text in it, and what takes its place
    left_out: tuple[str, ...] = ()  # globs of tests that need the internet or a service, or would take too long
    arguments: tuple[str, ...] = ()  # what its own command gives pytest, besides `tests`
    generate: Callable[[], generated.Files] | None = None  # in place of a source distribution

    @property
    def slug(self) -> str:
        return f"{self.name}-{self.version}"


SUITES = {
    suite.name: suite
    for suite in (
        Suite(
            "marshmallow",
            "4.4.0",
            sources=("src/marshmallow",),
            requirements=("simplejson", "tzdata"),
            sha256="9e6ffa8511012ca89732324c1c253efd7b4d35632dcbdf80aa793fe01804af3e",
        ),
        Suite(
            "jinja2",
            "3.1.6",
            sources=("src/jinja2",),
            requirements=("trio",),
            sha256="0137fb05990d35f1275a587e9aee6d56da821fc83491a0fb838183be43f66d6d",
        ),
        Suite(
            "boltons",
            "26.2.0",
            sources=("boltons",),
            arguments=("--doctest-modules", "boltons"),
            sha256="d39cfd15c1a1c3bd4d705c82252fa9edb8e4f5e8cc039f8e39afac7b1b47e92c",
        ),
        Suite(
            "sqlglot",
            "30.41.0",
            sources=("sqlglot",),
            tests=("tests/dialects",),
            left_out=("tests/test_*.py",),
            requirements=("duckdb", "pandas", "python-dateutil", "pytz"),
            sha256="82c34854caa8a70e8d7eb0527fed35a093a0625caa88537dee4ef9bee3d82fec",
            long=True,
        ),
        Suite(
            "networkx",
            "3.6.1",
            sources=("networkx",),
            tests=("networkx/**/tests",),
            sha256="26b7c357accc0c8cde558ad486283728b65b6a95d85ee1cd66bafab4c8168509",
            long=True,
            seeds=(
                # Many tests draw at random, and so cover other lines each time. This fixture runs before each.
                (
                    "networkx/conftest.py",
                    "def set_warnings():",
                    "def set_warnings():\n    __import__('random').seed(1)",
                ),
                # Now and then these two tests draw a graph that takes them many minutes.
                *(
                    (f"networkx/algorithms/connectivity/tests/{file}", "_model(deg_seq)", "_model(deg_seq, seed=1)")
                    for file in ("test_kcomponents.py", "test_kcutsets.py")
                ),
            ),
        ),
        Suite(
            "djangorestframework",
            "3.18.3",
            sources=("rest_framework",),
            sha256="446a9b352e7eff630421ab3f2328bd2401b109a9470afa4a31189994911ed030",
        ),
        Suite(
            "django-allauth",
            "65.24.0",
            sources=("allauth",),
            sha256="1c1a73f4cd16e71243a0d25d628f186a041b17ea558e4d32c299c308dc5664dd",
            long=True,
        ),
        Suite(
            "starlette",
            "1.11.2",
            sources=("starlette",),
            left_out=("uv.lock",),  # a mirror need not have its releases
            sha256="1b1fea89bb142be4c71d5f5570ad4f113a418c5909c5bb351a69a041a4cd89dc",
        ),
        Suite(
            "click",
            "8.5.1",
            sources=("src/click",),
            sha256="9bbfada76703fd1d784b83eea012e3e8c6a001a876543ef104fa56aaaeb072b4",
        ),
        Suite(
            "sqlite-utils",
            "4.4",
            sources=("sqlite_utils",),
            sha256="4c62aae2e8d491080157172dbb3cb57988d7b547f3b1a8be4b72bb646af9c2fa",
        ),
        Suite(  # in place of feature-engine, whose source distribution has no tests
            "imbalanced-learn",
            "0.14.2",
            sources=("imblearn",),
            tests=("imblearn",),
            sha256="f80ce7eafbcece8686e32571bd12978546c729c3f277215bead61a906ce9afe4",
            long=True,
        ),
        Suite(
            "mcp",
            "2.4.1",
            sources=("src/mcp",),
            left_out=("uv.lock",),
            seeds=(("pyproject.toml", '    "strict-no-cover",\n', ""),),  # it comes from git, and no test uses it
            sha256="9617ceb4193b1f6600c38749a71a5ec707fbc1201f8ae5bff2d951252eb5030d",
            long=True,
        ),
        Suite("tiny-files", "1500", ("src",), generate=partial(generated.tiny_files, 1500)),
        Suite("one-long-file", "2000", ("src",), generate=partial(generated.one_long_file, 2000)),
        Suite("few-domains", "20", ("src",), generate=partial(generated.domains, 20)),
        Suite("many-domains", "200", ("src",), generate=partial(generated.domains, 200), long=True),
    )
}
REAL = [name for name, suite in SUITES.items() if not suite.generate]
"""The libraries and applications, over which means are taken."""


def unpack(suite: Suite, destination: Path) -> None:
    """Put a copy of the suite, pristine but for `seeds` and `left_out`, in place of whatever is at `destination`."""
    shutil.rmtree(destination, ignore_errors=True)
    destination.parent.mkdir(parents=True, exist_ok=True)
    if suite.generate:
        for name, text in suite.generate():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (destination / name).write_text(text)
        return
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        shutil.unpack_archive(_fetch(suite), scratch, filter="data")
        (top,) = Path(scratch).iterdir()
        top.rename(destination)
    for path in [path for pattern in suite.left_out for path in destination.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for file, call, seeded in suite.seeds:
        (destination / file).write_text((destination / file).read_text().replace(call, seeded))


def _fetch(suite: Suite) -> Path:
    archive = DOWNLOADS / f"{suite.slug}.tar.gz"
    if not archive.exists():
        _download(suite, archive)
    if suite.sha256 and hashlib.sha256(archive.read_bytes()).hexdigest() != suite.sha256:
        raise BenchmarkError(f"{archive} does not have the pinned sha256. Delete it to fetch it again.")
    return archive


def _download(suite: Suite, archive: Path) -> None:
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
        # pip runs the build backend to read metadata, so it has to check the hash itself, before that.
        pin = f"{suite.name}=={suite.version}" + (f" --hash=sha256:{suite.sha256}" if suite.sha256 else "")
        Path(scratch, "pin.txt").write_text(pin)
        pip = [tool("uv"), "tool", "run", "--python", sys.executable, "pip"]
        options = ["--no-deps", "--no-binary", suite.name, "--requirement", "pin.txt", "--dest", "got"]
        run([*pip, "download", *options], Path(scratch))
        (download,) = Path(scratch, "got").iterdir()
        download.rename(archive)
