"""Tiercel's folders break nothing of the user's, and the user's files in them count like any others."""

import json
import os
import shutil

import pytest
import uv
from watchfiles import Change

from support.reuse import failed, ran, reasons
from tiercel.agent.observer.look import look
from tiercel.api import load
from tiercel.changes.saves import Saves
from tiercel.files import staging
from tiercel.release import clean as cleaning

OURS = '{"format": 2, "generator": "tiercel", "deploy": "web", "reports": [], "files": {"app.py": ""}}'
NAMED = '[project]\nname = "kiosk"\nversion = "1"\n'
FLAT = f'{NAMED}[build-system]\nrequires = ["setuptools"]\n'
TABLE = '[tool.tiercel]\ntests = "tests"\n'
USERS = ("dist/app.js", "coverage/notes.txt", "public/index.html", "allure-results/categories.json")


@pytest.mark.parametrize(
    ("files", "folder"),
    [
        ({"pyproject.toml": NAMED, "src/kiosk/__init__.py": ""}, "coverage"),
        ({"pyproject.toml": FLAT}, "htmlcov"),
        ({"pyproject.toml": FLAT + TABLE}, "htmlcov"),
        ({"pyproject.toml": f'{FLAT}[tool.tiercel.coverage]\ndir = "coverage"'}, "coverage"),
        ({"pyproject.toml": NAMED, "app/__init__.py": ""}, "htmlcov"),
        ({"pyproject.toml": FLAT, "htmlcov/index.html": "", "coverage-reports/a": ""}, "coverage-reports-2"),
        ({"pyproject.toml": FLAT, "htmlcov/index.html": "", "htmlcov/all/report.json": OURS}, "htmlcov"),
        ({"coverage/notes.md": ""}, "htmlcov"),
        ({"coverage/lcov.info": "", "coverage/coverage-final.json": ""}, "htmlcov"),
        ({"coverage/old/report.json": "{}"}, "htmlcov"),
        ({"coverage/notes.md": "", "coverage/all/report.json": OURS}, "coverage"),
        ({"coverage/baseline.json": "", "coverage/.gitkeep": ""}, "coverage"),
        ({"htmlcov/all/report.json": OURS}, "htmlcov"),
        ({"pyproject.toml": TABLE, "coverage/notes.md": ""}, "coverage"),
        ({"pyproject.toml": TABLE, "coverage/lcov.info": ""}, "coverage"),
        ({"pyproject.toml": TABLE, "coverage/lcov.info": "", "coverage/all/report.json": OURS}, "coverage"),
        ({"coverage/.coverage": "", "htmlcov/.coverage": ""}, "coverage-reports"),
        ({"pyproject.toml": TABLE, "coverage/plans/rates.py": ""}, "htmlcov"),
        ({"pyproject.toml": TABLE, "coverage": ""}, "htmlcov"),
        ({"coverage.py": ""}, "htmlcov"),
        ({"src/coverage/__init__.py": ""}, "htmlcov"),
    ],
)
def test_the_reports_folder(empty, files, folder):
    for name, text in ({"tests/test_it.py": ""} | files).items():
        empty.write(name, text)

    assert load(empty.root).coverage_dir == empty.root / folder


