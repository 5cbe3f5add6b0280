"""`tiercel build` without publishing: what an artifact holds, and what stops a build."""

import hashlib
import json
import os
import resource
import shutil
import signal

import pytest

from support.release.trees import copied
from support.workspace import Workspace, wait_until

DEPLOYS = """
[tool.tiercel.deploys.web]
clients = ["portal", "admin"]
[tool.tiercel.deploys.api]
clients = ["admin"]
[tool.tiercel.clients.portal.docs]
coverage = [{ id = "store", suite = "shop" }, { id = "js", path = "js" }]
[tool.tiercel.clients.admin.docs]
coverage = [{ id = "back", label = "Back office", suite = "shop" }]
"""


@pytest.fixture
def shop(workspace, tmp_path):
    workspace.table(DEPLOYS)
    workspace.write(".tiercel/.gitignore", "*")
    workspace.add_test("shop:unit", "open('.tiercel/ran', 'a').write('x'); assert checkout() == 'paid'", "pass")
    workspace.write("run.sh", "true").chmod(0o755)
    (tmp_path / "private.txt").write_text("private")
    (workspace.root / "outside").symlink_to(tmp_path)
    (workspace.root / "through").symlink_to("outside/private.txt")
    (workspace.root / "inside").symlink_to("run.sh")
    workspace.commit()
    return workspace


@pytest.mark.slow
def test_a_tracked_file_that_a_test_writes_again_unchanged_does_not_stop_the_build(shop):
    shop.add_test("shop:e2e", "Path('run.sh').write_bytes(Path('run.sh').read_bytes())")
    shop.commit()
    written = (shop.root / "run.sh").stat().st_mtime_ns

    assert shop.run("build", "api", "--coverage").exit_code == 0
    assert (shop.root / "run.sh").stat().st_mtime_ns > written
    assert shop.read("dist/api/run.sh") == shop.read("run.sh")


def test_a_build_tests_each_suite_once_and_ships_the_tracked_tree_with_its_reports(shop, tmp_path):
    shop.write("notes.txt", "untracked")
    shop.write("js/coverage/lcov-report/index.html", "theirs")
    shop.write("js/coverage/lcov-report/.gitignore", "*")

    built = shop.run("build", "web,api", "--coverage")

    assert (built.exit_code, shop.read(".tiercel/ran")) == (0, "x")
    manifest = json.loads(shop.read("dist/web/tiercel-manifest.json"))
    reports = {name for name in manifest["files"] if name.startswith("docs/coverage/")}
    assert manifest["files"].keys() - reports == set(shop.git("ls-files").split()) - {"outside", "through"}
    assert "outside is left out: it is a link that leads out of the tree" in built.stdout
    assert shop.contents("dist/web/docs/coverage/store") == shop.contents("coverage/shop")
    assert shop.contents("dist/web/docs/coverage/js") == {"index.html": b"theirs"}
    assert manifest["files"]["run.sh"] == hashlib.sha256(b"true").hexdigest()
    assert (shop.root / "dist/web/run.sh").stat().st_mode & 0o100 and (shop.root / "dist/web/inside").is_symlink()

    first = shop.contents("dist/api")
    shop.write("dist/api/src/shop/__init__.py", first["src/shop/__init__.py"].decode().replace("paid", "owed"))
    again = shop.tiercel("build", "api", "--no-coverage")
    assert (again.exit_code, shop.read(".tiercel/ran"), shop.contents("dist/api")) == (0, "x", first)
    assert "the report" not in again.stdout

    elsewhere = copied(shop.root, tmp_path / "elsewhere")
    shutil.rmtree(elsewhere.root / "dist")
    elsewhere.git("commit", "--amend", "--message", "Another history")
    elsewhere.run("build", "api", env={"TZ": "Asia/Tokyo"}, umask=0o077)
    assert elsewhere.contents("dist/api") == first
    assert (elsewhere.root / "dist/api/pyproject.toml").stat().st_mode & 0o777 == 0o644


def test_a_missing_report_is_left_out_with_a_warning(shop):
    missing = shop.run("build", "api")
    assert missing.exit_code == 0 and "left out" in missing.stdout and "tiercel test shop" in missing.stdout
    assert not (shop.root / "dist/api/docs").exists() and shop.read("dist/.gitignore") == "*\n"


def test_a_stale_report_from_a_failed_run_is_bundled_with_both_warnings(shop):
    shop.tiercel("test", "shop", env={"COVERAGE_MIN": "100"})
    shop.write("src/shop/new.py", "x = 1")
    reused = shop.run("build", "api")

    assert "from a failed run" in reused.stdout and "from other sources" in reused.stdout


