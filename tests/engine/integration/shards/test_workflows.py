import re
import shlex
import shutil
import subprocess
import tarfile
from importlib.metadata import distribution

import pytest
import yaml

from support.extras import needs
from support.shards.checkouts import monorepo
from support.workspace import REPOSITORY, Workspace

RELEASE = """
    [tool.tiercel.products.shop]
    owns = ["src/shop"]

    [tool.tiercel.deploys.dd-shop]
    product = "shop"
    clients = ["portal"]

    [tool.tiercel.clients.portal.docs]
    coverage = [{ id = "shop", label = "Shop", suite = "shop" }]
"""


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)[1]


def clone(origin, to):
    origin.git("clone", "--quiet", ".", to)
    return Workspace(to)


def run_job(checkout, job, keeps, shard="", **variables):
    """Its Tiercel commands go to a shell, in order. The folder `keeps` stands in for GitHub's cache and artifacts."""
    runs = []
    for step in yaml.safe_load(yaml.dump(job, width=999).replace("${{ matrix.shard }}", str(shard)))["steps"]:
        action, given = step.get("uses", "").partition("@")[0].removeprefix("actions/"), step.get("with", {})
        place = checkout.root / given.get("path", "")
        if step.get("run", "").startswith("tiercel "):
            runs.append(checkout.run("bash", "-ec", step["run"], env=variables))
            assert runs[-1].exit_code == 0
        elif step.get("run", "").startswith("tar "):
            assert checkout.run("bash", "-ec", step["run"]).exit_code == 0
        elif action in ("cache/save", "upload-artifact"):
            (shutil.copytree if place.is_dir() else shutil.copy)(place, keeps / given.get("name", "cache"))
        elif action == "cache":
            shutil.copytree(keeps / "cache", place)
        elif action == "download-artifact":
            for artifact in keeps.glob(given["pattern"]):
                shutil.copytree(artifact, place / artifact.name)
    return runs


def job_of(workspace, kind, name="tiercel"):
    return yaml.safe_load(workspace.read(f".github/workflows/{name}-{kind}.yml"))["jobs"]["tiercel"]


def test_init_writes_the_workflows_and_keeps_the_users_own(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.write(".github/workflows/tiercel-release.yml", "mine")
    workspace.commit()
    workspace.git("branch", "--move", "trunk")

    assert "Would add" in workspace.tiercel("init", "--github", "--dry-run").stdout
    assert len(workspace.contents(".github")) == 1
    run = workspace.tiercel("init", "--github")

    assert "your .github/workflows/tiercel-release.yml" in run.stdout
    assert workspace.read(".github/workflows/tiercel-release.yml") == "mine"
    assert 'branches: ["trunk"]' in workspace.read(".github/workflows/tiercel-main.yml")
    assert "paths" not in workspace.read(".github/workflows/tiercel-pull-request.yml")


@pytest.mark.slow
def test_a_tiercel_from_an_index_is_not_asked_for_by_name_and_a_sweep_gets_its_libraries(workspace, tmp_path):
    workspace.add_test("shop:e2e", "pass")
    workspace.table("""
        [tool.tiercel.services.api]
        command = ["serve", "{port}"]
        ready = "{port}"
        [tool.tiercel.projects."shop:e2e"]
        sweep = { service = "api", schema = "/openapi.json" }
    """)
    (record := tmp_path / "tiercel-0.1.0.dist-info").mkdir()  # as an installer leaves it, without direct_url.json
    (record / "METADATA").write_text(distribution("tiercel").read_text("METADATA"))

    run = workspace.tiercel("init", "--github", env={"PYTHONPATH": str(tmp_path)})

    install = job_of(workspace, "main")["steps"][2]
    assert install["env"] == {"TIERCEL_REQUIREMENT": "${{ vars.TIERCEL_REQUIREMENT }}"}
    assert "Set the repository variable" in run.stdout and "'schemathesis" in install["run"]


@pytest.mark.slow
def test_actionlint_passes_every_workflow(empty):
    needs("actionlint", shutil.which("actionlint"))
    inner = Workspace(empty.root / "a: #b").as_shop()
    inner.add_test("shop:unit", "pass")
    inner.table(RELEASE + '[tool.tiercel.domains.shop.env]\npython = ["3.10", "3.13"]')
    empty.write(".github/workflows/sharded.yml", example("ci.md", "yaml"))
    empty.commit()
    assert inner.tiercel("init", "--github").exit_code == 0

    linted = subprocess.run(["actionlint"], cwd=empty.root, capture_output=True, text=True)

    assert (linted.returncode, linted.stdout) == (0, "") and len(empty.contents(".github")) == 4
    job = job_of(empty, "release", "tiercel-a-b")
    assert job["defaults"]["run"]["working-directory"] == "a: #b"
    assert {"3.10", "3.13"} <= set(job["steps"][1]["with"]["python-version"].split())


def test_a_workflow_sets_up_the_pythons_that_the_packages_ask_for(empty):
    for name, more in (("old", ""), ("new", 'requires-python = ">=3.14"')):
        empty.write(f"{name}/pyproject.toml", f'[project]\nname = "{name}"\nversion = "1"\n{more}')
        empty.write(f"{name}/src/{name}/__init__.py")
        empty.write(f"{name}/tests/test_it.py", "def test_it(): pass")
    empty.write("old/.python-version", "3.10")
    empty.commit()

    empty.tiercel("init", "--github")

    assert {"3.10", "3.14"} <= set(job_of(empty, "main")["steps"][1]["with"]["python-version"].split())


@pytest.mark.slow
def test_the_workflows_commands_pass_in_order_on_clones(tmp_path):
    origin = monorepo(tmp_path / "origin")
    origin.table(RELEASE)
    origin.git("branch", "--move", "main")
    origin.tiercel("init", "--github")
    origin.commit()
    (keeps := tmp_path / "github").mkdir()

    run_job(clone(origin, tmp_path / "main"), job_of(origin, "main"), keeps)
    assert (keeps / "coverage/all/index.html").is_file() and (keeps / "coverage/lcov.info").is_file()

    branch = clone(origin, tmp_path / "branch")
    branch.add_file("shop:unit", "def test_more(): pass", "test_more.py")
    branch.commit()
    (changed,) = run_job(branch, job_of(origin, "pull-request"), keeps, GITHUB_BASE_REF="main")
    assert "Changed since origin/main" in changed.text and "Reused 5 of" in changed.text
    assert "levels.unit" in changed.text

    preflight, _ = run_job(clone(origin, tmp_path / "release"), job_of(origin, "release"), keeps)
    assert "statements passed" in preflight.text
    with tarfile.open(keeps / "dist") as archive:
        assert "./dd-shop/docs/coverage/shop/index.html" in archive.getnames()


@pytest.mark.slow
def test_the_manuals_examples_run(made, tmp_path):
    jobs = yaml.safe_load(example("ci.md", "yaml"))["jobs"]
    (keeps := tmp_path / "github").mkdir()
    for shard in jobs["shard"]["strategy"]["matrix"]["shard"]:
        run_job(clone(made.origin, tmp_path / f"shard-{shard}"), jobs["shard"], keeps, shard)
    run_job(checkout := clone(made.origin, tmp_path / "merge"), jobs["merge"], keeps)
    assert checkout.read("coverage/lcov.info") == made.lcov and "shop:e2e" in (keeps / "durations").read_text()

    checkout = clone(made.origin, tmp_path / "local")
    for line in example("shards.md", "sh").splitlines():
        assert checkout.run(*shlex.split(line)).exit_code == 0
    assert checkout.read("coverage/lcov.info") == made.lcov
