"""No output that ships is made from a withheld product's files."""

import json
import sys
import zipfile

import pytest

from support.release.marks import MARK, Releases, marked, unpacked
from support.release.trees import SECRET, copied, edit_config, needs_site, with_a_product

CURRENT = ("--env", "current")
observed = pytest.mark.skipif(sys.platform != "linux", reason="only Linux's kernel tells what a task reads")


def secrets(workspace, deploy):
    return [name for name, content in unpacked(workspace.contents(f"dist/{deploy}")) if SECRET.encode() in content]


def needing(workspace, deploy, *tasks):
    edit_config(workspace, f"deploys.{deploy}]\n", f"deploys.{deploy}]\nneeds = {list(tasks)}\n")


@observed
@pytest.mark.slow
def test_a_wheel_of_the_whole_workspace_has_no_withheld_module_whatever_earlier_builds_left(workspace):
    workspace.table('[project]\nname = "tiercel-test-shop"\nversion = "1"\n[tool.tiercel.tasks.wheel]')
    workspace.table('command = ["uv", "build", "--wheel", "--out-dir", "wheels"]\noutputs = ["wheels"]')
    with_a_product(workspace)
    needing(workspace, "core", "wheel")
    needing(workspace, "game", "wheel")
    wheel = "wheels/tiercel_test_shop-1-py3-none-any.whl"
    assert workspace.tiercel("run", "wheel").exit_code == 0
    assert SECRET in workspace.read("build/lib/game/__init__.py")

    assert workspace.tiercel("build", "game,core").exit_code == 0

    def modules(deploy):
        with zipfile.ZipFile(workspace.root / "dist" / deploy / wheel) as archive:
            return [name for name in sorted(archive.namelist()) if name.endswith(".py")]

    assert (modules("core"), modules("game")) == (["shop/__init__.py"], ["game/__init__.py", "shop/__init__.py"])
    assert secrets(workspace, "core") == [] and f"{wheel}/game/__init__.py" in secrets(workspace, "game")


@observed
@pytest.mark.slow
def test_a_generated_source_is_made_again_without_the_product_and_its_report_page_is_left_out(workspace):
    workspace.table('needs = ["gen"]')  # the domain's is the last table
    script = "cd src; for name in shop game; do test ! -d $name || cp $name/__init__.py shop/gen/of_$name.py; done"
    workspace.add_task("gen", f"{script}; cat shop/gen/of_* > shop/gen/all.py", outputs=["src/shop/gen/"])
    workspace.write("src/shop/gen/__init__.py")
    workspace.add_test("shop:unit", "import shop.gen.all, shop.gen.of_shop")
    with_a_product(workspace)
    assert workspace.tiercel("run", "gen").exit_code == 0
    workspace.commit()

    run = workspace.tiercel("build", "core", "--coverage", *CURRENT)

    assert run.exit_code == 0 and secrets(workspace, "core") == []
    assert sorted(workspace.contents("dist/core/src/shop/gen")) == ["__init__.py", "all.py", "of_shop.py"]
    assert "Withheld src/shop/gen/of_game.py" in run.text and SECRET in workspace.read("src/shop/gen/all.py")
    shown = json.loads(workspace.read("dist/core/docs/coverage/all/report.json"))["files"]
    assert "src/shop/gen/of_shop.py" in shown and "src/shop/gen/all.py" not in shown

    needs_site()
    assert workspace.tiercel("client", "portal").exit_code == 0
    assert [name for name, page in workspace.contents("public").items() if SECRET.encode() in page] == []

    edit_config(workspace, 'needs = ["gen"]', '[tool.tiercel.projects."shop:unit"]\nneeds = ["gen"]')
    assert workspace.tiercel("build", "core").is_refusal("src/shop/gen/all.py is an output of the task gen")


