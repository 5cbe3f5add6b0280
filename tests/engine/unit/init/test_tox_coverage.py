"""The threshold that tox's commands set, and the files that it is set for."""

import pytest

from tiercel.config.load import load
from tiercel.init.proposal import Proposal
from tiercel.init.settings import tox_coverage_options

INI = "[testenv]\ncommands =\n"
TOML = """
[env_run_base]
commands = [["pytest", { replace = "posargs", default = ["--cov", "{env_site_packages_dir}{/}shop"] }, "--cov-branch"]]
"""


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("tox.ini", f"{INI} pytest --cov=shop --cov-fail-under 90 {{posargs}}", "--cov=shop --cov-fail-under=90"),
        ("tox.ini", f"{INI} pytest {{posargs:--cov-config={{toxinidir}}/tox.ini}} --cov", "--cov-config=tox.ini"),
        ("tox.ini", f"{INI} pytest --cov-fail-under={{env:UNSET_FLOOR:80}} --cov={{envtmpdir}}", "--cov-fail-under=80"),
        (
            "tox.ini",
            f"{INI} coverage run --source=a,b -m pytest\n coverage report --fail-under=95\n pylint --fail-under=10",
            "--cov=a --cov=b --cov-fail-under=95",
        ),
        (
            "tox.ini",
            f"{INI} pytest --cov --cov-report=xml\n[testenv:all]\ncommands = coverage report --fail-under=9",
            "",
        ),
        ("tox.toml", TOML, "--cov=shop --cov-branch"),
    ],
)
def test_toxs_commands_become_pytest_covs_options(tmp_path, name, text, options):
    (tmp_path / name).write_text(text, encoding="utf-8")

    assert tox_coverage_options(tmp_path) == options.split()


@pytest.mark.parametrize("folder", ["tests", "tests/e2e", "tests/shop/unit"])
def test_init_gives_them_to_each_project(empty, folder):
    empty.write("tox.ini", f"{INI} pytest --cov=shop --cov-fail-under=90")
    empty.write("pyproject.toml", '[project]\nname = "shop"\nversion = "1"')
    empty.write("src/shop/__init__.py", "x = 1")
    empty.write(f"{folder}/test_a.py")

    proposal = Proposal(empty.root)
    proposal.add_config()
    proposal.apply()

    assert [project.pytest_args for project in load(empty.root).projects.values()] == [
        ("--cov=shop", "--cov-fail-under=90")
    ]