@pytest.mark.parametrize("cause", ["failure", pytest.param("gate", marks=pytest.mark.slow)])
def test_a_failed_test_or_gate_keeps_the_last_artifact_despite_lenient_variables(shop, cause):
    shop.write("dodo.py", "from tiercel.doit import *")
    assert shop.run("doit", "build:api").exit_code == 0
    last = shop.contents("dist")
    if cause == "gate":
        shop.table("[tool.tiercel.gates]\nstatements = 99")
    else:
        shop.write("src/shop/__init__.py", "def checkout(): pass")

    stopped = shop.run("build", "api", "--coverage", env={"COVERAGE_MIN": "0", "PYTEST_ADDOPTS": "-k test_b"})

    assert stopped.exit_code == 1 and "The build stopped" in stopped.stderr
    assert shop.contents("dist") == last and "api/docs/coverage/back/index.html" in last


def test_what_cannot_be_built_is_refused_before_any_test(shop):
    assert shop.run("build", "wbe").is_refusal('Did you mean "web"?')
    shop.write("dist/api/mine.txt", "mine")
    assert shop.run("build", "api", "--coverage").is_refusal("dist/api", "did not make it")
    shop.write("src/shop/forgotten.py")
    assert shop.run("build", "web", "--coverage").is_refusal("src/shop/forgotten.py")
    assert shop.run("build", "web", "--footprint", "ci").is_refusal("--footprint is for the tests")
    assert not (shop.root / ".tiercel/ran").exists()
    assert shop.contents("dist") == {"api/mine.txt": b"mine"}


def test_a_file_that_git_encrypts_ships_encrypted_and_is_quoted_nowhere(shop):
    shop.git("config", "filter.crypt.clean", "tr a-z n-za-m")
    shop.write(".gitattributes", "keys.* filter=crypt")
    shop.write("src/shop/keys.py", "hunter = 2").chmod(0o755)
    shop.commit()

    assert "src/shop/keys.py as staged in git" in shop.run("build", "api", "--coverage").stdout

    assert shop.read("dist/api/src/shop/keys.py") == "uhagre = 2"
    assert os.access(shop.root / "dist/api/src/shop/keys.py", os.X_OK)
    assert [name for name, content in shop.contents("dist").items() if b"hunter" in content] == []


def test_an_ignored_source_that_the_tests_need_stops_the_build(shop):
    shop.write(".git/info/exclude", "local*.py\n_version.py")
    for name in ("local_keys", "local_unused", "_version"):
        shop.write(f"src/shop/{name}.py", "x = 1")
    shop.add_test("shop:e2e", "import shop.local_keys, shop._version")
    shop.commit()

    assert shop.run("build", "api", "--coverage").is_refusal("ran src/shop/local_keys.py, which git ignores")
    assert not (shop.root / "dist").exists()

    assert shop.run("build", "api").exit_code == 0
    assert not any(b"local_" in content for name, content in shop.contents("dist/api/docs").items())


def test_git_add_in_an_artifact_takes_its_reports_despite_the_trees_gitignore(shop):
    shop.write(".gitignore", "dist\ncoverage/\n*.html\n*.json")
    shop.write("docs/.gitignore", "coverage")
    shop.write("js/coverage/index.html", "theirs")
    shop.commit()
    shop.run("build", "web")

    artifact = Workspace(shop.root / "dist/web")
    artifact.git("init", "--quiet")
    artifact.git("add", "--all")

    assert {"docs/coverage/js/index.html", "tiercel-manifest.json"} <= set(artifact.git("ls-files").split())
    assert shop.run("build", "web").is_refusal("dist/web has a .git") and (artifact.root / ".git").is_dir()


def test_a_failed_write_leaves_the_last_artifact(shop):
    shop.run("build", "api")
    last = shop.contents("dist")
    shop.write("large.bin", "x" * 300_000)
    shop.commit()

    full = shop.run("build", "api", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))

    assert full.is_refusal("large.bin", "File too large")
    assert shop.contents("dist") == last


@pytest.mark.slow
def test_a_kill_or_an_edit_while_the_tests_run_leaves_the_last_artifact(shop):
    shop.run("build", "api")
    last = shop.contents("dist")
    waits = "Path('.tiercel/waiting').touch()\nwhile Path('.tiercel/waiting').exists(): time.sleep(0.02)"
    shop.add_test("shop:e2e", waits)
    shop.commit()
    waiting = shop.root / ".tiercel/waiting"

    edited = shop.start("build", "api", "--coverage")
    wait_until(waiting.exists)
    shop.write("run.sh", "false")
    waiting.unlink()
    assert "run.sh changed while the tests ran" in edited.wait().stderr

    killed = shop.start("build", "api", "--coverage")
    wait_until(waiting.exists)
    os.killpg(killed.process.pid, signal.SIGKILL)
    killed.wait()
    wait_until(lambda: not shop.survivors())
    assert shop.contents("dist") == last
