import json
import re
import shutil

import pytest

from support.gates.market import append, edit, market, verdicts
from support.workspace import Workspace

BASELINE = "coverage/baseline.json"
TABLE = f"""
[tool.tiercel.gates]
baseline = "{BASELINE}"
[tool.coverage.run]
omit = ["*/made.py", "*/_version.py"]
[tool.coverage.report]
exclude_also = ["def __repr__"]
"""
WINDOWS = "def on_windows():  # pragma: no cover\n    return 1\n"


@pytest.fixture(scope="module")
def original(shop_root, tmp_path_factory):
    workspace = market(Workspace(shop_root).as_shop(), TABLE)
    workspace.write("src/shop/made.py", "A = 1\n")
    workspace.write("src/shop/windows.py", WINDOWS)
    for name in ("hard", "harder", "hardest"):
        workspace.write(f"src/shop/{name}/code.py", f"def {name}():\n    return '{name} to test'\n")
    workspace.commit()
    run = workspace.tiercel("baseline", "accept")
    assert run.exit_code == 0 and f"git add --force {BASELINE}" in run.stdout
    workspace.git("add", "--force", BASELINE)
    workspace.commit()
    copy = tmp_path_factory.mktemp("accepted") / "tree"
    return shutil.copytree(workspace.root, copy, ignore=shutil.ignore_patterns(".tiercel", "__pycache__"))


@pytest.fixture
def accepted(original, workspace):
    shutil.copytree(original, workspace.root, dirs_exist_ok=True)
    return workspace


def breaches(run):
    return re.findall(r"^ +breach (.*)$", run.text, re.MULTILINE)


def test_the_baseline_records_exact_counts_and_what_is_left_out(accepted):
    record = json.loads(accepted.read(BASELINE))
    assert record["format"] == 1 and record["commit"] == accepted.git("rev-parse", "HEAD~").strip()
    assert record["statements"] == {"covered": 11, "total": 21}
    assert record["omitted"] == {"src/shop/made.py": accepted.git("rev-parse", "HEAD:src/shop/made.py").strip()}
    assert record["files"]["src/shop/windows.py"]["excluded"] == ["def on_windows(): # pragma: no cover", "return 1"]


@pytest.mark.slow
def test_a_baseline_still_verifies_after_the_docs_change(accepted):
    before = accepted.read("coverage/baseline-evidence.md")
    accepted.write("README.md", "Words.\n")
    accepted.commit()

    run = accepted.tiercel("baseline", "verify", env={"PYTEST_ADDOPTS": "-k nothing"})

    assert run.exit_code == 0 and "Verified" in run.stdout
    assert accepted.read("coverage/baseline-evidence.md") == before.replace("accept", "verify")
    assert json.loads(accepted.read("coverage/baseline-evidence.json"))["verdict"] == "passed"


@pytest.mark.slow
def test_changes_that_hide_no_code_are_no_breach(accepted):
    (accepted.root / "src/shop/made.py").write_bytes(b"A = 1\r\n")
    (accepted.root / BASELINE).write_bytes(b"\xef\xbb\xbf" + accepted.read(BASELINE).replace("\n", "\r\n").encode())
    accepted.git("mv", "src/shop/windows.py", "src/shop/nt.py")
    accepted.git("mv", "src/shop/hard", "src/billing/hard")
    shutil.rmtree(accepted.root / "src/shop/harder")
    append(accepted, ".gitignore", "_version.py\n")
    accepted.write("src/shop/_version.py", "VERSION = 1\n")
    typed = (
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import os\ndef stub(): ...\nwhile True:\n    break\n"
    )
    append(accepted, "src/shop/utils.py", typed)

    run = accepted.tiercel("test", "--json")

    assert (run.exit_code, verdicts(run)) == (0, {"baseline": True})


def test_each_kind_of_breach_fails_and_names_its_file(accepted):
    edit(accepted, "pyproject.toml", 'omit = ["', 'omit = ["*/hard/*", "')
    edit(accepted, "pyproject.toml", 'exclude_also = ["', 'exclude_also = ["def refund", "')
    append(accepted, "src/shop/made.py", "def smuggled():\n    return 1\n")
    append(accepted, "src/shop/windows.py", "    smuggled = 2\n")
    edit(accepted, "src/billing/utils.py", "if net:", "if net:  # pragma: no branch")
    edit(accepted, "src/shop/__init__.py", "return 0", "return 0  # pragma: no cover")
    accepted.write("src/shop/new.py", "class A:\n    def __repr__(self):\n        return smuggled()\n")
    accepted.write("src/shop/harder/pyvenv.cfg")
    accepted.git("mv", "src/shop/hardest", "src/hardest")

    run = accepted.tiercel("test", "--json")

    assert (run.exit_code, verdicts(run)) == (1, {"baseline": False})
    assert "more would pass" not in run.stderr
    assert sorted(breaches(run)) == [
        "src/billing/utils.py has newly excluded code at 2: if net: # pragma: no branch",
        "src/shop/__init__.py has newly excluded code at 8: return 0 # pragma: no cover",
        "src/shop/hard/code.py is newly omitted",
        "src/shop/harder/code.py is still in the tree, but gone from the report",
        "src/shop/hardest/code.py was moved to src/hardest/code.py, which is not in the report",
        "src/shop/made.py is omitted, and its content changed",
        "src/shop/new.py has newly excluded code at 2-3: def __repr__(self):",
        "src/shop/utils.py has newly excluded code at 5-10: def refund(amount, reason):",
        "src/shop/windows.py has newly excluded code at 3: smuggled = 2",
        "the coverage.py settings in ./ have a new exclusion pattern: def refund",
    ]


