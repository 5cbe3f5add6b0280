import json
import shutil

import pytest

from support.pythons import interpreter
from support.shards.checkouts import HERE, cases, copy, messages, verdict
from tiercel.graph.run_folder import SEAL


def merge(checkout, *arguments, **options):
    return checkout.tiercel("merge", *(arguments or ["runs"]), "--json", *HERE, **options)


@pytest.fixture(scope="module")
def merged(made, tmp_path_factory):
    """A checkout in which the three shards were merged, and that run."""
    checkout = copy(made.origin, tmp_path_factory.mktemp("merged") / "here")
    shutil.copytree(made.runs, checkout.root / "runs")
    run = merge(checkout, "runs", "--junit", "all.xml", "--coverage-report", "cobertura:cobertura.xml")
    assert run.exit_code == 0
    return checkout, run


def test_shards_from_other_checkouts_merge_into_what_a_single_run_gives(made, merged):
    checkout, run = merged

    assert verdict(run) == made.verdict and len(run.json["gates"]) == 2
    assert cases(run) == made.cases
    assert checkout.read("coverage/lcov.info") == made.lcov


def test_the_merge_writes_the_reports_that_it_is_asked_for(merged):
    checkout, run = merged

    assert checkout.report()["verdict"] == "passed" and "prices.py" in checkout.read("cobertura.xml")
    assert checkout.read("all.xml") == (run.folder / "junit.xml").read_text()


def test_the_merge_records_the_duration_of_each_test_file(merged):
    recorded = json.loads(merged[0].read(".tiercel/durations.json"))

    assert recorded["format"] == 1 and len(recorded["milliseconds"]["shop:unit"]) == 5


def test_shards_divide_a_project_and_run_each_case_once(made):
    assert sum(shard.json["cases"]["total"] for shard in made.shards) == len(made.cases)
    assert all("shop:unit" in {batch["project"] for batch in shard.json["batches"]} for shard in made.shards)


def test_a_shard_applies_no_gate_and_reports_no_coverage(made):
    assert all(shard.json["gates"] == [] and shard.json["coverage"] is None for shard in made.shards)


def test_a_missed_threshold_fails_the_merge(here):
    run = merge(here, env={"COVERAGE_MIN": "99"})

    assert run.exit_code == 1 and {"name": "statements", "passed": False} in run.json["gates"]


def test_a_missing_and_a_duplicate_shard_fail_by_name_and_leave_the_last_report(here):
    here.write("coverage/lcov.info", "stale")
    run = merge(here, "runs/1", "runs/3", "runs/3")

    assert messages(run) == [
        "Shard 3/3 (runs/3) is a duplicate of shard 3/3 (runs/3).",
        'Shard 2/3 is missing, of the run of "all".',
    ]
    assert run.json["coverage"] is None and run.json["cases"]["passed"] > 0
    assert here.contents("coverage") == {} and not (here.root / ".tiercel/durations.json").exists()


def test_damaged_shards_fail_by_name(here):
    runs = here.root / "runs"
    arcs = next(runs.glob("*/blobs/*/shard.arcs"))
    arcs.write_bytes(arcs.read_bytes()[:-1])
    first = arcs.parts[-4]
    other = min({"1", "2", "3"} - {first})
    (runs / other / SEAL).unlink()

    found = messages(merge(here))

    assert len(found) == 2
    assert any(text.startswith(f"Shard {first}/3 (runs/{first}) is damaged: blobs/") for text in found)
    assert any(text.startswith(f"Shard {other}/3 (runs/{other}) did not finish") for text in found)


def test_shards_of_other_code_fail_and_name_the_files(here):
    here.write("src/shop/prices.py", "\n" + here.read("src/shop/prices.py"))
    here.add_file("shop:unit", "def test_new(): pass", "test_new.py")

    found = messages(merge(here))

    differing = "other code than this checkout: src/shop/prices.py, tests/shop/unit/test_new.py differ."
    assert found == [f"Shard {index}/3 (runs/{index}) was made from {differing}" for index in (1, 2, 3)]


def test_an_image_may_lack_only_files_that_no_test_can_need(workspace, tmp_path):
    workspace.table("""
        [tool.tiercel.products.game]
        owns = ["docs/game"]
        optional = true
        [[tool.tiercel.impact]]
        paths = ["infra/**"]
        selects = []
    """)
    for name in ("examples/bad.json", "docs/game/rules.md", "docs/guide.md", "infra/main.tf", "Dockerfile"):
        workspace.write(name)
    workspace.add_test("shop:unit", "assert all(path.read_text() for path in Path().glob('examples/*'))")
    workspace.commit()
    image = copy(workspace, tmp_path / "image", ".git", "examples", "docs", "infra", "Dockerfile")
    shard = image.tiercel("test", "--shard", "1/1", "--no-coverage", *HERE)

    (message,) = messages(merge(workspace, shard.folder))

    assert shard.exit_code == 0 and message.endswith("checkout: docs/game/rules.md, examples/bad.json differ.")


