"""The command by which a repository runs its tests, and what `init` carries over from it."""

import random
import sys

import pytest

from support.adoption import PACKAGE, PROJECT, init, member
from tiercel.config.load import load

PY = f"py3{sys.version_info.minor}"
INI = "[testenv]\ndeps = pytest\ncommands =\n"
TWO = PACKAGE | {"tests/slow/test_b.py": "def test_b(): pass", "tests/fast/test_c.py": "def test_c(): pass"}
CI = ".github/workflows/ci.yml"
GROUPS = "[dependency-groups]\ntest = ['pytest']\ndev = [{include-group = 'test'}, 'six']\ndocs = ['sphinx']\n"
TOML = """
[env_run_base]
commands = [["pytest", { replace = "posargs", default = ["--cov", "{env_site_packages_dir}{/}shop"] }, "--cov-branch"]]
"""
NOX = "@nox.session\n@nox.parametrize('a', ['fast'])\ndef tests(s, a):\n s.run('pytest', f'tests/{a}', *s.posargs)"
MANAGE = 'os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site.settings")'


def project(table):
    (only,) = table["projects"].values()
    return {key: value for key, value in only.items() if key != "parallel"}


def job(*steps, more=""):
    return f"on: push\njobs:\n  test:\n{more}    steps:\n" + "".join(f"      - {step}\n" for step in steps)


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("pytest -vv -ra -x --tb short -n auto --lf --junitxml={envtmpdir}/a.xml --color=yes {posargs}", []),
        (
            "pytest -m 'not slow' --timeout 5 --runslow -p no:x",
            ["-m", "not slow", "--timeout=5", "--runslow", "-p", "no:x"],
        ),
        ("pytest --cov=shop --cov-fail-under 90 {posargs}", ["--cov=shop", "--cov-fail-under=90"]),
        ("pytest {posargs:--cov-config={toxinidir}/tox.ini} --cov --cov-report=xml", ["--cov-config=tox.ini"]),
        ("pytest --cov-fail-under={env:UNSET_FLOOR:80} --cov={envtmpdir}", ["--cov-fail-under=80"]),
        (
            "coverage run --source=a,b -m pytest\n coverage report --fail-under=95\n pylint --fail-under=10",
            ["--cov=a", "--cov=b", "--cov-fail-under=95"],
        ),
        ("pytest\n[testenv:all]\ncommands = coverage report --fail-under=9", []),
    ],
)
def test_pytests_options_are_kept_unless_they_are_tiercels_to_decide(empty, command, arguments):
    assert project(init(empty, PACKAGE | {"tox.ini": f"{INI} {command}"})).get("pytest-args", []) == arguments


@pytest.mark.parametrize(
    ("files", "is_checked"),
    [
        ({}, True),
        ({"tox.ini": f"{INI} coverage run -m pytest"}, False),
        ({"tox.ini": f"{INI} coverage run -m pytest\n coverage xml"}, True),
        ({"tox.ini": f"{INI} pytest --cov"}, True),
        ({"tox.ini": f"{INI} pytest\n[pytest]\naddopts = --cov=shop"}, True),
    ],
)
def test_a_threshold_that_the_command_never_checks_is_turned_off_in_so_many_words(empty, files, is_checked):
    table = init(empty, PACKAGE | {".coveragerc": "[report]\nfail_under = 90"} | files)

    assert project(table).get("pytest-args", []) == ([] if is_checked else ["--cov-fail-under=0"])
    assert ("90% applies" if is_checked else "does not check fail_under") in dict(empty.findings)["Gate"]


def test_toxs_toml_is_read_as_its_ini_is(empty):
    assert project(init(empty, PACKAGE | {"tox.toml": TOML}))["pytest-args"] == ["--cov=shop", "--cov-branch"]