def test_narrowed_sources_fail_even_a_run_of_one_domain(accepted):
    edit(accepted, "pyproject.toml", '["src/shop"]', '["src/shop/*.py"]')
    accepted.table('[tool.tiercel.coverage]\nscope = "loaded"')

    run = accepted.tiercel("test", "shop", "--json")

    assert verdicts(run) == {"baseline": False}
    assert "its ratios were not applied: billing did not run" in run.stderr
    assert "src/shop is no longer among the sources" in breaches(run)
    assert "src/shop/hard/code.py is still in the tree, but gone from the report" in breaches(run)
    assert any('scope is now "loaded"' in breach for breach in breaches(run))


def test_one_untested_statement_fails_and_no_variable_weakens_a_preflight(accepted):
    accepted.write("src/billing/new.py", "A = 1\n")
    edit(accepted, "pyproject.toml", "baseline = ", 'statements = 51\npatch = "baseline"\nbaseline = ')
    weakening = {"COVERAGE_ENFORCE": "0", "COVERAGE_MIN": "0", "PYTEST_ADDOPTS": "-k _a"}

    run = accepted.tiercel("preflight", "--base", "HEAD", "--json", env=weakening)

    assert (run.exit_code, verdicts(run)) == (1, {"statements": False, "patch": False, "baseline": False})
    assert "11 of 22 statements (50.00%), accepted 52.38%; 1 more would pass" in run.stderr
    assert "start at src/billing/new.py:1 in <module>: line 1" in run.stderr


def test_an_edited_record_does_not_verify(accepted):
    record = json.loads(accepted.read(BASELINE))
    record["statements"]["covered"] -= 1
    record["files"]["src/billing/utils.py"]["statements"]["covered"] -= 1
    record["files"]["src/shop/utils.py"]["excluded"] = ["return note"]
    record["omitted"]["src/shop/later.py"] = "0" * 40
    accepted.write(BASELINE, json.dumps(record))

    run = accepted.tiercel("baseline", "verify", env={"AI_AGENT": "any"})

    assert (run.exit_code, run.json["result"]) == (1, "failed")
    assert "src/billing/utils.py: statements: it records 2 of 4, and a fresh run gives 3 of 4" in run.stderr
    assert "src/shop/utils.py: excluded" in run.stderr and "omitted: src/shop/later.py" in run.stderr
    assert len(json.loads(accepted.read("coverage/baseline-evidence.json"))["problems"]) == 4


def test_a_baseline_does_not_verify_after_the_code_changes(accepted):
    append(accepted, "src/shop/utils.py", "# a remark\n")
    assert "src/shop/utils.py changed since" in accepted.tiercel("baseline", "verify").stdout


def test_a_baseline_from_another_history_does_not_verify(accepted):
    accepted.git("checkout", "--quiet", "--orphan", "other")
    accepted.commit()
    run = accepted.tiercel("baseline", "verify")

    assert run.exit_code == 1 and "not an ancestor of HEAD" in run.stdout


def test_a_tree_with_an_untracked_file_is_not_accepted(accepted):
    accepted.add_test("shop:e2e", "assert checkout()")

    assert accepted.tiercel("baseline", "accept").is_refusal("tests/shop/e2e/", "is not committed")


def test_part_of_a_domain_is_not_accepted(accepted):
    accepted.add_test("shop:e2e", "assert checkout()")
    accepted.commit()

    assert accepted.tiercel("baseline", "accept", "unit").is_refusal("whole domains")


def test_an_edit_that_git_is_told_to_overlook_is_not_accepted(accepted):
    stored = accepted.read(BASELINE)
    accepted.git("update-index", "--assume-unchanged", "src/shop/utils.py")
    append(accepted, "src/shop/utils.py", "A = 1\n")

    assert accepted.tiercel("baseline", "accept").is_refusal("src/shop/utils.py is not committed")
    assert accepted.read(BASELINE) == stored


