"""When a task's pass is stored, and when it holds."""

import os
import random
import shutil
import socket
import subprocess

import pytest

from support.manual import blocks
from support.workspace import Workspace
from tiercel import api

# It reads, lists, probes, asks a size, follows a link, and runs a script of the workspace's.
MIXER = """
{ cat in/a; ls in/folder; if [ -e in/flag ]; then echo flag; fi; wc -c < in/link; stat -c %s in/b; ./in/tool; } > made
"""
VERSIONS = {
    "in/a": ["1", "2", "longer", None],
    "in/b": ["1", "22"],
    "in/flag": ["", None],
    "in/folder/x": ["1", None],
    "in/folder/y": ["1", None],
    "in/tool": ["#!/bin/sh\necho 1", "#!/bin/sh\necho 2", "#!/bin/sh\nexit 1"],
    "in/link": ["a", "b"],
}


def put(root, name, version):
    """A file that keeps its size keeps its time too."""
    before = (root / name).lstat() if os.path.lexists(root / name) else None
    (root / name).unlink(missing_ok=True)
    if name == "in/link":
        (root / name).symlink_to(version)
    elif version is not None:
        (root / name).write_text(version)
        (root / name).chmod(0o755)
        if before:
            os.utime(root / name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))])
def test_after_any_edit_the_result_is_that_of_the_bare_command(workspace, tmp_path, seed):
    chance, trees, reused = random.Random(seed), (workspace.root, tmp_path), 0
    workspace.add_task("mix", MIXER, outputs=["made"])
    for root in trees:
        (root / "in/folder").mkdir(parents=True)
        for name, versions in VERSIONS.items():
            put(root, name, versions[0])
    planned = api.task_plan(api.load(workspace.root), ["mix"])
    for _ in range(10):
        name = chance.choice(list(VERSIONS))
        for version in (chance.choice(VERSIONS[name]), VERSIONS[name][0])[: chance.randint(1, 2)]:
            for root in trees:
                put(root, name, version)
            bare = subprocess.run(["sh", "-ec", MIXER], cwd=tmp_path, capture_output=True)

            (task,) = api.run(planned).tasks

            assert task.exit_code == bare.returncode
            assert bare.returncode or workspace.read("made") == (tmp_path / "made").read_text()
            reused += task.cached
    assert reused


def test_only_what_a_task_used_reruns_it_and_the_same_outputs_rerun_nothing_after_it(workspace):
    workspace.write("words", "# a comment\napple\n")
    workspace.add_task("strip", "grep -v '#' words > stripped", outputs=["stripped"])
    workspace.add_task("count", "wc -l stripped; ls", needs=["strip"])
    assert workspace.run_tasks("count").tasks == {"strip": "ran", "count": "ran"}

    workspace.write("src/shop/other.py")
    workspace.write("words", workspace.read("words"))
    workspace.table("[tool.tiercel.gates]\nstatements = 5")
    assert workspace.run_tasks("count", env={"UNPASSED": "1"}).tasks == {"strip": "reused", "count": "reused"}

    workspace.write("words", "# another\napple\n")
    assert workspace.tiercel("why", "strip", "--json").json["tasks"][0]["reason"] == "words changed"
    assert workspace.run_tasks("count").tasks == {"strip": "ran", "count": "reused"}


@pytest.mark.slow
def test_a_task_gets_only_the_variables_that_count_and_their_values_are_not_stored(workspace):
    workspace.add_task("show", 'echo "$API_TOKEN/$OTHER/$MODE"', pass_env=["API_*"])
    workspace.table('env = { set = { MODE = "fast" } }')
    variables = {"API_TOKEN": "first-token", "OTHER": "other"}

    assert "| first-token//fast" in workspace.tiercel("run", "show", env=variables).stdout
    assert "| $API_TOKEN//fast" in workspace.tiercel("run", "show", env=variables).stdout
    assert not any(b"first-token" in content for content in workspace.contents(".tiercel/store").values())
    (task,) = workspace.run_tasks("show", env={"API_TOKEN": "second-token"}).json["tasks"]
    assert task["reason"] == "the variable API_TOKEN changed"


