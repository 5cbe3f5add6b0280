"""A workspace in which each private name of pytest and coverage.py matters, and what its runs come to."""

import json
from dataclasses import dataclass

from support.workspace import REPOSITORY

SECRET = "hunter2-hunter2"

_CONFIGURATION = """\
\ufeff[tool.pytest.ini_options]
addopts = "--doctest-modules --cov=shop --cov-config=settings.ini"
markers = ["manual", "gift"]

[tool.tiercel.env]
pythonpath = ["src", "."]
{env}

# No project requires it, so nothing connects to it. It is here for its secret.
[tool.tiercel.services.bank]
ready = ["true"]
secrets = ["SHOP_TOKEN"]

[tool.tiercel.domains.shop]
sources = ["src/shop"]

[tool.tiercel.projects."shop:unit"]
paths = ["tests/shop/unit", "src/shop"]
markers = "not manual"
"""

_FILES = {
    "settings.ini": "[report]\nexclude_also = def untestable\n",
    "src/shop/__init__.py": '''\
        """
        >>> discount(True)
        10
        """

        import contextlib


        def discount(member):
            if member:
                return 10
            return 0


        def total(
            prices,
        ):
            with contextlib.suppress(TypeError):
                for price in prices:
                    if price < 0:
                        break
                return sum(
                    price for price in prices
                )


        def in_a_child():
            return "child"


        def in_a_thread():
            return "thread"


        def left_out():
            return "no_cover"


        def untestable():
            return "excluded"
        ''',
    "src/shop/unused.py": "def never(flag):\n    return 1 if flag else 2\n",
    "tests/shop/unit/price.txt": "3",
    "tests/shop/unit/test_outcomes.py": """\
        import os, subprocess, sys, threading, unittest

        import pytest

        import shop

        attempts = []


        def fails_once(name):
            attempts.append(name)
            return attempts.count(name) == 1


        @pytest.fixture(scope="module")
        def till():
            if fails_once("fixture"):
                raise OSError("not yet")


        def test_flaky_fixture(till):
            pass


        def test_flaky():
            print("an attempt")
            assert not fails_once("test")


        class TestSubtests(unittest.TestCase):
            def test_flaky_subtest(self):
                with self.subTest(size=1):
                    assert not fails_once("subtest")


        @pytest.mark.parametrize("token", [os.environ["SHOP_TOKEN"]])
        def test_secret(token):
            assert shop.discount(True) == 10


        @pytest.mark.skip(reason="closed")
        def test_skipped():
            pass


        @pytest.mark.xfail(reason="known")
        def test_expected_to_fail():
            assert shop.total([1, -1]) == 1


        @pytest.mark.manual
        def test_of_no_project():
            assert False


        @pytest.mark.no_cover
        def test_not_measured():
            shop.left_out()


        def test_child_and_thread():
            subprocess.run([sys.executable, "-c", "import shop; shop.in_a_child()"], check=True)
            thread = threading.Thread(target=shop.in_a_thread)
            thread.start()
            thread.join()
        """,
    "tests/shop/unit/test_reads_a_file.py": """\
        from pathlib import Path

        def test_price():
            assert Path(__file__).with_name("price.txt").read_text() == "3"
        """,
    "tests/shop/unit/test_reads_the_cache.py": """\
        def test_stock(cache):
            assert cache.get("shop/stock", 1) == 1
        """,
    "tests/shop/unit/test_calls_the_shop.py": """\
        import shop

        def test_member():
            assert shop.discount(True) == 10
        """,
    "tests/shop/unit/cart.unit.test.py": """\
        import pytest

        import shop

        pytestmark = pytest.mark.gift

        def test_untouched_by_the_edit(request):
            assert request.node.get_closest_marker("gift")
            assert shop.total([1, 2]) == 3
        """,
}

