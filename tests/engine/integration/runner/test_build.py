import hashlib
import json

import pytest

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
def shop(workspace):
    workspace.table(DEPLOYS)
    workspace.add_test("shop:unit", "open('.tiercel/ran', 'a').write('x'); assert checkout() == 'paid'", "pass")
    workspace.write("run.sh", "true").chmod(0o755)
    (workspace.root / "outside").symlink_to("/etc")
    workspace.commit()
    return workspace


def test_a_build_tests_each_suite_once_and_ships_the_tracked_tree_with_its_reports(shop):
    shop.write("notes.txt", "untracked")
    shop.write("js/coverage/lcov-report/index.html", "theirs")
    shop.write("js/coverage/lcov-report/.gitignore", "*")

    built = shop.run("build", "web,api", "--coverage")

    assert (built.exit_code, shop.read(".tiercel/ran")) == (0, "x")
    manifest = json.loads(shop.read("dist/web/tiercel-manifest.json"))
    reports = {name for name in manifest["files"] if name.startswith("docs/coverage/")}
    assert manifest["files"].keys() - reports == set(shop.git("ls-files").split())
    assert shop.contents("dist/web/docs/coverage/store") == shop.contents("coverage/shop")
    assert shop.contents("dist/web/docs/coverage/js") == {"index.html": b"theirs"}
    assert manifest["files"]["run.sh"] == hashlib.sha256(b"true").hexdigest()
    assert (shop.root / "dist/web/run.sh").stat().st_mode & 0o100 and (shop.root / "dist/web/outside").is_symlink()

    first = shop.contents("dist/api")
    again = shop.tiercel("build", "api", "--no-coverage")
    assert (again.exit_code, shop.read(".tiercel/ran"), shop.contents("dist/api")) == (0, "x", first)
    assert "Warning" not in again.stdout


def test_a_missing_stale_or_failed_report_is_named(shop):
    missing = shop.run("build", "api")
    assert missing.exit_code == 0 and "left out" in missing.stdout and "tiercel test shop" in missing.stdout
    assert not (shop.root / "dist/api/docs").exists()

    shop.tiercel("test", "shop", env={"COVERAGE_MIN": "100"})
    shop.write("src/shop/new.py", "x = 1")
    reused = shop.run("build", "api")

    assert "from a failed run" in reused.stdout and "from other sources" in reused.stdout


@pytest.mark.parametrize("harm", ["failure", "gate"])
def test_a_failure_or_a_missed_gate_leaves_the_last_artifact_whatever_the_variables_say(shop, harm):
    shop.write("dodo.py", "from tiercel.doit import *")
    assert shop.run("doit", "build:api").exit_code == 0
    last = shop.contents("dist")
    if harm == "gate":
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
    assert not (shop.root / ".tiercel/ran").exists()
    assert shop.contents("dist") == {"api/mine.txt": b"mine"}


def test_an_ignored_source_that_the_tests_need_stops_the_build(shop):
    shop.write(".git/info/exclude", "local*.py\n_version.py")
    for name in ("local_keys", "local_unused", "_version"):
        shop.write(f"src/shop/{name}.py", "x = 1")
    shop.add_test("shop:e2e", "import shop.local_keys, shop._version")
    shop.commit()

    assert shop.run("build", "api", "--coverage").is_refusal("ran src/shop/local_keys.py, which git ignores")
    assert not (shop.root / "dist").exists()
