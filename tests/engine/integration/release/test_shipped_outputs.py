"""The outputs of tasks in an artifact: which run, how often, and what stops the build."""

import pytest

from support.release.trees import bare, cloned, copied, edit_config, manifest

CURRENT = ("--env", "current")


@pytest.fixture
def store(workspace, tmp_path):
    """A generated module, whose text differs on each run, and a bundle that is made of it."""
    workspace.table('needs = ["gen"]')  # the domain's is the last table
    workspace.runs = tmp_path / "runs"
    workspace.write("rate.txt", "7")
    generate = f'echo gen >> {workspace.runs}; echo "RATE = $(cat rate.txt) # $(wc -l < {workspace.runs})"'
    workspace.add_task("gen", f"{generate} > src/shop/gen.py", outputs=["src/shop/gen.py"])
    bundle = "cp src/shop/gen.py out/bundle; echo true > out/run; chmod 700 out/run; ln -sf bundle out/latest"
    workspace.add_task("bundle", bundle, needs=["gen"], outputs=["out/"], cache="inputs")
    workspace.add_task("other", "echo other > other.txt", outputs=["other.txt"])
    workspace.table(f"""
        [tool.tiercel.clients.portal.docs]
        coverage = [{{ id = "shop", suite = "shop:unit" }}]
        [tool.tiercel.deploys.store]
        clients = ["portal"]
        publish = "{tmp_path}/store.git"
        needs = ["bundle"]
    """)
    workspace.add_test(
        "shop:unit", f"import shop.gen; open('{workspace.runs}', 'a').write(f'test {{shop.gen.RATE}}\\n')"
    )
    workspace.commit()
    workspace.write(".gitignore", workspace.read(".gitignore") + "/out/\n/src/shop/gen*.py\n")
    workspace.commit()
    return workspace


def ran(store):
    lines = store.runs.read_text().splitlines()
    store.runs.write_text("")
    return lines


def test_a_build_without_tests_ships_what_its_tasks_have_just_made_and_nothing_stale(store):
    assert store.tiercel("run", "bundle", "other").exit_code == 0
    store.write("out/old", "of some earlier day")
    store.write("out/run", "edited")
    ran(store)

    run = store.tiercel("build", "store", "--no-coverage", "--footprint", "balanced")

    assert (run.exit_code, ran(store)) == (0, ["gen"])
    held = store.contents("dist/store")
    assert held["out/bundle"] == held["src/shop/gen.py"] == b"RATE = 7 # 1\n" and held["out/run"] == b"true\n"
    assert not {"out/old", "other.txt"} & held.keys() and "Stale out/old, which" in run.text
    assert (store.root / "dist/store/out/run").stat().st_mode & 0o777 == 0o755
    assert (store.root / "dist/store/out/latest").is_symlink()
    assert manifest(store, "store")["files"].keys() == held.keys() - {"tiercel-manifest.json"}

    store.write("rate.txt", "8")
    edit_config(store, "cp src/shop/gen.py", "echo broken; exit 3; cp src/shop/gen.py")
    failed = store.tiercel("build", "store")

    assert failed.exit_code == 1 and "since the task bundle failed" in failed.text and "broken" in failed.text
    assert store.contents("dist/store") == held


@pytest.mark.slow
def test_what_is_published_is_what_was_tested_and_its_clone_runs(store, tmp_path):
    target = bare(tmp_path / "store.git")
    assert "Would run bundle, gen" in store.tiercel("build", "store", "--publish", "--dry-run").text
    assert not store.runs.exists()

    assert store.tiercel("build", "store", "--publish", *CURRENT).exit_code == 0

    assert ran(store) == ["gen", "test 7"]
    clone = cloned(target.root, tmp_path / "clone")
    assert clone.read("out/bundle") == clone.read("src/shop/gen.py") == store.read("src/shop/gen.py")
    assert manifest(store, "store")["reports"][0]["caveats"] == []
    assert any("RATE" in page.decode() for page in clone.contents("docs/coverage/shop").values())
    assert "Unchanged" in store.tiercel("build", "store", "--publish", "--no-coverage", "--dry-run").text
    assert clone.tiercel("test", *CURRENT).exit_code == 0