def test_filtered_jobs_must_add_up_to_what_is_expected(workspace):
    workspace.add_test("shop:unit", "pass", "pass")
    jobs = [workspace.tiercel("test", "-k", words, "--no-coverage").folder for words in ("test_a", "not test_a")]

    both = merge(workspace, *jobs, "--expect", "all")

    assert (both.exit_code, both.json["cases"]["passed"]) == (0, 2)
    assert "filtered out tests of shop:unit" in messages(merge(workspace, jobs[0], "--expect", "all"))[0]


@pytest.mark.slow
def test_a_project_that_ran_on_another_platform_brings_its_coverage(workspace):
    workspace.table('[tool.tiercel.projects."shop:e2e"]\nplatforms = ["windows"]')
    workspace.add_test("shop:e2e", "assert discount(True)")
    elsewhere = "from tiercel.config import cells; cells._PLATFORMS['windows'] = ''; import tiercel.__main__"
    job = workspace.run("python", "-c", elsewhere, "test", "--shard", "1/1")

    assert workspace.tiercel("merge", job.folder).exit_code == 0
    assert workspace.coverage()["missing_lines"] == [2, 8]


@pytest.mark.slow
def test_a_plain_job_that_tested_a_wheel_is_mapped_to_the_sources(empty, tmp_path):
    empty.as_shop().write(
        "pyproject.toml",
        """
        build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }
        project = { name = "shop", version = "1" }
        tool.tiercel = { env.install = "wheel", domains.shop.sources = ["src/shop"] }
        """,
    )
    empty.add_test("shop:unit", "assert discount(True)")
    other = copy(empty, tmp_path / "other")
    job = shutil.copytree(other.tiercel("test", "--footprint", "ci").folder, tmp_path / "job")
    shutil.rmtree(other.root)

    assert merge(empty, job).is_refusal("Leave out --env current")
    assert empty.tiercel("merge", job).exit_code == 0 and empty.coverage()["missing_lines"] == [2, 8]


def test_a_shard_that_was_given_other_durations_fails_by_name(here):
    here.write("times.json", '\ufeff{"format": 1, "milliseconds": {"shop:e2e": {"shop:e2e": 90000}}}\r\n')
    odd = here.tiercel("test", "--shard", "2/3", "--durations", "times.json", *HERE)

    (message,) = messages(merge(here, "runs/1", odd.folder, "runs/3"))

    assert "balanced by times.json" in odd.text
    assert message.startswith(f"Shard 2/3 ({odd.folder}) was made with other durations than shard 1/3 (runs/1)")


@pytest.mark.slow
def test_plain_jobs_from_another_checkout_are_joined(made, here, tmp_path):
    other = copy(made.origin, tmp_path / "elsewhere")
    for name, selector in (("quick", "audit,unit,contract"), ("slow", "e2e,contract")):
        shutil.copytree(other.tiercel("test", selector, *HERE).folder, here.root / "jobs" / name)
    shutil.rmtree(other.root)

    run = merge(here, "jobs", "--expect", "all")

    assert verdict(run) == made.verdict and here.read("coverage/lcov.info") == made.lcov
    assert "shop:contract ran in 2 jobs, and counts once." in run.stderr


def test_an_empty_shard_passes_and_the_merge_finds_failures_and_unclaimed_tests_once(workspace):
    workspace.add_test("shop:unit", "assert discount(True) == 11")
    workspace.write("tests/test_lost.py", "def test_lost(): pass\n")
    first, second = (workspace.tiercel("test", "--shard", share) for share in ("1/2", "2/2"))

    run = workspace.tiercel("merge", ".tiercel/runs", "--json")

    assert (first.exit_code, second.exit_code) == (1, 0) and "This shard holds no test" in second.text
    assert "test_lost" not in first.text + second.text
    assert [(failure["suite"], failure["file"]) for failure in run.json["failures"]] == [
        ("shop:unit", "tests/shop/unit/test_1.py"),
        (None, "tests/test_lost.py"),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["test", "--shard", "0/2"], "I goes from 1 to N"),
        (["test", "--shard", "1/2", "--coverage-report", "lcov"], "Give --coverage-report to `tiercel merge`"),
        (["test", "--shard", "1/2", "--durations", "pyproject.toml"], "pyproject.toml is not a file of durations"),
        (["test", "--durations", "times.json"], "Give --shard too"),
        (["merge", "nowhere"], "nowhere is not a folder"),
    ],
)
def test_what_cannot_work_is_refused(workspace, arguments, words):
    assert workspace.tiercel(*arguments).is_refusal(words)