@pytest.mark.parametrize("folder", ["tests", "tests/e2e", "tests/shop/unit"])
def test_each_project_gets_the_options(empty, folder):
    init(
        empty,
        {"pyproject.toml": PROJECT, "src/a.py": "", f"{folder}/test_a.py": "", "tox.ini": f"{INI} pytest --runslow"},
    )

    assert [project.pytest_args for project in load(empty.root).projects.values()] == [("--runslow",)]


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": f"{INI} pytest {{posargs:{{toxinidir}}/tests/fast}}"},
        {"tox.ini": f"[tox]\nenvlist = lint,{PY}-a\n{INI} a: pytest tests/fast\n lint: ruff\n bench: pytest tests"},
        {"tox.toml": "env_list = ['unit']\n[env.unit]\ncommands = [['pytest', 'tests/fast']]"},
        {"Makefile": "WHAT ?= tests/fast\ntest: lint\n\t@$(RUN) pytest \\\n\t  $(WHAT) 2>&1 | tee log\nlint:\n\truff"},
        {"Makefile": "test: a\na: test\n\t$(MAKE) b DIR=fast\nb:\n\tpytest tests/$(DIR)"},
        {"Makefile": "DIR = slow\ntest: DIR = fast\ntest check:\n\tpytest tests/$(DIR)"},
        {"scripts/test.sh": 'HERE="$(cd "$(dirname "$0")" && pwd)"\ncd $HERE\ncd ..\npytest "$HERE/../tests/fast"'},
        {"tox.ini": f"{INI} python -mpytest \\\n  pypy: tests/slow \\\n  tests/fast"},
        {"tox.ini": "[testenv]\ndeps = -r gone.txt\ncommands = pytest", "Makefile": "test:\n\tpytest tests/fast"},
        {"tox.ini": f"[tox]\nenvlist = a, b\n{INI} a: pytest tests/fast\n b: docker compose up\n b: pytest"},
        {"tox.ini": f"{INI} coverage run {{envbindir}}/pytest tests/fast"},
        {"justfile": "where := 'tests'\ntest *args='fast':\n  pytest {{ where }}/{{args}}"},
        {"scripts/test": '#!/bin/sh\nif [ -d venv ]; then\n P="venv/bin/"\nfi\n${P}pytest "$@" tests/fast # ours'},
        {"pyproject.toml": PROJECT + "[tool.pdm.scripts]\nt = 'pytest {args:tests/fast}'\ntest.composite = ['t']"},
        {"pyproject.toml": PROJECT + "[tool.poe.tasks]\ntest = { cmd = 'pytest tests/fast' }"},
        {"hatch.toml": "[envs.default.scripts]\ntest = 'run {args:tests/fast}'\nrun = 'pytest'"},
        {"noxfile.py": NOX},
        {CI: job("run: make a"), "Makefile": "a:\n\tpytest tests/fast"} | {f"tests/fast/test_{n}.py": "" for n in "de"},
    ],
    ids=lambda files: next(iter(files)),
)  # fmt: skip
def test_only_what_the_command_names_is_run_and_the_rest_is_excluded(empty, files):
    table = init(empty, TWO | files)

    assert project(table) == {"paths": ["tests/fast"]}
    assert table["exclude"] == ["tests/slow", "tests/test_a.py"]
    assert "tests/slow" in dict(empty.findings)["Left out"]


