"""A merge through the cache gives what one from scratch gives, and does only the work that is new."""

import os
import random
import shutil

import pytest

from support.merge.history import History
from support.merge.samples import PLUGIN
from tiercel.coverage.measured import Region
from tiercel.errors import EvidenceError, TiercelError
from tiercel.evidence.arcs import Arcs
from tiercel.ratio import Ratio
from tiercel.store import Store

SIGN = "def sign(x):\n    if x < 0:\n        return -1\n    return 1\n"
POSITIVE = {(-1, 1), (1, -1), (-1, 2), (2, 4), (4, -1)}
NEGATIVE = {(-1, 1), (1, -1), (-1, 2), (2, 3), (3, -1)}
ANALYST = ["analyst"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = History(tmp_path / "one", monkeypatch)
    project.write({"src/a.py": SIGN, "src/b.py": SIGN})
    return project


def test_an_unchanged_merge_starts_and_draws_nothing(project):
    project.write({"src/broken.py": "def", "src/script": SIGN, ".coveragerc": "[report]\nignore_errors = true"})
    data = project.session({"src/a.py": POSITIVE, "src/script": NEGATIVE})
    first = project.again(data)
    assert (first.processes, first.drawn) == (ANALYST, ["src/a.py", "src/b.py", "src/script"])
    expected = first.whole
    (first.folder / "html/index.html").write_text("a user's edit")
    os.utime(project.root / "src/a.py", (0, 0))

    unchanged = project.again(project.session({"src/a.py": {(-1, 1), (2, 4)}}), data)

    assert (unchanged.processes, unchanged.drawn, unchanged.whole) == ([], [], expected)


def test_new_arcs_have_only_their_file_drawn(project):
    project.again()

    outcome = project.again(project.session({"src/b.py": POSITIVE}))

    assert (outcome.processes, outcome.drawn) == ([], ["src/b.py"])


def test_an_edit_has_only_its_file_analysed_and_drawn(project):
    project.again()
    before = len(project.values())
    project.write({"src/b.py": SIGN + "x = 1\n"})

    outcome = project.again()

    assert (outcome.processes, outcome.drawn) == (ANALYST, ["src/b.py"])
    assert len(project.values()) == before + 2  # its facts and its part


def test_a_fresh_merge_fills_the_cache_and_does_not_read_it(project):
    project.again(reads=False)

    assert [project.again(reads=reads).drawn for reads in (True, False)] == [[], ["src/a.py", "src/b.py"]]


def test_a_cache_serves_another_checkout_whose_path_the_patterns_may_match(project, tmp_path, monkeypatch):
    settings = (
        "[run]\nomit = src/b.py, */vendored/**/a.py\n[paths]\ns =\n src\n */site-packages\n[html]\nextra_css = x.css"
    )
    project.write({".coveragerc": settings, "x.css": "b {}"})
    data = project.session({"src/a.py": POSITIVE})
    first = project.again(data)

    def elsewhere(name):
        other = History(tmp_path / name, monkeypatch)
        shutil.copytree(project.root, other.root, dirs_exist_ok=True)
        shutil.copytree(project.store, other.store)
        return other, other.again(data)

    other, second = elsewhere("two [2]")
    assert (second.processes, second.drawn, second.database_names) == ([], [], [str(other.root / "src/a.py")])
    assert second.whole == other.again(data, stored=False).whole
    assert first.measured.omitted == second.measured.omitted == ("src/b.py",)
    (data_file,) = (value for value in project.values() if str(tmp_path).encode() in value.read_bytes())
    assert b"SQLite" in data_file.read_bytes()
    assert elsewhere("vendored")[1].measured.omitted == ("src/a.py", "src/b.py")


def test_the_data_file_follows_the_workspace_s_relative_files(project):
    project.write({"setup.cfg": "[coverage:run]\nrelative_files = true"})
    project.again()

    unchanged = project.again()

    assert (unchanged.processes, sorted(unchanged.database_names)) == ([], ["src/a.py", "src/b.py"])


def test_variables_count_and_are_not_cached(project):
    project.write({".coveragerc": "[html]\ntitle = ${HEADING-none}\n[report]\nexclude_also = ${MARK-never}"})
    project.again()
    project.environ |= {"HEADING": "hunter2", "MARK": "hunter3|return 1"}

    for _ in range(2):
        outcome = project.again()
        assert "hunter2" in (outcome.folder / "html/index.html").read_text()
        assert outcome.measured.statements == Ratio(0, 6)
    assert not any(b"hunter" in value.read_bytes() for value in project.values())


def test_a_plugin_is_always_asked_again(project):
    plugin = """
        import coverage
        class Excluder(coverage.CoveragePlugin):
            def configure(self, config):
                config.set_option("report:exclude_lines", [open("word").read()])
        def coverage_init(registry, options):
            registry.add_configurer(Excluder())
    """
    project.write({".coveragerc": "[run]\nplugins = excluder", "excluder.py": plugin})

    for word, excluded in ("return 1", {4}), ("return -1", {3}):
        project.write({"word": word})
        assert project.again().measured.lines("src/a.py").excluded == excluded


def test_another_coverage_py_is_noticed(project):
    project.again()
    project.write({"old/coverage.py": "__version__, version_info = '7.5.4', (7, 5, 4)"})
    project.environ["PYTHONPATH"] = str(project.root / "old")

    with pytest.raises(TiercelError, match=r"has 7\.5\. "):
        project.again()


def test_the_guards_hold_when_everything_is_cached(project):
    project.again()
    source = project.root / "src/a.py"
    status = source.stat()

    def edit_unseen():
        source.write_text(SIGN.replace("<", ">"))
        os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))

    changes = {"added": (project.root / "src/c.py").touch, "edited": edit_unseen, "removed": source.unlink}
    for how, change in changes.items():
        with project.merge(store=Store(project.store)) as merge, pytest.raises(EvidenceError, match=f"was {how}"):
            change()
            merge.finish(project.out)
        (project.root / "src/c.py").unlink(missing_ok=True)
        project.write({"src/a.py": SIGN})