@pytest.mark.slow
def test_shards_reuse_results_and_can_all_be_made_in_one_checkout(made, here):
    assert merge(here).exit_code == here.tiercel("test", "unit", *HERE).exit_code == 0
    shutil.rmtree(here.root / ".tiercel/runs")
    here.write("tests/shop/unit/test_price_0.py", here.read("tests/shop/unit/test_price_0.py") + "\n")
    shards = [here.tiercel("test", "--shard", f"{index}/7", *HERE) for index in range(1, 8)]

    run = merge(here, ".tiercel/runs")

    assert all(shard.exit_code == 0 and "balanced by .tiercel/durations.json" in shard.text for shard in shards)
    assert verdict(run) == made.verdict and here.read("coverage/lcov.info") == made.lcov
    assert run.json["cases"]["cached"] == 4
    assert merge(here, ".tiercel/runs").exit_code == 0


def test_a_killed_shard_fails_the_merge_until_it_is_resumed(workspace, tmp_path):
    flag = tmp_path / "fixed"
    workspace.add_test("shop:unit", "assert discount(True)")
    workspace.add_test("shop:e2e", f"Path({str(flag)!r}).exists() or os.kill(os.getpid(), signal.SIGKILL)")
    shard = workspace.tiercel("test", "--shard", "1/1")

    broken = workspace.tiercel("merge", shutil.copytree(shard.folder, tmp_path / "first"))
    shutil.rmtree(broken.folder)
    flag.touch()
    assert workspace.tiercel("test", "--resume").exit_code == 0
    fixed = workspace.tiercel("merge", shard.folder)

    assert broken.exit_code == 1 and "killed" in broken.text and "a lower bound" in broken.text
    assert fixed.last_line == "2 passed, 0 failed, 0 skipped" and fixed.exit_code == 0
    assert workspace.coverage()["missing_lines"] == [2, 8]


def test_files_that_only_pytest_knows_for_tests_run_once(workspace):
    workspace.table('[tool.pytest.ini_options]\npython_files = ["check_*.py", "test_*.py"]')
    for name in ("test_a", "test_b", "check_c", "check_d", "check_e"):
        workspace.add_file("shop:unit", f"def test_{name}(): pass", f"{name}.py")
    for index in (1, 2, 3):
        workspace.tiercel("test", "--shard", f"{index}/3", "--no-coverage")

    run = workspace.tiercel("merge", ".tiercel/runs")

    assert run.exit_code == 0 and run.last_line == "5 passed, 0 failed, 0 skipped"


@pytest.mark.slow
def test_what_fails_in_every_shard_counts_once(workspace):
    for name in "ab":
        workspace.add_file("shop:unit", "def test(): pass\n" + "# long\n" * 5000, f"test_{name}.py")
    workspace.write("tests/shop/unit/deep/conftest.py", "raise ValueError('broken')")
    single = workspace.tiercel("test", "--json")
    shards = [workspace.tiercel("test", "--shard", share, "--fresh") for share in ("1/2", "2/2")]

    run = workspace.tiercel("merge", *(shard.folder for shard in shards), "--json")

    assert [shard.exit_code for shard in shards] == [1, 1]
    assert run.json["cases"] == single.json["cases"] and cases(run) == cases(single)


def test_a_source_that_is_edited_under_a_shard_fails_it_and_the_merge(workspace):
    workspace.add_test("shop:unit", "p = Path('src/shop/__init__.py'); p.write_text(p.read_text())")

    shard, run = workspace.tiercel("test", "--shard", "1/1"), workspace.tiercel("merge", ".tiercel/runs", "--json")

    assert shard.exit_code == 1
    assert "src/shop/__init__.py was changed while the tests ran" in messages(run)[0]


@pytest.mark.slow
def test_the_merge_insists_on_the_python_that_ran_the_shards(workspace, virtualenv):
    workspace.add_test("shop:unit", "assert discount(True)")
    old = {"VIRTUAL_ENV": str(virtualenv("3.10").parents[1])}
    assert workspace.tiercel("test", "--shard", "1/1", *HERE, env=old).exit_code == 0

    assert workspace.tiercel("merge", ".tiercel/runs").is_refusal("ran shop:unit on Python 3.10")


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_a_plain_job_needs_nothing_of_the_checkout_that_it_ran_in(workspace, tmp_path, version):
    """On these versions the collector's data is only read against the source."""
    workspace.write(
        "pyproject.toml", workspace.read("pyproject.toml").replace("env]", f'env]\npython = "{interpreter(version)}"')
    )
    workspace.add_test("shop:unit", "assert discount(True)")
    other = copy(workspace, tmp_path / "other")
    job = shutil.copytree(other.tiercel("test").folder, tmp_path / "job")
    expected = other.read("coverage/lcov.info")
    shutil.rmtree(other.root)

    assert workspace.tiercel("merge", job).exit_code == 0
    assert workspace.read("coverage/lcov.info") == expected