KILLS_A_CHILD = """\
child = subprocess.Popen([sys.executable, "-c", "import shop, time; print(flush=True); time.sleep(60)"], stdout=-1)
child.stdout.readline()
child.kill()
child.wait()
"""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("assert False", "it failed"),
        (KILLS_A_CHILD, "only a lower bound"),
        ("Path('.gitignore').write_text('')", ".gitignore changed while"),
        ("ignored = True", "is not in the commit"),
    ],
)
def test_a_failed_accept_keeps_the_stored_record(accepted, body, cause):
    stored = accepted.read(BASELINE)
    file = accepted.add_file("shop:unit", "def test_it():\n    " + body.replace("\n", "\n    "), "test_extra.py")
    if "ignored" in body:
        append(accepted, ".gitignore", file.name)
    accepted.commit()

    run = accepted.tiercel("baseline", "accept")

    assert run.exit_code == 1 and cause in run.stderr
    assert accepted.read(BASELINE) == stored


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (None, ["does not exist", "tiercel baseline accept"]),
        (lambda text: text[:100], ["is malformed"]),
        (lambda text: text.replace('"covered": 11', '"covered": 1'), ["not the sum of its files"]),
        (lambda text: text.replace('"format": 1', '"format": 2'), ["has format 2"]),
    ],
)
def test_a_missing_or_malformed_record_is_one_message(accepted, change, words):
    if change:
        accepted.write(BASELINE, change(accepted.read(BASELINE)))
    else:
        (accepted.root / BASELINE).unlink()

    assert accepted.tiercel("test").is_refusal(BASELINE, *words)


def test_a_newer_record_is_not_replaced(accepted):
    edit(accepted, BASELINE, '"format": 1', '"format": 2')

    assert accepted.tiercel("baseline", "accept").is_refusal(BASELINE, "has format 2")


@pytest.mark.slow
def test_a_baseline_of_fewer_domains_is_reported_as_looser(accepted):
    run = accepted.tiercel("baseline", "accept", "billing")
    accepted.commit()

    assert json.loads(accepted.read(BASELINE))["domains"] == ["billing"]
    assert "the domain shop is no longer in the baseline" in run.stdout
    assert "the domain shop is no longer in the baseline" in accepted.tiercel("baseline", "verify").stdout


@pytest.mark.slow
def test_a_baseline_of_one_domain_ignores_the_others(accepted):
    accepted.tiercel("baseline", "accept", "billing")
    append(accepted, "src/shop/utils.py", "def untested():\n    return 1  # pragma: no cover\n")

    assert verdicts(accepted.tiercel("test", "--json")) == {"baseline": True}
    assert verdicts(accepted.tiercel("test", "shop", "--json")) == {}


def test_a_baseline_of_one_domain_fails_a_run_of_that_domain(accepted):
    accepted.tiercel("baseline", "accept", "billing")
    accepted.write("src/billing/new.py", "A = 1\n")

    assert verdicts(accepted.tiercel("test", "billing", "--json")) == {"baseline": False}


def test_no_variable_weakens_a_build(accepted):
    accepted.table('[tool.tiercel.deploys.site]\nclients = ["web"]')
    accepted.table('[tool.tiercel.clients.web.docs]\ncoverage = [{ id = "all", label = "All", suite = "all" }]')
    accepted.write("src/billing/new.py", "A = 1\n")
    accepted.commit()
    accepted.write("weak.ini", "[run]\nomit = */new.py,*/made.py\n")
    weakening = {"COVERAGE_ENFORCE": "0", "COVERAGE_MIN": "0", "PYTEST_ADDOPTS": "-k _a", "COVERAGE_RCFILE": "weak.ini"}

    run = accepted.run("build", "site", "--coverage", env=weakening)

    assert run.exit_code == 1 and "11 of 22 statements" in run.text
    assert not (accepted.root / "dist/site").exists()


@pytest.mark.slow
def test_a_workspace_in_a_folder_of_its_repository(empty):
    inner = market(Workspace(empty.root / "inner").as_shop(), TABLE.replace("baseline = ", "patch = 50\nbaseline = "))
    inner.write("src/shop/made.py", "A = 1\n")
    empty.commit()
    assert inner.tiercel("baseline", "accept", "--env", "current").exit_code == 0
    empty.write("outside.py", "A = 1\n")
    empty.commit()
    assert inner.tiercel("baseline", "verify", "--env", "current").exit_code == 0
    append(inner, "src/shop/utils.py", "def new():\n    return 1\n")

    run = inner.tiercel("test", "shop,billing", "--env", "current", "--base", "HEAD~", "--json")

    assert "1 of 2 changed statements" in run.stderr
    assert verdicts(run)["patch"] is True
