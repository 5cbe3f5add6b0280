from pathlib import Path

import nox

import tiercel.nox

tiercel.nox.register()

# The core's tests are the default ones, without these folders of tests/engine/. A new folder is part of the core.
OUTSIDE_THE_CORE = (
    "e2e", "integration/absence", "integration/bench", "integration/changes", "integration/init",
    "integration/kubernetes", "integration/manual", "integration/matrix", "integration/output", "integration/release",
    "integration/services", "integration/shards", "integration/gates", "integration/tasks", "contract/plugins",
    "contract/tracer",
)  # fmt: skip


@nox.session(python=False, default=False)
def lowest(session):
    """Run the core's tests on Python 3.11, with the oldest allowed version of each dependency and test tool."""
    pins = session.cache_dir / "lowest.txt"
    direct = ["pyproject.toml", "--all-extras", "--no-deps", "--resolution=lowest-direct", "--python-version=3.11"]
    session.run("uv", "pip", "compile", "--quiet", "--upgrade", *direct, f"--output-file={pins}")
    oldest = {"UV_CONSTRAINT": str(Path("tests/support/oldest.txt").resolve())}
    _test_on(session, "3.11", f"--constraints={pins}", "not slow and not recent", oldest)


@nox.session(python=False, default=False)
def newest(session):
    """Run the core's tests on Python 3.14, with nothing pinned."""
    _test_on(session, "3.14", "--upgrade", "not slow", {})


def _test_on(session, python, versions, marks, variables):
    """Arguments after `--` go to pytest instead of the core's: `-- -n auto` runs all the default tests."""
    # Not nox's own virtualenv: without the interpreter, nox would download one or skip the session.
    venv = (session.cache_dir / session.name).resolve()
    session.run("uv", "venv", "--quiet", "--clear", "--no-project", "--no-python-downloads", "-p", python, venv)
    session.run("uv", "pip", "install", "--quiet", "-p", venv, versions, "--group=test", "--editable=.[site,sweep]")
    core = ["-q", "-n", "auto", *(f"--ignore=tests/engine/{folder}" for folder in OUTSIDE_THE_CORE)]
    session.run(venv / "bin/pytest", "-m", marks, *(session.posargs or core), env=variables)
