"""The patch gate and the baseline's breaches on a real repository, with a stand-in for the merge."""

from fractions import Fraction

import pytest

from support.workspace import Workspace
from tiercel.api import load, plan
from tiercel.coverage.gates.baseline.gate import breaches
from tiercel.coverage.gates.baseline.proof import history_problems, take
from tiercel.coverage.gates.inputs import MergedCoverage
from tiercel.coverage.gates.patch import Change, patch_gate
from tiercel.coverage.gates.scope import Scope
from tiercel.coverage.measured import Exclusions, FileCounts, Lines, Measured
from tiercel.ratio import Ratio

TABLE = """
[tool.tiercel]
domains = { a.sources = ["src/a"], b = { root = "b", sources = ["b/src"] } }
gates = { not-sources = ["tools"], baseline = "baseline.json" }
"""
CODE = "one()\ntwo()  # nocov\n"
FILES = {
    "pyproject.toml": TABLE,
    ".coveragerc": "[run]\nomit = gen_old*\n",
    "src/a/x.py": CODE,
    "src/a/gen_old.py": "made()\n",
    "b/src/y.py": "other()\n",
    "tools/tool.py": "",
    "tests/a/unit/test_x.py": "",
    "b/tests/unit/test_y.py": "",
}


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("changes"))
    for name, text in FILES.items():
        workspace.write(name, text)
    workspace.commit()
    return workspace, take(merged(workspace), workspace.git("rev-parse", "HEAD").strip(), None)


@pytest.fixture
def changed(committed):
    """Writes these files, or removes those whose text is None."""
    workspace, record = committed

    def change(files):
        for name, text in files.items():
            (workspace.root / name).unlink() if text is None else workspace.write(name, text)
        workspace.git("add", "--all")
        return workspace, record

    yield change
    workspace.git("clean", "-xdfq")
    workspace.git("reset", "--hard", "-q")


def lines(text):
    """Each line is a statement, which ran unless it says otherwise."""

    def saying(word):
        return {number for number, line in enumerate(text.splitlines(), 1) if line and word in line}

    statements, excused = saying("") - saying("nocov"), saying("nobranch")
    branches = {(line, -1) for line in excused}
    return Lines(statements, statements - saying("missed"), saying("nocov"), excused, {}, branches, set(), set(), [])


def merged(workspace, folders=("src/a", "b/src")):
    """Files named gen_* are omitted, and those in unseen/ are left out without a word."""
    paths = (path for top in folders for path in sorted((workspace.root / top).rglob("*.py")))
    names = [str(path.relative_to(workspace.root)) for path in paths if "unseen" not in path.parts]
    found = {name: lines(workspace.read(name)) for name in names if "/gen_" not in name}
    files = {
        name: FileCounts(Ratio(len(file.executed), len(file.statements)), Ratio(), "") for name, file in found.items()
    }
    omitted = tuple(name for name in names if name not in found)
    words = workspace.read(".coveragerc").split()
    exclude, omit = (tuple(word for word in words if word.startswith(start)) for start in ("nocov", "gen_"))
    settings = {"b": Exclusions((), (), (), ()), ".": Exclusions(exclude, (), omit, ())}
    measured = Measured(files, {}, Ratio(), Ratio(), "", found.get, omitted, settings)
    return MergedCoverage(load(workspace.root), measured)


def patch(workspace, threshold=Fraction(50), selector="all", **options):
    coverage = merged(workspace, **options)
    table = coverage.workspace
    tests = [table.root / "src/a/checks"]
    return patch_gate(Change(table, None), threshold, Scope(plan(table, [selector])), coverage, tests)


NOT_CODE = ["notes.txt", ".ci/x.py", "docs/conf.py", "setup.py", "tools/new.py", "tests/helper.py", "b/tests/helper.py"]
NO_DOMAIN = "in no domain's sources. Add it to one, or to gates.not-sources"


@pytest.mark.parametrize(
    ("files", "passed", "rows"),
    [
        (dict.fromkeys([*NOT_CODE, "src/a/checks/unseen/x.py"], "new()\n"), True, []),
        ({"src/a/x.py": f"{CODE}new()\nmissed()\n"}, True, ["1 of 2 (50.00%); untested: 4"]),
        ({"src/a/x.py": f"{CODE}missed()\nnew()  # nocov\n"}, False, ["0 of 1 (0.00%); untested: 3; excluded: 4"]),
        ({"src/a/x.py": f"{CODE}\n"}, True, ["N/A, no statement changed"]),
        ({"src/a/gen_old.py": ""}, True, ["N/A, no line was added"]),
        ({"src/a/gen_old.py": "new()\n", ".coveragerc": "# gen_old*"}, True, ["N/A, omitted by coverage.py's"]),
        (
            {"src/a/gen_x.py": "new()\n", ".coveragerc": "gen_x*"},
            False,
            ['omitted, and this change adds the pattern "g'],
        ),
        ({"src/a/gen_x.py": "new()\n", "setup.cfg": "[other]"}, True, ["N/A, omitted"]),
        (
            {"src/a/z.py": "new()  # nocov\n", ".coveragerc": "nocov"},
            False,
            ["N/A, no statement changed; excluded: 1; th"],
        ),
        ({"b/src/z.py": "new()  # nocov\n", ".coveragerc": "nocov"}, True, ["N/A, no statement changed; excluded: 1"]),
        ({"src/a/unseen/z.py": "new()\n"}, False, ["not in the report"]),
        ({"script.py": "new()\n"}, False, [NO_DOMAIN]),
        ({"script.py": "new()\n", "src/a/z.py": "new()\n"}, True, [NO_DOMAIN, "1 of 1"]),
        ({"src/beside.py": "new()\n", "src/a/z.py": "new()\n"}, False, ["1 of 1", NO_DOMAIN]),
    ],
)
def test_what_a_change_counts_for(changed, files, passed, rows):
    gate = patch(changed(files)[0])

    reported = [text.partition(": ")[2] for _, text in gate.notes]
    assert (gate.passed, len(reported)) == (passed, len(rows)), reported
    assert all(map(str.startswith, reported, rows)), reported


