"""What the merge makes of shards that are sealed as they should be, but whose evidence is wrong."""

import json

import msgspec
import pytest

from tiercel.errors import EvidenceError
from tiercel.graph.load import load
from tiercel.shards import runs
from tiercel.shards.merge import MergeInput


def rewrite(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))
    folder = next(parent for parent in path.parents if (parent / "shard.json").exists())
    runs.write_seal(folder, msgspec.json.decode((folder / "shard.json").read_bytes(), type=runs.Seal))


def units(here):
    return sorted(path for path in here.root.glob("runs/*/results/*") if '"project":"shop:unit"' in path.read_text())


def read_runs(here):
    given = MergeInput(load(here.root), [here.root / "runs"], (), {})
    return given, given.join()


def flaws(here):
    return [flaw.replace(f"{here.root}/", "") for flaw in read_runs(here)[0].flaws]


def test_a_file_that_no_shard_ran_is_named(here):
    assert flaws(here) == []
    dropped = []
    rewrite(units(here)[0], lambda result: dropped.append(result["pieces"].pop()["name"]))

    assert flaws(here) == [f"No shard ran {dropped[0]} of shop:unit."]


def test_a_file_that_two_shards_ran_is_named(here):
    first, second, *_ = units(here)
    piece = json.loads(first.read_text())["pieces"][-1]
    rewrite(second, lambda result: result["pieces"].append(piece))

    (flaw,) = flaws(here)
    assert flaw.startswith(f"{piece['name']} of shop:unit ran more than once: in shard ")


def test_a_shard_that_found_other_files_is_named(here):
    result = units(here)[0]
    rewrite(result.parents[1] / "blobs" / result.stem / "listed.json", lambda names: names.append("tests/made.py"))

    assert "No shard ran tests/made.py of shop:unit." in flaws(here)
    assert "did not find tests/made.py in shop:unit" in flaws(here)[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest: manifest.update(selector=["shop"]), "another selection"),
        (lambda manifest: manifest["options"].update(grep="price"), "other options"),
        (lambda manifest: manifest["options"].update(pytest_args=["-m", "slow"]), "--env=current -- -m slow, not "),
        (lambda manifest: manifest["options"].update(shard=[2, 4]), "another number of shards"),
        (lambda manifest: manifest.update(folder="../.."), "started outside its workspace"),
        (lambda manifest: manifest.pop("root"), "does not say where it ran"),
        (lambda manifest: manifest.update(format=99), "newer Tiercel"),
    ],
)
def test_a_shard_of_another_command_is_named(here, change, words):
    rewrite(here.root / "runs/2/manifest.json", change)

    assert "runs/2" in flaws(here)[0] and words in flaws(here)[0]


def test_no_path_leads_out_of_a_run_folder(here):
    first, second, *_ = units(here)
    rewrite(first, lambda result: result["pieces"][0]["data"][0].update(path="../../pyproject.toml"))
    second.rename(outside := here.root / "result.json")
    second.symlink_to(outside)

    assert [flaw.endswith("leads out of its folder.") for flaw in flaws(here)] == [True, True]


def test_no_path_of_a_shard_is_written_to_or_searched(here, tmp_path):
    for path in units(here):
        rewrite(path, lambda result: result["asked"].update(junit=str(tmp_path / "out.xml"), usual_starts=["/"]))

    asked = read_runs(here)[1]["shop:unit"].result.asked

    assert (asked.junit, asked.usual_starts) == (None, [])


def test_any_sealed_file_that_is_cut_short_or_lost_is_noticed(here):
    folder = here.root / "runs/1"
    for name in (name for name in runs.essential_files(folder) if not name.startswith("logs/")):
        content = (folder / name).read_bytes()
        for damage in (lambda path: path.write_bytes(path.read_bytes()[:-2]), lambda path: path.unlink()):
            damage(folder / name)
            assert "runs/1" in flaws(here)[0], name
        (folder / name).write_bytes(content)

    with pytest.raises(EvidenceError, match="it has no manifest"):
        MergeInput(load(here.root), [here.root / "docs"], (), {})


def test_replicas_each_count_and_a_failure_says_where(workspace):
    workspace.add_test("shop:unit", "assert os.environ['POD'] == 'a'")
    pods = {pod: workspace.tiercel("test", "--shard", "1/1", env={"POD": pod}).folder for pod in "ab"}

    given = MergeInput(load(workspace.root), [], (), pods)
    passed, failed = given.join()["shop:unit"].result.cases

    assert given.flaws == [] and passed.passed and failed.message.startswith("In b: ")