def test_a_tracked_file_that_comes_to_lie_beside_the_reports_moves_them_unless_they_are_tracked_too(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.git("init", "--quiet")
    os.utime(workspace.write("coverage/all/report.json", OURS), (1, 1))
    workspace.write("coverage/lcov.info")

    for added, folder in (("tests", "coverage"), ("coverage/lcov.info", "htmlcov"), ("coverage/all", "coverage")):
        workspace.git("add", "--force", added)
        assert load(workspace.root).coverage_dir == workspace.root / folder


@pytest.mark.slow
def test_a_run_with_a_configuration_leaves_a_tracked_report_as_it_is(workspace):
    workspace.add_test("shop:unit", "assert discount(True)")
    theirs = workspace.write("coverage/lcov.info", "SF:app.js")
    before = theirs.read_text()
    workspace.git("init", "--quiet")
    workspace.git("add", "coverage")

    assert workspace.tiercel("test", "--env", "current").exit_code == 0
    assert theirs.read_text() == before and "shop" in workspace.read("htmlcov/lcov.info")


def test_a_site_goes_where_setuptools_takes_it_for_no_package(empty):
    empty.write("tests/test_it.py")
    for start, folder in ((FLAT, "public-docs"), ("", "public")):
        empty.write("pyproject.toml", f"{start}[tool.tiercel.clients.web]")
        assert load(empty.root).site_dir("web") == empty.root / folder / "web/docs"


@pytest.mark.slow
def test_a_flat_package_with_no_configuration_builds_after_a_run_and_its_next_run_is_reused(empty, tmp_path):
    empty.write("pyproject.toml", FLAT)
    empty.write("kiosk/__init__.py", "X = 1")
    empty.write("tests/test_it.py", "def test_it(): import kiosk")

    runs = [empty.tiercel("test") for _ in range(2)]

    assert [(run.exit_code, len(ran(run)), "Warning" in run.stdout) for run in runs] == [(0, 1, False), (0, 0, False)]
    assert [path.parts[-3] for path in empty.root.glob("*/all/report.json")] == ["htmlcov"]
    assert empty.run(uv.find_uv_bin(), "build", "--wheel", "-o", tmp_path / "built").exit_code == 0


@pytest.fixture
def shared(workspace):
    """Nothing is ignored, and each of Tiercel's folders holds a tracked file of the user's."""
    workspace.add_file("shop:unit", "def test_it(): pass", "test_apart.py")
    workspace.git("init", "--quiet")
    workspace.write(".gitignore", "__pycache__/")
    workspace.write("allure-results/.tiercel", OURS)
    for name in USERS:
        workspace.write(name, "1")
    workspace.commit()
    for name in ("dist/web/tiercel-manifest.json", "dist/web/app.py"):
        workspace.write(name, OURS)
    return workspace


def changed(workspace):
    return workspace.tiercel("test", "--changed", "--print").stdout.strip()


@pytest.mark.slow
def test_the_users_files_count_for_changed_and_resume_and_what_tiercel_wrote_does_not(shared):
    asked = ("--junit", "coverage/junit.xml", "--coverage-report", "cobertura:coverage/c.xml", "--allure")
    assert shared.tiercel("test", *asked).exit_code == 0
    assert changed(shared) == "none"
    assert shared.tiercel("test", "--resume").exit_code == 0

    for name in USERS:
        shared.write(name, "2")
        assert changed(shared) == "all"
        assert shared.tiercel("test", "--resume").is_refusal(name)
        shared.write(name, "1")
    shutil.rmtree(shared.root / "dist")
    assert changed(shared) == "all"


def test_a_shard_that_saw_another_version_of_a_users_file_is_not_merged(shared):
    shard = shared.tiercel("test", "--shard", "1/1")
    shared.write("dist/app.js", "2")

    merge = shared.tiercel("merge", shard.folder)

    assert merge.exit_code != 0 and "dist/app.js" in merge.text


def test_a_tracked_file_in_dist_counts_and_so_does_an_artifact_that_is_committed(shared):
    assert changed(shared) == "none"
    shared.write("dist/app.js", "2")
    assert changed(shared) == "all"

    shared.commit()
    shared.write("dist/web/app.py", "edited")

    assert changed(shared) == "all"


def test_the_users_files_count_for_reuse_however_a_test_comes_by_them(shared):
    shared.table('[tool.tiercel.projects."shop:contract"]\ninputs = ["dist/*.js"]')
    shared.add_file("shop:contract", "def test_it(): pass", "test_inputs.py")
    bodies = {
        "reads": "assert Path('dist/app.js').read_text() == '1'",
        "globs": "assert len([*Path().glob('c*/*.txt')]) == 1",
        "native": "import sqlite3; sqlite3.connect(':memory:').close()",
    }
    for name, body in bodies.items():
        shared.add_file("shop:unit", f"def test_it(): {body}", f"test_{name}.py")
    shared.tiercel("test")
    assert reasons(shared) == {}

    shared.write("dist/app.js", "2")
    shared.write("coverage/more.txt")
    run = shared.tiercel("test")

    assert (ran(run), failed(run)) == ({"inputs", *bodies}, {"reads", "globs"})


def test_a_listing_is_the_same_while_a_report_is_being_made(tmp_path):
    (reports := tmp_path / "coverage").mkdir()
    with staging(reports, tmp_path / "guard"):
        assert look("list", str(reports), ()) == "listed"


def test_the_users_files_are_saves_to_a_watcher_that_began_before_they_were_there(workspace):
    workspace.add_test("shop:unit", "pass")
    saves = Saves(load(workspace.root), ())
    ours = [workspace.write(name, OURS) for name in ("coverage/all/report.json", "coverage/lcov.info")]
    assert saves.while_idle((Change.added, str(path)) for path in (*ours, workspace.root / "coverage")) == set()

    assert saves.while_idle([(Change.added, str(workspace.write(name))) for name in USERS]) == set(USERS)


def test_configured_globs_reach_the_users_files_but_no_artifact(shared):
    shared.write("dist/tool/app.py")
    shared.write("pyproject.toml", '[tool.tiercel]\nexclude = ["dist/*/app.py"]')

    assert load(shared.root).exclude == (shared.root / "dist/tool/app.py",)


def test_the_users_python_is_measured_where_a_source_holds_it_and_an_artifacts_is_not(empty):
    empty.write("pyproject.toml", '[tool.tiercel.domains.kiosk]\nsources = ["."]')
    empty.write("tests/kiosk/unit/test_it.py", "def test_it(): pass")
    empty.write("dist/web/tiercel-manifest.json", OURS)
    for name in ("app.py", "dist/normal.py", "dist/web/app.py"):
        empty.write(name, "X = 1")

    assert empty.tiercel("test", "--env", "current").exit_code == 0
    assert set(json.loads(empty.read("coverage/all/report.json"))["files"]) == {"app.py", "dist/normal.py"}


def test_clean_removes_none_of_the_users_files(shared):
    for name in ("coverage/all/report.json", "coverage/kept/report.json", "coverage/lcov.info"):
        shared.write(name, OURS)
    shared.git("add", "coverage/kept")
    workspace = load(shared.root)

    assert cleaning.reports(workspace, ["all"]) == [shared.root / "coverage/all"]
    assert cleaning.artifacts(workspace, ["web"]) == [shared.root / "dist/web"]
    shared.write("dist/web/notes.txt")
    assert cleaning.artifacts(workspace, ["web"]) == []
