import re

import pytest

from support.gates.market import PRICES, append, edit, market, verdicts

PATCH = "[tool.tiercel.gates]\npatch = 100\n"


@pytest.fixture
def branch(workspace):
    market(workspace, PATCH)
    workspace.write("src/shop/legacy.py", "def old():\n    return 'untested, and only moved'\n")
    workspace.write("src/shop/made.py", "A = 1\n")
    workspace.table('[tool.coverage.run]\nomit = ["*/made.py"]')
    workspace.commit()
    workspace.git("branch", "base")
    return workspace


def rows(run):
    return dict(re.findall(r"^ +changed (.+?\.py): (.*)$", run.text, re.MULTILINE))


def test_a_row_for_each_changed_source_whatever_its_name_and_the_settings_of_git(branch):
    for setting in ("diff.noprefix=true", "color.ui=always", "diff.external=false", "diff.renames=false"):
        branch.git("config", *setting.split("="))
    branch.git("mv", "src/shop/legacy.py", "src/shop/moved.py")
    (branch.root / "src/shop/utils.py").write_bytes(
        b"\xef\xbb\xbf" + PRICES.replace("=reason", "=str(reason)").replace("\n", "\r\n").encode()
    )
    branch.commit()
    edit(branch, "src/billing/utils.py", "return 1", "return +1")
    append(branch, "src/shop/__init__.py", "# a remark\n")
    append(branch, "src/shop/made.py", "B = 2\n")
    branch.write('src/shop/naïve "b" c.py', "A = 1\nB = 2  # pragma: no cover\n")
    branch.write("noxfile.py", "import nox\n")

    run = branch.tiercel("test", "--base", "base", "--json")

    assert (run.exit_code, verdicts(run)) == (1, {"patch": False})
    assert "1 of 3 changed statements (33.33%), floor 100%; 2 more would pass" in run.stderr
    assert rows(run) == {
        "src/billing/utils.py": "1 of 1 (100.00%)",
        "src/shop/__init__.py": "N/A, no statement changed",
        "src/shop/made.py": "N/A, omitted by coverage.py's settings",
        "src/shop/moved.py": "N/A, no statement changed",
        'src/shop/naïve "b" c.py': "0 of 1 (0.00%); untested: 1; excluded: 2",
        "src/shop/utils.py": "0 of 1 (0.00%); untested: 6",
    }


def test_a_change_that_nothing_measured_fails_however_it_escaped(branch):
    edit(branch, "src/billing/utils.py", "return 1", "return +1")
    edit(branch, "src/shop/legacy.py", "only moved", "edited")
    edit(branch, "pyproject.toml", 'omit = ["', 'omit = ["src/shop/legacy.py", "')
    branch.write("src/payments/new.py", "A = 1\n")
    edit(branch, "src/shop/utils.py", "        reason=reason,\n", "")
    branch.write("src/shop/hidden.py", "def hidden():\n    return 1\n")
    branch.table("[tool.coverage.report]\n" + r'exclude_also = ["def hidden\\("]')

    run = branch.tiercel("test", "shop", "--base", "base", "--json")

    assert verdicts(run) == {"patch": False}
    assert "src/billing/utils.py and 3 more changed, and this run did not measure that" in run.stderr
    assert "Select billing too" in rows(run)["src/billing/utils.py"]
    assert "this change adds the pattern" in rows(run)["src/shop/legacy.py"]
    assert "this change adds the exclusion pattern" in rows(run)["src/shop/hidden.py"]
    assert "in no domain's sources" in rows(run)["src/payments/new.py"]
    assert rows(run)["src/shop/utils.py"] == "0 of 1 (0.00%); untested: 6"


@pytest.mark.slow
def test_a_change_with_nothing_to_cover_passes(branch):
    (branch.root / "src/shop/legacy.py").unlink()
    branch.write("README.md", "Words.\n")
    branch.add_test("shop:unit", "assert checkout()")

    run = branch.tiercel("test", "--changed", "base", "--json")

    assert (run.exit_code, verdicts(run)) == (0, {"patch": True})
    assert "N/A, as no statement changed" in run.stderr


def test_changed_code_that_shares_no_path_with_the_report_fails(branch):
    branch.write("lib/orders.py", "A = 1\n")

    assert verdicts(branch.tiercel("test", "--base", "base", "--json")) == {"patch": False}


def test_a_pattern_that_is_added_to_the_file_that_cov_config_names_is_seen(branch):
    branch.table('[tool.pytest.ini_options]\naddopts = "--cov-config=cov.ini"')
    branch.commit()
    branch.write("cov.ini", "[run]\nomit = */legacy.py\n")
    edit(branch, "src/shop/legacy.py", "only moved", "edited")

    assert "this change adds the pattern" in rows(branch.tiercel("test", "--base", "HEAD"))["src/shop/legacy.py"]


def test_a_missing_base_is_refused_before_any_test(branch):
    assert branch.tiercel("test", "--base", "bsae").is_refusal('"bsae" is not a commit', 'Did you mean "base"?')
    assert branch.tiercel("test", "--base", "").is_refusal("--base is empty")
    assert not (branch.root / ".tiercel/runs").exists() or not any((branch.root / ".tiercel/runs").iterdir())


def test_a_changed_file_that_no_test_loads_fails_where_only_loaded_files_count(branch):
    branch.table('[tool.tiercel.coverage]\nscope = "loaded"')
    edit(branch, "src/shop/legacy.py", "only moved", "edited")

    run = branch.tiercel("test", "--base", "base", "--json")

    assert verdicts(run) == {"patch": False}
    assert "no test loaded it" in rows(run)["src/shop/legacy.py"]