def test_a_change_in_a_domain_that_did_not_run_fails(changed):
    workspace, _ = changed({"b/src/y.py": "new()\n", "src/a/z.py": "new()\n"})

    gate = patch(workspace, selector="a", folders=["src/a"])
    assert gate.passed is False
    assert gate.text.startswith("b/src/y.py changed, and this run did not measure that; of the rest, 1 of 1 ")
    assert "Select b too" in gate.notes[0][1]


def test_without_a_threshold_the_patch_is_only_reported(changed):
    workspace, _ = changed({"b/src/y.py": "new()\n", "src/a/z.py": "new()\n"})

    gate = patch(workspace, threshold=None)

    assert (gate.passed, gate.text.partition(";")[0]) == (None, "2 of 2 changed statements (100.00%)")


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"src/a/x.py": f"new()\n{CODE}", "b/src/y.py": None, "src/a/gen_old.py": "made()\r\n"}, []),
        ({"src/a/x.py": None, "b/src/x.py": CODE}, []),
        ({"src/a/x.py": f"{CODE}two()  # nocov\n"}, ["src/a/x.py has newly excluded code at 3: two() # nocov"]),
        ({"src/a/z.py": CODE}, ["src/a/z.py has newly excluded code at 2: two() # nocov"]),
        ({"src/a/z.py": "def stub(): ...  # nocov\n# nocov\nwhile True: one()  # nobranch\n"}, []),
        ({"src/a/z.py": "while True: one()  # nocov\n"}, ["src/a/z.py has newly excluded code at 1"]),
        ({"src/a/z.py": "if one(): two()  # nobranch\n"}, ["src/a/z.py has newly excluded code at 1"]),
        ({"src/a/gen_new.py": "made()\n"}, ["src/a/gen_new.py is newly omitted"]),
        ({"src/a/gen_new.py": "made()\n", ".gitignore": "gen_new.py"}, []),
        ({"src/a/gen_old.py": "more()\n"}, ["src/a/gen_old.py is omitted, and its content changed"]),
        ({".coveragerc": "nocov"}, ["the coverage.py settings in ./ have a new exclusion pattern: nocov"]),
        ({"pyproject.toml": f'{TABLE}coverage.scope = "loaded"'}, ["pyproject.toml: coverage.scope is now"]),
        (
            {"src/a/x.py": None, "tools/x.py": CODE, "b/src/y.py": None, "b/src/unseen/y.py": "other()\n"},
            ["b/src/y.py was moved to b/src/unseen/y.py", "src/a/x.py was moved to tools/x.py"],
        ),
    ],
)
def test_what_breaches_a_baseline(changed, files, found):
    workspace, record = changed(files)

    reported = list(breaches(record, merged(workspace), ["a", "b"]))

    assert len(reported) == len(found), reported
    assert all(map(str.startswith, reported, found)), reported


def test_only_documentation_may_change_after_a_record_was_taken(changed):
    allowed = ["README.md", "docs/picture.svg", "b/doc/notes.txt", "baseline.json", "coverage/index.html"]
    refused = ["docs/conf.py", "notes.txt", "src/a/README.md", "tests/a/unit/case.md"]
    workspace, record = changed(dict.fromkeys(allowed + refused, "new"))

    assert [problem.split()[0] for problem in history_problems(load(workspace.root), record)] == refused


def test_a_record_leaves_out_omitted_files_that_git_ignores(changed):
    workspace, record = changed({"src/a/gen_new.py": "made()\n", ".gitignore": "gen_new.py"})

    blob = workspace.git("rev-parse", "HEAD:src/a/gen_old.py").strip()
    assert take(merged(workspace), record.commit, None).omitted == {"src/a/gen_old.py": blob}


def test_an_omitted_file_that_git_keeps_in_another_form_is_recorded_by_its_bytes(changed):
    workspace, record = changed({})
    workspace.write("src/a/gen_old.py", "smudged()\n")

    blob = workspace.git("hash-object", "src/a/gen_old.py").strip()
    assert take(merged(workspace), record.commit, None).omitted == {"src/a/gen_old.py": blob}