@observed
@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("cat {root}/src/game/__init__.py", "src/game/__init__.py"),
        ("ls {root}/docs/game/intro", "docs/game/intro"),
        ("cat {root}/build/stale.py", "build/stale.py"),
        ("git -C {root} show HEAD:src/game/__init__.py", ".git/"),
        ("cat node_modules/game/__init__.py", "src/game/__init__.py"),
        ("cat node_modules/alias/lib/index.js", "node_modules/alias/lib/index.js"),
        ("cat {root}/../site-packages/game.py", "site-packages/game.py"),
        ("cat {root}/src/shop/__init__.py node_modules/tool/index.js; test ! -e node_modules/.cache", None),
    ],
)
def test_a_task_that_finds_its_way_back_to_what_is_withheld_stops_the_build(workspace, script, found):
    workspace.write("src/game/package.json", '{"name": "game"}')
    workspace.add_task("pack", f"({script.format(root=workspace.root)}) > out", outputs=["out"], cache=False)
    with_a_product(workspace)
    needing(workspace, "core", "pack")
    for name in ("build/stale.py", "node_modules/.cache/game", "../site-packages/game.py"):
        workspace.write(name, SECRET)
    origin = {"url": workspace.root.as_uri(), "dir_info": {}}
    workspace.write("../site-packages/whole-1.dist-info/direct_url.json", json.dumps(origin))
    workspace.write("../site-packages/whole-1.dist-info/RECORD", "game.py,,")
    workspace.write("node_modules/tool/index.js", "installed")
    workspace.write("node_modules/alias/package.json", '{"name": "game"}')
    workspace.write("node_modules/alias/lib/index.js", SECRET)
    (workspace.root / "node_modules/game").symlink_to("../src/game")

    run = workspace.tiercel("build", "core")

    if found:
        assert run.exit_code == 1 and "outside its copy of what core ships" in run.text and found in run.text
        assert not (workspace.root / "dist/core").exists()
    else:
        assert run.exit_code == 0 and workspace.read("dist/core/out").endswith("installed")


@observed
@pytest.mark.slow
def test_a_task_imports_the_clean_trees_code_in_its_own_virtualenv_and_follows_the_tests_that_it_needs(workspace):
    workspace.table('[project]\nname = "tiercel-test-shop"\nversion = "1"')
    find = "import importlib.util as u; print([name for name in ('shop', 'game') if u.find_spec(name)])"
    workspace.add_task("found", f'python -c "{find}" > found', outputs=["found"], needs=["shop:unit"])
    workspace.table("env = { install = true, pythonpath = [] }")
    with_a_product(workspace)
    needing(workspace, "core", "found")

    assert workspace.tiercel("build", "core", "--coverage").exit_code == 0

    assert (workspace.read("dist/core/found"), workspace.read(".tiercel/ran")) == ("['shop']\n", "x")


@pytest.mark.slow
def test_a_task_that_cannot_be_observed_ships_only_if_its_inputs_are_vouched_for(empty):
    blind = "import tiercel.tasks.execution as e; e.Execution._observed = lambda _: None"
    releases = Releases(empty, patch=blind)

    refused = releases.tiercel("build", "open")
    assert refused.exit_code == 1 and "could not be observed" in refused.text

    edit_config(empty, "outputs = [", 'cache = "inputs"\noutputs = [')
    assert releases.tiercel("build", "open").exit_code == 0
    held = empty.contents("dist/open")
    assert marked(held) == [] and MARK.encode() in empty.contents("private")[f"src/vault/{MARK}_module.py"]
    assert any(name.startswith("packs/all.tar.gz/") for name, _ in unpacked(held))


@pytest.mark.slow
def test_an_artifact_goes_without_the_tasks_of_what_it_withholds_and_still_runs(workspace, tmp_path):
    vouched = {"cache": "inputs"}
    workspace.add_task("maps", "echo > maps.py", cwd="src/game", outputs=["src/game/maps.py"], **vouched)
    workspace.add_task("art", "cp src/game/__init__.py art", outputs=["art"], **vouched)
    workspace.add_task("sounds", "cp src/game/__init__.py sounds", outputs=["sounds"], **vouched)
    workspace.add_task("pack", "ls src > pack", needs=["maps"], outputs=["pack"], inputs=["src/game", "src"], **vouched)
    workspace.table('[tool.tiercel.tasks.assets]\nneeds = ["maps,sounds"]')
    workspace.table('[tool.tiercel.tasks.verified]\ncommand = ["true"]\nneeds = ["game:unit"]')
    with_a_product(workspace)
    edit_config(workspace, 'sources = ["src/game"]', 'sources = ["src/game"]\nneeds = ["assets"]')
    edit_config(workspace, '"docs/game"]', '"docs/game", "art"]')
    needing(workspace, "core", "pack")
    needing(workspace, "game", "art")

    assert workspace.tiercel("build", "core,game").exit_code == 0

    assert {"src/game/maps.py", "art", "sounds"} <= workspace.contents("dist/game").keys()
    core = copied(workspace.root / "dist/core", tmp_path / "core")
    assert core.read("pack") == "shop\n" and secrets(workspace, "core") == []
    (core.root / ".tiercel").mkdir()
    assert core.tiercel("test", *CURRENT).exit_code == 0
    assert core.run_tasks("pack", "verified", *CURRENT).tasks == {"pack": "ran", "verified": "ran"}
    assert core.tiercel("run", "sounds").is_refusal("Tasks: pack, verified.")

    edit_config(workspace, "needs = ['pack']", "needs = ['art']")
    assert workspace.tiercel("build", "core").is_refusal("needs the task art, which belongs to the product game")