def test_damaged_arcs_are_named(project):
    cut, odd, gone = project.session({"src/a.py": POSITIVE}), project.portable(Arcs({"a": [b"1"]})), project.session({})
    cut.write_bytes(cut.read_bytes()[:-3])
    gone.unlink()

    for data in cut, odd, gone:
        with pytest.raises(EvidenceError, match=data.name):
            project.again(data)


def test_lines_labels_and_exclusions(project):
    source = """
        def f(x):
            if (x and
                    x > 1):
                return 1
            if x:  # pragma: no branch
                return 2
            return 3  # quiet
    """
    omit = f"{project.root}/src/gen.py, /elsewhere/*, */old.py"
    project.write(
        {"src/b.py": source, "src/gen.py": "", ".coveragerc": f"[report]\nexclude_lines = quiet\nomit = {omit}"}
    )
    unit = project.session({"src/a.py": POSITIVE, "src/b.py": {(-1, 1), (-1, 2), (2, 3), (3, 4)}}), {"label": "unit"}

    measured = project.again(unit, project.session({"src/a.py": NEGATIVE})).measured

    lines = measured.lines("src/b.py")
    assert (lines.statements, lines.executed, lines.excluded, lines.no_branch) == ({1, 2, 4, 5, 6}, {1, 2, 4}, {7}, {5})
    assert (lines.first_lines, lines.regions) == ({2: 2, 3: 2}, [Region("function", "f", 1, {2, 3, 4, 5, 6, 7})])
    assert (lines.branches, lines.taken, lines.missed) == ({(2, 4), (2, 5)}, {(2, 4)}, {(2, 5)})
    whole, part = measured.files, measured.labelled["unit"]
    assert (whole["src/a.py"].branches, part["src/a.py"].branches) == (Ratio(2, 2), Ratio(1, 2))
    assert (whole["src/a.py"].digest != part["src/a.py"].digest, whole["src/b.py"]) == (True, part["src/b.py"])
    assert measured.omitted == ("src/gen.py",)
    assert (measured.exclusions["."].exclude, measured.exclusions["."].omit) == (("quiet",), ("src/gen.py", "*/old.py"))