@pytest.mark.parametrize(
    "files",
    [
        {"Makefile": "test:\n\tpytest my_shop gone"},
        {"Makefile": "test:\n\tpytest tests/fast -m smoke"},
        {"Makefile": "test:\n\tpytest --collect-only tests/fast"},
        {"scripts/test": "scripts/test\necho 'a quotation that\ngoes on'\n(cd /; pytest etc)"},
        {CI: job("run: pytest tests/fast")},
        {CI: "jobs: [\n"},
        {CI: "on:\njobs:\n  a:\n  b:\n    strategy: x\n    steps: [x, {run: [1]}, {uses: ./gone}]"},
        {"noxfile.py": "def ("},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_command_that_is_stale_partial_or_malformed_is_passed_over(empty, files):
    table = init(empty, TWO | files)

    assert project(table) == {"paths": ["tests"]} and "exclude" not in table


def test_toxs_variables_and_folder_are_carried_over_and_the_rest_is_named(empty, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    table = init(empty, PACKAGE | {"tests/lib/a.py": "", "tox.ini": """
        [testenv]
        changedir = tests
        setenv =
            DATA = {toxinidir}/data
            TOKEN = {env:TOKEN:none}
            SCRATCH = {envtmpdir}
            PYTHONPATH = {toxinidir}/tests/lib{:}{env:PYTHONPATH}
            PIP_NO_COMPILE = 1
            mysql: DB = mysql
        commands = python -X dev -m pytest
    """})  # fmt: skip

    assert table["env"]["set"] == {"DATA": "{workspace}/data", "TOKEN": "none", "PYTHONDEVMODE": "1"}
    assert table["env"]["pythonpath"] == ["tests", "tests/lib"]
    assert project(table) == {"paths": ["tests"], "cwd": "tests"}
    assert dict(empty.findings)["Not taken"] == "the variable SCRATCH"


def test_of_toxs_matrix_the_newest_cell_without_a_server_or_a_download_is_taken(empty):
    table = init(empty, PACKAGE | {"tox.ini": f"""
        [tox]
        envlist = py37-dj99-postgres, {PY}-dj{{42,52,main}}-postgres
        [testenv]
        deps =
            pytest
            dj42: django<5
            dj52: django<6
            djmain: https://example.invalid/django.tar.gz
            postgres: psycopg
        setenv = sqlite: DB = sqlite
        commands = pytest
    """})  # fmt: skip

    assert table["env"] == {"requirements": ["pytest", "django<6"], "set": {"DB": "sqlite"}}


@pytest.mark.parametrize(
    ("later", "bound", "is_told"), [(0, "", False), (40, "", True), (40, ">=3.10", True), (40, ">=3.99", False)]
)
def test_a_command_that_needs_a_later_python_is_named(empty, later, bound, is_told):
    tox = f"[tox]\nenvlist = py3{sys.version_info.minor + later}\n{INI} pytest"
    manifest = PROJECT + (f"requires-python = '{bound}'" if bound else "")

    assert "python" not in init(empty, PACKAGE | {"pyproject.toml": manifest, "tox.ini": tox})["env"]
    assert ("uv python install" in dict(empty.findings).get("Warning", "")) == is_told


def test_folders_that_a_job_runs_in_sessions_of_their_own_stay_apart(empty):
    table = init(empty, TWO | {"Makefile": "test:\n\tpytest tests/fast tests/test_a.py\n\tpytest tests/slow"})

    assert table["projects"] == {
        "my-shop:unit": {"paths": ["tests/fast", "tests/test_a.py"], "parallel": False},
        "my-shop:unit:slow": {"paths": ["tests/slow"], "parallel": False},
    }


def test_environments_that_plain_tox_runs_side_by_side_become_areas(empty):
    tox = f"[tox]\nenvlist = fast, slow\n{INI} pytest tests/{{envname}}\n[testenv:slow]\ndeps = pytest-mock"
    init(empty, TWO | {"tox.ini": tox, "tests/fast/test_d.py": ""})

    found = {id: (each.paths[0].name, each.env.requirements) for id, each in load(empty.root).projects.items()}

    assert found == {"my-shop:unit": ("fast", ("pytest",)), "my-shop:unit:slow": ("slow", ("pytest-mock",))}


@pytest.mark.parametrize(
    ("files", "env"),
    [
        ({"uv.lock": ""}, {"groups": ["test", "dev"]}),
        ({}, {"groups": ["test"]}),
        ({"tests/test_a.py": "import six"}, {"groups": ["test", "dev"]}),
        ({"Makefile": "test:\n\tuv run --extra yaml pytest"}, {"groups": ["dev"], "extras": ["yaml"]}),
        ({CI: job("run: uv sync --no-dev --group test", "run: uv run --no-sync pytest")}, {"groups": ["test"]}),
        ({CI: job("run: uv sync --all-groups --no-group docs", "run: pytest")}, {"groups": ["dev", "test"]}),
        ({"tox.ini": "[testenv]\nrunner = uv-venv-lock-runner\ncommands = pytest"}, {"groups": ["dev"]}),
        (
            {CI: job("run: poetry install --only main,test -E yaml", "run: poetry run pytest")},
            {"groups": ["test"], "extras": ["yaml"]},
        ),
        (
            {
                CI: job("run: pip install -U pip six==1 -r a.txt -r gone.txt '.[yaml]' pytest", "run: pytest"),
                "a.txt": "six==2",
            },
            {"extras": ["yaml"], "requirements": ["-r a.txt", "pytest"]},
        ),
        ({CI: job("run: uv pip sync a.txt", "run: pytest"), "a.txt": "pytest"}, {"requirements": ["-r a.txt"]}),
        ({CI: job("run: pip install ${{ inputs.what }} mock", "run: pytest")}, {"groups": ["test"]}),
    ],
)
def test_the_environment_is_the_commands_own(empty, files, env):
    manifest = f"{PROJECT}[project.optional-dependencies]\nyaml = ['pyyaml']\n{GROUPS}"

    assert init(empty, PACKAGE | {"pyproject.toml": manifest} | files)["env"] == env


def test_a_pipfile_is_named_as_not_taken(empty):
    init(empty, {"Pipfile": "", "app.py": "", "tests/test_a.py": ""})

    assert "Pipfile" in dict(empty.findings)["Not taken"]


def test_a_job_gives_its_variables_but_not_those_of_its_services(empty):
    more = """\
    services: {db: {image: postgres}}
    strategy: {matrix: {os: [windows-latest, ubuntu-latest], mode: [a, b]}}
    env: {MODE: "${{ matrix.mode }}", KEY: "${{ secrets.KEY }}", DATABASE_URL: "postgres://localhost/x"}
"""
    steps = ("{run: pip install pywin32, if: matrix.os == 'windows-latest'}", "run: pip install pytest", "run: pytest")

    table = init(empty, PACKAGE | {CI: job(*steps, more=more)})

    assert table["env"] == {"requirements": ["pytest"], "set": {"MODE": "a"}}
    assert all(word in dict(empty.findings)["Not taken"] for word in ("KEY", "DATABASE_URL", "services"))


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": f"[tox]\nskipsdist = True\n{INI} pytest"},
        {"tox.ini": f"{INI} pytest\nskip_install = true"},
        {"pyproject.toml": PROJECT.replace("My.Shop", "service")},
    ],
)
def test_a_package_that_is_not_built_is_imported_from_the_checkout(empty, files):
    env = init(empty, PACKAGE | files)["env"]

    assert (env["install"], env["pythonpath"]) == (False, ["."])


def test_a_package_that_tox_installs_by_its_deps_is_installed(empty):
    tox = "[tox]\nskipsdist = True\n[testenv]\ndeps = -r a.txt\ncommands = pytest"

    assert "install" not in init(empty, PACKAGE | {"tox.ini": tox, "a.txt": "pytest\n-e ."})["env"]


APP = {"manage.py": MANAGE, "app/__init__.py": "", "app/tests.py": ""}


@pytest.mark.parametrize(
    ("files", "settings", "keys"),
    [
        (APP, None, {"paths": ["."], "runner-script": "manage.py"}),
        (APP | {"loose/test_it.py": ""}, None, {"paths": ["app"], "runner-script": "manage.py"}),
        (
            {f"src/{name}": text for name, text in APP.items()},
            None,
            {"paths": ["src"], "cwd": "src", "runner-script": "src/manage.py"},
        ),
        (
            APP | {"manage.py": "main()", "app/settings/test.py": "", "app/settings/__init__.py": ""},
            "app.settings.test",
            {"paths": ["."], "runner-script": "manage.py"},
        ),
        (
            APP | {"Makefile": "test tests:\n\tcoverage run --debug config --module manage test app"},
            None,
            {"paths": ["app"], "runner-script": "manage.py"},
        ),
        (
            APP | {"runtests.py": "import django\nsettings.configure()\nDiscoverRunner().run_tests(['app.tests'])"},
            None,
            {"paths": ["app/tests.py"], "runner-script": "runtests.py"},
        ),
        (
            APP | {"Makefile": "test:\n\tdjango-admin test app --settings=ci --exclude-tag slow -v 2"},
            "ci",
            {"paths": ["app"], "pytest-args": ["-m", "not slow"]},
        ),
    ],
)
def test_a_django_project_needs_no_pytest_of_its_own(empty, files, settings, keys):
    table = init(empty, {"setup.cfg": "", "requirements.txt": "django", **files})

    assert project(table) == {"runner": "django", **keys}
    assert table["env"]["requirements"] == ["-r requirements.txt", "pytest-django"]
    assert table["env"].get("set", {}).get("DJANGO_SETTINGS_MODULE") == settings


def test_tox_at_the_top_runs_each_member_in_an_environment_of_its_own(empty):
    files = member("a") | member("shim/b") | member("c") | {"a/benchmarks/test_speed.py": "def test_it(): pass"}
    files |= {"a/more.txt": "pytest", "pyproject.toml": "[tool.uv.workspace]\nmembers = ['a', 'c']"}
    table = init(empty, files | {"tox.ini": f"""
        [tox]
        envlist = {PY}-{{a,b}}, bench-a
        [testenv]
        setenv = MODE = test
        deps =
            a: -r {{toxinidir}}/a/more.txt
            b: pytest-mock
        commands =
            a-!bench: pytest {{toxinidir}}/a/tests
            bench-a: pytest a/benchmarks
            b: pytest shim/b/tests
    """})  # fmt: skip

    assert table["projects"] == {
        f"{name}:unit": {"paths": [f"{folder}/tests"], "cwd": ".", "parallel": False}
        for name, folder in (("a", "a"), ("b", "shim/b"))
    }
    assert [table["domains"][name]["env"]["requirements"] for name in "ab"] == [["-r a/more.txt"], ["pytest-mock"]]
    assert table["env"] == {"set": {"MODE": "test"}} and table["exclude"] == ["c/tests"]


def test_members_that_one_command_runs_together_share_the_workspaces_environment(empty):
    root = "[dependency-groups]\ndev = ['pytest']\n[tool.uv.workspace]\nmembers = ['libs/*']"
    init(empty, member("libs/a") | member("libs/b") | {"pyproject.toml": root, "Makefile": "test:\n\tuv run pytest"})

    projects = load(empty.root).projects

    assert list(projects) == ["a:unit", "b:unit"]
    assert {(each.root, each.env.groups, each.env.requirements) for each in projects.values()} == {
        (empty.root, ("dev",), ("-e libs/a", "-e libs/b"))
    }


def test_a_job_whose_folder_is_computed_stands_for_each_member(empty):
    step = "{run: pip install . pytest && pytest --runslow, working-directory: 'libs/${{ inputs.name }}'}"

    table = init(empty, member("libs/a") | member("other/b") | {CI: job(step)})

    assert [each.get("pytest-args") for each in table["projects"].values()] == [["--runslow"], None]


@pytest.mark.parametrize("seed", range(40))
def test_in_any_tree_the_table_loads_and_each_test_file_is_claimed_or_excluded(empty, seed):
    chance = random.Random(seed)
    homes = [".", *chance.sample(["libs/a", "tests/b", "src/c", "libs/a/d"], chance.randrange(4))]
    folders = ["tests", "tests/unit", "tests/integration", "tests/api/unit", "tests/api/e2e", "tests/x/y"]
    tests = [f"{home}/{folder}" for home in homes for folder in chance.sample(folders, chance.randrange(1, 4))]
    files = {"pyproject.toml": f"{PROJECT}[tool.uv.workspace]\nmembers = {homes[1:]}", "src/my_shop/a.py": ""}
    for home in homes[1:]:
        files |= {name: text for name, text in member(home).items() if "test_" not in name}
    files |= {f"{folder}/test_it.py": "def test_it(): pass" for folder in tests}
    if named := chance.sample(tests, min(len(tests), chance.randrange(3))):
        files["tox.ini"] = f"{INI} pytest {' '.join(named)}"

    init(empty, files)

    workspace = load(empty.root)
    paths = [path for each in workspace.projects.values() for path in each.paths]
    for folder in tests:
        file = empty.root / folder / "test_it.py"
        is_run = any(map(file.is_relative_to, paths)) and not any(map(file.is_relative_to, workspace.exclude))
        assert is_run or (named and any(map(file.is_relative_to, workspace.exclude))), folder
        assert is_run or folder not in named
    assert all(any(path.rglob("test_*.py")) or path.is_file() for path in paths)


@pytest.mark.parametrize(
    ("listed", "command", "origin"),
    [(PY, "pytest --doctest-modules", "job"), ("py310", "pytest", "job"), (PY, "pytest", "tox")],
)
def test_a_job_wins_over_tox_if_it_runs_doctests_too_or_tox_is_outdated(empty, listed, command, origin):
    tox = f"[tox]\nenvlist = {listed}\n{INI} pytest tests/fast"

    table = init(empty, TWO | {"tox.ini": tox, CI: job(f"run: {command}"), "my_shop/sums.py": '""">>> 1"""'})

    assert (project(table)["paths"] == ["tests/fast"]) == (origin == "tox")


def test_of_toxs_environments_the_one_with_most_extras_is_taken(empty):
    manifest = PROJECT + "[project.optional-dependencies]\nfast = ['six']\n"
    tox = f"[tox]\nenvlist = {PY}-{{fast,slow}}\n[testenv]\ndeps = pytest\nextras =\n fast: fast\ncommands = pytest"

    assert init(empty, PACKAGE | {"pyproject.toml": manifest, "tox.ini": tox})["env"]["extras"] == ["fast"]


def test_a_glob_installs_each_member_and_norecursedirs_keeps_tests_out(empty):
    files = PACKAGE | {
        "pyproject.toml": PROJECT + "[tool.uv.workspace]\nmembers = ['plugins/*']\n",
        "pytest.ini": "[pytest]\nnorecursedirs = plugins/b checks",
        "my_shop/checks/test_live.py": "def test_it(): pass",
        CI: job("run: pip install pytest -e . -e plugins/*", "run: pytest"),
    }
    for name in "ab":
        files[f"plugins/{name}/pyproject.toml"] = f"[project]\nname = '{name}'\nversion = '1'"
        files |= {f"plugins/{name}/{name}/__init__.py": "", f"plugins/{name}/tests/test_{name}.py": "def test_it(): 0"}

    table = init(empty, files)

    assert {"-e plugins/a", "-e plugins/b"} <= set(table["domains"]["my-shop"]["env"]["requirements"])
    assert sorted(table["projects"]) == ["a:unit", "my-shop:unit"]
    assert sorted(table["exclude"]) == ["my_shop/checks/test_live.py", "plugins/b/tests"]


def test_a_folder_that_the_job_makes_first_is_named(empty):
    init(empty, PACKAGE | {CI: job("run: mkdir -p data", "run: pytest")})

    assert "`mkdir -p data`" in dict(empty.findings)["Not taken"]