@pytest.mark.slow
def test_a_task_with_effects_that_cannot_be_restored_is_not_stored_and_says_why(workspace):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        workspace.write("counter", "0\n")
        workspace.add_task("connects", f'python -c "import socket; socket.create_connection({address})"')
        workspace.add_task("litters", "date > litter")
        workspace.add_task("counts", "n=$(cat counter); echo $((n + 1)) > counter", outputs=["counter"])
        workspace.add_task("tidy", 'date > "$TMPDIR/a"; date > b; rm b; cat /proc/loadavg')
        workspace.add_task("uncached", "true", cache=False)
        names = ["connects", "litters", "counts", "tidy", "uncached"]

        unstored = {task["name"]: task["unstored"] for task in workspace.run_tasks(*names).json["tasks"]}
        again = workspace.run_tasks(*names).tasks

    assert unstored == {
        "connects": f"it connects to 127.0.0.1:{address[1]}",
        "litters": "it writes litter, which is not among its outputs",
        "counts": "it changes counter, which it also reads",
        "tidy": None,
        "uncached": None,
    }
    assert again == dict.fromkeys(names, "ran") | {"tidy": "reused"}
    assert workspace.read("counter") == "2\n"


@pytest.mark.slow
def test_what_a_task_only_removed_or_listed_counts_too(workspace):
    workspace.write("folder/a")
    workspace.add_task("default", "[ -e settings ] || { echo 1 > settings; rm settings; }")
    workspace.add_task("links", "find folder -type l")
    workspace.add_task("index", "ls out > out/index", outputs=["out/"])
    names = ["default", "links", "index"]
    assert workspace.run_tasks(*names).exit_code == 0
    assert workspace.run_tasks(*names).tasks == dict.fromkeys(names, "reused")

    workspace.write("settings")
    (workspace.root / "folder/a").unlink()
    (workspace.root / "folder/a").symlink_to("../settings")
    workspace.write("out/mine")

    assert workspace.run_tasks(*names).tasks == dict.fromkeys(names, "ran")
    assert workspace.read("out/index") == "index\nmine\n"


@pytest.mark.slow
def test_a_task_that_observing_would_change_starts_again_from_nothing(workspace):
    setuid = "su --version"
    if os.geteuid() == 0:
        setuid = shutil.copy(shutil.which("true"), workspace.root)
        os.chown(setuid, 1, 1)
        os.chmod(setuid, 0o4755)
    workspace.add_task("gen", f'echo began; mkdir out "$TMPDIR/work"; {setuid}; touch out/a', outputs=["out"])

    for _ in range(3):
        run = workspace.tiercel("run", "gen")

        assert run.exit_code == 0 and run.stdout.count("| began") == 1 and "not stored" in run.stdout


@pytest.mark.slow
def test_a_vouched_list_is_all_that_counts_and_extra_inputs_count_beside_what_is_seen(workspace):
    for name in ("listed/a", "unlisted"):
        workspace.write(name, "1")
    workspace.add_task("vouched", "cat listed/* unlisted; date > litter", cache="inputs", inputs=["listed"])
    workspace.add_task("extra", "cat unlisted", inputs=["listed/*"])
    workspace.add_task("mistaken", "true", inputs=["listde/*"])
    assert 'have "listde/*", which matches no file' in workspace.run_tasks("vouched,extra,mistaken").stderr

    workspace.write("unlisted", "2")
    assert workspace.run_tasks("vouched", "extra").tasks == {"vouched": "reused", "extra": "ran"}
    workspace.write("listed/b", "2")
    assert workspace.run_tasks("vouched", "extra").tasks == {"vouched": "ran", "extra": "ran"}


@pytest.mark.slow
def test_another_checkout_reuses_a_pass_unless_its_outputs_name_the_first(workspace, empty, tmp_path):
    workspace.add_task("portable", "cp src/shop/__init__.py copy", outputs=["copy"])
    workspace.add_task("rooted", "pwd > place", outputs=["place"])
    shutil.copytree(workspace.root, empty.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".tiercel"))
    shared = {"TIERCEL_CACHE_DIR": str(tmp_path / "cache")}
    assert workspace.run_tasks("portable", "rooted", env=shared).exit_code == 0

    assert empty.run_tasks("portable", "rooted", env=shared).tasks == {"portable": "reused", "rooted": "ran"}
    assert (empty.read("copy"), empty.read("place")) == (workspace.read("copy"), f"{empty.root}\n")


@pytest.mark.slow
def test_the_page_on_makefiles_works_as_typed(tmp_path):
    workspace = Workspace(tmp_path).as_shop()
    workspace.write("pyproject.toml", *blocks("docs/makefile.md", "toml"))
    workspace.write("rates.csv", "7\n")
    workspace.write("currencies.csv", "EUR\n")
    script = 'from pathlib import Path\n\nprint([Path(name).read_text() for name in ("rates.csv", "currencies.csv")])\n'
    workspace.write("tools/rates.py", script)
    workspace.add_test("shop:unit", "import shop.rates")

    for example in blocks("docs/makefile.md", "console")[0].split("$ ")[1:]:
        command, shown = example.splitlines()
        run = workspace.run("sh", "-c", command)

        assert run.exit_code == 0 and shown.strip() in run.stdout
