import nox

import tiercel.nox

tiercel.nox.register()


@nox.session(python=False, default=False)
def lint(session):
    """Check style, and that imports run one way."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session(python=False, default=False)
def types(session):
    """Check the source's type annotations."""
    session.run("mypy")