SETTINGS = {
    "run": ["omit = src/a.py", "relative_files = true", "branch = true"],
    "report": [
        "exclude_also = return -1", "partial_branches = x < 0", "precision = 2", "show_missing = true",
        "skip_covered = true", "skip_empty = true", "sort = -cover", "fail_under = 40", "include = src/[abc].py",
    ],
    "html": ["title = Other", "extra_css = x.css", "skip_covered = true"],
    "json": ["pretty_print = true"],
    "lcov": ["line_checksums = true"],
}  # fmt: skip


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 7))])
def test_any_history_ends_as_a_merge_from_scratch_does(project, seed):
    chance = random.Random(seed)
    names = [f"src/{name}.py" for name in "abcd"]
    ran, chosen = {}, {"extra_css = x.css"}

    def source():
        project.write({chance.choice(names): chance.choice([SIGN, SIGN + "y = 1\n", "# moved\n" + SIGN, ""])})

    def removal():
        (project.root / chance.choice(names)).unlink(missing_ok=True)

    def arcs():
        ran[chance.choice(names)] = chance.choice([POSITIVE, NEGATIVE, POSITIVE | NEGATIVE, set()])

    def settings():
        chosen.symmetric_difference_update(chance.sample([line for lines in SETTINGS.values() for line in lines], 2))
        sections = ([f"[{section}]", *sorted(chosen.intersection(lines))] for section, lines in SETTINGS.items())
        project.write({".coveragerc": "\n".join(map("\n".join, sections))})

    def style():
        project.write({"x.css": f"b {{ order: {chance.random()} }}"})

    def damage():
        for value in chance.sample(project.values(), len(project.values()) * 2 // 3):
            content = bytearray(value.read_bytes() or b".")
            content[chance.randrange(len(content))] ^= 1
            chance.choice([value.unlink, lambda: value.write_bytes(content), lambda: value.write_bytes(b"")])()  # noqa: B023

    style(), arcs(), settings()
    project.again(project.session(ran))
    changes = [source, removal, arcs, arcs, settings, settings, style, damage]
    for change in chance.sample(changes, len(changes)):
        change()
        data = project.session(ran)
        expected = project.again(data, stored=False).whole
        assert project.again(data).whole == expected, change.__name__
        unchanged = project.again(data)
        assert (unchanged.processes, unchanged.whole) == ([], expected), change.__name__


def spoil_facts_and_parts(project):
    for value in project.values():
        if b" sign(x)" in value.read_bytes() or b"SF:src" in value.read_bytes():
            value.write_bytes(value.read_bytes()[:-1])


def test_facts_that_prove_damaged_only_at_the_end_are_made_again(project):
    data = project.session({"src/a.py": POSITIVE})
    expected = project.again(data).whole
    spoil_facts_and_parts(project)

    outcome = project.again(data)

    assert (outcome.processes, outcome.whole) == (ANALYST, expected)


def test_settings_edited_during_a_run_leave_no_wrong_facts_behind(project):
    project.again()
    spoil_facts_and_parts(project)  # so the sources are analysed only at the end
    with project.merge(store=Store(project.store)) as merge:
        project.write({".coveragerc": "[report]\nexclude_also = return"})
        merge.finish(project.out)
    (project.root / ".coveragerc").unlink()

    assert project.again().whole == project.again(stored=False).whole


def test_a_plugin_s_files_are_kept_and_labelled(project):
    project.write({".coveragerc": "[run]\nplugins = templates", "templates.py": PLUGIN, "src/t.tpl": "x = 1\n# 2\n"})
    data, kept = project.collect("import runpy, os; runpy.run_path(os.path.abspath('src/t.tpl'))"), []
    idle = project.session({}), {"label": "idle"}

    first = project.again((data, {"keep": kept.append}), idle)

    counts = first.measured.files, first.measured.labelled["idle"]
    assert [files["src/t.tpl"].statements.covered for files in counts] == [1, 0]
    assert project.again(project.portable(*kept), idle).whole == first.whole