_TEMPLATE_FILES = {
    "templates.py": """\
        from pathlib import Path

        import coverage

        class Plugin(coverage.CoveragePlugin):
            def file_tracer(self, filename):
                return Tracer(filename) if filename.endswith("page.py") else None

            def file_reporter(self, filename):
                return Reporter(filename)

        class Tracer(coverage.FileTracer):
            def __init__(self, filename):
                self.template = str(Path(filename).with_suffix(".html"))

            def source_filename(self):
                return self.template

        class Reporter(coverage.FileReporter):
            def lines(self):
                return {1, 2, 3}

        def coverage_init(registry, options):
            registry.add_file_tracer(Plugin())
        """,
    "src/shop/page.py": "def render():\n    return 'page'\n",
    "src/shop/page.html": "<p>\npage\n</p>\n",
    "tests/shop/unit/test_page.py": "import shop.page\n\ndef test_page():\n    assert shop.page.render()\n",
}


@dataclass(frozen=True)
class Setup:
    """What a private name needs in order to be used."""

    arguments: tuple[str, ...] = ()
    python: str | None = None
    oldest: bool = False
    """Whether the tests run on the oldest pytest and coverage.py."""
    template_plugin: bool = False
    """Whether coverage.py has a plugin that measures a file which is not Python."""


@dataclass
class Trial:
    results: list[dict]
    """What must not depend on a private name, for each run."""
    assertions: list[int]
    reused: int
    leaks: list[str]
    """The files and streams that show the secret."""


def write_workspace(workspace, setup, python=None):
    env = [f"python = {json.dumps(str(python))}"] if python else []
    if setup.oldest:
        pins = (REPOSITORY / "tests/support/oldest.txt").read_text().splitlines()
        env.append(f"requirements = {json.dumps([pin.partition(' ;')[0] for pin in pins if pin[0] != '#'])}")
    workspace.as_shop()
    workspace.write("pyproject.toml", _CONFIGURATION.format(env="\n".join(env)))
    for name, text in _FILES.items():
        workspace.write(name, text)
    if setup.template_plugin:
        workspace.write("settings.ini", f"{_FILES['settings.ini']}[run]\nplugins = templates\n")
        for name, text in _TEMPLATE_FILES.items():
            workspace.write(name, text)


def run_trial(workspace, setup, variables, *, with_cache):
    """Runs after edits that break passes in three ways. `with_cache` first makes a green run, which caches those."""
    trial = Trial([], [], 0, [])
    for is_edited in (False, True) if with_cache else (True,):
        if is_edited:
            _edit(workspace)
        arguments = ("test", "--json", "--retries", "1", *setup.arguments)
        done = workspace.tiercel(*arguments, env={"SHOP_TOKEN": SECRET, **variables})
        trial.results.append(_result(workspace, done))
        trial.assertions.append(done.json["assertions"])
        trial.reused = done.json["cases"].get("cached", 0)
        trial.leaks += ["the output"] if SECRET in done.text else []
    folders = [".tiercel/runs", ".tiercel/store", ".tiercel/failed", ".pytest_cache"]
    trial.leaks += [
        name for top in folders for name, held in workspace.contents(top).items() if SECRET.encode() in held
    ]
    return trial


def _edit(workspace):
    source = workspace.read("src/shop/__init__.py")
    workspace.write("src/shop/__init__.py", source.replace("        return 10", "        bonus = 1\n        return 11"))
    workspace.write("tests/shop/unit/price.txt", "4")
    workspace.write(".pytest_cache/v/shop/stock", "0")


def _result(workspace, done):
    document = done.json
    files = json.loads(workspace.read("coverage/coverage-final.json"))["files"]
    return {
        "exit": done.exit_code,
        "result": document["result"],
        "statuses": done.statuses,
        "outcomes": done.outcomes,
        "counts": {name: count for name, count in document["cases"].items() if name != "cached"},
        "flaky": document.get("flaky"),
        "failures": [(failure["id"], failure["file"]) for failure in document.get("failures", ())],
        "gates": document["gates"],
        "totals": document["coverage"],
        "files": files,
        "lcov": workspace.read("coverage/lcov.info"),
    }