@pytest.mark.slow
def test_preflight_takes_no_task_from_the_cache(store):
    edit_config(store, 'outputs = ["src/shop/gen.py"]', 'outputs = ["src/shop/gen.py"]\ncache = "inputs"')
    assert [store.run_tasks("gen").tasks["gen"] for _ in range(2)] == ["ran", "reused"]

    assert store.tiercel("preflight", "--json", *CURRENT).tasks == {"gen": "ran"}


@pytest.mark.slow
def test_tests_that_a_task_needs_run_once_or_the_build_is_refused(store):
    store.add_test("shop:e2e", f"open('{store.runs}', 'a').write('e2e\\n'); assert Path('rate.txt').read_text() == '7'")
    edit_config(store, 'needs = ["gen"]\noutputs = ["out/"]', 'needs = ["gen", "shop"]\noutputs = ["out/"]')
    store.commit()

    assert store.tiercel("build", "store").is_refusal("needs the task bundle, which needs shop:unit", "--coverage")
    assert not store.runs.exists()
    assert store.tiercel("build", "store", "--coverage", *CURRENT).exit_code == 0
    assert ran(store) == ["gen", "test 7", "e2e"]
    held = store.contents("dist/store")
    assert "out/bundle" in held

    store.write("rate.txt", "8")
    failed = store.tiercel("build", "store", "--coverage", *CURRENT)

    assert failed.exit_code == 1 and "since a test that it needs failed" in failed.text
    assert store.contents("dist/store") == held


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "test", "code", "message"),
    [
        ('needs = ["bundle"]', 'needs = ["bundel"]', "pass", 2, 'deploys.store.needs names "bundel"'),
        ("", "", "Path('out/bundle').write_text('')", 1, "out/bundle changed after its task had made it"),
        ("cp src/shop/gen.py out/bundle; echo", "exit; echo", "pass", 1, "wrote nothing in out that can ship"),
        ('outputs = ["src/shop/gen.py"]', 'outputs = ["src/shop/gen.py", "src/shop/gen2.py"]', "import shop.gen2", 2,
         "gen did not make it, so remove it"),
    ],
)  # fmt: skip
def test_an_output_that_cannot_be_trusted_stops_the_build(store, old, new, test, code, message):
    edit_config(store, old, new)
    store.add_test("shop:unit", test)
    store.commit()
    store.write("out/old", "stale")
    store.write("src/shop/gen2.py", "STALE = True")

    run = store.tiercel("build", "store", "--coverage", *CURRENT)

    assert run.exit_code == code and message in run.text
    assert not (store.root / "dist/store").exists()


@pytest.mark.slow
def test_with_ships_a_task_has_what_ships_and_its_inputs_and_the_artifact_runs_without_it(store, tmp_path):
    store.table('ships = ["src/shop", "tests"]')
    edit_config(store, 'outputs = ["src/shop/gen.py"]', 'outputs = ["src/shop/gen.py"]\ncache = "inputs"')
    edit_config(store, "echo gen >>", "test -f rate.txt; echo gen >>")

    lacking = store.tiercel("build", "store")
    assert lacking.exit_code == 1 and "name it in the task's `inputs`" in lacking.text

    edit_config(store, 'outputs = ["src/shop/gen.py"]', 'outputs = ["src/shop/gen.py"]\ninputs = ["rate.txt"]')
    assert store.tiercel("build", "store").exit_code == 0

    artifact = copied(store.root / "dist/store", tmp_path / "artifact")
    assert "RATE = 7" in artifact.read("out/bundle") and not (artifact.root / "rate.txt").exists()
    ran(store)
    assert (artifact.tiercel("test", *CURRENT).exit_code, ran(store)) == (0, ["test 7"])
